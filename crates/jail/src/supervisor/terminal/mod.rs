//! The supervisor's part in the terminal: job control, and what the user pastes.

mod own;
mod pastes;
mod shared;

pub use own::OwnTerminal;
pub use pastes::Pastes;
pub use shared::{SharedTerminal, check_standard_streams};
