//! Live grants: the supervisor checks one, sends it to its enforcers, and answers once it holds.

mod error;
mod folders;
mod live;
mod restart;

pub use live::{Enforcers, LiveGrants, Outcome};
