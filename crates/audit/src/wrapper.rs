//! Runs the probe through another program's sandbox, and listens outside it.

use crate::error::{AuditError, WrapperEnding};
use crate::evidence::Evidence;
use crate::host::HostFacts;
use crate::inspect;
use crate::listeners::{Arrivals, Listeners};
use crate::output::print;
use crate::run_policy::RunPolicy;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use jail_spec::secrets::holds_secret;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal};
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Starts the probe's argument and its line of output, and changes when either format does.
const TAG: &str = "jail-audit-3.";
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// How long the wrapper may take to tidy up, once the probe has reported.
const GRACE: Duration = Duration::from_secs(5);
/// How long the wrapper may take to end after `SIGTERM`.
const STOP_LIMIT: Duration = Duration::from_secs(2);
const POLL_TIMEOUT: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
const IDLE_PAUSE: Duration = Duration::from_millis(5);
const MAX_OUTPUT: usize = 4 << 20;
const CHUNK_BYTES: usize = 1 << 16;
const MAX_QUOTED_LINES: usize = 5;
const MAX_QUOTED_CHARACTERS: usize = 300;

/// One word that survives a shell, a terminal and a log prefix.
fn encode(value: &impl serde::Serialize) -> String {
    format!("{TAG}{}.", BASE64.encode(serde_json::json!(value).to_string()))
}

fn decode<T: serde::de::DeserializeOwned>(text: &str) -> Option<T> {
    // A wrapper may echo its command line, and with it the request.
    text.split(TAG)
        .skip(1)
        .find_map(|rest| serde_json::from_slice(&BASE64.decode(rest.split_once('.')?.0).ok()?).ok())
}

/// The inner end: examines this sandbox and prints the result for the audit outside.
pub fn probe(arguments: &[OsString], run: Option<RunPolicy>) -> Result<u8, AuditError> {
    let [request] = arguments else { return Err(AuditError::ProbeArguments) };
    let host: HostFacts = request.to_str().and_then(decode).ok_or(AuditError::ProbeArguments)?;
    print(&format!("{}\n", encode(&Evidence::gather(Some(&host), run)?)))?;
    Ok(0)
}

/// The outer end: adds the probe to the wrapper's command line, and reads what it reports.
pub fn gather_through(program: &OsStr, arguments: &[OsString]) -> Result<Evidence, AuditError> {
    let probe = std::env::current_exe().map_err(AuditError::system("find jail's own binary"))?;
    let listeners = Listeners::open()?;
    let mut wrapper_files = Vec::from_iter(inspect::find_program(program));
    for argument in arguments {
        if let Ok(path) = std::path::absolute(argument)
            && path.is_file()
        {
            wrapper_files.push(path);
        }
    }
    let host = HostFacts::gather(wrapper_files, listeners.addresses())?;
    let mut child = Command::new(program)
        .args(arguments)
        .args([probe.as_os_str(), "audit-probe".as_ref(), encode(&host).as_ref()])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|cause| AuditError::WrapperStart { program: program.into(), cause })?;
    let mut stdout = Capture::new(child.stdout.take());
    let mut stderr = Capture::new(child.stderr.take());
    let ending = wait(&mut child, &mut stdout, &mut stderr);
    let Some(mut evidence) = decode::<Evidence>(&stdout.text()) else {
        return Err(AuditError::NoReport { ending, stderr_tail: last_lines(stderr.text()), probe });
    };
    evidence.network.arrivals = Arrivals { is_outside: true, ..listeners.arrivals() };
    Ok(evidence)
}

/// One of the wrapper's output streams.
struct Capture {
    /// `None` once the stream has ended, failed or grown too long.
    pipe: Option<OwnedFd>,
    bytes: Vec<u8>,
}

impl Capture {
    fn new(pipe: Option<impl Into<OwnedFd>>) -> Self {
        Capture { pipe: pipe.map(Into::into), bytes: Vec::new() }
    }

    /// False if nothing happened on the pipe for a moment.
    fn read_some(&mut self) -> bool {
        let Some(pipe) = &self.pipe else { return false };
        if rustix::event::poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&POLL_TIMEOUT))
            != Ok(1)
        {
            return false;
        }
        let mut chunk = [0; CHUNK_BYTES];
        match rustix::io::read(pipe, &mut chunk) {
            Ok(size @ 1..) if self.bytes.len() < MAX_OUTPUT => self.bytes.extend(&chunk[..size]),
            _ => self.pipe = None,
        }
        true
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }
}

/// Reads until the wrapper has ended. It never waits for a daemon that holds the pipes open.
fn wait(child: &mut Child, stdout: &mut Capture, stderr: &mut Capture) -> WrapperEnding {
    let mut deadline = Instant::now() + TIME_LIMIT;
    while Instant::now() < deadline {
        // The status is asked for first, so that no output written before the exit is missed.
        let status = child.try_wait();
        let stdout_was_active = stdout.read_some();
        let stderr_was_active = stderr.read_some();
        if stdout_was_active || stderr_was_active {
            if decode::<Evidence>(&stdout.text()).is_some() {
                deadline = deadline.min(Instant::now() + GRACE);
            }
        } else if let Ok(Some(status)) = status {
            return WrapperEnding::Exited(status);
        } else {
            std::thread::sleep(IDLE_PAUSE);
        }
    }
    stop(child);
    WrapperEnding::TimedOut(TIME_LIMIT)
}

/// This is clean-up, and a signal fails only if the wrapper has ended or isn't ours to end.
fn stop(child: &mut Child) {
    let deadline = Instant::now() + STOP_LIMIT;
    if matches!(child.try_wait(), Ok(None)) {
        // A container engine's client needs the chance to take its container with it.
        let _ = rustix::process::kill_process(Pid::from_child(child), Signal::TERM);
    }
    while matches!(child.try_wait(), Ok(None)) && Instant::now() < deadline {
        std::thread::sleep(IDLE_PAUSE);
    }
    let _ = child.kill().and_then(|()| child.wait());
}

/// The end of what the wrapper said, less any secret that it echoed.
fn last_lines(mut text: String) -> Vec<String> {
    for (name, value) in std::env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        if holds_secret(&name, &value) {
            text = text.replace(&*value, &format!("${name}"));
        }
    }
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let tail = &lines[lines.len().saturating_sub(MAX_QUOTED_LINES)..];
    tail.iter().map(|line| line.chars().take(MAX_QUOTED_CHARACTERS).collect()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_report_among_a_wrappers_own_output() {
        let noisy = format!("+ run {}\r\n[box] {}\r\nbye", encode(&"request"), encode(&[1, 2]));
        assert_eq!(decode::<Vec<u8>>(&noisy), Some(vec![1, 2]));
        assert_eq!(decode::<Vec<u8>>(&noisy[..noisy.len() - 8]), None);
    }
}
