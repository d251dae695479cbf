//! Runs one of the user's programs outside the jail, where the project can't influence it.
//! The supervisor uses it, and so does the egress process before it confines itself.

use crate::search_path;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, memfd_create};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

const MAX_OUTPUT: usize = 1 << 20;
/// How many spaces and the like a path in a variable may hold.
const MAX_WORDS: usize = 8;

/// How long to wait for output before looking again whether the program has ended.
const POLL_TIME: Timespec = Timespec { tv_sec: 0, tv_nsec: 20_000_000 };
/// How long to wait for a program that has closed its output and is about to end.
const EXIT_PAUSE: Duration = Duration::from_micros(200);

#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it printed over {} MiB", .0 >> 20)]
    TooMuchOutput(usize),
    #[error("it took over {} s", .0.as_secs())]
    TooSlow(Duration),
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
        let text = value.as_bytes();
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

/// Dropping it ends the program, and so does the end of the thread that started it.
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

    fn start_reading(command: &mut Command, stderr: Stderr, input: Stdio) -> io::Result<Running> {
        let (output, writer) = io::pipe()?;
        let errors = match stderr {
            Stderr::WithOutput => writer.try_clone()?.into(),
            Stderr::Discarded => Stdio::null(),
        };
        crate::process::end_with_parent(command);
        let child = command.stdin(input).stdout(writer).stderr(errors).spawn();
        command.stdout(Stdio::null()).stderr(Stdio::null()); // Closes our ends of the pipe.
        Ok(Running { child: child?, output })
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    pub fn finish(self, limit: Duration) -> Result<(ExitStatus, Vec<u8>), ProgramError> {
        self.finish_within(limit, MAX_OUTPUT)
    }

    pub fn finish_within(
        mut self,
        limit: Duration,
        max_output: usize,
    ) -> Result<(ExitStatus, Vec<u8>), ProgramError> {
        let started = Instant::now();
        let mut output = Vec::new();
        let mut buffer = [0; 4096];
        while started.elapsed() < limit {
            // A daemon that the program started may keep the pipe open, so its end proves nothing.
            let status = self.child.try_wait()?;
            let wait = if status.is_some() { Timespec::default() } else { POLL_TIME };
            let readable =
                poll(&mut [PollFd::new(&self.output, PollFlags::IN)], Some(&wait)) == Ok(1);
            let read = if readable { self.output.read(&mut buffer)? } else { 0 };
            output.extend(&buffer[..read]);
            match status {
                _ if output.len() > max_output => {
                    return Err(ProgramError::TooMuchOutput(max_output));
                }
                Some(status) if read == 0 => return Ok((status, output)),
                None if readable && read == 0 => std::thread::sleep(EXIT_PAUSE),
                _ => {}
            }
        }
        Err(ProgramError::TooSlow(limit))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // This is clean-up, and the program may have ended already.
        let _ = self.child.kill();
        let _ = self.child.wait();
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
