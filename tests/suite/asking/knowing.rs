//! Each refusal is named with its true remedy, in few lines.

use crate::control::{is_allowed, jail};
use jail_tests::fixtures::Listener;
use jail_tests::{Mode, World};
use std::os::unix::net::UnixListener;

#[test]
fn learn_names_the_port_the_socket_and_the_path() {
    let world = World::new();
    let _database = Listener::tcp(([127, 0, 0, 1], 5432).into());
    let _daemon = UnixListener::bind(world.mkdir("/run/engine").join("daemon.sock")).unwrap();
    world.write("~/lib/a", "text");
    let steps = ["connect 127.0.0.1:5432", "read ../lib/a", "unix /run/engine/daemon.sock"];
    let learnt = world.jail(&["--learn"]).probe(&steps).output();
    learnt.says(&["host_ports = [5432]", "/run/engine/daemon.sock", "unix_sockets", "lib/a"]);
    assert!(!learnt.stdout.contains("ok"), "{learnt}");

    let plain = world.jail(&[]).probe(&steps).output();
    plain.says(&["jail allow --host-port 5432 --save", "network.unix_sockets"]);
    let quiet = world.jail(&[]).probe(&["connect 127.0.0.1:5999", "unix /run/absent"]).output();
    assert_eq!(quiet.stderr, "", "what is nowhere wasn't refused");
}

#[test]
fn the_agent_reads_this_runs_refusals_with_their_remedies() {
    let world = World::new();
    world.inside("probe 'write .zshenv x' 'tcp earlier.test:443 x'");
    let steps = "probe 'write .envrc x' 'tcp new.test:443 x' 'socket 17 3 0' >/dev/null";
    let output = world.inside(&format!("{steps}; jail log; jail log --json >lines"));
    for words in ["jail ask --file", "jail ask new.test", "a packet socket"] {
        assert!(output.stdout.contains(words), "{output}");
    }
    assert!(!output.stdout.contains("earlier"), "{output}");
    assert_eq!(world.read("lines").lines().count(), 3);
}

#[test]
fn why_and_the_run_agree_about_a_host_port() {
    let world = World::new();
    let server = Listener::tcp(([127, 0, 0, 1], 7310).into());
    for (deny, is_open) in [("", true), ("\"localhost\"", false)] {
        world.policy(&format!("[network]\nhost_ports = [7310]\ndeny = [{deny}]\n"));
        assert_eq!(is_allowed(&world, &["host", "localhost:7310"]), is_open);
        assert_eq!(world.probe_inside(&["tcp 127.0.0.1:7310 x"]) == ["ok x"], is_open);
    }
    assert_eq!(server.received(), ["x"]);
    world.policy("");
    assert!(is_allowed(&world, &["host", "localhost:7310", "--host-port", "7310"]));
    assert!(!is_allowed(&world, &["host", "localhost:7310"]));
}

#[test]
fn one_command_lets_one_name_lead_to_a_private_address() {
    let world = World::new();
    let dns = world.dns();
    let server = crate::control::server(&dns, "db.test", 7000);
    dns.answer("other.test", [127, 0, 9, 9]);
    world.policy("[network]\nallow = [\"db.test:7000\", \"other.test:7000\"]\n");
    let output = world.inside("probe 'tcp db.test:7000 early'");
    output.says(&["jail allow db.test:7000 --private --save"]);
    jail(&world, &["allow", "db.test:7000", "--private", "--save"]).ok();
    world.inside("probe 'tcp db.test:7000 late' 'tcp other.test:7000 other'");
    assert_eq!(server.received(), ["late"]);
}

#[test]
fn the_summary_has_five_lines_and_the_log_has_the_rest() {
    let world = World::new().with_git();
    for number in 0..30 {
        world.write(format!("packages/{number}/package.json"), "{}");
    }
    let script = r#"rm -r packages; echo '{"scripts": {"a": "b"}}' >package.json
        for n in $(seq 12); do probe "tcp h$n.test:443 x" "write .git/hooks/h$n x"; done"#;
    let output = world.inside(script);
    assert_eq!(output.stderr.lines().count(), 5, "{output}");
    assert!(!output.says(&["jail log"]).stderr.contains("packages/"), "{output}");
    let log = jail(&world, &["log"]).ok();
    assert!(log.contains("jail allow h12.test") && log.contains("hooks/h12"), "{log}");
}

#[test]
fn a_new_worktree_is_no_cause_for_a_list() {
    let world = World::new().with_git();
    for number in 0..30 {
        world.write(format!("packages/{number}/package.json"), "{}");
    }
    world.outside("git add -A; git commit -qm packages").ok();
    let output = world.inside("git worktree add -q trees/one");
    assert!(output.exits(0).stderr.matches("package.json").count() <= 3, "{output}");
    assert!(output.stderr.lines().count() <= 5, "{output}");
}

#[test]
fn a_forgotten_separator_is_suggested() {
    let world = World::new();
    jail(&world, &["claude"]).exits(125).says(&["jail -- claude"]);
    jail(&world, &["--quiet", "claude", "-p", "hi"]).says(&["jail --quiet -- claude -p hi"]);
}

#[test]
fn a_mask_names_the_remedy_that_lifts_it() {
    let world = World::new().in_mode(Mode::Namespaces);
    world.write(".env", "TOKEN=canary\n");
    world.write("notes", "canary\n");
    world.policy("[filesystem]\nhide = [\"notes\"]\n");
    let hidden = world.inside("cat notes").ok();
    assert!(hidden.contains("hide") && !hidden.contains("reveal"), "{hidden}");
    let read = world.jail(&["--read", ".env"]).sh("cat .env").output();
    assert!(!read.says(&["--reveal"]).stdout.contains("canary"));
    assert_eq!(world.jail(&["--reveal", ".env"]).sh("cat .env").ok(), "TOKEN=canary");
    let both = world.jail(&["--reveal", "notes"]).sh("cat notes").output();
    assert!(!both.stdout.contains("canary"), "{both}");
}
