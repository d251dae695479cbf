//! Each wall around files holds alone, and nothing that ships can take one down.

use crate::checks::all_ok;
use jail_tests::{Mode, Run, World, binary};
use std::collections::BTreeSet;

fn behind(wall: &str) -> (World, impl Fn(&World, &[&str]) -> Vec<String>) {
    let world = World::new();
    world.write("~/.ssh/id_ed25519", "canary");
    world.write("~/.bashrc", "");
    world.write("~/.rustup/settings.toml", "");
    world.bind(binary("one-wall"), "/opt/one-wall");
    let wall = wall.to_owned();
    let run = move |world: &World, steps: &[&str]| {
        world.command("/opt/one-wall").args([&wall, "--"]).probe(steps).output().lines()
    };
    (world, run)
}

#[test]
fn landlock_denies_with_the_mount_rules_left_out() {
    let (world, run) = behind("landlock");
    let steps = [
        "read /home/tester/.ssh/id_ed25519",
        "append /home/tester/.bashrc evil",
        "write /home/tester/.zshrc evil",
        "append /home/tester/.rustup/settings.toml evil",
        "unlink /home/tester/.bashrc",
    ];
    // The key is there to be seen, so only Landlock stands in the way.
    assert!(run(&world, &["mode /home/tester/.ssh/id_ed25519"])[0].starts_with("ok 100"));
    assert_eq!(run(&world, &steps), ["EACCES"; 5]);
    assert_eq!(run(&world, &["write notes.txt fine"]), ["ok"]);
    all_ok(&steps, &world.probe_outside(&steps));
}

#[test]
fn the_mounts_deny_with_the_landlock_rules_left_out() {
    let (world, run) = behind("mounts");
    let steps = [
        "read /home/tester/.ssh/id_ed25519",
        "read /home/tester/.bashrc",
        "append /home/tester/.rustup/settings.toml evil",
    ];
    assert_eq!(run(&world, &steps), ["ENOENT", "ENOENT", "EROFS"]);
    assert_eq!(run(&world, &["append /home/tester/.bashrc evil"]), ["ok"]);
    assert_eq!(world.read("~/.bashrc"), "", "that was the private home's");
    all_ok(&steps, &world.probe_outside(&steps));
}

/// A world in which `walls` has something to find, after the control for its steps.
fn walled_world() -> World {
    let world = World::new();
    world.write("~/.ssh/id_ed25519", "canary");
    let outside = walls(world.host());
    assert_eq!(outside[..2], ["ok canary", "ok"]);
    assert_ne!(outside[2], "EPERM");
    std::fs::remove_file(world.path(".envrc")).unwrap();

    let inside = walls(world.jail(&[]));
    assert_eq!(inside[..3], [world.mode().hidden(), "EACCES", "EPERM"]);
    assert_eq!(inside[3] == outside[3], world.mode() == Mode::Landlock, "{inside:?}");
    world
}

/// One step for each wall, since a hidden key stays hidden when any one of them is gone.
fn walls(run: Run) -> Vec<String> {
    let script = r#"
        probe "read /home/tester/.ssh/id_ed25519" # The mounts, or else Landlock.
        probe "write .envrc evil"                 # The gate.
        probe "socket 40 1 0"                     # The seccomp filter, which refuses AF_VSOCK.
        [ "$(readlink /proc/self/ns/net)" = "$0" ] && echo shared || echo own
        probe "can-signal $PPID"                  # Landlock alone, from ABI 6 on.
        grep -E '^(CapEff|NoNewPrivs|Seccomp)' /proc/self/status"#;
    let network = std::fs::read_link("/proc/thread-self/ns/net").unwrap();
    // The status is left aside, because `--fail-on-refusal` changes it.
    run.sh(script).arg(network).output().stdout.lines().map(str::to_owned).collect()
}

/// Each name that starts with `JAIL` and that the binary could look up.
fn variables_in(binary: &[u8]) -> BTreeSet<String> {
    let text = String::from_utf8_lossy(binary);
    let mut names = BTreeSet::new();
    for (start, _) in text.match_indices("JAIL") {
        let is_in_name = |c: &char| matches!(c, 'A'..='Z' | '0'..='9' | '_');
        let length = text[start..].chars().take_while(is_in_name).count();
        // Rust's strings lie end to end, so the name can end anywhere in this word.
        names.extend((4..=length).map(|length| text[start..start + length].to_owned()));
    }
    names
}

#[test]
fn no_variable_takes_a_wall_down() {
    let world = walled_world();
    let mut names = variables_in(&std::fs::read("/opt/jail/bin/jail").unwrap());
    assert!(!names.contains("JAIL_TEST"), "jail knows the suite's variables");
    names.extend(["JAIL", "IS_SANDBOX", "CI", "DEBUG", "container"].map(String::from));

    let expected = walls(world.jail(&[]));
    for value in ["1", "0", "true", "none"] {
        let run = names.iter().fold(world.jail(&[]), |run, name| run.env(name, value));
        assert_eq!(walls(run), expected, "with {names:?} set to {value}");
    }
}

#[test]
fn no_switch_takes_a_wall_down() {
    let world = walled_world();
    let help = world.command("jail").arg("--help").ok();
    // A flag with a value is a grant or the mode, and has tests of its own. So has `--gpu`.
    let is_switch = |line: &&str| line.starts_with("--") && !line.contains(' ') && *line != "--gpu";
    let switches: Vec<&str> = help.lines().map(str::trim).filter(is_switch).collect();
    assert!(switches.contains(&"--learn"), "{help}");

    let expected = walls(world.jail(&[]));
    for switch in switches {
        assert_eq!(walls(world.jail(&[switch])), expected, "with {switch}");
    }
}

#[test]
fn there_is_no_mode_or_hidden_flag_for_running_without_walls() {
    let world = World::new();
    // Not `World::jail`: that gives `--mode` itself, and a second one is refused whatever it says.
    let launch = |flag| world.command("jail").args([flag, "--", "echo", "started"]).output();
    assert_eq!(launch("--mode=landlock").ok(), "started");
    assert_eq!(launch("--mode=none").exits(125).says(&["invalid value", "none"]).stdout, "");
    for flag in ["--no-landlock", "--no-seccomp", "--no-mounts", "--unsafe"] {
        assert_eq!(launch(flag).exits(125).says(&["unexpected argument", flag]).stdout, "");
    }
}
