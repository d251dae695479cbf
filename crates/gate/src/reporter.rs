//! Tells the supervisor what the gate decided.

use jail_spec::Event;
use jail_spec::asking::Attempt;
use jail_spec::messages::InitReport;
use jail_spec::versions::{HoldReason, Judgement, Settled, StagedChange};
use jail_sys::channel::Channel;
use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const REPEAT_TIME: Duration = Duration::from_secs(2);
const MAX_ATTEMPTS: usize = 4096;

pub struct Reporter {
    supervisor: Arc<Channel>,
    /// Sending an event can block, which mustn't happen while other runs wait for the lock.
    unsent: Mutex<Vec<InitReport>>,
    /// When each attempt was last reported.
    attempts: Mutex<HashMap<Attempt, Instant>>,
}

impl Reporter {
    pub fn new(supervisor: Arc<Channel>) -> Self {
        Reporter { supervisor, unsent: Mutex::default(), attempts: Mutex::default() }
    }

    pub fn report(&self, event: Event) {
        tracing::debug!(decision = ?event.decision, target = event.target, rule = event.rule);
        self.unsent().push(InitReport::Event(event));
    }

    /// Programs repeat these many times a second, so most repeats are left out.
    pub fn note(&self, attempt: Attempt) {
        let mut attempts = self.attempts.lock().unwrap_or_else(PoisonError::into_inner);
        if attempts.get(&attempt).is_some_and(|last| last.elapsed() < REPEAT_TIME) {
            return;
        }
        if attempts.len() == MAX_ATTEMPTS {
            attempts.clear();
        }
        attempts.insert(attempt.clone(), Instant::now());
        self.unsent().push(InitReport::Attempt(attempt));
    }

    pub fn flush(&self) -> io::Result<()> {
        let reports = std::mem::take(&mut *self.unsent());
        reports.iter().try_for_each(|report| self.supervisor.send(report))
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

    fn unsent(&self) -> MutexGuard<'_, Vec<InitReport>> {
        self.unsent.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
