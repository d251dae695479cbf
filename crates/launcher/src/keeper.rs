//! Without a pid namespace, nothing dies with init. The keeper is init's parent, in a session of its
//! own, and ends whatever init leaves behind.

use crate::{Error, Step, init};
use jail_sys::channel::Channel;
use nix::sys::signal::SigSet;
use rustix::process::{Pid, WaitOptions, getpid, set_child_subreaper, wait};
use rustix::thread::UnshareFlags;
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::Path;

pub fn spawn(links: &init::Links) -> Result<Pid, Error> {
    let keep = || keep(links).map_or(125, |()| 0);
    jail_sys::process::spawn(UnshareFlags::empty(), &links.descriptors(), keep)
        .step("start a process")
}

fn keep(links: &init::Links) -> std::io::Result<()> {
    links.cores.move_aside(None);
    jail_sys::process::forget_arguments_and_environment(c"keeper")?;
    SigSet::all().thread_block()?;
    set_child_subreaper(Some(getpid()))?;
    let (ours, theirs) = Channel::pair()?;
    let descriptors = [&links.descriptors()[..], &[theirs.as_fd()]].concat();
    let init = jail_sys::process::spawn(UnshareFlags::empty(), &descriptors, || {
        init::main(links, None, Some(&theirs))
    })?;
    drop(theirs);
    rustix::process::setsid()?;
    // The launcher and the egress process must see init's own end of each channel close.
    jail_sys::process::blank_descriptors(&links.descriptors())?;
    crate::terminal::release_standard_streams();
    let temporary_dir: Option<OsString> = ours.receive().ok().flatten();
    while wait(WaitOptions::empty()).is_ok_and(|ended| ended.is_none_or(|(pid, _)| pid != init)) {}
    end_descendants();
    temporary_dir.map_or(Ok(()), |dir| jail_state::runs::remove_tree(Path::new(&dir)))
}

/// Kills every process beneath this one, which must be a subreaper, and waits for them.
pub fn end_descendants() {
    // A process that forks meanwhile leaves its child to this one, for the next round. Most rounds
    // take only this one's own children, which is quick enough to catch one that forks and exits.
    let list = format!("/proc/self/task/{}/children", std::process::id());
    for round in 1u64.. {
        match wait(WaitOptions::NOHANG) {
            Err(_) => break,
            Ok(Some(_)) => continue,
            Ok(None) => {}
        }
        let children = std::fs::read_to_string(&list).unwrap_or_default();
        let mut doomed: Vec<i32> = children.split_whitespace().flat_map(str::parse).collect();
        if doomed.is_empty() || round.is_multiple_of(64) {
            doomed.extend(jail_gate::descendants().into_iter().map(|(pid, _)| pid));
        }
        doomed.into_iter().for_each(|pid| _ = jail_sys::signal::kill(pid, libc::SIGKILL));
        std::thread::yield_now();
    }
}
