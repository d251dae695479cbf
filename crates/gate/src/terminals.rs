//! Pseudo-terminals where `/dev/pts` is the host's: the command may open those that it made, and
//! none of the user's others.

use crate::descriptors::{HANDLE, OwnFds, id_of, is_linked};
use crate::paths::{Caller, Object};
use jail_spec::Namespace;
use jail_sys::procfs::Process;
use rustix::fs::{CWD, Mode, OFlags, fstat, major, makedev, openat};
use rustix::io::Errno;
use rustix::stdio::{stderr, stdin, stdout};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

/// `/dev/tty` is the first device with this number, and `/dev/ptmx` a later one.
const TTY_MAJOR: u32 = 5;
const PTMX_MINOR: u32 = 2;
const PTY_MAJORS: std::ops::RangeInclusive<u32> = 136..=143;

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
        if device.kind().is_char_device() && device.stat.st_rdev == makedev(TTY_MAJOR, PTMX_MINOR) {
            let master = own_fds.reopen(&device.fd, flags)?;
            let name = rustix::pty::ptsname(&master, Vec::new())?;
            self.made_inside.retain(is_linked);
            self.made_inside.push(openat(CWD, name, HANDLE, Mode::empty())?);
            return Ok(Some(master));
        }
        if self.is_own(device) { own_fds.reopen(&device.fd, flags).map(Some) } else { Ok(None) }
    }

    /// The same for reading, where the gate can't leave anything to Landlock and may itself open
    /// every terminal. `/dev/tty` has to mean the caller's.
    pub fn read(
        &mut self,
        own_fds: &OwnFds,
        caller: &Caller,
        device: &Object,
        flags: OFlags,
    ) -> Result<Option<OwnedFd>, Errno> {
        let number = device.stat.st_rdev;
        let is_number =
            |fd: &BorrowedFd<'_>, number| fstat(fd).is_ok_and(|it| it.st_rdev == number);
        if number == makedev(TTY_MAJOR, 0) {
            let terminal_of = |pid| Process::find(pid).map(|it| it.terminal).ok_or(Errno::SRCH);
            let wanted = terminal_of(caller.process)?;
            if wanted == terminal_of(std::process::id() as i32)? {
                return Ok(None);
            }
            let mut own = self.made_inside.iter().filter(|held| is_linked(held)).map(AsFd::as_fd);
            let terminal = own.find(|held| is_number(held, wanted)).ok_or(Errno::NXIO)?;
            return own_fds.reopen(terminal, flags).map(Some);
        }
        let opened = self.open(own_fds, device, flags)?;
        let is_standard = || [stdin(), stdout(), stderr()].iter().any(|fd| is_number(fd, number));
        if opened.is_none() && PTY_MAJORS.contains(&major(number)) && !is_standard() {
            return Err(Errno::ACCESS);
        }
        Ok(opened)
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
