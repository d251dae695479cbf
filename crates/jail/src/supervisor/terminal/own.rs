//! Job control for a command that has a terminal of its own.
//!
//! The command is in the foreground of its terminal exactly while the relay has the real keyboard.
//! In a pipeline or a background job it starts without. When it then reads, the kernel stops it, and
//! the supervisor either takes the keyboard or stops too, as the job would have.

use crate::Result;
use crate::supervisor::error::Error;
use jail_launcher::Init;
use jail_policy::DialogKey;
use jail_spec::messages::InitCommand;
use jail_sys::wait_until_readable;
use jail_terminal::{Notification, Pty, Relay, RelayCommand, RelayReport, RelaySpec};
use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

/// How long after Ctrl-C or Ctrl-Z the command's end or stop still counts as that key's doing.
const KEY_MEMORY: Duration = Duration::from_secs(5);

pub struct OwnTerminal {
    relay: Relay,
    /// Reports that came while the supervisor waited for another.
    early: VecDeque<RelayReport>,
    /// Whether both its input and its output are the terminal, so that no other program shares it.
    is_alone: bool,
    wants_keyboard: bool,
    has_keyboard: bool,
    last_key: Option<(i32, Instant)>,
}

impl OwnTerminal {
    /// Also returns the command's end of the terminal.
    pub fn spawn(pty: Pty, key: DialogKey) -> Result<(OwnTerminal, OwnedFd)> {
        let [is_input, is_output, _] = pty.streams;
        let key = key.control_character();
        let spec = RelaySpec { key, is_only_writer: is_output, notification: notification() };
        let (relay, slave) = Relay::spawn(pty, spec)?;
        let terminal = OwnTerminal {
            relay,
            early: VecDeque::new(),
            is_alone: is_input && is_output,
            wants_keyboard: false,
            has_keyboard: false,
            last_key: None,
        };
        Ok((terminal, slave))
    }

    /// Waits until the relay is confined. Tells whether the command starts in the foreground.
    pub fn start(&mut self) -> Result<bool> {
        self.wait_until_done(None)?;
        // What was typed ahead may be the shell's next command, so it stays until the command reads.
        self.wants_keyboard = self.is_alone && !self.relay.has_input();
        if self.wants_keyboard && self.relay.is_in_foreground() {
            self.take_keyboard()?;
        }
        self.relay.note_command_started();
        Ok(self.has_keyboard)
    }

    pub fn send(&mut self, command: &RelayCommand) -> Result<()> {
        Ok(self.relay.send(command)?)
    }

    /// The next report that has come, if any.
    pub fn receive(&mut self) -> Result<Option<RelayReport>> {
        if let Some(report) = self.early.pop_front() {
            return Ok(Some(report));
        }
        let [has_come] = wait_until_readable([Some(self.as_fd())], Some(Duration::ZERO))
            .map_err(Error::at("wait"))?;
        Ok(has_come.then(|| self.relay.receive()).transpose()?)
    }

    pub fn has_early_reports(&self) -> bool {
        !self.early.is_empty()
    }

    /// Returns false if `other` became readable first.
    fn wait_until_done(&mut self, other: Option<BorrowedFd<'_>>) -> Result<bool> {
        loop {
            let [from_relay, _] = wait_until_readable([Some(self.as_fd()), other], None)
                .map_err(Error::at("wait"))?;
            if !from_relay {
                return Ok(false);
            }
            match self.relay.receive()? {
                RelayReport::Done => return Ok(true),
                report => self.early.push_back(report),
            }
        }
    }

    fn take_keyboard(&mut self) -> Result<()> {
        self.send(&RelayCommand::TakeKeyboard)?;
        self.has_keyboard = true;
        self.wait_until_done(None).map(drop)
    }

    pub fn release_keyboard(&mut self, init: &Init) -> Result<()> {
        tell(init, false);
        self.send(&RelayCommand::ReleaseKeyboard)?;
        self.wait_until_done(None)?;
        self.relay.note_keyboard_released();
        self.has_keyboard = false;
        Ok(())
    }

    pub fn has_keyboard(&self) -> bool {
        self.has_keyboard
    }

    /// The command has tried to use the keyboard.
    pub fn want_keyboard(&mut self, init: &Init) -> Result<()> {
        self.wants_keyboard = true;
        self.follow_foreground(init)
    }

    /// A request waits, so the relay has to hear the key. In a pipeline a pager may need the keyboard
    /// too, so there only a command that waits for its answer gets it.
    pub fn want_keyboard_for_dialog(&mut self, init: &Init, is_asked: bool) -> Result<()> {
        if self.is_alone || is_asked && !self.relay.is_keyboard_in_use() {
            self.want_keyboard(init)?;
        }
        Ok(())
    }

    /// No signal tells of `fg` on a job that is running, so this is also called every second.
    pub fn follow_foreground(&mut self, init: &Init) -> Result<()> {
        match (self.wants_keyboard && self.relay.is_in_foreground(), self.has_keyboard) {
            (true, false) => {
                self.take_keyboard()?;
                tell(init, true);
                Ok(())
            }
            (false, true) => self.release_keyboard(init),
            _ => Ok(()),
        }
    }

    /// The job has been continued. If it was by SIGSTOP that it stopped, the shell has had the terminal.
    pub fn resume(&mut self, init: &Init) -> Result<()> {
        if self.has_keyboard && self.relay.is_in_foreground() {
            self.take_keyboard()?;
        }
        self.follow_foreground(init)
    }

    pub fn note_key(&mut self, signal: i32) {
        self.last_key = Some((signal, Instant::now()));
    }

    /// Whether the user has just typed the key for this signal. Unwrapped, it would have reached the
    /// whole job, such as the script that started `jail`.
    pub fn take_key(&mut self, signal: i32) -> bool {
        let is_it =
            |(last, when): &mut (i32, Instant)| *last == signal && when.elapsed() < KEY_MEMORY;
        self.last_key.take_if(is_it).is_some()
    }

    /// Shows the last output and restores the terminal. Returns false if `interrupt` became readable
    /// first, and may then be called again.
    pub fn wait_until_finished(&mut self, interrupt: BorrowedFd<'_>) -> Result<bool> {
        let is_finished = self.wait_until_done(Some(interrupt))?;
        if is_finished {
            self.relay.note_finished();
        }
        Ok(is_finished)
    }

    pub fn take_early_reports(&mut self) -> VecDeque<RelayReport> {
        std::mem::take(&mut self.early)
    }
}

impl AsFd for OwnTerminal {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.relay.as_fd()
    }
}

fn tell(init: &Init, is_in_foreground: bool) {
    // If init has gone, the supervisor is about to read why from the same channel.
    let _ = init.send(&InitCommand::Foreground(is_in_foreground));
}

fn notification() -> Notification {
    let term = std::env::var("TERM").unwrap_or_default();
    let is_set = |name| std::env::var_os(name).is_some();
    if term == "linux" {
        Notification::BellOnly
    } else if term.starts_with("rxvt") || is_set("VTE_VERSION") || is_set("KONSOLE_VERSION") {
        Notification::Osc777
    } else {
        Notification::Osc9
    }
}
