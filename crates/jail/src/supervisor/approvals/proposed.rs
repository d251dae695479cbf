//! Content that the agent proposes for a protected file. It is held like a change of git's, so that
//! `jail review` can settle it too.

use crate::Result;
use crate::protected_file;
use jail_resolve::HostPaths;
use jail_spec::Explain;
use jail_spec::text::printable;
use jail_spec::versions::{Content, HoldReason};
use jail_state::versions::{Marks, Proposals, Source, digest_of};
use jail_sys::content;
use jail_sys::files::FileError;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum ProposalError {
    #[error("{} lies outside the project and the write grants", printable(.0))]
    Outside(PathBuf),
    #[error("no run may propose content for {}", printable(.0))]
    Sealed(PathBuf),
    #[error("{} has changed since the dialog showed it, so nothing was installed", printable(.0))]
    Changed(PathBuf),
}

impl Explain for ProposalError {
    fn remedy(&self) -> Option<String> {
        let remedy = match self {
            ProposalError::Outside(_) => "ask for its folder: jail ask --write PATH",
            ProposalError::Sealed(_) => "tell the user what to change in it",
            ProposalError::Changed(_) => "the proposal still waits in `jail review`",
        };
        Some(remedy.into())
    }
}

pub struct Proposed<'a> {
    host: &'a HostPaths,
    store: Proposals,
    run_id: String,
}

impl<'a> Proposed<'a> {
    pub fn new(host: &'a HostPaths, run_id: &str) -> Self {
        let store = Proposals::of(&host.project_state(), &host.project);
        Proposed { host, store, run_id: run_id.into() }
    }

    /// It follows no link, so a path through one is an error.
    pub fn current(path: &Path) -> Result<Content, FileError> {
        content::read(path).map_err(FileError::at("read", path))
    }

    /// A file keeps its execute bit, and a new one gets it if it is a script.
    pub fn as_content(current: &Content, bytes: &[u8]) -> Content {
        let is_executable = match current {
            Content::File { is_executable, .. } => *is_executable,
            _ => bytes.starts_with(b"#!"),
        };
        Content::File { bytes: bytes.to_vec(), is_executable }
    }

    pub fn is_in_place(path: &Path, bytes: &[u8]) -> bool {
        matches!(content::read(path), Ok(Content::File { bytes: now, .. }) if now == bytes)
    }

    pub fn hold(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let content = Self::as_content(&Self::current(path)?, bytes);
        if self.store.held_at(path)?.is_some_and(|held| !held.is_the_agents()) {
            self.store.set_held_aside(path)?;
        }
        self.store.add(path, &self.run_id, Source::Held(HoldReason::Proposed), Some(content))?;
        Ok(())
    }

    /// False once `jail review` has accepted or dropped it.
    pub fn is_held(&self, path: &Path, bytes: &[u8]) -> bool {
        let held = self.store.held_at(path).ok().flatten().and_then(|held| held.content);
        held.is_some_and(|content| content.bytes() == bytes)
    }

    /// `shown_against` is what the dialog's diff started from.
    pub fn install(
        &self,
        path: &Path,
        bytes: &[u8],
        shown_against: Option<&Content>,
    ) -> Result<()> {
        let current = Self::current(path)?;
        if Some(&current) != shown_against {
            return Err(ProposalError::Changed(path.into()).into());
        }
        let content = Self::as_content(&current, bytes);
        let marks = Marks::new(&self.host.state_dir, &self.host.project_state());
        marks.mark_as_the_users(&digest_of(path, &content))?;
        protected_file::install(&self.store, path, &content)?;
        self.forget(path)
    }

    pub fn forget(&self, path: &Path) -> Result<()> {
        match self.store.held_at(path)? {
            Some(held) if held.is_the_agents() => Ok(self.store.remove(&held)?),
            _ => Ok(()),
        }
    }
}
