//! Leads the paths that a run recorded to where its project lies now.

use crate::record::{self, Record};
use jail_sys::files::FileError;
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MOVED: &str = "moved.json";

/// Kept in the folder of each run that came before a move, whose records hold the old paths.
#[derive(Default, Serialize, Deserialize)]
pub struct Moved {
    from: Vec<u8>,
    to: Vec<u8>,
}

impl Record for Moved {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = 64 << 10;
}

impl Moved {
    pub(crate) fn new(from: &Path, to: &Path) -> Moved {
        Moved { from: as_bytes(from), to: as_bytes(to) }
    }

    /// A run that has been through an earlier move keeps the path at which it ran.
    pub(crate) fn note_in_run(&self, run_dir: &Path) -> Result<(), FileError> {
        let from = match record::load::<Moved>(&run_dir.join(MOVED)) {
            Ok(Some(earlier)) => earlier.from,
            Ok(None) => self.from.clone(),
            // Such a run can't be read in any case, and says so when it is asked for.
            Err(_) => return Ok(()),
        };
        record::save(run_dir, MOVED, &Moved { from, to: self.to.clone() })
    }

    pub fn of_run(run_dir: &Path) -> std::io::Result<Moved> {
        Ok(record::load(&run_dir.join(MOVED)).map_err(std::io::Error::other)?.unwrap_or_default())
    }

    pub(crate) fn old_and_new(&self) -> Option<(PathBuf, PathBuf)> {
        (!self.from.is_empty()).then(|| (as_path(&self.from).into(), as_path(&self.to).into()))
    }

    /// Where a path that the run recorded lies now.
    pub fn current_path(&self, recorded: PathBuf) -> PathBuf {
        match recorded.strip_prefix(as_path(&self.from)) {
            Ok(rest) if !self.from.is_empty() => as_path(&self.to).iter().chain(rest).collect(),
            _ => recorded,
        }
    }
}

fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

fn as_bytes(path: &Path) -> Vec<u8> {
    path.as_os_str().as_bytes().to_vec()
}
