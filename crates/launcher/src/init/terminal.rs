//! The command's own pseudo-terminal. Init leads its session, as a shell would.

use crate::error::{Context, Error};
use rustix::process::{Pid, getpgid, getpgrp, ioctl_tiocsctty, setsid};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};
use rustix::termios::{tcgetpgrp, tcsetpgrp};
use std::cell::Cell;
use std::os::fd::OwnedFd;

pub struct Terminal {
    slave: OwnedFd,
    /// The group that was last in the foreground, which may be a job of a shell inside.
    foreground: Cell<Option<Pid>>,
}

impl Terminal {
    /// Leaves the user's terminal for good, and puts this one in place of the `streams` that were it.
    pub fn take(slave: OwnedFd, [input, output, error]: [bool; 3]) -> Result<Terminal, Error> {
        const STEP: &str = "switch to the command's own terminal";
        setsid().step(STEP)?;
        ioctl_tiocsctty(&slave).step(STEP)?;
        if input {
            dup2_stdin(&slave).step(STEP)?;
        }
        if output {
            dup2_stdout(&slave).step(STEP)?;
        }
        if error {
            dup2_stderr(&slave).step(STEP)?;
        }
        Ok(Terminal { slave, foreground: Cell::new(None) })
    }

    /// In the background, a command that reads is stopped, which tells the supervisor that it wants
    /// the keyboard. These calls fail only once the terminal has hung up, or the command has ended.
    pub fn set_foreground(&self, command: Pid, is_in_foreground: bool) {
        let current = tcgetpgrp(&self.slave).ok().filter(|group| *group != getpgrp());
        match current {
            Some(group) if !is_in_foreground => {
                self.foreground.set(Some(group));
                let _ = tcsetpgrp(&self.slave, getpgrp());
            }
            None if is_in_foreground => {
                let mut groups = self.foreground.take().into_iter().chain(getpgid(Some(command)));
                let _ = groups.find(|group| tcsetpgrp(&self.slave, *group).is_ok());
            }
            _ => {}
        }
    }
}
