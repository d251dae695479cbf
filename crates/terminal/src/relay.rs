//! The relay's loop: keys go in, filtered output comes out, and the dialog holds both back.

use crate::dialog::{Dialog, Step};
use crate::filter::Filter;
use crate::keyboard::{Input, Keyboard, PASTE_END, PASTE_START};
use crate::messages::{Choice, Dropped, Notification, RelayCommand, RelayReport, RelaySpec};
use crate::real::{RealTerminal, is_same};
use jail_spec::text::printable;
use jail_sys::channel::Channel;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::termios::{
    LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcgetwinsize, tcsetattr,
    tcsetwinsize,
};
use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

const CHUNK_BYTES: usize = 16 << 10;
/// More than a pseudo-terminal holds, so only a process that still writes can exceed it.
const MAX_CHUNKS_TO_DRAIN: usize = 128;
/// Past this much unread input, the relay stops reading keys.
const MAX_UNREAD_BYTES: usize = 1 << 20;
/// The dialog is drawn once nothing has been typed for this long, and all before that is discarded.
const QUIET_TIME: Duration = Duration::from_millis(100);
/// How often the relay looks at the command's settings while it doesn't have the keyboard.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
const CTRL_V: u8 = 0x16;
const IMAGE_ENDINGS: [&str; 5] = [".png", ".jpg", ".jpeg", ".gif", ".webp"];

enum Phase {
    Relaying,
    /// Input waits until the supervisor has answered a pasted path, and output goes on.
    Pasting,
    /// The user has pressed the key. The supervisor's list is `None` until it has come.
    Opening(Option<Dialog>),
    Asking(Dialog),
}

pub struct Relay<'a> {
    spec: RelaySpec,
    supervisor: &'a Channel,
    real: RealTerminal,
    /// `None` once either terminal has hung up.
    master: Option<OwnedFd>,
    /// The settings that the command's terminal started with, until the command has changed them.
    first_settings: Option<Termios>,
    filter: Filter,
    keyboard: Keyboard,
    to_screen: Vec<u8>,
    to_command: Vec<u8>,
    /// What was typed after a pasted path, in the same read.
    after_paste: Vec<u8>,
    phase: Phase,
    is_reading: bool,
    is_waiting: bool,
    is_at_line_start: bool,
    last_input: Instant,
    reported: BTreeSet<Dropped>,
}

impl<'a> Relay<'a> {
    pub fn new(
        spec: RelaySpec,
        supervisor: &'a Channel,
        real: OwnedFd,
        master: OwnedFd,
    ) -> io::Result<Self> {
        let real = RealTerminal::new(real);
        Ok(Relay {
            spec,
            supervisor,
            filter: Filter::new(real.size()),
            real,
            first_settings: Some(tcgetattr(&master)?),
            master: Some(master),
            keyboard: Keyboard::default(),
            to_screen: Vec::new(),
            to_command: Vec::new(),
            after_paste: Vec::new(),
            phase: Phase::Relaying,
            is_reading: false,
            is_waiting: false,
            is_at_line_start: true,
            last_input: Instant::now(),
            reported: BTreeSet::new(),
        })
    }

    /// Returns when the supervisor says so, or has gone.
    pub fn serve(&mut self) -> io::Result<()> {
        loop {
            let [from_supervisor, real, master] = self.wait()?;
            if real.intersects(PollFlags::HUP | PollFlags::ERR) {
                self.hang_up();
            } else if real.contains(PollFlags::IN) {
                self.read_keys()?;
            }
            if master.contains(PollFlags::IN) && self.shows_output() {
                self.read_output()?;
            }
            if !from_supervisor.is_empty() {
                match self.supervisor.receive()? {
                    None | Some(RelayCommand::Finish) => return Ok(()),
                    Some(command) => self.obey(command)?,
                }
            }
            self.watch_settings()?;
            self.show_dialog_when_quiet();
            self.write_what_fits();
        }
    }

    fn shows_output(&self) -> bool {
        matches!(self.phase, Phase::Relaying | Phase::Pasting)
    }

    fn wait(&self) -> io::Result<[PollFlags; 3]> {
        let mut fds = vec![PollFd::new(self.supervisor, PollFlags::IN)];
        let mut timeout = None;
        if let Some(master) = &self.master {
            let (mut on_real, mut on_master) = (PollFlags::empty(), PollFlags::empty());
            let takes_keys =
                !matches!(self.phase, Phase::Pasting) && self.to_command.len() < MAX_UNREAD_BYTES;
            on_real.set(PollFlags::IN, self.is_reading && takes_keys);
            on_real.set(PollFlags::OUT, !self.to_screen.is_empty());
            on_master.set(PollFlags::IN, self.to_screen.is_empty() && self.shows_output());
            on_master.set(PollFlags::OUT, !self.to_command.is_empty());
            fds.extend([PollFd::new(&self.real, on_real), PollFd::new(master, on_master)]);
            if matches!(self.phase, Phase::Opening(Some(_))) {
                timeout = Some(QUIET_TIME.saturating_sub(self.last_input.elapsed()));
            } else if !self.real.is_raw() && self.first_settings.is_some() {
                timeout = Some(WATCH_INTERVAL);
            }
        }
        let timeout = timeout.map(Timespec::try_from).transpose().map_err(io::Error::other)?;
        retry_on_intr(|| poll(&mut fds, timeout.as_ref()))?;
        Ok([0, 1, 2].map(|index| fds.get(index).map_or(PollFlags::empty(), PollFd::revents)))
    }

    fn obey(&mut self, command: RelayCommand) -> io::Result<()> {
        match command {
            RelayCommand::TakeKeyboard => {
                if self.take_keyboard().is_err() {
                    self.hang_up();
                }
                self.supervisor.send(&RelayReport::Done)?;
            }
            RelayCommand::ReleaseKeyboard => {
                self.drain()?;
                self.release_keyboard();
                self.supervisor.send(&RelayReport::Done)?;
            }
            RelayCommand::Resize => self.resize(),
            RelayCommand::HangUp => self.hang_up(),
            RelayCommand::Waiting(is_waiting) => self.is_waiting = is_waiting,
            RelayCommand::Ring { notification, line } => self.ring(&notification, line),
            RelayCommand::Show(cards) if matches!(self.phase, Phase::Opening(None)) => {
                match Dialog::new(cards) {
                    Some(dialog) => self.phase = Phase::Opening(Some(dialog)),
                    None => self.close_dialog(),
                }
            }
            RelayCommand::Paste(text) if matches!(self.phase, Phase::Pasting) => {
                self.to_command.extend([PASTE_START, &text, PASTE_END].concat());
                self.to_command.append(&mut self.after_paste);
                self.phase = Phase::Relaying;
            }
            // The user has left the dialog before its list came.
            RelayCommand::Show(_) | RelayCommand::Paste(_) | RelayCommand::Finish => {}
        }
        Ok(())
    }

    fn take_keyboard(&mut self) -> Result<(), Errno> {
        let Some(master) = &self.master else { return Ok(()) };
        let was_raw = self.real.is_raw();
        let before = self.real.make_raw(self.spec.is_only_writer)?;
        // A job that starts in the background has copied the settings of the shell's line editor.
        if let Some(first) = self.first_settings.take()
            && !was_raw
            && is_same(&tcgetattr(master)?, &first)
        {
            tcsetattr(master, OptionalActions::Now, &before)?;
        }
        self.is_reading = true;
        self.resize();
        Ok(())
    }

    fn release_keyboard(&mut self) {
        self.is_reading = false;
        if self.real.restore().is_err() {
            self.hang_up();
        }
    }

    /// A program that blocks SIGTTOU changes its terminal's settings unstopped, and then waits for keys.
    fn watch_settings(&mut self) -> io::Result<()> {
        if let (Some(master), Some(first)) = (&self.master, &self.first_settings)
            && !is_same(&tcgetattr(master)?, first)
        {
            self.first_settings = None;
            self.supervisor.send(&RelayReport::WantsKeyboard)?;
        }
        Ok(())
    }

    fn resize(&mut self) {
        if let (Some(master), Ok(size)) = (&self.master, tcgetwinsize(&self.real)) {
            // This fails only on a terminal that has hung up, which the next wait reports.
            let _ = tcsetwinsize(master, size);
        }
        self.filter.resize(self.real.size());
        self.draw_dialog();
    }

    /// Closing the master gives the command the errors that a dropped line would.
    fn hang_up(&mut self) {
        self.master = None;
        self.to_screen.clear();
        self.to_command.clear();
    }

    /// Tells whether there was any.
    fn read_output(&mut self) -> io::Result<bool> {
        let Some(master) = &self.master else { return Ok(false) };
        let mut chunk = [0; CHUNK_BYTES];
        let length = match rustix::io::read(master, &mut chunk) {
            Ok(0) | Err(Errno::AGAIN | Errno::IO) => return Ok(false),
            read => read?,
        };
        let start = self.to_screen.len();
        self.filter.feed(&chunk[..length], &mut self.to_screen);
        if let Some(last) = self.to_screen[start..].last() {
            self.is_at_line_start = *last == b'\n';
        }
        if self.real.adds_returns() {
            let output = self.to_screen.split_off(start);
            for line in output.split_inclusive(|byte| *byte == b'\n') {
                match line.strip_suffix(b"\r\n") {
                    Some(text) => self.to_screen.extend(text.iter().chain(b"\n")),
                    None => self.to_screen.extend(line),
                }
            }
        }
        for kind in self.filter.dropped() {
            if self.reported.insert(*kind) {
                self.supervisor.send(&RelayReport::Dropped(*kind))?;
            }
        }
        Ok(true)
    }

    fn read_keys(&mut self) -> io::Result<()> {
        let mut chunk = [0; CHUNK_BYTES];
        let length = match rustix::io::read(&self.real, &mut chunk) {
            Err(Errno::AGAIN) => return Ok(()),
            // The job is in the background. The supervisor says when it is back.
            Ok(0) | Err(Errno::IO) => {
                self.is_reading = false;
                return Ok(());
            }
            read => read?,
        };
        if self.last_input.elapsed() > QUIET_TIME {
            self.keyboard.note_pause();
        }
        self.last_input = Instant::now();
        // A key that answers the dialog comes by itself. One in a burst is pasted, or part of a reply.
        let pieces = self.keyboard.split(&chunk[..length]);
        let is_filler = |input: &Input| matches!(input, Input::Other | Input::Key(b'\r' | b'\n'));
        let is_single_key = pieces.iter().skip(1).all(|(input, _)| is_filler(input));
        for (input, bytes) in pieces {
            match &self.phase {
                Phase::Relaying => self.pass_on(input, bytes)?,
                Phase::Pasting => self.after_paste.extend(bytes),
                // The command may be waiting for this, and would hang without it.
                _ if input == Input::Reply => self.to_command.extend(bytes),
                Phase::Opening(_) if input == Input::Escape => self.close_dialog(),
                Phase::Asking(_) if is_single_key => self.answer(input)?,
                Phase::Opening(_) | Phase::Asking(_) => {}
            }
        }
        Ok(())
    }

    fn pass_on(&mut self, input: Input, bytes: &[u8]) -> io::Result<()> {
        let pasted = bytes.strip_prefix(PASTE_START).and_then(|it| it.strip_suffix(PASTE_END));
        match (input, pasted) {
            (Input::Key(key), _) if key == self.spec.key && self.is_waiting => {
                self.phase = Phase::Opening(None);
                self.to_screen.extend(self.filter.leave_for_dialog().bytes());
                return self.supervisor.send(&RelayReport::DialogKey);
            }
            (Input::Paste, Some(text)) if names_an_image(text) => {
                self.phase = Phase::Pasting;
                return self.supervisor.send(&RelayReport::PastedPath(text.to_vec()));
            }
            (Input::Key(CTRL_V), _) | (Input::Paste, Some([])) => {
                self.supervisor.send(&RelayReport::PasteKey)?;
            }
            (Input::Key(key), _) if key.is_ascii_control() => {
                if let Some(signal) = self.signal_for(bytes) {
                    self.supervisor.send(&RelayReport::SignalKey(signal))?;
                }
            }
            _ => {}
        }
        self.to_command.extend(bytes);
        Ok(())
    }

    /// The signal that the command's terminal will make of these bytes.
    fn signal_for(&self, bytes: &[u8]) -> Option<i32> {
        let settings = tcgetattr(self.master.as_ref()?).ok()?;
        let keys = [
            (SpecialCodeIndex::VINTR, libc::SIGINT),
            (SpecialCodeIndex::VQUIT, libc::SIGQUIT),
            (SpecialCodeIndex::VSUSP, libc::SIGTSTP),
        ];
        let (_, signal) =
            keys.into_iter().find(|(key, _)| bytes == [settings.special_codes[*key]])?;
        settings.local_modes.contains(LocalModes::ISIG).then_some(signal)
    }

    fn answer(&mut self, input: Input) -> io::Result<()> {
        let Phase::Asking(dialog) = &mut self.phase else { return Ok(()) };
        match dialog.press(input) {
            Step::Stay => self.draw_dialog(),
            Step::Leave => self.close_dialog(),
            Step::Decide { id, choice } => {
                self.supervisor.send(&RelayReport::Decided { id, choice })?;
                // A key that is pressed twice mustn't allow the next request unread.
                if choice != Choice::Decline || dialog.is_empty() {
                    self.close_dialog();
                }
                self.draw_dialog();
            }
        }
        Ok(())
    }

    fn show_dialog_when_quiet(&mut self) {
        if self.last_input.elapsed() >= QUIET_TIME
            && let Phase::Opening(listed) = &mut self.phase
            && let Some(dialog) = listed.take()
        {
            self.phase = Phase::Asking(dialog);
            self.draw_dialog();
        }
    }

    fn draw_dialog(&mut self) {
        if let Phase::Asking(dialog) = &mut self.phase {
            self.to_screen.extend(dialog.draw(self.real.size()).bytes());
        }
    }

    fn close_dialog(&mut self) {
        if !self.shows_output() {
            self.phase = Phase::Relaying;
            self.to_screen.extend(self.filter.return_from_dialog().bytes());
        }
    }

    fn ring(&mut self, text: &str, line: Option<String>) {
        let text = printable(text).replace(';', ",");
        self.to_screen.extend(
            match self.spec.notification {
                Notification::Osc9 => format!("\x07\x1b]9;jail: {text}\x1b\\"),
                Notification::Osc777 => format!("\x07\x1b]777;notify;jail;{text}\x1b\\"),
                Notification::BellOnly => "\x07".into(),
            }
            .bytes(),
        );
        let settings = self.master.as_ref().and_then(|master| tcgetattr(master).ok());
        let is_plain = settings.is_some_and(|it| it.local_modes.contains(LocalModes::ICANON));
        if let Some(line) = line.filter(|_| is_plain && self.shows_output()) {
            let end = if self.real.adds_returns() { "\n" } else { "\r\n" };
            let start = if self.is_at_line_start { "" } else { end };
            self.to_screen.extend(format!("{start}jail: {}{end}", printable(line)).bytes());
            self.is_at_line_start = true;
        }
    }

    fn write_what_fits(&mut self) {
        let Some(master) = &self.master else { return self.hang_up() };
        let written = write_some(master, &mut self.to_command)
            .and_then(|()| write_some(&self.real, &mut self.to_screen));
        if written.is_err() {
            self.hang_up();
        }
    }

    /// Shows all that the command has written, and waits until the terminal has taken it.
    fn drain(&mut self) -> io::Result<()> {
        self.close_dialog();
        for _ in 0..MAX_CHUNKS_TO_DRAIN {
            if !self.read_output()? {
                break;
            }
        }
        self.flush();
        Ok(())
    }

    fn flush(&mut self) {
        while !self.to_screen.is_empty() {
            let waited =
                retry_on_intr(|| poll(&mut [PollFd::new(&self.real, PollFlags::OUT)], None));
            if waited.and_then(|_| write_some(&self.real, &mut self.to_screen)).is_err() {
                self.hang_up();
            }
        }
    }

    /// Leaves the real terminal as the relay found it.
    pub fn clean_up(&mut self) {
        // This fails if the supervisor has gone, and the terminal matters all the more then.
        let _ = self.drain();
        self.to_screen.extend(self.filter.clean_up().bytes());
        self.flush();
        self.release_keyboard();
    }
}

fn write_some(to: impl AsFd, bytes: &mut Vec<u8>) -> Result<(), Errno> {
    if bytes.is_empty() {
        return Ok(());
    }
    match rustix::io::write(to, bytes) {
        Ok(written) => _ = bytes.drain(..written),
        Err(Errno::AGAIN) => {}
        Err(errno) => return Err(errno),
    }
    Ok(())
}

/// A terminal pastes the path of a file that is dropped on it, often in quotes.
fn names_an_image(text: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(text) else { return false };
    let text = text.trim().trim_matches(['\'', '"']).to_lowercase();
    (text.starts_with(['/', '~']) || text.starts_with("file://"))
        && IMAGE_ENDINGS.iter().any(|ending| text.ends_with(ending))
}
