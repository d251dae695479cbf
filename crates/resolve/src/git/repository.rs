//! Finds a work tree's git folders.

use super::refs::{Refs, Target, loose_target};
use crate::error::Error;
use crate::host::list;
use crate::host::trace::trace;
use jail_spec::git_config::{Config, MAX_CONFIG_BYTES, ParseError};
use jail_sys::files::{self, FileError};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAX_POINTER_BYTES: u64 = 1 << 20;

/// A work tree's git folders, with no link in their paths.
#[derive(Clone, Debug)]
pub(crate) struct Repository {
    pub work_tree: PathBuf,
    /// Holds `HEAD` and the index.
    pub git_dir: PathBuf,
    /// Holds the objects, the config and the hooks.
    pub common_dir: PathBuf,
}

impl Repository {
    /// Takes `.git` at its word, which is enough to protect things but not to grant them.
    pub fn at(work_tree: &Path) -> Result<Option<Repository>, Error> {
        let found = trace(&work_tree.join(".git"))?;
        if !found.exists {
            return Ok(None);
        }
        let git_dir = if found.end.is_dir() {
            Some(found.end)
        } else {
            pointer(&found.end, b"gitdir: ", work_tree)?
        };
        let Some(git_dir) = git_dir.filter(|dir| dir.is_dir()) else { return Ok(None) };
        let common_dir =
            pointer(&git_dir.join("commondir"), b"", &git_dir)?.unwrap_or(git_dir.clone());
        Ok(Some(Repository { work_tree: work_tree.to_owned(), git_dir, common_dir }))
    }

    /// The repository's own config file, without its includes.
    pub fn own_config(&self) -> Result<Config, Error> {
        read_config(&self.common_dir.join("config"))
    }

    /// Whether the git folder says that this is its work tree. Whoever wrote the work tree's
    /// `.git` file could not have written that, unless they could write the git folder anyway.
    /// Whatever can't be read here counts as no, and so grants nothing.
    pub fn points_back(&self) -> bool {
        let is_repository =
            ["objects", "refs"].iter().all(|name| self.common_dir.join(name).is_dir());
        let back = if self.git_dir == self.common_dir {
            let config = files::read(&self.git_dir.join("config"), MAX_CONFIG_BYTES).ok().flatten();
            let config = config.and_then(|text| Config::parse(&text).ok()).unwrap_or_default();
            let named = config
                .last("core.worktree")
                .and_then(|entry| trace(&self.git_dir.join(entry.text())).ok());
            named.is_some_and(|found| found.end == self.work_tree)
        } else {
            // The last name isn't followed: a link called `.git` must not stand in for another tree's.
            let named = line(&self.git_dir.join("gitdir"), b"")
                .ok()
                .flatten()
                .map(|path| self.git_dir.join(path));
            let tree =
                named.as_deref().filter(|path| path.ends_with(".git")).and_then(Path::parent);
            self.git_dir.parent() == Some(&self.common_dir.join("worktrees"))
                && tree
                    .and_then(|tree| trace(tree).ok())
                    .is_some_and(|found| found.end == self.work_tree)
        };
        is_repository && back
    }

    /// The work tree that a `worktrees/NAME` folder names, as it is spelled there.
    pub fn work_tree_of(slot: &Path) -> Option<PathBuf> {
        let file = slot.join(line(&slot.join("gitdir"), b"").ok()??);
        file.parent().filter(|_| file.ends_with(".git")).map(Path::to_owned)
    }

    /// The linked work trees that lie inside the repository's own folder.
    pub fn work_trees_within(&self) -> Result<Vec<PathBuf>, Error> {
        let mut trees = Vec::new();
        for slot in list(&self.common_dir.join("worktrees"))? {
            if let Some(file) = pointer(&slot.join("gitdir"), b"", &slot)?
                && file.is_file()
                && let Some(tree) = file.parent()
                && tree.starts_with(&self.common_dir)
                && tree != self.common_dir
            {
                trees.push(tree.to_owned());
            }
        }
        Ok(trees)
    }

    /// `None` if `HEAD` is detached or unreadable. No protection depends on the branch.
    pub fn branch(&self) -> Option<Vec<u8>> {
        let head = if is_reftable(&self.own_config().ok()?) {
            Refs::read(&self.git_dir, true).ok()?.0.remove(&b"HEAD"[..])
        } else {
            loose_target(&self.git_dir.join("HEAD")).ok()?
        };
        let Target::Symbolic(name) = head? else { return None };
        Some(name.strip_prefix(b"refs/heads/")?.to_vec())
    }
}

pub(super) fn is_reftable(config: &Config) -> bool {
    config.last("extensions.refstorage").is_some_and(|entry| entry.text() == "reftable")
}

/// Parses one config file. Like git, it follows links and takes a missing file for an empty one.
pub(super) fn read_config(path: &Path) -> Result<Config, Error> {
    let end = trace(path)?.end;
    if !end.is_file() {
        // Git would read from a pipe or a device, and nothing here can tell what it would get.
        if end.exists() && !end.is_dir() && end != Path::new("/dev/null") {
            return Err(Error::GitConfigNotAFile(path.to_owned()));
        }
        return Ok(Config::default());
    }
    let text = files::read(&end, MAX_CONFIG_BYTES)?.unwrap_or_default();
    Config::parse(&text).map_err(|error| match error {
        ParseError::Syntax { line } => Error::GitConfig { path: path.to_owned(), line },
        ParseError::TooLarge => Error::GitConfigTooLarge(path.to_owned()),
    })
}

/// The path that a one-line file holds after `prefix`.
fn line(file: &Path, prefix: &[u8]) -> Result<Option<PathBuf>, FileError> {
    let end = trace(file)?.end;
    if !end
        .metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_POINTER_BYTES)
    {
        return Ok(None);
    }
    let text = files::read(&end, MAX_POINTER_BYTES)?.unwrap_or_default();
    let path =
        text.strip_prefix(prefix).map(<[u8]>::trim_ascii_end).filter(|path| !path.contains(&0));
    Ok(path.map(|path| OsStr::from_bytes(path).into()))
}

/// Where a one-line file points. A place that the user can't look into is none, for git as well.
fn pointer(file: &Path, prefix: &[u8], base: &Path) -> Result<Option<PathBuf>, FileError> {
    Ok(line(file, prefix)?.and_then(|path| trace(&base.join(path)).ok()).map(|found| found.end))
}
