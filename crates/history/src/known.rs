//! The versions that the user had in a repository before the run.

use crate::messages::RepositorySpec;
use crate::objects::{Entry, Objects};
use gix_hash::ObjectId;
use jail_spec::versions::Version;
use jail_state::versions::Marks;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A version that is older than this many commits counts as unknown.
const MAX_COMMITS: usize = 20_000;
/// All searches in vain share this time, since one pull can bring hundreds of new files. Once it is
/// spent, a search only goes this many commits past the tips.
const SEARCH_TIME: Duration = Duration::from_secs(5);
const COMMITS_WHEN_SPENT: usize = 100;

pub struct Known<'a> {
    pub spec: &'a RepositorySpec,
    pub objects: Objects<'a>,
    marks: &'a Marks,
    /// The top trees of the trusted commits that have been read: the tips, then the rest by age.
    trees: Vec<ObjectId>,
    tip_count: usize,
    /// The commits whose trees come next, by their times.
    queue: BinaryHeap<(i64, ObjectId)>,
    queued: HashSet<ObjectId>,
    searches: HashMap<PathBuf, Search>,
    time_spent: Duration,
}

/// How far the history of one path has been read.
#[derive(Default)]
struct Search {
    trees_read: usize,
    found: HashSet<Option<Entry>>,
}

pub fn version(path: &Path, entry: Option<Entry>) -> Version {
    Version { path: path.to_owned(), entry: entry.map(|(kind, id)| (kind, id.to_string())) }
}

impl<'a> Known<'a> {
    pub fn new(spec: &'a RepositorySpec, marks: &'a Marks) -> io::Result<Self> {
        let mut known = Known {
            spec,
            objects: Objects::open(spec, marks)?,
            marks,
            trees: Vec::new(),
            tip_count: 0,
            queue: BinaryHeap::new(),
            queued: HashSet::new(),
            searches: HashMap::new(),
            time_spent: Duration::ZERO,
        };
        let tips = known.tips();
        known.queued.extend(&tips);
        for tip in tips {
            known.take(tip);
        }
        known.tip_count = known.trees.len();
        Ok(known)
    }

    pub fn tips(&self) -> Vec<ObjectId> {
        self.spec.trusted_tips.iter().filter_map(|name| self.objects.parse_name(name)).collect()
    }

    /// Adds a commit's tree, and queues its parents. What can't be read adds no version.
    fn take(&mut self, id: ObjectId) {
        let Ok(commit) = self.objects.commit(id) else { return };
        self.trees.push(commit.tree);
        for parent in &commit.parents {
            if self.queued.insert(*parent)
                && let Ok(older) = self.objects.commit(*parent)
            {
                self.queue.push((older.time, *parent));
            }
        }
    }

    /// Whether an earlier run put this version into git, and the user hasn't accepted it.
    fn is_unaccepted(&self, path: &Path, entry: Option<Entry>) -> bool {
        self.marks.is_unaccepted(&Marks::name_of(&self.spec.common_dir, &version(path, entry)))
    }

    /// Whether the index had it, or a trusted tip or any commit behind one.
    pub fn contains(&mut self, path: &Path, entry: Option<Entry>) -> bool {
        if self.is_unaccepted(path, entry) {
            return false;
        }
        if self.spec.trusted_index.contains(&version(path, entry)) {
            return true;
        }
        let started = Instant::now();
        let mut search = self.searches.remove(path).unwrap_or_default();
        while !search.found.contains(&entry) {
            let is_spent = self.time_spent + started.elapsed() > SEARCH_TIME;
            let most = self.tip_count + if is_spent { COMMITS_WHEN_SPENT } else { MAX_COMMITS };
            if search.trees_read >= most {
                break;
            }
            let Some(tree) = self.tree_at(search.trees_read) else { break };
            search.trees_read += 1;
            search.found.extend(self.objects.look_up(tree, path));
        }
        let is_found = search.found.contains(&entry);
        if !is_found {
            self.time_spent += started.elapsed();
        }
        self.searches.insert(path.to_owned(), search);
        is_found
    }

    pub fn trees_of_tips(&self) -> &[ObjectId] {
        &self.trees[..self.tip_count]
    }

    fn tree_at(&mut self, position: usize) -> Option<ObjectId> {
        while self.trees.len() <= position {
            let (_, next) = self.queue.pop()?;
            self.take(next);
        }
        Some(self.trees[position])
    }
}
