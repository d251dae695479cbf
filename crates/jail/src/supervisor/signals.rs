//! Passes the supervisor's signals on to the command, and stops the supervisor when the command stops.

use super::error::Error;
use super::terminal::Terminal;
use jail_launcher::Init;
use jail_spec::messages::InitCommand;
use jail_sys::process::Child;
use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::process::{Pid, WaitOptions, getpid, wait};
use std::os::fd::{AsFd, BorrowedFd};

pub struct Signals {
    pending: SignalFd,
    /// The signal that has stopped the command, while it is stopped.
    stopped_by: Option<i32>,
    /// Signals that init has yet to deal with. The supervisor doesn't stop until it has, since `fg`
    /// would wipe init's own copy of Ctrl-Z, and init would then stop the command a second time.
    on_the_way: usize,
    /// The latest standby process, whose SIGCONT was meant for the supervisor alone.
    standby: Option<Pid>,
}

impl Signals {
    /// From here on, every signal is the command's.
    pub fn take_over() -> Result<Self, Error> {
        SigSet::all().thread_block().map_err(Error::at("block signals"))?;
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let pending =
            SignalFd::with_flags(&SigSet::all(), flags).map_err(Error::at("watch for signals"))?;
        Ok(Signals { pending, stopped_by: None, on_the_way: 0, standby: None })
    }

    pub fn send(&mut self, init: &Init, signal: i32) {
        // If init has gone, the supervisor is about to read why from the same channel.
        if init.send(&InitCommand::Signal(signal)).is_ok() {
            self.on_the_way += 1;
        }
    }

    /// Signals wait while init is behind, since init may itself be waiting for a report to be read.
    pub fn pass_on(&mut self, init: &Init) -> Result<(), Error> {
        while init.channel.has_room()
            && let Some(info) = self.pending.read_signal().map_err(Error::at("read a signal"))?
        {
            let (signal, sender) = (info.ssi_signo as i32, Pid::from_raw(info.ssi_pid as i32));
            let is_from_jail =
                sender.is_some_and(|pid| pid == getpid() || Some(pid) == self.standby);
            if signal == libc::SIGCHLD {
                // As a container's first process, the supervisor inherits every orphan.
                while getpid().is_init() && matches!(wait(WaitOptions::NOHANG), Ok(Some(_))) {}
            } else if !is_from_jail {
                self.send(init, signal);
            }
        }
        Ok(())
    }

    /// For when the command has ended: takes the pending signals, and tells whether one means "quit".
    pub fn is_asked_to_end(&self) -> Result<bool, Error> {
        const ENDING: [i32; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT];
        while let Some(info) = self.pending.read_signal().map_err(Error::at("read a signal"))? {
            if ENDING.contains(&(info.ssi_signo as i32)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub fn note_dealt_with(&mut self) {
        self.on_the_way = self.on_the_way.saturating_sub(1);
    }

    pub fn note_stopped(&mut self, signal: i32) {
        // A container's first process can't be stopped, and has no shell that waits for that.
        if !getpid().is_init() {
            self.stopped_by = Some(signal);
        }
    }

    pub fn note_continued(&mut self) {
        self.stopped_by = None;
    }

    pub fn is_due_to_stop(&self) -> bool {
        self.stopped_by.is_some() && self.on_the_way == 0
    }

    /// Stops the supervisor as the command has stopped. `standby` keeps watch until this returns.
    pub fn stop(&mut self, standby: Child) -> Result<(), Error> {
        let signal = self.stopped_by.take().and_then(|signal| Signal::try_from(signal).ok());
        let signal = signal.unwrap_or(Signal::SIGSTOP);
        let terminal = Terminal::open();
        let foreground = terminal.as_ref().and_then(Terminal::foreground);
        let set = SigSet::from(signal);
        raise(signal).map_err(Error::at("stop"))?;
        // The signal takes effect here, and the next line runs once the supervisor is continued.
        set.thread_unblock().map_err(Error::at("stop"))?;
        set.thread_block().map_err(Error::at("stop"))?;
        self.standby = Some(standby.pid());
        drop(standby);
        if let Some((terminal, group)) = terminal.zip(foreground) {
            terminal.hand_back_to(group);
        }
        Ok(())
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pending.as_fd()
    }
}
