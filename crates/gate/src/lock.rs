//! The lock that the gates of all of a user's runs share, so that two runs can't do between them
//! what neither may do alone.

use crate::reply::{Outcome, Stop};
use rustix::fs::{FlockOperation, flock};
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering};

pub struct RunLock {
    file: OwnedFd,
    is_exclusive: AtomicBool,
}

impl RunLock {
    pub fn new(file: OwnedFd) -> Self {
        RunLock { file, is_exclusive: AtomicBool::new(false) }
    }

    /// Runs `change` while no other run's gate is moving folders or making repositories.
    ///
    /// If `change` stops at [`Self::require_exclusive`], it runs again from its start.
    pub fn with_lock<T>(&self, mut change: impl FnMut() -> Outcome<T>) -> Outcome<T> {
        flock(&self.file, FlockOperation::LockShared)?;
        let mut result = change();
        if matches!(result, Err(Stop::NeedsExclusive)) {
            result = self.exclusively(change);
        }
        flock(&self.file, FlockOperation::Unlock)?;
        result
    }

    fn exclusively<T>(&self, change: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        flock(&self.file, FlockOperation::LockExclusive)?;
        self.is_exclusive.store(true, Ordering::Relaxed);
        let result = change();
        self.is_exclusive.store(false, Ordering::Relaxed);
        result
    }

    pub fn require_exclusive(&self) -> Outcome<()> {
        if self.is_exclusive.load(Ordering::Relaxed) { Ok(()) } else { Err(Stop::NeedsExclusive) }
    }
}
