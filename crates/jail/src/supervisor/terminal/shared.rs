//! The standard streams, and which process group has the controlling terminal.

use crate::supervisor::error::Error;
use rustix::fs::{FileType, Mode, OFlags, fcntl_getfl, fstat};
use rustix::io::Errno;
use rustix::net::{AddressFamily, sockopt::socket_domain};
use rustix::process::{Pid, getpgrp, test_kill_process_group};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{tcgetpgrp, tcsetpgrp};
use std::os::fd::OwnedFd;

/// A folder would be a way into the host's files, and a network socket a way onto its network.
pub fn check_standard_streams() -> Result<(), Error> {
    const STEP: &str = "look at a standard stream";
    for (stream, fd) in [("input", stdin()), ("output", stdout()), ("error", stderr())] {
        let is_bare_path = fcntl_getfl(fd).map_err(Error::at(STEP))?.contains(OFlags::PATH);
        let what = match FileType::from_raw_mode(fstat(fd).map_err(Error::at(STEP))?.st_mode) {
            FileType::Directory => "a folder",
            _ if is_bare_path => "a bare path",
            FileType::Socket if socket_domain(fd) != Ok(AddressFamily::UNIX) => "a network socket",
            _ => continue,
        };
        return Err(Error::UnsafeStream { stream, what });
    }
    Ok(())
}

/// The controlling terminal. Handing it over fails only if it has hung up, and then nobody minds.
pub struct SharedTerminal(OwnedFd);

impl SharedTerminal {
    /// `None` if the process has no terminal.
    pub fn open() -> Option<Self> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        rustix::fs::open("/dev/tty", flags, Mode::empty()).ok().map(SharedTerminal)
    }

    pub fn foreground(&self) -> Option<Pid> {
        tcgetpgrp(&self.0).ok()
    }

    /// `fg` gives the terminal to the supervisor's group, but a shell inside had made one of its own.
    pub fn hand_back_to(&self, group: Pid) {
        let is_inside = || {
            let descendants = jail_sys::procfs::descendants();
            descendants
                .is_ok_and(|all| all.iter().any(|process| process.group == group.as_raw_pid()))
        };
        if group != getpgrp() && self.foreground() == Some(getpgrp()) && is_inside() {
            let _ = tcsetpgrp(&self.0, group);
        }
    }

    /// Takes the terminal back from a group inside that has ended.
    pub fn reclaim(&self) {
        if self.foreground().is_some_and(|group| test_kill_process_group(group) == Err(Errno::SRCH))
        {
            let _ = tcsetpgrp(&self.0, getpgrp());
        }
    }
}
