//! Keeps every git folder free of anything that git would run.
//!
//! The invariant: in a folder that git could take for a repository, the config has been vetted, the
//! hooks are samples, and nothing is a link. It is checked when such a file is changed, and when a
//! change would make a folder into a repository.

mod checks;
mod config;
mod layout;
mod refusal;

pub use checks::{Git, refuse_links};
pub use config::{COMMON_DIR, read, replace};
pub use layout::{git_objection, is_concerned, is_config, is_link_probe, is_worktree_slot};
pub use refusal::GitRefusal;
