//! The launcher's loop while the command runs.

use super::egress::Egress;
use super::report::Reporter;
use crate::Result;
use crate::control::{self, Answer, Grant};
use jail_launcher::covers::Covers;
use jail_launcher::terminal::Terminal;
use jail_launcher::{Init, Order, Report};
use jail_policy::Policy;
use jail_resolve::Launch;
use jail_spec::text::{printable, shell_word};
use jail_spec::write_rules::{Area, Verdict};
use jail_spec::{Event, Kind};
use jail_sys::channel::Channel;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, WaitOptions, getpid, wait};
use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixListener;
use std::time::{Duration, Instant};

/// How long a run goes before its masks are watched, and how often they are checked regardless.
const FIRST_CHECK: Duration = Duration::from_millis(20);
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// How long the command has to end, once it is past `limits.time`.
pub const GRACE: Duration = Duration::from_secs(5);

pub struct Session<'a> {
    init: &'a Init,
    egress: &'a Egress,
    policy: &'a Policy,
    launch: &'a Launch,
    covers: Covers,
    control: UnixListener,
    reporter: &'a mut Reporter,
    signals: SignalFd,
    stopped_by: Option<i32>,
    /// Signals that init has yet to deal with. The launcher doesn't stop until it has, since `fg`
    /// would wipe init's own copy of Ctrl-Z, and init would then stop the command a second time.
    signals_on_the_way: usize,
    /// Askers who wait for the egress process, and for the gate, to confirm their grants.
    asking_egress: VecDeque<Channel>,
    asking_gate: VecDeque<Channel>,
}

fn wait_for(sources: &[BorrowedFd<'_>], timeout: Duration) -> Result<Vec<bool>> {
    let mut fds: Vec<PollFd<'_>> =
        sources.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    let timeout = Timespec::try_from(timeout)?;
    rustix::io::retry_on_intr(|| poll(&mut fds, Some(&timeout)))?;
    Ok(fds.iter().map(|fd| !fd.revents().is_empty()).collect())
}

impl<'a> Session<'a> {
    /// From here on, signals are the command's.
    pub fn new(
        init: &'a Init,
        egress: &'a Egress,
        policy: &'a Policy,
        launch: &'a Launch,
        covers: Covers,
        control: UnixListener,
        reporter: &'a mut Reporter,
    ) -> Result<Self> {
        SigSet::all().thread_block()?;
        let signals =
            SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?;
        let (asking_egress, asking_gate) = Default::default();
        Ok(Session {
            init,
            egress,
            policy,
            launch,
            covers,
            control,
            reporter,
            signals,
            stopped_by: None,
            signals_on_the_way: 0,
            asking_egress,
            asking_gate,
        })
    }

    /// The command's exit status, or why the run was ended. `chore` is done about once a second.
    pub fn wait(mut self, chore: &mut dyn FnMut()) -> Result {
        let status = self.wait_for_command(chore)?;
        // Holding the namespaces would leave their end to this process, and not to init.
        self.covers.let_go();
        // Init has closed its channel, so the egress process reports what it still holds and exits.
        while wait_for(&[self.egress.channel.as_fd()], CHECK_EVERY)?[0]
            && self.hear_egress().is_ok()
        {}
        Ok(status)
    }

    fn wait_for_command(&mut self, chore: &mut dyn FnMut()) -> Result {
        let start = Instant::now();
        let mut next_check = start + FIRST_CHECK;
        let limit = self.policy.limits.time.as_ref();
        let mut deadline = limit.map(|limit| start + Duration::from_secs(limit.value));
        loop {
            let until = deadline.map_or(next_check, |deadline| deadline.min(next_check));
            let timeout = if self.is_due_to_stop() {
                Duration::ZERO
            } else {
                until.saturating_duration_since(Instant::now())
            };
            let mut sources = vec![
                self.init.channel.as_fd(),
                self.egress.channel.as_fd(),
                self.signals.as_fd(),
                self.control.as_fd(),
            ];
            sources.extend(self.covers.watcher());
            let ready = wait_for(&sources, timeout)?;
            if ready[0]
                && let Some(status) = self.hear_init()?
            {
                return Ok(status);
            }
            // The egress process also ends when init does, and then init's word is the one that counts.
            if ready[1]
                && let Err(error) = self.hear_egress()
            {
                while wait_for(&[self.init.channel.as_fd()], Duration::from_millis(100))?[0] {
                    if let Some(status) = self.hear_init()? {
                        return Ok(status);
                    }
                }
                return Err(error);
            }
            self.pass_signals_on(getpid());
            if ready[3] {
                self.hear_user();
            }
            let now = Instant::now();
            if now >= next_check || ready.get(4) == Some(&true) {
                if self.covers.watcher().is_none() && next_check == start + FIRST_CHECK {
                    self.covers.watch();
                }
                self.covers.restore()?;
                chore();
                next_check = now + CHECK_EVERY;
            }
            if let (Some(limit), Some(_)) = (limit, deadline.take_if(|at| now >= *at)) {
                self.signal(libc::SIGTERM);
                self.signal(libc::SIGCONT);
                self.reporter.warn(&Event::deny(
                    Kind::Run,
                    "the run is past limits.time",
                    &limit.origin,
                ));
            }
            let stops_now = self.is_due_to_stop() && !ready[0];
            if let Some(signal) =
                self.stopped_by.take_if(|_| stops_now).filter(|_| !getpid().is_init())
            {
                let watch = || _ = self.watch_while_stopped(deadline);
                let stand_in = Terminal::open().stop_with(signal, watch)?;
                self.pass_signals_on(stand_in);
            }
        }
    }

    fn is_due_to_stop(&self) -> bool {
        self.stopped_by.is_some() && self.signals_on_the_way == 0
    }

    fn signal(&mut self, signal: i32) {
        self.signals_on_the_way += usize::from(self.init.send(&Order::Signal(signal)).is_ok());
    }

    /// The command can stop itself and leave its children running, so masks and the time limit need
    /// watching even then. Returns when the launcher is wanted again.
    fn watch_while_stopped(&mut self, deadline: Option<Instant>) -> Result<()> {
        while deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let sources: Vec<_> =
                [self.init.woken.as_fd()].into_iter().chain(self.covers.watcher()).collect();
            if wait_for(&sources, CHECK_EVERY)?[0] {
                break;
            }
            self.covers.restore()?;
        }
        Ok(())
    }

    fn hear_init(&mut self) -> Result<Option<u8>> {
        let Some((report, fd)) = self.init.channel.receive_with().ok().flatten() else {
            return Err(
                "the jail's init, which holds the write gate, died, so the run was ended".into()
            );
        };
        match report {
            Report::Exited { status, signal } => {
                if signal == Some(libc::SIGSYS) {
                    self.reporter.notice("the command was killed for a system call of another architecture\n32-bit programs can't run in the jail");
                }
                return Ok(Some(status));
            }
            Report::Failed(message) => return Err(message.into()),
            Report::Namespace => self
                .covers
                .add_namespace(fd.ok_or("jail has no descriptor free\nraise `ulimit -n`")?),
            Report::Event(event) => self.reporter.record(&event),
            Report::Stopped(signal) => self.stopped_by = Some(signal),
            Report::Continued => {
                self.stopped_by = None;
                let _ = rustix::io::read(&self.init.woken, &mut [0]);
            }
            Report::Signalled => {
                self.signals_on_the_way = self.signals_on_the_way.saturating_sub(1);
            }
            Report::Unprotected => confirm(&mut self.asking_gate),
            Report::Usable | Report::Unused | Report::Unused2 => {}
        }
        Ok(None)
    }

    fn hear_egress(&mut self) -> Result<()> {
        match self.egress.channel.receive().ok().flatten() {
            Some(jail_spec::messages::EgressReport::Event(event)) => self.reporter.record(&event),
            Some(jail_spec::messages::EgressReport::Granted) => confirm(&mut self.asking_egress),
            Some(jail_spec::messages::EgressReport::Failed(message)) => {
                return Err(message.to_text().into());
            }
            Some(jail_spec::messages::EgressReport::Ready) => {}
            _ => return Err("the egress process died, so the run was ended".into()),
        }
        Ok(())
    }

    /// All but those that `ours` sent. They wait while init is behind, since it may itself be
    /// waiting for the launcher to read a report.
    fn pass_signals_on(&mut self, ours: Pid) {
        while self.init.channel.has_room()
            && let Ok(Some(info)) = self.signals.read_signal()
        {
            let signal = info.ssi_signo as i32;
            if signal == Signal::SIGCHLD as i32 {
                // As a container's first process, the launcher inherits every orphan.
                while getpid().is_init() && matches!(wait(WaitOptions::NOHANG), Ok(Some(_))) {}
            } else if ![ours, getpid()].map(Pid::as_raw_pid).contains(&(info.ssi_pid as i32)) {
                self.signal(signal);
            }
        }
    }

    fn hear_user(&mut self) {
        let Some((asker, grant)) = control::accept(&self.control) else { return };
        match self.widen(&grant) {
            Ok(()) => {
                self.reporter.record(&Event::allow(Kind::Run, &grant, control::origin()));
                if matches!(grant, Grant::Host(_)) {
                    &mut self.asking_egress
                } else {
                    &mut self.asking_gate
                }
                .push_back(asker);
            }
            refusal => _ = asker.send(&refusal),
        }
    }

    fn widen(&self, grant: &Grant) -> Answer {
        let guard = &self.launch.guard;
        match grant {
            Grant::Host(rule) => {
                control::check_host(self.policy, rule)?;
                let is_heard = |address: &std::net::SocketAddrV4| {
                    address.ip().is_unspecified() && Some(address.port()) == rule.port
                };
                if !self.launch.plan.mode.has_gate()
                    && !self.launch.plan.listeners.iter().any(is_heard)
                {
                    return Err(format!(
                        "mounts mode can't open a new port while it runs\nstart again with --allow-host {rule}"
                    ));
                }
                let order =
                    jail_spec::messages::EgressCommand::Allow(control::origin().rule(rule.clone()));
                self.egress.channel.send(&order).map_err(|error| error.to_string())
            }
            Grant::Write(path) => {
                let Some(root) = guard
                    .root_of(path)
                    .filter(|root| root.area == Area::Work && self.launch.plan.mode.has_gate())
                else {
                    let (shown, word) = (printable(path), shell_word(path));
                    return Err(format!(
                        "the kernel can't open {shown} to a jail that is running\nstart again with --write {word}"
                    ));
                };
                if let Verdict::Protected(why) = guard.judge(root, path)
                    && !why.liftable
                {
                    return Err(format!(
                        "{} stays protected: {}\nonly built-in protections can be lifted",
                        printable(path),
                        why.reason
                    ));
                }
                self.init.send(&Order::Unprotect(control::selector(path)?)).map_err(|error| error.0)
            }
        }
    }
}

fn confirm(askers: &mut VecDeque<Channel>) {
    let _ = askers.pop_front().map(|asker| asker.send(&Answer::Ok(())));
}
