//! Knows which files are masked or hidden, where no mount lies over them.
//!
//! A cover belongs to a path, so it holds when the host replaces the file. It also belongs to each
//! file that has been seen at that path, so it holds under any other name.

use crate::descriptors::{DELETED, FileId, HANDLE, OwnFds, id_of};
use crate::paths::Object;
use jail_spec::MountSpec;
use jail_spec::write_rules::{Name, names};
use rustix::fs::{Mode, OFlags, fstat};
use rustix::io::Errno;
use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Past this many files, the path alone covers one that has no other name.
const MAX_HELD: usize = 512;

pub struct Covers {
    covers: Vec<MountSpec>,
    /// Positions in `covers`, by folded path, since the filesystem may ignore case.
    by_path: HashMap<String, usize>,
    /// The folded last name of each cover.
    last_names: HashSet<String>,
    /// Holding a file keeps its inode's number from being used again.
    files: HashMap<FileId, (usize, OwnedFd)>,
    /// A folder that the host moves takes its cover along.
    folders: Vec<(usize, OwnedFd)>,
}

/// What lies over a file.
pub enum Covered<'a> {
    Itself(&'a MountSpec),
    /// A folder above it is covered.
    Beneath,
}

impl Covers {
    pub fn new(covers: Vec<MountSpec>) -> Covers {
        let mut all = Covers {
            covers: Vec::new(),
            by_path: HashMap::new(),
            last_names: HashSet::new(),
            files: HashMap::new(),
            folders: Vec::new(),
        };
        for (index, cover) in covers.iter().enumerate() {
            let path = names(&cover.path);
            all.by_path.insert(key(&path), index);
            all.last_names.extend(path.last().map(|name| name.as_str().to_owned()));
            // A file that has gone since the launch looked at it is covered by its path alone.
            if let Ok(fd) = rustix::fs::open(&cover.path, HANDLE | OFlags::NOFOLLOW, Mode::empty())
            {
                all.hold(index, fd);
            }
        }
        Covers { covers, ..all }
    }

    fn hold(&mut self, index: usize, fd: OwnedFd) {
        match fstat(&fd) {
            Ok(stat)
                if self.files.len() >= MAX_HELD
                    && stat.st_nlink == 1
                    && crate::descriptors::kind_of(&stat).is_file() => {}
            Ok(stat) if crate::descriptors::kind_of(&stat).is_dir() => {
                self.folders.push((index, fd))
            }
            Ok(stat) => _ = self.files.insert(id_of(&stat), (index, fd)),
            Err(_) => {}
        }
    }

    /// Whether a path ends in the name of a cover. It is a hint for a run that needn't see every open.
    pub fn may_be_named_by(&self, path: &[u8]) -> bool {
        let last = path.rsplit(|byte| *byte == b'/').next().unwrap_or_default();
        self.last_names.contains(Name::new(OsStr::from_bytes(last)).as_str())
    }

    /// `path` is where the object lies, as [`path_of`] gives it.
    pub fn over(
        &mut self,
        own_fds: &OwnFds,
        object: &Object,
        path: &Path,
    ) -> Result<Option<Covered<'_>>, Errno> {
        if let Some((index, _)) = self.files.get(&id_of(&object.stat)) {
            return Ok(Some(Covered::Itself(&self.covers[*index])));
        }
        let folded = names(path);
        for (last, name) in folded.iter().enumerate().rev() {
            if !self.last_names.contains(name.as_str()) {
                continue;
            }
            let Some(&index) = self.by_path.get(&key(&folded[..=last])) else { continue };
            if last + 1 < folded.len() {
                return Ok(Some(Covered::Beneath));
            }
            if object.kind().is_file() {
                self.hold(index, rustix::io::fcntl_dupfd_cloexec(&object.fd, 0)?);
            }
            return Ok(Some(Covered::Itself(&self.covers[index])));
        }
        for (index, folder) in &self.folders {
            let top = own_fds.path_of(folder)?;
            if path.starts_with(&top) {
                let itself = Covered::Itself(&self.covers[*index]);
                return Ok(Some(if path == top { itself } else { Covered::Beneath }));
            }
        }
        Ok(None)
    }
}

fn key(path: &[Name<'_>]) -> String {
    path.iter().flat_map(|name| ["/", name.as_str()]).collect()
}

/// Where the object lies, or lay until its name was removed.
pub fn path_of<'a>(own_fds: &OwnFds, object: &'a Object) -> Result<Cow<'a, Path>, Errno> {
    if let Some((_, place)) = object.named() {
        return Ok(Cow::Borrowed(&place.path));
    }
    let path = own_fds.path_of(&object.fd)?;
    let former = path.as_os_str().as_bytes().strip_suffix(DELETED).map(OsStr::from_bytes);
    Ok(Cow::Owned(former.map(PathBuf::from).unwrap_or(path)))
}
