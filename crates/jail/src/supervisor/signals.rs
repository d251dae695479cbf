//! Passes the supervisor's signals on to the command, and stops the supervisor when the command stops.

use super::error::Error;
use super::terminal::{OwnTerminal, SharedTerminal};
use jail_launcher::Init;
use jail_spec::messages::InitCommand;
use jail_sys::process::Child;
use jail_sys::signal::take_pending;
use jail_terminal::RelayCommand;
use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::process::{Pid, WaitOptions, getpid, wait};
use std::os::fd::{AsFd, BorrowedFd};

const JOB_CONTROL: [i32; 5] =
    [libc::SIGHUP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU, libc::SIGCONT];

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
        self.tell(init, &InitCommand::Signal(signal));
    }

    fn tell(&mut self, init: &Init, command: &InitCommand) {
        // If init has gone, the supervisor is about to read why from the same channel.
        if init.send(command).is_ok() {
            self.on_the_way += 1;
        }
    }

    /// Signals wait while init is behind, since init may itself be waiting for a report to be read.
    pub fn pass_on(
        &mut self,
        init: &Init,
        mut terminal: Option<&mut OwnTerminal>,
    ) -> crate::Result<()> {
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
                match &mut terminal {
                    Some(own) => {
                        self.pass_to_own(init, own, signal, info.ssi_code == libc::SI_KERNEL)?
                    }
                    None => self.send(init, signal),
                }
            }
        }
        Ok(())
    }

    /// The command is in another session, so what was meant for the whole job has missed its group.
    fn pass_to_own(
        &mut self,
        init: &Init,
        terminal: &mut OwnTerminal,
        signal: i32,
        is_from_terminal: bool,
    ) -> crate::Result<()> {
        match signal {
            libc::SIGWINCH => terminal.send(&RelayCommand::Resize)?,
            libc::SIGCONT => terminal.resume(init)?,
            _ => {}
        }
        if signal == libc::SIGWINCH && is_from_terminal && terminal.has_keyboard() {
            // The command's own terminal sends it, once it has the new size.
        } else if is_from_terminal || JOB_CONTROL.contains(&signal) {
            self.tell(init, &InitCommand::SignalGroup(signal));
        } else {
            self.send(init, signal);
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

    pub fn note_stopped(
        &mut self,
        signal: i32,
        init: &Init,
        terminal: Option<&mut OwnTerminal>,
    ) -> crate::Result<()> {
        let has_own_terminal = terminal.is_some();
        if let Some(terminal) = terminal.filter(|_| is_for_the_terminal(signal)) {
            terminal.want_keyboard(init)?;
            if terminal.has_keyboard() {
                self.tell(init, &InitCommand::SignalGroup(libc::SIGCONT));
                return Ok(());
            }
        }
        // A container's first process can't be stopped, and has no shell that waits for that. On a
        // terminal of its own the command has stopped all the same, and `stop` continues it.
        if !getpid().is_init() || has_own_terminal && signal != libc::SIGSTOP {
            self.stopped_by = Some(signal);
        }
        Ok(())
    }

    pub fn note_continued(&mut self) {
        self.stopped_by = None;
    }

    pub fn is_due_to_stop(&self) -> bool {
        self.stopped_by.is_some() && self.on_the_way == 0
    }

    /// Stops the supervisor as the command has stopped. `standby` keeps watch until this returns.
    pub fn stop(
        &mut self,
        standby: Child,
        init: &Init,
        own: Option<&mut OwnTerminal>,
    ) -> crate::Result<()> {
        let signal = self.stopped_by.take().and_then(|signal| Signal::try_from(signal).ok());
        let signal = signal.unwrap_or(Signal::SIGSTOP);
        let Some(own) = own else {
            let terminal = SharedTerminal::open();
            let foreground = terminal.as_ref().and_then(SharedTerminal::foreground);
            self.stop_self(signal, standby)?;
            if let Some((terminal, group)) = terminal.zip(foreground) {
                terminal.hand_back_to(group);
            }
            return Ok(());
        };
        own.release_keyboard(init)?;
        // The shell only takes the terminal back once the rest of a pipeline has stopped too.
        if own.take_key(libc::SIGTSTP) {
            signal_job(libc::SIGTSTP)?;
        }
        self.stop_self(signal, standby)?;
        // With no shell to continue it, the kernel doesn't stop a job, and fails its use of the terminal.
        if !take_pending(libc::SIGCONT) && is_for_the_terminal(signal as i32) {
            own.send(&RelayCommand::HangUp)?;
        }
        own.resume(init)?;
        self.tell(init, &InitCommand::SignalGroup(libc::SIGCONT));
        Ok(())
    }

    fn stop_self(&mut self, signal: Signal, standby: Child) -> Result<(), Error> {
        let set = SigSet::from(signal);
        raise(signal).map_err(Error::at("stop"))?;
        // The signal takes effect here, and the next line runs once the supervisor is continued.
        set.thread_unblock().map_err(Error::at("stop"))?;
        set.thread_block().map_err(Error::at("stop"))?;
        self.standby = Some(standby.pid());
        Ok(())
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pending.as_fd()
    }
}

fn is_for_the_terminal(signal: i32) -> bool {
    matches!(signal, libc::SIGTTIN | libc::SIGTTOU)
}

/// Signals the supervisor's own process group. `jail`'s processes there have every signal blocked.
pub fn signal_job(signal: i32) -> Result<(), Error> {
    jail_sys::signal::kill(0, signal).map_err(Error::at("signal the rest of the job"))
}
