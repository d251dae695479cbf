//! Gives a file a copy of its own before its first change, if it has names that the run didn't make.
//!
//! Such a name may lie in a package store that every project on the machine uses. Linking, renaming
//! and removing leave a file as it is, so they cost no copy: the decision goes by the inode, when
//! its content or its metadata is about to change.

use super::state::Files;
use crate::descriptors::{DELETED, FileId, HANDLE, OwnFds, id_of};
use crate::paths::{Entry, Object, Roots, Standing};
use crate::reply::{Outcome, Stop};
use crate::rules::Change;
use jail_spec::text::printable;
use jail_spec::{Event, Kind};
use jail_sys::files::{replace_at, temporary_name};
use rustix::fs::{
    Access, AtFlags, FileType, Gid, Mode, OFlags, Stat, Timespec, Timestamps, XattrFlags, accessat,
    fchmod, fchown, fgetxattr, flistxattr, fsetxattr, fstat, futimens, ioctl_ficlone, linkat,
    openat, readlinkat, renameat, symlinkat, unlinkat,
};
use rustix::io::Errno;
use rustix::path::DecInt;
use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The kernel's limit on an extended attribute, and on the list of their names.
const MAX_XATTR_BYTES: usize = 64 << 10;
const PRIVATE: u32 = 0o600;

/// The object to change in place of `object`, which has passed the checks for `change`.
pub fn unshare(files: &mut Files, object: Object, change: Change) -> Outcome<Object> {
    let id = id_of(&object.stat);
    let is_top = object.root().is_some_and(|root| files.resolver.roots.get(root).id == id);
    // The user has handed these very files over: one as a write grant, the other as the output.
    let is_handed_over = is_top || files.output_files.contains(&id);
    // Writing to a FIFO changes nothing that lasts.
    let is_passing = change == Change::Write && !object.kind().is_file();
    if is_handed_over || is_passing || !files.hard_links.is_shared(&object) {
        return Ok(object);
    }
    let Standing::Named(entry) = object.standing else {
        return follow_to_copy(files, &object, change);
    };
    // The copy will be the user's own, and mustn't allow what the file itself would refuse.
    if change == Change::Write {
        accessat(&entry.dir, &entry.name, Access::WRITE_OK, AtFlags::EACCESS)?;
    } else if !is_users(&object.stat) {
        accessat(&entry.dir, &entry.name, Access::WRITE_OK, AtFlags::EACCESS)
            .map_err(|_| Errno::PERM)?;
    }
    // Two runs mustn't each make a copy, since the second would replace the first.
    files.lock.require_exclusive()?;
    if let Err(error) = replace_with_copy(&files.resolver.own_fds, &object.fd, &object.stat, &entry)
    {
        let reason = format!("it is a hard link to a file elsewhere, and can't be copied: {error}");
        report(files, &object.fd, reason);
        return Err(error.into());
    }
    let copy = open_object(entry)?;
    copy.named().into_iter().for_each(|(_, place)| files.note_quietly(place));
    files.hard_links.replaced.insert((id, id_of(&copy.stat)));
    rejoin(files, id, &copy)?;
    Ok(copy)
}

/// A descriptor that was opened before the copy was made still leads to the shared file.
fn follow_to_copy(files: &mut Files, object: &Object, change: Change) -> Outcome<Object> {
    let path = files.resolver.own_fds.path_of(&object.fd)?;
    let name = path.as_os_str().as_bytes().strip_suffix(DELETED).map(OsStr::from_bytes);
    let copy = name.and_then(|name| object_at(&files.resolver.roots, name.as_ref()));
    let is_its_copy = |copy: &Object| {
        files.hard_links.replaced.contains(&(id_of(&object.stat), id_of(&copy.stat)))
    };
    let Some(copy) = copy.filter(is_its_copy) else {
        report(files, &object.fd, "its name here is gone, and it has a hard link elsewhere");
        return Err(Stop::Refused);
    };
    files.check_object(&copy, change)?;
    unshare(files, copy, change)
}

/// Leads the names that the run linked together to the copy, so that they stay one file.
fn rejoin(files: &mut Files, shared: FileId, copy: &Object) -> Outcome<()> {
    let Some((_, place)) = copy.named() else { return Ok(()) };
    let Some(names) = files.hard_links.joined.get(&shared) else { return Ok(()) };
    if !names.contains(place.path.as_os_str()) {
        return Ok(());
    }
    files.hard_links.note_own(copy);
    for path in files.hard_links.joined.remove(&shared).into_iter().flatten() {
        // A name that has moved or gone since is left to get a copy of its own.
        let Some(other) = object_at(&files.resolver.roots, path.as_ref()) else { continue };
        let Some((entry, _)) = other.named() else { continue };
        if id_of(&other.stat) == shared && other.root() == copy.root() {
            files.check_object(&other, Change::Write)?;
            link_over(&files.resolver.own_fds, &copy.fd, entry)?;
        }
    }
    Ok(())
}

fn report(files: &Files, file: &OwnedFd, reason: impl ToString) {
    // The change is refused all the same if there is no path to report.
    let path = files.resolver.own_fds.path_of(file).unwrap_or_default();
    files.rules.reporter.report(Event::deny(Kind::File, printable(path), reason));
}

fn is_users(stat: &Stat) -> bool {
    stat.st_uid == rustix::process::geteuid().as_raw()
}

fn object_at(roots: &Roots, path: &Path) -> Option<Object> {
    let (dir, folder) = roots.open_folder(path.parent()?)?;
    let name = path.file_name()?;
    let place = Some(folder.join(name.as_ref()));
    open_object(Entry { dir, name: name.to_owned(), trailing_slash: false, place }).ok()
}

fn open_object(entry: Entry) -> Result<Object, Errno> {
    let fd = openat(&entry.dir, &entry.name, HANDLE | OFlags::NOFOLLOW, Mode::empty())?;
    Ok(Object { stat: fstat(&fd)?, fd, standing: Standing::Named(entry) })
}

fn replace_with_copy(own_fds: &OwnFds, fd: &OwnedFd, stat: &Stat, at: &Entry) -> io::Result<()> {
    match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => {}
        FileType::Symlink => {
            let target = readlinkat(fd, "", Vec::new())?;
            return Ok(put_in_place(at, |name| symlinkat(&target, &at.dir, name))?);
        }
        _ => return Err(Errno::OPNOTSUPP.into()),
    }
    let original = own_fds.reopen(fd, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC)?;
    let original = File::from(original);
    // A file with no name leaves nothing in the project if the run is killed during the copy.
    let unnamed = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    match openat(&at.dir, ".", unnamed, Mode::from_raw_mode(PRIVATE)) {
        Err(Errno::OPNOTSUPP) => {
            replace_at(&at.dir, &at.name, PRIVATE, |copy| fill(copy, &original, stat))
        }
        opened => {
            let mut copy = File::from(opened?);
            fill(&mut copy, &original, stat)?;
            Ok(link_over(own_fds, &copy, at)?)
        }
    }
}

fn link_over(own_fds: &OwnFds, file: impl AsFd, at: &Entry) -> Result<(), Errno> {
    let source = DecInt::from_fd(&file);
    put_in_place(at, |name| linkat(own_fds, source, &at.dir, name, AtFlags::SYMLINK_FOLLOW))
}

/// `make` creates a file under the name that it is given, and that file then replaces `at`.
fn put_in_place(at: &Entry, make: impl FnOnce(&str) -> Result<(), Errno>) -> Result<(), Errno> {
    let name = temporary_name()?;
    make(&name)?;
    renameat(&at.dir, &name, &at.dir, &at.name).inspect_err(|_| {
        // This is clean-up, and the first error is the one to report.
        let _ = unlinkat(&at.dir, &name, AtFlags::empty());
    })
}

fn fill(copy: &mut File, mut original: &File, stat: &Stat) -> io::Result<()> {
    // The umask is the last caller's, and setting an attribute takes the right to write.
    fchmod(&*copy, Mode::from_raw_mode(PRIVATE))?;
    // Only some filesystems can share blocks between two files.
    if ioctl_ficlone(&*copy, original).is_err() {
        io::copy(&mut original, copy)?;
    }
    copy_xattrs(copy, original)?;
    let mut mode = Mode::from_raw_mode(stat.st_mode);
    // A set-id bit mustn't pass to an owner or a group that the file didn't have.
    if fchown(&*copy, None, Some(Gid::from_raw(stat.st_gid))).is_err() || !is_users(stat) {
        mode -= Mode::SUID | Mode::SGID;
    }
    fchmod(&*copy, mode)?;
    let times = Timestamps {
        last_access: Timespec { tv_sec: stat.st_atime, tv_nsec: stat.st_atime_nsec as i64 },
        last_modification: Timespec { tv_sec: stat.st_mtime, tv_nsec: stat.st_mtime_nsec as i64 },
    };
    Ok(futimens(&*copy, &times)?)
}

fn copy_xattrs(copy: &File, original: &File) -> Result<(), Errno> {
    let mut names = vec![0u8; MAX_XATTR_BYTES];
    let length = match flistxattr(original, &mut names[..]) {
        Err(Errno::OPNOTSUPP) => 0,
        other => other?,
    };
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        let mut value = vec![0u8; MAX_XATTR_BYTES];
        let copied = fgetxattr(original, name, &mut value[..])
            .and_then(|length| fsetxattr(copy, name, &value[..length], XattrFlags::empty()));
        // The system labels a new file itself, and may not let the user set its attributes.
        if name.starts_with(b"user.") {
            copied?;
        }
    }
    Ok(())
}
