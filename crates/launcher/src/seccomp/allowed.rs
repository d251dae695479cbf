//! The system calls that a command may make. The rules in the parent module come first.

use super::numbers::*;
use libc::*;

pub fn for_command() -> impl Iterator<Item = &'static [i64]> {
    let gated = [jail_gate::calls::CHANGES, jail_gate::calls::LEGACY_CHANGES];
    [FILES, MEMORY, PROCESSES, SIGNALS_AND_TIME, SOCKETS, SYSTEM_V_AND_POSIX_IPC, RECENT, LEGACY]
        .into_iter()
        .chain(gated)
}

#[rustfmt::skip]
const FILES: &[i64] = &[
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev,
    SYS_preadv2, SYS_pwritev2, SYS_openat, SYS_openat2, SYS_close, SYS_close_range, SYS_lseek,
    SYS_dup, SYS_dup3, SYS_fcntl, SYS_flock, SYS_ioctl, SYS_pipe2, SYS_fstat, SYS_newfstatat,
    SYS_statx, SYS_statfs, SYS_fstatfs, SYS_faccessat, SYS_faccessat2, SYS_readlinkat,
    SYS_getdents64, SYS_getcwd, SYS_chdir, SYS_fchdir, SYS_ftruncate, SYS_fallocate, SYS_fsync,
    SYS_fdatasync, SYS_sync, SYS_syncfs, SYS_sync_file_range, SYS_readahead, SYS_fadvise64,
    SYS_sendfile, SYS_splice, SYS_tee, SYS_vmsplice, SYS_copy_file_range, SYS_getxattr,
    SYS_lgetxattr, SYS_fgetxattr, SYS_listxattr, SYS_llistxattr, SYS_flistxattr, SYS_inotify_init1,
    SYS_inotify_add_watch, SYS_inotify_rm_watch, SYS_epoll_create1, SYS_epoll_ctl, SYS_epoll_pwait,
    SYS_epoll_pwait2, SYS_ppoll, SYS_pselect6, SYS_eventfd2, SYS_memfd_create, SYS_io_setup,
    SYS_io_destroy, SYS_io_submit, SYS_io_cancel, SYS_io_getevents,
];

#[rustfmt::skip]
const MEMORY: &[i64] = &[
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_msync, SYS_mincore,
    SYS_mlock, SYS_mlock2, SYS_munlock, SYS_mlockall, SYS_munlockall, SYS_membarrier, SYS_mseal,
    SYS_pkey_alloc, SYS_pkey_free, SYS_pkey_mprotect, SYS_get_mempolicy, SYS_set_mempolicy,
    SYS_mbind,
];

/// Landlock keeps tracing, and reading another process's memory, within the jail.
#[rustfmt::skip]
const PROCESSES: &[i64] = &[
    SYS_clone, SYS_execve, SYS_execveat, SYS_exit, SYS_exit_group, SYS_wait4, SYS_waitid,
    SYS_set_tid_address, SYS_set_robust_list, SYS_get_robust_list, SYS_rseq, SYS_futex,
    SYS_futex_waitv, SYS_prctl, SYS_seccomp, SYS_personality, SYS_getpid, SYS_getppid, SYS_gettid,
    SYS_getpgid, SYS_setpgid, SYS_getsid, SYS_setsid, SYS_getuid, SYS_geteuid, SYS_getresuid,
    SYS_getgid, SYS_getegid, SYS_getresgid, SYS_getgroups, SYS_setuid, SYS_setreuid, SYS_setresuid,
    SYS_setfsuid, SYS_setgid, SYS_setregid, SYS_setresgid, SYS_setfsgid, SYS_setgroups, SYS_capget,
    SYS_capset, SYS_prlimit64, SYS_getrusage, SYS_times, SYS_getpriority, SYS_setpriority,
    SYS_ioprio_get, SYS_ioprio_set, SYS_sched_yield, SYS_sched_getaffinity, SYS_sched_setaffinity,
    SYS_sched_getparam, SYS_sched_setparam, SYS_sched_getscheduler, SYS_sched_setscheduler,
    SYS_sched_getattr, SYS_sched_setattr, SYS_sched_get_priority_max, SYS_sched_get_priority_min,
    SYS_sched_rr_get_interval, SYS_getcpu, SYS_uname, SYS_sysinfo, SYS_getrandom, SYS_ptrace,
    SYS_process_vm_readv, SYS_process_vm_writev, SYS_kcmp, SYS_pidfd_open, SYS_pidfd_getfd,
];

#[rustfmt::skip]
const SIGNALS_AND_TIME: &[i64] = &[
    SYS_kill, SYS_tkill, SYS_tgkill, SYS_pidfd_send_signal, SYS_rt_sigaction, SYS_rt_sigprocmask,
    SYS_rt_sigreturn, SYS_rt_sigpending, SYS_rt_sigsuspend, SYS_rt_sigtimedwait,
    SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_sigaltstack, SYS_signalfd4, SYS_restart_syscall,
    SYS_nanosleep, SYS_clock_nanosleep, SYS_clock_gettime, SYS_clock_getres, SYS_gettimeofday,
    SYS_getitimer, SYS_setitimer, SYS_timer_create, SYS_timer_delete, SYS_timer_settime,
    SYS_timer_gettime, SYS_timer_getoverrun, SYS_timerfd_create, SYS_timerfd_settime,
    SYS_timerfd_gettime,
];

#[rustfmt::skip]
const SOCKETS: &[i64] = &[
    SYS_socket, SYS_socketpair, SYS_listen, SYS_accept, SYS_accept4, SYS_shutdown, SYS_getsockname,
    SYS_getpeername, SYS_getsockopt, SYS_setsockopt, SYS_sendto, SYS_recvfrom, SYS_sendmsg,
    SYS_recvmsg, SYS_sendmmsg, SYS_recvmmsg,
];

/// An IPC namespace keeps these apart from the host, or else the gate does.
#[rustfmt::skip]
const SYSTEM_V_AND_POSIX_IPC: &[i64] = &[
    SYS_shmget, SYS_shmat, SYS_shmdt, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
    SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl, SYS_mq_open, SYS_mq_unlink, SYS_mq_timedsend,
    SYS_mq_timedreceive, SYS_mq_notify, SYS_mq_getsetattr,
];

const RECENT: &[i64] =
    &[SYS_CACHESTAT, SYS_MAP_SHADOW_STACK, SYS_FUTEX_WAKE, SYS_FUTEX_WAIT, SYS_FUTEX_REQUEUE];

#[cfg(target_arch = "x86_64")]
#[rustfmt::skip]
const LEGACY: &[i64] = &[
    SYS_open, SYS_stat, SYS_lstat, SYS_access, SYS_readlink, SYS_getdents, SYS_pipe, SYS_dup2,
    SYS_poll, SYS_select, SYS_epoll_create, SYS_epoll_wait, SYS_eventfd, SYS_signalfd,
    SYS_inotify_init, SYS_fork, SYS_vfork, SYS_pause, SYS_alarm, SYS_time, SYS_getpgrp,
    SYS_getrlimit, SYS_setrlimit, SYS_arch_prctl,
];
#[cfg(not(target_arch = "x86_64"))]
const LEGACY: &[i64] = &[SYS_GETRLIMIT, SYS_SETRLIMIT];

/// These get `EPERM`, which is what a program expects to hear when it lacks the privilege.
#[rustfmt::skip]
pub const PRIVILEGED: &[i64] = &[
    SYS_mount, SYS_umount2, SYS_pivot_root, SYS_chroot, SYS_setns, SYS_sethostname,
    SYS_setdomainname, SYS_reboot, SYS_swapon, SYS_swapoff, SYS_acct, SYS_settimeofday,
    SYS_clock_settime, SYS_init_module, SYS_finit_module, SYS_delete_module, SYS_kexec_load,
    SYS_bpf, SYS_perf_event_open, SYS_userfaultfd, SYS_keyctl, SYS_add_key, SYS_request_key,
    SYS_open_by_handle_at, SYS_syslog, SYS_vhangup,
];

/// The subreaper answers init once. Then it waits, kills, reads `/proc` and removes one folder.
#[rustfmt::skip]
pub const SUBREAPER: &[i64] = &[
    SYS_sendmsg, SYS_sendto, SYS_wait4, SYS_kill, SYS_sched_yield, SYS_getpid, SYS_read, SYS_write,
    SYS_lseek, SYS_close, SYS_fcntl, SYS_getdents64, SYS_fstat, SYS_newfstatat, SYS_statx,
    SYS_unlinkat, SYS_fchmodat, SYS_brk, SYS_mmap, SYS_mremap, SYS_munmap, SYS_madvise, SYS_futex,
    SYS_getrandom, SYS_clock_gettime, SYS_sigaltstack, SYS_exit_group,
];
#[cfg(target_arch = "x86_64")]
pub const SUBREAPER_LEGACY: &[i64] = &[SYS_chmod, SYS_stat, SYS_lstat];
#[cfg(not(target_arch = "x86_64"))]
pub const SUBREAPER_LEGACY: &[i64] = &[];
