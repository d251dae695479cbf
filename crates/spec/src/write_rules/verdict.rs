//! What the rules say of one path, and how the strictest of several findings wins.

use super::groups::Groups;
use super::pattern::{Name, Reach};

/// Why a change is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Objection {
    pub reason: String,
    /// Whether `unprotect` or `jail allow --write` would lift it.
    pub liftable: bool,
}

/// What stands in the way of changing a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Free,
    /// Free, but as a folder it may hold protected names, so look before moving it.
    Encloses,
    /// The way to a protected name: it may be a real folder, but can't be moved or become a link.
    Leads(Objection),
    /// It can't be moved, removed or replaced.
    Pinned(Objection),
    Protected(Objection),
}

/// Keeps the strictest verdict seen so far.
pub(super) struct Ruling {
    pub lifted: bool,
    pub verdict: Verdict,
}

impl Ruling {
    pub fn note_groups(&mut self, groups: &Groups, path: &[Name<'_>]) {
        let Some(first) = path.first() else { return self.raise(Verdict::Encloses) };
        for (pattern, reason) in groups.near(first) {
            self.note(pattern.reach(path), reason, true);
        }
    }

    pub fn note(&mut self, reach: Reach, reason: &str, liftable: bool) {
        let objection = || Objection { reason: reason.to_owned(), liftable };
        match reach {
            _ if liftable && self.lifted => {}
            Reach::Apart => {}
            Reach::Above => self.raise(Verdict::Encloses),
            Reach::Leads => self.raise(Verdict::Leads(objection())),
            Reach::Matches => self.raise(Verdict::Protected(objection())),
        }
    }

    pub fn pin(&mut self, reason: &str) {
        self.raise(Verdict::Pinned(Objection { reason: reason.to_owned(), liftable: false }));
    }

    fn raise(&mut self, verdict: Verdict) {
        let rank = |verdict: &Verdict| match verdict {
            Verdict::Free => (0, false),
            Verdict::Encloses => (1, false),
            Verdict::Leads(objection) => (2, !objection.liftable),
            Verdict::Pinned(objection) => (3, !objection.liftable),
            Verdict::Protected(objection) => (4, !objection.liftable),
        };
        if rank(&verdict) > rank(&self.verdict) {
            self.verdict = verdict;
        }
    }
}
