//! Signals reach the command, and nothing outlives a run, however it ends.

use crate::checks::{all_end, process_state};
use jail_tests::{Running, World, eventually, tree};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

/// A run with a foreground command and a detached one.
fn start(world: &World) -> Running {
    let script = "(trap '' HUP TERM; exec sleep 600) & echo ready; read -r line; echo late >late";
    let run = world.jail(&[]).sh(script).spawn();
    run.expect("ready");
    run
}

#[test]
fn signals_to_the_launcher_reach_the_command() {
    let world = World::new();
    let signals = [
        Signal::HUP,
        Signal::INT,
        Signal::QUIT,
        Signal::USR1,
        Signal::USR2,
        Signal::WINCH,
        Signal::TERM,
    ];
    let traps = "for s in HUP INT QUIT USR1 USR2 WINCH; do trap \"echo got $s\" $s; done; trap 'exit 42' TERM";
    let run =
        world.jail(&[]).sh(&format!("{traps}; echo ready; while :; do sleep 0.02; done")).spawn();
    run.expect("ready");
    for (count, signal) in signals.into_iter().enumerate() {
        eventually("the last signal has arrived", || run.stdout().matches("got").count() == count);
        run.signal(signal);
    }
    assert_eq!(
        run.wait().exits(42).stdout,
        "ready\ngot HUP\ngot INT\ngot QUIT\ngot USR1\ngot USR2\ngot WINCH\n"
    );
}

#[test]
fn a_signal_to_the_whole_group_arrives_once() {
    let world = World::new();
    let script = "set +e; trap 'echo got' USR1; trap 'exit 0' TERM; echo ready; while :; do read -r line; done";
    let run = world.jail(&[]).sh(script).spawn();
    run.expect("ready");
    for count in 1..=10 {
        kill_process_group(run.pid(), Signal::USR1).unwrap();
        eventually("the signal has arrived", || run.stdout().matches("got").count() >= count);
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
    run.signal(Signal::TERM);
    assert_eq!(run.wait_with_input_open().ok().matches("got").count(), 10);
}

#[test]
fn a_burst_of_signals_does_not_wedge_the_run() {
    let world = World::new();
    let script = "trap '' 40; trap 'exit 42' TERM; echo ready; while :; do sleep 0.02; done";
    let run = world.jail(&[]).sh(script).spawn();
    run.expect("ready");
    // Real-time signals queue, so the supervisor finds them all at once when it runs again.
    run.signal(Signal::STOP);
    let supervisor = run.pid().as_raw_nonzero();
    world.outside(&format!("for n in $(seq 2000); do kill -40 {supervisor}; done")).ok();
    run.signal(Signal::CONT);
    settles(run.pid());
    run.signal(Signal::TERM);
    run.wait().exits(42);
}

#[test]
fn an_unhandled_signal_gives_128_plus_its_number() {
    let world = World::new();
    let run = start(&world);
    run.signal(Signal::TERM);
    run.wait_with_input_open().exits(143);
}

#[test]
fn ignored_and_blocked_signals_are_as_the_caller_left_them() {
    let world = World::new();
    let show = |prefix: &str| {
        world
            .outside(&format!("trap '' HUP; {prefix} grep -E 'Sig(Ign|Blk)' /proc/self/status"))
            .ok()
    };
    assert_eq!(show(&format!("jail --mode {} --", world.mode().name())), show(""));
}

#[test]
fn the_command_may_use_the_cores_that_the_caller_could() {
    let world = World::new();
    let jail = format!("jail --mode {} --", world.mode().name());
    let show = |prefix: &str| {
        world.outside(&format!("{prefix} grep Cpus_allowed_list /proc/self/status")).ok()
    };
    let all = show("");
    (0..20).for_each(|_| assert_eq!(show(&jail), all));
    let first = all.split(['\t', '-', ',']).nth(1).unwrap();
    assert_eq!(show(&format!("taskset -c {first} {jail}")), format!("Cpus_allowed_list:\t{first}"));
}

#[test]
fn a_launch_that_is_killed_while_it_waits_for_a_secret_runs_nothing() {
    let world = World::new();
    world.policy(
        "[network]\nallow = ['api.test']\n\
         [[credential]]\nenv = 'KEY'\nhosts = ['api.test']\ncommand = ['sleep', '600']",
    );
    let run = world.jail(&[]).sh("echo ran; echo ran >ran").spawn();
    eventually("the command's process waits for the secret", || {
        let count = |name| run.descendants().iter().filter(|process| process.1 == name).count();
        count("init") == 2 && count("sleep") == 1
    });
    let processes = run.descendants();
    run.signal(Signal::KILL);
    all_end(&processes);
    assert_eq!(run.wait().exits(137).stdout, "");
    assert!(!world.exists("ran"));
}

#[test]
fn the_launcher_stops_and_continues_with_the_command() {
    let world = World::new();
    let run = world.jail(&[]).sh("kill -STOP $$; echo resumed").spawn();
    eventually("the supervisor has stopped", || process_state(run.pid()) == Some('T'));
    run.signal(Signal::CONT);
    assert_eq!(run.wait().ok(), "resumed");
}

/// Waits until the process has taken all of its signals, and has nothing more to do.
fn settles(pid: Pid) {
    let status = format!("/proc/{}/status", pid.as_raw_nonzero());
    eventually("the process is idle", || {
        let status = std::fs::read_to_string(&status).unwrap();
        status.contains("ShdPnd:\t0000000000000000") && status.contains("State:\tS")
    });
}

#[test]
fn a_group_that_is_stopped_and_continued_before_init_looks_runs_on() {
    let world = World::new();
    let mut run = start(&world);
    let init = run.descendant("init");
    kill_process(init, Signal::STOP).unwrap();
    eventually("init is held up", || process_state(init) == Some('T'));
    kill_process_group(run.pid(), Signal::TSTP).unwrap();
    settles(run.pid());
    kill_process_group(run.pid(), Signal::CONT).unwrap();
    settles(init);
    run.send("\n");
    run.wait().ok();
    assert_eq!(world.read("late"), "late\n");
}

#[test]
fn a_group_that_is_continued_as_soon_as_it_has_stopped_is_stopped_once() {
    let world = World::new();
    let mut run = world.jail(&[]).arg("cat").spawn();
    for round in 0..200 {
        run.send(&format!("{round};"));
        run.expect(&format!("{round};"));
        kill_process_group(run.pid(), Signal::TSTP).unwrap();
        eventually("the supervisor has stopped", || process_state(run.pid()) == Some('T'));
        kill_process_group(run.pid(), Signal::CONT).unwrap();
    }
    run.wait().ok();
}

#[test]
fn background_processes_end_with_the_command() {
    let world = World::new();
    let mut run = start(&world);
    let processes = run.descendants();
    run.send("\n");
    run.wait().ok();
    all_end(&processes);
}

#[test]
fn orphans_are_reaped() {
    let world = World::new();
    let run =
        world.jail(&[]).sh("for i in 1 2 3; do (true &); done; echo ready; read -r line").spawn();
    run.expect("ready");
    eventually("no zombie is left", || {
        run.descendants().iter().all(|p| process_state(p.0) != Some('Z'))
    });
}

#[test]
fn sigkill_leaves_nothing_running_and_no_litter() {
    let world = World::new().with_git();
    world.write(".env", "TOKEN=1");
    let before = tree(world.project());
    let run = start(&world);
    assert_eq!(tree(world.project()), before);
    let processes = run.descendants();
    assert!(processes.len() >= 3, "{processes:?}");
    run.signal(Signal::KILL);
    all_end(&processes);
    run.wait().exits(137);
    assert_eq!(tree(world.project()), before);
    // Inside, git ignores a masked file, so that it is never staged.
    assert_eq!(world.outside("git status --porcelain").ok(), "?? .env");
    assert_eq!(world.inside("git status --porcelain -- ':!.env'").ok(), "");
}

#[test]
fn the_run_ends_with_a_message_when_a_helper_dies() {
    for helper in ["init", "egress"] {
        let world = World::new();
        world.policy("[network]\nallow = [\"example.test\"]\n");
        let run = start(&world);
        let processes = run.descendants();
        kill_process(run.descendant(helper), Signal::KILL).unwrap();
        run.wait_with_input_open().exits(125).says(&["jail: "]);
        all_end(&processes);
        assert!(!world.exists("late"));
    }
}

#[test]
fn a_process_that_keeps_forking_and_exiting_ends_with_the_run() {
    let world = World::new();
    // Its output stays open for as long as any of it lives, and `ok` waits for that.
    assert_eq!(world.inside("hop() { hop & }; hop; hop; sleep 0.2; echo leaving").ok(), "leaving");
}

#[test]
fn a_very_deep_tree_is_removed_with_the_temporary_folder() {
    let world = World::new().in_mode(jail_tests::Mode::Landlock);
    // It is deeper than the limit on descriptors, and than any path.
    let deep = "d/".repeat(500);
    let script = format!(
        "cd $TMPDIR; mkdir -p tree/{deep}; touch tree/{deep}file; chmod 0 tree/{deep}
         for n in 1 2 3 4; do mkdir -p new/{deep}; mv tree new/{deep}; mv new tree; done; pwd -P"
    );
    let limited = world.host().sh("ulimit -n 256; exec \"$@\"").arg("sh");
    let output = limited.args(["jail", "--mode", "landlock", "--"]).sh(&script).output();
    assert!(output.ok().starts_with("/tmp/jail-") && output.stderr.is_empty(), "{output}");
    assert_eq!(world.outside("ls /tmp").ok(), "");
}

#[test]
fn the_temporary_folder_goes_if_the_subreaper_dies_during_the_launch() {
    let world = World::new().in_mode(jail_tests::Mode::Landlock);
    world.policy(
        "[network]\nallow = ['api.test']\n[[credential]]\nenv = 'API_KEY'\nhosts = ['api.test']
         command = ['sh', '-c', 'read -r line <~/pause; exit 1']",
    );
    world.outside("mkfifo ~/pause").ok();
    let run = world.jail(&[]).arg("true").spawn();
    eventually("init has filled the folder", || world.outside("ls -d /tmp/jail-*/tmp").status == 0);
    let processes = run.descendants();
    kill_process(run.descendant("subreaper"), Signal::KILL).unwrap();
    world.outside("echo >~/pause").ok();
    run.wait().exits(125).says(&["API_KEY"]);
    all_end(&processes);
    assert_eq!(world.outside("ls /tmp").ok(), "");
}
