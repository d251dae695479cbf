//! Undo's own stores, from which `jail redo` works. Each is a folder `undos/TIME` in the run's.

use super::error::UndoError;
use super::journal::Journal;
use super::look::Folders;
use super::names::left_name;
use super::obstacle::{Obstacle, cannot_keep};
use crate::folders;
use jail_spec::undo::{CHANGES, Found, HEADER, State, kept_name};
use jail_sys::files::{self, FileError};
use rustix::fs::{AtFlags, FlockOperation, flock, linkat, statat, unlinkat};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

const UNDOS: &str = "undos";
/// This file is there from before an undo or a redo changes anything until it has ended.
const UNFINISHED: &str = "unfinished";
/// This file marks an undo that a redo took back only in part.
const REDONE: &str = "redone";

/// Keeps other undos and redos out of the project, until the file is closed.
pub fn lock(project_state: &Path) -> Result<File, UndoError> {
    let path = project_state.join("undo.lock");
    let file = File::create(&path).map_err(FileError::at("open", &path))?;
    match flock(&file, FlockOperation::NonBlockingLockExclusive) {
        Err(rustix::io::Errno::WOULDBLOCK) => Err(UndoError::Busy),
        locked => Ok(locked.map(|()| file).map_err(FileError::at("lock", &path))?),
    }
}

/// One `jail undo` that can be taken back.
#[derive(Debug)]
pub struct Undone {
    pub store: PathBuf,
}

impl Undone {
    /// Those of all these runs, the latest first.
    pub fn all<'a>(runs: impl IntoIterator<Item = &'a Path>) -> Result<Vec<Undone>, FileError> {
        let mut stores = Vec::new();
        for run in runs {
            stores.extend(folders::list(&run.join(UNDOS))?);
        }
        stores.sort_by(|a, b| b.file_name().cmp(&a.file_name()));
        Ok(stores.into_iter().map(|store| Undone { store }).collect())
    }

    pub fn is_partly_redone(&self) -> bool {
        self.store.join(REDONE).exists()
    }

    /// Whether an undo or a redo was killed while it used this store.
    pub fn is_unfinished(&self) -> bool {
        self.store.join(UNFINISHED).exists()
    }

    pub(super) fn begin(&self) -> io::Result<()> {
        File::create(self.store.join(UNFINISHED)).map(drop)
    }

    /// All that the store keeps is back in the project, unless something was left.
    pub(super) fn end_redo(&self, is_complete: bool) -> io::Result<()> {
        if !is_complete {
            return fs::rename(self.store.join(UNFINISHED), self.store.join(REDONE));
        }
        // The record goes first, so that a kill leaves no record with half its copies.
        match fs::remove_file(self.store.join(CHANGES)) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
            _ => files::remove_tree(&self.store),
        }
    }
}

/// Writes undo's store. Each record is written before the change that it is about.
pub(super) struct Keeper {
    store: PathBuf,
    dir: File,
    changes: File,
    next_number: AtomicU64,
    is_resumed: bool,
}

impl Keeper {
    /// Carries on with the store of an undo that was killed, so that one redo takes back both.
    pub fn open(run: &Journal, context: &[u8]) -> io::Result<Keeper> {
        let now = jiff::Timestamp::now().as_microsecond();
        let latest =
            Undone::all([run.store.as_path()]).map_err(|error| error.source)?.into_iter().next();
        let mut length = 0;
        let mut store = run.store.join(UNDOS).join(format!("{now:020}"));
        if let Some(Undone { store: latest }) = latest
            && latest.join(UNFINISHED).exists()
            && let Ok(killed) = Journal::read(&latest)
            && killed.roots == run.roots
            && let Ok(changes) = latest.join(CHANGES).metadata()
        {
            length = changes.len() - killed.damaged_bytes as u64;
            store = latest;
        }
        files::make_private_dir(&store).map_err(|error| error.source)?;
        Undone { store: store.clone() }.begin()?;
        let mut changes = File::options().append(true).create(true).open(store.join(CHANGES))?;
        if length <= HEADER.len() as u64 {
            changes.set_len(0)?;
            changes.write_all(&[HEADER, context].concat())?;
        } else {
            changes.set_len(length)?;
        }
        // No undo keeps a file a microsecond, so these numbers are above any that it has used.
        let next_number = AtomicU64::new(now.unsigned_abs());
        Ok(Keeper { dir: File::open(&store)?, store, changes, next_number, is_resumed: length > 0 })
    }

    pub fn write(&self, records: &[u8]) -> io::Result<()> {
        let length = self.changes.metadata()?.len();
        // On a full disk, part of a record would hide all that follow it.
        (&self.changes)
            .write_all(records)
            .or_else(|error| self.changes.set_len(length).and(Err(error)))
    }

    fn number(&self) -> u64 {
        self.next_number.fetch_add(1, Ordering::Relaxed)
    }

    /// Keeps what is at `path`, which is about to be removed or replaced.
    pub fn keep(&self, folders: &mut Folders, path: &Path, now: &Found) -> io::Result<State> {
        let (size, mode, stamp) = match now {
            Found::File { size, mode, stamp } => (*size, *mode, stamp),
            Found::Absent => return Ok(State::Absent),
            Found::Link(target) => return Ok(State::Link(target.clone())),
            Found::Folder { mode } => return Ok(State::Folder { mode: *mode }),
            Found::Special => return Ok(State::Lost("it was a FIFO or a socket".into())),
            Found::Closed | Found::Unknown => return Err(ErrorKind::PermissionDenied.into()),
        };
        let number = self.number();
        let (dir, name) = folders.place(path)?;
        // Through another name, a linked file could be written later.
        let is_only_name = statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?.st_nlink == 1;
        if !is_only_name
            || linkat(dir, name, &self.dir, kept_name(number), AtFlags::empty()).is_err()
        {
            self.copy(folders.open(path)?, &kept_name(number))?;
        }
        Ok(State::File { number, size, mode, modified: stamp.modified })
    }

    /// The file stays after all, so the store mustn't share it.
    pub fn forget(&self, kept: &State) {
        if let State::File { number, .. } = kept {
            // This is clean-up. Redo has no use for the copy while the file is as it was.
            let _ = unlinkat(&self.dir, kept_name(*number), AtFlags::empty());
        }
    }

    /// Keeps a copy of the index that undo is about to install.
    pub fn keep_left(&self, index: impl io::Read) -> io::Result<u64> {
        let number = self.number();
        self.copy(index, &left_name(number))?;
        Ok(number)
    }

    fn copy(&self, mut content: impl io::Read, name: &str) -> io::Result<()> {
        files::replace_at(&self.dir, name.as_ref(), 0o400, |file| {
            io::copy(&mut content, file).map(drop)
        })
    }

    pub fn end(self, has_changed: bool) {
        // This is clean-up: a store that stays unfinished is only carried on with.
        let _ = fs::remove_file(self.store.join(UNFINISHED));
        if !has_changed && !self.is_resumed {
            let _ = files::remove_tree(&self.store);
        }
    }
}

/// Where that which is removed or overwritten goes.
#[derive(Clone, Copy)]
pub(super) enum Keeping<'a> {
    Nothing,
    In(&'a Keeper),
    /// The store couldn't be made, so nothing may change.
    Failed(&'a io::Error),
}

impl<'a> Keeping<'a> {
    pub fn keeper(self) -> Result<Option<&'a Keeper>, Obstacle> {
        match self {
            Keeping::Nothing => Ok(None),
            Keeping::In(keeper) => Ok(Some(keeper)),
            Keeping::Failed(error) => Err(cannot_keep(error)),
        }
    }
}
