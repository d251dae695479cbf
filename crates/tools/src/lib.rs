//! What the user's own tools need inside: agents' settings and logins, and package registries.
//!
//! All of it runs in the supervisor or in a subcommand, with the user's rights.

#![forbid(unsafe_code)]

pub mod agent;
pub mod direnv;
#[doc(hidden)]
pub mod document;
pub mod models;
pub mod registries;

/// The parsers of settings and logins, for the fuzzer.
#[doc(hidden)]
pub mod parsers {
    pub use crate::agent::logins::vet as vet_login;
    pub use crate::agent::scrub::Scrubber;
    pub use crate::registries::formats::Format;
}
