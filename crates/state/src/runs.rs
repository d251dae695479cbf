//! The folder that each run has in its project's state.
//!
//! A launch starts as a [`PendingRun`], which no command lists. Writing `run.json` makes it a [`Run`].

use crate::folders;
use crate::record::{self, Record, RecordError};
use jail_spec::text::{printable, shell_word};
use jail_spec::{Kind, Mode};
use jail_sys::files::{self, FileError};
use rustix::fs::{FlockOperation, flock};
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

/// How many finished runs that changed files, and how many that didn't, a project keeps.
const KEPT: usize = 10;
const RUNS: &str = "runs";
const ABOUT: &str = "run.json";
const QUARANTINE: &str = "quarantine";

/// What `jail ps` shows. All text is already printable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct About {
    pub pid: u32,
    pub started: String,
    pub mode: Mode,
    pub project: String,
    pub command: String,
}

impl Record for About {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = 1 << 20;
}

/// An id that sorts by time, for a launch of this process's.
pub fn new_id() -> String {
    let now = jiff::Timestamp::now();
    let (time, micros) = (now.strftime("%Y%m%dT%H%M%S"), now.subsec_microsecond());
    format!("{time}.{micros:06}-{}", std::process::id())
}

/// A launch whose command hasn't started. Dropping it removes its folder.
#[derive(Debug)]
pub struct PendingRun {
    run: Run,
    is_committed: bool,
}

impl PendingRun {
    pub fn create(project_state: &Path) -> Result<PendingRun, FileError> {
        let runs = project_state.join(RUNS);
        let path = runs.join(new_id());
        files::make_private_dir(&runs)?;
        // Until the new folder is locked it looks abandoned, so clean-up has to be kept away.
        let _creating = lock(&runs, FlockOperation::LockShared)?;
        files::make_private_dir(&path)?;
        let dir = lock(&path, FlockOperation::LockExclusive)?;
        Ok(PendingRun { run: Run { path, dir }, is_committed: false })
    }

    /// The run's paths, for setting it up.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// Makes this the project's latest run. Call it as the last step before the command starts.
    pub fn commit(mut self, mode: Mode, project: &Path, program: &OsStr) -> Result<Run, FileError> {
        let path = self.run.path.clone();
        // The copy shares the lock, and keeps it once `self` is gone.
        let dir = self.run.dir.try_clone().map_err(FileError::at("open", &path))?;
        let about = About {
            pid: std::process::id(),
            started: format!("{:.0}", jiff::Timestamp::now()),
            mode,
            project: printable(project),
            command: shell_word(program),
        };
        record::save(&path, ABOUT, &about)?;
        self.is_committed = true;
        Ok(Run { path, dir })
    }
}

impl Drop for PendingRun {
    fn drop(&mut self) {
        if !self.is_committed {
            // This is clean-up. A folder that stays is never listed, and `prune` removes it.
            let _ = files::remove_tree(&self.run.path);
        }
    }
}

#[derive(Debug)]
pub struct Run {
    pub path: PathBuf,
    /// The supervisor keeps this locked for as long as it lives.
    dir: File,
}

impl Run {
    /// The runs whose command started, oldest first.
    pub fn all(project_state: &Path) -> Result<Vec<Run>, FileError> {
        let mut runs = Vec::new();
        for path in folders::list(&project_state.join(RUNS))? {
            if has_started(&path) {
                runs.extend(Run::open(path)?);
            }
        }
        Ok(runs)
    }

    /// Returns `None` if another `jail` has removed the folder since it was listed.
    fn open(path: PathBuf) -> Result<Option<Run>, FileError> {
        match File::open(&path) {
            Ok(dir) => Ok(Some(Run { path, dir })),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(FileError::at("open", &path)(error)),
        }
    }

    /// A run whose lock can't be tested counts as running, so that nothing removes it.
    pub fn is_running(&self) -> bool {
        let is_free = flock(&self.dir, FlockOperation::NonBlockingLockShared).is_ok();
        if is_free {
            // This is clean-up: closing the folder drops the lock as well.
            let _ = flock(&self.dir, FlockOperation::Unlock);
        }
        !is_free
    }

    /// The name of its folder, which is printable. Ids sort by time.
    pub fn id(&self) -> String {
        printable(self.path.file_name().unwrap_or_default())
    }

    /// What `jail` exited with, from the log. `None` while it runs, and if it was killed.
    pub fn exit_status(&self) -> Result<Option<u8>, FileError> {
        let text = std::fs::read(self.log()).map_err(FileError::at("read", &self.log()))?;
        let last = text.split_inclusive(|byte| *byte == b'\n').next_back().unwrap_or_default();
        let line = crate::read_lines(last).0.pop().and_then(Result::ok);
        let line = line.filter(|line| line.kind == Kind::Run);
        Ok(line.and_then(|line| line.target.strip_prefix("exit ")?.parse().ok()))
    }

    pub fn about(&self) -> Result<About, RecordError> {
        let path = self.path.join(ABOUT);
        let about = record::load(&path)?;
        about.ok_or_else(|| FileError::at("read", &path)(ErrorKind::NotFound).into())
    }

    pub fn log(&self) -> PathBuf {
        self.path.join("log.jsonl")
    }

    /// The socket is named through a descriptor, since the folder's own path may be too long.
    pub fn control_socket(&self) -> PathBuf {
        format!("/proc/self/fd/{}/control", self.dir.as_raw_fd()).into()
    }

    /// Where a run with no gate puts the protected names that it created.
    pub fn quarantine(&self) -> PathBuf {
        self.path.join(QUARANTINE)
    }

    pub fn changed_files(&self) -> bool {
        crate::undo::has_changes(&self.path)
    }

    pub fn remove(self) -> Result<(), FileError> {
        files::remove_tree(&self.path).map_err(FileError::at("remove", &self.path))
    }
}

pub(crate) fn lock(folder: &Path, operation: FlockOperation) -> Result<File, FileError> {
    let dir = File::open(folder).map_err(FileError::at("open", folder))?;
    rustix::io::retry_on_intr(|| flock(&dir, operation)).map_err(FileError::at("lock", folder))?;
    Ok(dir)
}

/// Whether the folder holds files that the user may want back.
fn is_valuable(run: &Path) -> bool {
    crate::undo::has_changes(run) || run.join(QUARANTINE).exists()
}

/// A folder that can't be looked into counts as a run, so that it is never taken for debris.
fn has_started(run: &Path) -> bool {
    match run.join(ABOUT).symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => is_valuable(run),
        Err(error) if error.kind() == ErrorKind::NotADirectory => false,
        _ => true,
    }
}

/// Removes what launches that were killed have left. Tells whether another launch is under way.
pub fn remove_abandoned(project_state: &Path) -> Result<bool, FileError> {
    let runs = project_state.join(RUNS);
    let mut unstarted = folders::list(&runs)?;
    unstarted.retain(|path| !has_started(path) && path.is_dir());
    if unstarted.is_empty() {
        return Ok(false);
    }
    let _no_creating = match lock(&runs, FlockOperation::NonBlockingLockExclusive) {
        Err(error) if error.source.kind() == ErrorKind::WouldBlock => return Ok(true),
        other => other?,
    };
    let mut is_launching = false;
    for path in unstarted {
        let Some(run) = Run::open(path)? else { continue };
        if run.is_running() {
            is_launching = true;
        } else if !has_started(&run.path) {
            run.remove()?;
        }
    }
    Ok(is_launching)
}

/// Removes the oldest finished runs. Those that changed nothing don't push out those that did.
/// Unless undo data `has_grown`, it lets a few gather first, since a removal takes long.
pub fn prune(project_state: &Path, has_grown: bool) -> Result<(), FileError> {
    let _span = tracing::debug_span!("prune").entered();
    let mut all = folders::list(&project_state.join(RUNS))?;
    let threshold = if has_grown { KEPT } else { 3 * KEPT };
    if all.len() <= threshold {
        return Ok(());
    }
    remove_abandoned(project_state)?;
    all.retain(|path| has_started(path));
    let (valuable, plain): (Vec<_>, Vec<_>) = all.into_iter().partition(|path| is_valuable(path));
    for path in [valuable, plain].into_iter().flat_map(|paths| paths.into_iter().rev().skip(KEPT)) {
        if let Some(run) = Run::open(path)?
            && !run.is_running()
        {
            run.remove()?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_committed_launch_is_a_run() {
        let dir = tempfile::tempdir().unwrap();
        let state = dir.path().canonicalize().unwrap();
        let killed = state.join("runs/99990101T000000.000000-1");
        files::make_private_dir(&killed).unwrap();
        let failed = PendingRun::create(&state).unwrap().run().path.clone();
        assert!(!failed.exists());

        let pending = PendingRun::create(&state).unwrap();
        assert!(Run::all(&state).unwrap().is_empty());
        assert!(remove_abandoned(&state).unwrap());
        assert!(pending.run().path.exists() && !killed.exists());

        let run = pending.commit(Mode::Landlock, "/project".as_ref(), "sh".as_ref()).unwrap();
        let [listed] = &Run::all(&state).unwrap()[..] else { panic!("expected one run") };
        assert_eq!(listed.about().unwrap().command, "sh");
        assert!(listed.is_running());
        drop(run);
        assert!(!listed.is_running());
    }
}
