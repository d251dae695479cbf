//! Reads and replaces what a path holds, following no link on the way or at the end.

use crate::files::{read_regular, replace_at, temporary_name};
use jail_spec::versions::{Content, MAX_CONTENT_BYTES};
use rustix::fs::{
    AtFlags, CWD, Mode, OFlags, ResolveFlags, fstat, openat, openat2, readlinkat, renameat,
    symlinkat, unlinkat,
};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

pub fn open_parent(path: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    openat2(CWD, path.parent().unwrap_or(path), flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// A folder, a FIFO and a file over the limit are errors.
pub fn read(path: &Path) -> io::Result<Content> {
    match open_parent(path) {
        Ok(dir) => read_at(dir, path.file_name().unwrap_or_default()),
        Err(Errno::NOENT | Errno::NOTDIR) => Ok(Content::Absent),
        Err(errno) => Err(errno.into()),
    }
}

pub fn read_at(dir: impl AsFd, name: &OsStr) -> io::Result<Content> {
    let flags =
        OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    match openat(&dir, name, flags, Mode::empty()) {
        Ok(file) => {
            let is_executable = fstat(&file)?.st_mode & libc::S_IXUSR != 0;
            Ok(Content::File {
                bytes: read_regular(file.into(), MAX_CONTENT_BYTES)?,
                is_executable,
            })
        }
        Err(Errno::NOENT) => Ok(Content::Absent),
        Err(Errno::LOOP) => Ok(Content::Link(readlinkat(&dir, name, Vec::new())?.into_bytes())),
        Err(errno) => Err(errno.into()),
    }
}

/// Makes `name` hold `content`, in one step. A file gets the mode that git would give it under
/// `umask`, except that it is never writable by everyone.
pub fn install_at(dir: impl AsFd, name: &OsStr, content: &Content, umask: u32) -> io::Result<()> {
    match content {
        Content::Absent => match unlinkat(&dir, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => Ok(()),
            Err(errno) => Err(errno.into()),
        },
        Content::File { bytes, is_executable } => {
            let (widest, owners) = if *is_executable { (0o775, 0o700) } else { (0o664, 0o600) };
            replace_at(dir, name, widest & !umask | owners, |file| file.write_all(bytes))
        }
        Content::Link(target) => {
            let temporary = temporary_name()?;
            symlinkat(target.as_slice(), &dir, &temporary)?;
            let renamed = renameat(&dir, &temporary, &dir, name);
            if renamed.is_err() {
                // This is clean-up, and the first error is the one to report.
                let _ = unlinkat(&dir, &temporary, AtFlags::empty());
            }
            Ok(renamed?)
        }
    }
}
