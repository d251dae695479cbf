//! The requests that wait. Equal ones are merged, and a new one never pushes out an earlier one.

use jail_spec::asking::{Grant, Wish};
use jail_spec::versions::Content;

/// Each kind has places of its own, so that a flood of refusals can't keep a request out.
const MAX_UNASKED: usize = 16;
const MAX_ASKED: usize = 32;

pub struct Entry {
    /// The dialog answers by this, and no entry's wish ever changes.
    pub id: u64,
    pub wish: Wish,
    /// Why `jail` itself has put it here, if it has.
    pub cause: Option<String>,
    /// Whether the command has asked, and its words.
    pub is_asked: bool,
    pub reason: Option<String>,
    pub has_rung: bool,
    /// The requests that wait for the answer.
    pub askers: Vec<u64>,
    /// For a file, what it held when the dialog showed the diff.
    pub shown_against: Option<Content>,
}

#[derive(Default)]
pub struct Queue {
    pub entries: Vec<Entry>,
    next_id: u64,
    /// What the user has declined, and whether the command had asked for it.
    declined: Vec<(Wish, bool)>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum NotQueued {
    #[error("the user has declined that")]
    Declined,
    #[error("too many requests wait for the user already")]
    Full,
}

impl Queue {
    /// The entry for a wish, which is added if need be.
    pub fn join(&mut self, wish: Wish, is_asked: bool) -> Result<&mut Entry, NotQueued> {
        // A refusal that the user has waved away may be asked for once, with a reason.
        if self.declined.iter().any(|(old, was_asked)| *old == wish && (*was_asked || !is_asked)) {
            return Err(NotQueued::Declined);
        }
        if let Some(at) = self.entries.iter().position(|entry| entry.wish == wish) {
            self.entries[at].is_asked |= is_asked;
            return Ok(&mut self.entries[at]);
        }
        let limit = if is_asked { MAX_ASKED } else { MAX_UNASKED };
        if self.entries.iter().filter(|entry| entry.is_asked == is_asked).count() >= limit {
            return Err(NotQueued::Full);
        }
        self.next_id += 1;
        self.entries.push(Entry {
            id: self.next_id,
            wish,
            cause: None,
            is_asked,
            reason: None,
            has_rung: false,
            askers: Vec::new(),
            shown_against: None,
        });
        self.entries.last_mut().ok_or(NotQueued::Full)
    }

    pub fn has(&self, grant: Grant) -> bool {
        let wish = Wish::Grant(grant);
        self.entries.iter().any(|entry| entry.wish == wish)
    }

    pub fn take_where(&mut self, is_wanted: impl Fn(&Entry) -> bool) -> Vec<Entry> {
        self.entries.extract_if(.., |entry| is_wanted(entry)).collect()
    }

    pub fn note_declined(&mut self, entry: &Entry) {
        self.declined.push((entry.wish.clone(), entry.is_asked));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_merged_and_bounded_and_keeps_the_first() {
        let mut queue = Queue::default();
        let port = |port| Wish::Grant(Grant::HostPort(port));
        for round in 0..3 {
            let joined = (1..1000).filter(|number| queue.join(port(*number), false).is_ok());
            assert_eq!(joined.count(), MAX_UNASKED, "{round}");
        }
        assert!(queue.join(port(5000), true).is_ok());
        assert_eq!((queue.entries.len(), &queue.entries[0].wish), (MAX_UNASKED + 1, &port(1)));
    }
}
