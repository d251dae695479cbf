//! Runs take turns where their writable trees overlap, and nowhere else.

use jail_tests::{Running, World, eventually};
use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use std::os::unix::fs::MetadataExt;

/// The kernel's lines about the gates' lock file. A line with `->` is a request that waits.
fn locks(world: &World) -> Vec<String> {
    let file = world.path("~/.local/state/jail/gate.lock").metadata().unwrap();
    let (major, minor) = (rustix::fs::major(file.dev()), rustix::fs::minor(file.dev()));
    let id = format!(" {major:02x}:{minor:02x}:{} ", file.ino());
    let all = fs::read_to_string("/proc/locks").unwrap();
    all.lines().filter(|line| line.contains(&id)).map(String::from).collect()
}

fn is_stopped(process: Pid) -> bool {
    let mut threads = fs::read_dir(format!("/proc/{}/task", process.as_raw_pid())).unwrap();
    threads.all(|thread| {
        fs::read_to_string(thread.unwrap().path().join("stat")).unwrap().contains(") T ")
    })
}

/// A run whose gate is stuck in a rename, as it would be on a mount that hangs.
struct Stuck {
    run: Running,
    init: Pid,
}

impl Stuck {
    fn start(world: &World) -> Stuck {
        let steps = ["mkdir a", "mkdir b", "meanwhile exchange a b", "say ready", "pause"];
        let run = world.jail(&[]).probe(&steps).spawn();
        run.expect("ready");
        let init = run.descendant("init");
        eventually("the gate is stopped with its lock held", || {
            kill_process(init, Signal::CONT).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(1));
            kill_process(init, Signal::STOP).unwrap();
            eventually("init stops", || is_stopped(init));
            locks(world).iter().filter(|line| line.contains("WRITE")).count() == depth(world)
        });
        Stuck { run, init }
    }

    fn release(self) {
        kill_process(self.init, Signal::CONT).unwrap();
        self.run.wait().ok();
    }
}

/// A run in the project locks this many ranges: the project's, and a byte for each folder up to the home.
fn depth(world: &World) -> usize {
    world.project().strip_prefix(world.home()).unwrap().iter().count()
}

#[test]
fn another_project_never_waits() {
    let world = World::at("~/src/project");
    let stuck = Stuck::start(&world);
    for folder in ["~/src/project-two", "/tmp/elsewhere"] {
        world.jail(&[]).cwd(world.mkdir(folder)).sh("echo x >a; mv a b; git init -q").ok();
    }
    stuck.release();
}

#[test]
fn a_run_whose_trees_overlap_takes_its_turn() {
    let world = World::at("~/src/project");
    let stuck = Stuck::start(&world);
    let (project, other) = (world.project().to_str().unwrap(), world.mkdir("~/other"));
    let risks = ["host-persistence", "credentials-inside", "host-daemon"]
        .map(|risk| ["--accept-risk", risk])
        .concat();
    let mut overlapping = vec![
        world.jail(&[]),
        world.jail(&[]).cwd(world.mkdir("sub")),
        world.jail(&[]).cwd(world.path("~/src")),
        world.jail(&["--write", project]).cwd(&other),
    ];
    // In `landlock` mode the state folder can't lie in a writable tree.
    if world.mode() != jail_tests::Mode::Landlock {
        let home = world.jail(&[&["--write", "/home/tester"], &risks[..]].concat());
        overlapping.push(home.cwd(other));
    }
    let start = |jail: jail_tests::Run| jail.probe(&["write turn x"]).spawn();
    let waiting = Vec::from_iter(overlapping.into_iter().map(start));
    eventually("each waits", || {
        locks(&world).iter().filter(|line| line.contains("->")).count() == waiting.len()
    });
    stuck.release();
    for run in waiting {
        assert_eq!(run.wait().ok(), "ok");
    }
}

#[test]
fn worktrees_of_one_repository_take_turns() {
    let world = World::new().with_git();
    world.outside("git worktree add -q ../second").ok();
    let stuck = Stuck::start(&world);
    let second = world.jail(&[]).cwd(world.path("~/second")).probe(&["write turn x"]).spawn();
    eventually("it waits", || locks(&world).iter().any(|line| line.contains("->")));
    stuck.release();
    assert_eq!(second.wait().ok(), "ok");
}

/// NFS takes only locks on byte ranges, and an exclusive one only on a file that is open for writing.
/// A lock of this kind has that rule on every filesystem.
#[test]
fn the_lock_is_of_a_kind_that_nfs_grants() {
    let world = World::new();
    let stuck = Stuck::start(&world);
    let held = locks(&world);
    assert!(held.iter().all(|line| line.contains("OFDLCK") && line.contains("WRITE")), "{held:?}");
    stuck.release();
}
