//! The system's part of what is seen: its files, devices and temporary folders.

use super::table::MountTable;
use crate::error::Error;
use crate::host::trace::trace;
use jail_policy::Policy;
use jail_spec::{Mechanisms, MountSpec, Rights, Source};
use jail_sys::files::FileError;
use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

pub(crate) const SCRATCH: [&str; 4] = ["/tmp", "/var/tmp", "/run", "/dev/shm"];
const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];

/// A system path that the user can't look at is left out, which can only show less.
pub(crate) fn mounts(
    policy: &Policy,
    mechanisms: &Mechanisms,
    gpu: bool,
) -> Result<MountTable, Error> {
    let mut mounts = MountTable::default();
    for path in policy.builtin(|builtin| &builtin.system) {
        if let Some(found) = trace(path.as_ref()).ok().filter(|found| found.exists) {
            mounts.expose(&found, Rights::Read);
        }
    }
    let devices = DEVICES.iter().map(PathBuf::from).filter(|path| path.exists());
    for path in devices.chain(if gpu { gpu_devices()? } else { Vec::new() }) {
        mounts.add(MountSpec::new(&path, Source::Device(path.clone()), Rights::Device));
    }
    if mechanisms.mounts.is_shared() {
        mounts.add(MountSpec::new("/proc", Source::Host, Rights::Read));
        if let Some(found) = trace("/etc/resolv.conf".as_ref()).ok().filter(|found| found.exists) {
            mounts.expose(&found, Rights::Read);
        }
        return Ok(mounts);
    }
    mounts.add(MountSpec::new("/proc", Source::Proc, Rights::Read));
    mounts.add(MountSpec::new("/dev/pts", Source::Terminals, Rights::Device));
    for path in SCRATCH {
        mounts.add(MountSpec::new(path, Source::Memory, Rights::Write));
    }
    for (link, target) in [
        ("/dev/ptmx", "pts/ptmx"),
        ("/dev/fd", "/proc/self/fd"),
        ("/dev/stdin", "/proc/self/fd/0"),
        ("/dev/stdout", "/proc/self/fd/1"),
        ("/dev/stderr", "/proc/self/fd/2"),
        ("/var/run", "/run"),
    ] {
        mounts.add(MountSpec::new(link, Source::Link(target.into()), Rights::Inherited));
    }
    Ok(mounts)
}

/// The terminal's own name belongs to the host's /dev/pts. `ttyname` finds it here instead.
pub(crate) fn add_console(mounts: &mut MountTable, mechanisms: &Mechanisms, own: Option<PathBuf>) {
    let stdio = [rustix::stdio::stdin(), rustix::stdio::stdout(), rustix::stdio::stderr()];
    let shared = || {
        let name = stdio.iter().find_map(|fd| rustix::termios::ttyname(fd, Vec::new()).ok())?;
        Some(PathBuf::from(name.to_string_lossy().into_owned()))
    };
    if let Some(name) = own.or_else(shared).filter(|_| mechanisms.mounts.is_private()) {
        mounts.add(MountSpec::new("/dev/console", Source::Device(name), Rights::Device));
    }
}

fn gpu_devices() -> Result<Vec<PathBuf>, Error> {
    // Render nodes only: a `card` node can read and set what is on the screen.
    let patterns = [
        "/dev/nvidia*",
        "/dev/nvidia-caps/*",
        "/dev/dri/renderD*",
        "/dev/kfd",
        "/dev/dxg",
        "/dev/accel/*",
    ];
    let paths = patterns.iter().filter_map(|pattern| glob::glob(pattern).ok()).flatten().flatten();
    let devices: Vec<PathBuf> = paths
        .filter(|path| path.symlink_metadata().is_ok_and(|meta| meta.file_type().is_char_device()))
        .collect();
    if devices.is_empty() {
        return Err(Error::NoGpu);
    }
    Ok(devices)
}

/// The system's secrets that this user could otherwise read.
pub(crate) fn secrets(policy: &Policy) -> Result<BTreeSet<PathBuf>, FileError> {
    let mut secrets = BTreeSet::new();
    for path in policy.builtin(|builtin| &builtin.system_secrets).map(Path::new) {
        let is_readable = rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok();
        // Debian ships one of these folders empty, and hiding it would cost every launch.
        if is_readable && !path.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
            secrets.insert(trace(path)?.end);
        }
    }
    Ok(secrets)
}
