//! A real pseudo-terminal, with a command as its session leader.

use crate::run::{Capture, descendants_of, holds_in_time};
use crate::{Run, World};
use rustix::process::Pid;
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{Winsize, tcsetwinsize};
use std::fs::File;
use std::io::Write;
use std::process::Child;

pub struct Terminal {
    master: File,
    screen: Capture,
    /// How much of the screen `expect` has passed.
    seen: usize,
    leader: Child,
}

impl World {
    pub fn terminal(&self, command: &[&str]) -> Terminal {
        Terminal::start(self.command("probe").arg("--lead-session").args(command))
    }
}

/// Starts `run` with a new terminal for its three streams, and returns the master.
pub fn on_new_terminal(run: Run) -> (File, Child) {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let master = File::from(openpt(flags).unwrap());
    unlockpt(&master).unwrap();
    let slave = || ioctl_tiocgptpeer(&master, flags).unwrap();
    let child = run.into_command().stdin(slave()).stdout(slave()).stderr(slave()).spawn();
    (master, child.unwrap())
}

impl Terminal {
    pub fn start(run: Run) -> Terminal {
        let (master, leader) = on_new_terminal(run);
        let screen = Capture::of(master.try_clone().ok());
        let terminal = Terminal { master, screen, seen: 0, leader };
        terminal.resize(24, 200);
        terminal
    }

    pub fn press(&mut self, keys: &str) {
        self.master.write_all(keys.as_bytes()).unwrap();
    }

    pub fn enter(&mut self, line: &str) {
        self.press(&format!("{line}\n"));
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        tcsetwinsize(&self.master, size).unwrap();
    }

    pub fn leader(&self) -> Pid {
        Pid::from_child(&self.leader)
    }

    /// Every living process beneath the session's leader, with its name.
    pub fn descendants(&self) -> Vec<(Pid, String)> {
        descendants_of(&self.leader)
    }

    pub fn screen(&self) -> String {
        self.screen.text()
    }

    /// Has `expect` look only at what comes from now on.
    pub fn skip(&mut self) {
        self.seen = self.screen().len();
    }

    /// Waits for `text` to appear after whatever was last expected. What is typed is echoed, so
    /// expect something that only running it can print.
    #[track_caller]
    pub fn expect(&mut self, text: &str) {
        let find = || self.screen().get(self.seen..)?.find(text);
        holds_in_time(|| find().is_some() || self.screen.ended());
        match find() {
            Some(at) => self.seen += at + text.len(),
            None => panic!("{text:?} never appeared on the terminal:\n{}", self.screen()),
        }
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        // The kernel hangs up on the session's jobs when its leader dies.
        let _ = self.leader.kill();
        let _ = self.leader.wait();
    }
}
