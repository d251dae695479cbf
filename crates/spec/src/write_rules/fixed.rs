//! The paths that the launch found to matter, in a tree of folded names. There may be thousands,
//! and the gate asks about them for each call, so a look-up takes one step for each name in the path.

use super::pattern::{Name, Reach, names};
use super::verdict::Ruling;
use crate::raw_path;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// How firmly a [`Fixed`] path is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hold {
    /// It stays where it is; what it holds may change.
    InPlace,
    /// Nothing at or beneath it changes, unless the user lifts that.
    Protected,
    /// The same, and nobody lifts it.
    Sealed,
}

/// A path that the launch found to matter, with no link in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fixed {
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    pub hold: Hold,
    pub reason: String,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Vec<Fixed>")]
pub struct FixedPaths {
    paths: Vec<Fixed>,
    /// The first node is `/`.
    nodes: Vec<Node>,
}

#[derive(Clone, Debug, Default)]
struct Node {
    /// Indexes into `nodes`.
    children: BTreeMap<String, usize>,
    /// Indexes into `paths`, of those that end here.
    here: Vec<usize>,
    /// Indexes into `paths`, of the first one with each hold that lies further down.
    beneath: Vec<usize>,
}

impl FixedPaths {
    /// Adds a path, unless it is held in that way already.
    pub fn insert(&mut self, fixed: Fixed) {
        let index = self.paths.len();
        let mut at = 0;
        for name in names(&fixed.path) {
            let unused = self.nodes.len();
            let node = &mut self.nodes[at];
            if !node.beneath.iter().any(|other| self.paths[*other].hold == fixed.hold) {
                node.beneath.push(index);
            }
            at = *node.children.entry(name.as_str().to_owned()).or_insert(unused);
            if at == unused {
                self.nodes.push(Node::default());
            }
        }
        let mut others = self.nodes[at].here.iter().map(|other| &self.paths[*other]);
        if !others.any(|other| other.path == fixed.path && other.hold == fixed.hold) {
            self.nodes[at].here.push(index);
            self.paths.push(fixed);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Fixed> {
        self.paths.iter()
    }

    pub(super) fn judge(&self, path: &[Name<'_>], ruling: &mut Ruling) {
        for (index, relation) in self.related(path) {
            let Fixed { hold, reason, .. } = &self.paths[index];
            let liftable = *hold == Hold::Protected;
            match (relation, hold) {
                (Relation::Above, _) => ruling.note(Reach::Leads, reason, liftable),
                (Relation::Same, Hold::InPlace) => ruling.pin(reason),
                (Relation::Beneath, Hold::InPlace) => {}
                _ => ruling.note(Reach::Matches, reason, liftable),
            }
        }
    }

    pub(super) fn is_sealed(&self, path: &[Name<'_>]) -> bool {
        self.related(path).into_iter().any(|(index, relation)| {
            self.paths[index].hold == Hold::Sealed && !matches!(relation, Relation::Above)
        })
    }

    /// The fixed paths on the same branch as `path`, in the order in which they were added.
    fn related(&self, path: &[Name<'_>]) -> Vec<(usize, Relation)> {
        let mut found = Vec::new();
        let mut next = self.nodes.first();
        for name in path {
            let Some(node) = next else { break };
            found.extend(node.here.iter().map(|index| (*index, Relation::Beneath)));
            next = node.children.get(name.as_str()).map(|child| &self.nodes[*child]);
        }
        if let Some(node) = next {
            found.extend(node.here.iter().map(|index| (*index, Relation::Same)));
            found.extend(node.beneath.iter().map(|index| (*index, Relation::Above)));
        }
        found.sort_unstable_by_key(|(index, _)| *index);
        found
    }
}

/// Where a path lies with respect to a fixed one.
#[derive(Clone, Copy)]
enum Relation {
    Above,
    Same,
    Beneath,
}

impl Default for FixedPaths {
    fn default() -> Self {
        FixedPaths { paths: Vec::new(), nodes: vec![Node::default()] }
    }
}

impl From<Vec<Fixed>> for FixedPaths {
    fn from(paths: Vec<Fixed>) -> Self {
        let mut all = FixedPaths::default();
        for fixed in paths {
            all.insert(fixed);
        }
        all
    }
}

impl Serialize for FixedPaths {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.paths.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use super::super::verdict::{Objection, Verdict};
    use super::*;

    #[test]
    fn a_look_up_meets_only_its_own_branch() {
        let mut all = FixedPaths::default();
        for number in (0..3000).chain(0..3000) {
            let path = format!("/p/{number}/.env").into();
            all.insert(Fixed { path, hold: Hold::Sealed, reason: number.to_string() });
        }
        assert_eq!(all.iter().count(), 3000);
        let because = |reason: &str| Objection { reason: reason.into(), liftable: false };
        for (path, expected) in [
            ("/p", Verdict::Leads(because("0"))),
            ("/p/7", Verdict::Leads(because("7"))),
            ("/P/7/.ENV", Verdict::Protected(because("7"))),
            ("/p/7/.env/inner", Verdict::Protected(because("7"))),
            ("/p/7/other", Verdict::Free),
        ] {
            let path = names(path.as_ref());
            let mut ruling = Ruling { lifted: false, verdict: Verdict::Free };
            all.judge(&path, &mut ruling);
            assert_eq!(ruling.verdict, expected);
            assert!(all.related(&path).len() <= 1);
        }
    }
}
