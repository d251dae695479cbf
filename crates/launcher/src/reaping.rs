//! Ends every process of a run. Init does that, and the subreaper does it again after init.

use crate::error::{Context, Error};
use jail_spec::{EnforcedBy, Mechanisms};
use jail_sys::procfs;
use jail_sys::signal::kill;
use rustix::io::Errno;
use rustix::process::{WaitOptions, getppid, test_kill_process, wait};

/// Reading all of `/proc` is slow, so the rounds in between read only the list of children.
const ROUNDS_PER_FULL_SEARCH: u64 = 64;

#[tracing::instrument(level = "debug", skip_all)]
pub fn end_everything_inside(mechanisms: &Mechanisms) -> Result<(), Error> {
    // `kill(-1)` signals all that init may signal, so no fork can slip past it. It is only safe
    // behind a pid namespace or Landlock's scope. The scope is tried first, on init's own parent.
    let is_parent_out_of_reach =
        || getppid().is_some_and(|parent| test_kill_process(parent) == Err(Errno::PERM));
    let is_scoped = mechanisms.signals == EnforcedBy::Landlock && is_parent_out_of_reach();
    if mechanisms.pids.is_private() || is_scoped {
        // This fails if nothing is left, and `end_descendants` finds anything that it missed.
        let _ = kill(-1, libc::SIGKILL);
        while wait(WaitOptions::empty()).is_ok() {}
    }
    end_descendants()
}

/// Kills every process beneath this one, which must adopt orphans, and waits for them.
pub fn end_descendants() -> Result<(), Error> {
    // A process that forks meanwhile leaves its child to this one, for the next round.
    for round in 1u64.. {
        match wait(WaitOptions::NOHANG) {
            Err(Errno::CHILD) => break,
            Err(errno) => return Err(errno).step("wait for the jail's processes"),
            Ok(Some(_)) => continue,
            Ok(None) => {}
        }
        let mut doomed = own_children();
        if doomed.is_empty() || round.is_multiple_of(ROUNDS_PER_FULL_SEARCH) {
            // A failure to list them is tried again in the next round, since giving up would leave
            // them running. They can cause one themselves, by using up memory or descriptors.
            let descendants = procfs::descendants().unwrap_or_default();
            doomed.extend(descendants.iter().map(|process| process.pid));
        }
        for pid in doomed {
            // It may have ended by itself, and its id may even be a stranger's by now. Each process
            // inside has this one's user, so none of them can refuse the signal.
            let _ = kill(pid, libc::SIGKILL);
        }
        std::thread::yield_now();
    }
    Ok(())
}

/// This is quick enough to catch a process that keeps forking and exiting. It is empty on a kernel
/// that has no such list.
fn own_children() -> Vec<i32> {
    let list = format!("/proc/self/task/{}/children", std::process::id());
    let children = std::fs::read_to_string(list).unwrap_or_default();
    children.split_whitespace().flat_map(str::parse).collect()
}
