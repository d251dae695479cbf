//! What accepting a change does to a protected file, and to git's record of it.

use crate::Result;
use jail_resolve::TopRepository;
use jail_spec::versions::Content;
use jail_state::versions::Proposals;
use jail_sys::content;
use jail_sys::files::FileError;
use jail_sys::privileges::WritingAs;
use rustix::fs::{AtFlags, Mode, Timespec, Timestamps, UTIME_NOW, mkdirat, utimensat};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Installs `new`, and returns where a copy of what it replaces is kept.
pub fn install(store: &Proposals, path: &Path, new: &Content) -> Result<Option<PathBuf>> {
    let old = content::read(path).map_err(FileError::at("keep a copy of", path))?;
    let copy = (old != Content::Absent).then(|| store.keep_replaced(path, &old)).transpose()?;
    write(path, new)?;
    Ok(copy)
}

/// What root makes in a user's project should be that user's.
pub fn write_as_owner(path: &Path) -> Result<Option<WritingAs>, FileError> {
    WritingAs::owner_of(path).map_err(FileError::at("act as the owner of", path))
}

fn write(path: &Path, new: &Content) -> Result<(), FileError> {
    let _owner = write_as_owner(path)?;
    // The only way to read the umask is to set it.
    let umask = rustix::process::umask(Mode::empty());
    rustix::process::umask(umask);
    let install = || {
        make_parents(path)?;
        let name = path.file_name().unwrap_or_default();
        content::install_at(content::open_parent(path)?, name, new, umask.bits())
    };
    install().map_err(FileError::at("write", path))
}

/// While a change is held, git's index has the old file's size. Git would take any other size for an
/// edit, without a look at the content.
pub fn tell_git(path: &Path, new: &Content) -> Result<()> {
    let top = path.ancestors().skip(1).find(|dir| dir.join(".git").exists());
    let Some(repository) = top.map(TopRepository::at).transpose()?.flatten() else { return Ok(()) };
    let index = repository.index_file();
    let _owner = write_as_owner(&index)?;
    let lock = index.with_extension("lock");
    let mut file = File::create_new(&lock).map_err(FileError::at("create", &lock))?;
    let mut replace = || -> Result<bool> {
        let Some(bytes) = repository.smudged_index(new.bytes())? else { return Ok(false) };
        file.write_all(&bytes).map_err(FileError::at("write", &lock))?;
        // Git compares each file that is as young as the index, and must go on doing so.
        let written = index.metadata().and_then(|old| file.set_modified(old.modified()?));
        written
            .and_then(|()| fs::rename(&lock, &index))
            .map_err(FileError::at("replace", &index))?;
        Ok(true)
    };
    let replaced = replace();
    if replaced != Ok(true) {
        fs::remove_file(&lock).map_err(FileError::at("remove", &lock))?;
    }
    replaced.map(drop)
}

/// Makes the folders on the way to `path`, following no link.
fn make_parents(path: &Path) -> io::Result<()> {
    let missing = path.ancestors().skip(1).take_while(|dir| dir.symlink_metadata().is_err());
    for dir in Vec::from_iter(missing).into_iter().rev() {
        mkdirat(
            content::open_parent(dir)?,
            dir.file_name().unwrap_or_default(),
            Mode::from(0o777),
        )?;
    }
    Ok(())
}

/// After a run that was killed, git still takes a held file for up to date. If this fails, there is no file.
pub fn touch(path: &Path) {
    let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
    let times = Timestamps { last_access: now, last_modification: now };
    let name = path.file_name().unwrap_or_default();
    let _ = content::open_parent(path)
        .and_then(|dir| utimensat(dir, name, &times, AtFlags::SYMLINK_NOFOLLOW));
}
