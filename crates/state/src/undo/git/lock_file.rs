//! Replaces a file as git does, through `NAME.lock`, so that a git outside can't come between.
//!
//! A lock of ours is a second name for a temporary file at the top of the git folder. That tells
//! the lock of an undo that was killed from one that git holds.

use crate::undo::look::Folders;
use crate::undo::names::{is_temporary, temporary_name};
use crate::undo::put::{backdate, make_folders};
use jail_spec::text::printable;
use rustix::fs::{
    AtFlags, Mode, OFlags, RenameFlags, linkat, openat, renameat, renameat_with, unlinkat,
};
use rustix::io::Errno;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Path, PathBuf};

/// Dropping it gives the lock up.
pub struct LockFile {
    target: PathBuf,
    lock: PathBuf,
    temporary: PathBuf,
    file: File,
    is_held: bool,
}

impl LockFile {
    pub fn take(git_dir: &Path, name: &Path, content: &[u8]) -> io::Result<LockFile> {
        let target = git_dir.join(name);
        let mut lock = target.clone().into_os_string();
        lock.push(".lock");
        let temporary = git_dir.join(temporary_name(name.as_os_str()));
        make_folders(target.parent().unwrap_or(git_dir))?;
        let (mut top, mut folders) = (Folders::default(), Folders::default());
        let (top, temporary_name) = top.place(&temporary)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let file = openat(top, temporary_name, flags, Mode::from(0o666))?.into();
        let mut own = LockFile {
            target,
            lock: lock.into(),
            temporary: temporary.clone(),
            file,
            is_held: false,
        };
        own.file.write_all(content)?;
        let (dir, lock_name) = folders.place(&own.lock)?;
        let linked = linkat(top, temporary_name, dir, lock_name, AtFlags::empty());
        // Some filesystems have no links.
        let rename = |_| renameat_with(top, temporary_name, dir, lock_name, RenameFlags::NOREPLACE);
        match linked.or_else(|errno| if errno == Errno::EXIST { Err(errno) } else { rename(errno) })
        {
            Err(Errno::EXIST) => {
                let lock = printable(&own.lock);
                return Err(io::Error::other(format!(
                    "git has locked it; if no git runs, remove {lock}"
                )));
            }
            locked => locked?,
        }
        own.is_held = true;
        Ok(own)
    }

    pub fn backdate(&self, modified: (i64, i64)) -> io::Result<()> {
        backdate(&self.file, modified)
    }

    pub fn commit(mut self) -> io::Result<()> {
        let mut folders = Folders::default();
        let (dir, name) = folders.place(&self.target)?;
        // Git leaves an empty folder where a deeper ref was. Anything else there stays.
        let _ = unlinkat(dir, name, AtFlags::REMOVEDIR);
        renameat(dir, self.lock.file_name().unwrap_or_default(), dir, name)?;
        self.is_held = false;
        Ok(())
    }
}

impl Drop for LockFile {
    fn drop(&mut self) {
        // This is clean-up, and the next undo would find what is left.
        if self.is_held {
            let _ = remove(&self.lock, AtFlags::empty());
        }
        let _ = remove(&self.temporary, AtFlags::empty());
    }
}

/// It is no error if nothing is there.
pub fn remove(path: &Path, flags: AtFlags) -> io::Result<()> {
    match Folders::default().place(path).and_then(|(dir, name)| unlinkat(dir, name, flags)) {
        Ok(()) | Err(Errno::NOENT) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// Removes the locks that an undo held when it was killed.
pub fn release_stale_locks(git_dir: &Path) {
    let list = |dir: &Path| dir.read_dir().into_iter().flatten().flatten();
    let ours: Vec<_> = list(git_dir).filter(|entry| is_temporary(&entry.path())).collect();
    let is_linked =
        |entry: &&std::fs::DirEntry| entry.metadata().is_ok_and(|file| file.nlink() > 1);
    let inodes: Vec<u64> = ours.iter().filter(is_linked).map(DirEntryExt::ino).collect();
    let mut pending = if inodes.is_empty() { Vec::new() } else { vec![git_dir.to_owned()] };
    while let Some(dir) = pending.pop() {
        for entry in list(&dir) {
            let path = entry.path();
            let holds_refs =
                ["refs", "reftable"].iter().any(|top| path.starts_with(git_dir.join(top)));
            if holds_refs && entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                pending.push(path);
            } else if inodes.contains(&entry.ino()) && path.extension() == Some("lock".as_ref()) {
                // This is clean-up. A lock that stays is reported when it is next needed.
                let _ = remove(&path, AtFlags::empty());
            }
        }
    }
    for entry in ours {
        let _ = remove(&entry.path(), AtFlags::empty());
    }
}
