//! Names for the kernel's numbers that `libc` lacks on one of our targets.

/// The part of `socket`'s second argument that is not flags.
pub const SOCK_TYPE_MASK: u32 = 0xf;
/// `PRIO_PROCESS`.
pub const PRIORITY_OF_ONE_PROCESS: u32 = 0;
pub const IOPRIO_WHO_PROCESS: u32 = 1;
pub const FCNTL_SETOWN_EX: u32 = 15;
pub const IOCTL_FIOSETOWN: u32 = 0x8901;
pub const IOCTL_SIOCSPGRP: u32 = 0x8902;

/// An ioctl's request ends in a byte for its family, the "type", and a byte for its number there.
pub const IOCTL_TYPE_MASK: u32 = 0xff00;
pub const IOCTL_NUMBER_MASK: u32 = 0x00ff;

pub const fn ioctl_type(family: u8) -> u32 {
    (family as u32) << 8
}

pub const CONSOLE_IOCTL_TYPE: u8 = b'K';
const GENERIC_AND_EXT4: u8 = b'f';
const INODE_VERSIONS: u8 = b'v';
const XFS: u8 = b'X';
const FAT: u8 = b'r';
const BTRFS: u8 = 0x94;
const BCACHEFS: u8 = 0xbc;
const F2FS: u8 = 0xf5;
pub const FILESYSTEM_IOCTL_TYPES: [u8; 7] =
    [GENERIC_AND_EXT4, INODE_VERSIONS, XFS, FAT, BTRFS, BCACHEFS, F2FS];

const FS_IOC_GETFLAGS: u32 = ioctl_type(GENERIC_AND_EXT4) | 1;
const FS_IOC_FIEMAP: u32 = ioctl_type(GENERIC_AND_EXT4) | 11;
const FS_IOC_FSGETXATTR: u32 = ioctl_type(XFS) | 31;
const FICLONE: u32 = ioctl_type(BTRFS) | 9;
const FICLONERANGE: u32 = ioctl_type(BTRFS) | 13;
/// Each of these only reads, or needs a descriptor that is open for writing.
pub const HARMLESS_FILESYSTEM_IOCTLS: [u32; 5] =
    [FS_IOC_GETFLAGS, FS_IOC_FIEMAP, FS_IOC_FSGETXATTR, FICLONE, FICLONERANGE];

// Calls from number 424 on are the same on every architecture.
pub const SYS_CACHESTAT: i64 = 451;
pub const SYS_MAP_SHADOW_STACK: i64 = 453;
pub const SYS_FUTEX_WAKE: i64 = 454;
pub const SYS_FUTEX_WAIT: i64 = 455;
pub const SYS_FUTEX_REQUEUE: i64 = 456;
#[cfg(not(target_arch = "x86_64"))]
pub const SYS_GETRLIMIT: i64 = 163;
#[cfg(not(target_arch = "x86_64"))]
pub const SYS_SETRLIMIT: i64 = 164;
