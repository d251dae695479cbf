//! The relay: the process between the user's terminal and the command's own pseudo-terminal.
//!
//! The command never holds the real terminal. So it can't read what the user types into the dialog,
//! and only what [`filter`] knows to be harmless reaches the screen.
//!
//! | Module | Job | Runs in |
//! | --- | --- | --- |
//! | `handle`, `pty` | Start the relay, and talk to it | supervisor |
//! | `process`, `relay`, `real` | Confine it, move the bytes, and keep the real terminal's settings | relay |
//! | `filter`, `sequences`, `modes` | Decide what output passes, and remember what it has set | relay |
//! | `keyboard`, `dialog` | Tell keys from the terminal's replies, and ask the user | relay |
#![forbid(unsafe_code)]

mod dialog;
pub mod filter;
mod handle;
mod keyboard;
mod messages;
mod modes;
mod process;
mod pty;
mod real;
mod relay;
mod sequences;

pub use handle::{Relay, RelayError};
pub use messages::{Card, Choice, Dropped, Notification, RelayCommand, RelayReport, RelaySpec};
pub use process::{is_this_process, run};
pub use pty::Pty;

/// The parser of what the user's terminal sends, for the fuzzer.
#[doc(hidden)]
pub mod parsers {
    pub use crate::keyboard::{Input, Keyboard, PASTE_END, PASTE_START};
}
