//! The life of the relay's process.

use crate::messages::{RelayReport, RelaySpec};
use crate::relay::Relay;
use jail_spec::EXIT_REFUSED;
use jail_sys::channel::Channel;
use jail_sys::filter::{Action, Program, Test};
use jail_sys::{privileges, process};
use nix::sys::signal::SigSet;
use std::ffi::CStr;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;

pub(crate) const ARGUMENTS: [&CStr; 2] = [c"relay", c"--jail-relay"];

/// Nothing here opens a file or a socket, so the relay needs no Landlock domain.
#[rustfmt::skip]
const CALLS: &[libc::c_long] = &[
    libc::SYS_read, libc::SYS_write, libc::SYS_close, libc::SYS_ppoll, libc::SYS_recvmsg,
    libc::SYS_recvfrom, libc::SYS_sendmsg, libc::SYS_sendto, libc::SYS_brk, libc::SYS_mmap,
    libc::SYS_mremap, libc::SYS_munmap, libc::SYS_madvise, libc::SYS_futex, libc::SYS_getrandom,
    libc::SYS_clock_gettime, libc::SYS_sigaltstack, libc::SYS_restart_syscall, libc::SYS_exit_group,
];
/// Reading and setting a terminal's settings and size. `TIOCSTI` isn't among them.
const IOCTLS: [libc::Ioctl; 6] =
    [libc::TCGETS, libc::TCGETS2, libc::TCSETS, libc::TCSETS2, libc::TIOCGWINSZ, libc::TIOCSWINSZ];

pub fn is_this_process() -> bool {
    std::env::args_os().map(OsStringExt::into_vec).eq(ARGUMENTS.map(CStr::to_bytes))
}

/// The `main` of the relay. It returns the exit status.
pub fn run() -> u8 {
    let Ok([supervisor, real, master, slave]) = process::inherited_descriptors() else {
        return EXIT_REFUSED;
    };
    let supervisor = Channel::from(supervisor);
    let Err(error) = serve(&supervisor, [real, master, slave]) else { return 0 };
    // If the supervisor can't hear this, it has gone too.
    let _ = supervisor.send(&RelayReport::Failed(error.to_string()));
    EXIT_REFUSED
}

/// Holding the command's end too keeps the pseudo-terminal up while nothing inside has it open.
fn serve(supervisor: &Channel, [real, master, _slave]: [OwnedFd; 3]) -> io::Result<()> {
    confine()?;
    let Some(spec) = supervisor.receive::<RelaySpec>()? else { return Ok(()) };
    let mut relay = Relay::new(spec, supervisor, real, master)?;
    supervisor.send(&RelayReport::Done)?;
    let served = relay.serve();
    // This also runs after the supervisor was killed, which is why the relay doesn't die with it.
    relay.clean_up();
    served?;
    supervisor.send(&RelayReport::Done)
}

fn confine() -> io::Result<()> {
    rustix::thread::set_name(ARGUMENTS[0])?;
    privileges::hide_memory()?;
    process::release_standard_streams()?;
    // It shares the supervisor's process group, whose signals are meant for the command. With these
    // blocked, it also never stops for using the terminal from the background.
    SigSet::all().thread_block()?;
    privileges::drop_all()?;
    let mut program = Program::default();
    program.always(CALLS, Action::Allow);
    program.when(libc::SYS_fcntl, &[Test::is(1, libc::F_GETFD as u32)], Action::Allow);
    for request in IOCTLS {
        program.when(libc::SYS_ioctl, &[Test::is(1, request as u32)], Action::Allow);
    }
    Ok(jail_sys::seccomp::load(&program.compile().map_err(io::Error::other)?)?)
}
