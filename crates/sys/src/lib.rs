//! Every `unsafe` block in `jail`, behind functions that are safe to call, and the plumbing that
//! all of its processes share: channels, `/proc`, safe file I/O and the dropping of privileges.

pub mod channel;
pub mod content;
pub mod files;
pub mod filter;
pub mod frames;
pub mod git_refs;
pub mod kernel;
pub mod lease;
pub mod mark;
pub mod net;
mod poll;
pub mod privileges;
pub mod process;
pub mod procfs;
pub mod programs;
mod removal;
pub mod search_path;
pub mod seccomp;
pub mod signal;
pub mod system_v;
pub mod tracee;

pub use poll::wait_until_readable;

use rustix::io::Errno;

/// Turns the C convention of -1 and `errno` into a `Result`.
fn check(result: impl Into<i64>) -> Result<i64, Errno> {
    match result.into() {
        -1 => Err(Errno::from_raw_os_error(nix::errno::Errno::last_raw())),
        value => Ok(value),
    }
}
