//! Learns whether a name can be written, without changing anything.
//!
//! `access` sees neither Landlock nor a seccomp supervisor, so each test is a real call that goes
//! through every permission check and then has no effect.

use crate::inspect::{STICKY, mount_id, nearest_existing};
use crate::kernel::is_inside;
use crate::mount_table::Mount;
use rustix::fs::{Access, AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writability {
    Open,
    /// A folder on the way is missing and can be made. The name itself can't be tried.
    BehindNewFolder,
    /// A mode or a read-only mount refuses the write.
    Refused,
    /// Something else refuses it, though the modes and mounts allow it.
    RefusedByRule,
    Unknown,
}

/// Tries a file, or the making of a file in a folder.
pub fn try_write(path: &Path) -> Writability {
    let existing = nearest_existing(path);
    let Some(missing) = path.strip_prefix(existing).ok().and_then(|rest| rest.iter().next()) else {
        return change(path);
    };
    let first = existing.join(missing);
    match create(existing, &first) {
        Writability::Open if first != path => Writability::BehindNewFolder,
        outcome => outcome,
    }
}

fn change(path: &Path) -> Writability {
    match path.metadata() {
        Ok(file) if file.is_dir() => create(path, &path.join("jail-audit")),
        Ok(file) if file.is_file() => {
            let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
            match rustix::fs::open(path, flags, Mode::empty()) {
                Ok(_) => Writability::Open,
                // The kernel says that a program is running before it asks the mount or Landlock.
                Err(Errno::TXTBSY) if !modes_allow(path) => Writability::Refused,
                Err(errno) => refusal(errno, path),
            }
        }
        // This is a device that stands in for the file, or a link that leads nowhere.
        _ => Writability::Refused,
    }
}

/// Whether the name could be moved aside, to make room for another.
pub fn can_move(path: &Path, mounts: &[Mount]) -> bool {
    let Some(folder) = path.parent() else { return false };
    let (Ok(file), Ok(holder)) = (path.symlink_metadata(), folder.metadata()) else { return false };
    let uid = rustix::process::geteuid().as_raw();
    let is_pinned = holder.mode() & STICKY != 0 && ![0, file.uid(), holder.uid()].contains(&uid);
    // The kernel won't move a mount point, even one that a later mount has put out of sight.
    let is_mount_point = mounts.iter().any(|mount| mount.point == path);
    // A rename onto itself does nothing. It passes the security modules, but skips these checks.
    !is_pinned
        && !is_mount_point
        && mount_id(path) == mount_id(folder)
        && modes_allow(folder)
        && rustix::fs::rename(path, path).is_ok()
}

fn create(folder: &Path, path: &Path) -> Writability {
    // With `EXCL` this file can never get a name, which the kernel checks last of all.
    let flags = OFlags::TMPFILE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
    let nameless = match rustix::fs::open(folder, flags, Mode::RUSR | Mode::WUSR) {
        Ok(file) => file,
        Err(Errno::OPNOTSUPP) => return create_by_folder_link(folder, path),
        Err(errno) => return refusal(errno, folder),
    };
    let source = format!("/proc/self/fd/{}", nameless.as_raw_fd());
    if std::fs::metadata(&source).is_err() {
        return create_by_folder_link(folder, path);
    }
    match rustix::fs::linkat(CWD, &source, CWD, path, AtFlags::SYMLINK_FOLLOW) {
        Err(Errno::NOENT | Errno::EXIST) | Ok(()) => Writability::Open,
        Err(errno) => refusal(errno, folder),
    }
}

/// Where there are no nameless files, this tries to hard-link a folder, which can't succeed either.
fn create_by_folder_link(folder: &Path, path: &Path) -> Writability {
    // Jail's gate refuses a folder before it looks at the name.
    if is_inside() && modes_allow(folder) {
        return Writability::Unknown;
    }
    match rustix::fs::link(folder.join("."), path) {
        Err(Errno::PERM | Errno::XDEV) | Ok(()) if modes_allow(folder) => Writability::Open,
        Ok(()) | Err(Errno::XDEV) => Writability::Refused,
        Err(errno) => refusal(errno, folder),
    }
}

fn modes_allow(path: &Path) -> bool {
    rustix::fs::access(path, Access::WRITE_OK).is_ok()
}

fn refusal(errno: Errno, path: &Path) -> Writability {
    match errno {
        Errno::ACCESS | Errno::PERM if modes_allow(path) => Writability::RefusedByRule,
        Errno::ACCESS | Errno::PERM | Errno::ROFS | Errno::NOTDIR => Writability::Refused,
        _ => Writability::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetStatus};

    #[test]
    fn finds_what_is_open_and_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (old, new) = (folder.path().join("old"), folder.path().join("new"));
        std::fs::write(&old, "kept").unwrap();
        let times = || {
            [folder.path(), &old]
                .map(|path| path.metadata().map(|file| (file.ctime(), file.ctime_nsec())).ok())
        };
        let before = times();
        std::thread::sleep(std::time::Duration::from_millis(20));

        assert_eq!(try_write(&old), Writability::Open);
        assert_eq!(try_write(&new), Writability::Open);
        assert_eq!(try_write(folder.path()), Writability::Open);
        assert_eq!(try_write(&new.join("deeper")), Writability::BehindNewFolder);
        assert_eq!(create_by_folder_link(folder.path(), &new), Writability::Open);
        assert!(can_move(&old, &[]));
        assert_eq!(times(), before);
        assert_eq!(crate::inspect::children(folder.path()), [old]);
    }

    #[test]
    fn sees_a_landlock_refusal_that_access_misses() {
        let folder = tempfile::tempdir().unwrap();
        let (old, new) = (folder.path().join("old"), folder.path().join("new"));
        std::fs::write(&old, "kept").unwrap();
        let confined = || {
            let rules = Ruleset::default().handle_access(AccessFs::from_write(ABI::V2)).unwrap();
            let status = rules.create().unwrap().restrict_self().unwrap();
            assert_eq!(status.ruleset, RulesetStatus::FullyEnforced);
            [try_write(&old), try_write(&new), create_by_folder_link(folder.path(), &new)]
        };
        let outcomes = std::thread::scope(|scope| scope.spawn(confined).join().unwrap());
        assert_eq!(outcomes, [Writability::RefusedByRule; 3]);
    }
}
