//! What a run leaves behind, outside its own reach: the log, and the earlier states of its files.
#![forbid(unsafe_code)]

mod log;
pub mod runs;
mod summary;
pub mod undo;

pub use log::{Line, Log, read_lines};
pub use summary::{Summary, remedy_command};
