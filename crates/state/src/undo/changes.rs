//! Compares a store with the files as they are now.

use super::error::UndoError;
use super::git::{self, Commits, Git, GitDirs, RefChange, Repository};
use super::item::{Change, Item, Purpose};
use super::journal::{Journal, push};
use super::progress::{self, Progress};
use super::{databases, groups, look, seal};
use jail_spec::undo::{Fact, State};
use jail_sys::files::FileError;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

pub struct Changes {
    /// Sorted by path, so a folder comes before what it holds.
    pub list: Vec<Change>,
    /// The repositories whose refs or index the run changed.
    pub repositories: Vec<Repository>,
    /// New files that the gate couldn't record.
    pub missed: Vec<PathBuf>,
    /// Part of the record can't be read, so the list may be short.
    pub is_damaged: bool,
    /// With no mark of the run's end, a file that was still being written counts as edited since.
    pub is_unfinished: bool,
    pub(super) journal: Journal,
    pub(super) git: Git,
    /// The first records of undo's own store.
    pub(super) context: Vec<u8>,
}

impl Changes {
    /// `distrusted` are the trees from which `git` must not be taken, beside the run's own.
    pub fn read(
        store: &Path,
        project: &Path,
        distrusted: &[PathBuf],
        purpose: Purpose,
        progress: &dyn Progress,
    ) -> Result<Changes, UndoError> {
        let unreadable = || FileError::at::<io::Error>("read the undo record in", store);
        let mut journal = Journal::read(store).map_err(unreadable())?;
        journal.relocate(project)?;
        let is_running = purpose == Purpose::Watch;
        let was_open = seal::complete(&mut journal, is_running, progress).map_err(unreadable())?;
        if was_open && !is_running {
            // If the disk is full, the next command works it out again.
            let _ = seal::save(&journal);
        }
        let entries: Vec<_> = journal.entries.iter().collect();
        let mut items = progress::map(progress, "comparing", &entries, |folders, (path, entry)| {
            Item::new(folders, &journal, path, entry, purpose)
        });
        let git = Git::new(store, distrusted.iter().chain(journal.roots.keys()).cloned().collect());
        let git_dirs = GitDirs::find(&journal, &mut items);
        let repositories = git::compare(&git, &journal, &git_dirs, &mut items);
        groups::hold_together(&git_dirs, &mut items);
        groups::spare_only_copies(&mut items);
        let mut context = Vec::new();
        let roots = journal.roots.iter().map(|(root, id)| (root.clone(), Fact::Root(*id)));
        for (path, fact) in roots.chain(groups::context(&git_dirs, &items)) {
            push(&mut context, &path, fact).map_err(unreadable())?;
        }
        Ok(Changes {
            context,
            list: items.into_iter().filter_map(Item::into_change).collect(),
            repositories,
            missed: journal.missed(),
            is_damaged: journal.damaged_bytes > 0,
            is_unfinished: was_open && !is_running && !store.join(seal::END).exists(),
            journal,
            git,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty() && self.repositories.is_empty()
    }

    /// Whether anything could be put back.
    pub fn can_restore(&self) -> bool {
        self.list.iter().any(|change| change.obstacle.is_none())
            || self.repositories.iter().any(Repository::can_restore)
    }

    /// Keeps only what lies beneath `paths`, and what that can't do without.
    pub fn narrow_to(&mut self, paths: &[PathBuf]) {
        let with_companions = |path: &PathBuf| databases::database_files(path).into_iter();
        let paths: Vec<PathBuf> = paths.iter().flat_map(with_companions).collect();
        self.list.retain(|change| {
            // A deleted file needs its deleted folders back.
            let is_way = |path: &PathBuf| {
                path.starts_with(&change.path) && matches!(change.before, State::Folder { .. })
            };
            paths.iter().any(|path| change.path.starts_with(path) || is_way(path))
        });
        let is_named = |git_dir: &Path| paths.iter().any(|path| git_dir.starts_with(path));
        self.repositories.retain(|repository| is_named(&repository.git_dir));
        self.missed.retain(|missed| paths.iter().any(|path| missed.starts_with(path)));
    }

    /// The commits that moving a ref back would take off it, and those that it would bring back.
    pub fn commits(&self, repository: &Repository, change: &RefChange) -> [Commits; 2] {
        repository.commits(&self.git, change)
    }

    /// Where the earlier content of a change's file lies.
    pub fn kept_path(&self, change: &Change) -> Option<PathBuf> {
        let State::File { number, .. } = change.before else { return None };
        Some(self.journal.store.join(jail_spec::undo::kept_name(number)))
    }

    pub(super) fn open_kept(&self, state: &State) -> io::Result<File> {
        match *state {
            State::File { number, size, .. } => look::open_kept(&self.journal.store, number, size),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }
}
