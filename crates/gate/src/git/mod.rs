//! Keeps every git folder free of anything that git would run.
//!
//! The invariant: in a folder that git could take for a repository, the config has been vetted, the
//! hooks are samples, and nothing is a link. It is checked when such a file is changed, and when a
//! change would make a folder into a repository.

mod allowlist;
pub(crate) mod branches;
mod checks;
mod config;
mod layout;
mod masks;
mod refusal;
mod scratch;
mod structure;
mod work_tree;
mod worktrees;

pub use checks::{Git, refuse_links};
pub use config::{COMMON_DIR, read, replace};
pub use layout::{is_link_probe, is_worktree_slot};
pub use refusal::GitRefusal;
pub use scratch::check_link;
pub use structure::{git_objection, is_concerned, is_config};
pub use work_tree::work_tree_above;
