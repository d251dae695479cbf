//! Everything that `jail` prints goes through here.

use jail_spec::text::printable;
use jail_spec::{Explain, Failure};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::Serialize;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use tracing_subscriber::fmt::format::FmtSpan;

#[derive(Debug, thiserror::Error)]
pub enum OutputError {
    #[error("there is no terminal to ask on")]
    NoTerminal(&'static str),
    #[error("can't ask on the terminal: {0}")]
    Terminal(#[from] io::Error),
    #[error("can't write the output: {0}")]
    Json(#[from] serde_json::Error),
}

impl Explain for OutputError {
    fn remedy(&self) -> Option<String> {
        match self {
            OutputError::NoTerminal(command) => {
                Some(format!("to go ahead without asking: {command} --yes"))
            }
            OutputError::Terminal(_) | OutputError::Json(_) => None,
        }
    }
}

/// Writes a message to stderr, with any later lines indented beneath its first.
pub fn say(message: impl Display) {
    // The command may have the terminal in raw mode, where a newline alone doesn't return.
    let is_raw = rustix::termios::tcgetattr(io::stderr())
        .is_ok_and(|settings| !settings.output_modes.contains(rustix::termios::OutputModes::OPOST));
    let end = if is_raw { "\r\n" } else { "\n" };
    let lines: Vec<String> = message.to_string().lines().map(printable).collect();
    say_verbatim(&format!("jail: {}{end}", lines.join(&format!("{end}      "))));
}

pub fn say_failure(failure: &Failure) {
    say(failure.to_text());
}

/// Writes text that is printable already to stderr.
pub fn say_verbatim(text: &str) {
    // If stderr is broken, there is nowhere left to say so.
    let _ = io::stderr().write_all(text.as_bytes());
}

/// For while the command runs: it can stop the terminal's output, and the supervisor has work to do.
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
            std::process::exit(jail_spec::EXIT_REFUSED.into());
        }
    }
}

pub fn print_json(value: &impl Serialize) -> Result<(), OutputError> {
    print(serde_json::to_string_pretty(value)?);
    Ok(())
}

pub fn print_json_line(value: &impl Serialize) -> Result<(), OutputError> {
    print(serde_json::to_string(value)?);
    Ok(())
}

/// Asks on the terminal. Having no terminal never means yes.
pub fn confirm(question: &str, command: &'static str) -> Result<bool, OutputError> {
    if !io::stdin().is_terminal() {
        return Err(OutputError::NoTerminal(command));
    }
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// `--verbose`: prints each step of this process as it ends, and each decision as it is made.
pub fn trace_steps() {
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_max_level(tracing::Level::DEBUG)
        .with_span_events(FmtSpan::CLOSE)
        .with_level(false)
        .with_target(false)
        .init();
}
