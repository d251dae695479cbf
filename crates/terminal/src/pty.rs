//! Finds the user's terminal, and makes the command a pseudo-terminal like it.

use rustix::fs::{Mode, OFlags, fcntl_getfl, fcntl_setfl, fstat};
use rustix::io::Errno;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, ptsname, unlockpt};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::{
    OptionalActions, isatty, tcgetattr, tcgetsid, tcgetwinsize, tcsetattr, tcsetwinsize,
};
use std::ffi::OsString;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

pub struct Pty {
    pub(crate) real: OwnedFd,
    pub(crate) master: OwnedFd,
    /// The command's end, and its path on the host.
    pub slave: OwnedFd,
    pub path: PathBuf,
    /// Which of the three standard streams are the real terminal.
    pub streams: [bool; 3],
}

impl Pty {
    /// `None` if there is no terminal.
    pub fn open() -> io::Result<Option<Pty>> {
        let Some((real, streams)) = find_real_terminal()? else { return Ok(None) };
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags)?;
        unlockpt(&master)?;
        fcntl_setfl(&master, OFlags::NONBLOCK)?;
        let slave = ioctl_tiocgptpeer(&master, flags)?;
        tcsetattr(&slave, OptionalActions::Now, &tcgetattr(&real)?)?;
        tcsetwinsize(&slave, tcgetwinsize(&real)?)?;
        let path = OsString::from_vec(ptsname(&master, Vec::new())?.into_bytes()).into();
        Ok(Some(Pty { real, master, slave, path, streams }))
    }
}

/// The controlling terminal, which the command could open whatever its streams are. Without one,
/// a stream that is a terminal and open both ways.
fn find_real_terminal() -> io::Result<Option<(OwnedFd, [bool; 3])>> {
    let streams = [stdin(), stdout(), stderr()];
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC;
    match rustix::fs::open("/dev/tty", flags, Mode::empty()) {
        Ok(real) => return Ok(Some((real, streams.map(is_controlling_terminal)))),
        // The command couldn't open it either.
        Err(Errno::NXIO | Errno::NOENT | Errno::ACCESS | Errno::PERM | Errno::IO) => {}
        Err(errno) => return Err(errno.into()),
    }
    let is_usable = |fd: &BorrowedFd<'_>| {
        isatty(fd) && fcntl_getfl(fd).is_ok_and(|it| it.contains(OFlags::RDWR))
    };
    let Some(first) = streams.into_iter().find(is_usable) else { return Ok(None) };
    let device = |fd: BorrowedFd<'_>| fstat(fd).map(|stat| (stat.st_dev, stat.st_ino));
    Ok(Some((first.try_clone_to_owned()?, streams.map(|fd| device(fd) == device(first)))))
}

fn is_controlling_terminal(fd: BorrowedFd<'_>) -> bool {
    // A pseudo-terminal's master answers too, for its other end.
    isatty(fd) && tcgetsid(fd) != Err(Errno::NOTTY) && ptsname(fd, Vec::new()).is_err()
}
