//! What this machine can enforce, found by trying. It runs in the supervisor.

use crate::command::check_memory_is_readable;
use crate::error::{Context, Error};
use crate::handle::Init;
use jail_spec::{KernelSupport, Namespace};
use jail_sys::filter::allow_everything;
use jail_sys::process::{Child, fork};
use rustix::io::Errno;
use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use std::os::fd::AsRawFd;

#[tracing::instrument(name = "probe_kernel", level = "debug")]
pub fn kernel() -> Result<KernelSupport, Error> {
    let landlock_abi = match jail_sys::kernel::landlock_abi() {
        Ok(abi) => abi,
        Err(Errno::OPNOTSUPP) => return Err(Error::LandlockSwitchedOff),
        Err(errno) => return Err(Error::LandlockUnavailable(errno.into())),
    };
    let kernel = KernelSupport { landlock_abi, has_pidfd_getfd: can_copy_own_descriptor() };
    if !kernel.is_enough() {
        return Err(Error::LandlockTooOld(landlock_abi));
    }
    Ok(kernel)
}

fn can_copy_own_descriptor() -> bool {
    let own = pidfd_open(getpid(), PidfdFlags::empty());
    own.and_then(|own| pidfd_getfd(&own, own.as_raw_fd(), PidfdGetfdFlags::empty())).is_ok()
}

/// Whether init can be given its namespaces.
pub fn namespaces() -> Result<(), Error> {
    let (init, _for_egress) = Init::spawn(Namespace::Private)?;
    init.wait_until_alive()
}

/// Whether a filter with a listener can be loaded, and a child's memory read.
pub fn gate() -> Result<(), Error> {
    let load_listener = || {
        let loaded = rustix::thread::set_no_new_privs(true)
            .and_then(|()| jail_sys::seccomp::load_with_listener(&allow_everything()));
        loaded.map_or_else(Errno::raw_os_error, |_| 0)
    };
    let mut loader = Child::new(fork(load_listener).step("start a process")?);
    match loader.wait().and_then(|status| status.exit_status()) {
        Some(0) => {}
        Some(libc::EBUSY) => return Err(Error::ListenerTaken),
        errno => {
            let errno = Errno::from_raw_os_error(errno.unwrap_or(libc::EPERM));
            return Err(errno).step("load a seccomp filter with a listener");
        }
    }
    let sleeper = Child::new(fork(|| nix::unistd::sleep(10) as i32).step("start a process")?);
    check_memory_is_readable(sleeper.pid())
}
