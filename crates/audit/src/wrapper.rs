//! Runs the survey through another program's sandbox, and listens outside it.

use crate::network::Ears;
use crate::survey::{Outside, Survey};
use crate::{Error, files, print};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use jail_spec::text::printable;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::process::{Pid, Signal};
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

/// Starts the probe's argument and its line of output, and changes when either format does.
const TAG: &str = "jail-audit-1.";
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// How long the wrapper may take to tidy up, once the probe has reported.
const GRACE: Duration = Duration::from_secs(5);
const MAX_OUTPUT: usize = 4 << 20;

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

/// The inner end: surveys this sandbox and prints the result for the audit outside.
pub fn probe(arguments: &[OsString]) -> Result<u8, Error> {
    let [request] = arguments else { return Err(Error::ProbeArguments) };
    let outside: Outside = request.to_str().and_then(decode).ok_or(Error::ProbeArguments)?;
    print(&format!("{}\n", encode(&Survey::take(Some(&outside))?)))?;
    Ok(0)
}

pub fn survey(wrapper: &[OsString]) -> Result<Survey, Error> {
    let probe = std::env::current_exe().map_err(Error::system("find jail's own binary"))?;
    let ears = Ears::open()?;
    let named = wrapper[1..].iter().filter_map(|word| std::path::absolute(word).ok());
    let own_files =
        files::which(&wrapper[0]).into_iter().chain(named.filter(|path| path.is_file()));
    let outside = Outside::describe(&own_files.collect::<Vec<PathBuf>>(), ears.listeners())?;
    let mut child = Command::new(&wrapper[0])
        .args(&wrapper[1..])
        .args([probe.as_os_str(), "audit-probe".as_ref(), encode(&outside).as_ref()])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|cause| Error::WrapperStart { program: wrapper[0].clone(), cause })?;
    let ([stdout, stderr], ending) = collect(&mut child);
    let Some(mut survey) = decode::<Survey>(&String::from_utf8_lossy(&stdout)) else {
        return Err(Error::NoReport { ending, said: last_words(&stderr), probe });
    };
    survey.network.heard = ears.heard(true);
    Ok(survey)
}

/// The wrapper's output and how it ended. It never waits for a daemon that holds the pipes open.
fn collect(child: &mut Child) -> ([Vec<u8>; 2], String) {
    const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 10_000_000 };
    let mut pipes =
        [child.stdout.take().map(OwnedFd::from), child.stderr.take().map(OwnedFd::from)];
    let mut output = [Vec::new(), Vec::new()];
    let mut deadline = Instant::now() + TIME_LIMIT;
    while Instant::now() < deadline {
        let status = child.try_wait().ok().flatten();
        let mut is_quiet = true;
        for (slot, bytes) in pipes.iter_mut().zip(&mut output) {
            let is_ready = |pipe: &&OwnedFd| {
                rustix::event::poll(&mut [PollFd::new(pipe, PollFlags::IN)], Some(&TICK)) == Ok(1)
            };
            let Some(pipe) = slot.as_ref().filter(is_ready) else { continue };
            let mut chunk = [0; 1 << 16];
            match rustix::io::read(pipe, &mut chunk) {
                Ok(size @ 1..) if bytes.len() < MAX_OUTPUT => bytes.extend(&chunk[..size]),
                _ => *slot = None,
            }
            is_quiet = false;
        }
        match status {
            Some(status) if is_quiet => return (output, format!("ended ({status})")),
            _ if is_quiet => std::thread::sleep(Duration::from_millis(5)),
            _ if decode::<Survey>(&String::from_utf8_lossy(&output[0])).is_some() => {
                deadline = deadline.min(Instant::now() + GRACE);
            }
            _ => {}
        }
    }
    stop(child);
    (output, format!("was stopped after {} seconds", TIME_LIMIT.as_secs()))
}

fn stop(child: &mut Child) {
    let deadline = Instant::now() + Duration::from_secs(2);
    if matches!(child.try_wait(), Ok(None)) {
        // A container engine's client needs the chance to take its container with it.
        let _ = rustix::process::kill_process(Pid::from_child(child), Signal::TERM);
    }
    while matches!(child.try_wait(), Ok(None)) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(20));
    }
    let _ = child.kill().and_then(|()| child.wait());
}

/// The end of what the wrapper said, less any secret that it echoed.
fn last_words(stderr: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(stderr).into_owned();
    for (name, value) in std::env::vars_os() {
        let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
        if jail_spec::secrets::holds_secret(&name, &value) {
            text = text.replace(&*value, &format!("${name}"));
        }
    }
    let lines: Vec<&str> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let shorten = |line: &&str| printable(line.chars().take(300).collect::<String>());
    lines[lines.len().saturating_sub(5)..]
        .iter()
        .map(|line| format!("\n> {}", shorten(line)))
        .collect()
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
