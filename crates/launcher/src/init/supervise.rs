//! Init's loop while the command runs: it reaps, passes signals on and takes live grants.

use super::gate::RunningGate;
use super::network;
use super::terminal::Terminal;
use crate::error::{Context, Error, Peer};
use crate::links::{Links, receive};
use jail_spec::messages::{InitCommand, InitReport};
use jail_sys::channel::Channel;
use jail_sys::signal::{kill, take_pending};
use jail_sys::wait_until_readable;
use nix::sys::signal::Signal;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions, WaitStatus, wait, waitid};
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

pub struct Supervision<'a> {
    pub links: &'a Links,
    pub subreaper: Option<&'a Channel>,
    pub command: Pid,
    pub gate: Option<&'a RunningGate>,
    pub terminal: Option<Terminal>,
}

impl Supervision<'_> {
    /// The death of any other of `jail`'s processes is an error.
    #[tracing::instrument(name = "supervise", level = "debug", skip_all)]
    pub fn until_command_ends(&self, kill_after: Option<Duration>) -> Result<WaitStatus, Error> {
        let mut deadline = kill_after.and_then(|limit| Instant::now().checked_add(limit));
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let children =
            SignalFd::with_flags(&Signal::SIGCHLD.into(), flags).step("watch for children")?;
        let mut owes_signalled = false;
        loop {
            if let Some(status) = self.reap()? {
                return Ok(status);
            }
            // This follows `reap`, so that a continuation which the signal caused is reported first.
            if std::mem::take(&mut owes_signalled) {
                self.links.report(&InitReport::Signalled)?;
            }
            let sources = [
                Some(children.as_fd()),
                Some(self.links.supervisor.as_fd()),
                Some(self.links.egress.as_fd()),
                self.subreaper.map(AsFd::as_fd),
            ];
            let timeout = deadline.map(|at| at.saturating_duration_since(Instant::now()));
            let [_, from_supervisor, from_egress, from_subreaper] =
                wait_until_readable(sources, timeout).step("wait for the command")?;
            children.read_signal().step("watch for children")?;
            if deadline.take_if(|at| Instant::now() >= *at).is_some() {
                kill(self.command.as_raw_pid(), libc::SIGKILL).step("end the command")?;
            }
            if from_supervisor {
                match receive(&self.links.supervisor, Peer::Supervisor)?.0 {
                    InitCommand::Signal(signal) => {
                        self.pass_on(signal)?;
                        owes_signalled = true;
                    }
                    InitCommand::SignalGroup(signal) => {
                        self.signal_group(signal)?;
                        owes_signalled = true;
                    }
                    InitCommand::Foreground(is_in_foreground) => {
                        let terminal =
                            self.terminal.as_ref().ok_or(Error::OutOfTurn(Peer::Supervisor))?;
                        terminal.set_foreground(self.command, is_in_foreground);
                    }
                    InitCommand::Grant(grant) => {
                        let gate = self.gate.ok_or(Error::OutOfTurn(Peer::Supervisor))?;
                        self.links.report(&InitReport::Granted(gate.grant(grant)))?;
                    }
                    InitCommand::Start { .. } => return Err(Error::OutOfTurn(Peer::Supervisor)),
                }
            } else if from_egress {
                network::supply_socket(self.links)?;
            } else if from_subreaper {
                return Err(Error::Died(Peer::Subreaper));
            }
        }
    }

    /// Collects every child that has changed state. It returns the command's status once it has ended.
    fn reap(&self) -> Result<Option<WaitStatus>, Error> {
        const STEP: &str = "wait for the command";
        // The gate may be tracing the command for a moment. Only `waitid` tells that from a stop.
        let pauses = WaitIdOptions::NOHANG | WaitIdOptions::STOPPED | WaitIdOptions::CONTINUED;
        loop {
            let status = match waitid(WaitId::Pid(self.command), pauses) {
                // To this question, a child that has ended is no child.
                Ok(None) | Err(rustix::io::Errno::CHILD) => break,
                Ok(Some(status)) => status,
                Err(errno) => return Err(errno).step(STEP),
            };
            if let Some(signal) = status.stopping_signal() {
                // Drop any pending SIGCONT, or `pass_on` would think that the next one had already
                // reached the command.
                take_pending(libc::SIGCONT);
                self.links.report(&InitReport::Stopped(signal))?;
            } else if status.continued() {
                // If the pipe is full, the standby process has been woken already.
                let _ = rustix::io::write(&self.links.wake, &[0]);
                self.links.report(&InitReport::Continued)?;
            }
        }
        while let Some((pid, status)) = wait(WaitOptions::NOHANG).step(STEP)? {
            if pid == self.command && !status.stopped() {
                return Ok(Some(status));
            }
        }
        Ok(None)
    }

    /// The group lies in init's own session, so it has no member outside.
    fn signal_group(&self, signal: i32) -> Result<(), Error> {
        self.terminal.as_ref().ok_or(Error::OutOfTurn(Peer::Supervisor))?;
        let group = rustix::process::getpgid(Some(self.command)).step("pass a signal on")?;
        // To `kill`, the negative of 1 would mean every process.
        let target = if group.is_init() { self.command.as_raw_pid() } else { -group.as_raw_pid() };
        kill(target, signal).step("pass a signal on")
    }

    /// A signal for the whole process group has reached init too. It has then reached the command
    /// as well, if that is still in the group, and must not arrive twice.
    fn pass_on(&self, signal: i32) -> Result<(), Error> {
        let group_of = |pid: i32| nix::unistd::getpgid(Some(nix::unistd::Pid::from_raw(pid)));
        let was_for_the_group = take_pending(signal);
        if was_for_the_group && group_of(self.command.as_raw_pid()) == group_of(0) {
            return Ok(());
        }
        match kill(self.command.as_raw_pid(), signal) {
            // The command's queue of real-time signals is full, as it would be unjailed.
            Ok(()) | Err(rustix::io::Errno::AGAIN) => {}
            Err(errno) => return Err(errno).step("pass a signal on"),
        }
        // The signal may have undone a later one for the group, which must be passed on in its turn.
        for &later in opposites(signal) {
            take_pending(later);
        }
        Ok(())
    }
}

/// A stop and a continuation each wipe the other from a process's pending signals.
fn opposites(signal: i32) -> &'static [i32] {
    const STOPS: &[i32] = &[libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
    match signal {
        libc::SIGCONT => STOPS,
        _ if STOPS.contains(&signal) => &[libc::SIGCONT],
        _ => &[],
    }
}
