//! Finds the git folders that a run changed, and says what each of their files is to undo.

use crate::undo::item::{Item, Role};
use crate::undo::journal::{Entry, Journal};
use crate::undo::look::Folders;
use jail_spec::undo::{Found, State};
use jail_sys::git_refs::{Refs, is_ref_name};
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub const STASH_LOG: &str = "logs/refs/stash";

/// What git writes in passing, and what tells of a merge or a rebase in progress.
const INCIDENTAL: [&str; 9] = [
    "COMMIT_EDITMSG",
    "MERGE_MSG",
    "MERGE_MODE",
    "SQUASH_MSG",
    "AUTO_MERGE",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
    "gc.log",
];

/// How undo treats a git folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Regime {
    /// It was there before the run and after it: refs and index go back by value.
    Values,
    /// The same, but its refs weren't followed or can't be read. Their files go back together.
    RefsAsFiles,
    /// The run made, removed or moved it. All its files go back together.
    Whole,
}

pub struct GitDirs(BTreeMap<PathBuf, Regime>);

impl GitDirs {
    /// Also gives each item its role.
    pub fn find<'a>(journal: &'a Journal, items: &mut [Item<'a>]) -> GitDirs {
        let mut finder = Finder { journal, above: HashMap::new(), found: BTreeMap::new() };
        for item in items {
            let Some(git_dir) = item.path.parent().and_then(|folder| finder.git_dir(folder)) else {
                continue;
            };
            let relative = item.path.strip_prefix(git_dir).unwrap_or(item.path);
            item.role = role(finder.found[git_dir], relative, item.entry);
        }
        for git_dir in journal.repositories.keys() {
            finder.git_dir(git_dir);
        }
        GitDirs(finder.found)
    }

    pub fn with(&self, regime: Regime) -> impl Iterator<Item = &Path> {
        self.0.iter().filter(move |(_, own)| **own == regime).map(|(dir, _)| dir.as_path())
    }
}

struct Finder<'a> {
    journal: &'a Journal,
    /// For each folder that has been asked about, the git folder that it is or lies in.
    above: HashMap<&'a OsStr, Option<&'a Path>>,
    found: BTreeMap<PathBuf, Regime>,
}

impl<'a> Finder<'a> {
    fn git_dir(&mut self, folder: &'a Path) -> Option<&'a Path> {
        let is_new = |dir: &&Path| !self.above.contains_key(dir.as_os_str());
        let unknown: Vec<&Path> = folder.ancestors().take_while(is_new).collect();
        for dir in unknown.into_iter().rev() {
            let mut above = dir.parent().and_then(|parent| self.above[parent.as_os_str()]);
            // A submodule's folder is just part of a repository that came or went as a whole.
            if above.is_none_or(|above| self.found[above] != Regime::Whole) && self.is_git_dir(dir)
            {
                self.found.insert(dir.to_owned(), self.regime(dir));
                above = Some(dir);
            } else if self.is_work_tree(dir) {
                // A bare repository may hold its work trees.
                above = None;
            }
            self.above.insert(dir.as_os_str(), above);
        }
        self.above[folder.as_os_str()]
    }

    fn has(&self, dir: &Path, name: &str) -> bool {
        let path = dir.join(name);
        let was_there = |entry: &Entry| {
            entry.before.as_ref().is_some_and(|state| *state != State::Absent)
                || !matches!(entry.left(), Found::Absent | Found::Unknown)
        };
        self.journal.entries.get(&path).is_some_and(was_there)
            || !matches!(Folders::default().look(&path), Found::Absent | Found::Closed)
    }

    fn is_git_dir(&self, dir: &Path) -> bool {
        dir.ends_with(".git")
            || self.journal.repositories.contains_key(dir)
            || self.has(dir, "HEAD")
                && (self.has(dir, "commondir") || self.has(dir, "objects") && self.has(dir, "refs"))
    }

    fn is_work_tree(&self, dir: &Path) -> bool {
        self.journal.roots.contains_key(dir) || !self.found.is_empty() && self.has(dir, ".git")
    }

    fn regime(&self, git_dir: &Path) -> Regime {
        if let Some(entry) = self.journal.entries.get(git_dir) {
            let after = entry.after.as_ref().and_then(|after| after.folder);
            let is_folder = |state: &State| matches!(state, State::Folder { .. });
            let has_stayed = entry.before.as_ref().is_some_and(is_folder)
                && matches!(entry.left(), Found::Folder { .. })
                && entry.folder_before.is_none_or(|before| Some(before) == after);
            if !has_stayed {
                return Regime::Whole;
            }
        }
        let history = self.journal.repositories.get(git_dir);
        if history.is_some_and(|history| history.is_whole) {
            return Regime::Whole;
        }
        let as_files = history.is_some_and(|history| history.as_files);
        if self.journal.is_version_1 || as_files || Refs::open(git_dir).is_err() {
            return Regime::RefsAsFiles;
        }
        Regime::Values
    }
}

fn role(regime: Regime, relative: &Path, entry: &Entry) -> Role {
    let first = relative.iter().next().unwrap_or_default().to_string_lossy();
    let is_lock = relative.extension().is_some_and(|extension| extension == "lock");
    let is_folder = matches!(entry.before, Some(State::Folder { .. }));
    match &*first {
        _ if regime == Regime::Whole || is_lock => Role::Gits,
        "objects" if relative.ends_with("info/alternates") => Role::Gits,
        // These list objects, and a stale list does harm.
        "objects" if relative.starts_with("objects/info") && !is_folder => Role::Ignored,
        "objects" if relative.to_string_lossy().contains("multi-pack-index") => Role::Ignored,
        "objects" | "lfs" => Role::Object,
        name if name.starts_with("sharedindex.") => Role::Object,
        "info" if relative == Path::new("info/refs") => Role::Ignored,
        name if INCIDENTAL.contains(&name) || name.ends_with("_HEAD") => Role::Incidental,
        _ if regime == Regime::RefsAsFiles => Role::Gits,
        "logs" if relative == Path::new(STASH_LOG) => Role::Gits,
        // Git makes and removes the deeper folders as it needs them.
        "refs" | "reftable" if is_folder && relative.iter().count() <= 2 => Role::Object,
        "logs" | "reftable" | "packed-refs" => Role::Ignored,
        _ if is_ref_name(relative.as_os_str()) => Role::Ignored,
        _ => Role::Gits,
    }
}
