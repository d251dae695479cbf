//! Writes to the private home, where an earlier run may have left anything in the way.

use jail_sys::files::{self, FileError};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

/// What each launch brings up to date. Each first path lies within the private home.
#[derive(Clone, Debug, Default)]
pub struct HomeFiles {
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Each link, with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
}

pub fn write(home: &Path, wanted: &HomeFiles) -> Result<(), FileError> {
    let _span = tracing::debug_span!("write_home").entered();
    // `git config --global` writes to the imported file unless this one exists.
    if home.join(".gitconfig").symlink_metadata().is_err() {
        files::write(home, ".gitconfig".as_ref(), b"", 0o644)?;
    }
    for (relative, content) in &wanted.files {
        files::write(home, relative, content, 0o644)?;
    }
    for (relative, target) in &wanted.links {
        let link = home.join(relative);
        if link.read_link().is_ok_and(|old| old == *target) {
            continue;
        }
        // Another launch may make the same link at the same moment, which is no failure.
        if let Err(error) = make_link(home, relative, target)
            && !link.is_symlink()
        {
            return Err(FileError::at("create", &link)(error));
        }
    }
    Ok(())
}

fn make_link(home: &Path, relative: &Path, target: &Path) -> io::Result<()> {
    let dir = files::force_dir(File::open(home)?, relative.parent().unwrap_or(relative))?;
    let name = relative.file_name().unwrap_or_default();
    files::set_aside(&dir, name)?;
    Ok(rustix::fs::symlinkat(target, &dir, name)?)
}

/// Makes the folders that a linked worktree shares with the main one, in the main one's private home.
pub fn make_shared(home: &Path, folders: &[PathBuf]) -> Result<(), FileError> {
    let top = File::open(home).map_err(FileError::at("open", home))?;
    for folder in folders {
        files::force_dir(&top, folder).map_err(FileError::at("create", &home.join(folder)))?;
    }
    Ok(())
}
