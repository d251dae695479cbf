//! Making and removing System V IPC objects.

use crate::check;
use rustix::io::Errno;
use std::ptr::null_mut;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum IpcKind {
    Memory,
    Semaphores,
    Queue,
}

/// Makes an object that no key leads to, and returns its id. A queue has no `size`.
pub fn create(kind: IpcKind, size: u64, flags: i32) -> Result<i32, Errno> {
    // SAFETY: these calls take integers alone.
    let id = unsafe {
        match kind {
            IpcKind::Memory => libc::shmget(libc::IPC_PRIVATE, size as usize, flags),
            IpcKind::Semaphores => libc::semget(libc::IPC_PRIVATE, size as i32, flags),
            IpcKind::Queue => libc::msgget(libc::IPC_PRIVATE, flags),
        }
    };
    check(id).map(|_| id)
}

pub fn remove(kind: IpcKind, id: i32) -> Result<(), Errno> {
    // SAFETY: `IPC_RMID` reads no further argument.
    let result = unsafe {
        match kind {
            IpcKind::Memory => libc::shmctl(id, libc::IPC_RMID, null_mut()),
            IpcKind::Semaphores => libc::semctl(id, 0, libc::IPC_RMID),
            IpcKind::Queue => libc::msgctl(id, libc::IPC_RMID, null_mut()),
        }
    };
    check(result).map(drop)
}
