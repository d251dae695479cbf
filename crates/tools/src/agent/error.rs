//! Why an agent's settings or login can't be brought up to date.

use jail_spec::{Explain, RuleError};
use jail_state::record::RecordError;
use jail_sys::files::FileError;

#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Record(#[from] RecordError),
    #[error(transparent)]
    Profile(#[from] RuleError),
}

impl Explain for AgentError {
    fn remedy(&self) -> Option<String> {
        match self {
            AgentError::File(error) => error.remedy(),
            AgentError::Record(error) => error.remedy(),
            AgentError::Profile(error) => error.remedy(),
        }
    }
}
