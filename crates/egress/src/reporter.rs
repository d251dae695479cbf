//! Sends events to the supervisor without ever waiting for it.

use crate::refusal::Refusal;
use crate::sync::lock;
use jail_spec::messages::EgressReport;
use jail_spec::{Decision, Event, Kind};
use jail_sys::channel::Channel;
use std::collections::{HashSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::Notify;

const MAX_QUEUED: usize = 2048;
const MAX_REMEMBERED: usize = 16384;
const MAX_TEXT: usize = 512;

pub struct Reporter {
    supervisor: Arc<Channel>,
    backlog: Mutex<Backlog>,
    stalled: Notify,
}

#[derive(Default)]
struct Backlog {
    queue: VecDeque<EgressReport>,
    hasher: RandomState,
    seen: HashSet<u64>,
    lost: u64,
}

impl Backlog {
    fn push(&mut self, event: Event) {
        let hash = self.hasher.hash_one(&event);
        let repeated = self.seen.contains(&hash);
        if repeated && event.decision == Decision::Allow {
            return;
        }
        // Repeats get a small share, so that they can't crowd out anything new.
        if self.queue.len() >= if repeated { MAX_QUEUED / 8 } else { MAX_QUEUED } {
            self.lost += 1;
            return;
        }
        if self.seen.len() >= MAX_REMEMBERED {
            self.seen.clear();
        }
        self.seen.insert(hash);
        self.queue.push_back(EgressReport::Event(event));
    }

    fn pop(&mut self) -> Option<EgressReport> {
        self.queue.pop_front().or_else(|| {
            let lost = Some(std::mem::take(&mut self.lost)).filter(|lost| *lost > 0)?;
            let target = format!("{lost} more network events");
            Some(EgressReport::Event(Event::deny(Kind::Run, target, "they came too fast to log")))
        })
    }
}

impl Reporter {
    pub fn new(supervisor: Arc<Channel>) -> Self {
        Reporter { supervisor, backlog: Mutex::default(), stalled: Notify::new() }
    }

    pub fn report(&self, mut event: Event) {
        for text in [&mut event.target, &mut event.rule] {
            let end = (0..=MAX_TEXT).rfind(|end| text.is_char_boundary(*end));
            text.truncate(end.unwrap_or(0));
        }
        lock(&self.backlog).push(event);
        self.flush();
    }

    pub fn refused(&self, refusal: &Refusal) {
        match refusal.event() {
            Some(event) => self.report(event),
            None => tracing::debug!("{}", refusal.to_string().trim_end()),
        }
    }

    pub fn granted(&self) {
        lock(&self.backlog).queue.push_front(EgressReport::Granted);
        self.flush();
    }

    /// Sends a report that is no event, after the events that came before it.
    pub fn send(&self, report: EgressReport) {
        lock(&self.backlog).queue.push_back(report);
        self.flush();
    }

    fn flush(&self) {
        let mut backlog = lock(&self.backlog);
        while !backlog.queue.is_empty() || backlog.lost > 0 {
            if !self.supervisor.has_room() {
                return self.stalled.notify_one();
            }
            // If the supervisor has gone, the run is about to end.
            if let Some(report) = backlog.pop() {
                let _ = self.supervisor.send(&report);
            }
        }
    }

    /// Sends what had to wait.
    pub async fn catch_up(&self) {
        loop {
            self.stalled.notified().await;
            tokio::time::sleep(Duration::from_millis(5)).await;
            self.flush();
        }
    }

    pub fn finish(&self) {
        let mut backlog = lock(&self.backlog);
        while backlog.pop().is_some_and(|report| self.supervisor.send(&report).is_ok()) {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_neither_blocks_nor_hides_a_new_refusal() {
        let (ours, supervisor) = Channel::pair().unwrap();
        let reporter = Reporter::new(Arc::new(ours));
        for _ in 0..20_000 {
            reporter.report(Event::deny(Kind::Network, "noise.test:443", "no"));
            reporter.report(Event::allow(Kind::Network, "fine.test:443", "yes"));
        }
        reporter.report(Event::deny(Kind::Network, "new.test:443", "no"));
        let finisher = std::thread::spawn(move || reporter.finish());
        let mut targets = Vec::new();
        while let Some(EgressReport::Event(event)) = supervisor.receive().unwrap() {
            targets.push(event.target);
        }
        finisher.join().unwrap();
        let count = |name: &str| targets.iter().filter(|target| *target == name).count();
        assert_eq!((count("fine.test:443"), count("new.test:443")), (1, 1));
        let lost = 20_000 - count("noise.test:443");
        assert_eq!(targets.last().unwrap(), &format!("{lost} more network events"));
    }
}
