//! Reads git's objects. Each is verified against its name, so a forged one counts as missing.

use crate::messages::RepositorySpec;
use gix_hash::ObjectId;
use gix_object::{CommitRef, Find, Kind, TagRef, TreeRefIter};
use jail_spec::versions::{Content, EntryKind};
use jail_state::versions::Marks;
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

const MAX_OBJECT_BYTES: usize = 64 << 20;
const MAX_NESTED_TAGS: usize = 16;

/// The object with this name can't be read, or mustn't be believed.
#[derive(Clone, Copy, Debug)]
pub struct Unread(pub ObjectId);

pub struct Commit {
    pub tree: ObjectId,
    pub parents: Vec<ObjectId>,
    /// It only orders a walk, so a forged one can't make anything trusted.
    pub time: i64,
}

pub type Entry = (EntryKind, ObjectId);

pub struct Objects<'a> {
    store: gix_odb::Handle,
    hash: gix_hash::Kind,
    marks: &'a Marks,
    commits: HashMap<ObjectId, Rc<Commit>>,
    /// Most paths share their first folders, and most commits share those trees.
    entries: RefCell<HashMap<(ObjectId, OsString), Option<Entry>>>,
    /// The objects that were found to hold other content than their names stand for.
    pub forged: RefCell<BTreeSet<ObjectId>>,
}

impl<'a> Objects<'a> {
    pub fn open(spec: &RepositorySpec, marks: &'a Marks) -> io::Result<Self> {
        let hash = if spec.is_sha256 { gix_hash::Kind::Sha256 } else { gix_hash::Kind::Sha1 };
        let options = gix_odb::store::init::Options {
            alloc_limit_bytes: Some(MAX_OBJECT_BYTES),
            current_dir: Some("/".into()),
            // The run may add many packs after this.
            slots: gix_odb::store::init::Slots::AsNeededByDiskState {
                multiplier: 2.0,
                minimum: 1024,
            },
            ..Default::default()
        };
        let store = gix_odb::at_opts(spec.common_dir.join("objects"), hash, None, options)?;
        Ok(Objects {
            store,
            hash,
            marks,
            commits: HashMap::new(),
            entries: RefCell::default(),
            forged: RefCell::default(),
        })
    }

    /// `None` for a name of another length than this repository's.
    pub fn parse_name(&self, name: &str) -> Option<ObjectId> {
        ObjectId::from_hex(name.as_bytes()).ok().filter(|id| id.kind() == self.hash)
    }

    /// What git would record for this content. It fails for a known attack on SHA-1.
    pub fn entry_for(&self, content: &Content) -> io::Result<Option<Entry>> {
        let Some(kind) = content.kind() else { return Ok(None) };
        let id = gix_object::compute_hash(self.hash, Kind::Blob, content.bytes());
        Ok(Some((kind, id.map_err(|_| io::ErrorKind::InvalidData)?)))
    }

    /// An object that was unread when a run ended stays so, since a later run could supply it.
    fn read(&self, id: ObjectId) -> Result<(Kind, Vec<u8>), Unread> {
        if id == ObjectId::empty_tree(self.hash) {
            return Ok((Kind::Tree, Vec::new()));
        }
        if self.marks.is_unread(&id.to_string()) {
            return Err(Unread(id));
        }
        match self.store.try_find(&id, &mut Vec::new()) {
            Ok(Some(object)) if object.verify_checksum(&id).is_ok() => {
                Ok((object.kind, object.data.to_vec()))
            }
            Ok(Some(_)) => {
                self.forged.borrow_mut().insert(id);
                Err(Unread(id))
            }
            _ => Err(Unread(id)),
        }
    }

    fn read_as(&self, wanted: Kind, id: ObjectId) -> Result<Vec<u8>, Unread> {
        match self.read(id)? {
            (kind, bytes) if kind == wanted => Ok(bytes),
            _ => Err(Unread(id)),
        }
    }

    pub fn blob(&self, id: ObjectId) -> Result<Vec<u8>, Unread> {
        self.read_as(Kind::Blob, id)
    }

    /// Follows tags to the object that they name.
    pub fn peel(&self, mut id: ObjectId) -> Result<(Kind, ObjectId), Unread> {
        for _ in 0..MAX_NESTED_TAGS {
            let (kind, bytes) = self.read(id)?;
            if kind != Kind::Tag {
                return Ok((kind, id));
            }
            id = TagRef::from_bytes(&bytes, self.hash).map_err(|_| Unread(id))?.target();
        }
        Err(Unread(id))
    }

    pub fn commit(&mut self, id: ObjectId) -> Result<Rc<Commit>, Unread> {
        if let Some(commit) = self.commits.get(&id) {
            return Ok(Rc::clone(commit));
        }
        let bytes = self.read_as(Kind::Commit, id)?;
        let parsed = CommitRef::from_bytes(&bytes, self.hash).map_err(|_| Unread(id))?;
        let time = parsed.time().map_or(0, |time| time.seconds);
        let commit =
            Rc::new(Commit { tree: parsed.tree(), parents: parsed.parents().collect(), time });
        self.commits.insert(id, Rc::clone(&commit));
        Ok(commit)
    }

    pub fn tree(&self, id: ObjectId) -> Result<Vec<(OsString, Entry)>, Unread> {
        let bytes = self.read_as(Kind::Tree, id)?;
        let mut entries = Vec::new();
        for entry in TreeRefIter::from_bytes(&bytes, self.hash) {
            let entry = entry.map_err(|_| Unread(id))?;
            let kind = EntryKind::of_mode(entry.mode.value().into());
            entries
                .push((OsStr::from_bytes(entry.filename).to_owned(), (kind, entry.oid.to_owned())));
        }
        Ok(entries)
    }

    fn entry_in(&self, tree: ObjectId, wanted: &OsStr) -> Result<Option<Entry>, Unread> {
        let key = (tree, wanted.to_owned());
        if let Some(entry) = self.entries.borrow().get(&key) {
            return Ok(*entry);
        }
        let found = self.tree(tree)?.into_iter().find(|(name, _)| name == wanted);
        let entry = found.map(|(_, entry)| entry);
        self.entries.borrow_mut().insert(key, entry);
        Ok(entry)
    }

    pub fn any_has(&self, trees: &[ObjectId], path: &Path, entry: Option<Entry>) -> bool {
        trees.iter().any(|tree| self.look_up(*tree, path).is_ok_and(|found| found == entry))
    }

    /// The file, link or submodule at `path` beneath a tree.
    pub fn look_up(&self, tree: ObjectId, path: &Path) -> Result<Option<Entry>, Unread> {
        let mut found = (EntryKind::Folder, tree);
        for wanted in path {
            let (EntryKind::Folder, tree) = found else { return Ok(None) };
            let Some(entry) = self.entry_in(tree, wanted)? else { return Ok(None) };
            found = entry;
        }
        Ok(Some(found).filter(|(kind, _)| *kind != EntryKind::Folder))
    }
}
