//! `jail doctor`'s trial launches.

use jail_tests::{Container, Run, World};
use serde_json::Value;

/// The report, and whether each of namespaces, landlock and mounts mode works.
#[track_caller]
fn doctor(run: Run) -> (Value, [bool; 3]) {
    let output = run.args(["jail", "doctor", "--json"]).output();
    let report: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output}"));
    output.exits(report["mode"].is_null().into());
    let works = [0, 1, 2].map(|index| report["modes"][index]["works"] == true);
    (report, works)
}

#[test]
fn every_mode_is_tried_without_the_users_commands_and_nothing_is_left() {
    let world = World::new();
    world.policy(
        "[network]\nallow = ['api.test']\n[[credential]]\nenv = 'KEY'\nhosts = ['api.test']\n\
         command = ['sh', '-c', 'touch /var/tmp/asked; echo made-up-secret']",
    );
    let (report, works) = doctor(world.host().cwd(world.home()));
    assert_eq!((report["mode"].as_str(), works), (Some("namespaces"), [true; 3]), "{report:#}");
    assert_eq!(world.outside("ls -A /tmp").ok(), "");
    assert!(!world.exists("/var/tmp/asked") && !world.exists("~/.local/state"));
    world.inside("true").ok();
    assert!(world.exists("/var/tmp/asked"));
}

#[test]
fn in_a_container_only_landlock_mode_passes() {
    let world = World::new();
    let (report, works) = doctor(Container::new(&world).run());
    assert_eq!((report["mode"].as_str(), works), (Some("landlock"), [false, true, false]));
    assert!(report["modes"][0]["detail"].as_str().unwrap().contains("user namespace"));
    assert!(report["differences"].to_string().contains("$TMPDIR"));
}

#[test]
fn a_step_that_fails_late_in_the_launch_is_found() {
    let world = World::new();
    let pivot = libc::SYS_pivot_root.to_string();
    let kernel = crate::tools::syscalls::raw(world.host()).args(["fail", &pivot, "EPERM"]);
    let (report, works) = doctor(kernel.env("SYS_SECCOMP", libc::SYS_seccomp.to_string()));
    assert_eq!((&report["mode"], works), (&Value::Null, [false, true, false]), "{report:#}");
    assert_eq!(report["checks"][1]["works"], true);
    assert!(report["modes"][0]["detail"].as_str().unwrap().contains("not permitted"));
}

#[test]
fn a_ceiling_on_modes_is_named_and_decides_the_mode() {
    let world = World::new();
    world.etc("jail/policy.toml", "[ceiling]\nmodes = ['landlock']");
    let (report, works) = doctor(world.host());
    assert_eq!((report["mode"].as_str(), works), (Some("landlock"), [false, true, false]));
    assert!(report["modes"][0]["detail"].as_str().unwrap().contains("above the ceiling"));
}

#[test]
fn a_wall_that_is_down_fails_the_trial() {
    let world = World::new();
    let private = world.write("~/private", "canary");
    let probe = |options: &[&str]| world.jail(options).args(["jail", "trial-probe"]).arg(&private);
    probe(&[]).ok();
    let shown = probe(&["--read", private.to_str().unwrap()]).output();
    shown.exits(125).says(&["could read a file in the home folder"]);
    let unjailed = world.command("jail").arg("trial-probe").arg(&private).output();
    unjailed.exits(125).says(&["no seccomp filter"]);
}
