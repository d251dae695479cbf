//! The lock on a run's writable trees, so that two runs can't do between them what neither may do
//! alone. Runs whose trees don't overlap never wait for each other.
//!
//! All runs lock byte ranges of one empty file, as [`LockRange`] describes.

use crate::reply::{Outcome, Stop};
use jail_spec::LockRange;
use nix::fcntl::{FcntlArg, fcntl};
use rustix::io::{Errno, retry_on_intr};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub struct RunLock {
    file: OwnedFd,
    /// Every run takes its ranges in rising order, so no two runs can wait for each other.
    ranges: Mutex<Vec<LockRange>>,
    is_exclusive: AtomicBool,
}

impl RunLock {
    pub fn new(file: OwnedFd, ranges: Vec<LockRange>) -> Self {
        let lock = RunLock { file, ranges: Mutex::default(), is_exclusive: AtomicBool::new(false) };
        lock.replace_ranges(ranges);
        lock
    }

    pub fn replace_ranges(&self, mut ranges: Vec<LockRange>) {
        ranges.sort_by_key(|range| range.start);
        *self.ranges() = ranges;
    }

    fn ranges(&self) -> MutexGuard<'_, Vec<LockRange>> {
        self.ranges.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `change` while no other run's gate is moving folders or making repositories in these trees.
    ///
    /// If `change` stops at [`Self::require_exclusive`], it runs again from its start.
    pub fn with_lock<T>(&self, mut change: impl FnMut() -> Outcome<T>) -> Outcome<T> {
        match self.holding(libc::F_RDLCK, &mut change) {
            Err(Stop::NeedsExclusive) => self.exclusively(change),
            result => result,
        }
    }

    fn exclusively<T>(&self, change: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        self.is_exclusive.store(true, Ordering::Relaxed);
        let result = self.holding(libc::F_WRLCK, change);
        self.is_exclusive.store(false, Ordering::Relaxed);
        result
    }

    pub fn require_exclusive(&self) -> Outcome<()> {
        if self.is_exclusive.load(Ordering::Relaxed) { Ok(()) } else { Err(Stop::NeedsExclusive) }
    }

    fn holding<T>(&self, kind: libc::c_int, change: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        let taken = self.ranges().iter().try_for_each(|range| self.set(kind, range));
        let result = match taken {
            Ok(()) => change(),
            Err(errno) => Err(errno.into()),
        };
        self.set(libc::F_UNLCK, &LockRange::WHOLE_FILE)?;
        result
    }

    fn set(&self, kind: libc::c_int, range: &LockRange) -> Result<(), Errno> {
        let lock = libc::flock {
            l_type: kind as libc::c_short,
            l_whence: libc::SEEK_SET as libc::c_short,
            l_start: range.start,
            l_len: range.length,
            l_pid: 0,
        };
        let attempt = || fcntl(&self.file, FcntlArg::F_OFD_SETLKW(&lock));
        retry_on_intr(|| attempt().map_err(|errno| Errno::from_raw_os_error(errno as i32)))?;
        Ok(())
    }
}
