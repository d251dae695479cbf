//! What the supervisor needs to know about git, read from its files. Git itself is never run.

mod config;
pub(crate) mod index;
mod index_format;
mod repository;

pub(crate) use config::{GitConfig, expand_path};
pub(crate) use repository::Repository;
