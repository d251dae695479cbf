//! What a run did to the remotes and the index of the project's repository.

use crate::error::Error;
use crate::git::{GitConfig, Repository, index};
use crate::host::HostPaths;
use crate::workspace::Workspace;
use jail_spec::write_rules::{Verdict, WriteRules};
use jail_sys::files;
use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MAX_COMPARED_BYTES: u64 = 16 << 20;

/// An inode, and when it last changed.
type Stamp = (u64, i64, i64);

pub struct RepositorySnapshot {
    repository: Option<Repository>,
    remotes: BTreeSet<OsString>,
    index: Option<Stamp>,
}

impl RepositorySnapshot {
    pub fn take(host: &HostPaths, workspace: &Workspace) -> Result<Self, Error> {
        let repository = workspace.own_repository.clone();
        let index = repository.as_ref().and_then(index_stamp);
        Ok(RepositorySnapshot { repository, remotes: remotes(host)?, index })
    }

    /// The addresses of the remotes that have appeared since, for `jail_state::remotes::remember`.
    pub fn added_remotes(&self, host: &HostPaths) -> Result<Vec<OsString>, Error> {
        let _span = tracing::debug_span!("added_remotes").entered();
        Ok(remotes(host)?.difference(&self.remotes).cloned().collect())
    }

    /// The protected files that the index has other content for since the run in `run_dir`. Git
    /// would write that content at the user's next checkout, stash or reset.
    pub fn staged_over_protected(
        &self,
        rules: &WriteRules,
        run_dir: &Path,
    ) -> Result<Vec<PathBuf>, Error> {
        let _span = tracing::debug_span!("staged_over_protected").entered();
        let Some(repository) = &self.repository else { return Ok(Vec::new()) };
        if self.index.is_some() && index_stamp(repository) == self.index {
            return Ok(Vec::new());
        }
        let file = repository.index_file();
        let mut known = HashSet::new();
        if let Some(earlier) = jail_state::undo::earlier_copy(run_dir, &file) {
            let visited = index::visit(repository, &earlier, |name, id| {
                known.insert([name, id].concat());
            });
            // Without the earlier index every entry counts as new, which can only report more.
            if visited.is_err() {
                known.clear();
            }
        }
        let mut staged = Vec::new();
        index::visit(repository, &file, |name, id| {
            if known.contains(&[name, id].concat()) {
                return;
            }
            let path = repository.work_tree.join(OsStr::from_bytes(name));
            let is_protected = rules
                .root_of(&path)
                .is_some_and(|root| matches!(rules.judge(root, &path), Verdict::Protected(_)));
            if is_protected && !has_content(&path, id) {
                staged.push(path);
            }
        })?;
        Ok(staged)
    }
}

/// The addresses that the project's remotes have now.
fn remotes(host: &HostPaths) -> Result<BTreeSet<OsString>, Error> {
    // The run may have made the repository itself.
    let Some(repository) = Repository::at(&host.project)? else { return Ok(BTreeSet::new()) };
    let config = GitConfig::local(host, &repository)?;
    let urls =
        config.applying().filter(|entry| entry.is("remote.*.url") || entry.is("remote.*.pushurl"));
    Ok(urls.map(|entry| entry.text().to_owned()).collect())
}

/// An index with no stamp is read at exit, which reports whatever is wrong with it.
fn index_stamp(repository: &Repository) -> Option<Stamp> {
    let metadata = repository.index_file().metadata().ok()?;
    Some((metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
}

/// A file that can't be read counts as different, and so is reported.
fn has_content(path: &Path, id: &[u8]) -> bool {
    if let Ok(target) = path.read_link() {
        return index::is_blob(id, target.as_os_str().as_bytes());
    }
    matches!(files::read(path, MAX_COMPARED_BYTES), Ok(Some(content)) if index::is_blob(id, &content))
}
