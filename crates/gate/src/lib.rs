//! The gate: performs the file changes and connections that the policy allows.
//!
//! The command has no right to make them itself. Seccomp hands each such call to the gate, which
//! copies the arguments once, resolves them to descriptors, decides on those, and makes the call.
//! One thread does all of that, so nothing in the same run can come between a check and its use.
//!
//! | Module | Job |
//! | --- | --- |
//! | `calls`, `dispatch` | Decode a call, and pass it to `files`, `sockets` or `processes` |
//! | `paths` | Resolve a caller's path, and say where it lies |
//! | `rules`, `git` | Decide on a change, by its name and by git's structure |
//! | `files` | Check each change to a file, record it for undo, and make it |
//! | `sockets`, `processes`, `terminals` | Keep connections, signals and terminals inside |
#![forbid(unsafe_code)]

mod blocking;
pub mod calls;
mod descriptors;
mod dispatch;
mod error;
mod files;
mod git;
mod lock;
#[doc(hidden)]
pub mod paths;
mod processes;
mod reply;
mod reporter;
mod rules;
mod sockets;
mod terminals;

pub use dispatch::Resources;
pub use error::GateError;
pub use git::{GitRefusal, git_objection};

use dispatch::Gate;
use jail_spec::write_rules::Selector;
use jail_spec::{GateSpec, Mechanisms, Rule};
use rustix::io::Errno;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A running gate, as init's other threads see it.
#[derive(Clone)]
pub struct Handle(Arc<Mutex<Gate>>);

impl Handle {
    pub fn new(
        spec: GateSpec,
        mechanisms: Mechanisms,
        resources: Resources,
    ) -> Result<Handle, GateError> {
        Ok(Handle(Arc::new(Mutex::new(Gate::new(spec, mechanisms, resources)?))))
    }

    fn gate(&self) -> MutexGuard<'_, Gate> {
        // A panic in the gate ends the run, so nothing goes on to use a half-changed state.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Answers calls until nothing is left that could make one. An error must end the run.
    pub fn serve(&self) -> Result<(), GateError> {
        let _span = tracing::debug_span!("gate").entered();
        let listener = self.gate().listener();
        loop {
            match listener.receive() {
                Ok(call) => self.gate().answer(&call)?,
                Err(Errno::INTR) => {}
                // The caller was killed or interrupted first.
                Err(Errno::NOENT) if !blocking::has_hung_up(listener.as_fd()) => {}
                Err(Errno::NOENT) => return Ok(()),
                Err(errno) => return Err(GateError::Receive(errno.into())),
            }
        }
    }

    /// Lifts the built-in protections from some paths, for the rest of the run.
    pub fn unprotect(&self, rule: Rule<Selector>) {
        self.gate().unprotect(rule);
    }

    /// Waits for the change in hand, and makes no other. The process must exit soon after.
    pub fn close(self) -> Result<(), GateError> {
        let mut gate = self.gate();
        let finished = gate.finish();
        // The mutex stays locked for good, so that `serve` can't start on another call.
        std::mem::forget(gate);
        std::mem::forget(self);
        finished
    }
}
