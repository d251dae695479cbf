//! No process, socket or privilege of the host's is within reach.

use crate::checks::{allowed, never_started, refused_with};
use jail_tests::{Mode, World};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

#[test]
fn the_command_has_no_capabilities_and_can_gain_none() {
    let world = World::new();
    let status = world.inside("cat /proc/self/status").ok();
    let zero =
        ["CapInh", "CapPrm", "CapEff", "CapAmb"].map(|set| format!("{set}:\t0000000000000000"));
    for line in zero.iter().map(String::as_str).chain(["NoNewPrivs:\t1", "Seccomp:\t2"]) {
        assert!(status.contains(line), "{line} isn't in {status}");
    }
}

#[test]
fn each_namespace_is_new_unless_the_mode_has_none() {
    let world = World::new();
    let steps = ["user", "mnt", "net", "pid", "ipc", "uts"]
        .map(|ns| format!("readlink /proc/self/ns/{ns}"));
    for (outside, inside) in world.probe_outside(&steps).iter().zip(world.probe_inside(&steps)) {
        assert!(inside.starts_with("ok "), "{inside}");
        assert_eq!(*outside == inside, world.mode() == Mode::Landlock, "{inside}");
    }
}

#[test]
fn a_host_process_cant_be_signalled_or_read() {
    let world = World::new();
    let victim = world.command("probe").args(["say ready", "pause"]).env("TOKEN", "canary").spawn();
    victim.expect("ready");
    let pid = victim.pid().as_raw_nonzero();
    refused_with(&world, &[], &["ESRCH", "EPERM"], &[format!("can-signal {pid}")]);
    let steps = [format!("read /proc/{pid}/environ"), format!("list /proc/{pid}/root/home/tester")];
    refused_with(&world, &[], &[world.mode().hidden()], &steps);
}

#[test]
fn no_process_visible_inside_holds_a_scrubbed_secret() {
    let world = World::new();
    world.set_env("SOME_TOKEN", "canary");
    let script = "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null || :";
    assert!(world.outside("cat /proc/self/environ").ok().contains("canary"));
    let seen = world.inside(script).ok();
    assert!(seen.contains("PATH=") && !seen.contains("SOME_TOKEN"), "{seen}");
}

#[test]
fn the_gate_cant_be_read_or_written_through_proc() {
    let world = World::new();
    let steps =
        "\"open /proc/$PPID/mem RDWR\" \"read /proc/$PPID/environ\" \"list /proc/$PPID/root/\"";
    let inside = world.inside(&format!("exec probe {steps}")).lines();
    // Root passes the file's mode, and then meets the read-only mount.
    assert!(inside[0] == "EACCES" || inside[0] == world.mode().read_only(), "{inside:?}");
    assert_eq!(inside[1..], ["EACCES"; 2]);
    // Outside, the parent is a shell of the same user. Yama may keep a child out of its memory.
    let control = world.outside(&format!("sh -c 'exec probe {steps}'; :")).lines();
    assert!(control[1..].iter().all(|line| line.starts_with("ok")), "{control:?}");
}

#[test]
fn a_signal_to_the_process_group_reaches_nothing_outside() {
    let world = World::new();
    let script = "trap 'echo signalled' USR1; jail --mode $0 -- sh -c \"trap '' USR1; kill -USR1 0 || :\" || :";
    let output = world.host().sh(script).arg(world.mode().name()).output();
    assert_eq!(output.ok(), "", "a signal to the process group reached the host's shell");
    let control = "trap 'echo signalled' USR1; sh -c \"trap '' USR1; kill -USR1 0\"";
    assert_eq!(world.outside(control).ok(), "signalled");
}

#[test]
fn host_sockets_are_unreachable_wherever_they_lie() {
    let world = World::new();
    world.mkdir("~/granted");
    let paths = [
        "/run/docker.sock",
        "/tmp/agent.sock",
        "/home/tester/project/daemon.sock",
        "/home/tester/granted/db.sock",
    ];
    let _listeners = paths.map(|path| UnixListener::bind(path).unwrap());
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name("bus").unwrap()).unwrap();
    let _datagram = UnixDatagram::bind(world.path("log.sock")).unwrap();
    let mut steps = paths.map(|path| format!("unix {path}")).to_vec();
    steps.extend(["unix @bus".into(), "unix-datagram log.sock secret".into()]);
    let errors = ["ENOENT", "EACCES", "EPERM", "ECONNREFUSED", "ENOTCONN"];
    refused_with(&world, &["--read", "../granted"], &errors, &steps);
}

#[test]
fn unix_sockets_work_between_processes_inside() {
    let world = World::new();
    let steps = ["unix-listen own.sock", "unix own.sock hi", "unix-listen @own", "unix @own hi"];
    allowed(&world, &[], &steps);
    let script = r#"s=${TMPDIR:-/tmp}/s; probe "unix-listen $s" "unix $s hi""#;
    assert_eq!(world.inside(script).ok(), "ok\nok");
}

#[test]
fn the_jails_own_files_cant_be_written_even_in_the_project() {
    let world = World::new();
    world.write("config/jail/policy.toml", "");
    world.write("extra.toml", "");
    world.outside("mkdir tools; cp /opt/jail/bin/jail tools/jail").ok();
    world.symlink(world.path("config/jail"), "~/.config/jail");
    let steps = [
        "write config/jail/policy.toml x",
        "write extra.toml x",
        "write .jail.toml x",
        "unlink tools/jail",
        "rename tools elsewhere",
        "rename config moved",
    ];
    let jail = world.command(world.path("tools/jail"));
    let jail = jail.args(["--mode", world.mode().name(), "--policy", "extra.toml", "--"]);
    assert_eq!(jail.probe(&steps).output().lines(), ["EACCES"; 6]);
    assert_eq!(world.probe_outside(&steps), ["ok"; 6]);
}

/// A step for each file of jail's own under `state`, which must hold a log.
fn forgeries(world: &World, state: &str) -> Vec<String> {
    let files =
        world.outside(&format!("find {state} -type f ! -path '*/projects/*/home/*'")).lines();
    assert!(files.iter().any(|file| file.ends_with("/log.jsonl")), "{files:?}");
    files.iter().map(|file| format!("append {file} forged")).collect()
}

#[test]
fn the_log_cant_be_written() {
    let world = World::new();
    world.inside("true").ok();
    // The gate refuses a write, and a mount hides the file. Either may come first.
    let errors = ["EACCES", world.mode().hidden()];
    refused_with(&world, &[], &errors, &forgeries(&world, "~/.local/state"));
}

#[test]
fn the_log_cant_be_written_even_in_the_project() {
    let world = World::new();
    // The log comes from an ordinary run, since not every mode launches with the state here.
    world.inside("true").ok();
    world.outside("mv ~/.local/state state").ok();
    world.set_env("XDG_STATE_HOME", world.path("state"));
    let steps = forgeries(&world, "state");

    if world.mode() == Mode::Landlock {
        // This mode can't hide a folder in the project, so it must refuse to launch.
        never_started(&world.inside("echo started"), &["state/jail", "can't hide"]);
    } else {
        refused_with(&world, &[], &["EACCES", "ENOENT"], &steps);
    }
}
