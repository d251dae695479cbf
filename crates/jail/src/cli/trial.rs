//! A trial: a whole launch in a made-up project, whose command checks the walls from inside.

use super::own_binary;
use crate::Result;
use jail_spec::text::printable;
use jail_spec::{Explain, Failure, Mode};
use jail_sys::files::{self, FileError};
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

/// `$TMPDIR` isn't among them, because it could lie in a project that a jailed command can change.
const TEMPORARY_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
const PATIENCE: Duration = Duration::from_secs(30);
const PROTECTED: &str = ".envrc";

#[derive(Debug, thiserror::Error)]
enum TrialError {
    #[error("can't make a folder in /tmp, /var/tmp or /dev/shm: {0}")]
    NoFolder(io::Error),
    #[error("can't start a trial launch: {0}")]
    Start(#[from] io::Error),
    #[error("a trial launch hadn't ended after {} seconds", PATIENCE.as_secs())]
    Hung,
    #[error("a trial launch ended with no message ({0})")]
    Silent(ExitStatus),
    #[error("the command could {0}")]
    WallIsDown(&'static str),
    #[error("the command couldn't write in its project, {}: {source}", printable(project))]
    ProjectClosed { project: PathBuf, source: io::Error },
}

impl Explain for TrialError {
    fn remedy(&self) -> Option<String> {
        let remedy = match self {
            TrialError::NoFolder(_) => "make one of them writable, or free some space there",
            TrialError::Start(_) | TrialError::Hung | TrialError::Silent(_) => {
                "`jail --verbose -- true` in a project shows each step"
            }
            TrialError::WallIsDown(_) => {
                "`jail policy show` says whether a managed policy grants that; if none does, report it"
            }
            TrialError::ProjectClosed { .. } => "check that its filesystem works with Landlock",
        };
        Some(remedy.into())
    }
}

/// Makes an empty folder that only this user can enter, and that no run has seen.
pub fn fresh_folder(prefix: &str) -> Result<PathBuf> {
    let name = files::random_name().map_err(|errno| TrialError::NoFolder(errno.into()))?;
    let mut last_error = io::Error::from(ErrorKind::NotFound);
    for parent in TEMPORARY_FOLDERS {
        let folder = Path::new(parent).join(format!("{prefix}-{name}"));
        match DirBuilder::new().mode(0o700).create(&folder) {
            Ok(()) => return Ok(folder),
            Err(error) => last_error = error,
        }
    }
    Err(TrialError::NoFolder(last_error).into())
}

/// Tries `mode`, and leaves nothing behind.
pub fn run(mode: Mode) -> Result<()> {
    let top = fresh_folder("jail-trial")?;
    let outcome = launch_in(&top, mode);
    let removed = files::remove_tree(&top).map_err(FileError::at("remove", &top));
    outcome.and(removed.map_err(Failure::from))
}

/// The home folder is made up too, so that the user's policy runs no command and no run is recorded.
fn launch_in(top: &Path, mode: Mode) -> Result<()> {
    let (home, project, messages) = (top.join("home"), top.join("project"), top.join("messages"));
    files::write(top, "home/private".as_ref(), b"private", 0o600)?;
    files::write(top, &Path::new("project").join(PROTECTED), b"", 0o600)?;
    let stderr = File::create(&messages).map_err(FileError::at("write", &messages))?;

    let mut launch = Command::new(own_binary()?);
    launch.args(["--quiet", "--mode", &mode.to_string(), "--"]);
    launch.arg(own_binary()?).arg("trial-probe").arg(home.join("private"));
    launch.current_dir(project).env("HOME", home);
    launch.env_remove("XDG_CONFIG_HOME").env_remove("XDG_STATE_HOME");
    let status = wait_for(launch.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr))?;
    if status.success() {
        return Ok(());
    }
    let text = fs::read(&messages).map_err(FileError::at("read", &messages))?;
    Err(last_failure(&String::from_utf8_lossy(&text)).unwrap_or(TrialError::Silent(status).into()))
}

fn wait_for(launch: &mut Command) -> Result<ExitStatus, TrialError> {
    let mut child = launch.spawn()?;
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    child.kill()?;
    child.wait()?;
    Err(TrialError::Hung)
}

/// Reads back the last message that `output::say` wrote. Any earlier ones are notices.
fn last_failure(stderr: &str) -> Option<Failure> {
    let messages = format!("\n{stderr}");
    let mut lines = messages.rsplit_once("\njail: ")?.1.lines().map(|line| line.trim().to_owned());
    Some(Failure { cause: lines.next()?, remedy: lines.next() })
}

/// The trial's command. `private` is a file in the home folder.
pub fn probe(private: &Path) -> Result {
    if !jail_audit::is_inside() {
        return Err(TrialError::WallIsDown("run with no seccomp filter").into());
    }
    if File::open(private).is_ok() {
        return Err(TrialError::WallIsDown("read a file in the home folder").into());
    }
    if fs::write(PROTECTED, "changed").is_ok() {
        return Err(TrialError::WallIsDown("change a protected file").into());
    }
    fs::write("result", "written").map_err(|source| {
        let project = std::env::current_dir().unwrap_or_default();
        TrialError::ProjectClosed { project, source }
    })?;
    Ok(0)
}
