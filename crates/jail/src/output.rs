//! Everything that `jail` prints goes through here.

use crate::Result;
use jail_spec::text::printable;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

/// Writes a message to stderr, with any later lines indented beneath its first.
pub fn say(message: impl Display) {
    // The command may have the terminal in raw mode, where a newline alone doesn't return.
    let is_raw = rustix::termios::tcgetattr(io::stderr())
        .is_ok_and(|settings| !settings.output_modes.contains(rustix::termios::OutputModes::OPOST));
    let end = if is_raw { "\r\n" } else { "\n" };
    let lines: Vec<String> = message.to_string().lines().map(printable).collect();
    let _ = io::stderr()
        .write_all(format!("jail: {}{end}", lines.join(&format!("{end}      "))).as_bytes());
}

/// For while the command runs: it can stop the terminal's output, and the launcher has work to do.
pub fn say_unless_stalled(message: impl Display) {
    let mut stderr = [PollFd::from_borrowed_fd(rustix::stdio::stderr(), PollFlags::OUT)];
    if poll(&mut stderr, Some(&Timespec { tv_sec: 0, tv_nsec: 200_000_000 })) != Ok(0) {
        say(message);
    }
}

/// Writes a line to stdout. If the reader has gone, as `head` does, there is nothing more to do.
pub fn print(line: impl Display) {
    match writeln!(io::stdout(), "{line}") {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            std::process::exit(128 + libc::SIGPIPE)
        }
        Err(error) => {
            say(format!("can't write the output: {error}"));
            std::process::exit(crate::REFUSED.into());
        }
    }
}

/// Asks on the terminal. Having no terminal never means yes.
pub fn confirm(question: &str, command: &str) -> Result<bool> {
    if !io::stdin().is_terminal() {
        return Err(format!(
            "there is no terminal to ask on\nto go ahead without asking: {command} --yes"
        )
        .into());
    }
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// For `map_err`: says what was being done to which path.
pub fn failed<E: Into<io::Error>>(
    action: &'static str,
    path: &std::path::Path,
) -> impl FnOnce(E) -> jail_resolve::Error {
    jail_resolve::Error::io(action, path)
}
