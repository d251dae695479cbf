//! Finds what a run did that could take effect later, outside the jail.
//!
//! Each check takes a snapshot before the command starts, and compares when the run is over. An
//! error means that the check wasn't made, and the caller must say so.

mod planted;
mod repository;
mod triggers;

pub use planted::ProtectedNames;
pub use repository::RepositorySnapshot;
pub use triggers::{Reach, Trigger, find_triggers};
