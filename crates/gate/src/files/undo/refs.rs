//! Follows the git refs that the run moves, by reading them around each change to their files.
//!
//! The files alone wouldn't do. Git packs refs and compacts tables without moving any, and only a
//! list of the run's own moves shows that the user has committed in between.

use jail_spec::undo::{Fact, Move};
use jail_sys::git_refs::{self, PACKED, Refs, TABLE_LIST, Values, is_ref_name};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

const MAX_MOVES: usize = 500_000;
const MAX_REPOSITORIES: usize = 10_000;
const MAX_OPEN: usize = 1000;

#[derive(Default)]
pub struct RefLog {
    /// The refs of the git folder that was looked at last.
    cached: Option<(PathBuf, Refs)>,
    /// The git folders whose `HEAD` is on record.
    known: HashSet<PathBuf>,
    /// Files that are being written in place, which git itself never does.
    open: HashMap<PathBuf, Watch>,
    /// The last git folder whose refs couldn't be followed, which needn't be recorded again.
    given_up: Option<PathBuf>,
    moves: usize,
    facts: Vec<(PathBuf, Fact)>,
}

/// The refs that one file can affect, as they were before it changed.
pub struct Watch {
    git_dir: PathBuf,
    /// `None` stands for all the refs that have no file of their own.
    name: Option<OsString>,
    before: Values,
}

fn is_git_dir(dir: &Path) -> bool {
    let has = |name: &str| dir.join(name).symlink_metadata().is_ok();
    has("commondir") || has("objects") && has("refs")
}

/// The git folder that stores refs in this file, and the ref if the file holds only one.
fn locate(path: &Path) -> Option<(&Path, Option<OsString>)> {
    let parent = path.parent()?;
    if path.ends_with(PACKED) && is_git_dir(parent) {
        return Some((parent, None));
    }
    if path.ends_with(TABLE_LIST) {
        return parent.parent().filter(|dir| is_git_dir(dir)).map(|dir| (dir, None));
    }
    let above_refs =
        parent.ancestors().filter(|dir| dir.ends_with("refs")).filter_map(Path::parent);
    above_refs.chain(path.ends_with("HEAD").then_some(parent)).find_map(|dir| {
        let name = path.strip_prefix(dir).ok()?.as_os_str();
        (is_ref_name(name) && is_git_dir(dir)).then(|| (dir, Some(name.to_owned())))
    })
}

/// A quick look at the bytes, which spares most calls the rest.
fn may_concern_git(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    [&b"HEAD"[..], b"-refs", b".list", b"index", b"index.lock"]
        .iter()
        .any(|end| bytes.ends_with(end))
        || bytes.split(|byte| *byte == b'/').any(|name| name == b"refs")
}

impl RefLog {
    /// What has to be recorded since the last call.
    pub fn take_facts(&mut self) -> Vec<(PathBuf, Fact)> {
        std::mem::take(&mut self.facts)
    }

    /// Call it before the file at `path` is replaced or removed, and [`Self::compare`] afterwards.
    pub fn watch(&mut self, path: &Path) -> Option<Watch> {
        if !may_concern_git(path) {
            return None;
        }
        if path.ends_with("index") || path.ends_with("index.lock") {
            self.note_head(path.parent().filter(|dir| is_git_dir(dir))?);
        }
        let (git_dir, name) = locate(path)?;
        if let Some(earlier) = self.open.remove(path) {
            self.compare(Some(earlier));
        }
        self.note_head(git_dir);
        let before = self.values(git_dir, name.as_ref());
        let before = self.or_give_up(git_dir, before)?;
        self.facts.push((git_dir.to_owned(), Fact::RefsOpened));
        Some(Watch { git_dir: git_dir.to_owned(), name, before })
    }

    /// Watches a file that is about to be written in place, until it next changes or the run ends.
    pub fn watch_open(&mut self, path: &Path) {
        if self.open.len() >= MAX_OPEN {
            self.settle();
        }
        if let Some(watch) = self.watch(path) {
            self.open.insert(path.to_owned(), watch);
        }
    }

    /// The same for a file that has just been made, and so had no say until now.
    pub fn watch_new(&mut self, path: &Path) {
        self.watch_open(path);
        let (Some(watch), Some((_, refs))) = (self.open.get_mut(path), &self.cached) else {
            return;
        };
        let packed = watch.name.as_ref().and_then(|name| refs.listed.get_key_value(name));
        watch.before = packed.map(|(name, id)| (name.clone(), id.clone())).into_iter().collect();
        // A file that arrives with its content, by a link or in a folder, is complete.
        if path.symlink_metadata().is_ok_and(|file| file.len() > 0) {
            let watch = self.open.remove(path);
            self.compare(watch);
        }
    }

    /// Git only ever renames a lock file onto a ref. It never renames a ref or a folder of refs.
    pub fn note_moving(&mut self, path: &Path) {
        if may_concern_git(path)
            && let Some((git_dir, _)) = locate(path)
        {
            self.give_up(git_dir);
        }
    }

    /// The files are kept as well, so undo can still put them back as they were.
    fn give_up(&mut self, git_dir: &Path) {
        if self.given_up.as_deref() != Some(git_dir) {
            self.given_up = Some(git_dir.to_owned());
            self.facts.push((git_dir.to_owned(), Fact::RefsAsFiles));
        }
    }

    pub fn settle(&mut self) {
        for (_, watch) in std::mem::take(&mut self.open) {
            self.compare(Some(watch));
        }
    }

    pub fn compare(&mut self, watch: Option<Watch>) {
        let Some(watch) = watch else { return };
        let moves = self.moves_since(&watch);
        for moved in self.or_give_up(&watch.git_dir, moves).unwrap_or_default() {
            self.facts.push((watch.git_dir.clone(), Fact::Ref(moved)));
        }
        self.facts.push((watch.git_dir, Fact::RefsClosed));
    }

    fn moves_since(&mut self, Watch { git_dir, name, before }: &Watch) -> io::Result<Vec<Move>> {
        let after = self.values(git_dir, name.as_ref())?;
        let refs = self.refs(git_dir)?;
        let mut moves = Vec::new();
        for moved in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
            let (from, to) = (before.get(moved), after.get(moved));
            // A packed value means nothing while the ref has a file of its own.
            if from != to && (name.is_some() || refs.loose(moved)?.is_none()) {
                moves.push(Move { name: moved.clone(), from: from.cloned(), to: to.cloned() });
            }
        }
        self.moves += moves.len();
        if self.moves > MAX_MOVES {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        Ok(moves)
    }

    fn values(&mut self, git_dir: &Path, name: Option<&OsString>) -> io::Result<Values> {
        let refs = self.refs(git_dir)?;
        let Some(name) = name else { return Ok(refs.listed.clone()) };
        Ok(refs.get(name)?.map(|value| (name.clone(), value)).into_iter().collect())
    }

    fn refs(&mut self, git_dir: &Path) -> io::Result<&Refs> {
        let refs = match self.cached.take().filter(|(dir, _)| dir == git_dir) {
            Some((_, mut refs)) => refs.refresh().map(|()| refs)?,
            None => Refs::open(git_dir)?,
        };
        Ok(&self.cached.insert((git_dir.to_owned(), refs)).1)
    }

    fn or_give_up<T>(&mut self, git_dir: &Path, result: io::Result<T>) -> Option<T> {
        if result.is_err() {
            self.give_up(git_dir);
        }
        result.ok()
    }

    fn note_head(&mut self, git_dir: &Path) {
        if self.known.len() < MAX_REPOSITORIES && self.known.insert(git_dir.to_owned()) {
            let head = git_refs::head_by(git_dir, |dir, name| self.refs(dir)?.get(name));
            if let Some(head) = self.or_give_up(git_dir, head) {
                self.facts.push((git_dir.to_owned(), Fact::Head(head)));
            }
        }
    }
}
