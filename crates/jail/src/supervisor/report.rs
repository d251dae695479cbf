//! Tells the log and the user what happens during a run.

use super::account;
use super::closing::{self, Rank};
use super::outcome::{EXIT_SOMETHING_REFUSED, Outcome};
use crate::Result;
use crate::arguments::Launch;
use crate::grants::risk_of_remedy;
use crate::output::{say, say_unless_stalled};
use jail_policy::Policy;
use jail_resolve::{HostPaths, Specs};
use jail_spec::asking::Grant;
use jail_spec::network::{Endpoint, HostRule};
use jail_spec::text::{printable, shell_word};
use jail_spec::write_rules::{Pattern, names};
use jail_spec::{Decision, EXIT_REFUSED, Event, Kind, Notice};
use jail_state::remedies::remedy_line;
use jail_state::runs::Run;
use jail_state::{Launched, Log, Summary};
use jail_sys::files::FileError;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

const MAX_NAMED: usize = 8;

pub struct Reporter {
    log: Log,
    summary: Summary,
    folder: PathBuf,
    /// Hosts without which the agent hangs in silence. Each is named once, as soon as it is refused.
    api_hosts: Vec<HostRule>,
    /// Refusals that an agent provokes by itself, which only the log gets.
    needless: Vec<String>,
    /// The same, for requests that it makes once at start-up and may later need in earnest.
    needless_once: Vec<String>,
    /// The names of files that tools try to make in passing.
    probes: Vec<Pattern>,
    /// What the exit summary has to say, beside the events.
    closing: Vec<(Rank, Notice)>,
    is_quiet: bool,
    is_learning: bool,
    fails_on_refusal: bool,
    log_has_failed: bool,
}

impl Reporter {
    pub fn new(launch: &Launch, host: &HostPaths, policy: &Policy, run: &Run) -> Result<Self> {
        let log = Log::create(&run.log(), run.id(), account::open_sinks(policy)?)
            .map_err(FileError::at("create", &run.log()))?;
        let mut api_hosts = Vec::new();
        for host in policy.builtin(|builtin| &builtin.api_hosts) {
            api_hosts.push(host.parse()?);
        }
        let agents = || policy.builtin(|builtin| &builtin.agent);
        Ok(Reporter {
            log,
            summary: Summary::new(&host.folder),
            folder: host.folder.clone(),
            api_hosts,
            needless: agents().flat_map(|agent| agent.needless.clone()).collect(),
            needless_once: agents().flat_map(|agent| agent.needless_once.clone()).collect(),
            probes: policy.builtin(|builtin| &builtin.probes).cloned().collect(),
            closing: Vec::new(),
            is_quiet: launch.quiet,
            is_learning: launch.learn,
            fails_on_refusal: launch.fail_on_refusal,
            log_has_failed: false,
        })
    }

    pub fn is_quiet(&self) -> bool {
        self.is_quiet
    }

    pub fn notice(&self, notice: &Notice) {
        if notice.is_weakening || !self.is_quiet {
            say(notice);
        }
    }

    pub fn at_exit(&mut self, rank: Rank, notice: Notice) {
        self.closing.push((rank, notice));
    }

    /// The log's lines that the command may read.
    pub fn refusals(&self) -> &[u8] {
        self.log.refusals()
    }

    pub fn granted(&mut self, grant: &Grant) {
        self.record(&Event::allow(Kind::Run, grant, crate::grants::origin()));
        // `--learn` proposes what would have worked with no live grant.
        if !self.is_learning {
            self.summary.forget(|wanted| crate::grants::covers(grant, wanted));
        }
    }

    /// The same as `notice`, while the command may have stopped the terminal's output.
    pub fn notice_during_run(&self, notice: &Notice) {
        if notice.is_weakening || !self.is_quiet {
            say_unless_stalled(notice);
        }
    }

    pub fn started(&mut self, program: &OsStr, launched: &Launched) {
        let target = format!("start {}", shell_word(program));
        let first = Event::allow(Kind::Run, target, format!("{} mode", launched.mode));
        let logged = self.log.start(&first, launched);
        self.check_log(logged);
    }

    /// Records an event that the user must hear of now.
    pub fn warn(&mut self, event: &Event) {
        self.record(event);
        say_unless_stalled(format!("{} ({})", event.target, event.rule));
    }

    /// Tells whether the user would want to know of it.
    pub fn record(&mut self, event: &Event) -> bool {
        self.write_to_log(event);
        let matters = !self.is_needless(event);
        if matters {
            self.summary.record(event);
        }
        if event.decision == Decision::Deny {
            self.warn_if_api_host(event);
        }
        matters
    }

    fn is_needless(&mut self, event: &Event) -> bool {
        if event.kind == Kind::File {
            let name = names(Path::new(&event.target).file_name().unwrap_or_default().as_ref());
            return self.probes.iter().any(|probe| probe.matches(&name));
        }
        let matches = |start: &String| event.target.starts_with(start);
        let is_first = self.needless_once.extract_if(.., |start| matches(start)).count() > 0;
        is_first || self.needless.iter().any(matches)
    }

    fn warn_if_api_host(&mut self, event: &Event) {
        let Ok(target) = Endpoint::parse(&event.target, 443) else { return };
        let Some(at) = self.api_hosts.iter().position(|host| host.matches(&target)) else { return };
        self.api_hosts.remove(at);
        let rule = printable(&event.rule);
        let mut notice = Notice::new(format!("refused {target}, the agent's own API host: {rule}"));
        if let Some(remedy) = &event.remedy {
            notice.remedy = Some(remedy_line(remedy, &self.folder, false));
        }
        say_unless_stalled(notice);
    }

    /// Records an event that the summary leaves out.
    pub fn write_to_log(&mut self, event: &Event) {
        let (target, rule) = (&event.target, &event.rule);
        tracing::debug!("{:?} {} ({})", event.decision, printable(target), printable(rule));
        let logged = self.log.record(event);
        self.check_log(logged);
    }

    fn check_log(&mut self, result: std::io::Result<()>) {
        if let Err(error) = result
            && !self.log_has_failed
        {
            self.log_has_failed = true;
            let notice = Notice::new(format!("can't write the log: {error}"));
            say_unless_stalled(
                notice.with_remedy("the jail still holds; `jail clean` frees space"),
            );
        }
    }

    /// A few paths in one line, as seen from where the user stands.
    pub fn names<'a>(&self, paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
        let name = |path: &PathBuf| printable(path.strip_prefix(&self.folder).unwrap_or(path));
        let mut paths = paths.into_iter();
        let mut names: Vec<String> = paths.by_ref().take(MAX_NAMED).map(name).collect();
        match paths.count() {
            0 => {}
            more => names.push(format!("and {more} more")),
        }
        names.join(", ")
    }

    pub fn quarantined(&mut self, paths: &[PathBuf], place: &Path) {
        if paths.is_empty() {
            return;
        }
        for path in paths {
            let reason = "it is protected, so it was quarantined";
            self.record(&Event::deny(Kind::File, printable(path), reason));
        }
        let notice = Notice::weakening(
            "protected files that appeared during the run were moved to quarantine",
        );
        self.at_exit(Rank::Held, notice.with_remedy(format!("they are in {}", printable(place))));
    }

    /// Says what the run did, and returns the status to exit with.
    pub fn finish(&mut self, specs: Specs<'_>, mut ended: Result, outcome: &mut Outcome) -> Result {
        outcome.refusals = self.summary.refused().map(Into::into).collect();
        if self.fails_on_refusal && ended == Ok(0) && !outcome.refusals.is_empty() {
            ended = Ok(EXIT_SOMETHING_REFUSED);
        }
        let mut messages = std::mem::take(&mut self.closing);
        messages.extend(self.summary.watched().map(|notice| (Rank::WorthALook, notice)));
        outcome.notices = messages.iter().map(|(_, notice)| printable(&notice.text)).collect();
        let refusals = self.summary.refusals(|it| risk_of_remedy(specs.host, specs.policy, it));
        messages.extend(refusals.into_iter().map(|notice| (Rank::Refusal, notice)));
        let (mut shown, mut rest) = (Vec::new(), Vec::new());
        for (rank, notice) in messages {
            let list = if notice.is_weakening || !self.is_quiet { &mut shown } else { &mut rest };
            list.push((rank, notice));
        }
        let (lines, cut) = closing::fit(shown);
        for (_, notice) in cut.into_iter().chain(rest).filter(|(rank, _)| *rank != Rank::Refusal) {
            let remedy = notice.remedy.unwrap_or("left out of the exit summary".into());
            self.write_to_log(&Event::allow(Kind::Run, notice.text, remedy));
        }
        let last = match &ended {
            Ok(status) => Event::allow(Kind::Run, format!("exit {status}"), "the command ended"),
            Err(failure) => {
                Event::deny(Kind::Run, format!("exit {EXIT_REFUSED}"), failure.to_text())
            }
        };
        let logged = self.log.finish(&last);
        self.check_log(logged);
        lines.into_iter().for_each(say);
        if self.is_learning {
            super::learn::propose(&self.summary.remedies());
        }
        ended
    }
}
