//! Asks the kernel whether a path inside the jail still has its overmount.
//! It runs in the supervisor, the standby and the remount process.

use rustix::fs::{
    AtFlags, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags, openat2, statx,
};
use rustix::io::Errno;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

/// The file at `path` beneath a folder of the jail's, if there is one and no mount lies over it.
pub fn exposed_file(folder: impl AsFd, path: &Path) -> Result<Option<OwnedFd>, Errno> {
    let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
    let file = match openat2(folder, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), resolve) {
        // A link only leads to what the command can already read under that file's own name.
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return Ok(None),
        opened => opened?,
    };
    let attributes = statx(&file, "", AtFlags::EMPTY_PATH, StatxFlags::empty())?.stx_attributes;
    Ok(if attributes.contains(StatxAttributes::MOUNT_ROOT) { None } else { Some(file) })
}
