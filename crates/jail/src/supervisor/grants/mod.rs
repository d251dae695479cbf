//! Live grants: the supervisor checks one, sends it to its enforcers, and answers once it holds.

mod error;
mod folders;
mod live;
mod restart;
mod trust;

pub use live::{Enforcers, LiveGrants, Outcome};
pub use trust::Trust;
