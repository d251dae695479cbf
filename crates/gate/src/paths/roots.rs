//! The writable trees, and where a descriptor lies among them.
//!
//! A path only counts if opening it from its tree's top leads back to the same file. So every
//! failure to look means "outside", where the gate grants nothing.

use super::entry::{Entry, Place, Standing};
use super::memory::PATH_MAX;
use crate::descriptors::{DELETED, FOLDER, FileId, id_of, open_handle};
use jail_spec::write_rules::{Area, Root};
use jail_sys::files::FileError;
use rustix::fs::{Mode, ResolveFlags, Stat, fstat, openat2};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// How many trees live grants can add.
const MAX_ADDED: usize = jail_spec::AddedRoot::MAX;

pub struct OpenRoot {
    pub path: PathBuf,
    pub area: Area,
    pub fd: OwnedFd,
    pub id: FileId,
}

/// One for each of the rules' roots, in the same order. [`Place::root`] is an index into them.
pub struct Roots {
    slots: Vec<OnceLock<OpenRoot>>,
    /// How many of the slots are filled.
    count: AtomicUsize,
}

impl OpenRoot {
    fn open(path: &Path, area: Area) -> Result<Self, FileError> {
        let fd = open_handle(path, ResolveFlags::NO_SYMLINKS)?;
        let id = id_of(&fstat(&fd).map_err(FileError::at("examine", path))?);
        Ok(OpenRoot { path: path.to_owned(), area, fd, id })
    }
}

impl Roots {
    pub(super) fn open(roots: &[Root]) -> Result<Self, FileError> {
        let mut slots = Vec::new();
        for Root { path, area } in roots {
            slots.push(OnceLock::from(OpenRoot::open(path, *area)?));
        }
        slots.resize_with(roots.len() + MAX_ADDED, OnceLock::new);
        Ok(Roots { slots, count: AtomicUsize::new(roots.len()) })
    }

    /// Adds a tree that holds no other. The command may have moved its mount, so `id` must match.
    pub fn add(&self, path: &Path, id: FileId) -> Result<&OpenRoot, FileError> {
        let root = OpenRoot::open(path, Area::Work)?;
        let slot = self.slots.get(self.count.load(Ordering::Relaxed));
        let slot = slot.ok_or(Errno::MFILE).map_err(FileError::at("add", path))?;
        if root.id != id {
            return Err(FileError::at("add", path)(Errno::STALE));
        }
        let root = slot.get_or_init(|| root);
        self.count.fetch_add(1, Ordering::Relaxed);
        Ok(root)
    }

    pub fn get(&self, root: usize) -> &OpenRoot {
        self.slots[root].get().expect("a place names a root that exists")
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &OpenRoot> + ExactSizeIterator {
        (0..self.count.load(Ordering::Relaxed)).map(|root| self.get(root))
    }

    /// The path from the top of the place's tree.
    pub fn relative<'a>(&self, place: &'a Place) -> &'a Path {
        let top = self.get(place.root).path.as_os_str();
        let rest = &place.path.as_os_str().as_bytes()[top.len()..];
        OsStr::from_bytes(rest.strip_prefix(b"/").unwrap_or(rest)).as_ref()
    }

    /// A root comes after any that holds it, so the last one that holds the path is the innermost.
    pub(super) fn holding(&self, path: &Path) -> Option<usize> {
        self.iter().rposition(|root| {
            let rest = path.as_os_str().as_bytes().strip_prefix(root.path.as_os_str().as_bytes());
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(b"/"))
        })
    }

    /// The tree whose top is this file.
    pub fn with_top(&self, id: FileId) -> Option<usize> {
        self.iter().position(|root| root.id == id)
    }

    /// Where a file lies, given the path that the kernel shows for its descriptor.
    pub(super) fn standing(&self, path: &Path, stat: &Stat) -> Standing {
        if let Some(root) = self.with_top(id_of(stat)) {
            return Standing::Nameless(root);
        }
        if let Some(entry) = self.entry_for(path, id_of(stat)) {
            return Standing::Named(entry);
        }
        let is_deleted = path.as_os_str().as_bytes().ends_with(DELETED);
        let Some(root) = self.holding(path).filter(|_| is_deleted) else {
            return Standing::Outside;
        };
        // It may have another name by now, as a file from `O_TMPFILE` does once it is linked.
        // No call gives a file a protected name, and the rules list those that had one at launch.
        let (device, _) = self.get(root).id;
        if stat.st_nlink == 0 || stat.st_dev == device {
            Standing::Nameless(root)
        } else {
            Standing::Outside
        }
    }

    fn entry_for(&self, path: &Path, id: FileId) -> Option<Entry> {
        let (dir, place) = self.open_folder(path.parent()?)?;
        let entry = Entry::new(dir, Some(place), path.file_name()?.as_bytes(), false);
        (id_of(&entry.stat().ok()??) == id).then_some(entry)
    }

    /// The project may span mounts. In the other trees, a mount is something else's.
    pub fn open_folder(&self, path: &Path) -> Option<(OwnedFd, Place)> {
        let place = Place { root: self.holding(path)?, path: path.to_owned() };
        let may_span_mounts = self.get(place.root).area == Area::Work;
        let resolve = if may_span_mounts { ResolveFlags::empty() } else { ResolveFlags::NO_XDEV };
        Some((self.open_beneath(&place, resolve).ok()?, place))
    }

    /// Opens the folder at `place` from the top of its tree, following no link.
    pub(super) fn open_beneath(
        &self,
        place: &Place,
        resolve: ResolveFlags,
    ) -> Result<OwnedFd, Errno> {
        let resolve = resolve | ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH;
        let mut rest = self.relative(place).as_os_str().as_bytes();
        let mut dir = None;
        loop {
            let start = dir.as_ref().unwrap_or(&self.get(place.root).fd);
            // A tree may be deeper than the longest path that one call takes.
            let Some(slash) =
                rest.get(..PATH_MAX).and_then(|part| part.iter().rposition(|byte| *byte == b'/'))
            else {
                return openat2(start, or_here(rest), FOLDER, Mode::empty(), resolve);
            };
            dir = Some(openat2(start, &rest[..slash], FOLDER, Mode::empty(), resolve)?);
            rest = &rest[slash + 1..];
        }
    }
}

/// An empty folder part means the folder where the look-up starts.
pub(super) fn or_here(path: &[u8]) -> &OsStr {
    OsStr::from_bytes(if path.is_empty() { b"." } else { path })
}
