//! The system calls that the filter sends to the gate.

/// The same on every architecture, but not in `libc` for all of them.
pub const SYS_FCHMODAT2: i64 = 452;

/// An open comes to the gate if it has one of these flags.
pub const CHANGING_FLAGS: [i32; 4] = [libc::O_WRONLY, libc::O_RDWR, libc::O_CREAT, libc::O_TRUNC];

/// Each call that opens, and which of its arguments holds the flags.
pub const OPENS: &[(i64, u8)] = &[
    (libc::SYS_openat, 2),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, 1),
];

/// The other calls that change files.
#[rustfmt::skip]
pub const CHANGES: &[i64] = &[
    libc::SYS_truncate, libc::SYS_mkdirat, libc::SYS_mknodat, libc::SYS_symlinkat, libc::SYS_linkat,
    libc::SYS_unlinkat, SYS_RENAMEAT, libc::SYS_renameat2, libc::SYS_fchmod, libc::SYS_fchmodat,
    SYS_FCHMODAT2, libc::SYS_fchown, libc::SYS_fchownat, libc::SYS_utimensat, libc::SYS_setxattr,
    libc::SYS_lsetxattr, libc::SYS_fsetxattr, libc::SYS_removexattr, libc::SYS_lremovexattr,
    libc::SYS_fremovexattr, libc::SYS_umask, libc::SYS_bind, libc::SYS_connect,
];

/// Their older forms.
#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
pub const LEGACY_CHANGES: &[i64] = &[
    libc::SYS_creat, libc::SYS_mkdir, libc::SYS_mknod, libc::SYS_symlink, libc::SYS_link,
    libc::SYS_unlink, libc::SYS_rmdir, libc::SYS_rename, libc::SYS_chmod, libc::SYS_chown,
    libc::SYS_lchown, libc::SYS_utime, libc::SYS_utimes, libc::SYS_futimesat,
];
#[cfg(not(target_arch = "x86_64"))]
pub const LEGACY_CHANGES: &[i64] = &[];

/// `libc` lacks this one for 64-bit Arm.
pub(super) const SYS_RENAMEAT: i64 = if cfg!(target_arch = "x86_64") { 264 } else { 38 };

/// Calls that act on another process, and which argument names it.
#[rustfmt::skip]
pub const SCHEDULING: &[(i64, u8)] = &[
    (libc::SYS_setpriority, 1), (libc::SYS_ioprio_set, 1), (libc::SYS_prlimit64, 0),
    (libc::SYS_sched_setaffinity, 0), (libc::SYS_sched_setparam, 0), (libc::SYS_sched_setscheduler, 0),
    (libc::SYS_sched_setattr, 0),
];

/// Calls that signal the thread or process in their first argument.
pub const SIGNALS: &[i64] =
    &[libc::SYS_tkill, libc::SYS_tgkill, libc::SYS_rt_sigqueueinfo, libc::SYS_rt_tgsigqueueinfo];

/// These come to the gate only when they are about [`STAGED_FD`](super::STAGED_FD).
pub const ON_STAGED_FD: &[i64] = &[libc::SYS_fstat, libc::SYS_newfstatat, libc::SYS_close];

/// Calls that look a path up and change nothing, with a descriptor first and the path second.
#[rustfmt::skip]
pub const LOOKS_AT: &[i64] = &[
    libc::SYS_newfstatat, libc::SYS_statx, libc::SYS_faccessat, libc::SYS_faccessat2,
    libc::SYS_readlinkat, libc::SYS_execveat,
];

/// The other such calls, and which of their arguments holds the path.
#[rustfmt::skip]
pub const LOOKS: &[(i64, u8)] = &[
    (libc::SYS_chdir, 0), (libc::SYS_execve, 0), (libc::SYS_statfs, 0), (libc::SYS_getxattr, 0),
    (libc::SYS_lgetxattr, 0), (libc::SYS_listxattr, 0), (libc::SYS_llistxattr, 0),
    (libc::SYS_inotify_add_watch, 1),
    #[cfg(target_arch = "x86_64")] (libc::SYS_stat, 0),
    #[cfg(target_arch = "x86_64")] (libc::SYS_lstat, 0),
    #[cfg(target_arch = "x86_64")] (libc::SYS_access, 0),
    #[cfg(target_arch = "x86_64")] (libc::SYS_readlink, 0),
];

/// The calls that name a System V object or a message queue, which the host has too.
#[rustfmt::skip]
pub const IPC: &[i64] = &[
    libc::SYS_shmget, libc::SYS_shmat, libc::SYS_shmctl, libc::SYS_semget, libc::SYS_semop,
    libc::SYS_semtimedop, libc::SYS_semctl, libc::SYS_msgget, libc::SYS_msgsnd, libc::SYS_msgrcv,
    libc::SYS_msgctl, libc::SYS_mq_open, libc::SYS_mq_unlink,
];
