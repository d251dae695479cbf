//! Each of these helpers is `jail` executed afresh, with no environment. So its memory holds nothing
//! that the supervisor was given or has read. With no namespaces, init is a fork of the subreaper.

use crate::error::{Context, Error};
use rustix::process::Pid;
use rustix::thread::UnshareFlags;
use std::ffi::CStr;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

const HELPER_FLAG: &CStr = c"--jail-helper";
const VERBOSE_FLAG: &CStr = c"--verbose";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// PID 1 of the jail's namespaces.
    Init,
    /// Init's parent, where there are no namespaces.
    Subreaper,
    /// Lays an overmount again.
    Remount,
    /// Mounts a folder that is granted during the run.
    Graft,
    /// Watches the run while the supervisor is stopped.
    Standby,
}

impl Role {
    /// The role for which this process was started, if any, and whether it should trace its steps.
    pub fn of_this_process() -> Option<(Role, bool)> {
        let mut arguments = std::env::args_os();
        let name = arguments.next()?;
        if arguments.next()?.as_bytes() != HELPER_FLAG.to_bytes() {
            return None;
        }
        let all = [Role::Init, Role::Subreaper, Role::Remount, Role::Graft, Role::Standby];
        let role = all.into_iter().find(|role| role.title().to_bytes() == name.as_bytes())?;
        Some((role, arguments.next().is_some()))
    }

    /// What `ps` calls the process.
    pub(crate) fn title(self) -> &'static CStr {
        match self {
            Role::Init => c"init",
            Role::Subreaper => c"subreaper",
            Role::Remount => c"remount",
            Role::Graft => c"graft",
            Role::Standby => c"standby",
        }
    }

    pub(crate) fn name(self) -> &'static str {
        self.title().to_str().unwrap_or_default()
    }

    /// Starts the helper, in new `namespaces`. Of the descriptors above 2, it gets only `fds`.
    pub(crate) fn spawn(self, namespaces: UnshareFlags, fds: &[BorrowedFd<'_>]) -> io::Result<Pid> {
        let mut arguments = vec![self.title(), HELPER_FLAG];
        if tracing::enabled!(tracing::Level::DEBUG) {
            arguments.push(VERBOSE_FLAG);
        }
        jail_sys::process::execute_self(namespaces, &arguments, fds)
    }

    /// A helper's first step. It returns the descriptors that were given to [`Role::spawn`].
    pub(crate) fn assume<const N: usize>(self) -> Result<[OwnedFd; N], Error> {
        let fds = jail_sys::process::inherited_descriptors().step("take a helper's descriptors")?;
        rustix::thread::set_name(self.title()).step("name a helper")?;
        // A helper shares the command's process group, whose signals are not meant for it.
        nix::sys::signal::SigSet::all().thread_block().step("block signals")?;
        Ok(fds)
    }
}
