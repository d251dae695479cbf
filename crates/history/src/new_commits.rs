//! Finds the commits that some tips reach and the trusted tips don't.
//!
//! Both sides are walked together, newest first, so that old history needn't be read. Forged times
//! and the limits can make an old commit pass for new, but never a new one for old.

use crate::objects::Objects;
use gix_hash::ObjectId;
use std::collections::{BinaryHeap, HashMap, HashSet};

const MAX_NEW: usize = 10_000;
const MAX_OLD: usize = 50_000;

#[derive(Default)]
pub struct NewCommits<'a> {
    /// Newest first, each with the name of a ref that leads to it.
    pub commits: Vec<(ObjectId, &'a str)>,
    /// Parents that can't be read, as at the edge of a shallow clone.
    pub missing: Vec<ObjectId>,
    /// Where the walk stopped at its limit.
    pub beyond_limit: Vec<ObjectId>,
}

#[derive(Default)]
struct Walk<'a> {
    old: HashSet<ObjectId>,
    old_queue: BinaryHeap<(i64, ObjectId)>,
    new: HashMap<ObjectId, &'a str>,
    new_queue: BinaryHeap<(i64, ObjectId)>,
    result: NewCommits<'a>,
}

pub fn find<'a>(
    objects: &mut Objects<'_>,
    tips: &[(ObjectId, &'a str)],
    trusted: &[ObjectId],
) -> NewCommits<'a> {
    let mut walk = Walk::default();
    for id in trusted {
        walk.add_old(objects, *id);
    }
    for (id, name) in tips {
        walk.add_new(objects, *id, name);
    }
    while let Some((time, id)) = walk.new_queue.pop() {
        walk.extend_old(objects, time);
        if walk.old.contains(&id) {
            continue;
        }
        if walk.result.commits.len() == MAX_NEW {
            walk.result.beyond_limit.push(id);
            continue;
        }
        let name = walk.new[&id];
        walk.result.commits.push((id, name));
        for parent in parents(objects, id) {
            walk.add_new(objects, parent, name);
        }
    }
    let Walk { old, mut result, .. } = walk;
    result.commits.retain(|(id, _)| !old.contains(id));
    result.missing.retain(|id| !old.contains(id));
    result
}

impl<'a> Walk<'a> {
    fn add_old(&mut self, objects: &mut Objects<'_>, id: ObjectId) {
        if self.old.insert(id)
            && let Ok(commit) = objects.commit(id)
        {
            self.old_queue.push((commit.time, id));
        }
    }

    fn add_new(&mut self, objects: &mut Objects<'_>, id: ObjectId, name: &'a str) {
        if self.new.contains_key(&id) {
            return;
        }
        self.new.insert(id, name);
        match objects.commit(id) {
            Ok(commit) => self.new_queue.push((commit.time, id)),
            Err(_) => self.result.missing.push(id),
        }
    }

    /// Reads the trusted history back to `time`.
    fn extend_old(&mut self, objects: &mut Objects<'_>, time: i64) {
        while self.old.len() < MAX_OLD
            && self.old_queue.peek().is_some_and(|(newest, _)| *newest >= time)
            && let Some((_, id)) = self.old_queue.pop()
        {
            for parent in parents(objects, id) {
                self.add_old(objects, parent);
            }
        }
    }
}

/// Only a commit that has been read is ever queued.
fn parents(objects: &mut Objects<'_>, id: ObjectId) -> Vec<ObjectId> {
    objects.commit(id).map(|commit| commit.parents.clone()).unwrap_or_default()
}
