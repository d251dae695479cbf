//! The calls that have been received and not yet answered.
//!
//! Until the gate has received a call, a signal can make it fail with `EINTR`. So two threads
//! receive: while one of them answers, in order, the other keeps taking calls in.

use jail_sys::seccomp::Call;
use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// It holds `None` while no thread is answering.
#[derive(Default)]
pub struct Queue(Mutex<Option<VecDeque<Call>>>);

impl Queue {
    /// Leaves `call` to the thread that is answering. If there is none, this returns false, and the
    /// asker must answer the call and then all that [`Self::next`] gives it.
    pub fn hand_over(&self, call: Call) -> bool {
        let mut waiting = self.waiting();
        match waiting.as_mut() {
            Some(calls) => {
                calls.push_back(call);
                true
            }
            None => {
                *waiting = Some(VecDeque::new());
                false
            }
        }
    }

    /// After `None`, the asker is no longer the thread that answers.
    pub fn next(&self) -> Option<Call> {
        let mut waiting = self.waiting();
        let call = waiting.as_mut()?.pop_front();
        if call.is_none() {
            *waiting = None;
        }
        call
    }

    pub fn is_being_answered(&self) -> bool {
        self.waiting().is_some()
    }

    fn waiting(&self) -> MutexGuard<'_, Option<VecDeque<Call>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
