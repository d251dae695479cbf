//! The system calls that come to the gate, and the one copy that it takes of their arguments.

mod arguments;
mod numbers;
mod request;

pub use numbers::{
    CHANGES, CHANGING_FLAGS, LEGACY_CHANGES, OPENS, SCHEDULING, SIGNALS, SYS_FCHMODAT2,
};
pub(crate) use request::{Request, decode};
