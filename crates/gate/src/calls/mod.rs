//! The system calls that come to the gate, and the one copy that it takes of their arguments.

mod arguments;
mod look;
mod numbers;
mod request;

pub use crate::files::checkout::STAGED_FD;
pub(crate) use look::Look;
pub use numbers::{
    CHANGES, CHANGING_FLAGS, IPC, LEGACY_CHANGES, LOOKS, LOOKS_AT, ON_STAGED_FD, OPENS, SCHEDULING,
    SIGNALS, SYS_FCHMODAT2,
};
pub(crate) use request::{Request, decode};
