//! Changes to files. Each one is resolved, checked against the rules and git's structure, recorded
//! for undo, and then made, in that order.

mod entries;
mod git_files;
mod metadata;
mod open;
mod staged;
mod state;
mod undo;

pub use entries::{New, link, make, remove, rename};
pub use git_files::{finish_staged, install_staged};
pub use metadata::{Attribute, set, truncate};
pub use open::{Open, open};
pub use state::Files;
pub use undo::Undo;
