//! Write leases. The kernel grants one only on a file that nobody else has open or mapped, and
//! while it lasts, whoever opens the file waits.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

/// `libc` lacks this for some targets. It is the same on x86-64 and AArch64.
const F_SETSIG: i32 = 10;

fn fcntl(file: impl AsFd, command: i32, value: i32) -> io::Result<i32> {
    // SAFETY: each command in this module takes an integer, and touches no memory of ours.
    let result = unsafe { libc::fcntl(file.as_fd().as_raw_fd(), command, value) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Takes a lease, which ends when `file` is closed. The holder is sent no signal, and has to poll.
pub fn take(file: impl AsFd) -> io::Result<()> {
    // An open that comes before the owner is cleared raises a signal, and `SIGIO` would be fatal.
    fcntl(&file, F_SETSIG, libc::SIGURG)?;
    fcntl(&file, libc::F_SETLEASE, libc::F_WRLCK)?;
    fcntl(&file, libc::F_SETOWN, 0).map(drop)
}

/// Whether `file` has a lease for which nobody is waiting.
pub fn is_undisturbed(file: impl AsFd) -> bool {
    fcntl(file, libc::F_GETLEASE, 0).is_ok_and(|kind| kind == libc::F_WRLCK)
}

/// Lets those who wait go on.
pub fn release(file: impl AsFd) {
    // This fails only where there is no lease to release.
    let _ = fcntl(file, libc::F_SETLEASE, libc::F_UNLCK);
}
