//! What the launcher needs to know about git, read from its files. Git itself is never run.

pub(crate) mod index;
mod settings;

pub(crate) use settings::Settings;

use crate::trace::trace;
use crate::{Error, files};
use jail_spec::git_config::{Config, MAX_CONFIG_BYTES};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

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
        let git_dir = match found.exists {
            false => None,
            true if found.end.is_dir() => Some(found.end),
            true => pointer(&found.end, b"gitdir: ", work_tree)?,
        };
        let Some(git_dir) = git_dir.filter(|dir| dir.is_dir()) else { return Ok(None) };
        let common_dir =
            pointer(&git_dir.join("commondir"), b"", &git_dir)?.unwrap_or(git_dir.clone());
        Ok(Some(Repository { work_tree: work_tree.to_owned(), git_dir, common_dir }))
    }

    /// Whether the git folder says that this is its work tree. Whoever wrote the work tree's
    /// `.git` file could not have written that, unless they could write the git folder anyway.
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

    /// The linked work trees that lie inside the repository's own folder.
    pub fn work_trees_within(&self) -> Vec<PathBuf> {
        let slots = self.common_dir.join("worktrees").read_dir().into_iter().flatten().flatten();
        let pointers = slots
            .filter_map(|slot| pointer(&slot.path().join("gitdir"), b"", &slot.path()).ok()?);
        let trees = pointers
            .filter(|file| file.is_file())
            .filter_map(|file| Some(file.parent()?.to_owned()));
        trees
            .filter(|tree| tree.starts_with(&self.common_dir) && *tree != self.common_dir)
            .collect()
    }

    pub fn branch(&self) -> Option<Vec<u8>> {
        let name = line(&self.git_dir.join("HEAD"), b"ref: refs/heads/").ok()??;
        Some(name.as_os_str().as_bytes().to_vec())
    }
}

/// The path that a one-line file holds after `prefix`.
fn line(file: &Path, prefix: &[u8]) -> Result<Option<PathBuf>, Error> {
    let end = trace(file)?.end;
    if !end.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= 1 << 20) {
        return Ok(None);
    }
    let text = files::read(&end, 1 << 20)?.unwrap_or_default();
    let path =
        text.strip_prefix(prefix).map(<[u8]>::trim_ascii_end).filter(|path| !path.contains(&0));
    Ok(path.map(|path| OsStr::from_bytes(path).into()))
}

fn pointer(file: &Path, prefix: &[u8], base: &Path) -> Result<Option<PathBuf>, Error> {
    Ok(line(file, prefix)?.and_then(|path| trace(&base.join(path)).ok()).map(|found| found.end))
}
