//! Opens the host's files that are to be shown inside.

use crate::error::{Context, Error};
use jail_spec::{MountSpec, Source};
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, openat2};
use rustix::io::Errno;
use std::os::fd::OwnedFd;
use std::path::Path;

/// The host's file that a mount shows, if it shows one.
pub fn open_source(mount: &MountSpec) -> Result<Option<OwnedFd>, Error> {
    let Some(path) = mount.host_path() else { return Ok(None) };
    let source = open_handle(path)?;
    let kind = FileType::from_raw_mode(fstat(&source).step_at("open", path)?.st_mode);
    let is_device = kind.is_char_device() || kind.is_block_device();
    if is_device != matches!(mount.source, Source::Device(_)) {
        return Err(Errno::NODEV).step_at("open", path);
    }
    Ok(Some(source))
}

/// The path was free of links when it was checked, and has to be so now.
pub fn open_handle(path: &Path) -> Result<OwnedFd, Error> {
    openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)
        .step_at("open", path)
}
