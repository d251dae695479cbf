//! All that `jail` stores, outside any run's reach. It runs in the supervisor and the subcommands, and
//! the historian reads its marks on versions.
//!
//! [`folders`] gives the layout of the state folder. Each JSON file in it is a [`record::Record`].
#![forbid(unsafe_code)]

pub mod dependencies;
mod digest;
pub mod folders;
pub mod home;
pub mod lock_ranges;
mod log;
pub mod masks;
pub mod moved_paths;
pub mod moves;
pub mod own_secrets;
pub mod project;
pub mod quarantine;
pub mod record;
pub mod remedies;
pub mod remotes;
pub mod runs;
mod sinks;
mod summary;
pub mod told;
pub mod trust;
pub mod undo;
pub mod versions;
pub mod write_grants;

pub use digest::sha256_hex;
pub use log::{Launched, Line, Log, read_lines, shorten};
pub use sinks::Sinks;
pub use summary::Summary;
