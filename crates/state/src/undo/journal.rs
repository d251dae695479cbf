//! Reads a store's records, and finds the folders that they are about.

use super::error::UndoError;
use super::look::folder_id;
use crate::moved_paths::Moved;
use jail_spec::raw_path;
use jail_spec::undo::{
    After, CHANGES, Fact, FolderId, Found, HEADER, HEADER_1, Head, MISSED, Move, Record, State,
};
use jail_sys::files::FileError;
use jail_sys::frames;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

pub const LEFT: &str = "left";
/// The header and the first record of `left` fit in this.
const COUNT_BYTES: u64 = 64;

#[derive(Deserialize)]
struct Record1 {
    #[serde(with = "raw_path")]
    path: PathBuf,
    state: State,
}

#[derive(Debug, Default)]
pub struct Entry {
    /// `None` for a file that the run didn't change, but that goes with one that it did.
    pub before: Option<State>,
    pub folder_before: Option<FolderId>,
    pub after: Option<After>,
}

/// What the run did to the refs of one git folder.
#[derive(Debug, Default)]
pub struct RefHistory {
    pub head: Option<Head>,
    /// All the moves of each ref as one, and whether somebody else moved it in between.
    pub moves: BTreeMap<OsString, (Move, bool)>,
    pub as_files: bool,
    pub is_whole: bool,
    /// How many changes to its refs were announced, and not recorded.
    open: usize,
}

#[derive(Debug, Default)]
pub struct Journal {
    pub store: PathBuf,
    /// Sorted by path, so a folder comes right before all that it holds.
    pub entries: BTreeMap<PathBuf, Entry>,
    pub repositories: BTreeMap<PathBuf, RefHistory>,
    pub roots: BTreeMap<PathBuf, FolderId>,
    /// The roots where another folder is now, or none.
    pub replaced_roots: Vec<PathBuf>,
    /// Version 1 has no record of refs.
    pub is_version_1: bool,
    /// How many bytes at the end of `changes` can't be read.
    pub damaged_bytes: usize,
    /// Each root that has been renamed since, by its old and its new path.
    renamed: Vec<(PathBuf, PathBuf)>,
}

impl Entry {
    pub fn left(&self) -> &Found {
        self.after.as_ref().map_or(&Found::Unknown, |after| &after.found)
    }

    /// Whether the run left the path other than it found it, as far as is known.
    pub fn is_changed(&self) -> bool {
        match (&self.before, self.left()) {
            (None, _) | (Some(State::Absent), Found::Absent) => false,
            (Some(State::Link(before)), Found::Link(after)) => before != after,
            (Some(State::Folder { mode: before }), Found::Folder { mode }) => before != mode,
            (Some(State::File { mode: before, .. }), Found::File { mode, .. })
                if before == mode =>
            {
                let is_same =
                    |after: &After| after.digest.is_some() && after.digest == after.kept_digest;
                !self.after.as_ref().is_some_and(is_same)
            }
            _ => true,
        }
    }
}

impl Journal {
    pub fn read(store: &Path) -> io::Result<Journal> {
        let mut journal = Journal { store: store.to_owned(), ..Journal::default() };
        let changes = read_if_there(&store.join(CHANGES))?;
        if let Some(mut rest) = changes.strip_prefix(HEADER_1) {
            journal.is_version_1 = true;
            while let Some(Record1 { path, state }) = frames::take(&mut rest) {
                let entry = journal.entries.entry(path).or_default();
                if entry.before.is_none() || matches!(state, State::Lost(_)) {
                    entry.before = Some(state);
                }
            }
            journal.damaged_bytes = rest.len();
        } else if let Some(records) = changes.strip_prefix(HEADER) {
            journal.damaged_bytes = journal.add_all(records);
        } else if !HEADER.starts_with(&changes) {
            return Err(io::Error::other("it is damaged, or from a newer jail"));
        }
        // Whatever is missing from `left` is worked out again, so damage there loses nothing.
        if let Some(records) = read_if_there(&store.join(LEFT))?.strip_prefix(HEADER) {
            journal.add_all(records);
        }
        Ok(journal)
    }

    /// Returns how many bytes it couldn't read.
    fn add_all(&mut self, mut rest: &[u8]) -> usize {
        while let Some(Record { path, fact }) = frames::take(&mut rest) {
            match fact {
                Fact::Root(id) => _ = self.roots.insert(path, id),
                Fact::Before(state) => {
                    let entry = self.entries.entry(path).or_default();
                    // An undo that carries on after a kill records a path again. By then it may
                    // have cleared that path itself, or made a folder there.
                    let is_empty = matches!(state, State::Absent | State::Folder { .. });
                    if entry.before.is_none() || !is_empty {
                        entry.before = Some(state);
                    }
                }
                Fact::Folder(id) => self.entries.entry(path).or_default().folder_before = Some(id),
                Fact::After(after) => self.entries.entry(path).or_default().after = Some(after),
                Fact::Head(head) => _ = self.history(path).head.get_or_insert(head),
                Fact::Ref(moved) => self.history(path).add(moved),
                Fact::RefsAsFiles => self.history(path).as_files = true,
                Fact::WholeRepository => self.history(path).is_whole = true,
                Fact::RefsOpened => self.history(path).open += 1,
                Fact::RefsClosed => {
                    let history = self.history(path);
                    history.open = history.open.saturating_sub(1);
                }
                Fact::Count(_) => {}
            }
        }
        for history in self.repositories.values_mut() {
            history.as_files |= history.open > 0;
        }
        rest.len()
    }

    fn history(&mut self, git_dir: PathBuf) -> &mut RefHistory {
        self.repositories.entry(git_dir).or_default()
    }

    /// Finds each root where it was, or as the project or a folder above that, and restates the paths.
    pub fn relocate(&mut self, project: &Path) -> Result<(), UndoError> {
        if self.is_version_1 {
            // That version names no roots.
            let moved = Moved::of_run(&self.store).map_err(FileError::at("read", &self.store))?;
            self.renamed.extend(moved.old_and_new());
        }
        for (root, id) in &self.roots {
            let mut candidates = [root.as_path()].into_iter().chain(project.ancestors());
            let within_renamed = renamed(&self.renamed, root.clone());
            match candidates.find(|path| folder_id(path) == Some(*id)) {
                Some(found) if found == root => {}
                Some(found) => self.renamed.push((root.clone(), found.to_owned())),
                None if folder_id(&within_renamed) == Some(*id) => {}
                None if project.starts_with(root) => {
                    return Err(UndoError::OtherFolder(root.clone()));
                }
                None => self.replaced_roots.push(within_renamed),
            }
        }
        if !self.renamed.is_empty() {
            self.entries = restate(&self.renamed, std::mem::take(&mut self.entries));
            self.repositories = restate(&self.renamed, std::mem::take(&mut self.repositories));
            self.roots = restate(&self.renamed, std::mem::take(&mut self.roots));
        }
        Ok(())
    }

    /// A path as the store's records give it.
    pub fn as_recorded(&self, path: &Path) -> PathBuf {
        let recorded = |(old, new): &(PathBuf, PathBuf)| rebase(path, new, old);
        self.renamed.iter().rev().find_map(recorded).unwrap_or_else(|| path.to_owned())
    }

    /// The new files of which the gate could leave only word, because the disk was full.
    pub fn missed(&self) -> Vec<PathBuf> {
        let link = |number| self.store.join(format!("{MISSED}{number}")).read_link().ok();
        (1..).map_while(link).map(|path| renamed(&self.renamed, path)).collect()
    }
}

impl RefHistory {
    fn add(&mut self, moved: Move) {
        match self.moves.get_mut(&moved.name) {
            // An undo that was killed records the same move again.
            Some((earlier, _)) if *earlier == moved => {}
            Some((earlier, is_interleaved)) => {
                *is_interleaved |= earlier.to != moved.from;
                earlier.to = moved.to;
            }
            None => _ = self.moves.insert(moved.name.clone(), (moved, false)),
        }
    }
}

fn rebase(path: &Path, from: &Path, to: &Path) -> Option<PathBuf> {
    Some(to.iter().chain(path.strip_prefix(from).ok()?).collect())
}

fn renamed(roots: &[(PathBuf, PathBuf)], path: PathBuf) -> PathBuf {
    roots.iter().rev().find_map(|(old, new)| rebase(&path, old, new)).unwrap_or(path)
}

fn restate<T>(roots: &[(PathBuf, PathBuf)], map: BTreeMap<PathBuf, T>) -> BTreeMap<PathBuf, T> {
    map.into_iter().map(|(path, value)| (renamed(roots, path), value)).collect()
}

fn read_if_there(path: &Path) -> io::Result<Vec<u8>> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        other => other,
    }
}

/// The count at the top of `left`.
pub fn stored_count(store: &Path) -> Option<usize> {
    let mut start = Vec::new();
    File::open(store.join(LEFT)).ok()?.take(COUNT_BYTES).read_to_end(&mut start).ok()?;
    match frames::take::<Record>(&mut start.strip_prefix(HEADER)?)?.fact {
        Fact::Count(count) => Some(count as usize),
        _ => None,
    }
}

/// Adds a record to those that are to be written.
pub fn push(out: &mut Vec<u8>, path: &Path, fact: Fact) -> io::Result<()> {
    out.extend(frames::encode(&Record { path: path.to_owned(), fact })?);
    Ok(())
}

pub fn has_changes(run: &Path) -> bool {
    run.join(CHANGES).exists() || run.join(format!("{MISSED}1")).is_symlink()
}
