//! The folder that each run has in its project's state.

pub use jail_sys::files::remove_tree;
use rustix::fs::{FlockOperation, flock};
use serde::{Deserialize, Serialize};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// How many finished runs that changed files, and how many that didn't, a project keeps.
const KEPT: usize = 10;

/// What `jail ps` shows. All text is already printable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct About {
    pub version: u32,
    pub pid: u32,
    pub started: String,
    pub mode: String,
    pub project: String,
    pub command: String,
}

#[derive(Debug)]
pub struct Run {
    pub path: PathBuf,
    /// Locked by the launcher for as long as it lives.
    dir: File,
}

impl Run {
    pub fn create(project_state: &Path) -> io::Result<Run> {
        let now = jiff::Timestamp::now();
        let name = format!(
            "{}.{:06}-{}",
            now.strftime("%Y%m%dT%H%M%S"),
            now.subsec_microsecond(),
            std::process::id()
        );
        let path = project_state.join("runs").join(name);
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        let dir = File::open(&path)?;
        flock(&dir, FlockOperation::LockExclusive)?;
        Ok(Run { path, dir })
    }

    /// Oldest first.
    pub fn all(project_state: &Path) -> io::Result<Vec<Run>> {
        let open = |path: PathBuf| Some(Run { dir: File::open(&path).ok()?, path });
        Ok(paths(project_state)?.into_iter().filter_map(open).collect())
    }

    pub fn is_running(&self) -> bool {
        let is_free = flock(&self.dir, FlockOperation::NonBlockingLockShared).is_ok();
        if is_free {
            let _ = flock(&self.dir, FlockOperation::Unlock);
        }
        !is_free
    }

    pub fn describe(&self, mode: String, project: String, command: String) -> io::Result<()> {
        let started = format!("{:.0}", jiff::Timestamp::now());
        let about = About { version: 1, pid: std::process::id(), started, mode, project, command };
        fs::write(self.path.join("run.json"), serde_json::to_vec(&about)?)
    }

    pub fn about(&self) -> io::Result<About> {
        Ok(serde_json::from_slice(&fs::read(self.path.join("run.json"))?)?)
    }

    pub fn log(&self) -> PathBuf {
        self.path.join("log.jsonl")
    }

    /// Named through a descriptor, since the folder's own path may be too long for a socket.
    pub fn control_socket(&self) -> PathBuf {
        format!("/proc/self/fd/{}/control", self.dir.as_raw_fd()).into()
    }

    /// Where a run with no gate puts the protected names that it created.
    pub fn quarantine(&self) -> PathBuf {
        self.path.join("quarantine")
    }

    pub fn changed_files(&self) -> bool {
        crate::undo::has_changes(&self.path)
    }
}

fn paths(project_state: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = match fs::read_dir(project_state.join("runs")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        entries => entries?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?,
    };
    paths.sort();
    Ok(paths)
}

/// Removes the oldest finished runs. Those that changed nothing don't push out those that did.
/// Unless undo data `has_grown`, it lets a few gather first, since a removal takes long.
pub fn prune(project_state: &Path, has_grown: bool) -> io::Result<()> {
    let all = paths(project_state)?;
    if all.len() <= if has_grown { KEPT } else { 3 * KEPT } {
        return Ok(());
    }
    let is_valuable =
        |path: &PathBuf| crate::undo::has_changes(path) || path.join("quarantine").exists();
    let (valuable, plain): (Vec<PathBuf>, Vec<PathBuf>) = all.into_iter().partition(is_valuable);
    for path in [valuable, plain].into_iter().flat_map(|paths| paths.into_iter().rev().skip(KEPT)) {
        if File::open(&path)
            .is_ok_and(|dir| flock(dir, FlockOperation::NonBlockingLockShared).is_ok())
        {
            remove_tree(&path)?;
        }
    }
    Ok(())
}
