//! A signal can fail a gated call only in the moment before the gate has received it.

use super::PYTHON;
use jail_tests::{World, eventually};
use nix::fcntl::{FcntlArg, fcntl};
use std::fs;

/// Python's handlers lack `SA_RESTART`, and it doesn't try `mkdir` again.
const WHILE_CHILDREN_END: &str = r#"
import os, signal, sys
signal.signal(signal.SIGCHLD, lambda *_: None)
signal.siginterrupt(signal.SIGCHLD, sys.argv[1] == "interrupt")
interrupted = 0
for _ in range(100):
    child = os.fork() or os._exit(0)
    while os.waitpid(child, os.WNOHANG)[0] == 0:
        for call in (os.mkdir, os.rmdir):
            try:
                call("folder")
            except InterruptedError:
                interrupted += 1
                # This fails if the first try had any effect.
                call("folder")
print(interrupted)
"#;

/// The child's call keeps the gate busy, and the signal comes while the parent's waits behind it.
const BEHIND_ANOTHER_CALL: &str = r#"
import os, signal, sys
signal.signal(signal.SIGCHLD, lambda *_: None)
print("ready", flush=True)
input()
if os.fork() == 0:
    os.mkdir("first")
    os._exit(0)
input()
os.mkdir("second")
os.wait()
"#;

#[test]
fn an_interrupted_call_has_had_no_effect() {
    let world = World::new();
    let run = |mode| world.jail(&[]).args([PYTHON, "-c", WHILE_CHILDREN_END, mode]).ok();
    run("interrupt");
    assert_eq!(run("restart"), "0");
}

#[test]
fn a_call_that_waits_behind_another_isnt_interrupted() {
    let world = World::new();
    let mut run = world.jail(&[]).args([PYTHON, "-c", BEHIND_ANOTHER_CALL]).spawn();
    run.expect("ready");
    let (parent, init) = (run.descendant("python3"), run.descendant("init"));
    let lock = fs::File::options().write(true).open(world.path("~/.local/state/jail/gate.lock"));
    let lock = lock.unwrap();
    let range = |kind: i32| nix::libc::flock {
        l_type: kind as i16,
        l_whence: 0,
        l_start: 0,
        l_len: 0,
        l_pid: 0,
    };
    fcntl(&lock, FcntlArg::F_OFD_SETLKW(&range(nix::libc::F_WRLCK))).unwrap();

    let waits_in = |task: &str, function: &str| {
        fs::read_to_string(format!("{task}/wchan")).is_ok_and(|name| name.contains(function))
    };
    let threads = || fs::read_dir(format!("/proc/{}/task", init.as_raw_pid())).unwrap().flatten();
    let sleeps = |task: &str| fs::read_to_string(format!("{task}/stat")).unwrap().contains(") S ");
    let caller = format!("/proc/{}", parent.as_raw_pid());
    let inode = format!(":{} ", std::os::unix::fs::MetadataExt::ino(&lock.metadata().unwrap()));
    run.send("\n");
    eventually("the gate waits for the lock", || {
        let locks = fs::read_to_string("/proc/locks").unwrap();
        locks.lines().any(|line| line.contains("->") && line.contains(&inode))
    });
    run.send("\n");
    eventually("the second call has been made", || waits_in(&caller, "seccomp"));
    eventually("the gate has nothing left to do", || {
        threads().all(|thread| sleeps(thread.path().to_str().unwrap()))
    });
    rustix::process::kill_process(parent, rustix::process::Signal::CHILD).unwrap();
    eventually("the signal has had its effect", || {
        let stat = fs::read_to_string(format!("{caller}/stat")).unwrap_or_default();
        !stat.contains(") R ")
    });
    fcntl(&lock, FcntlArg::F_OFD_SETLKW(&range(nix::libc::F_UNLCK))).unwrap();
    run.wait().ok();
    assert!(world.exists("first") && world.exists("second"));
}
