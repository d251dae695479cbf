//! Three questions for any sandbox: what enforces it, what is inside it, and who can change it.
//!
//! [`audit`] gathers evidence in its own process. Given a wrapper, it runs [`probe`] through the
//! wrapper to gather the evidence there, while this process listens outside. Nothing here runs
//! during a launch, apart from [`is_inside`].
//!
//! The audit asks what a process can reach, so a file that it can't read or list counts as out of
//! reach and is no error.
#![forbid(unsafe_code)]

mod account;
mod control;
mod enforce;
mod error;
mod evidence;
mod host;
mod inspect;
mod kernel;
mod listeners;
mod mount_table;
mod mounts;
mod network;
mod output;
mod persistence;
mod project_secrets;
mod report;
mod root_access;
mod run_policy;
mod search;
mod secrets;
mod sockets;
mod stray_secrets;
mod surroundings;
mod targets;
mod wrapper;
mod writable;

pub use enforce::{Enforce, enforce};
pub use error::{AuditError, ContentError, WrapperEnding};
pub use kernel::is_inside;
pub use run_policy::RunPolicy;
pub use wrapper::probe;

use evidence::Evidence;
use report::{Report, Verdict};
use std::ffi::OsString;
use std::io::{self, Write};

#[derive(Clone, Copy)]
pub struct Options {
    pub json: bool,
    /// Whether "warn" counts as a failure.
    pub strict: bool,
}

/// Examines this process's surroundings, or else what `wrapper` makes. 1 if any verdict is "fail".
///
/// `lifted` names the entries of the user's policy that lift a protection at a risk. `run` is the
/// policy of the jail around this process.
pub fn audit(
    Options { json, strict }: Options,
    wrapper: &[OsString],
    lifted: &[String],
    run: Option<RunPolicy>,
) -> Result<u8, AuditError> {
    let evidence = match wrapper.split_first() {
        Some((program, arguments)) => wrapper::gather_through(program, arguments)?,
        None => Evidence::gather(None, run)?,
    };
    let mut control = control::examine(&evidence, wrapper.first().map(OsString::as_os_str));
    if evidence.is_jail || evidence.is_unconfined {
        control.extend(control::lifted_protections(evidence.lifted.as_deref().unwrap_or(lifted)));
    }
    let report = Report::new(evidence.enforcement(), evidence.contents, control);
    let text = if json { report.to_json() } else { report.to_text(report::wants_colour()) };
    output::print(&text)?;
    Ok((report.worst() >= if strict { Verdict::Warn } else { Verdict::Fail }).into())
}

/// 0 only inside a jail. It is silent there, because agents show a hook's output to the model.
pub fn verify() -> Result<u8, AuditError> {
    if is_inside() {
        return Ok(0);
    }
    let message = "jail: this process is not inside a jail\n      start it as: jail -- COMMAND\n";
    // The status is the answer, whether or not anyone reads this.
    let _ = io::stderr().write_all(message.as_bytes());
    Ok(1)
}
