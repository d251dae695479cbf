//! Runs one of the user's programs outside the jail, where the project can't influence it.
//! The supervisor uses it, and so does the egress process before it confines itself.

use crate::{search_path, wait_until_readable};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};
use std::borrow::Cow;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

const MAX_OUTPUT: usize = 1 << 20;
/// How many spaces and the like a path in a variable may hold.
const MAX_WORDS: usize = 8;

/// How long to wait for output before looking again whether the program has ended.
const POLL_TIME: Duration = Duration::from_millis(20);
/// How long to wait at first for a program that has closed its output and is about to end.
const EXIT_PAUSE: Duration = Duration::from_micros(200);

#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it printed over {} MiB", .0 >> 20)]
    TooMuchOutput(usize),
    #[error("it took over {} s", .0.as_secs())]
    TooSlow(Duration),
    #[error("nobody waits for it any more")]
    Abandoned,
}

/// What becomes of a program's standard error.
#[derive(Clone, Copy)]
pub enum Stderr {
    Discarded,
    WithOutput,
}

/// The user's programs and variables, less whatever a jailed command has a say in.
#[derive(Clone, Copy)]
pub struct Programs<'a> {
    /// `PATH`, less anything that a jail can write.
    pub search_path: &'a [PathBuf],
    /// The trees that a jailed command can have written to.
    pub distrusted: &'a [PathBuf],
}

impl Programs<'_> {
    /// Whether a path leads into or through a distrusted tree.
    pub fn is_distrusted(&self, path: &Path) -> bool {
        // A step that doesn't resolve is judged by its ancestors.
        let mut steps = path.ancestors().filter_map(|step| step.canonicalize().ok());
        steps.any(|step| self.distrusted.iter().any(|tree| step.starts_with(tree)))
    }

    /// Whether a variable's value names such a path, as `PYTHONPATH` often does.
    fn points_into_project(&self, value: &OsStr) -> bool {
        let text = &with_home_expanded(value.as_bytes())[..];
        let ends_word = |byte: &u8| b":;,= \t\"'".contains(byte);
        // A path may hold any of those bytes too, so try each start with each end.
        let is_start = |at: &usize| {
            text[*at] == b'/'
                && text[..*at].rsplit(ends_word).next().is_some_and(|word| !word.contains(&b'/'))
        };
        (0..text.len()).filter(is_start).any(|start| {
            let ends = (start + 1..=text.len()).filter(|at| text.get(*at).is_none_or(ends_word));
            ends.take(MAX_WORDS)
                .any(|end| self.is_distrusted(OsStr::from_bytes(&text[start..end]).as_ref()))
        })
    }

    /// `npm run` and `npx` export the project's own `.npmrc`.
    fn is_from_project(&self, name: &OsStr, value: &OsStr) -> bool {
        name.as_encoded_bytes().starts_with(b"npm_") && std::env::var_os("npm_execpath").is_some()
            || value.as_encoded_bytes().contains(&b'/') && self.points_into_project(value)
    }

    /// The variable, unless it is empty or the project has a say in it.
    pub fn variable(&self, name: &str) -> Option<String> {
        let value = std::env::var(name).ok()?;
        if value.is_empty() || self.is_from_project(name.as_ref(), value.as_ref()) {
            return None;
        }
        Some(value)
    }

    /// Replaces each `${NAME}` or `${env.NAME}`. `None` if one isn't set.
    pub fn expand(&self, text: &str) -> Option<String> {
        let Some((before, rest)) = text.split_once("${") else { return Some(text.to_owned()) };
        let (name, after) = rest.split_once('}')?;
        let value = self.variable(name.trim_start_matches("env.").trim_end_matches('?'))?;
        Some(format!("{before}{value}{}", self.expand(after)?))
    }

    pub fn find(&self, name: impl AsRef<OsStr>) -> Option<PathBuf> {
        search_path::programs(name.as_ref(), self.search_path)
            .find(|path| path.is_absolute() && !self.is_distrusted(path))
    }

    /// Whether `other` would run the same as this does for each of `names`, and with the same
    /// variables. A full path among them may also be a file that a program is given.
    pub fn agrees_with(&self, other: &Programs<'_>, names: &[&str]) -> bool {
        let is_same_file = |name: &&str| {
            let path = Path::new(name);
            self.find(name) == other.find(name)
                && (path.is_relative() || self.is_distrusted(path) == other.is_distrusted(path))
        };
        // `command` replaces the first two, and the third is only where a shell stood before.
        let is_same_variable = |(name, value): (OsString, OsString)| {
            ["PATH", "PWD", "OLDPWD"].iter().any(|unused| name == *unused)
                || self.is_from_project(&name, &value) == other.is_from_project(&name, &value)
        };
        self.search_path == other.search_path
            && names.iter().all(is_same_file)
            && std::env::vars_os().all(is_same_variable)
    }

    /// `None` if there is no such program outside the project.
    pub fn command(&self, name: impl AsRef<OsStr>) -> Option<Command> {
        let mut command = Command::new(self.find(name)?);
        for (name, _) in
            std::env::vars_os().filter(|(name, value)| self.is_from_project(name, value))
        {
            command.env_remove(name);
        }
        let path = std::env::join_paths(self.search_path).ok().filter(|path| !path.is_empty());
        command
            .current_dir("/")
            .env("PWD", "/")
            .env("PATH", path.unwrap_or("/usr/bin:/bin".into()));
        Some(command)
    }
}

/// A value such as that of `GIT_SSH_COMMAND` goes to a shell, which knows the home by these names.
fn with_home_expanded(value: &[u8]) -> Cow<'_, [u8]> {
    if !value.contains(&b'~') && !value.contains(&b'$') {
        return value.into();
    }
    let home = format!("{}/", std::env::var("HOME").unwrap_or_default());
    let mut text = String::from_utf8_lossy(value).into_owned();
    for name in ["~/", "$HOME/", "${HOME}/", "$HOME\"/", "${HOME}\"/"] {
        text = text.replace(name, &home);
    }
    // The value is kept as well, since a folder's own name may hold those characters.
    [value, b" ", text.as_bytes()].concat().into()
}

/// The process groups of this process's running programs.
fn groups() -> MutexGuard<'static, Vec<Pid>> {
    static GROUPS: Mutex<Vec<Pid>> = Mutex::new(Vec::new());
    GROUPS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Ends the programs of every thread, with all that they started, and then this process.
pub fn end_all_and_exit(status: i32) -> ! {
    // The lock is never given back, so no thread starts another program.
    let groups = groups();
    for group in groups.iter() {
        // A group that can't be signalled has ended already.
        let _ = kill_process_group(*group, Signal::KILL);
    }
    crate::process::exit(status)
}

/// A program in a process group of its own. Dropping it ends the whole group, which a daemon has left.
/// The end of the thread that started it ends the program alone.
pub struct Running {
    child: Child,
    output: PipeReader,
}

impl Running {
    pub fn start(command: &mut Command, stderr: Stderr) -> io::Result<Running> {
        Running::start_reading(command, stderr, Stdio::null())
    }

    /// The same, with `input` as its standard input.
    pub fn start_with_input(
        command: &mut Command,
        stderr: Stderr,
        input: &[u8],
    ) -> io::Result<Running> {
        let file = File::from(memfd_create("input", MemfdFlags::CLOEXEC)?);
        file.write_all_at(input, 0)?;
        Running::start_reading(command, stderr, file.into())
    }

    /// With `socket` as its standard input and output. Its standard error then counts as its output.
    pub fn start_on_socket(command: &mut Command, socket: BorrowedFd<'_>) -> io::Result<Running> {
        let (output, writer) = io::pipe()?;
        command.stdin(socket.try_clone_to_owned()?).stdout(socket.try_clone_to_owned()?);
        Running::spawn(command.stderr(writer), output)
    }

    fn start_reading(command: &mut Command, stderr: Stderr, input: Stdio) -> io::Result<Running> {
        let (output, writer) = io::pipe()?;
        let errors = match stderr {
            Stderr::WithOutput => writer.try_clone()?.into(),
            Stderr::Discarded => Stdio::null(),
        };
        Running::spawn(command.stdin(input).stdout(writer).stderr(errors), output)
    }

    fn spawn(command: &mut Command, output: PipeReader) -> io::Result<Running> {
        crate::process::end_with_parent(command);
        let mut groups = groups();
        let child = command.process_group(0).spawn();
        // This closes our copies of the program's streams.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let child = child?;
        groups.push(Pid::from_child(&child));
        Ok(Running { child, output })
    }

    /// The program isn't reaped yet, so that the id of its group can't become another's.
    pub fn has_ended(&self) -> bool {
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(waitid(WaitId::Pid(Pid::from_child(&self.child)), options), Ok(None))
    }

    pub fn finish(self, limit: Duration) -> Result<(ExitStatus, Vec<u8>), ProgramError> {
        self.finish_within(limit, MAX_OUTPUT)
    }

    pub fn finish_within(
        self,
        limit: Duration,
        max_output: usize,
    ) -> Result<(ExitStatus, Vec<u8>), ProgramError> {
        let mut output = Vec::new();
        let status = self.follow(limit, None, |chunk| {
            output.extend(chunk);
            if output.len() > max_output {
                return Err(ProgramError::TooMuchOutput(max_output));
            }
            Ok(())
        })?;
        Ok((status, output))
    }

    /// Hands its output to `take` until it ends, or until `asker` is closed.
    pub fn follow(
        mut self,
        limit: Duration,
        asker: Option<BorrowedFd<'_>>,
        mut take: impl FnMut(&[u8]) -> Result<(), ProgramError>,
    ) -> Result<ExitStatus, ProgramError> {
        let (started, mut pause) = (Instant::now(), EXIT_PAUSE);
        let mut buffer = [0; 4096];
        while started.elapsed() < limit {
            // A daemon that the program started may keep the pipe open, so its end proves nothing.
            let has_ended = self.has_ended();
            let wait = if has_ended { Duration::ZERO } else { POLL_TIME };
            let [is_readable, is_abandoned] =
                wait_until_readable([Some(self.output.as_fd()), asker], Some(wait))
                    .map_err(io::Error::from)?;
            if is_abandoned {
                return Err(ProgramError::Abandoned);
            }
            let length = if is_readable { self.output.read(&mut buffer)? } else { 0 };
            take(&buffer[..length])?;
            if length == 0 && has_ended {
                return Ok(self.end()?);
            }
            if length == 0 && is_readable {
                std::thread::sleep(pause);
                pause = POLL_TIME.min(pause + pause / 8);
            }
        }
        Err(ProgramError::TooSlow(limit))
    }

    fn end(&mut self) -> io::Result<ExitStatus> {
        let own = Pid::from_child(&self.child);
        for group in groups().extract_if(.., |group| *group == own) {
            // These fail only if there is nothing left to end. The program may have left its group.
            let _ = kill_process_group(group, Signal::KILL);
            let _ = self.child.kill();
        }
        self.child.wait()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // This is clean-up, and the program may have ended already.
        let _ = self.end();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(script: &str, limit: Duration) -> Result<(ExitStatus, Vec<u8>), ProgramError> {
        let search_path = ["/bin".into(), "/usr/bin".into()];
        let distrusted = [std::env::current_dir().unwrap()];
        let programs = Programs { search_path: &search_path, distrusted: &distrusted };
        let mut shell = programs.command("sh").unwrap();
        Running::start(shell.args(["-c", script]), Stderr::Discarded)?.finish(limit)
    }

    #[test]
    fn a_program_runs_outside_the_project_and_within_limits() {
        let minute = Duration::from_secs(60);
        assert!(std::env::var_os("CARGO_MANIFEST_DIR").is_some());
        assert_eq!(run("echo $PWD $CARGO_MANIFEST_DIR", minute).unwrap().1, b"/\n");
        assert!(run("exec yes", minute).unwrap_err().to_string().contains("1 MiB"));
        let stalled = run("exec sleep 60", Duration::from_millis(50));
        assert!(stalled.unwrap_err().to_string().contains("took over"));
    }
}
