//! Sees what is at a path now. The run may have left links anywhere, so none is followed.

use jail_spec::undo::{Digest, FolderId, Found, Stamp, kept_name};
use ring::digest::{Context, SHA256};
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, openat, openat2, readlinkat, statat,
};
use rustix::io::Errno;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Holds the last folder open, since paths come sorted. Use a new one after changing folders.
#[derive(Default)]
pub struct Folders {
    last: Option<(PathBuf, OwnedFd)>,
}

impl Folders {
    /// The folder that holds `path`, and the name in it.
    pub fn place<'a>(&mut self, path: &'a Path) -> Result<(BorrowedFd<'_>, &'a OsStr), Errno> {
        let parent = path.parent().unwrap_or(path);
        let open = match self.last.take().filter(|(last, _)| last.as_os_str() == parent) {
            Some(open) => open,
            None => (parent.to_owned(), open_folder(parent)?),
        };
        Ok((self.last.insert(open).1.as_fd(), path.file_name().unwrap_or_default()))
    }

    /// What lies behind a link counts as absent: it isn't at this path.
    pub fn look(&mut self, path: &Path) -> Found {
        let place = self.place(path);
        let found = place.and_then(|(dir, name)| {
            let stat = statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?;
            let mode = stat.st_mode & 0o7777;
            Ok(match FileType::from_raw_mode(stat.st_mode) {
                FileType::RegularFile => {
                    let stamp = Stamp {
                        inode: stat.st_ino,
                        modified: (stat.st_mtime, stat.st_mtime_nsec as i64),
                        changed: (stat.st_ctime, stat.st_ctime_nsec as i64),
                    };
                    Found::File { size: stat.st_size as u64, mode, stamp }
                }
                FileType::Directory => Found::Folder { mode },
                FileType::Symlink => {
                    let target = readlinkat(dir, name, Vec::new())?;
                    Found::Link(OsString::from_vec(target.into_bytes()).into())
                }
                _ => Found::Special,
            })
        });
        match found {
            Ok(found) => found,
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Found::Absent,
            Err(_) => Found::Closed,
        }
    }

    pub fn open(&mut self, path: &Path) -> io::Result<File> {
        let (dir, name) = self.place(path)?;
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Ok(openat(dir, name, flags | OFlags::NOCTTY, Mode::empty())?.into())
    }

    /// `None` if the file can't be read.
    pub fn digest(&mut self, path: &Path) -> Option<Digest> {
        digest(self.open(path).ok()?).ok()
    }
}

pub fn open_folder(path: &Path) -> Result<OwnedFd, Errno> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

pub fn folder_id(path: &Path) -> Option<FolderId> {
    jail_sys::files::folder_id(open_folder(path).ok()?, "".as_ref()).ok()
}

pub fn digest(mut file: File) -> io::Result<Digest> {
    let (mut context, mut buffer) = (Context::new(&SHA256), [0; 16 << 10]);
    loop {
        match file.read(&mut buffer)? {
            0 => return context.finish().as_ref().try_into().map_err(io::Error::other),
            length => context.update(&buffer[..length]),
        }
    }
}

/// Opens a copy in a store. One that was kept by a link has the mode of the original.
pub fn open_kept(store: &Path, number: u64, size: u64) -> io::Result<File> {
    let path = store.join(kept_name(number));
    let file = File::open(&path).or_else(|error| {
        if error.kind() != io::ErrorKind::PermissionDenied {
            return Err(error);
        }
        fs::set_permissions(&path, Permissions::from_mode(0o400)).and_then(|()| File::open(&path))
    })?;
    if file.metadata()?.len() != size {
        return Err(io::Error::other("its copy in the undo store is damaged"));
    }
    Ok(file)
}

/// Whether two looks found the same thing. Making or removing another link to a file moves its
/// ctime, so that doesn't count.
pub fn is_same(a: &Found, b: &Found) -> bool {
    let without_ctime = |found: &Found| match *found {
        Found::File { size, mode, stamp } => Some((size, mode, stamp.inode, stamp.modified)),
        _ => None,
    };
    a == b || without_ctime(a).is_some_and(|file| Some(file) == without_ctime(b))
}
