//! Takes down what a repository's refs and index hold, so that a run's changes can be told apart.

use super::index;
use super::refs::{Refs, resolve};
use super::repository::Repository;
use crate::error::Error;
use crate::host::list;
use jail_spec::git_config::Config;
use jail_spec::text::{hex, printable};
use jail_spec::versions::{EntryKind, GitState, Version};
use jail_spec::write_rules::WriteRules;
use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The repository at the top of a writable tree.
pub struct TopRepository {
    repository: Repository,
    config: Config,
}

impl TopRepository {
    pub fn at(work_tree: &Path) -> Result<Option<Self>, Error> {
        let Some(repository) = Repository::at(work_tree)? else { return Ok(None) };
        Ok(Some(TopRepository { config: repository.own_config()?, repository }))
    }

    pub fn common_dir(&self) -> &Path {
        &self.repository.common_dir
    }

    pub fn is_sha256(&self) -> bool {
        self.config.last("extensions.objectformat").is_some_and(|entry| entry.text() == "sha256")
    }

    pub fn index_file(&self) -> PathBuf {
        self.repository.git_dir.join("index")
    }

    /// A new index, which makes git look afresh at each file that should hold `content`.
    pub fn smudged_index(&self, content: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        let path = self.index_file();
        index::smudged(&path, self.is_sha256(), content)
            .map_err(|damage| Error::Index { path, damage })
    }

    /// The state at launch. Of the indexes, only the work tree's own is read.
    pub fn state(&self, rules: &WriteRules) -> Result<GitState, Error> {
        let git_dirs = self.git_dirs()?;
        let mut state = self.tips(&git_dirs)?;
        for git_dir in &git_dirs {
            state.index_stamps.extend(index_stamps(git_dir)?);
        }
        state.index = self.protected_entries(&self.repository.git_dir, rules, |_| false)?;
        Ok(state)
    }

    /// The tips and the protected index entries that `before` lacks.
    pub fn changes_since(&self, before: &GitState, rules: &WriteRules) -> Result<GitState, Error> {
        let git_dirs = self.git_dirs()?;
        let mut new = self.tips(&git_dirs)?;
        // A local branch counts as new even where another ref had that commit, since later runs
        // trust its history.
        new.local_tips.retain(|id, _| !before.local_tips.contains_key(id));
        new.other_tips.retain(|id, _| {
            !before.local_tips.contains_key(id) && !before.other_tips.contains_key(id)
        });
        new.replacements.retain(|replacement| !before.replacements.contains(replacement));
        // A run can write the index of any of the repository's work trees.
        for git_dir in &git_dirs {
            if !index_stamps(git_dir)?.is_subset(&before.index_stamps) {
                // Finding these takes a look at every entry, which would slow each launch. So
                // `before` has none, and the historian passes over those that the user had.
                let top = &self.repository.work_tree;
                let is_vetted = |path: &Path| rules.vetting_rule_in_git(top, path).is_some();
                let entries = self.protected_entries(git_dir, rules, is_vetted)?;
                new.index.extend(entries.difference(&before.index).cloned());
            }
        }
        Ok(new)
    }

    /// The repository's own folder, and that of each linked work tree.
    fn git_dirs(&self) -> Result<BTreeSet<PathBuf>, Error> {
        let Repository { git_dir, common_dir, .. } = &self.repository;
        let mut all = BTreeSet::from_iter(list(&common_dir.join("worktrees"))?);
        all.extend([git_dir.clone(), common_dir.clone()]);
        Ok(all)
    }

    fn tips(&self, git_dirs: &BTreeSet<PathBuf>) -> Result<GitState, Error> {
        let is_reftable = super::repository::is_reftable(&self.config);
        let common = Refs::read(self.common_dir(), is_reftable)?;
        let in_common = (self.common_dir(), &common);
        let mut state = GitState::default();
        for git_dir in git_dirs.iter().filter(|dir| *dir != self.common_dir()) {
            let own = Refs::read(git_dir, is_reftable)?;
            add_tips(&mut state, &[(git_dir, &own), in_common], &HashSet::new())?;
        }
        add_tips(&mut state, &[in_common], &self.upstreams(&common))?;
        Ok(state)
    }

    /// The remote-tracking ref of each local branch that has one.
    fn upstreams(&self, refs: &Refs) -> HashSet<Vec<u8>> {
        let mut upstreams = HashSet::new();
        for merge in self.config.entries.iter().filter(|entry| entry.is("branch.*.merge")) {
            let branch = merge.subsection.as_deref().unwrap_or_default();
            let mut entries = self.config.entries.iter();
            let remote =
                entries.rfind(|it| it.subsection == merge.subsection && it.is("branch.*.remote"));
            if let Some(remote) = remote
                && let Some(name) = merge.text().as_bytes().strip_prefix(b"refs/heads/")
                && refs.0.contains_key(&[b"refs/heads/", branch].concat())
            {
                upstreams.insert([b"refs/remotes/", remote.text().as_bytes(), b"/", name].concat());
            }
        }
        upstreams
    }

    fn protected_entries(
        &self,
        git_dir: &Path,
        rules: &WriteRules,
        is_also_wanted: impl Fn(&Path) -> bool,
    ) -> Result<BTreeSet<Version>, Error> {
        let top = &self.repository.work_tree;
        let mut found = BTreeSet::new();
        // An index is sorted, so the last folder that held nothing protected covers most entries.
        let mut free_folder: Vec<u8> = Vec::new();
        index::visit(git_dir, self.is_sha256(), |entry| {
            let (path, kind) =
                (Path::new(OsStr::from_bytes(entry.path)), EntryKind::of_mode(entry.mode));
            let version = || Version { path: path.to_owned(), entry: Some((kind, hex(entry.id))) };
            if is_also_wanted(path) {
                found.insert(version());
            }
            if !free_folder.is_empty() && entry.path.starts_with(&free_folder) {
                return;
            }
            let is_free = |end: &usize| {
                let folder = Path::new(OsStr::from_bytes(&entry.path[..*end]));
                !rules.concerns_git_entry(top, folder, EntryKind::Folder)
            };
            let mut slashes = (0..entry.path.len()).filter(|at| entry.path[*at] == b'/');
            if let Some(end) = slashes.find(is_free) {
                free_folder = entry.path[..=end].to_vec();
                return;
            }
            if rules.concerns_git_entry(top, path, kind) {
                found.insert(version());
            }
        })?;
        Ok(found)
    }
}

/// Adds the refs of the first store.
fn add_tips(
    state: &mut GitState,
    stores: &[(&Path, &Refs)],
    upstreams: &HashSet<Vec<u8>>,
) -> Result<(), Error> {
    for (name, target) in &stores[0].1.0 {
        let Some(id) = resolve(target.clone(), stores)? else { continue };
        if name.starts_with(b"refs/replace/") {
            state.replacements.insert((printable(OsStr::from_bytes(name)), id.clone()));
        }
        let is_local =
            name == b"HEAD" || name.starts_with(b"refs/heads/") || upstreams.contains(name);
        let tips = if is_local { &mut state.local_tips } else { &mut state.other_tips };
        // `HEAD` sorts first, so the name of a branch at the same commit takes its place.
        tips.insert(id, printable(OsStr::from_bytes(name)));
    }
    Ok(())
}

/// A run can't change a file, or put another in its place, and leave its stamp as it was.
fn index_stamps(git_dir: &Path) -> Result<BTreeSet<String>, Error> {
    let mut stamps = BTreeSet::new();
    for path in list(git_dir)? {
        let name = path.file_name().unwrap_or_default().as_bytes();
        // A file that has gone since it was listed needs no stamp.
        if (name == b"index" || name.starts_with(b"sharedindex."))
            && let Ok(file) = path.metadata()
        {
            let (inode, seconds, nanoseconds) = (file.ino(), file.ctime(), file.ctime_nsec());
            stamps.insert(format!("{} {inode} {seconds}.{nanoseconds:09}", printable(&path)));
        }
    }
    Ok(stamps)
}
