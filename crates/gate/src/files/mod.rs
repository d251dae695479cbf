//! Changes to files. Each one is resolved, checked against the rules and git's structure, recorded
//! for undo, and then made, in that order.

mod across;
mod beside;
pub mod checkout;
mod content_rules;
mod covers;
mod dependencies;
mod diverted;
mod drafts;
mod entries;
mod git_files;
mod hard_links;
mod late_secrets;
mod metadata;
mod open;
mod open_drafts;
mod pending;
mod read;
mod remote_removal;
mod shared_files;
mod staged;
mod state;
mod undo;
mod vetting;

pub use across::HostRoots;
pub use dependencies::Dependencies;
pub use drafts::settle;
pub use entries::{New, link, make, remove, rename};
pub use git_files::{finish_staged, install_staged};
pub use metadata::{Attribute, set, truncate};
pub use open::{Open, open};
pub use read::read;
pub use state::Files;
pub use undo::Undo;
