//! What a run did to the remotes of the project and the write grants.

use crate::error::Error;
use crate::git::{GitConfig, Repository};
use crate::host::HostPaths;
use crate::workspace::Workspace;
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
    pub fn take(host: &HostPaths, workspace: &Workspace) -> Result<Self, Error> {
        let mut snapshot = Self::default();
        for top in &workspace.writable {
            let Some(repository) = Repository::at(top)? else { continue };
            let config = GitConfig::local(host, &repository)?;
            let urls = config.applying().filter(|entry| entry.is_address());
            snapshot.remotes.extend(urls.map(|entry| entry.text().to_owned()));
            if *top == host.project {
                snapshot.push_url = config.push_url(repository.branch().as_deref());
                snapshot.usual_url = config.usual_url();
            }
        }
        Ok(snapshot)
    }

    /// The remotes that have appeared or been chosen since, for `jail_state::remotes::remember`.
    pub fn added_remotes(
        &self,
        host: &HostPaths,
        workspace: &Workspace,
    ) -> Result<Vec<OsString>, Error> {
        let _span = tracing::debug_span!("added_remotes").entered();
        let now = Self::take(host, workspace)?;
        let is_new =
            |url: &&String| ![&self.push_url, &self.usual_url].contains(&&Some((*url).clone()));
        let chosen = now.push_url.as_ref().filter(is_new).map(|url| as_chosen(url));
        Ok(now.remotes.difference(&self.remotes).cloned().chain(chosen).collect())
    }
}
