//! The layout of the state folder, `$XDG_STATE_HOME/jail`.
//!
//! ```text
//! gate.lock  refused.jsonl
//! h/DIGEST
//! logins/AGENT.json
//! trust/DIGEST.json
//! projects/NAME-DIGEST/
//!     project.json  folder.json  masks.json  added-remotes.json  imported-AGENT.json
//!     home/
//!     runs/TIME-PID/
//!     hooks/runs/TIME-PID/
//! ```

use crate::digest::sha256_hex;
use jail_sys::files::FileError;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const NAME_LENGTH: usize = 16;
const DIGEST_LENGTH: usize = 20;
const SHORT_DIGEST_LENGTH: usize = 12;

/// The file that the gates of different runs lock.
pub fn gate_lock(state_dir: &Path) -> PathBuf {
    state_dir.join("gate.lock")
}

/// One line for each launch that was refused.
pub(crate) fn refused_launches(state_dir: &Path) -> PathBuf {
    state_dir.join("refused.jsonl")
}

pub fn logins(state_dir: &Path) -> PathBuf {
    state_dir.join("logins")
}

/// Holds one folder for each project.
pub fn projects(state_dir: &Path) -> PathBuf {
    state_dir.join("projects")
}

/// Holds the project's private home, its runs and what `jail` remembers about it.
pub fn project_state(state_dir: &Path, project: &Path) -> PathBuf {
    let name = project.file_name().unwrap_or_default().to_string_lossy();
    let is_plain = |letter: &char| letter.is_ascii_alphanumeric() || *letter == '-';
    let name: String = name.chars().filter(is_plain).take(NAME_LENGTH).collect();
    let digest = sha256_hex(project.as_os_str().as_bytes());
    projects(state_dir).join(format!("{name}-{}", &digest[..DIGEST_LENGTH]))
}

/// The state folder of every project, sorted.
pub fn project_states(state_dir: &Path) -> Result<Vec<PathBuf>, FileError> {
    list(&projects(state_dir))
}

pub fn private_home(project_state: &Path) -> PathBuf {
    project_state.join("home")
}

/// A link to the private home, for `$HOME` where the real path is long. Scripts that a run installs
/// record it, so it is the same in every run.
pub fn short_home(state_dir: &Path, project: &Path) -> PathBuf {
    short_homes(state_dir).join(&sha256_hex(project.as_os_str().as_bytes())[..SHORT_DIGEST_LENGTH])
}

pub(crate) fn short_homes(state_dir: &Path) -> PathBuf {
    state_dir.join("h")
}

/// Stands in for `project_state` where the runs of git's hooks are kept, apart from the user's own.
pub fn hook_state(project_state: &Path) -> PathBuf {
    project_state.join("hooks")
}

/// What a folder holds, sorted. One that hasn't been made yet holds nothing.
pub(crate) fn list(folder: &Path) -> Result<Vec<PathBuf>, FileError> {
    let entries = match folder.read_dir() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        other => other.map_err(FileError::at("list", folder))?,
    };
    let mut paths = Vec::new();
    for entry in entries {
        paths.push(entry.map_err(FileError::at("list", folder))?.path());
    }
    paths.sort();
    Ok(paths)
}
