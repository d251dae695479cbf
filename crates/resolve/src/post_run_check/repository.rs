//! What a run did to the remotes of the project's repository.

use crate::error::Error;
use crate::git::{GitConfig, Repository};
use crate::host::HostPaths;
use jail_state::remotes::as_chosen;
use std::collections::BTreeSet;
use std::ffi::OsString;

#[derive(Default)]
pub struct RepositorySnapshot {
    remotes: BTreeSet<OsString>,
    push_url: Option<String>,
    usual_url: Option<String>,
}

impl RepositorySnapshot {
    pub fn take(host: &HostPaths) -> Result<Self, Error> {
        let Some(repository) = Repository::at(&host.project)? else { return Ok(Self::default()) };
        let config = GitConfig::local(host, &repository)?;
        let urls = (config.applying())
            .filter(|entry| entry.is("remote.*.url") || entry.is("remote.*.pushurl"));
        Ok(RepositorySnapshot {
            remotes: urls.map(|entry| entry.text().to_owned()).collect(),
            push_url: config.push_url(repository.branch().as_deref()),
            usual_url: config.usual_url(),
        })
    }

    /// The remotes that have appeared or been chosen since, for `jail_state::remotes::remember`.
    pub fn added_remotes(&self, host: &HostPaths) -> Result<Vec<OsString>, Error> {
        let _span = tracing::debug_span!("added_remotes").entered();
        let now = Self::take(host)?;
        let is_new =
            |url: &&String| ![&self.push_url, &self.usual_url].contains(&&Some((*url).clone()));
        let chosen = now.push_url.as_ref().filter(is_new).map(|url| as_chosen(url));
        Ok(now.remotes.difference(&self.remotes).cloned().chain(chosen).collect())
    }
}
