//! What is left to the egress process: TCP, UDP, and reading the resolver's settings.

use jail_sys::filter::{Action, Program, Test};
use jail_sys::privileges;
use landlock::{
    ABI, Access, AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetStatus,
};
use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum ConfineError {
    #[error("leaving the project's folder: {0}")]
    LeaveProject(io::Error),
    #[error("dropping privileges: {0}")]
    Privileges(io::Error),
    #[error("Landlock: {0}")]
    Landlock(#[from] landlock::RulesetError),
    #[error("Landlock is not enforced")]
    LandlockNotEnforced,
    #[error("seccomp: {0}")]
    Seccomp(io::Error),
}

const RESOLVER_FILES: [&str; 5] =
    ["/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/host.conf", "/etc/gai.conf"];
/// Where the C library finds its name service modules.
const LIBRARIES: [&str; 6] =
    ["/etc/ld.so.cache", "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/nix/store"];

#[rustfmt::skip]
const CALLS: &[libc::c_long] = &[
    // Descriptors that are already open.
    libc::SYS_read, libc::SYS_readv, libc::SYS_pread64, libc::SYS_write, libc::SYS_writev,
    libc::SYS_close, libc::SYS_lseek, libc::SYS_fstat, libc::SYS_newfstatat, libc::SYS_statx,
    libc::SYS_pipe2, libc::SYS_splice,
    // Sockets. There is no `listen`.
    libc::SYS_accept4, libc::SYS_bind, libc::SYS_connect, libc::SYS_shutdown, libc::SYS_getsockname,
    libc::SYS_getpeername, libc::SYS_getsockopt, libc::SYS_setsockopt, libc::SYS_recvfrom,
    libc::SYS_recvmsg, libc::SYS_sendto, libc::SYS_sendmsg, libc::SYS_sendmmsg,
    // Waiting.
    libc::SYS_epoll_ctl, libc::SYS_epoll_pwait, libc::SYS_ppoll, libc::SYS_futex,
    libc::SYS_clock_gettime, libc::SYS_gettimeofday, libc::SYS_clock_nanosleep,
    libc::SYS_sched_yield, libc::SYS_restart_syscall,
    // Memory, and the resolver's threads.
    libc::SYS_brk, libc::SYS_mmap, libc::SYS_mremap, libc::SYS_munmap, libc::SYS_mprotect,
    libc::SYS_madvise, libc::SYS_rseq, libc::SYS_set_robust_list, libc::SYS_sched_getaffinity,
    libc::SYS_sigaltstack, libc::SYS_rt_sigaction, libc::SYS_rt_sigprocmask, libc::SYS_rt_sigreturn,
    libc::SYS_getpid, libc::SYS_gettid, libc::SYS_getrandom, libc::SYS_uname,
    libc::SYS_exit, libc::SYS_exit_group,
];
#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[libc::c_long] = &[libc::SYS_poll, libc::SYS_epoll_wait, libc::SYS_stat];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[libc::c_long] = &[];

pub fn confine() -> Result<(), ConfineError> {
    std::env::set_current_dir("/").map_err(ConfineError::LeaveProject)?;
    privileges::drop_all().map_err(ConfineError::Privileges)?;
    restrict_paths()?;
    // The filter comes last, so that it need not allow the steps above.
    filter_calls().map_err(ConfineError::Seccomp)
}

fn readable_paths() -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = RESOLVER_FILES.iter().map(PathBuf::from).collect();
    // A change of network replaces resolv.conf, and a rule follows the old file. So take its
    // folder too, unless that would show root the secrets in /etc.
    let real = Path::new(RESOLVER_FILES[0]).canonicalize().ok();
    let folder = real.as_deref().and_then(Path::parent);
    let harmless = |folder: &&Path| match folder.to_str() {
        Some("/etc") => !rustix::process::geteuid().is_root(),
        _ => folder.components().count() > 2,
    };
    if let Some(folder) = folder.filter(harmless) {
        paths.push(folder.to_owned());
    }
    // A static binary must not load the modules of some other C library. It has `files` and `dns`.
    if !cfg!(target_feature = "crt-static") {
        paths.extend(LIBRARIES.iter().map(PathBuf::from));
    }
    paths
}

fn restrict_paths() -> Result<(), ConfineError> {
    let mut ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(ABI::V2))?
        .set_compatibility(CompatLevel::BestEffort) // Seccomp supplies what older kernels lack.
        .handle_access(AccessFs::from_all(ABI::V5))?
        .create()?;
    // A path that can't be opened gets no rule, and so stays closed.
    for path in readable_paths().iter().filter_map(|path| PathFd::new(path).ok()) {
        ruleset = ruleset.add_rule(PathBeneath::new(path, AccessFs::ReadFile))?;
    }
    match ruleset.restrict_self()?.ruleset {
        RulesetStatus::NotEnforced => Err(ConfineError::LandlockNotEnforced),
        _ => Ok(()),
    }
}

fn filter_calls() -> io::Result<()> {
    let writing = libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC;
    let commands = [
        libc::F_DUPFD_CLOEXEC,
        libc::F_GETFD,
        libc::F_SETFD,
        libc::F_GETFL,
        libc::F_SETFL,
        libc::F_SETPIPE_SZ,
    ];
    let mut program = Program::default();
    program.always(CALLS, Action::Allow);
    program.always(OLDER_CALLS, Action::Allow);
    program.when(libc::SYS_openat, &[Test::masked(2, writing as u32, 0)], Action::Allow);
    program.when(libc::SYS_clone, &[Test::has(0, libc::CLONE_THREAD as u32)], Action::Allow);
    for (call, argument, values) in [
        // No unix sockets: those lead to the host's daemons.
        (libc::SYS_socket, 0, &[libc::AF_INET, libc::AF_INET6][..]),
        (libc::SYS_fcntl, 1, &commands),
        (libc::SYS_ioctl, 1, &[libc::FIONBIO as i32, libc::FIONREAD as i32]),
        (libc::SYS_prctl, 0, &[libc::PR_SET_NAME]),
        (libc::SYS_tgkill, 0, &[std::process::id() as i32]),
    ] {
        for value in values {
            program.when(call, &[Test::is(argument, *value as u32)], Action::Allow);
        }
    }
    jail_sys::seccomp::load(&program.compile().map_err(io::Error::other)?).map_err(io::Error::other)
}
