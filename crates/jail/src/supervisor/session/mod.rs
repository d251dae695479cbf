//! The supervisor's loop while the command runs.

use super::approvals::Approvals;
use super::attempts::Attempts;
use super::baselines::Baselines;
use super::closing::Rank;
use super::drain::Drain;
use super::egress::Egress;
use super::error::Error;
use super::grants::LiveGrants;
use super::report::Reporter;
use super::signals::Signals;
use super::staged_changes::StagedChanges;
use super::terminal::{OwnTerminal, Pastes};
use crate::Result;
use jail_launcher::{Init, OvermountWatcher, standby};
use jail_policy::DialogKey;
use jail_spec::messages::{EgressReport, InitReport};
use jail_spec::{Event, Kind, Notice, Rule};
use jail_sys::wait_until_readable;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

mod asking;

/// Closing an inotify descriptor takes longer than a whole launch, so a shorter run never opens one.
const FIRST_CHECK: Duration = Duration::from_millis(20);
/// How long init gets to explain why the egress process has gone.
const WAIT_FOR_INIT: Duration = Duration::from_millis(100);

pub struct Session<'a, 'b> {
    pub init: &'a Init,
    pub egress: &'a Egress,
    pub signals: Signals,
    /// The command's own terminal, if it has one.
    pub terminal: Option<OwnTerminal>,
    pub dialog_key: DialogKey,
    /// Where `jail allow` connects.
    pub control: UnixListener,
    pub support_dir: OwnedFd,
    pub grants: LiveGrants<'b>,
    pub approvals: Approvals<'b>,
    pub attempts: Attempts<'b>,
    pub pastes: Pastes<'b>,
    pub overmounts: Option<OvermountWatcher>,
    pub baselines: &'a mut Baselines<'b>,
    pub staged: &'a mut StagedChanges,
    pub reporter: &'a mut Reporter,
    /// `limits.time`, in seconds.
    pub time_limit: Option<&'a Rule<u64>>,
    /// Whether the relay has been told that a request waits.
    pub is_waiting: bool,
}

/// How the command has ended.
pub struct Ending {
    pub status: u8,
    /// Ctrl-C or Ctrl-\ has ended it on its own terminal, so the rest of the job has yet to get this signal.
    pub interrupt: Option<i32>,
}

impl Session<'_, '_> {
    /// An error says why the run was ended. `chore` is done about once a second.
    #[tracing::instrument(name = "session", level = "debug", skip_all)]
    pub fn run(mut self, chore: impl FnMut()) -> Result<Ending> {
        let time_limit =
            self.time_limit.map(|limit| Instant::now() + Duration::from_secs(limit.value));
        let ended = self.until_command_ends(chore);
        let interrupt = self.close_terminal(ended.as_ref().ok().copied());
        self.approvals.finish(&self.grants, self.reporter);
        let ending = Ending { status: ended?, interrupt: interrupt? };
        // The watcher holds the jail's namespaces, which can't be freed until it lets go.
        self.overmounts = None;
        Drain { egress: self.egress, signals: &self.signals, reporter: self.reporter, time_limit }
            .run()?;
        Ok(ending)
    }

    fn until_command_ends(&mut self, mut chore: impl FnMut()) -> Result {
        let start = Instant::now();
        let mut deadline = self.time_limit.map(|limit| start + Duration::from_secs(limit.value));
        let (mut next_check, mut is_first_check) = (start + FIRST_CHECK, true);
        loop {
            let until = deadline.map_or(next_check, |deadline| deadline.min(next_check));
            let has_reports = self.terminal.as_ref().is_some_and(OwnTerminal::has_early_reports);
            let timeout = if self.signals.is_due_to_stop() || has_reports {
                Duration::ZERO
            } else {
                until.saturating_duration_since(Instant::now())
            };
            let sources = [
                Some(self.init.channel.as_fd()),
                Some(self.egress.as_fd()),
                Some(self.signals.as_fd()),
                Some(self.control.as_fd()),
                self.terminal.as_ref().map(AsFd::as_fd),
                self.overmounts.as_ref().and_then(OvermountWatcher::inotify),
            ];
            let [from_init, from_egress, _, from_user, _, from_inotify] =
                wait_until_readable(sources, Some(timeout)).map_err(Error::at("wait"))?;

            // This comes first, because a paste has to be known before the command asks for it.
            self.receive_from_relay()?;
            if from_init && let Some(status) = self.receive_from_init()? {
                return Ok(status);
            }
            if from_egress {
                match self.egress.receive() {
                    Ok(report) => self.note_egress_report(report)?,
                    // The egress process also ends when init does, and then init's word counts.
                    Err(failure) => return self.last_word_of_init()?.ok_or(failure),
                }
            }
            self.signals.pass_on(self.init, self.terminal.as_mut())?;
            if from_user {
                self.accept_grant()?;
            }

            let now = Instant::now();
            if now >= next_check || from_inotify {
                self.check_overmounts(std::mem::take(&mut is_first_check))?;
                self.look_around()?;
                chore();
                next_check = now + OvermountWatcher::INTERVAL;
            }
            self.carry_out_approvals()?;
            if deadline.take_if(|deadline| now >= *deadline).is_some() {
                self.end_for_time();
            }
            // A report that is still unread may say that the command runs again.
            if self.signals.is_due_to_stop() && !from_init {
                let time_left = deadline.map(|deadline| deadline.saturating_duration_since(now));
                let standby = standby::spawn(self.init, self.overmounts.as_ref(), time_left)?;
                self.signals.stop(standby, self.init, self.terminal.as_mut())?;
                self.check_overmounts(false)?;
            }
        }
    }

    /// Returns the command's status once it has ended.
    fn receive_from_init(&mut self) -> Result<Option<u8>> {
        let (report, fd) = self.init.receive()?;
        match report {
            InitReport::Exited { status, signal } => {
                if signal == Some(libc::SIGSYS) {
                    let text = "the command was killed for a system call of another architecture";
                    let remedy = "32-bit programs can't run in the jail";
                    self.reporter.at_exit(Rank::Held, Notice::new(text).with_remedy(remedy));
                }
                return Ok(Some(status));
            }
            InitReport::NotExecuted(failure) => crate::output::say_failure(&failure),
            InitReport::Event(event) => self.note_event(&event),
            InitReport::Attempt(attempt) => {
                if let Some(event) = self.attempts.judge(attempt) {
                    self.note_event(&event);
                }
            }
            InitReport::Staged(change) => self.staged.ask_historian(change, fd),
            InitReport::Settled(settled) => self.staged.settled(settled, self.reporter),
            InitReport::Stopped(signal) => {
                self.signals.note_stopped(signal, self.init, self.terminal.as_mut())?
            }
            InitReport::Continued => {
                self.signals.note_continued();
                // Take the byte that was meant for a standby, or it would wake the next one at once.
                let _ = rustix::io::read(&self.init.woken, &mut [0]);
            }
            InitReport::Signalled => self.signals.note_dealt_with(),
            InitReport::Granted(result) => self.grants.answered_by_gate(result),
            InitReport::Alive
            | InitReport::NamespacesNotPermitted(_)
            | InitReport::Handle(_)
            | InitReport::Ready
            | InitReport::Failed(_) => return Err(Error::OutOfTurn("the jail's init").into()),
        }
        Ok(None)
    }

    fn last_word_of_init(&mut self) -> Result<Option<u8>> {
        let source = [Some(self.init.channel.as_fd())];
        while wait_until_readable(source, Some(WAIT_FOR_INIT)).map_err(Error::at("wait"))? == [true]
        {
            if let Some(status) = self.receive_from_init()? {
                return Ok(Some(status));
            }
        }
        Ok(None)
    }

    fn note_egress_report(&mut self, report: EgressReport) -> Result<()> {
        match report {
            EgressReport::Event(event) => self.note_event(&event),
            EgressReport::Asked(asker, request) => self.serve_request(asker, request)?,
            EgressReport::Abandoned(asker) => self.approvals.note_abandoned(asker),
            EgressReport::Granted => self.grants.confirmed_by_egress(),
            // The egress process can see init's end before the supervisor does.
            EgressReport::Uploading { .. } | EgressReport::Drained => {}
            EgressReport::UploadFailed(target) => {
                super::drain::report_failed(self.reporter, &target)
            }
            EgressReport::Prepared(_) | EgressReport::Ready | EgressReport::Failed(_) => {
                return Err(Error::OutOfTurn("the egress process").into());
            }
        }
        Ok(())
    }

    fn check_overmounts(&mut self, is_first_check: bool) -> Result<()> {
        let Some(watcher) = &mut self.overmounts else { return Ok(()) };
        if is_first_check && let Err(error) = watcher.start_inotify() {
            let text = format!(
                "can't watch the masked files ({error}), so one that you save shows for up to a second"
            );
            let remedy = "raise fs.inotify.max_user_instances and fs.inotify.max_user_watches";
            self.reporter.notice_during_run(&Notice::weakening(text).with_remedy(remedy));
        }
        if let Some(warning) = watcher.take_warning() {
            self.reporter.notice_during_run(&warning);
        }
        Ok(watcher.restore()?)
    }

    /// Asks the command to end. Init kills it if it doesn't.
    fn end_for_time(&mut self) {
        self.signals.send(self.init, libc::SIGTERM);
        self.signals.send(self.init, libc::SIGCONT);
        if let Some(limit) = self.time_limit {
            self.reporter.warn(&Event::deny(
                Kind::Run,
                "the run is past limits.time",
                &limit.origin,
            ));
        }
    }
}
