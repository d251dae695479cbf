//! Signal state that a command must inherit, and interrupting a blocked thread.

use crate::check;
use jail_spec::SignalState;
use nix::sys::signal::{SigSet, Signal};
use rustix::io::Errno;
use std::sync::atomic::{AtomicBool, Ordering};

static PIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

/// Rust's runtime ignores SIGPIPE before `main`, so look at it earlier still.
#[used]
// SAFETY: the loader calls each entry of this section as a C function, which this is.
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn record() {
        PIPE_WAS_IGNORED.store(set_ignored(Signal::SIGPIPE, true), Ordering::Relaxed);
    }
    record
};

/// Sets a signal to be ignored or to take its default action, and tells whether it was ignored.
pub fn set_ignored(signal: Signal, ignored: bool) -> bool {
    let action = if ignored { libc::SIG_IGN } else { libc::SIG_DFL };
    // SAFETY: neither disposition runs any code.
    unsafe { libc::signal(signal as i32, action) == libc::SIG_IGN }
}

/// Notes the signal state that `jail` was started with, and makes sure that children can be waited for.
pub fn take_inherited() -> Result<SignalState, Errno> {
    Ok(SignalState {
        blocked: change_mask(libc::SIG_BLOCK, 0)?,
        ignores_sigpipe: PIPE_WAS_IGNORED.load(Ordering::Relaxed),
        ignores_sigchld: set_ignored(Signal::SIGCHLD, false),
    })
}

pub fn restore(state: SignalState) -> Result<(), Errno> {
    set_ignored(Signal::SIGPIPE, state.ignores_sigpipe);
    set_ignored(Signal::SIGCHLD, state.ignores_sigchld);
    change_mask(libc::SIG_SETMASK, state.blocked).map(drop)
}

/// Returns the mask that this thread had before.
fn change_mask(how: libc::c_int, mask: u64) -> Result<u64, Errno> {
    let mut old = 0u64;
    // SAFETY: the kernel's signal set is these eight bytes.
    check(unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, how, &mask, &mut old, size_of::<u64>())
    })?;
    Ok(old)
}

/// Sends a signal by number, so that real-time ones can be passed on too.
pub fn kill(pid: i32, signal: i32) -> Result<(), Errno> {
    // SAFETY: `kill` touches no memory.
    check(unsafe { libc::kill(pid, signal) }).map(drop)
}

/// Makes `signal` cut a blocking call short with `EINTR`, and do nothing else.
pub fn interrupt_on(signal: Signal) -> nix::Result<()> {
    use nix::sys::signal::{SaFlags, SigAction, SigHandler, sigaction};
    extern "C" fn nothing(_: libc::c_int) {}
    let action = SigAction::new(SigHandler::Handler(nothing), SaFlags::empty(), SigSet::empty());
    // SAFETY: an empty handler is safe at any moment.
    unsafe { sigaction(signal, &action) }.map(drop)
}

/// Takes one instance of a blocked signal off the queue, and tells whether there was one.
pub fn take_pending(signal: i32) -> bool {
    let Some(set) = u32::try_from(signal - 1).ok().and_then(|bit| 1u64.checked_shl(bit)) else {
        return false;
    };
    let now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the kernel's signal set is these eight bytes, and no `siginfo` is asked for.
    unsafe { libc::syscall(libc::SYS_rt_sigtimedwait, &set, 0usize, &now, 8usize) == signal.into() }
}
