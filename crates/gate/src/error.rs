//! Why the gate can't start, or can't go on. Each of these ends the run.

use jail_spec::Explain;
use jail_sys::files::FileError;
use std::io;

#[derive(Debug, thiserror::Error)]
pub enum GateError {
    #[error(transparent)]
    Open(#[from] FileError),
    #[error("can't watch the jail's listening sockets: {0}")]
    WatchListeners(io::Error),
    #[error("can't receive a system call: {0}")]
    Receive(io::Error),
    #[error("can't answer a system call: {0}")]
    Answer(io::Error),
    #[error("can't report a decision to the supervisor: {0}")]
    Report(io::Error),
}

impl Explain for GateError {
    fn remedy(&self) -> Option<String> {
        match self {
            GateError::Open(error) => error.remedy(),
            GateError::WatchListeners(_) => Some("check the limit on open files: ulimit -n".into()),
            GateError::Receive(_) | GateError::Answer(_) | GateError::Report(_) => None,
        }
    }
}

/// Why a live grant isn't in force. The run goes on.
#[derive(Debug, thiserror::Error)]
pub enum GrantError {
    #[error("port {0} is published, but the server that has it open can't be changed from outside")]
    ServerOutOfReach(u16),
    #[error(transparent)]
    Root(jail_sys::files::FileError),
}

impl jail_spec::Explain for GrantError {
    fn remedy(&self) -> Option<String> {
        Some(match self {
            GrantError::ServerOutOfReach(_) => "restart that server inside the jail".into(),
            GrantError::Root(_) => "start again with --write".into(),
        })
    }
}
