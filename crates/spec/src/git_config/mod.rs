//! Git's config files: reading them the way git does, and judging a change to one.

mod error;
mod parse;
mod vet;

pub use error::{ParseError, VetError};
pub use parse::{Config, Entry, MAX_CONFIG_BYTES};
pub use vet::{Remotes, Vetter};
