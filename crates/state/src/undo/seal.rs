//! Records how a run left each path, so that "edited since" is a matter of presence and content.
//!
//! The supervisor does so at the end of the run. If it was killed first, or the run is from before
//! version 2, the first `diff` or `undo` does, and then a file that is newer than the run's end
//! counts as edited for good.

use super::databases;
use super::journal::{Entry, Journal, LEFT, has_changes, push};
use super::look::{self, Folders};
use super::names::{is_object, left_name};
use super::progress::{self, Progress};
use jail_spec::undo::{After, CHANGES, Fact, Found, HEADER, State};
use jail_sys::files::{mark_end_of_changes, replace_at};
use rustix::fs::{AtFlags, statat};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

pub const END: &str = "end";
/// Hashing delays the exit. Past this many bytes, a file is known by its inode, size and mtime.
const MAX_HASHED_BYTES: u64 = 2 << 30;
const MAX_INDEX_BYTES: u64 = 256 << 20;

/// Call it once nothing from the run can change a file. It does nothing if the run changed none.
pub fn seal(run: &Path, progress: &dyn Progress) -> io::Result<()> {
    if !has_changes(run) {
        return Ok(());
    }
    // Init makes this mark too, unless it was killed.
    mark_end_of_changes(File::open(run)?)?;
    let mut journal = Journal::read(run)?;
    for (root, id) in &mut journal.roots {
        // On overlayfs, a folder is born again when the first file in it changes.
        *id = look::folder_id(root).filter(|now| now.inode == id.inode).unwrap_or(*id);
    }
    complete(&mut journal, false, progress)?;
    save(&journal)
}

/// Fills in what the journal lacks. Tells whether it lacked anything.
pub(super) fn complete(
    journal: &mut Journal,
    is_running: bool,
    progress: &dyn Progress,
) -> io::Result<bool> {
    let is_open = |(_, entry): &(&PathBuf, &Entry)| entry.after.is_none();
    let open: Vec<_> = journal.entries.iter().filter(is_open).collect();
    if open.is_empty() {
        return Ok(false);
    }
    let store = &journal.store;
    let end = store.join(END).metadata().or_else(|_| store.join(CHANGES).metadata())?;
    let sealer = Sealer {
        store,
        end: (!is_running).then_some((end.mtime(), end.mtime_nsec())),
        hashed_bytes: AtomicU64::new(0),
    };
    let seen = progress::map(progress, "recording", &open, |folders, (path, entry)| {
        let after = sealer.observe(folders, path, entry);
        let companions = databases::companions(folders, path, &after.found);
        ((*path).clone(), after, companions)
    });
    let mut all_companions = Vec::new();
    for (path, after, companions) in seen {
        journal.entries.entry(path).or_default().after = Some(after);
        all_companions.extend(companions);
    }
    let mut folders = Folders::default();
    for path in all_companions {
        let entry = journal.entries.entry(path.clone()).or_default();
        if entry.after.is_none() {
            entry.after = Some(sealer.observe(&mut folders, &path, entry));
        }
    }
    Ok(true)
}

struct Sealer<'a> {
    store: &'a Path,
    /// When the run ended, if it has.
    end: Option<(i64, i64)>,
    hashed_bytes: AtomicU64,
}

impl Sealer<'_> {
    fn observe(&self, folders: &mut Folders, path: &Path, entry: &Entry) -> After {
        let mut found = folders.look(path);
        if self.is_later(folders, path, &found) {
            found = Found::Unknown;
        }
        let mut after = After { found, digest: None, kept_digest: None, copy: None, folder: None };
        if let Some(State::File { number, size, .. }) = entry.before
            && self.may_hash(size)
        {
            after.kept_digest =
                look::open_kept(self.store, number, size).and_then(look::digest).ok();
        }
        match after.found {
            // An object's name says what it holds.
            Found::File { .. } if entry.before == Some(State::Absent) && is_object(path) => {}
            Found::File { size, stamp, .. } if self.may_hash(size) => {
                after.digest = folders.digest(path);
                if self.end.is_some() && is_index(path) && size <= MAX_INDEX_BYTES {
                    // With no copy, an index is judged by its bytes, like any file.
                    after.copy = self.copy(folders, path, stamp.inode).ok();
                }
            }
            Found::Folder { .. } => after.folder = look::folder_id(path),
            _ => {}
        }
        after
    }

    /// A folder's time also moves when a name in it does, so it tells nothing.
    fn is_later(&self, folders: &mut Folders, path: &Path, found: &Found) -> bool {
        let changed = match found {
            Found::File { stamp, .. } => Some(stamp.changed),
            Found::Link(_) | Found::Special => {
                let place = folders.place(path);
                let stat =
                    place.and_then(|(dir, name)| statat(dir, name, AtFlags::SYMLINK_NOFOLLOW));
                stat.ok().map(|stat| (stat.st_ctime, stat.st_ctime_nsec as i64))
            }
            _ => None,
        };
        self.end.is_some() && changed > self.end
    }

    fn may_hash(&self, size: u64) -> bool {
        let add =
            |hashed: u64| Some(hashed.saturating_add(size)).filter(|sum| *sum <= MAX_HASHED_BYTES);
        self.hashed_bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, add).is_ok()
    }

    fn copy(&self, folders: &mut Folders, path: &Path, number: u64) -> io::Result<u64> {
        let mut original = folders.open(path)?;
        let fill = |copy: &mut File| io::copy(&mut original, copy).map(drop);
        replace_at(File::open(self.store)?, left_name(number).as_ref(), 0o400, fill)?;
        Ok(number)
    }
}

fn is_index(path: &Path) -> bool {
    path.ends_with("index") && path.with_file_name("HEAD").is_file()
}

pub(super) fn save(journal: &Journal) -> io::Result<()> {
    let mut bytes = HEADER.to_vec();
    push(&mut bytes, "".as_ref(), Fact::Count(count(journal) as u64))?;
    for (root, id) in &journal.roots {
        push(&mut bytes, &journal.as_recorded(root), Fact::Root(*id))?;
    }
    for (path, entry) in &journal.entries {
        if let Some(after) = &entry.after {
            push(&mut bytes, &journal.as_recorded(path), Fact::After(after.clone()))?;
        }
    }
    replace_at(File::open(&journal.store)?, LEFT.as_ref(), 0o600, |file| file.write_all(&bytes))
}

pub(super) fn count(journal: &Journal) -> usize {
    let is_counted = |(path, entry): &(&PathBuf, &Entry)| {
        let is_folder = matches!(
            (&entry.before, entry.left()),
            (Some(State::Folder { .. }), Found::Absent | Found::Unknown | Found::Folder { .. })
                | (Some(State::Absent), Found::Folder { .. })
        );
        entry.is_changed() && !is_folder && !path.iter().any(|name| name == ".git")
    };
    journal.entries.iter().filter(is_counted).count()
}
