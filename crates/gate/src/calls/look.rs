//! Picks out the calls that only look at a path. Most of them need nothing from the gate.

use super::STAGED_FD;
use super::numbers::{CHANGING_FLAGS, LOOKS, LOOKS_AT, OPENS};
use jail_sys::seccomp::Call;

#[derive(Clone, Copy)]
pub struct Look {
    /// Which argument holds the path.
    pub argument: usize,
    /// Whether it is an open, and one that could read.
    pub reads: bool,
}

impl Look {
    /// This goes by the registers alone, which no other thread can change.
    pub fn of(call: &Call) -> Option<Look> {
        let argument_in = |table: &[(i64, u8)]| {
            table.iter().find(|(number, _)| *number == call.number).map(|(_, it)| usize::from(*it))
        };
        if let Some(index) = argument_in(OPENS) {
            let has = |flag: &i32| call.args[index] as i32 & flag != 0;
            let reads = !has(&libc::O_PATH);
            let changes = reads && CHANGING_FLAGS.iter().any(has);
            return (!changes).then_some(Look { argument: index - 1, reads });
        }
        if LOOKS_AT.contains(&call.number) && call.args[0] as i32 != STAGED_FD {
            return Some(Look { argument: 1, reads: false });
        }
        argument_in(LOOKS).map(|argument| Look { argument, reads: false })
    }
}
