//! The historian: the one process that reads git's objects.
//!
//! It tells the gate whether staged content is a known version, and tells the supervisor what a
//! run's commits did to protected files. The repository is hostile. So the historian can only read,
//! has a limit on its time and memory, and verifies each object against the name by which it was
//! reached. It starts from commit ids that were recorded outside, and never looks at a ref, a
//! replacement or a graft. It is only started when there is a question.
//!
//! `handle` runs in the supervisor, and every other file in the historian.
#![forbid(unsafe_code)]

mod handle;
mod judge;
mod known;
mod messages;
mod new_commits;
mod objects;
mod process;
mod survey;

pub use handle::{Historian, HistorianError};
pub use messages::{Finding, HistorianSpec, RepositorySpec, Survey};
pub use process::{is_this_process, run};
