//! The life of the historian's process. If it fails in any way it dies, which grants nothing.

use crate::judge::Judge;
use crate::messages::{HistorianSpec, Question};
use crate::survey::survey;
use jail_spec::EXIT_REFUSED;
use jail_sys::channel::Channel;
use jail_sys::filter::{Action, Program, Test};
use jail_sys::{privileges, process};
use landlock::{ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetStatus};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::alarm;
use std::ffi::CStr;
use std::io;
use std::os::unix::ffi::OsStringExt;

pub(crate) const ARGUMENTS: [&CStr; 2] = [c"historian", c"--jail-historian"];
const SECONDS_FOR_A_QUESTION: u32 = 30;
const MAX_DATA_BYTES: u64 = 2 << 30;

#[rustfmt::skip]
const CALLS: &[libc::c_long] = &[
    libc::SYS_read, libc::SYS_readv, libc::SYS_pread64, libc::SYS_close, libc::SYS_lseek,
    libc::SYS_fstat, libc::SYS_newfstatat, libc::SYS_statx, libc::SYS_getdents64,
    libc::SYS_readlinkat, libc::SYS_getcwd, libc::SYS_recvmsg, libc::SYS_recvfrom,
    libc::SYS_sendmsg, libc::SYS_sendto, libc::SYS_brk, libc::SYS_mmap, libc::SYS_mremap,
    libc::SYS_munmap, libc::SYS_madvise, libc::SYS_futex, libc::SYS_sched_yield,
    libc::SYS_getrandom, libc::SYS_clock_gettime, libc::SYS_setitimer, libc::SYS_sigaltstack,
    libc::SYS_rt_sigaction, libc::SYS_rt_sigreturn, libc::SYS_restart_syscall, libc::SYS_exit_group,
    // The filter can't see this call's flags, so Landlock is what keeps it from writing.
    libc::SYS_openat2,
];
#[cfg(target_arch = "x86_64")]
const OLDER_CALLS: &[libc::c_long] =
    &[libc::SYS_alarm, libc::SYS_readlink, libc::SYS_stat, libc::SYS_lstat];
#[cfg(not(target_arch = "x86_64"))]
const OLDER_CALLS: &[libc::c_long] = &[];

pub fn is_this_process() -> bool {
    std::env::args_os().map(OsStringExt::into_vec).eq(ARGUMENTS.map(CStr::to_bytes))
}

/// The `main` of the historian. It returns the exit status.
pub fn run() -> u8 {
    if serve().is_ok() { 0 } else { EXIT_REFUSED }
}

fn serve() -> io::Result<()> {
    let [supervisor] = process::inherited_descriptors()?;
    let supervisor = Channel::from(supervisor);
    confine()?;
    let Some(spec) = supervisor.receive::<HistorianSpec>()? else { return Ok(()) };
    let mut judge = None;
    while let Some((question, gate)) = supervisor.receive_with()? {
        // A FIFO in an object's place would block for ever, and the alarm ends that too.
        alarm::set(SECONDS_FOR_A_QUESTION);
        match question {
            Question::Judge(change) => {
                let gate = Channel::from(gate.ok_or(io::ErrorKind::InvalidInput)?);
                gate.send(&judge.get_or_insert_with(|| Judge::new(&spec)).judge(&change))?;
            }
            Question::Survey(new) => supervisor.send(&survey(&spec, &new)?)?,
        }
        alarm::cancel();
    }
    Ok(())
}

/// What is left: reading files, and talking on the sockets that it is given.
fn confine() -> io::Result<()> {
    rustix::thread::set_name(ARGUMENTS[0])?;
    rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?;
    privileges::hide_memory()?;
    process::release_standard_streams()?;
    // It shares the command's process group, whose signals are not meant for it.
    let mut blocked = SigSet::all();
    blocked.remove(Signal::SIGALRM);
    blocked.thread_set_mask()?;
    jail_sys::signal::set_ignored(Signal::SIGALRM, false);
    let most = getrlimit(Resource::RLIMIT_DATA)?.1.min(MAX_DATA_BYTES);
    setrlimit(Resource::RLIMIT_DATA, most, most)?;
    privileges::drop_all()?;
    forbid_writing()?;

    let mut program = Program::default();
    program.always(CALLS, Action::Allow);
    program.always(OLDER_CALLS, Action::Allow);
    let changing = (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) as u32;
    program.when(libc::SYS_openat, &[Test::masked(2, changing, 0)], Action::Allow);
    #[cfg(target_arch = "x86_64")]
    program.when(libc::SYS_open, &[Test::masked(1, changing, 0)], Action::Allow);
    for command in [libc::F_GETFD, libc::F_SETFD] {
        program.when(libc::SYS_fcntl, &[Test::is(1, command as u32)], Action::Allow);
    }
    Ok(jail_sys::seccomp::load(&program.compile().map_err(io::Error::other)?)?)
}

fn forbid_writing() -> io::Result<()> {
    let restrict = || {
        Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_write(ABI::V2))?
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessFs::Truncate)?
            .create()?
            .restrict_self()
    };
    match restrict().map_err(io::Error::other)?.ruleset {
        RulesetStatus::NotEnforced => Err(io::ErrorKind::Unsupported.into()),
        _ => Ok(()),
    }
}
