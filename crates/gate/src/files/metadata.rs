//! Sizes, modes, owners, times and extended attributes. Landlock sees few of these, so the gate
//! never leaves one to the kernel.

use super::state::Files;
use super::{git_files, hard_links};
use crate::paths::{Caller, Lookup, Object, Standing, Subject};
use crate::reply::{DONE, Outcome, Stop};
use crate::rules::Change;
use rustix::fs::{
    AtFlags, FileType, Gid, Mode, OFlags, StatVfsMountFlags, Timespec, Timestamps, UTIME_NOW, Uid,
    XattrFlags, chmodat, chownat, fstatvfs, ftruncate, removexattr, setxattr, utimensat,
};
use rustix::io::Errno;
use rustix::path::DecInt;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;

/// `chown` takes this for "leave it as it is".
const UNCHANGED_ID: u32 = u32::MAX;

#[derive(Debug)]
pub enum Attribute {
    Mode(u32),
    Owner(u32, u32),
    Times(Timestamps),
    SetXattr { name: Vec<u8>, value: Vec<u8>, flags: u32 },
    RemoveXattr(Vec<u8>),
}

impl Attribute {
    pub fn now() -> Self {
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        Attribute::Times(Timestamps { last_access: now, last_modification: now })
    }
}

pub fn set(
    files: &mut Files,
    caller: &Caller,
    subject: &Subject,
    attribute: &Attribute,
) -> Outcome {
    let object = files.resolver.subject(caller, subject)?;
    match (&object.standing, attribute) {
        (Standing::Outside, _)
            if is_anonymous(files, &object) || files.terminals.is_own(&object) => {}
        // `touch /dev/null` is common in makefiles.
        (Standing::Outside, Attribute::Times(_)) if object.kind().is_char_device() => {
            return DONE;
        }
        (Standing::Outside, _) => return Err(refuse_outside(files, &object)),
        (_, Attribute::Mode(mode)) if git_files::is_mode_probe(files, &object, *mode) => {}
        _ => files.check_object(&object, Change::Metadata)?,
    }
    let object = hard_links::unshare(files, object, Change::Metadata)?;
    let name = DecInt::from_fd(&object.fd);
    let path = || format!("/proc/self/fd/{}", object.fd.as_raw_fd());
    match attribute {
        Attribute::Mode(_) if object.kind().is_symlink() => Err(Errno::OPNOTSUPP),
        Attribute::Mode(mode) => {
            if let Some(root) = object.root() {
                files.check_mode(root, *mode, object.kind())?;
            }
            files.before_write(&object)?;
            chmodat(&*files.resolver.own_fds, name, Mode::from_raw_mode(*mode), AtFlags::empty())
        }
        Attribute::Owner(user, group) => {
            let given = |id: &u32| Some(*id).filter(|id| *id != UNCHANGED_ID);
            let (user, group) = (given(user).map(Uid::from_raw), given(group).map(Gid::from_raw));
            // An id that the namespace doesn't map is, to the user, just somebody else's.
            let changed = chownat(&object.fd, "", user, group, AtFlags::EMPTY_PATH);
            changed.map_err(|errno| if errno == Errno::INVAL { Errno::PERM } else { errno })
        }
        Attribute::Times(times) => {
            utimensat(&*files.resolver.own_fds, name, times, AtFlags::empty())
        }
        Attribute::SetXattr { name, value, flags } => {
            setxattr(path(), name.as_slice(), value, XattrFlags::from_bits_retain(*flags))
        }
        Attribute::RemoveXattr(name) => removexattr(path(), name.as_slice()),
    }?;
    DONE
}

pub fn truncate(files: &mut Files, caller: &Caller, lookup: &Lookup, length: i64) -> Outcome {
    let object =
        files.resolver.subject(caller, &Subject::Path { lookup: lookup.clone(), follow: true })?;
    match object.kind() {
        FileType::RegularFile => {}
        FileType::Directory => return Err(Errno::ISDIR.into()),
        _ => return Err(Errno::INVAL.into()),
    }
    if object.root().is_some() {
        files.check_object(&object, Change::Write)?;
    } else if !is_anonymous(files, &object) {
        return Err(refuse_outside(files, &object));
    }
    if length > object.stat.st_size
        && caller.file_size_limit()?.is_some_and(|limit| length as u64 > limit)
    {
        jail_sys::signal::kill(caller.process, libc::SIGXFSZ)?;
        return Err(Errno::FBIG.into());
    }
    let object = hard_links::unshare(files, object, Change::Write)?;
    files.before_write(&object)?;
    let fd = files
        .resolver
        .own_fds
        .reopen(&object.fd, OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC)?;
    ftruncate(fd, length as u64)?;
    DONE
}

/// Pipes, sockets and memory files lie in no folder at all.
fn is_anonymous(files: &Files, object: &Object) -> bool {
    files.resolver.own_fds.path_of(&object.fd).is_ok_and(|path| {
        let path = path.as_os_str().as_bytes();
        path.starts_with(b"pipe:")
            || path.starts_with(b"socket:")
            || path.starts_with(b"/memfd:") && object.stat.st_nlink == 0
    }) && !super::read::is_stand_in(files, object)
}

fn refuse_outside(files: &Files, object: &Object) -> Stop {
    files.note_outside(&object.fd, "".as_ref());
    let is_read_only =
        fstatvfs(&object.fd).is_ok_and(|stat| stat.f_flag.contains(StatVfsMountFlags::RDONLY));
    if is_read_only { Errno::ROFS } else { Errno::ACCESS }.into()
}
