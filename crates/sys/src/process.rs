//! Starting helper processes, and waiting for them.

use crate::check;
use jail_spec::EXIT_REFUSED;
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd, retry_on_intr};
use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, getpid, getppid, kill_process,
    set_parent_process_death_signal, waitpid,
};
use rustix::stdio::{stderr, stdin, stdout};
use rustix::thread::UnshareFlags;
use std::convert::Infallible;
use std::ffi::CStr;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

/// The number after those of the three standard streams.
const FIRST_INHERITED: RawFd = 3;

/// A child process. Dropping it kills the process and waits for it.
#[derive(Debug)]
pub struct Child {
    pid: Pid,
    /// Once it has been waited for, its id may be someone else's.
    is_reaped: bool,
}

impl Child {
    pub fn new(pid: Pid) -> Self {
        Child { pid, is_reaped: false }
    }

    pub fn pid(&self) -> Pid {
        self.pid
    }

    /// Waits until it has ended. There is no status if it has been waited for already.
    pub fn wait(&mut self) -> Option<WaitStatus> {
        if std::mem::replace(&mut self.is_reaped, true) {
            return None;
        }
        let ended = retry_on_intr(|| waitpid(Some(self.pid), WaitOptions::empty()));
        ended.ok().flatten().map(|(_, status)| status)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // As a container's PID 1, this process also reaps children without going through `wait`.
        if !self.is_reaped && matches!(waitpid(Some(self.pid), WaitOptions::NOHANG), Ok(None)) {
            // A child that hasn't been waited for can always be signalled.
            let _ = kill_process(self.pid, Signal::KILL);
            self.wait();
        }
    }
}

/// Runs `body` in a copy of this process that has all of its descriptors, and exits with its result.
pub fn fork(body: impl FnOnce() -> i32) -> io::Result<Pid> {
    fork_into(UnshareFlags::empty(), body)
}

/// The same, but of the descriptors above 2 the copy has only those in `keep`. `body` must use no
/// other that it didn't open itself.
pub fn fork_keeping(keep: &[BorrowedFd<'_>], body: impl FnOnce() -> i32) -> io::Result<Pid> {
    fork(|| match close_all_but(keep) {
        Ok(()) => body(),
        Err(_) => EXIT_REFUSED.into(),
    })
}

fn fork_into(namespaces: UnshareFlags, body: impl FnOnce() -> i32) -> io::Result<Pid> {
    require_one_thread()?;
    let pid = if namespaces.is_empty() {
        // SAFETY: no other thread exists, so the copy inherits no lock that is held.
        check(unsafe { libc::fork() })?
    } else {
        let flags = libc::c_ulong::from(namespaces.bits()) | libc::SIGCHLD as libc::c_ulong;
        // SAFETY: as above. With no stack and no sharing flag, this is fork into new namespaces.
        check(unsafe { libc::syscall(libc::SYS_clone, flags, 0usize, 0usize, 0usize, 0usize) })?
    };
    match Pid::from_raw(pid as i32) {
        Some(child) => Ok(child),
        None => exit(catch_unwind(AssertUnwindSafe(body)).unwrap_or(EXIT_REFUSED.into())),
    }
}

/// Executes this program afresh in a child, in new `namespaces` and with no environment.
///
/// The child takes `fds` with [`inherited_descriptors`], and has no other descriptor above 2. In a
/// new user namespace it keeps the capabilities that it has there.
pub fn execute_self(
    namespaces: UnshareFlags,
    arguments: &[&CStr],
    fds: &[BorrowedFd<'_>],
) -> io::Result<Pid> {
    // The copies lie above the numbers that the child will use, so that none is overwritten.
    let first_free = FIRST_INHERITED + fds.len() as RawFd;
    let copies: Vec<OwnedFd> =
        fds.iter().map(|fd| fcntl_dupfd_cloexec(fd, first_free)).collect::<Result<_, _>>()?;
    let (mut errors, writer) = io::pipe()?;
    let mut error_writer = std::fs::File::from(fcntl_dupfd_cloexec(writer, first_free)?);
    let pid = fork_into(namespaces, || {
        let Err(error) = become_self(namespaces, arguments, &copies);
        // If even this fails, the parent still finds that its child has gone.
        let _ = error_writer.write_all(&error.raw_os_error().unwrap_or(libc::EIO).to_ne_bytes());
        EXIT_REFUSED.into()
    })?;
    drop(error_writer);
    // A successful exec closes the pipe with nothing written.
    let mut errno = [0; 4];
    if errors.read_exact(&mut errno).is_ok() {
        drop(Child::new(pid));
        return Err(io::Error::from_raw_os_error(i32::from_ne_bytes(errno)));
    }
    Ok(pid)
}

fn become_self(
    namespaces: UnshareFlags,
    arguments: &[&CStr],
    fds: &[OwnedFd],
) -> io::Result<Infallible> {
    // SAFETY: this only marks descriptors to be closed by the exec.
    check(unsafe {
        libc::syscall(libc::SYS_close_range, FIRST_INHERITED, u32::MAX, libc::CLOSE_RANGE_CLOEXEC)
    })?;
    for (number, fd) in (FIRST_INHERITED..).zip(fds) {
        // SAFETY: whatever owned that number lives in a frame that this child never returns to.
        check(unsafe { libc::dup2(fd.as_raw_fd(), number) })?;
    }
    if namespaces.contains(UnshareFlags::NEWUSER) {
        crate::privileges::keep_across_exec()?;
    }
    Ok(nix::unistd::execve(c"/proc/self/exe", arguments, &[] as &[&CStr])?)
}

/// The descriptors that [`execute_self`] passed. Call it once, before anything else is opened.
pub fn inherited_descriptors<const N: usize>() -> io::Result<[OwnedFd; N]> {
    static ARE_TAKEN: AtomicBool = AtomicBool::new(false);
    if ARE_TAKEN.swap(true, Ordering::Relaxed) {
        return Err(rustix::io::Errno::BADF.into());
    }
    let numbers: [RawFd; N] = std::array::from_fn(|index| FIRST_INHERITED + index as RawFd);
    for number in numbers {
        // SAFETY: asking for a number's flags is harmless, whether or not it is open.
        let flags = check(unsafe { libc::fcntl(number, libc::F_GETFD) })?;
        // All that Rust opens closes on exec, so one that doesn't has no owner in this process.
        if flags & i64::from(libc::FD_CLOEXEC) != 0 {
            return Err(rustix::io::Errno::BADF.into());
        }
    }
    // SAFETY: each is open and has no other owner, as checked above, and is taken only once.
    let fds = numbers.map(|number| unsafe { OwnedFd::from_raw_fd(number) });
    for fd in &fds {
        fcntl_setfd(fd.as_fd(), FdFlags::CLOEXEC)?;
    }
    Ok(fds)
}

/// Lets go of 0, 1 and 2, so that whoever reads the other end sees it close.
pub fn release_standard_streams() -> io::Result<()> {
    blank_descriptors(&[stdin(), stdout(), stderr()])
}

/// Has the program killed if the thread that starts it ends first, even by SIGKILL.
pub fn end_with_parent(command: &mut Command) {
    let parent = getpid();
    let tie = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if getppid() == Some(parent) { Ok(()) } else { Err(rustix::io::Errno::SRCH.into()) }
    };
    // SAFETY: it makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(tie) };
}

/// Has the program start in a session of its own with no signal blocked, so that it outlasts the run.
pub fn detach(command: &mut Command) {
    let leave = || {
        rustix::process::setsid()?;
        Ok(nix::sys::signal::SigSet::empty().thread_set_mask()?)
    };
    // SAFETY: it makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(leave) };
}

/// Lets go of what these descriptors refer to, leaving each as a harmless stand-in.
pub fn blank_descriptors(fds: &[BorrowedFd<'_>]) -> io::Result<()> {
    let blank = rustix::fs::open(
        "/dev/null",
        rustix::fs::OFlags::RDWR | rustix::fs::OFlags::CLOEXEC,
        rustix::fs::Mode::empty(),
    )?;
    for fd in fds {
        // SAFETY: the number stays open, so whoever owns it still holds a valid descriptor.
        check(unsafe { libc::dup3(blank.as_raw_fd(), fd.as_raw_fd(), libc::O_CLOEXEC) })?;
    }
    Ok(())
}

/// Ends the process at once, running no destructor and no exit handler.
pub fn exit(status: i32) -> ! {
    // SAFETY: `_exit` has no precondition.
    unsafe { libc::_exit(status) }
}

fn close_all_but(keep: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut kept: Vec<u32> = keep.iter().map(|fd| fd.as_raw_fd() as u32).collect();
    kept.sort_unstable();
    let mut first = FIRST_INHERITED as u32;
    for end in kept.into_iter().chain([u32::MAX]) {
        if first < end {
            // SAFETY: the owners of these descriptors live in frames that the copy never returns to.
            check(unsafe { libc::syscall(libc::SYS_close_range, first, end - 1, 0) })?;
        }
        first = first.max(end.saturating_add(1));
    }
    Ok(())
}

fn require_one_thread() -> io::Result<()> {
    // The folder has two links of its own and one for each thread.
    match std::fs::metadata("/proc/self/task")?.nlink() {
        3 => Ok(()),
        _ => Err(io::Error::other("the process has more than one thread")),
    }
}
