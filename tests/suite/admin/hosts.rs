//! Machines that are set up in unusual ways.

use crate::checks::never_started;
use jail_tests::World;
use rustix::mount::{MountFlags, mount, mount_remount};

#[test]
fn namespaces_work_however_proc_treats_access_times() {
    let kinds = [
        MountFlags::NOATIME,
        MountFlags::STRICTATIME,
        MountFlags::RELATIME | MountFlags::NODIRATIME,
    ];
    for flags in kinds {
        let world = World::new();
        mount_remount("/proc", MountFlags::BIND | flags, "").unwrap();
        let output = world.command("jail").args(["--", "cat", "/proc/1/comm"]).output();
        assert_eq!((&*output.ok(), &*output.stderr), ("init", ""), "{flags:?}");
    }
}

#[test]
fn a_delegated_cgroup_that_doesnt_work_stops_the_launch() {
    let world = World::new();
    world.policy("[limits]\nmemory = '1G'\n");
    mount("tmpfs", "/sys/fs/cgroup", "tmpfs", MountFlags::empty(), c"mode=777").unwrap();
    assert_eq!(world.inside("echo started").says(&["for each process"]).ok(), "started");

    let own = std::fs::read_to_string("/proc/self/cgroup").unwrap();
    let own = own.lines().find_map(|line| line.strip_prefix("0::")).unwrap();
    world.write(format!("/sys/fs/cgroup{own}/cgroup.subtree_control"), "memory pids");
    world.write(format!("/sys/fs/cgroup{own}/cgroup.procs"), "");
    never_started(&world.inside("echo started"), &["can't make a cgroup"]);
}

#[test]
#[ignore = "it needs a machine whose cgroups it may change: `cargo xtask kernels` runs it"]
fn the_commands_cgroup_lies_beneath_the_callers() {
    let world = World::new();
    mount("cgroup2", "/sys/fs/cgroup", "cgroup2", MountFlags::empty(), None).unwrap();
    // This is how systemd delegates: a slice that the user owns, and in it a scope for the program.
    let (slice, scope) = ("/sys/fs/cgroup/slice", "/sys/fs/cgroup/slice/scope");
    let as_root = |script: String| {
        assert!(
            std::process::Command::new("sh").args(["-ec", &script]).status().unwrap().success()
        );
    };
    as_root(format!(
        "mkdir -p {scope}; for dir in /sys/fs/cgroup {slice}; do echo +memory +pids >$dir/cgroup.subtree_control; done; chown -R {} {slice}",
        world.uid()
    ));
    world.policy("[limits]\nmemory = '200M'\nprocesses = 50\n");
    let jail = format!(
        "read -r go; exec jail --mode {} -- sh -c 'cat /proc/self/cgroup; read -r line'",
        world.mode().name()
    );
    let mut run = world.host().sh(&jail).spawn();
    let pid = run.pid().as_raw_pid();
    as_root(format!("echo {pid} >{scope}/cgroup.procs"));
    run.send("\n");
    run.expect("0::");
    assert_eq!(run.stdout(), format!("0::/slice/scope/jail-{pid}\n"));
    assert_eq!(world.read(format!("{scope}/jail-{pid}/memory.max")), "209715200\n");
    assert_eq!(world.read(format!("{scope}/jail-{pid}/pids.max")), "50\n");
    run.send("\n");
    assert_eq!(run.wait().exits(0).stderr, "");
    // A cgroup can only be removed once it has no children.
    as_root(format!("rmdir {scope} {slice}"));
}
