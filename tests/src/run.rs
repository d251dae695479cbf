//! Running a command with a deadline, and checking what it did.

use crate::patience;
use rustix::process::{Pid, Signal, kill_process};
use std::ffi::OsStr;
use std::io::{Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fmt, fs};

/// Waits until `condition` holds, and fails the test if it never does.
#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_in_time(condition), "timed out waiting until {what}");
}

pub(crate) fn holds_in_time(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > patience() {
            return false;
        }
        thread::sleep((start.elapsed() / 8).min(Duration::from_millis(20)));
    }
    true
}

/// The proportional set size of a process, in KiB.
pub fn memory_of(pid: Pid) -> f64 {
    let rollup =
        fs::read_to_string(format!("/proc/{}/smaps_rollup", pid.as_raw_nonzero())).unwrap();
    let mut after_label = rollup.split_whitespace().skip_while(|word| *word != "Pss:");
    after_label.nth(1).unwrap().parse().unwrap()
}

/// A command that hasn't started yet.
#[must_use]
pub struct Run(Command);

impl Run {
    pub(crate) fn new(mut command: Command) -> Run {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Run(command)
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Run {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
        self.0.args(args);
        self
    }

    pub fn sh(self, script: &str) -> Run {
        self.args(["sh", "-ec", script])
    }

    /// Adds `probe` with one argument for each step.
    pub fn probe(self, steps: &[impl AsRef<str>]) -> Run {
        self.arg("probe").args(steps.iter().map(AsRef::as_ref))
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Run {
        self.0.env(name, value);
        self
    }

    pub fn env_remove(mut self, name: &str) -> Run {
        self.0.env_remove(name);
        self
    }

    pub fn cwd(mut self, folder: impl AsRef<Path>) -> Run {
        self.0.current_dir(folder);
        self
    }

    pub fn stdin(mut self, stdin: impl Into<Stdio>) -> Run {
        self.0.stdin(stdin);
        self
    }

    pub fn stdout(mut self, stdout: impl Into<Stdio>) -> Run {
        self.0.stdout(stdout);
        self
    }

    pub fn into_command(self) -> Command {
        self.0
    }

    /// Starts it in a process group of its own, so that no signal of a test's reaches the suite.
    #[track_caller]
    pub fn spawn(mut self) -> Running {
        let command =
            format!("{:?} {:?}", self.0.get_program(), self.0.get_args().collect::<Vec<_>>());
        let child = self.0.process_group(0).spawn();
        let mut child = child.unwrap_or_else(|error| panic!("can't start {command}: {error}"));
        let (stdout, stderr) = (Capture::of(child.stdout.take()), Capture::of(child.stderr.take()));
        Running { command, child, stdout, stderr }
    }

    /// Runs it to its end, with empty input.
    #[track_caller]
    pub fn output(self) -> Output {
        self.spawn().wait()
    }

    /// Requires success, and returns the standard output less its last line break.
    #[track_caller]
    pub fn ok(self) -> String {
        self.output().ok()
    }
}

/// Everything that has been read from a stream so far.
pub(crate) struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Capture {
    pub(crate) fn of(stream: Option<impl Read + Send + 'static>) -> Capture {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = bytes.clone();
        let reader = stream.map(|mut stream| {
            thread::spawn(move || {
                let mut buffer = [0; 16384];
                while let Ok(count @ 1..) = stream.read(&mut buffer) {
                    sink.lock().unwrap().extend(&buffer[..count]);
                }
            })
        });
        Capture { bytes, reader }
    }

    pub(crate) fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }

    pub(crate) fn ended(&self) -> bool {
        self.reader.as_ref().is_none_or(JoinHandle::is_finished)
    }
}

/// A started command. Dropping it kills the process.
pub struct Running {
    command: String,
    child: Child,
    stdout: Capture,
    stderr: Capture,
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    pub fn send(&mut self, input: &str) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    /// Waits until `text` has appeared on either output.
    #[track_caller]
    pub fn expect(&self, text: &str) {
        let seen = || self.stdout().contains(text) || self.stderr().contains(text);
        holds_in_time(|| seen() || (self.stdout.ended() && self.stderr.ended()));
        assert!(seen(), "never printed {text:?}: {}", self.so_far(-1));
    }

    /// Every living process beneath this one, with its name.
    pub fn descendants(&self) -> Vec<(Pid, String)> {
        descendants_of(&self.child)
    }

    /// The supervisor and its helpers.
    pub fn helpers(&self) -> Vec<Pid> {
        // The command is called `init` too, until it has started.
        let all = self.descendants();
        let named = |name| all.iter().find(|process| process.1 == name);
        let helpers = ["init", "egress", "subreaper", "relay"].into_iter().filter_map(named);
        helpers.map(|process| process.0).chain([self.pid()]).collect()
    }

    /// The descendant called `name`, such as the helpers `init` and `egress`.
    #[track_caller]
    pub fn descendant(&self, name: &str) -> Pid {
        let all = self.descendants();
        let found = all.iter().find(|process| process.1 == name);
        found.unwrap_or_else(|| panic!("no process called {name} among {all:?}")).0
    }

    /// Closes its input, and waits until it has ended and nothing holds its outputs open.
    #[track_caller]
    pub fn wait(mut self) -> Output {
        self.child.stdin = None;
        self.wait_with_input_open()
    }

    #[track_caller]
    pub fn wait_with_input_open(mut self) -> Output {
        let ended = holds_in_time(|| {
            self.stdout.ended() && self.stderr.ended() && self.child.try_wait().unwrap().is_some()
        });
        assert!(ended, "timed out: {}", self.so_far(-1));
        let status = self.child.wait().unwrap();
        self.so_far(status.code().unwrap_or_else(|| 128 + status.signal().unwrap()))
    }

    fn so_far(&self, status: i32) -> Output {
        let command = self.command.chars().take(2000).collect();
        Output { command, status, stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // Until the child has been reaped, its group's id can't belong to anything else.
        if let Ok(None) = self.child.try_wait() {
            let _ = rustix::process::kill_process_group(self.pid(), Signal::KILL);
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

#[derive(Debug)]
pub struct Output {
    command: String,
    /// As a shell reports it: 128+N for signal N.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Requires success, and returns the standard output less its last line break.
    #[track_caller]
    pub fn ok(&self) -> String {
        self.exits(0).stdout.strip_suffix('\n').unwrap_or(&self.stdout).to_owned()
    }

    #[track_caller]
    pub fn lines(&self) -> Vec<String> {
        self.ok().lines().map(String::from).collect()
    }

    #[track_caller]
    pub fn exits(&self, status: i32) -> &Output {
        assert!(self.status == status, "expected exit status {status}: {self}");
        self
    }

    #[track_caller]
    pub fn fails(&self) -> &Output {
        assert!(self.status != 0, "expected a failure: {self}");
        self
    }

    /// Requires each of `words` on the standard error.
    #[track_caller]
    pub fn says(&self, words: &[&str]) -> &Output {
        for word in words {
            assert!(self.stderr.contains(word), "expected {word:?} on stderr: {self}");
        }
        self
    }
}

impl fmt::Display for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Output { command, status, stdout, stderr } = self;
        write!(f, "{command}\n--- status {status}\n--- stdout\n{stdout}\n--- stderr\n{stderr}")
    }
}

pub(crate) fn descendants_of(child: &Child) -> Vec<(Pid, String)> {
    let all: Vec<(i32, i32, String)> = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| {
            let stat = fs::read_to_string(entry.ok()?.path().join("stat")).ok()?;
            let (pid, rest) = stat.split_once(" (")?;
            let (name, rest) = rest.rsplit_once(") ")?;
            Some((pid.parse().ok()?, rest.split(' ').nth(1)?.parse().ok()?, name.to_owned()))
        })
        .collect();
    let (mut found, mut parents) = (Vec::new(), vec![child.id() as i32]);
    while let Some(parent) = parents.pop() {
        for (pid, _, name) in all.iter().filter(|process| process.1 == parent) {
            parents.push(*pid);
            found.push((Pid::from_raw(*pid).unwrap(), name.clone()));
        }
    }
    found
}
