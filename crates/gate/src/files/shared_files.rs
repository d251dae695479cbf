//! Tells the hard links that the run made from those that predate it.

use crate::descriptors::{FileId, id_of};
use crate::paths::{Object, Place, Standing};
use rustix::fs::{AtFlags, StatxFlags, statx};
use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

/// Past this many links, a new one is forgotten, and so is broken at its first change.
const MAX_REMEMBERED: usize = 500_000;

/// A file, with its birth time where that is known, since an inode's number is used again.
pub type Identity = (FileId, i64, u32);

#[derive(Default)]
pub struct HardLinks {
    /// The files that had no second name until the run gave them one.
    pub own: HashSet<Identity>,
    /// For each other file, the names that the run linked together. They will share one copy.
    pub joined: HashMap<FileId, HashSet<PathBuf>>,
    /// Each file that was replaced, with the copy that took its place.
    pub replaced: HashSet<(FileId, FileId)>,
    remembered: usize,
}

impl HardLinks {
    /// Notes that `object`, whose `stat` is from before the call, has been linked to `target`.
    pub fn note_link(&mut self, object: &Object, target: &Place) {
        if self.remembered == MAX_REMEMBERED {
            return;
        }
        self.remembered += 1;
        if !self.is_shared(object) {
            self.own.extend(identity(object));
            return;
        }
        let names = self.joined.entry(id_of(&object.stat)).or_default();
        names.extend(object.named().map(|(_, source)| source.path.clone()));
        names.insert(target.path.clone());
    }

    /// A file whose name is gone can still be reached by a descriptor, and any link that it has
    /// left is then somebody else's.
    pub fn is_shared(&self, object: &Object) -> bool {
        let has_other_names = match object.standing {
            Standing::Named(_) => object.stat.st_nlink > 1,
            Standing::Nameless(_) => object.stat.st_nlink > 0,
            Standing::Outside => false,
        };
        has_other_names
            && !object.kind().is_dir()
            && !identity(object).is_some_and(|identity| self.own.contains(&identity))
    }
}

pub fn identity(object: &Object) -> Option<Identity> {
    let born = statx(&object.fd, "", AtFlags::EMPTY_PATH, StatxFlags::BTIME).ok()?.stx_btime;
    Some((id_of(&object.stat), born.tv_sec, born.tv_nsec))
}
