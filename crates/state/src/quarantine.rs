//! Moves protected names that a run with no gate has created out of the project.

use jail_sys::files::{self, FileError};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

const OWNER_RIGHTS: u32 = 0o700;

/// Moves each path into `folder`. A failure is returned only once all the others have been tried.
pub fn move_all(paths: &[PathBuf], folder: &Path) -> Result<(), FileError> {
    let _span = tracing::debug_span!("quarantine").entered();
    let mut outcome = Ok(());
    for path in paths {
        let moved = move_one(path, folder);
        outcome = outcome.and(moved);
    }
    outcome
}

fn move_one(path: &Path, folder: &Path) -> Result<(), FileError> {
    let (parent, name) = (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
    let destination = folder.join(parent.strip_prefix("/").unwrap_or(parent));
    files::make_private_dir(&destination)?;
    open_up(parent);
    if fs::rename(path, destination.join(name)).is_ok() {
        return Ok(());
    }
    // On another filesystem it can't be moved there, but a new name disarms it as well.
    let aside = parent.join(format!("quarantined-{}", name.to_string_lossy().replace('.', "-")));
    fs::rename(path, aside).map_err(FileError::at("quarantine", path))
}

/// Gives the owner's rights back to a folder. The command may have closed it to keep its contents.
pub fn open_up(folder: &Path) {
    // If either call fails, so does the listing or the move that follows, and that is reported.
    let Ok(metadata) = folder.symlink_metadata() else { return };
    let mode = metadata.permissions().mode();
    if mode & OWNER_RIGHTS != OWNER_RIGHTS {
        let _ = fs::set_permissions(folder, fs::Permissions::from_mode(mode | OWNER_RIGHTS));
    }
}
