//! Puts back the entries of an index that the run changed, and leaves those that the user has.

use super::lock_file::{LockFile, remove};
use super::program::{Git, Scratch, is_partial, read};
use crate::undo::history::Keeping;
use crate::undo::item::Item;
use crate::undo::journal::{Journal, push};
use crate::undo::look::{self, Folders};
use crate::undo::names::left_name;
use crate::undo::obstacle::{Obstacle, cannot_keep};
use jail_spec::undo::{After, Fact, Found, Head, Stamp, State, kept_name};
use jail_sys::git_refs;
use ring::digest::{SHA256, digest};
use rustix::fs::AtFlags;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

/// For each path, its entries as `FLAG MODE ID STAGE`. A conflict has several.
type Entries = BTreeMap<Vec<u8>, Vec<String>>;

const GITLINK: &str = "160000";

pub struct IndexChange {
    /// How many paths will be put back.
    pub paths: usize,
    /// How many of those that the run changed have been staged again since, and stay.
    pub left: usize,
    before: Entries,
    after: Entries,
    now: Entries,
    /// The earlier file and its time, unless there was none.
    kept: Option<(PathBuf, (i64, i64))>,
    found: Found,
    /// The commit that `HEAD` was at when the earlier index held.
    start: Option<Head>,
}

/// What the index is to hold, where that differs from what it does.
struct Edits {
    paths: BTreeMap<Vec<u8>, Vec<String>>,
    left: usize,
    is_head_back: bool,
}

/// Whether the index differs from the one that the run left only in what git caches there.
pub fn is_only_refreshed(git: &Git, journal: &Journal, git_dir: &Path, item: &Item<'_>) -> bool {
    let compare = || -> io::Result<bool> {
        let scratch = scratch(git, git_dir)?;
        Ok(entries(&scratch, left_index(journal, item)?)? == entries(&scratch, read(item.path)?)?)
    };
    compare().unwrap_or(false)
}

/// Whether the index holds just what `HEAD` does, so that nothing is staged in it.
pub fn is_clean(git: &Git, git_dir: &Path) -> bool {
    let compare = || -> io::Result<bool> {
        let Some(commit) = git_refs::head(git_dir)?.commit else { return Ok(false) };
        let scratch = scratch(git, git_dir)?;
        Ok(committed(&scratch, &commit)? == entries(&scratch, read(&git_dir.join("index"))?)?)
    };
    compare().unwrap_or(false)
}

fn committed(scratch: &Scratch, commit: &str) -> io::Result<Entries> {
    load(scratch, None)?;
    scratch.run(&["read-tree", commit], b"")?;
    list(scratch)
}

fn scratch(git: &Git, git_dir: &Path) -> io::Result<Scratch> {
    let scratch = git.scratch(git_dir)?;
    scratch.copy_shared_indexes(git_dir)?;
    Ok(scratch)
}

fn left_index(journal: &Journal, item: &Item<'_>) -> io::Result<Option<Vec<u8>>> {
    match item.entry.after.as_ref().and_then(|after| after.copy) {
        Some(number) => fs::read(journal.store.join(left_name(number))).map(Some),
        None if *item.entry.left() == Found::Absent => Ok(None),
        None if item.is_as_left => read(item.path),
        None => Err(io::ErrorKind::NotFound.into()),
    }
}

fn load(scratch: &Scratch, index: Option<Vec<u8>>) -> io::Result<()> {
    match index {
        Some(index) => fs::write(scratch.index(), index),
        None => remove(&scratch.index(), AtFlags::empty()),
    }
}

fn entries(scratch: &Scratch, index: Option<Vec<u8>>) -> io::Result<Entries> {
    load(scratch, index)?;
    list(scratch)
}

fn list(scratch: &Scratch) -> io::Result<Entries> {
    let mut entries = Entries::new();
    for line in scratch.run(&["ls-files", "-z", "--stage", "-v"], b"")?.split(|byte| *byte == 0) {
        if let Some(tab) = line.iter().position(|byte| *byte == b'\t') {
            let entry = String::from_utf8_lossy(&line[..tab]).into_owned();
            entries.entry(line[tab + 1..].to_vec()).or_default().push(entry);
        }
    }
    Ok(entries)
}

impl IndexChange {
    /// An error means that the index has to be treated as a file, by its bytes.
    pub(super) fn compare(
        git: &Git,
        journal: &Journal,
        git_dir: &Path,
        item: &Item<'_>,
        head: &Head,
    ) -> io::Result<IndexChange> {
        let kept = match (&item.entry.before, &item.obstacle) {
            (Some(State::File { number, modified, .. }), None | Some(Obstacle::Edited)) => {
                Some((journal.store.join(kept_name(*number)), *modified))
            }
            (Some(State::Absent), None | Some(Obstacle::Edited)) => None,
            _ => return Err(io::ErrorKind::NotFound.into()),
        };
        let scratch = scratch(git, git_dir)?;
        let after = entries(&scratch, left_index(journal, item)?)?;
        let mut change = IndexChange {
            paths: 0,
            left: 0,
            before: entries(&scratch, kept.as_ref().map(|(path, _)| fs::read(path)).transpose()?)?,
            now: if item.is_as_left { after.clone() } else { entries(&scratch, read(item.path)?)? },
            after,
            kept,
            found: item.now.clone(),
            start: journal.repositories.get(git_dir).and_then(|history| history.head.clone()),
        };
        let edits = change.edits(&scratch, head)?;
        (change.paths, change.left) = (edits.paths.len(), edits.left);
        Ok(change)
    }

    /// The earlier entries only make sense beside the earlier commit. If `HEAD` ends up elsewhere,
    /// the paths that the run staged go back to that commit's, as with `git reset`.
    fn edits(&self, scratch: &Scratch, head: &Head) -> io::Result<Edits> {
        let is_head_back = self.start.as_ref().is_none_or(|start| start.commit == head.commit);
        let committed = match &head.commit {
            Some(commit) if !is_head_back => committed(scratch, commit)?,
            _ => Entries::new(),
        };
        let wanted = if is_head_back { &self.before } else { &committed };
        let mut edits = Edits { paths: BTreeMap::new(), left: 0, is_head_back };
        for path in self.before.keys().chain(self.after.keys()).collect::<BTreeSet<_>>() {
            let (after, now, wanted) = (self.after.get(path), self.now.get(path), wanted.get(path));
            let is_there = now == wanted || !is_head_back && unflagged(now) == unflagged(wanted);
            if self.before.get(path) == after || is_there {
                continue;
            }
            if now == after {
                edits.paths.insert(path.clone(), wanted.cloned().unwrap_or_default());
            } else if is_head_back {
                edits.left += 1;
            }
        }
        Ok(edits)
    }

    pub(super) fn restore(
        &self,
        git: &Git,
        git_dir: &Path,
        keeping: Keeping<'_>,
    ) -> Result<(), Obstacle> {
        let scratch = scratch(git, git_dir)?;
        let edits = self.edits(&scratch, &git_refs::head(git_dir)?)?;
        if edits.paths.is_empty() {
            return Ok(());
        }
        check_objects(git, git_dir, &edits)?;
        let path = git_dir.join("index");
        let current = read(&path)?;
        let mut folders = Folders::default();
        let found = folders.look(&path);
        if !look::is_same(&found, &self.found) && entries(&scratch, current.clone())? != self.now {
            return Err(Obstacle::Edited);
        }
        let (new, modified) = match (&self.kept, &found) {
            // The earlier file also has the flags, and the times that spare git reading each file.
            (Some((kept, modified)), _) if edits.is_head_back && self.now == self.after => {
                (fs::read(kept)?, *modified)
            }
            (_, Found::File { stamp, .. }) => {
                (edited(&scratch, current.clone(), &edits)?, stamp.modified)
            }
            _ => (edited(&scratch, None, &edits)?, (0, 0)),
        };
        let lock = LockFile::take(git_dir, "index".as_ref(), &new)?;
        lock.backdate(modified)?;
        if read(&path)? != current {
            return Err(Obstacle::Edited);
        }
        if let Some(keeper) = keeping.keeper()? {
            let mut keep = || {
                let after = After {
                    found: Found::File { size: new.len() as u64, mode: 0, stamp: Stamp::default() },
                    digest: digest(&SHA256, &new).as_ref().try_into().ok(),
                    kept_digest: folders.digest(&path),
                    copy: Some(keeper.keep_left(new.as_slice())?),
                    folder: None,
                };
                let mut records = Vec::new();
                push(&mut records, &path, Fact::After(after))?;
                push(&mut records, &path, Fact::Before(keeper.keep(&mut folders, &path, &found)?))?;
                keeper.write(&records)
            };
            keep().map_err(|error| cannot_keep(&error))?;
        }
        Ok(lock.commit()?)
    }
}

/// Entries without their flags, which a commit doesn't have.
fn unflagged(entries: Option<&Vec<String>>) -> Vec<&str> {
    entries.into_iter().flatten().filter_map(|entry| entry.get(2..)).collect()
}

fn check_objects(git: &Git, git_dir: &Path, edits: &Edits) -> Result<(), Obstacle> {
    let entries = edits.paths.values().flatten().filter_map(|entry| entry.get(2..));
    let files = entries.filter(|entry| !entry.starts_with(GITLINK));
    let ids: Vec<&str> = files.filter_map(|entry| entry.split(' ').nth(1)).collect();
    let existing = git.existing(git_dir, &ids)?;
    let is_complete = ids.iter().all(|id| existing.contains(*id)) || is_partial(git_dir);
    if is_complete { Ok(()) } else { Err(Obstacle::MissingObjects) }
}

fn edited(scratch: &Scratch, index: Option<Vec<u8>>, edits: &Edits) -> io::Result<Vec<u8>> {
    let (mut input, mut skipped) = (Vec::new(), Vec::new());
    for path in edits.paths.keys() {
        // A mode of 0 removes every stage of the path.
        input.extend([b"0 ", scratch.null_id().as_bytes(), b"\t", path, b"\0"].concat());
    }
    for (path, entries) in &edits.paths {
        for entry in unflagged(Some(entries)) {
            input.extend([entry.as_bytes(), b"\t", path, b"\0"].concat());
        }
        if entries.iter().any(|entry| entry.starts_with(['S', 's'])) {
            skipped.extend([path, &b"\0"[..]].concat());
        }
    }
    load(scratch, index)?;
    scratch.run(&["update-index", "--no-split-index", "-z", "--index-info"], &input)?;
    if !skipped.is_empty() {
        scratch.run(&["update-index", "--skip-worktree", "-z", "--stdin"], &skipped)?;
    }
    fs::read(scratch.index())
}
