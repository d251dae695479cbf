//! The trees beside the project that its runs could ever write. A link in one may be a run's work.
//!
//! Each tree has an empty file of its own, so two launches at once can't lose each other's.

use crate::digest::sha256_hex;
use jail_sys::files::{self, FileError};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const FOLDER: &str = "write-grants-1";

fn mark_of(project_state: &Path, tree: &Path) -> PathBuf {
    project_state.join(FOLDER).join(sha256_hex(tree.as_os_str().as_bytes()))
}

/// Call it before a command can write the trees.
pub fn remember(project_state: &Path, trees: &[impl AsRef<Path>]) -> Result<(), FileError> {
    for tree in trees {
        files::make_private_dir(&project_state.join(FOLDER))?;
        let mark = mark_of(project_state, tree.as_ref());
        std::fs::write(&mark, "").map_err(FileError::at("write", &mark))?;
    }
    Ok(())
}

/// Whether `path` lies in one of the trees.
pub fn covers(project_state: &Path, path: &Path) -> Result<bool, FileError> {
    for mark in path.ancestors().map(|tree| mark_of(project_state, tree)) {
        if mark.try_exists().map_err(FileError::at("look at", &mark))? {
            return Ok(true);
        }
    }
    Ok(false)
}
