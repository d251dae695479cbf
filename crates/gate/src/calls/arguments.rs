//! Copies a call's arguments out of the caller, and fails as the kernel would on bad ones.

use crate::files::{Attribute, New, Open};
use crate::paths::{Caller, Lookup, Subject};
use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW};
use rustix::fs::{OFlags, ResolveFlags, Timespec, Timestamps};
use rustix::io::Errno;

pub const NANOSECOND: i64 = 1;
pub const MICROSECOND: i64 = 1000 * NANOSECOND;
const MICROSECONDS_PER_SECOND: i64 = 1_000_000;
const XATTR_SIZE_MAX: u64 = 1 << 16;
/// The first version of `struct open_how`, and the most that the kernel reads of a later one.
const OPEN_HOW_SIZE: u64 = 24;
const OPEN_HOW_SIZE_MAX: u64 = 4096;
const MODE_BITS: u32 = 0o7777;

/// Fails as the kernel does for a flag that it doesn't know.
pub fn only(flags: i32, known: i32) -> Result<i32, Errno> {
    if flags & !known == 0 { Ok(flags) } else { Err(Errno::INVAL) }
}

pub struct Arguments<'a> {
    pub raw: [u64; 6],
    pub caller: &'a Caller,
}

impl Arguments<'_> {
    pub fn lookup(&self, start: i32, index: usize) -> Result<Lookup, Errno> {
        Ok(Lookup {
            start,
            path: self.caller.read_string(self.raw[index])?,
            resolve: ResolveFlags::empty(),
        })
    }

    pub fn path(&self, index: usize) -> Result<Lookup, Errno> {
        self.lookup(AT_FDCWD, index)
    }

    /// A descriptor and, in the next argument, a path.
    pub fn at(&self, index: usize) -> Result<Lookup, Errno> {
        self.lookup(self.raw[index] as i32, index + 1)
    }

    pub fn named(&self, follow: bool) -> Result<Subject, Errno> {
        Ok(Subject::Path { lookup: self.path(0)?, follow })
    }

    pub fn fd(&self) -> Result<Subject, Errno> {
        let fd = self.raw[0] as i32;
        if fd < 0 { Err(Errno::BADF) } else { Ok(Subject::Fd(fd)) }
    }

    pub fn subject(&self, flags: i32) -> Result<Subject, Errno> {
        only(flags, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH)?;
        Ok(match self.at(0)? {
            lookup if lookup.path.is_empty() && flags & AT_EMPTY_PATH != 0 => {
                Subject::Fd(lookup.start)
            }
            lookup => Subject::Path { lookup, follow: flags & AT_SYMLINK_NOFOLLOW == 0 },
        })
    }

    /// The calls that set times take a null path to mean the descriptor itself.
    pub fn subject_or_fd(&self, flags: i32) -> Result<Subject, Errno> {
        if self.raw[1] != 0 || self.raw[0] as i32 == AT_FDCWD {
            return self.subject(flags);
        }
        only(flags, 0)?;
        self.fd()
    }

    pub fn owner(&self, index: usize) -> Attribute {
        Attribute::Owner(self.raw[index] as u32, self.raw[index + 1] as u32)
    }

    /// `unit` is the nanoseconds in one tick of the structure's second field.
    pub fn times(&self, index: usize, unit: i64) -> Result<Attribute, Errno> {
        let [access_seconds, access_ticks, change_seconds, change_ticks] = match self.raw[index] {
            0 => return Ok(Attribute::now()),
            address => self.caller.read_words(address)?,
        };
        if unit == MICROSECOND
            && [access_ticks, change_ticks]
                .iter()
                .any(|ticks| !(0..MICROSECONDS_PER_SECOND).contains(ticks))
        {
            return Err(Errno::INVAL);
        }
        let last_access = Timespec { tv_sec: access_seconds, tv_nsec: access_ticks * unit };
        let last_modification = Timespec { tv_sec: change_seconds, tv_nsec: change_ticks * unit };
        Ok(Attribute::Times(Timestamps { last_access, last_modification }))
    }

    pub fn xattr_name(&self) -> Result<Vec<u8>, Errno> {
        self.caller
            .read_string(self.raw[1])
            .map_err(|errno| if errno == Errno::NAMETOOLONG { Errno::RANGE } else { errno })
    }

    pub fn set_xattr(&self) -> Result<Attribute, Errno> {
        let name = self.xattr_name()?;
        let length = self.raw[3];
        if length > XATTR_SIZE_MAX {
            return Err(Errno::TOOBIG);
        }
        Ok(Attribute::SetXattr {
            name,
            value: self.caller.read(self.raw[2], length as usize)?,
            flags: self.raw[4] as u32,
        })
    }

    pub fn node(&self, index: usize) -> Result<New, Errno> {
        let mode = self.raw[index] as u16 as u32;
        match mode & libc::S_IFMT {
            0 => Ok(New::Node(mode | libc::S_IFREG)),
            libc::S_IFREG | libc::S_IFIFO | libc::S_IFSOCK => Ok(New::Node(mode)),
            libc::S_IFCHR | libc::S_IFBLK | libc::S_IFDIR => Err(Errno::PERM),
            _ => Err(Errno::INVAL),
        }
    }

    pub fn link_target(&self) -> Result<New, Errno> {
        let target = self.caller.read_string(self.raw[0])?;
        if target.is_empty() { Err(Errno::NOENT) } else { Ok(New::Link(target)) }
    }

    pub fn socket_address(&self) -> Result<Vec<u8>, Errno> {
        let length = self.raw[2] as u32 as usize;
        if length > size_of::<libc::sockaddr_storage>() {
            return Err(Errno::INVAL);
        }
        self.caller.read(self.raw[1], length)
    }

    pub fn openat2(&self) -> Result<Open, Errno> {
        let (address, size) = (self.raw[2], self.raw[3]);
        if size < OPEN_HOW_SIZE {
            return Err(Errno::INVAL);
        }
        if size > OPEN_HOW_SIZE_MAX {
            return Err(Errno::TOOBIG);
        }
        let [flags, mode, resolve] = self.caller.read_words(address)?;
        let newer_fields = self
            .caller
            .read(address.wrapping_add(OPEN_HOW_SIZE), (size - OPEN_HOW_SIZE) as usize)?;
        if newer_fields.iter().any(|byte| *byte != 0) {
            return Err(Errno::TOOBIG);
        }
        let flags = OFlags::from_bits_retain(u32::try_from(flags).map_err(|_| Errno::INVAL)?);
        let mode =
            u32::try_from(mode).ok().filter(|mode| *mode <= MODE_BITS).ok_or(Errno::INVAL)?;
        let resolve = ResolveFlags::from_bits_retain(resolve as u64);
        // The kernel checks the flags before the path, so an empty path has it do just that.
        let checked = rustix::fs::openat2(
            rustix::fs::CWD,
            "",
            flags,
            rustix::fs::Mode::from_raw_mode(mode),
            resolve,
        );
        if let Err(errno @ (Errno::INVAL | Errno::AGAIN)) = checked {
            return Err(errno);
        }
        Ok(Open::new(
            Lookup { resolve: resolve - ResolveFlags::CACHED, ..self.at(0)? },
            flags.bits() as i32,
            mode,
        ))
    }
}
