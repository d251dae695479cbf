//! Takes requests, words their answers, and carries out what the user decides.

use super::proposed::{ProposalError, Proposed};
use super::queue::{Entry, Queue};
use super::{browser, cards};
use crate::Result;
use crate::grants::{self, covers};
use crate::supervisor::closing::Rank;
use crate::supervisor::grants::{LiveGrants, Trust};
use crate::supervisor::report::Reporter;
use jail_resolve::Specs;
use jail_resolve::trace::trace;
use jail_spec::asking::{Answer, Grant, MAX_PROPOSED_BYTES, Wish};
use jail_spec::paths::lexical;
use jail_spec::text::printable;
use jail_spec::write_rules::Area;
use jail_spec::{Decision, Event, Failure, Kind, Notice, Remedy};
use jail_state::remedies::{allow_command, grant_for, saving_line};
use jail_terminal::{Card, Choice};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A build that is refused ten hosts rings once.
const RING_INTERVAL: Duration = Duration::from_secs(5);
const MAX_REASON_CHARACTERS: usize = 500;

/// What the session has to do for the approvals.
pub enum Effect {
    Answer(u64, Answer),
    Ring { text: String, is_asked: bool },
    Grant(Grant),
}

pub struct Approvals<'a> {
    specs: Specs<'a>,
    /// Without a terminal of its own, only commands outside can answer.
    has_dialog: bool,
    queue: Queue,
    proposed: Proposed<'a>,
    last_ring: Option<Instant>,
    /// The ports whose server the user has been told of.
    offered: BTreeSet<u16>,
    effects: Vec<Effect>,
}

impl<'a> Approvals<'a> {
    pub fn new(specs: Specs<'a>, has_dialog: bool, run_id: &str) -> Self {
        Approvals {
            specs,
            has_dialog,
            queue: Queue::default(),
            proposed: Proposed::new(specs.host, run_id),
            last_ring: None,
            offered: BTreeSet::new(),
            effects: Vec::new(),
        }
    }

    pub fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    pub fn is_waiting(&self) -> bool {
        !self.queue.entries.is_empty()
    }

    pub fn note_refusal(&mut self, event: &Event, grants: &LiveGrants<'_>) {
        let grant =
            event.remedy.as_ref().and_then(grant_for).filter(|_| event.decision == Decision::Deny);
        // The refusal may have crossed a grant on its way here.
        let is_open =
            |grant: &Grant| matches!(grant, Grant::Write(_)) || !grants.is_in_force(grant);
        if let Some(grant) = grant.filter(is_open) {
            self.offer(grant, format!("It was refused: {}.", printable(&event.rule)));
        }
    }

    fn offer(&mut self, grant: Grant, cause: String) {
        // The log and the summary still have a refusal that finds no place here.
        let Ok(entry) = self.queue.join(Wish::Grant(grant), false) else { return };
        entry.cause.get_or_insert(cause);
        let is_too_soon = self.last_ring.is_some_and(|last| last.elapsed() < RING_INTERVAL);
        if !entry.has_rung && !is_too_soon {
            (entry.has_rung, self.last_ring) = (true, Some(Instant::now()));
            self.effects.push(Effect::Ring {
                text: cards::title(&entry.wish, self.specs),
                is_asked: false,
            });
        }
    }

    /// Offers to publish each of these ports, and withdraws the offer for a server that has ended.
    pub fn note_servers(
        &mut self,
        ports: &BTreeSet<u16>,
        grants: &LiveGrants<'_>,
        reporter: &mut Reporter,
    ) {
        self.queue.take_where(|entry| {
            matches!(entry.wish, Wish::Grant(Grant::Publish(port)) if !entry.is_asked && !ports.contains(&port))
        });
        for &port in ports {
            let grant = Grant::Publish(port);
            if grants.is_in_force(&grant) || grants.check_blind(&grant).is_err() {
                continue;
            }
            if self.offered.insert(port) {
                let text = format!("a server listens on port {port}");
                let event = Event::allow(Kind::Run, &text, "only the jail can reach it");
                reporter.write_to_log(&event.with_remedy(Some(Remedy::Publish(port))));
                if !self.has_dialog {
                    let command = allow_command(&grant, &self.specs.host.folder);
                    let notice = Notice::new(format!("{text}, and only the jail can reach it"));
                    reporter.notice_during_run(
                        &notice.with_remedy(format!("to publish it: {command}")),
                    );
                }
            }
            self.offer(
                grant,
                "A server has started inside, and only the jail can reach it.".into(),
            );
        }
    }

    /// Takes `jail ask`'s request. `asker` gets its answer at once, unless it `waits`.
    pub fn ask(
        &mut self,
        (asker, waits): (u64, bool),
        wish: Wish,
        reason: Option<String>,
        grants: &LiveGrants<'_>,
        reporter: &mut Reporter,
    ) {
        let wish = self.normalise(wish, &grants.trust());
        let subject = format!("asking to {}", cards::title(&wish, self.specs));
        let joined = match self.answer_unasked(&wish, grants) {
            Ok(Some(answer)) => return self.effects.push(Effect::Answer(asker, answer)),
            Ok(None) => self.enqueue(wish, reason, &subject, reporter),
            Err(failure) => Err(failure),
        };
        let answer = match joined {
            Ok(at) if waits => return self.queue.entries[at].askers.push(asker),
            Ok(at) => self.pending(&self.queue.entries[at].wish),
            Err(failure) => {
                let text = failure.to_text().replace('\n', "; ");
                reporter.record(&Event::deny(Kind::Network, subject, text));
                refused(&failure)
            }
        };
        self.effects.push(Effect::Answer(asker, answer));
    }

    /// The command's own `jail` made these paths absolute, but any program can send a request.
    fn normalise(&self, wish: Wish, trust: &Trust) -> Wish {
        let absolute = |path: PathBuf| lexical(&Path::new("/").join(path));
        // A link of the user's own is followed, so that the dialog shows where the grant leads.
        let follow = |path: PathBuf| match trace(&absolute(path.clone())) {
            Ok(found) if found.link_within(&trust.hostile).is_none() => found.end,
            _ => absolute(path),
        };
        match wish {
            Wish::Grant(Grant::Read(path)) => Wish::Grant(Grant::Read(follow(path))),
            Wish::Grant(Grant::Write(path)) => Wish::Grant(Grant::Write(follow(path))),
            Wish::Grant(Grant::Host(rule)) => {
                let rule = jail_spec::network::HostRule { port: rule.port.or(Some(443)), ..rule };
                let is_private = self.queue.has(Grant::Private(rule.clone()));
                Wish::Grant(if is_private { Grant::Private(rule) } else { Grant::Host(rule) })
            }
            Wish::File(path, bytes) => Wish::File(absolute(path), bytes),
            other => other,
        }
    }

    /// The answer, if the user isn't needed for it. It tells the command nothing of the host's files.
    fn answer_unasked(&self, wish: &Wish, grants: &LiveGrants<'_>) -> Result<Option<Answer>> {
        match wish {
            Wish::Grant(grant) => {
                grants.check_blind(grant)?;
                let is_open = grants.is_in_force(grant) && !self.queue.has(grant.clone());
                Ok(is_open.then(|| Answer::Granted(format!("allowed: {grant}"))))
            }
            Wish::Url(url) => Ok(browser::check(self.specs, url).map(|_| None)?),
            Wish::File(path, bytes) => {
                let rules = grants.rules();
                if rules.root_of(path).is_none_or(|root| root.area != Area::Work) {
                    return Err(ProposalError::Outside(path.clone()).into());
                }
                // The answer would tell whether a guess at a masked file's content is right.
                if rules.is_sealed(path) || bytes.len() > MAX_PROPOSED_BYTES {
                    return Err(ProposalError::Sealed(path.clone()).into());
                }
                if !grants.is_protected(path) && rules.vetting_rule(path).is_none() {
                    return Ok(Some(Answer::Unprotected));
                }
                Proposed::current(path)?;
                Ok(Proposed::is_in_place(path, bytes).then(|| installed(path)))
            }
        }
    }

    /// Returns the entry's place in the queue.
    fn enqueue(
        &mut self,
        wish: Wish,
        reason: Option<String>,
        subject: &str,
        reporter: &mut Reporter,
    ) -> Result<usize> {
        if let Wish::File(path, bytes) = &wish {
            let is_older = |entry: &Entry| matches!(&entry.wish, Wish::File(old, content) if old == path && content != bytes);
            let older = self.queue.take_where(is_older);
            self.answer_all(
                older,
                &Answer::Refused("a newer proposal has replaced this one".into()),
            );
        }
        let was_asked = self.queue.entries.iter().any(|entry| entry.wish == wish && entry.is_asked);
        let entry = self
            .queue
            .join(wish, true)
            .map_err(|why| Failure { cause: why.to_string(), remedy: None })?;
        let id = entry.id;
        if !was_asked {
            entry.reason = reason.map(|text| text.chars().take(MAX_REASON_CHARACTERS).collect());
            let words = entry
                .reason
                .as_deref()
                .map_or("no reason given".into(), |it| format!("the agent says: {it}"));
            reporter.write_to_log(&Event::allow(Kind::Run, subject, words));
            entry.has_rung = true;
            self.effects
                .push(Effect::Ring { text: cards::title(&entry.wish, self.specs), is_asked: true });
            if let Wish::File(path, bytes) = &entry.wish
                && let Err(failure) = self.proposed.hold(path, bytes)
            {
                self.queue.take_where(|entry| entry.id == id);
                return Err(failure);
            }
        }
        Ok(self.queue.entries.iter().position(|entry| entry.id == id).unwrap_or_default())
    }

    fn pending(&self, wish: &Wish) -> Answer {
        let outside = match wish {
            // The path may have been followed on the host, so the command isn't told it.
            Wish::Grant(Grant::Read(_)) => "jail allow --read PATH".into(),
            Wish::Grant(Grant::Write(_)) => "jail allow --write PATH".into(),
            Wish::Grant(grant) => allow_command(grant, &self.specs.host.folder),
            Wish::File(..) | Wish::Url(_) => "jail review".into(),
        };
        let text = if self.has_dialog {
            format!(
                "waiting for the user, who answers after pressing {}",
                self.specs.policy.dialog_key()
            )
        } else {
            format!(
                "there is no terminal to ask on, so nothing is granted yet\nthe user can run, outside: {outside}"
            )
        };
        Answer::Pending { text, has_dialog: self.has_dialog }
    }

    pub fn note_abandoned(&mut self, asker: u64) {
        for entry in &mut self.queue.entries {
            entry.askers.retain(|waiting| *waiting != asker);
        }
        self.effects.push(Effect::Answer(asker, Answer::Refused(String::new())));
    }

    fn answer_all(&mut self, entries: Vec<Entry>, answer: &Answer) {
        let askers = entries.into_iter().flat_map(|entry| entry.askers);
        self.effects.extend(askers.map(|asker| Effect::Answer(asker, answer.clone())));
    }

    /// What the command has asked for comes first, since it waits.
    pub fn cards(&mut self, grants: &LiveGrants<'_>) -> Vec<Card> {
        self.queue.entries.sort_by_key(|entry| !entry.is_asked);
        self.queue.entries.iter_mut().map(|entry| cards::card(entry, self.specs, grants)).collect()
    }

    /// Carries out the user's key. An entry that has been replaced meanwhile has another id.
    pub fn decide(
        &mut self,
        id: u64,
        choice: Choice,
        grants: &LiveGrants<'_>,
        reporter: &mut Reporter,
    ) {
        let Some(entry) = self.queue.entries.iter().find(|entry| entry.id == id) else {
            let text = "that request was settled or replaced while you looked at it, so your key did nothing";
            return reporter.notice_during_run(&Notice::new(text));
        };
        let subject = cards::title(&entry.wish, self.specs);
        let done = match (&entry.wish, choice) {
            (Wish::File(path, _), Choice::Decline) => self.proposed.forget(path).map(|()| None),
            (_, Choice::Decline) => Ok(None),
            (Wish::Grant(grant), _) => match self.consent(grant, choice, grants) {
                // The askers hear of it once it is in force.
                Ok(()) => return self.effects.push(Effect::Grant(grant.clone())),
                Err(failure) => Err(failure),
            },
            (Wish::File(path, bytes), _) => self
                .proposed
                .install(path, bytes, entry.shown_against.as_ref())
                .map(|()| Some(installed(path))),
            (Wish::Url(url), _) => browser::open(grants.trust().programs(), url)
                .map(|()| Some(Answer::Granted("opened".into()))),
        };
        let entries = self.queue.take_where(|entry| entry.id == id);
        let answer = match done {
            Ok(Some(answer)) => {
                reporter.write_to_log(&Event::allow(Kind::Run, subject, "the user agreed"));
                answer
            }
            Ok(None) => {
                reporter.write_to_log(&Event::deny(Kind::Run, subject, "the user declined"));
                entries.iter().for_each(|entry| self.queue.note_declined(entry));
                Answer::Refused("the user has declined that".into())
            }
            Err(failure) => {
                reporter.warn(&Event::deny(Kind::Run, format!("can't {subject}"), &failure.cause));
                Answer::Refused("the user agreed, but it couldn't be done".into())
            }
        };
        self.answer_all(entries, &answer);
    }

    /// The relay offers no key for a risk. That is checked again here, as the files may have changed.
    fn consent(&self, grant: &Grant, choice: Choice, grants: &LiveGrants<'_>) -> Result<()> {
        if let Some(risk) = grants.check(grant)? {
            return Err(Failure {
                cause: format!("one key can't accept the risk `{risk}`"),
                remedy: None,
            });
        }
        if choice == Choice::Save { grants::save(self.specs.host, grant) } else { Ok(()) }
    }

    /// A grant has come into force or has failed, whoever made it.
    pub fn note_outcome(&mut self, made: &Grant, result: &Result<()>) {
        let is_settled = |entry: &Entry| match &entry.wish {
            Wish::Grant(wanted) => wanted == made || result.is_ok() && covers(made, wanted),
            _ => false,
        };
        let entries = self.queue.take_where(is_settled);
        let answer = match result {
            Ok(()) => Answer::Granted(format!("allowed: {made}")),
            Err(failure) => refused(failure),
        };
        self.answer_all(entries, &answer);
    }

    /// Answers the proposals that `jail review` has settled from outside.
    pub fn follow_review(&mut self) {
        let proposed = &self.proposed;
        let is_settled = |entry: &Entry| matches!(&entry.wish, Wish::File(path, bytes) if !proposed.is_held(path, bytes));
        for entry in self.queue.take_where(is_settled) {
            let answer = match &entry.wish {
                Wish::File(path, bytes) if Proposed::is_in_place(path, bytes) => installed(path),
                _ => Answer::Refused("the user has dropped the proposal".into()),
            };
            self.answer_all(vec![entry], &answer);
        }
    }

    /// Tells the user of what the command asked for in vain.
    pub fn finish(mut self, grants: &LiveGrants<'_>, reporter: &mut Reporter) {
        self.follow_review();
        let mut files = Vec::new();
        for entry in self.queue.entries.iter().filter(|entry| entry.is_asked) {
            match &entry.wish {
                Wish::File(path, _) => files.push(path),
                // One with a cause is among the refusals already.
                Wish::Grant(grant) if entry.cause.is_none() => {
                    let text =
                        format!("the agent asked to {}", cards::title(&entry.wish, self.specs));
                    let remedy = saving_line(grant, &self.specs.host.folder, grants.risk(grant));
                    reporter.at_exit(Rank::Refusal, Notice::new(text).with_remedy(remedy));
                }
                _ => {}
            }
        }
        if !files.is_empty() {
            let text = format!(
                "the agent proposes new content for protected files: {}",
                reporter.names(files)
            );
            reporter.at_exit(
                Rank::WorthALook,
                Notice::new(text).with_remedy("see it, and accept or drop it: jail review"),
            );
        }
    }
}

fn installed(path: &Path) -> Answer {
    Answer::Granted(format!("installed {}", printable(path)))
}

fn refused(failure: &Failure) -> Answer {
    Answer::Refused(failure.to_text())
}
