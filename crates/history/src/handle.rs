//! The historian, as the supervisor sees it.

use crate::messages::{HistorianSpec, Question, Survey};
use crate::process::ARGUMENTS;
use jail_spec::Explain;
use jail_spec::versions::{GitState, StagedChange};
use jail_sys::channel::Channel;
use jail_sys::process::{Child, execute_self};
use rustix::thread::UnshareFlags;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

#[derive(Debug, thiserror::Error)]
pub enum HistorianError {
    #[error("can't reach the process that reads git's history: {0}")]
    Unreachable(#[from] io::Error),
    #[error("git's objects are damaged, or took too much time or memory to read")]
    Died,
}

impl Explain for HistorianError {
    fn remedy(&self) -> Option<String> {
        Some("`git fsck` says what is wrong with a repository".into())
    }
}

/// Dropping it ends the process.
pub struct Historian {
    _process: Child,
    channel: Channel,
}

impl Historian {
    #[tracing::instrument(name = "spawn_historian", level = "debug", skip_all)]
    pub fn spawn(spec: &HistorianSpec) -> Result<Historian, HistorianError> {
        let (channel, theirs) = Channel::pair()?;
        let process =
            Child::new(execute_self(UnshareFlags::empty(), &ARGUMENTS, &[theirs.as_fd()])?);
        drop(theirs);
        channel.send(spec)?;
        Ok(Historian { _process: process, channel })
    }

    /// The historian answers on `gate` itself, so that the supervisor never waits for it during a run.
    pub fn judge(&self, change: StagedChange, gate: BorrowedFd<'_>) -> Result<(), HistorianError> {
        Ok(self.channel.send_with(&Question::Judge(change), Some(gate))?)
    }

    pub fn survey(&self, new: GitState) -> Result<Survey, HistorianError> {
        self.channel.send(&Question::Survey(new))?;
        self.channel.receive()?.ok_or(HistorianError::Died)
    }
}
