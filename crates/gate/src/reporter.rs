//! Tells the supervisor what the gate decided.

use jail_spec::Event;
use jail_spec::messages::InitReport;
use jail_spec::versions::{HoldReason, Judgement, Settled, StagedChange};
use jail_sys::channel::Channel;
use std::io;
use std::os::fd::AsFd;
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

    /// Waits for the historian. If it has died, or can't be started, the change is held.
    pub fn ask_historian(&self, change: &StagedChange) -> io::Result<Judgement> {
        let (ours, theirs) = Channel::pair()?;
        self.supervisor.send_with(&InitReport::Staged(change.clone()), Some(theirs.as_fd()))?;
        drop(theirs);
        Ok(ours.receive()?.unwrap_or(Judgement::Held(HoldReason::NoAnswer)))
    }

    pub fn settled(&self, settled: Settled) -> io::Result<()> {
        self.supervisor.send(&InitReport::Settled(settled))
    }

    fn unsent(&self) -> MutexGuard<'_, Vec<Event>> {
        self.unsent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
