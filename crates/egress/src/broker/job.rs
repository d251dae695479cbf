//! All that the egress process can ask of the broker.

use jail_spec::forge::Service;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Job {
    /// Talks to the project's remote.
    Ssh(Service),
    Sign(Vec<u8>),
    /// Reads the policy's credential of this number again.
    Refresh(usize),
}

/// A job's output, or the cause of its failure in words.
pub type JobResult = Result<Vec<u8>, String>;

/// The answer to a [`Job`]. A success comes with the socket for the job's result, and one more
/// message brings the socket for its conversation.
pub type Started = Result<(), String>;
