//! Git's config files: reading them the way git does, and judging a change to one.

mod error;
mod inert;
mod key;
mod parse;
mod programs;
mod remotes;
mod rules;
mod vet;

pub use error::VetError;
pub use key::{GitKey, InvalidGitKey};
pub use parse::{Config, Entry, MAX_CONFIG_BYTES, ParseError};
pub use programs::Names;
pub use remotes::Remotes;
pub use rules::{GitRules, HooksFolder, Vetter};
