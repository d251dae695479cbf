//! The system calls that come to the gate, and the one copy that it takes of their arguments.

mod arguments;
mod numbers;
mod request;

pub use crate::files::checkout::STAGED_FD;
pub use numbers::{
    CHANGES, CHANGING_FLAGS, LEGACY_CHANGES, ON_STAGED_FD, OPENS, SCHEDULING, SIGNALS,
    SYS_FCHMODAT2,
};
pub(crate) use request::{Request, decode};
