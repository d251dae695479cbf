//! A repository's refs and index, as they stood before a run.
//!
//! The record is written before the command starts, and removed once all that the run put into git
//! has been marked. While one is open, because its run is still going or was killed, the repository
//! may hold unmarked versions. Every other launch then takes over that record's state as its own.

use super::marks::{self, FOLDER};
use crate::digest::sha256_hex;
use crate::folders;
use crate::record::{self, Record, RecordError};
use jail_spec::versions::GitState;
use jail_sys::files::{self, FileError};
use rustix::fs::{FlockOperation, flock};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const KEY_LENGTH: usize = 16;

#[derive(Serialize, Deserialize)]
struct Baseline {
    state: GitState,
}

impl Record for Baseline {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = 512 << 20;
    const IF_DAMAGED: &'static str = "look in `git log --all --stat` for hooks and settings that you didn't write, then delete it";
}

/// The open records of one repository.
pub struct Baselines {
    folder: PathBuf,
    /// A run can give a work tree another git folder, and the user can move both. So a record
    /// counts if it has the same path or the same inode, for either of the two.
    keys: Vec<String>,
}

/// This run's record. It stays open if this is dropped.
pub struct OpenBaseline {
    path: PathBuf,
    /// The records of runs that were killed, whose changes this run's look will cover.
    abandoned: Vec<PathBuf>,
    _lock: File,
}

impl Baselines {
    pub fn of(state_dir: &Path, work_tree: &Path, common_dir: Option<&Path>) -> Self {
        let key = |bytes: &[u8]| sha256_hex(bytes)[..KEY_LENGTH].to_owned();
        let mut keys = vec![key(work_tree.as_os_str().as_bytes())];
        if let Some(dir) = common_dir {
            keys.push(key(dir.as_os_str().as_bytes()));
        }
        for dir in common_dir.into_iter().chain([work_tree]) {
            // An inode's number is used again, so it only counts together with its time of birth.
            if let Ok(dir) = dir.metadata()
                && let Ok(born) = dir.created()
            {
                keys.push(key(format!("{} {born:?}", dir.ino()).as_bytes()));
            }
        }
        Baselines { folder: state_dir.join(FOLDER).join("open"), keys }
    }

    fn records(&self) -> Result<Vec<PathBuf>, FileError> {
        let mut records = folders::list(&self.folder)?;
        records.retain(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            name.split('_').any(|word| self.keys.iter().any(|key| key == word))
        });
        Ok(records)
    }

    /// The state in an open record, if there is one.
    pub fn inherited(&self) -> Result<Option<GitState>, RecordError> {
        for path in self.records()? {
            // A record that has gone since it was listed was closed by its run.
            if let Some(Baseline { state }) = record::load(&path)? {
                return Ok(Some(state));
            }
        }
        Ok(None)
    }

    pub fn open(&self, run_id: &str, state: &GitState) -> Result<OpenBaseline, FileError> {
        let mut abandoned = self.records()?;
        abandoned.retain(|path| is_abandoned(path));
        let name = format!("{}_{run_id}.json", self.keys.join("_"));
        files::make_private_dir(&self.folder)?;
        record::save(&self.folder, &name, &Baseline { state: state.clone() })?;
        let path = self.folder.join(name);
        let lock = File::open(&path).map_err(FileError::at("open", &path))?;
        flock(&lock, FlockOperation::LockShared).map_err(FileError::at("lock", &path))?;
        Ok(OpenBaseline { path, abandoned, _lock: lock })
    }
}

impl OpenBaseline {
    /// Call it once every version that has appeared since the baseline is marked.
    pub fn close(self) -> Result<(), FileError> {
        // A record looks abandoned for a moment when it is new, so each gets a second look.
        for path in self.abandoned.iter().filter(|path| is_abandoned(path)) {
            marks::remove(path)?;
        }
        marks::remove(&self.path)
    }
}

/// A record whose lock can't be tested counts as in use. NFS only tests a file that is open for writing.
fn is_abandoned(record: &Path) -> bool {
    let file = File::options().read(true).write(true).open(record);
    file.is_ok_and(|file| flock(file, FlockOperation::NonBlockingLockExclusive).is_ok())
}
