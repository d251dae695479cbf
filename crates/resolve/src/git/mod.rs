//! What the supervisor needs to know about git, read from its files. Git itself is never run.

mod command_line;
mod config;
mod hook_config;
pub(crate) mod index;
mod index_format;
mod refs;
mod reftable;
mod repository;
mod state;

pub(crate) use config::{GitConfig, expand_path};
pub use hook_config::HookConfig;
pub(crate) use repository::Repository;
pub use state::TopRepository;
