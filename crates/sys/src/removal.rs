//! Removes a tree that a jailed command filled. The command chose its depth, so this neither
//! recurses nor keeps a descriptor for each level.

use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags, chmod, fstat, openat, unlinkat};
use rustix::io::Errno;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const FOLDER: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// A folder on the way down, whose files are gone.
struct Level {
    name: OsString,
    /// Its device and inode.
    id: (u64, u64),
    subfolders: Vec<OsString>,
}

/// Removes a tree, read-only folders and all. It follows no link.
pub fn remove_tree(top: &Path) -> io::Result<()> {
    let (mut dir, level) = match enter(CWD, top.as_os_str()) {
        Err(Errno::NOENT) => return Ok(()),
        Err(Errno::NOTDIR) if top.is_symlink() => return std::fs::remove_file(top),
        entered => entered?,
    };
    let mut way = vec![level];
    while let Some(mut level) = way.pop() {
        if let Some(name) = level.subfolders.pop() {
            way.push(level);
            if let Some((inner, level)) = unless_gone(enter(&dir, &name))? {
                dir = inner;
                way.push(level);
            }
        } else if let Some(above) = way.last() {
            dir = openat(&dir, "..", FOLDER | OFlags::PATH, Mode::empty())?;
            // If the folder has been moved meanwhile, `..` lies outside the tree.
            let stat = fstat(&dir)?;
            if (stat.st_dev, stat.st_ino) != above.id {
                return Err(Errno::STALE.into());
            }
            unless_gone(unlinkat(&dir, &level.name, AtFlags::REMOVEDIR))?;
        }
    }
    unless_gone(unlinkat(CWD, top, AtFlags::REMOVEDIR))?;
    Ok(())
}

/// Opens a folder, and removes all that it holds but its subfolders.
fn enter(parent: impl AsFd, name: &OsStr) -> Result<(OwnedFd, Level), Errno> {
    let dir = openat(parent, name, FOLDER | OFlags::PATH, Mode::empty())?;
    let stat = fstat(&dir)?;
    if !Mode::from_raw_mode(stat.st_mode).contains(Mode::RWXU) {
        // The name could be a link by now, so this goes by the descriptor. If it fails and the
        // rights are needed, the next step says so.
        let _ = chmod(format!("/proc/self/fd/{}", dir.as_raw_fd()), Mode::RWXU);
    }
    let mut subfolders = Vec::new();
    for entry in Dir::new(openat(&dir, ".", FOLDER, Mode::empty())?)? {
        let entry = entry?;
        let name = OsStr::from_bytes(entry.file_name().to_bytes());
        if name == "." || name == ".." {
            continue;
        }
        match unlinkat(&dir, name, AtFlags::empty()) {
            Ok(()) | Err(Errno::NOENT) => {}
            Err(Errno::ISDIR) => subfolders.push(name.to_owned()),
            Err(errno) => return Err(errno),
        }
    }
    Ok((dir, Level { name: name.to_owned(), id: (stat.st_dev, stat.st_ino), subfolders }))
}

/// Another `jail` may be removing the same tree.
fn unless_gone<T>(result: Result<T, Errno>) -> Result<Option<T>, Errno> {
    match result {
        Err(Errno::NOENT) => Ok(None),
        other => other.map(Some),
    }
}
