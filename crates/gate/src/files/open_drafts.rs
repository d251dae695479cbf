//! The drafts that writers still hold. `drafts` opens and installs them.

use super::content_rules::Removed;
use crate::descriptors::{FileId, id_of};
use crate::paths::{Entry, Place};
use jail_sys::lease;
use rustix::fs::Stat;
use std::collections::HashSet;
use std::fs::File;
use std::time::{Duration, Instant};

/// Most writers close at once. One that keeps its file open is looked at less often.
const YOUNG: Duration = Duration::from_secs(1);
const PAUSE_WHEN_YOUNG: Duration = Duration::from_millis(1);
const PAUSE_WHEN_OLD: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Drafts {
    pub(super) open: Vec<Draft>,
    /// The drafts that have become real files.
    pub(super) adopted: HashSet<FileId>,
}

pub struct Draft {
    pub entry: Entry,
    pub place: Place,
    pub rule: usize,
    pub real: File,
    pub draft: File,
    /// What the real file held when it was opened, or `None` if it is new.
    pub original: Option<Vec<u8>>,
    /// For a new file, the one that was removed to make way for it.
    pub removed: Option<Removed>,
    pub installed: Vec<u8>,
    /// The mode that both files started with.
    pub mode: u32,
    pub opened: Instant,
    pub is_refused: bool,
}

impl Drafts {
    /// How long the gate may wait for a call before it has to `settle` again.
    pub fn pause(&self) -> Option<Duration> {
        let is_young = self.open.last()?.opened.elapsed() < YOUNG;
        Some(if is_young { PAUSE_WHEN_YOUNG } else { PAUSE_WHEN_OLD })
    }

    /// Whether a descriptor that the command has kept may lead to a real file by now.
    pub fn has_adopted(&self, file: &Stat) -> bool {
        // A file with no name at all may have been given the inode of one that was removed.
        file.st_nlink > 0 && self.adopted.contains(&id_of(file))
    }

    /// Lets the gate itself open the real files, until the next `settle`.
    pub(super) fn release_leases(&self) {
        for draft in &self.open {
            lease::release(&draft.real);
        }
    }
}
