//! Tells the hard links that the run made from those that predate it.

use crate::descriptors::{FileId, id_of};
use crate::paths::{Object, Place, Standing};
use rustix::fs::{AtFlags, StatxFlags, statx};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;

/// Past this many links, a new one is forgotten, and so is broken at its first change.
const MAX_REMEMBERED: usize = 500_000;

/// A file, with its birth time where that is known, since an inode's number is used again.
pub type Identity = (FileId, i64, u32);

#[derive(Default)]
pub struct HardLinks {
    /// The files that had no second name until the run gave them one.
    own: HashMap<FileId, Identity>,
    /// For each other file, the names that the run linked together. They will share one copy.
    pub joined: HashMap<FileId, BTreeSet<OsString>>,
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
            return self.note_own(object);
        }
        let names = self.joined.entry(id_of(&object.stat)).or_default();
        names.extend(object.named().map(|(_, source)| source.path.clone().into()));
        names.insert(target.path.clone().into());
    }

    pub fn note_own(&mut self, object: &Object) {
        self.own.extend(identity(object).map(|identity| (identity.0, identity)));
    }

    /// A file whose name is gone can still be reached by a descriptor, and any link that it has
    /// left is then somebody else's.
    pub fn is_shared(&self, object: &Object) -> bool {
        let has_other_names = match object.standing {
            Standing::Named(_) => object.stat.st_nlink > 1,
            Standing::Nameless(_) => object.stat.st_nlink > 0,
            Standing::Outside => false,
        };
        let is_own = |known: &Identity| identity(object) == Some(*known);
        has_other_names
            && !object.kind().is_dir()
            && !self.own.get(&id_of(&object.stat)).is_some_and(is_own)
    }
}

pub fn identity(object: &Object) -> Option<Identity> {
    let born = statx(&object.fd, "", AtFlags::EMPTY_PATH, StatxFlags::BTIME).ok()?.stx_btime;
    Some((id_of(&object.stat), born.tv_sec, born.tv_nsec))
}
