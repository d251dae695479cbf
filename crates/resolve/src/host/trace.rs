//! Follows a path by hand, to learn every link on the way.

use jail_sys::files::FileError;

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2, readlinkat_raw};
use rustix::io::Errno;
use std::borrow::Cow;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

/// The kernel follows no more than this.
const MAX_LINKS: usize = 40;

#[derive(Clone, Debug)]
pub struct Trace {
    /// Each link that was crossed, and what it says.
    pub links: Vec<(PathBuf, PathBuf)>,
    /// Folders that were entered and then left by `..`. Replacing one would move the end.
    pub detours: Vec<PathBuf>,
    /// Where the path ends, or would end if it existed.
    pub end: PathBuf,
    pub exists: bool,
}

impl Trace {
    /// The first step of the way that lies in one of `trees`, and so could have been planted.
    pub fn link_within(&self, trees: &[PathBuf]) -> Option<&Path> {
        let links = self.links.iter().map(|(link, _)| link.as_path());
        links.into_iter().find(|link| trees.iter().any(|tree| link.starts_with(tree)))
    }

    /// Whether the path neither ends in one of `trees` nor crosses a link there.
    pub fn avoids(&self, trees: &[PathBuf]) -> bool {
        self.link_within(trees).is_none() && !trees.iter().any(|tree| self.end.starts_with(tree))
    }
}

/// `path` must be absolute. A loop of links counts as not existing.
pub fn trace(path: &Path) -> Result<Trace, FileError> {
    let mut trace =
        Trace { links: Vec::new(), detours: Vec::new(), end: PathBuf::new(), exists: true };
    // Most paths hold no link, and one call shows that.
    if path.components().all(|part| part != Component::ParentDir) {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let opened = openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS);
        if let Ok(_) | Err(Errno::NOENT) = opened {
            return Ok(Trace { end: path.components().collect(), exists: opened.is_ok(), ..trace });
        }
    }
    let mut pending: Vec<Cow<'_, OsStr>> = path.iter().rev().map(Cow::Borrowed).collect();
    let mut buffer = [MaybeUninit::uninit(); 4096];
    while let Some(name) = pending.pop() {
        let name = &*name;
        if name == ".." {
            trace.detours.push(trace.end.clone());
            trace.end.pop();
            continue;
        }
        if name != "." {
            trace.end.push(name);
        }
        if name == "/" || !trace.exists {
            continue;
        }
        match readlinkat_raw(CWD, &trace.end, &mut buffer) {
            Ok(_) if trace.links.len() == MAX_LINKS => trace.exists = false,
            Ok((target, _)) => {
                let target = PathBuf::from(OsStr::from_bytes(target));
                pending.extend(target.iter().rev().map(|name| Cow::Owned(name.into())));
                trace.links.push((trace.end.clone(), target));
                trace.end.pop();
            }
            Err(Errno::INVAL) => {}
            Err(Errno::NOENT | Errno::NOTDIR | Errno::NAMETOOLONG) => trace.exists = false,
            Err(errno) => return Err(FileError::at("look at", &trace.end)(errno)),
        }
    }
    Ok(trace)
}

/// Whether one path is the other or lies beneath it.
pub fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}
