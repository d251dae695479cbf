//! What the supervisor needs to know about git, read from its files. Git itself is never run.

pub(crate) mod command_line;
mod config;
mod hook_config;
pub(crate) mod index;
pub(crate) mod index_format;
pub(crate) mod refs;
mod repository;
mod state;

pub(crate) use config::{GitConfig, expand_path, files_named_by_words};
pub use hook_config::HookConfig;
pub(crate) use repository::Repository;
pub use state::TopRepository;
