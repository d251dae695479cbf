//! The subreaper. Without a pid namespace nothing dies with init, so init gets a parent that adopts
//! whatever it leaves, ends it, and removes the run's temporary folder.

use crate::error::{Context, Error, Peer};
use crate::init::{self, Isolation};
use crate::links::{Links, receive};
use crate::reaping::end_descendants;
use crate::role::Role;
use crate::{landlock, seccomp};
use jail_spec::messages::InitReport;
use jail_spec::{EXIT_REFUSED, Failure, Owner};
use jail_sys::channel::Channel;
use jail_sys::{privileges, process};
use rustix::fs::Mode;
use rustix::process::{Pid, WaitOptions, getpid, set_child_subreaper, wait};
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

pub fn run() -> Result<(), Error> {
    let links = Links::new(Role::Subreaper.assume()?);
    let (init, channel) = match fork_init(&links) {
        Ok(started) => started,
        Err(error) => return links.report(&InitReport::Failed(error.into())),
    };
    // The supervisor and the egress process must see these close when init dies.
    drop(links);

    let mut temporary_dir = None;
    // If init has ended before it has a spec, there is nothing to set up.
    if let Ok(((path, owner), _)) =
        receive::<(Option<OsString>, Option<Owner>)>(&channel, Peer::Init)
    {
        // It needs the same user as the processes that it will end.
        let dropped = privileges::drop_all_as(owner).step("drop the subreaper's capabilities");
        let prepared = dropped.and_then(|()| make_temporary_dir(path)).and_then(|made| {
            temporary_dir = made;
            confine(temporary_dir.as_deref())
        });
        // If init can't hear this, it doesn't start the command.
        let _ = channel.send(&prepared.map_err(Failure::from));
    }

    while wait(WaitOptions::empty()).is_ok_and(|ended| ended.is_none_or(|(pid, _)| pid != init)) {}
    end_descendants()?;
    match temporary_dir {
        Some(path) => jail_sys::files::remove_tree(&path).step_at("remove", &path),
        None => Ok(()),
    }
}

fn fork_init(links: &Links) -> Result<(Pid, Channel), Error> {
    privileges::hide_memory().step("make the subreaper non-dumpable")?;
    set_child_subreaper(Some(getpid())).step("adopt orphans")?;
    let (ours, theirs) = Channel::pair().step("make a socket pair")?;
    let keep = [&links.descriptors()[..], &[theirs.as_fd()]].concat();
    let init = process::fork_keeping(&keep, || {
        let _process = tracing::debug_span!(parent: None, "helper", name = "init").entered();
        let prepare = || -> std::io::Result<Channel> {
            rustix::thread::set_name(Role::Init.title())?;
            set_child_subreaper(Some(getpid()))?;
            Ok(theirs.as_fd().try_clone_to_owned()?.into())
        };
        let result = match prepare().step("start init") {
            Ok(channel) => init::run(links, Isolation::Subreaper(channel)),
            Err(error) => links.report(&InitReport::Failed(error.into())),
        };
        if result.is_ok() { 0 } else { EXIT_REFUSED.into() }
    });
    Ok((init.step("start init")?, ours))
}

fn make_temporary_dir(path: Option<OsString>) -> Result<Option<PathBuf>, Error> {
    let Some(path) = path.map(PathBuf::from) else { return Ok(None) };
    rustix::fs::mkdir(&path, Mode::RWXU).step_at("create", &path)?;
    Ok(Some(path))
}

/// What is left: reading `/proc`, killing, waiting, and removing the temporary folder.
#[tracing::instrument(name = "confine_subreaper", level = "debug", skip_all)]
fn confine(temporary_dir: Option<&Path>) -> Result<(), Error> {
    // In a session of its own, it outlives a SIGKILL for the command's whole process group.
    rustix::process::setsid().step("start a session")?;
    process::release_standard_streams().step("let go of the standard streams")?;
    landlock::restrict(landlock::for_subreaper(temporary_dir)?)?;
    seccomp::filter_subreaper()
}
