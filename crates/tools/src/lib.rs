//! What the user's own tools need inside: agents' settings and logins, and package registries.
//!
//! All of it runs in the supervisor, before the command starts or after it ends.

#![forbid(unsafe_code)]

pub mod agent;
pub mod registries;
