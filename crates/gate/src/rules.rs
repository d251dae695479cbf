//! Holds a change against the protected names, and reports each refusal.

use crate::paths::{Entry, Place, search};
use crate::reply::{Outcome, Stop};
use crate::reporter::Reporter;
use jail_spec::git_config::GitKey;
use jail_spec::text::printable;
use jail_spec::write_rules::{Area, Objection, Root, Selector, Verdict, WriteRules};
use jail_spec::{AddedRoot, Event, Kind, Remedy, Rule};
use rustix::fs::FileType;
use std::cell::RefCell;
use std::fmt::Display;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// A new file, made at this name.
    Create(FileType),
    /// An existing file, renamed or linked to this name.
    Arrive(FileType),
    /// Renamed, or linked, from this name.
    Leave(FileType),
    Remove(FileType),
    Write,
    Metadata,
}

pub struct Rules {
    spec: WriteRules,
    /// The exposed roots, while they are treated as scratch.
    exposed: Vec<usize>,
    /// One call asks about the same path several times.
    last_verdict: RefCell<Option<(Place, Verdict)>>,
    pub reports_reads: bool,
    pub reporter: Arc<Reporter>,
}

impl Rules {
    pub fn new(mut spec: WriteRules, reports_reads: bool, reporter: Arc<Reporter>) -> Self {
        let mut exposed = Vec::new();
        for (index, root) in spec.roots.iter_mut().enumerate() {
            if root.area == Area::Exposed {
                root.area = Area::Scratch;
                exposed.push(index);
            }
        }
        Rules { spec, exposed, last_verdict: RefCell::default(), reports_reads, reporter }
    }

    pub fn exposed_roots(&self) -> &[usize] {
        &self.exposed
    }

    /// Puts the exposed roots under git's rules, for the rest of the run.
    pub fn guard_exposed_roots(&mut self) {
        for root in std::mem::take(&mut self.exposed) {
            self.change().roots[root].area = Area::Exposed;
        }
    }

    pub fn spec(&self) -> &WriteRules {
        &self.spec
    }

    fn change(&mut self) -> &mut WriteRules {
        self.last_verdict.take();
        &mut self.spec
    }

    /// This and the next two are the only ways in which the rules are loosened during a run.
    pub fn add_root(&mut self, root: &AddedRoot) {
        self.change().add_root(&root.path, &root.rules);
    }

    pub fn unprotect(&mut self, rule: Rule<Selector>) {
        self.change().unprotect.push(rule);
    }

    pub fn allow_git_key(&mut self, key: GitKey) {
        self.change().git.granted_keys.push(key);
    }

    pub fn root(&self, place: &Place) -> &Root {
        &self.spec.roots[place.root]
    }

    pub fn area(&self, place: &Place) -> Area {
        self.root(place).area
    }

    pub fn verdict(&self, place: &Place) -> Verdict {
        let mut last = self.last_verdict.borrow_mut();
        match &*last {
            Some((known, verdict))
                if known.root == place.root && known.path.as_os_str() == place.path.as_os_str() =>
            {
                verdict.clone()
            }
            _ => last
                .insert((place.clone(), self.spec.judge(self.root(place), &place.path)))
                .1
                .clone(),
        }
    }

    pub fn check_name(&self, place: &Place, change: Change) -> Outcome<()> {
        use {Change::*, FileType::*};
        match (self.verdict(place), change) {
            (Verdict::Protected(why), _)
            | (Verdict::Pinned(why), Create(_) | Arrive(_) | Leave(_) | Remove(_))
            | (
                Verdict::Leads(why),
                Arrive(Directory | Symlink) | Leave(Directory | Symlink) | Create(Symlink),
            ) => Err(self.uphold(place, why)),
            _ => Ok(()),
        }
    }

    /// A folder carries its contents along, so none of them may be protected at either end.
    pub fn check_contents(&self, folder: &Entry, from: &Place, to: &Place) -> Outcome<()> {
        if self.spec.protect.is_empty() && self.spec.behind_links.is_empty() {
            return Ok(());
        }
        for place in [from, to] {
            if self.verdict(place) != Verdict::Encloses {
                continue;
            }
            search(folder, &mut |relative, kind| {
                let inner = place.join(relative);
                match self.verdict(&inner) {
                    Verdict::Protected(why) => Err(self.uphold(&inner, why)),
                    Verdict::Leads(why) if kind.is_symlink() => Err(self.uphold(&inner, why)),
                    verdict => Ok(verdict != Verdict::Free),
                }
            })?;
        }
        Ok(())
    }

    /// Refuses a change for a reason of the gate's own, which the user can lift.
    pub fn refuse(&self, place: &Place, reason: impl Display) -> Stop {
        self.uphold(place, Objection { reason: reason.to_string(), liftable: true })
    }

    /// Refuses a change for which lifting the path's protection is the wrong remedy.
    pub fn refuse_with(&self, path: &Path, reason: impl Display, remedy: Option<Remedy>) -> Stop {
        self.reporter.report(Event::deny(Kind::File, printable(path), reason).with_remedy(remedy));
        Stop::Refused
    }

    fn uphold(&self, place: &Place, why: Objection) -> Stop {
        let can_be_lifted = why.liftable && self.area(place) == Area::Work;
        let remedy =
            can_be_lifted.then(|| Remedy::Write(place.path.as_os_str().as_bytes().to_vec()));
        self.reporter.report(
            Event::deny(Kind::File, printable(&place.path), why.reason).with_remedy(remedy),
        );
        Stop::Refused
    }
}
