//! The gate's own descriptors: which file one leads to, its path, and opening it again.

use jail_sys::files::FileError;
use rustix::fs::{
    CWD, Dir, FileType, Mode, OFlags, ResolveFlags, Stat, fstat, openat, openat2, readlinkat,
};
use rustix::io::Errno;
use rustix::path::DecInt;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// The flags for a descriptor that only holds a file, and can't read or write it.
pub const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
pub const FOLDER: OFlags = HANDLE.union(OFlags::DIRECTORY);
/// The kernel appends this to the path of a descriptor whose name is gone.
pub const DELETED: &[u8] = b" (deleted)";
/// How many folders deep a path may go on, past the longest one that the kernel names.
const MAX_CLIMB: usize = 1024;

/// A device and an inode.
pub type FileId = (u64, u64);

pub fn id_of(stat: &Stat) -> FileId {
    (stat.st_dev, stat.st_ino)
}

pub fn kind_of(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// Whether the file behind `fd` is known to have a name still.
pub fn is_linked(fd: &OwnedFd) -> bool {
    fstat(fd).is_ok_and(|stat| stat.st_nlink > 0)
}

pub fn open_handle(path: &Path, resolve: ResolveFlags) -> Result<OwnedFd, FileError> {
    openat2(CWD, path, HANDLE, Mode::empty(), resolve).map_err(FileError::at("open", path))
}

/// This process's `/proc/self/fd`.
pub struct OwnFds(OwnedFd);

impl OwnFds {
    pub fn open() -> Result<Self, FileError> {
        open_handle("/proc/self/fd".as_ref(), ResolveFlags::empty()).map(OwnFds)
    }

    pub fn reopen(&self, fd: impl AsFd, flags: OFlags) -> Result<OwnedFd, Errno> {
        openat(&self.0, DecInt::from_fd(fd), flags, Mode::empty())
    }

    pub fn path_of(&self, fd: impl AsFd) -> Result<PathBuf, Errno> {
        let mut ancestor: Option<OwnedFd> = None;
        let mut names: Vec<OsString> = Vec::new();
        while names.len() < MAX_CLIMB {
            let here = ancestor.as_ref().map_or(fd.as_fd(), AsFd::as_fd);
            match readlinkat(&self.0, DecInt::from_fd(here), Vec::new()) {
                Err(Errno::NAMETOOLONG) => {}
                link => {
                    names.push(OsString::from_vec(link?.into_bytes()));
                    return Ok(names.into_iter().rev().collect());
                }
            }
            // The kernel won't name a folder this deep, so find it in its parent, as `getcwd` does.
            let parent = openat(here, "..", FOLDER - OFlags::PATH, Mode::empty())?;
            names.push(name_of_inode(&parent, fstat(here)?.st_ino)?);
            ancestor = Some(parent);
        }
        Err(Errno::NAMETOOLONG)
    }
}

impl AsFd for OwnFds {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn name_of_inode(folder: &OwnedFd, inode: u64) -> Result<OsString, Errno> {
    for entry in Dir::read_from(folder)? {
        let entry = entry?;
        if entry.ino() == inode {
            return Ok(OsStr::from_bytes(entry.file_name().to_bytes()).to_owned());
        }
    }
    Err(Errno::NOENT)
}
