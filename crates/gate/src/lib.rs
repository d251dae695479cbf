//! The gate: performs the file changes and connections that the policy allows.
//!
//! The command has no right to make them itself. Seccomp hands each such call to the gate, which
//! copies the arguments once, resolves them to descriptors, decides on those, and makes the call.
//! One thread at a time does all of that, so nothing in the same run can come between a check and its use.
//!
//! | Module | Job |
//! | --- | --- |
//! | `calls`, `dispatch` | Decode a call, and pass it to `files`, `sockets` or `processes` |
//! | `paths` | Resolve a caller's path, and say where it lies |
//! | `rules`, `git` | Decide on a change, by its name and by git's structure |
//! | `files` | Check each change to a file, record it for undo, and make it |
//! | `sockets`, `processes`, `terminals`, `ipc` | Keep connections, signals, terminals and IPC inside |
//! | `redirect` | Lead a look at `/tmp` to the run's own folder, where no mount does |
#![forbid(unsafe_code)]

mod blocking;
pub mod calls;
mod descriptors;
mod dispatch;
mod error;
mod files;
mod git;
mod ipc;
mod lock;
#[doc(hidden)]
pub mod paths;
mod processes;
mod queue;
mod redirect;
mod reply;
mod reporter;
mod rules;
mod sockets;
mod terminals;

pub use dispatch::Resources;
pub use error::{GateError, GrantError};
pub use git::{GitRefusal, git_objection};

/// The parsers of bytes from inside, for the fuzzer.
#[doc(hidden)]
pub mod parsers {
    pub use crate::git::branches::packed as packed_branches;
    pub use crate::sockets::address::{Address, aim_at_loopback};
}

use dispatch::Gate;
use jail_spec::messages::GateGrant;
use jail_spec::{GateSpec, Mechanisms};
use jail_sys::seccomp::Call;
use queue::Queue;
use reply::Responder;
use rustix::io::Errno;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// How many threads should call [`Handle::serve`].
pub const THREADS: usize = 2;

/// A running gate, as init's other threads see it.
#[derive(Clone)]
pub struct Handle {
    gate: Arc<Mutex<Gate>>,
    responder: Responder,
    queue: Arc<Queue>,
}

impl Handle {
    pub fn new(
        spec: GateSpec,
        mechanisms: Mechanisms,
        resources: Resources,
    ) -> Result<Handle, GateError> {
        let gate = Gate::new(spec, mechanisms, resources)?;
        let responder = gate.responder();
        Ok(Handle { gate: Arc::new(Mutex::new(gate)), responder, queue: Arc::default() })
    }

    fn gate(&self) -> MutexGuard<'_, Gate> {
        // A panic in the gate ends the run, so nothing goes on to use a half-changed state.
        self.gate.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Answers calls until nothing is left that could make one. An error must end the run.
    pub fn serve(&self) -> Result<(), GateError> {
        let _span = tracing::debug_span!("gate").entered();
        let listener = &self.responder.listener;
        loop {
            // A reader may be waiting for a draft, and that makes no call.
            // While the other thread answers, that one sees to it, and this one must keep receiving.
            let pause = if self.queue.is_being_answered() { None } else { self.gate().settle()? };
            if pause.is_some_and(|pause| blocking::stays_idle(listener.as_fd(), pause)) {
                continue;
            }
            match listener.receive() {
                Ok(call) if self.queue.hand_over(call) => {}
                Ok(call) => self.answer_all(&call)?,
                Err(Errno::INTR) => {}
                // The caller was killed or interrupted first.
                Err(Errno::NOENT) if !blocking::has_hung_up(listener.as_fd()) => {}
                Err(Errno::NOENT) => return Ok(()),
                Err(errno) => return Err(GateError::Receive(errno.into())),
            }
        }
    }

    fn answer_all(&self, first: &Call) -> Result<(), GateError> {
        let mut call = *first;
        let mut outcome = Some(self.gate().decide(&call)?);
        loop {
            // An answer may hand this core to the caller, whose next call mustn't find the turn taken.
            let next = self.queue.next();
            if let Some(outcome) = outcome {
                let sent = self.responder.respond(&call, outcome);
                sent.map_err(|errno| GateError::Answer(errno.into()))?;
            }
            let Some(next) = next else { return Ok(()) };
            // The thread id of a caller that was killed meanwhile may be another's by now.
            let is_waiting = self.responder.listener.is_waiting(&next);
            (call, outcome) = (next, is_waiting.then(|| self.gate().decide(&next)).transpose()?);
        }
    }

    /// Widens what the gate allows, for the rest of the run.
    pub fn grant(&self, grant: GateGrant) -> Result<(), GrantError> {
        self.gate().grant(grant)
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
