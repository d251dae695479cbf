//! What waits for the user: refusals that a grant would lift, and what the command has asked for.
//!
//! Nothing here grants anything by itself. A grant comes from the relay's report of a key, or from
//! `jail allow` outside.

mod browser;
mod cards;
mod desk;
mod proposed;
mod queue;

pub use desk::{Approvals, Effect};
