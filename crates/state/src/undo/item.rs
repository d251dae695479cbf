//! Compares one path's record with what is at that path now.

use super::journal::{Entry, Journal};
use super::look::{self, Folders};
use super::names::is_object;
use super::obstacle::Obstacle;
use jail_spec::undo::{Digest, Found, State};
use std::ops::Range;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// To show a run that is still going. Nothing is stored.
    Watch,
    Show,
    /// Each kept copy is read, to find damage before anything is changed.
    Restore,
}

/// A path that the run changed, and that isn't back as it was.
#[derive(Clone, Debug)]
pub struct Change {
    pub path: PathBuf,
    pub before: State,
    pub now: Found,
    pub obstacle: Option<Obstacle>,
    /// Whether it lies in a git folder.
    pub is_gits: bool,
    pub(super) digest: Option<Digest>,
    pub(super) kept_digest: Option<Digest>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Not in a git folder.
    Plain,
    /// In a git folder, and treated like any file.
    Gits,
    /// Put back if the run removed it, and never removed: the user's commits may need it.
    Object,
    /// Put back if nothing speaks against that, and otherwise not worth a word.
    Incidental,
    /// A file whose meaning is dealt with elsewhere, a log or a cache.
    Ignored,
}

/// One of the journal's entries beside what is at its path now.
pub(super) struct Item<'a> {
    pub path: &'a Path,
    pub entry: &'a Entry,
    pub now: Found,
    pub is_as_left: bool,
    pub is_as_before: bool,
    pub role: Role,
    pub obstacle: Option<Obstacle>,
    kept_digest: Option<Digest>,
}

impl<'a> Item<'a> {
    pub fn new(
        folders: &mut Folders,
        journal: &Journal,
        path: &'a Path,
        entry: &'a Entry,
        purpose: Purpose,
    ) -> Self {
        let now = folders.look(path);
        let (left_digest, sealed_digest) =
            entry.after.as_ref().map_or((None, None), |after| (after.digest, after.kept_digest));
        let mut read = None;
        let mut digest_now = || match left_digest {
            Some(digest) if now == *entry.left() => Some(digest),
            _ => *read.get_or_insert_with(|| folders.digest(path)),
        };
        let read_kept = || match entry.before {
            Some(State::File { number, size, .. }) => {
                look::open_kept(&journal.store, number, size).and_then(look::digest).ok()
            }
            _ => None,
        };
        let shape = match now {
            Found::File { size, mode, .. } => Some((size, mode)),
            _ => None,
        };
        let has_shape = |size: u64, mode: u32| shape == Some((size, mode));
        let is_as_left = match (entry.left(), left_digest) {
            (Found::File { size, mode, .. }, Some(digest)) => {
                has_shape(*size, *mode) && digest_now() == Some(digest)
            }
            (Found::File { size, mode, .. }, None) if is_object(path) => has_shape(*size, *mode),
            (left, _) => look::is_same(left, &now) || is_half_restored(entry, &now),
        } || is_cleared(entry, &now);
        let is_as_before = match &entry.before {
            Some(State::File { size, mode, .. }) if has_shape(*size, *mode) => {
                sealed_digest.or_else(read_kept).is_some_and(|kept| digest_now() == Some(kept))
            }
            Some(State::Absent) => now == Found::Absent,
            Some(State::Link(before)) => matches!(&now, Found::Link(target) if target == before),
            Some(State::Folder { mode }) => now == Found::Folder { mode: *mode },
            _ => false,
        };
        let mut item = Item {
            path,
            entry,
            now,
            is_as_left,
            is_as_before,
            role: Role::Plain,
            obstacle: None,
            kept_digest: sealed_digest,
        };
        let replaced = journal.replaced_roots.iter().find(|root| path.starts_with(root));
        item.obstacle = match (&entry.before, replaced) {
            _ if item.is_as_before => None,
            (_, Some(root)) => Some(Obstacle::OtherFolder(root.clone())),
            (Some(State::Lost(reason)), _) => Some(Obstacle::NotKept(reason.clone())),
            _ if !item.is_as_left => Some(Obstacle::Edited),
            _ => None,
        };
        if purpose == Purpose::Restore
            && item.differs()
            && matches!(entry.before, Some(State::File { .. }))
        {
            let digest = read_kept().filter(|read| sealed_digest.is_none_or(|kept| kept == *read));
            if digest.is_none() && matches!(item.obstacle, None | Some(Obstacle::Edited)) {
                item.obstacle = Some(Obstacle::Damaged);
            }
            item.kept_digest = sealed_digest.or(digest);
        }
        item
    }

    pub fn differs(&self) -> bool {
        !self.is_as_before && self.entry.is_changed()
    }

    pub fn into_change(self) -> Option<Change> {
        let is_listed = match self.role {
            Role::Plain | Role::Gits => true,
            Role::Object if self.obstacle == Some(Obstacle::Edited) => false,
            Role::Object => self.entry.before != Some(State::Absent),
            Role::Incidental => self.obstacle.is_none(),
            Role::Ignored => false,
        };
        if !is_listed || !self.differs() {
            return None;
        }
        Some(Change {
            path: self.path.to_owned(),
            before: self.entry.before.clone()?,
            now: self.now,
            obstacle: self.obstacle,
            is_gits: self.role != Role::Plain,
            digest: self.entry.after.as_ref().filter(|_| self.is_as_left).and_then(|it| it.digest),
            kept_digest: self.kept_digest,
        })
    }
}

/// A folder can't take a file's place in one step, nor a file a folder's. A kill can come between.
fn is_cleared(entry: &Entry, now: &Found) -> bool {
    let was_folder = matches!(entry.before, Some(State::Folder { .. }));
    let is_replaced = was_folder != matches!(entry.left(), Found::Folder { .. });
    is_replaced && (*now == Found::Absent || was_folder && *now == Found::Folder { mode: 0o700 })
}

/// A folder is opened up while its files are put back, and gets its own mode last.
fn is_half_restored(entry: &Entry, now: &Found) -> bool {
    matches!((entry.left(), now), (Found::Folder { mode: left }, Found::Folder { mode }) if left | 0o700 == *mode)
}

/// The items at and beneath `top`.
pub fn beneath(items: &[Item<'_>], top: &Path) -> Range<usize> {
    let start = items.partition_point(|item| item.path < top);
    start..start + items[start..].partition_point(|item| item.path.starts_with(top))
}
