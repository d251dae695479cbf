//! What the gate remembers about git's work on protected files, for `checkout`.

use super::staged::Staged;
use crate::paths::{Caller, Place};
use jail_sys::procfs::{Process, read_text};
use rustix::fs::CWD;
use std::collections::BTreeMap;
use std::path::PathBuf;

const MAX_LOCKS: usize = 64;

#[derive(Default)]
pub struct Checkout {
    /// The index locks that this run has made. Some may be gone by now.
    locks: Vec<PathBuf>,
    pub(super) pending: BTreeMap<PathBuf, Pending>,
    /// The files whose change is held.
    pub(super) held: BTreeMap<PathBuf, Place>,
}

pub(super) struct Pending {
    pub place: Place,
    pub work_tree: PathBuf,
    pub umask: u32,
    pub change: PendingChange,
}

pub(super) enum PendingChange {
    /// Git removes a file before it writes the next version. If that version is held, the file has
    /// to stay, so a removal waits until git has let go of the index.
    Removal,
    Link(Vec<u8>),
    File {
        memory: Staged,
        is_executable: bool,
        writer: i32,
    },
}

impl Checkout {
    pub fn note_created(&mut self, place: &Place) {
        if !place.path.as_os_str().as_encoded_bytes().ends_with(b"/index.lock") {
            return;
        }
        self.forget_released_locks();
        if self.locks.len() < MAX_LOCKS {
            self.locks.push(place.path.clone());
        }
    }

    fn forget_released_locks(&mut self) {
        self.locks.retain(|lock| lock.symlink_metadata().is_ok());
    }

    /// A quick test that makes no system call.
    pub(super) fn may_be_in_use(&self) -> bool {
        !self.locks.is_empty()
    }

    pub(super) fn holds_an_index_lock(&mut self) -> bool {
        self.forget_released_locks();
        !self.locks.is_empty()
    }

    /// `git stash -u` has other git commands remove and restore untracked files, with no lock.
    pub(super) fn is_git_at_work(&mut self, caller: &Caller) -> bool {
        self.holds_an_index_lock() || caller.is_named("git") && is_child_of_git_stash(caller)
    }
}

fn is_child_of_git_stash(caller: &Caller) -> bool {
    let Some(process) = Process::find(caller.process) else { return false };
    let read = |name: &str| read_text(CWD, &format!("/proc/{}/{name}", process.parent));
    read("comm").is_ok_and(|name| name.trim_end() == "git")
        && read("cmdline").is_ok_and(|words| words.split('\0').any(|word| word == "stash"))
}
