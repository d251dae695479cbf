//! Pseudo-terminals where `/dev/pts` is the host's: the command may open those that it made, and
//! none of the user's others.

use crate::descriptors::{HANDLE, OwnFds, id_of, is_linked};
use crate::paths::Object;
use jail_spec::Namespace;
use rustix::fs::{CWD, Mode, OFlags, fstat, makedev, openat};
use rustix::io::Errno;
use std::os::fd::OwnedFd;

/// The device number of `/dev/ptmx`.
const PTMX_MAJOR: u32 = 5;
const PTMX_MINOR: u32 = 2;

pub struct Terminals {
    /// A private mount namespace has a `/dev/pts` of its own.
    mounts: Namespace,
    made_inside: Vec<OwnedFd>,
}

impl Terminals {
    pub fn new(mounts: Namespace) -> Self {
        Terminals { mounts, made_inside: Vec::new() }
    }

    /// `None` for any other device, which Landlock then decides on.
    pub fn open(
        &mut self,
        own_fds: &OwnFds,
        device: &Object,
        flags: OFlags,
    ) -> Result<Option<OwnedFd>, Errno> {
        if self.mounts.is_private() {
            return Ok(None);
        }
        if device.kind().is_char_device() && device.stat.st_rdev == makedev(PTMX_MAJOR, PTMX_MINOR)
        {
            let master = own_fds.reopen(&device.fd, flags)?;
            let name = rustix::pty::ptsname(&master, Vec::new())?;
            self.made_inside.retain(is_linked);
            self.made_inside.push(openat(CWD, name, HANDLE, Mode::empty())?);
            return Ok(Some(master));
        }
        if self.is_own(device) { own_fds.reopen(&device.fd, flags).map(Some) } else { Ok(None) }
    }

    /// When a master closes, its node loses its link, and the number may go to someone else.
    pub fn is_own(&self, object: &Object) -> bool {
        if self.mounts.is_private() {
            return rustix::fs::stat("/dev/pts").is_ok_and(|own| own.st_dev == object.stat.st_dev);
        }
        self.made_inside.iter().any(|held| {
            fstat(held).is_ok_and(|stat| stat.st_nlink > 0 && id_of(&stat) == id_of(&object.stat))
        })
    }
}
