//! Runs one of the user's programs outside the jail, where the project can't influence it.

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::borrow::Cow;
use std::ffi::OsStr;
use std::io::{self, PipeReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

const MAX_OUTPUT: usize = 1 << 20;
/// How many spaces and the like a path in a variable may hold.
const MAX_WORDS: usize = 8;

/// The trees that a jailed command can have written to.
static HOSTILE: OnceLock<Vec<PathBuf>> = OnceLock::new();

/// Call it before any program is run. Until then, only the current folder is distrusted.
pub fn distrust(trees: Vec<PathBuf>) {
    let _ = HOSTILE.set(trees);
}

/// Whether a path leads into or through a tree that a jailed command can have written to.
pub fn is_in_reach_of_jail(path: &Path) -> bool {
    let here = || {
        let home = std::env::home_dir().unwrap_or("/".into());
        Vec::from_iter(std::env::current_dir().ok().filter(|here| !home.starts_with(here)))
    };
    let trees = HOSTILE.get().map_or_else(|| Cow::Owned(here()), Cow::Borrowed);
    let mut steps = path.ancestors().filter_map(|step| step.canonicalize().ok());
    steps.any(|step| trees.iter().any(|tree| step.starts_with(tree)))
}

/// Whether a variable's value names such a path, as `PYTHONPATH` often does.
fn points_into_project(value: &OsStr) -> bool {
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
            .any(|end| is_in_reach_of_jail(OsStr::from_bytes(&text[start..end]).as_ref()))
    })
}

/// `npm run` and `npx` export the project's own `.npmrc`.
fn is_from_project(name: &OsStr, value: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b"npm_") && std::env::var_os("npm_execpath").is_some()
        || value.as_encoded_bytes().contains(&b'/') && points_into_project(value)
}

/// The variable, unless it is empty or the project has a say in it.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?;
    (!value.is_empty() && !is_from_project(name.as_ref(), value.as_ref())).then_some(value)
}

pub fn find(name: impl AsRef<Path>, search_path: &[PathBuf]) -> Option<PathBuf> {
    let name = name.as_ref();
    let runs = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    let is_safe = |path: &PathBuf| runs(path) && !is_in_reach_of_jail(path);
    if name.is_absolute() {
        return Some(name.to_owned()).filter(is_safe);
    }
    search_path.iter().filter(|dir| dir.is_absolute()).map(|dir| dir.join(name)).find(is_safe)
}

/// `None` if there is no such program outside the project.
pub fn command(name: impl AsRef<Path>, search_path: &[PathBuf]) -> Option<Command> {
    let mut command = Command::new(find(name, search_path)?);
    for (name, _) in std::env::vars_os().filter(|(name, value)| is_from_project(name, value)) {
        command.env_remove(name);
    }
    let path = std::env::join_paths(search_path).ok().filter(|path| !path.is_empty());
    command.current_dir("/").env("PWD", "/").env("PATH", path.unwrap_or("/usr/bin:/bin".into()));
    Some(command)
}

/// Dropping it ends the program, and so does the end of the thread that started it.
pub struct Running {
    child: Child,
    output: PipeReader,
}

impl Running {
    pub fn start(command: &mut Command, with_errors: bool) -> io::Result<Running> {
        let (output, writer) = io::pipe()?;
        let errors = if with_errors { writer.try_clone()?.into() } else { Stdio::null() };
        jail_sys::process::end_with_parent(command);
        let child = command.stdin(Stdio::null()).stdout(writer).stderr(errors).spawn();
        command.stdout(Stdio::null()).stderr(Stdio::null()); // Closes our ends of the pipe.
        Ok(Running { child: child?, output })
    }

    pub fn finish(mut self, limit: Duration) -> io::Result<(ExitStatus, Vec<u8>)> {
        let started = Instant::now();
        let mut output = Vec::new();
        let mut buffer = [0; 4096];
        while started.elapsed() < limit {
            // A daemon that the program started may keep the pipe open, so its end proves nothing.
            let status = self.child.try_wait()?;
            let wait =
                Timespec { tv_sec: 0, tv_nsec: if status.is_some() { 0 } else { 20_000_000 } };
            let readable =
                poll(&mut [PollFd::new(&self.output, PollFlags::IN)], Some(&wait)) == Ok(1);
            let read = if readable { self.output.read(&mut buffer)? } else { 0 };
            output.extend(&buffer[..read]);
            match status {
                _ if output.len() > MAX_OUTPUT => {
                    return Err(io::Error::other("it printed over 1 MiB"));
                }
                Some(status) if read == 0 => return Ok((status, output)),
                None if readable && read == 0 => std::thread::sleep(Duration::from_micros(200)),
                _ => {}
            }
        }
        Err(io::Error::other(format!("it took over {} s", limit.as_secs())))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(script: &str, limit: Duration) -> io::Result<(ExitStatus, Vec<u8>)> {
        let mut shell = command("sh", &["/bin".into(), "/usr/bin".into()]).unwrap();
        Running::start(shell.args(["-c", script]), false)?.finish(limit)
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
