//! A file in memory that the command writes in place of a real one, which only the gate may fill.
//!
//! The gate keeps it for as long as the writer has it open, and seals it on letting go. So a write
//! is either seen by the gate, or fails.

use crate::descriptors::OwnFds;
use crate::paths::{Entry, Place};
use rustix::fs::{
    FlockOperation, MemfdFlags, OFlags, SealFlags, fcntl_add_seals, flock, memfd_create,
};
use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::OwnedFd;

pub struct Staged {
    /// The real file.
    pub entry: Entry,
    pub place: Place,
    /// What the writer had written when the gate last looked.
    pub seen: Vec<u8>,
    /// What the gate last put in the real file.
    pub installed: Vec<u8>,
    memory: File,
}

pub fn memory_file() -> rustix::io::Result<OwnedFd> {
    memfd_create("jail-staged", MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)
}

impl Staged {
    /// Also returns the descriptor for the writer.
    pub fn new(own_fds: &OwnFds, entry: &Entry, place: &Place) -> io::Result<(Staged, OwnedFd)> {
        let memory = File::from(memory_file()?);
        let writer = own_fds.reopen(&memory, OFlags::RDWR | OFlags::CLOEXEC)?;
        // The kernel drops this lock when the last copy of the writer's descriptor is closed.
        flock(&writer, FlockOperation::NonBlockingLockShared)?;
        let entry = Entry {
            dir: entry.dir.try_clone()?,
            name: entry.name.clone(),
            trailing_slash: false,
            place: Some(place.clone()),
        };
        let staged =
            Staged { entry, place: place.clone(), seen: Vec::new(), installed: Vec::new(), memory };
        Ok((staged, writer))
    }

    /// A writer that unlocks the file passes for one that has closed it, and then meets the seal.
    pub fn is_closed(&self) -> bool {
        flock(&self.memory, FlockOperation::NonBlockingLockExclusive).is_ok()
    }

    /// Makes every later write fail with `EPERM`.
    pub fn seal(&self) -> rustix::io::Result<()> {
        fcntl_add_seals(&self.memory, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)
    }

    pub fn read(&self, limit: u64) -> io::Result<Vec<u8>> {
        let mut file = self.memory.try_clone()?;
        file.rewind()?;
        jail_sys::files::read_regular(file, limit)
    }
}
