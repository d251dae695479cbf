//! `jail`'s own processes: what they hold, what they may do, and what happens when a step fails.

use crate::checks::{memory_holds, never_started, process_state};
use jail_tests::{Mode, World, eventually};
use rustix::process::Signal;

const KEY: &str = "sk-ant-api03-made-up-0123456789";
const CREDENTIAL: &str =
    "[network]\nallow = ['api.test']\n[[credential]]\nenv = 'KEY'\nhosts = ['api.test']\n";

#[test]
fn after_a_late_fallback_only_egress_holds_the_key_and_each_helper_is_confined() {
    let world = World::new();
    world.etc("jail/policy.toml", "[ceiling]\nmodes = ['landlock']\n");
    world.policy(CREDENTIAL);
    let run =
        world.command("jail").arg("--").sh("echo ready; read -r line").env("KEY", KEY).spawn();
    run.expect("ready");
    run.expect("using landlock mode");
    for name in ["subreaper", "init", "egress"] {
        let pid = run.descendant(name).as_raw_pid();
        assert_eq!(memory_holds(pid, KEY), name == "egress", "{name}");
        let status = world.read(format!("/proc/{pid}/status"));
        for line in ["Seccomp:\t2", "NoNewPrivs:\t1", "CapPrm:\t0000000000000000"] {
            assert!(status.contains(line), "{name} lacks {line}: {status}");
        }
        // Root can read a process that isn't dumpable, so it has to give up that capability first.
        let read = format!("read /proc/{pid}/environ");
        let peek = world.command("setpriv").args(["--inh-caps=-all"]);
        let peek = if world.uid() == 0 { peek.arg("--bounding-set=-all") } else { peek };
        assert_eq!(
            peek.probe(&[read, "read /proc/self/comm".into()]).output().lines()[..],
            ["EACCES", "ok probe"],
            "{name}"
        );
    }
}

#[test]
fn the_standby_of_a_stopped_run_holds_no_key() {
    let world = World::new();
    world.policy(CREDENTIAL);
    let run = world.jail(&[]).sh("kill -STOP $$").env("KEY", KEY).spawn();
    eventually("the supervisor has stopped", || process_state(run.pid()) == Some('T'));
    assert!(memory_holds(run.pid().as_raw_pid(), KEY));
    assert!(!memory_holds(run.descendant("standby").as_raw_pid(), KEY));
    run.signal(Signal::CONT);
    run.wait().ok();
}

#[test]
fn verbose_shows_the_steps_of_every_process() {
    let world = World::new();
    let output = world.jail(&["--verbose"]).sh("echo x >.envrc || :").output();
    output.exits(0).says(&[
        "choose_mode",
        "lock_down",
        "confine_command",
        "start_gate",
        "name=\"init\"",
        "name=\"egress\"",
        ".envrc",
    ]);
    assert_eq!(world.inside("true").stderr, "");
}

#[test]
fn more_masks_than_descriptors_are_no_obstacle() {
    let world = World::new().in_mode(Mode::Namespaces);
    for number in 0..1100 {
        world.write(format!("{number}/.env"), "TOKEN=canary\n");
    }
    let count = "cat */.env | grep -c canary || :";
    assert_eq!(world.outside(count).ok(), "1100");
    let launch = format!("ulimit -n 1024; jail --mode namespaces -- sh -c '{count}; cat'");
    let run = world.host().sh(&launch).spawn();
    run.expect("too many folders hold masks");
    assert_eq!(run.wait().ok(), "0");
}

#[test]
fn a_launch_that_fails_while_settings_are_imported_is_not_the_latest_run() {
    let world = World::new();
    world.jail(&["--profile", "claude"]).sh("echo x >first").ok();
    let record = world.outside("ls ~/.local/state/jail/projects/*/imported-claude.json").ok();
    world.write(record, r#"{"version": 99}"#);
    let failed = world.jail(&["--profile", "claude"]).args(["echo", "started"]).output();
    never_started(&failed, &["newer jail"]);
    assert!(world.outside("jail diff --stat").ok().contains("first"));
}

#[test]
fn the_command_never_starts_if_the_support_folder_vanishes() {
    let world = World::new().in_mode(Mode::Landlock);
    let launch = |action: &str| {
        let script = format!(
            "until [ -L /tmp/jail-*/jail/bin/jail ]; do sleep 0.02; done; sleep 0.2; {action}; echo key"
        );
        world.policy(&format!("{CREDENTIAL}command = ['sh', '-c', '{script}']"));
        world.inside("echo started")
    };
    assert_eq!(launch(":").ok(), "started");
    never_started(&launch("rm -r /tmp/jail-*/jail"), &["certificates"]);
}

#[test]
fn a_failure_to_quarantine_exits_125() {
    let world = World::new().in_mode(Mode::Mounts);
    let plant = "echo x >.envrc; echo ready; read -r line || :";
    world.inside(plant).says(&["quarantine"]).ok();

    let run = world.jail(&[]).sh(plant).spawn();
    run.expect("ready");
    world.outside("cd ~/.local/state/jail/projects/*/runs; : >$(ls | tail -1)/quarantine").ok();
    run.wait().exits(125).says(&["PLANTED FILES"]);
}

#[test]
fn a_first_launch_works_with_the_state_folder_in_the_project() {
    let world = World::new().in_mode(Mode::Namespaces);
    world.set_env("XDG_STATE_HOME", world.path("state"));
    assert_eq!(world.inside("ls state/jail").ok(), "");
    assert!(world.outside("ls state/jail").ok().contains("projects"));
}
