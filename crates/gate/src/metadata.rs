//! Modes, owners, times and extended attributes. Landlock sees none of these, so the gate never
//! leaves one to the kernel.

use crate::caller::Caller;
use crate::resolve::{Entry, Object, Standing, Subject};
use crate::rules::Change;
use crate::{Gate, Outcome, Reply, Stop};
use jail_spec::write_rules::Area;
use rustix::fs::{
    AtFlags, FileType, Gid, Mode, StatVfsMountFlags, Timespec, Timestamps, UTIME_NOW, Uid,
    XattrFlags, chmodat, chownat, fstatvfs, removexattr, setxattr, utimensat,
};
use rustix::io::Errno;
use rustix::path::DecInt;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;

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

impl Gate {
    pub(crate) fn set(
        &mut self,
        caller: &Caller,
        subject: &Subject,
        attribute: &Attribute,
    ) -> Outcome {
        let object = self.subject(caller, subject)?;
        match (&object.standing, attribute) {
            (Standing::Outside, _)
                if self.is_anonymous(&object) || self.is_own_terminal(&object) => {}
            // `touch /dev/null` is common in makefiles.
            (Standing::Outside, Attribute::Times(_)) if object.kind().is_char_device() => {
                return Ok(Reply::Value(0));
            }
            (Standing::Outside, _) => return Err(self.refuse_outside(&object)),
            (_, Attribute::Mode(mode)) if self.is_mode_probe(&object, *mode) => {}
            _ => self.check_object(&object, Change::Metadata)?,
        }
        let name = DecInt::from_fd(&object.fd);
        let path = || format!("/proc/self/fd/{}", object.fd.as_raw_fd());
        match attribute {
            Attribute::Mode(_) if object.kind().is_symlink() => Err(Errno::OPNOTSUPP),
            Attribute::Mode(mode) => {
                if let Standing::Named(Entry {
                    place: Some(crate::resolve::Place { root, .. }),
                    ..
                })
                | Standing::Nameless(root) = &object.standing
                {
                    self.check_mode(*root, *mode, object.kind())?;
                }
                self.before_write(&object)?;
                chmodat(&*self.own_fds, name, Mode::from_raw_mode(*mode), AtFlags::empty())
            }
            Attribute::Owner(user, group) => {
                let given = |id: &u32| Some(*id).filter(|id| *id != u32::MAX);
                let (user, group) =
                    (given(user).map(Uid::from_raw), given(group).map(Gid::from_raw));
                // An id that the namespace doesn't map is, to the user, just somebody else's.
                let changed = chownat(&object.fd, "", user, group, AtFlags::EMPTY_PATH);
                changed.map_err(|errno| if errno == Errno::INVAL { Errno::PERM } else { errno })
            }
            Attribute::Times(times) => utimensat(&*self.own_fds, name, times, AtFlags::empty()),
            Attribute::SetXattr { name, value, flags } => {
                setxattr(path(), name.as_slice(), value, XattrFlags::from_bits_retain(*flags))
            }
            Attribute::RemoveXattr(name) => removexattr(path(), name.as_slice()),
        }?;
        Ok(Reply::Value(0))
    }

    /// A set-id program of root's would give root to whoever runs it outside.
    pub(crate) fn check_mode(&self, root: usize, mode: u32, kind: FileType) -> Result<(), Errno> {
        let is_set_id = mode & 0o6000 != 0 && kind.is_file() && self.area(root) == Area::Work;
        if is_set_id && rustix::process::getuid().is_root() { Err(Errno::PERM) } else { Ok(()) }
    }

    /// Pipes, sockets and memory files lie in no folder at all.
    pub(crate) fn is_anonymous(&self, object: &Object) -> bool {
        self.path_of(&object.fd).is_ok_and(|path| {
            let path = path.as_os_str().as_bytes();
            path.starts_with(b"pipe:")
                || path.starts_with(b"socket:")
                || path.starts_with(b"/memfd:") && object.stat.st_nlink == 0
        })
    }

    pub(crate) fn refuse_outside(&self, object: &Object) -> Stop {
        self.note_outside(&object.fd, "".as_ref());
        let is_read_only =
            fstatvfs(&object.fd).is_ok_and(|stat| stat.f_flag.contains(StatVfsMountFlags::RDONLY));
        if is_read_only { Errno::ROFS } else { Errno::ACCESS }.into()
    }
}
