//! The relay, as the supervisor sees it.

use crate::messages::{RelayCommand, RelayReport, RelaySpec};
use crate::modes::RESET_ALL;
use crate::process::ARGUMENTS;
use crate::pty::Pty;
use jail_spec::Explain;
use jail_sys::channel::Channel;
use jail_sys::process::{Child, execute_self};
use rustix::io::Errno;
use rustix::process::getpgrp;
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr};
use rustix::thread::UnshareFlags;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

#[derive(Debug, thiserror::Error)]
pub enum RelayError {
    #[error("can't give the command a terminal of its own: {0}")]
    Start(#[from] io::Error),
    #[error("the terminal's relay died, so the run was ended")]
    Died,
    #[error("the terminal's relay failed, so the run was ended: {0}")]
    Failed(String),
}

impl Explain for RelayError {
    fn remedy(&self) -> Option<String> {
        Some(
            "start again; with --terminal shared, the command uses your terminal unfiltered".into(),
        )
    }
}

/// Dropping it ends the process, and mends the terminal if the relay hasn't.
pub struct Relay {
    process: Option<Child>,
    channel: Channel,
    real: OwnedFd,
    /// The real terminal's settings, while the relay has the keyboard.
    settings: Option<Termios>,
    /// Whether the command may have left modes set.
    needs_reset: bool,
}

impl Relay {
    /// Also returns the command's end of the pseudo-terminal. The first report is `Done`, once the
    /// relay has confined itself.
    #[tracing::instrument(name = "spawn_relay", level = "debug", skip_all)]
    pub fn spawn(pty: Pty, spec: RelaySpec) -> Result<(Relay, OwnedFd), RelayError> {
        let Pty { real, master, slave, .. } = pty;
        let (channel, theirs) = Channel::pair()?;
        let fds = [theirs.as_fd(), real.as_fd(), master.as_fd(), slave.as_fd()];
        let process = Some(Child::new(execute_self(UnshareFlags::empty(), &ARGUMENTS, &fds)?));
        channel.send(&spec)?;
        Ok((Relay { process, channel, real, settings: None, needs_reset: false }, slave))
    }

    pub fn send(&mut self, command: &RelayCommand) -> Result<(), RelayError> {
        if matches!(command, RelayCommand::TakeKeyboard) && self.settings.is_none() {
            self.settings = tcgetattr(&self.real).ok();
        }
        self.channel.send(command).map_err(|_| RelayError::Died)
    }

    pub fn receive(&self) -> Result<RelayReport, RelayError> {
        match self.channel.receive() {
            Ok(Some(RelayReport::Failed(cause))) => Err(RelayError::Failed(cause)),
            Ok(Some(report)) => Ok(report),
            Ok(None) | Err(_) => Err(RelayError::Died),
        }
    }

    pub fn note_command_started(&mut self) {
        self.needs_reset = true;
    }

    pub fn note_keyboard_released(&mut self) {
        self.settings = None;
    }

    pub fn note_finished(&mut self) {
        (self.settings, self.needs_reset) = (None, false);
    }

    /// A terminal that isn't the controlling one has no background.
    pub fn is_in_foreground(&self) -> bool {
        match tcgetpgrp(&self.real) {
            Ok(group) => group == getpgrp(),
            Err(errno) => errno != Errno::IO,
        }
    }

    /// Whether the user has typed ahead.
    pub fn has_input(&self) -> bool {
        rustix::io::ioctl_fionread(&self.real).is_ok_and(|bytes| bytes > 0)
    }

    /// Whether another program, such as a pager, is reading single keys.
    pub fn is_keyboard_in_use(&self) -> bool {
        let is_line_by_line =
            |it: Termios| it.local_modes.contains(rustix::termios::LocalModes::ICANON);
        self.settings.is_none() && !tcgetattr(&self.real).is_ok_and(is_line_by_line)
    }
}

impl AsFd for Relay {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        drop(self.process.take());
        if !self.is_in_foreground() {
            return;
        }
        // This is clean-up, and it fails only on a terminal that has hung up or stalled.
        if let Some(settings) = &self.settings {
            let _ = tcsetattr(&self.real, OptionalActions::Now, settings);
        }
        if self.needs_reset {
            let _ = rustix::io::write(&self.real, RESET_ALL.as_bytes());
        }
    }
}
