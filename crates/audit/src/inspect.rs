//! Bounded looks at files that may be anything: huge, a FIFO, a loop of links.

use jail_sys::search_path;
use rustix::fs::{AtFlags, CWD, OFlags, StatxFlags};
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 4 << 20;
/// In a folder with this mode bit, only the owner of the folder or of a name can move the name.
pub const STICKY: u32 = 0o1000;

/// The start of a regular file. Unlike `jail_sys::files::read`, this follows links and accepts a
/// file of any size, because the question is what a sandboxed program could read.
pub fn read_start(path: impl AsRef<Path>) -> io::Result<String> {
    if !fs::metadata(&path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let flags = OFlags::NONBLOCK | OFlags::NOCTTY;
    let file = File::options().read(true).custom_flags(flags.bits() as i32).open(path)?;
    let mut bytes = Vec::new();
    file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// What a folder holds, in order. The list is empty if the folder can't be listed.
pub fn children(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// Where a shell would find this program, as an absolute path.
pub fn find_program(name: &OsStr) -> Option<PathBuf> {
    let program = search_path::programs(name, &search_path::absolute_folders()).next()?;
    std::path::absolute(program).ok()
}

/// Unlike `Path::join`, this adds no slash if `rest` is empty, which would make a file a folder.
pub fn join(top: &Path, rest: &Path) -> PathBuf {
    top.iter().chain(rest).collect()
}

/// The same paths in the same order, each once.
pub fn unique(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut seen = HashSet::new();
    paths.retain(|path| seen.insert(path.clone()));
    paths
}

/// Every existing file and folder on the way to `path`: first as it is written, then with its
/// links resolved. Whoever can change one of them can change what `path` names.
pub fn steps_to(path: &Path) -> Vec<PathBuf> {
    let existing = nearest_existing(path);
    let mut steps: Vec<PathBuf> = existing.ancestors().map(Path::to_owned).collect();
    if let Ok(resolved) = existing.canonicalize() {
        steps.extend(resolved.ancestors().map(Path::to_owned));
    }
    steps
}

/// The path itself if it exists, or else the nearest folder above it that does.
pub fn nearest_existing(path: &Path) -> &Path {
    path.ancestors().find(|path| path.symlink_metadata().is_ok()).unwrap_or(Path::new("/"))
}

/// The mount on which a name lies. A link isn't followed.
pub fn mount_id(path: &Path) -> Option<u64> {
    let found = rustix::fs::statx(CWD, path, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::MNT_ID).ok()?;
    let has_id = found.stx_mask & StatxFlags::MNT_ID.bits() != 0;
    if has_id { Some(found.stx_mnt_id) } else { None }
}

/// Tells the host's own file from a sandbox's stand-in for it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FileIdentity {
    device: u64,
    inode: u64,
    changed: (i64, i64),
}

impl FileIdentity {
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        let changed = (file.ctime(), file.ctime_nsec());
        Some(FileIdentity { device: file.dev(), inode: file.ino(), changed })
    }

    /// A virtual machine's shared folder has a device number of its own, but keeps the rest.
    pub fn is_same(self, other: Self) -> bool {
        self.inode == other.inode && (self.device == other.device || self.changed == other.changed)
    }

    pub fn is_at(self, path: &Path) -> bool {
        FileIdentity::of(path).is_some_and(|other| self.is_same(other))
    }
}
