//! The supervisor's part in git's writes to protected files: it passes the gate's questions to the
//! historian, keeps what is held, and tells the user at exit.

use super::closing::Rank;
use super::report::Reporter;
use crate::output::say;
use jail_history::{Historian, HistorianSpec};
use jail_spec::text::printable;
use jail_spec::versions::{HoldReason, Settled, StagedChange};
use jail_spec::{Event, Failure, Kind, Notice};
use jail_state::versions::{Proposals, Source, digest_of};
use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

/// A repository that kills the historian this often has every later change held.
const MAX_STARTS: usize = 3;
const MAX_HELD_FILES: usize = 5_000;
const MAX_HELD_BYTES: usize = 128 << 20;

pub struct StagedChanges {
    spec: HistorianSpec,
    proposals: Proposals,
    run_id: String,
    historian: Option<Historian>,
    starts: usize,
    /// The digest of what the file held when the gate last asked. The gate asks one thing at a time.
    replaced: Option<String>,
    installed: BTreeSet<PathBuf>,
    held: BTreeSet<PathBuf>,
    /// The vetted files whose refused content is held. Git has no part in these.
    refused: BTreeSet<PathBuf>,
    overtaken: BTreeSet<PathBuf>,
    held_bytes: usize,
    /// The first thing that went wrong.
    failure: Option<Failure>,
}

impl StagedChanges {
    pub fn new(spec: HistorianSpec, proposals: Proposals, run_id: &str) -> Self {
        StagedChanges {
            spec,
            proposals,
            run_id: run_id.into(),
            historian: None,
            starts: 0,
            replaced: None,
            installed: BTreeSet::new(),
            held: BTreeSet::new(),
            refused: BTreeSet::new(),
            overtaken: BTreeSet::new(),
            held_bytes: 0,
            failure: None,
        }
    }

    /// If no historian takes the question, `gate` is closed, and the gate holds the change.
    pub fn ask_historian(&mut self, change: StagedChange, gate: Option<OwnedFd>) {
        let Some(gate) = gate else { return };
        // A file that can't be read gets no mark, so it would be held if git brought it back.
        let current = jail_sys::content::read(&change.path).ok();
        let users = current.filter(|_| self.spec.rules.is_protected(&change.path));
        self.replaced = users.map(|content| digest_of(&change.path, &content));
        loop {
            let asked = self.historian.as_ref().map(|it| it.judge(change.clone(), gate.as_fd()));
            if matches!(asked, Some(Ok(()))) || self.starts == MAX_STARTS {
                return;
            }
            self.starts += 1;
            match Historian::spawn(&self.spec) {
                Ok(historian) => self.historian = Some(historian),
                Err(error) => self.note(Err(error)),
            }
        }
    }

    pub fn settled(&mut self, settled: Settled, reporter: &mut Reporter) {
        match settled {
            Settled::Unchanged(path) => self.release(&path, reporter),
            Settled::Installed(path) => {
                let reason = "git changed it to a version that you already had";
                reporter.write_to_log(&Event::allow(Kind::File, printable(&path), reason));
                if let Some(digest) = self.replaced.take() {
                    self.note(self.spec.marks.mark_as_the_users(&digest));
                }
                self.release(&path, reporter);
                self.installed.insert(path);
            }
            Settled::Held(change, reason) => self.hold(change, reason, reporter),
        }
    }

    /// Git has put something else at `path`. What was held may be the only copy of a merge with the
    /// user's own edit, as after `git rebase --autostash`, so it is set aside and not removed.
    fn release(&mut self, path: &Path, reporter: &mut Reporter) {
        self.held.remove(path);
        self.refused.remove(path);
        match self.proposals.set_held_aside(path) {
            Ok(Some(copy)) => {
                let rule = format!(
                    "git has moved on from its held change, which is in {}",
                    printable(copy)
                );
                reporter.write_to_log(&Event::allow(Kind::File, printable(path), rule));
                self.overtaken.insert(path.to_owned());
            }
            other => self.note(other.map(drop)),
        }
    }

    fn hold(&mut self, change: StagedChange, reason: HoldReason, reporter: &mut Reporter) {
        let StagedChange { path, content, .. } = change;
        self.held_bytes += content.bytes().len();
        if self.held.len() + self.refused.len() >= MAX_HELD_FILES
            || self.held_bytes > MAX_HELD_BYTES
        {
            let rule = "it is protected, and this run has too many held changes to keep another";
            reporter.record(&Event::deny(Kind::File, printable(&path), rule));
            return;
        }
        if reason == HoldReason::NamesCode {
            // The gate has reported the refusal itself.
            self.note(self.proposals.set_held_aside(&path).map(drop));
            self.refused.insert(path.clone());
        } else {
            self.release(&path, reporter);
            let rule = format!("git's change is held for `jail review`: {reason}");
            reporter.write_to_log(&Event::deny(Kind::File, printable(&path), rule));
            self.held.insert(path.clone());
        }
        let added = self.proposals.add(&path, &self.run_id, Source::Held(reason), Some(content));
        self.note(added.map(drop));
    }

    fn note(&mut self, result: Result<(), impl Into<Failure>>) {
        if let Err(error) = result {
            self.failure.get_or_insert(error.into());
        }
    }

    /// Tells the user, and returns the paths whose change is held.
    pub fn finish(self, reporter: &mut Reporter) -> BTreeSet<PathBuf> {
        if !self.installed.is_empty() {
            let names = reporter.names(&self.installed);
            reporter.at_exit(
                Rank::WorthALook,
                Notice::new(format!(
                    "git changed protected files to versions that you already had: {names}"
                )),
            );
        }
        let overtaken = Vec::from_iter(self.overtaken.difference(&self.held));
        if !overtaken.is_empty() {
            let text =
                format!("git moved on from changes that were held: {}", reporter.names(overtaken));
            reporter.at_exit(
                Rank::Held,
                Notice::new(text).with_remedy("`jail log` says where the copies are"),
            );
        }
        if !self.refused.is_empty() {
            let text = format!("held what was refused for: {}", reporter.names(&self.refused));
            let notice =
                Notice::new(text).with_remedy("see it, and accept or drop it: jail review");
            reporter.at_exit(Rank::Held, notice);
        }
        if !self.held.is_empty() {
            // This is said even with `--quiet`, because the next `git commit -a` would record a revert.
            let names = reporter.names(&self.held);
            let text = format!(
                "held git's changes to protected files, so each now differs from the commit: {names}"
            );
            reporter.at_exit(
                Rank::Held,
                Notice::weakening(text)
                    .with_remedy("see and accept them before you commit: jail review"),
            );
        }
        if let Some(failure) = self.failure {
            say(format!("`jail review` may lack one of git's changes: {}", failure.to_text()));
        }
        self.held
    }
}
