//! On a real terminal, a jailed command behaves as it does unwrapped. Each session runs both ways.

use jail_tests::{Terminal, World};

const HOST_PROMPT: &str = "host> ";

/// Gives `session` an interactive shell on the host, and the words that wrap a command.
pub fn both_ways(shell: &[&str], session: impl Fn(&World, &mut Terminal, &str)) {
    for jailed in [false, true] {
        let world = World::new();
        world.set_env("PS1", HOST_PROMPT);
        let wrapper =
            if jailed { format!("jail --mode {} --", world.mode().name()) } else { "env".into() };
        let mut terminal = world.terminal(shell);
        terminal.expect(HOST_PROMPT);
        session(&world, &mut terminal, &wrapper);
        terminal.enter("echo back-$((1+1))");
        terminal.expect("back-2");
    }
}

/// An interactive shell with job control of its own.
pub fn inner_shell(shell: &[&str]) {
    both_ways(shell, |world, terminal, wrapper| {
        terminal.enter(&format!("{wrapper} env PS1=in\\ner: {}", shell.join(" ")));
        terminal.expect("inner:");
        terminal.enter("echo typed >file; echo tty-$((1+1)) >/dev/tty");
        terminal.expect("tty-2");
        assert_eq!(world.read("file"), "typed\n");

        terminal.enter("probe 'say one' pause 'say two' pause");
        terminal.expect("ok one");
        terminal.press("\x1a");
        terminal.expect("Stopped");
        terminal.expect("inner:");
        terminal.enter("fg");
        terminal.expect("pause");
        terminal.enter("");
        terminal.expect("ok two");
        terminal.press("\x03");
        terminal.expect("inner:");
        terminal.enter("exit 7");
        terminal.expect(HOST_PROMPT);
        terminal.enter("echo status-$?");
        terminal.expect("status-7");
        let screen = terminal.screen();
        assert!(
            !["job control", "process group"].iter().any(|text| screen.contains(text)),
            "{screen}"
        );
    });
}

#[test]
fn an_interactive_sh_has_job_control() {
    inner_shell(&["sh", "-i"]);
}

#[test]
fn ctrl_c_ends_the_command() {
    both_ways(&["sh", "-i"], |_, terminal, wrapper| {
        terminal.enter(&format!("{wrapper} probe 'say ready' pause"));
        terminal.expect("ok ready");
        terminal.press("\x03");
        terminal.expect(HOST_PROMPT);
        terminal.enter("echo status-$?");
        terminal.expect("status-130");
    });
}

#[test]
fn a_handled_ctrl_c_leaves_the_gate_and_the_network_working() {
    both_ways(&["sh", "-i"], |world, terminal, wrapper| {
        let _server = world.tcp("db.test", 5432);
        world.trust_fixtures();
        world.policy("[network]\nallow = [\"db.test:5432\"]\n");
        let steps = "probe 'write file x' 'tcp db.test:5432 hello'";
        world.script(
            "agent",
            &format!("trap 'echo interrupted' INT; echo ready; read -r line; {steps}"),
        );
        terminal.enter(&format!("{wrapper} ./agent"));
        terminal.expect("ready");
        std::thread::sleep(std::time::Duration::from_millis(100));
        terminal.press("\x03");
        terminal.expect("ok\r\nok hello");
        terminal.expect(HOST_PROMPT);
        assert_eq!(terminal.screen().matches("interrupted").count(), 1);
    });
}

#[test]
fn ctrl_z_and_fg_suspend_and_resume() {
    both_ways(&["sh", "-i"], |_, terminal, wrapper| {
        terminal.enter(&format!("{wrapper} probe 'say ready' pause 'write file x' 'read file'"));
        terminal.expect("ok ready");
        terminal.press("\x1a");
        terminal.expect("Stopped");
        terminal.expect(HOST_PROMPT);
        terminal.enter("fg");
        terminal.expect("read file");
        terminal.enter("");
        terminal.expect("ok x");
        terminal.expect(HOST_PROMPT);
    });
}

#[test]
fn a_resize_is_signalled_and_visible() {
    both_ways(&["sh", "-i"], |world, terminal, wrapper| {
        world.script(
            "watch",
            "trap 'stty size; exit' WINCH; stty size; while :; do sleep 0.02; done",
        );
        terminal.enter(&format!("{wrapper} ./watch"));
        terminal.expect("24 200");
        terminal.resize(51, 133);
        terminal.expect("51 133");
        terminal.expect(HOST_PROMPT);
    });
}

#[test]
fn the_terminal_has_a_name_and_new_ones_can_be_made() {
    both_ways(&["sh", "-i"], |world, terminal, wrapper| {
        world.script(
            "check",
            "set -e; name=$(tty); echo by-name >$name; probe 'open /dev/ptmx RDWR|NOCTTY'",
        );
        terminal.enter(&format!("{wrapper} ./check; echo status-$?"));
        terminal.expect(HOST_PROMPT);
        assert!(terminal.screen().contains("by-name\r\nok\r\nstatus-0"), "{}", terminal.screen());
    });
}

#[test]
fn a_pipeline_keeps_its_bytes_and_the_other_end_gets_the_keyboard() {
    both_ways(&["sh", "-i"], |world, terminal, wrapper| {
        let bytes = r"printf 'a\n\033]52;c;?\007\377'";
        terminal.enter(&format!("{wrapper} {bytes} >file; {bytes} | {wrapper} cat | cmp - file"));
        terminal.expect(HOST_PROMPT);
        assert_eq!(std::fs::read(world.path("file")).unwrap(), b"a\n\x1b]52;c;?\x07\xff");

        world.script("pager", "read -r line; echo shown-$line; read -r key </dev/tty; touch $key");
        world.script("source", "echo one; until [ -e q ]; do sleep 0.02; done");
        terminal.enter(&format!("{wrapper} ./source | ./pager"));
        terminal.expect("shown-one");
        terminal.enter("q");
        terminal.expect(HOST_PROMPT);
        assert!(!terminal.screen().contains("differ"));
    });
}

#[test]
fn a_prompt_in_a_pipeline_reads_the_keyboard() {
    both_ways(&["sh", "-i"], |world, terminal, wrapper| {
        world.script("ask", "echo question >&2; read -r answer </dev/tty; echo $answer; cat");
        terminal.enter(&format!("echo piped | {wrapper} ./ask | tr a-z A-Z"));
        terminal.expect("question");
        terminal.enter("typed");
        terminal.expect("TYPED");
        terminal.expect("PIPED");
        terminal.expect(HOST_PROMPT);
    });
}

#[test]
fn a_background_job_writes_freely_and_stops_when_it_reads() {
    both_ways(&["bash", "--norc", "-i"], |_, terminal, wrapper| {
        terminal.enter(&format!("set -b; {wrapper} probe 'say one' pause 'say two' &"));
        terminal.expect("ok one");
        terminal.expect("Stopped");
        terminal.enter("echo shell-$((1+1))");
        terminal.expect("shell-2");
        terminal.enter("fg");
        terminal.expect("say two");
        terminal.enter("");
        terminal.expect("ok two");
        terminal.expect(HOST_PROMPT);
    });
}

#[test]
fn the_next_command_that_was_typed_ahead_reaches_the_shell() {
    both_ways(&["sh", "-i"], |_, terminal, wrapper| {
        terminal.enter(&format!("{wrapper} true\necho next-$((1+1))"));
        terminal.expect("next-2");
    });
}

#[test]
fn the_mouse_and_pastes_arrive_byte_for_byte() {
    both_ways(&["sh", "-i"], |world, terminal, wrapper| {
        let input = "\x1b[<0;3;4M\x1b[200~é\x1d\x03\ny\x1b[201~\x1b[A\x1b[97;5u";
        let script =
            format!("stty raw -echo; echo ready; head -c{} >typed; stty sane", input.len());
        world.script("record", &script);
        terminal.enter(&format!("{wrapper} ./record"));
        terminal.expect("ready");
        terminal.press(input);
        terminal.expect(HOST_PROMPT);
        assert_eq!(world.read("typed"), input);
    });
}

#[test]
fn a_clipboard_query_reaches_only_a_shared_terminal() {
    let world = World::new();
    for (choice, is_passed) in [("own", false), ("shared", true)] {
        let jail = ["jail", "--mode", world.mode().name(), "--terminal", choice, "--"];
        let mut terminal =
            world.terminal(&[&jail[..], &["printf", r"\033]52;c;?\007over"]].concat());
        terminal.expect("over");
        assert_eq!(terminal.screen().contains("\x1b]52"), is_passed);
        if !is_passed {
            terminal.expect("--terminal shared");
        }
    }
}

#[test]
fn the_terminal_is_restored_whichever_process_is_killed() {
    for victim in ["probe", "relay", "init", "jail"] {
        let world = World::new();
        world.set_env("PS1", HOST_PROMPT);
        world
            .script("app", r"stty raw; printf '\033[?1049h\033[?1003h'; exec probe 'say up' pause");
        let mut terminal = world.terminal(&["sh", "-i"]);
        terminal.enter(&format!("stty -g >~/before; jail --mode {} -- ./app", world.mode().name()));
        terminal.expect("ok up");
        let processes = terminal.descendants();
        let (pid, _) = processes.iter().find(|(_, name)| name == victim).expect(victim);
        rustix::process::kill_process(*pid, rustix::process::Signal::KILL).unwrap();
        terminal.expect(if victim == "relay" { ";1003;" } else { "\x1b[?1003l" });
        crate::checks::all_end(&processes);
        terminal.enter("stty -g | cmp - ~/before && echo sane-$((1+1))");
        terminal.expect("sane-2");
    }
}
