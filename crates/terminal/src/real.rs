//! The user's own terminal, and its settings.

use crate::filter::Size;
use rustix::io::Errno;
use rustix::termios::{OptionalActions, OutputModes, Termios, tcgetattr, tcgetwinsize, tcsetattr};
use std::num::NonZeroU16;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

const USUAL_SIZE: Size = (NonZeroU16::new(24).unwrap(), NonZeroU16::new(80).unwrap());
/// The copy of the screen is kept no larger than this.
const LARGEST_SIDE: u16 = 1000;

pub struct RealTerminal {
    fd: OwnedFd,
    /// While it is in raw mode: the settings from before, and those that replaced them.
    taken: Option<(Termios, Termios)>,
}

impl RealTerminal {
    pub fn new(fd: OwnedFd) -> Self {
        RealTerminal { fd, taken: None }
    }

    pub fn is_raw(&self) -> bool {
        self.taken.is_some()
    }

    /// Returns the settings that it had before.
    pub fn make_raw(&mut self, is_only_writer: bool) -> Result<Termios, Errno> {
        // After a SIGSTOP, the shell may have put its own settings back.
        self.restore()?;
        let before = tcgetattr(&self.fd)?;
        let mut raw = before.clone();
        raw.make_raw();
        if !is_only_writer {
            raw.output_modes = before.output_modes;
        }
        tcsetattr(&self.fd, OptionalActions::Now, &raw)?;
        self.taken = Some((before.clone(), tcgetattr(&self.fd)?));
        Ok(before)
    }

    /// Settings that another program has made since are left alone.
    pub fn restore(&mut self) -> Result<(), Errno> {
        match self.taken.take() {
            Some((before, raw)) if is_same(&tcgetattr(&self.fd)?, &raw) => {
                tcsetattr(&self.fd, OptionalActions::Now, &before)
            }
            _ => Ok(()),
        }
    }

    /// Whether the kernel puts a return before each line feed.
    pub fn adds_returns(&self) -> bool {
        let adds = |settings: &Termios| {
            settings.output_modes.contains(OutputModes::OPOST | OutputModes::ONLCR)
        };
        match &self.taken {
            Some((_, raw)) => adds(raw),
            None => tcgetattr(&self.fd).is_ok_and(|settings| adds(&settings)),
        }
    }

    pub fn size(&self) -> Size {
        let side = |cells: u16| NonZeroU16::new(cells.min(LARGEST_SIDE));
        let size = tcgetwinsize(&self.fd).ok();
        size.and_then(|size| side(size.ws_row).zip(side(size.ws_col))).unwrap_or(USUAL_SIZE)
    }
}

impl AsFd for RealTerminal {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

pub fn is_same(one: &Termios, other: &Termios) -> bool {
    (one.input_modes, one.output_modes, one.local_modes)
        == (other.input_modes, other.output_modes, other.local_modes)
}
