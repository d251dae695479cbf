//! How a call ends, and how that reaches the caller.

use crate::descriptors::{HANDLE, OwnFds, id_of};
use jail_sys::seccomp::{Call, Listener};
use rustix::fs::{
    AtFlags, CWD, Mode, OFlags, ResolveFlags, fstat, ftruncate, openat2, statat, unlinkat,
};
use rustix::io::Errno;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub type Outcome<T = Reply> = Result<T, Stop>;

/// The gate has made the call, which returns 0.
pub const DONE: Outcome = Ok(Reply::Done);

/// How a call ends, when it doesn't fail.
pub enum Reply {
    Done,
    Value(i64),
    /// The kernel runs the call with the caller's own rights. This is never a way to grant.
    Kernel,
    File(Opened),
    /// A thread of its own will answer.
    Later,
}

/// Why a call went no further.
#[derive(Debug)]
pub enum Stop {
    Errno(Errno),
    /// A rule forbids it, and that has been reported.
    Refused,
    /// It could alter what a path means to git, so it starts again with the other runs held off.
    NeedsExclusive,
    /// Undo has much to copy first, so it starts again once that has been done outside the lock.
    NeedsCopy,
}

impl Stop {
    pub fn errno(&self) -> Errno {
        match self {
            Stop::Errno(errno) => *errno,
            Stop::Refused | Stop::NeedsExclusive | Stop::NeedsCopy => Errno::ACCESS,
        }
    }
}

impl From<Errno> for Stop {
    fn from(errno: Errno) -> Self {
        Stop::Errno(errno)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Stop::Errno(Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}

/// A descriptor on its way to the caller.
pub struct Opened {
    fd: OwnedFd,
    close_on_exec: bool,
    /// A caller with no room for a descriptor must find its file as it was. So a new file is taken
    /// back, and truncation waits until the descriptor has arrived.
    pub created: Option<PathBuf>,
    pub truncate: bool,
    /// The gate's copy must be closed before the caller runs on, or an exec could meet `ETXTBSY`.
    pub close_first: bool,
    /// The number that the descriptor should have, if the caller's limit allows it.
    pub number: Option<i32>,
}

impl Opened {
    pub fn new(fd: OwnedFd, close_on_exec: bool) -> Self {
        Opened {
            fd,
            close_on_exec,
            created: None,
            truncate: false,
            close_first: false,
            number: None,
        }
    }

    pub fn closing_first(self) -> Self {
        Opened { close_first: true, ..self }
    }
}

/// Sends answers to callers.
#[derive(Clone)]
pub struct Responder {
    pub listener: Arc<Listener>,
    pub own_fds: Arc<OwnFds>,
}

impl Responder {
    pub fn respond(&self, call: &Call, outcome: Outcome) -> Result<(), Errno> {
        let sent = match outcome {
            Ok(Reply::Done) => self.listener.answer(call, Ok(0)),
            Ok(Reply::Value(value)) => self.listener.answer(call, Ok(value)),
            Ok(Reply::Kernel) => self.listener.leave_to_kernel(call),
            Ok(Reply::File(opened)) => self.hand_over(call, opened),
            Ok(Reply::Later) => Ok(()),
            Err(stop) => self.listener.answer(call, Err(stop.errno())),
        };
        match sent {
            // A caller that has been killed needs no answer.
            Err(_) if !self.listener.is_waiting(call) => Ok(()),
            // The kernel says this of a call that has had its answer and has yet to wake.
            Err(Errno::INPROGRESS) => Ok(()),
            other => other,
        }
    }

    fn hand_over(&self, call: &Call, opened: Opened) -> Result<(), Errno> {
        let Opened { fd, close_on_exec, created, truncate, close_first, number } = opened;
        if let Some(number) = number
            && let Ok(number) = self.listener.give_as(call, fd.as_fd(), number, close_on_exec)
        {
            drop(fd);
            return self.listener.answer(call, Ok(number));
        }
        let at_once = !truncate && !close_first;
        let mut result = self.listener.give(call, fd.as_fd(), close_on_exec, at_once);
        match (result, created) {
            (Ok(_), _) if at_once => return Ok(()),
            (Ok(_), _) if truncate => result = self.truncate(&fd).and(result),
            // This is clean-up: the caller hears `EMFILE` whether or not the empty file goes.
            (Err(Errno::MFILE), Some(path)) => _ = take_back(&path, &fd),
            _ => {}
        }
        drop(fd);
        self.listener.answer(call, result)
    }

    fn truncate(&self, file: &OwnedFd) -> Result<(), Errno> {
        if ftruncate(file, 0).is_err() {
            // `O_TRUNC` also works on a descriptor that isn't open for writing.
            self.own_fds.reopen(file, OFlags::WRONLY | OFlags::TRUNC | OFlags::CLOEXEC)?;
        }
        Ok(())
    }
}

/// Removes a new file, if `path` still leads to it.
fn take_back(path: &Path, file: &OwnedFd) -> Result<(), Errno> {
    let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
    let dir = openat2(CWD, folder, HANDLE, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
    if id_of(&statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW)?) == id_of(&fstat(file)?) {
        unlinkat(&dir, name, AtFlags::empty())?;
    }
    Ok(())
}
