//! Which paths undo covers: all in the project and the write grants, but for what git doesn't track
//! in a dependency or build folder. Nothing is read until such a folder or an index changes.

use super::tracked;
use crate::paths::{Place, Roots};
use jail_spec::write_rules::{Area, is_in_folder_named};
use rustix::fs::{AtFlags, CWD, Statx, StatxFlags, statx};
use rustix::time::{ClockId, clock_gettime};
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The memory of which folder lies in which work tree starts afresh at this size.
const MAX_FOLDERS: usize = 20_000;
/// A forged index mustn't fill the memory.
const MAX_TRACKED_BYTES: usize = 128 << 20;

pub struct Coverage {
    roots: Arc<Roots>,
    dependency_folders: Vec<String>,
    /// The time of the launch, by the clock that gives files their times.
    started: (i64, i64),
    /// For each folder, the innermost work tree around it that is older than the run.
    work_trees: HashMap<OsString, Option<Arc<Path>>>,
    /// The work trees whose index has been read since any index last changed.
    read: HashSet<OsString>,
    /// The paths in dependency folders that git has tracked during the run, and the folders above.
    tracked: HashSet<OsString>,
    tracked_bytes: usize,
    /// The work trees whose index the run has replaced.
    replaced: HashSet<Arc<Path>>,
    /// The index lock that the run holds. Git makes a file before its index says that it tracks it.
    index_lock: Option<PathBuf>,
}

impl Coverage {
    pub fn new(roots: Arc<Roots>, dependency_folders: Vec<String>) -> Self {
        let now = clock_gettime(ClockId::RealtimeCoarse);
        Coverage {
            roots,
            dependency_folders,
            started: (now.tv_sec, now.tv_nsec),
            work_trees: HashMap::new(),
            read: HashSet::new(),
            tracked: HashSet::new(),
            tracked_bytes: 0,
            replaced: HashSet::new(),
            index_lock: None,
        }
    }

    /// Whether a file is known to have been made during the run.
    pub fn is_new(&self, stat: &Statx) -> bool {
        let born = (stat.stx_btime.tv_sec, i64::from(stat.stx_btime.tv_nsec));
        stat.stx_mask & StatxFlags::BTIME.bits() != 0 && born >= self.started
    }

    pub fn covers(&mut self, place: &Place) -> bool {
        if self.roots.get(place.root).area != Area::Work {
            return false;
        }
        if !self.is_dependency(self.roots.relative(place)) {
            return true;
        }
        let Some(top) = self.work_tree(place.root, place.folder()) else { return false };
        // The work tree is one of the folders above, so its path is the start of this one.
        let in_tree =
            OsStr::from_bytes(&place.path.as_os_str().as_bytes()[top.as_os_str().len()..]);
        if !self.is_dependency(in_tree.as_ref()) {
            return true;
        }
        self.read_index(top);
        self.index_lock.is_some() || self.tracked.contains(place.path.as_os_str())
    }

    /// Whether anything in this folder could be covered.
    pub fn reaches_into(&mut self, folder: &Place) -> bool {
        self.covers(&folder.join("any".as_ref())) || self.tracked.contains(folder.path.as_os_str())
    }

    /// A branch may be called `build/x`, so the names beneath `.git` don't count.
    fn is_dependency(&self, relative: &Path) -> bool {
        if !is_in_folder_named(relative, &self.dependency_folders) {
            return false;
        }
        if !relative.as_os_str().as_bytes().split(|byte| *byte == b'/').any(|name| name == b".git")
        {
            return true;
        }
        let git = relative.ancestors().filter(|path| path.ends_with(".git")).last();
        git.is_none_or(|git| is_in_folder_named(git, &self.dependency_folders))
    }

    fn work_tree(&mut self, root: usize, folder: &Path) -> Option<Arc<Path>> {
        if self.work_trees.len() > MAX_FOLDERS {
            self.work_trees.clear();
        }
        let top = &self.roots.get(root).path;
        let (mut found, mut passed) = (None, Vec::new());
        for dir in
            folder.ancestors().take_while(|dir| dir.as_os_str().len() >= top.as_os_str().len())
        {
            if let Some(known) = self.work_trees.get(dir.as_os_str()) {
                found = known.clone();
                break;
            }
            passed.push(dir.as_os_str().to_owned());
            let git = statx(CWD, dir.join(".git"), AtFlags::SYMLINK_NOFOLLOW, StatxFlags::BTIME);
            if git.is_ok_and(|git| !self.is_new(&git)) {
                found = Some(dir.into());
                break;
            }
        }
        self.work_trees.extend(passed.into_iter().map(|dir| (dir, found.clone())));
        found
    }

    fn read_index(&mut self, top: Arc<Path>) {
        if self.read.contains(top.as_os_str()) {
            return;
        }
        self.read.insert(top.as_os_str().into());
        tracked::visit(&top, &mut |relative| {
            if is_in_folder_named(relative, &self.dependency_folders) {
                let path = top.join(relative);
                for path in path.ancestors().take_while(|path| *path != &*top) {
                    if self.tracked_bytes > MAX_TRACKED_BYTES || !self.tracked.insert(path.into()) {
                        break;
                    }
                    self.tracked_bytes += path.as_os_str().len();
                }
            }
        });
    }

    pub fn note_created(&mut self, place: &Place) {
        if place.path.ends_with("index.lock") && place.folder().join("HEAD").exists() {
            self.index_lock = Some(place.path.clone());
        }
    }

    /// Call it before an index is replaced, and when its lock goes.
    pub fn note_replaced(&mut self, place: &Place) {
        if self.index_lock.as_ref() == Some(&place.path) {
            self.index_lock = None;
            self.read.clear();
        }
        // A file that the run takes out of the index stays covered.
        if place.path.ends_with(".git/index")
            && let Some(top) = self.work_tree(place.root, place.folder())
            && self.replaced.insert(Arc::clone(&top))
        {
            self.read_index(top);
        }
    }
}
