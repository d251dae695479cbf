//! What a run did to the remotes of the project's repository.

use crate::error::Error;
use crate::git::{GitConfig, Repository};
use crate::host::HostPaths;
use std::collections::BTreeSet;
use std::ffi::OsString;

pub struct RepositorySnapshot {
    remotes: BTreeSet<OsString>,
}

impl RepositorySnapshot {
    pub fn take(host: &HostPaths) -> Result<Self, Error> {
        Ok(RepositorySnapshot { remotes: remotes(host)? })
    }

    /// The addresses of the remotes that have appeared since, for `jail_state::remotes::remember`.
    pub fn added_remotes(&self, host: &HostPaths) -> Result<Vec<OsString>, Error> {
        let _span = tracing::debug_span!("added_remotes").entered();
        Ok(remotes(host)?.difference(&self.remotes).cloned().collect())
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
