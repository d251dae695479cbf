//! Links and renames between the private home and the project. Package managers install by
//! hard link from a cache in the home, and copy every file if that fails.
//!
//! Inside, each tree is a mount of its own, and the kernel links only within one. So the gate finds
//! both ends again on the host's mount.

use crate::descriptors::{FileId, HANDLE, id_of, kind_of};
use crate::paths::{Entry, Object, Place, Roots};
use crate::rules::Rules;
use jail_spec::write_rules::Area;
use rustix::fs::{AtFlags, Mode, ResolveFlags, Stat, fstat, openat2, statat};
use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

/// An installer fills a few folders at a time, one for each of its threads.
const MAX_REMEMBERED: usize = 8;

pub struct HostRoots {
    /// For each root that the launch has, the same folder on the host's own mount.
    tops: Vec<Option<OwnedFd>>,
    /// The folders that were found last. A descriptor stays with its folder wherever that moves, and
    /// keeps its inode's number from being used again.
    recent: VecDeque<(FileId, Arc<OwnedFd>)>,
}

impl HostRoots {
    pub fn new(tops: Vec<Option<OwnedFd>>) -> Self {
        HostRoots { tops, recent: VecDeque::new() }
    }

    pub fn get(&self, root: usize) -> Option<&OwnedFd> {
        self.tops.get(root)?.as_ref()
    }

    /// The file itself, and the folder of its new name. With `None` the caller has to copy.
    pub fn for_link(
        &mut self,
        roots: &Roots,
        file: &Object,
        to: &Entry,
    ) -> Option<(OwnedFd, Arc<OwnedFd>)> {
        let (_, place) = file.named()?;
        let on_host = self.open(place.root, roots.relative(place), id_of(&file.stat))?;
        Some((on_host, self.folder(roots, to)?))
    }

    /// The folders of both ends.
    pub fn for_rename(&mut self, roots: &Roots, ends: [&Entry; 2]) -> Option<[Arc<OwnedFd>; 2]> {
        let mut folder = |end: &Entry| {
            let dir = self.folder(roots, end)?;
            let on_host = statat(&dir, &end.name, AtFlags::SYMLINK_NOFOLLOW).ok();
            (on_host.as_ref().map(id_of) == end.stat().ok()?.as_ref().map(id_of)).then_some(dir)
        };
        Some([folder(ends[0])?, folder(ends[1])?])
    }

    fn folder(&mut self, roots: &Roots, entry: &Entry) -> Option<Arc<OwnedFd>> {
        let (place, id) = (entry.place.as_ref()?, id_of(&fstat(&entry.dir).ok()?));
        if let Some((_, dir)) = self.recent.iter().find(|(known, _)| *known == id) {
            return Some(Arc::clone(dir));
        }
        let dir = Arc::new(self.open(place.root, roots.relative(place).parent()?, id)?);
        self.recent.truncate(MAX_REMEMBERED - 1);
        self.recent.push_front((id, Arc::clone(&dir)));
        Some(dir)
    }

    /// A mount inside may cover what the host has at a path, so it must be the very file `id`.
    fn open(&self, root: usize, relative: &Path, id: FileId) -> Option<OwnedFd> {
        let relative = if relative.as_os_str().is_empty() { Path::new(".") } else { relative };
        let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH;
        let fd = openat2(self.get(root)?, relative, HANDLE, Mode::empty(), resolve).ok()?;
        (id_of(&fstat(&fd).ok()?) == id).then_some(fd)
    }
}

/// Whether this file may go from one root to the other. A folder could carry a repository that was
/// made under the home's rules. A link from a write grant would show that file after the grant ends.
pub fn may_cross(rules: &Rules, ends: [Option<&Place>; 2], file: &Stat) -> bool {
    let is_home = |place: &&Place| rules.area(place) == Area::Home;
    let is_project = |place: &&Place| {
        rules.area(place) == Area::Work
            && place.path.starts_with(&rules.spec().surroundings.project)
    };
    let places = || ends.iter().flatten();
    kind_of(file).is_file()
        && file.st_mode & (libc::S_ISUID | libc::S_ISGID) == 0
        && places().any(is_home)
        && places().any(is_project)
}
