//! What the user's own tools need inside: agents' settings and logins, and package registries.
//!
//! All of it runs in the supervisor or in a subcommand, with the user's rights.

#![forbid(unsafe_code)]

pub mod agent;
pub mod direnv;
mod document;
pub mod models;
pub mod registries;
