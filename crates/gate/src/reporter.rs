//! Tells the supervisor what the gate decided.

use jail_spec::Event;
use jail_spec::messages::InitReport;
use jail_sys::channel::Channel;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub struct Reporter {
    supervisor: Arc<Channel>,
    /// Sending an event can block, which mustn't happen while other runs wait for the lock.
    unsent: Mutex<Vec<Event>>,
}

impl Reporter {
    pub fn new(supervisor: Arc<Channel>) -> Self {
        Reporter { supervisor, unsent: Mutex::default() }
    }

    pub fn report(&self, event: Event) {
        self.unsent().push(event);
    }

    pub fn flush(&self) -> io::Result<()> {
        let events = std::mem::take(&mut *self.unsent());
        for event in events {
            tracing::debug!(decision = ?event.decision, target = event.target, rule = event.rule);
            self.supervisor.send(&InitReport::Event(event))?;
        }
        Ok(())
    }

    fn unsent(&self) -> MutexGuard<'_, Vec<Event>> {
        self.unsent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
