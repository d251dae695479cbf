//! Decides by name which paths may change. The gate adds what only the files can tell: where git's
//! folders are, and what a config says.

mod glob;
mod groups;
mod pattern;
mod selector;

pub use groups::{Group, Groups};
pub use pattern::{Name, Pattern, Reach, names};
pub use selector::Selector;

use crate::{Rule, raw_path};
use pattern::components;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// What kind of place a writable tree is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Area {
    /// The project, its git folder or a write grant.
    Work,
    /// The private home.
    Home,
    /// Gone after the run, but visible from outside while it lasts.
    Exposed,
    /// Gone after the run, and seen by nothing outside.
    Scratch,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Root {
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    pub area: Area,
}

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

/// Why a change is refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Objection {
    pub reason: String,
    /// Whether `unprotect` or `jail allow --write` would lift it.
    pub liftable: bool,
}

/// What stands in the way of changing a path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Free,
    /// Free, but as a folder it may hold protected names, so look before moving it.
    Encloses,
    /// The way to a protected name: it may be a real folder, but can't be moved or become a link.
    Leads(Objection),
    /// It can't be moved, removed or replaced.
    Pinned(Objection),
    Protected(Objection),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WriteRules {
    pub roots: Vec<Root>,
    /// The project, the launch folder and each write grant.
    #[serde(with = "raw_path")]
    pub anchors: Vec<PathBuf>,
    pub at_anchors: Groups,
    pub in_home: Groups,
    pub watched: Groups,
    pub protect: Vec<Rule<Selector>>,
    pub unprotect: Vec<Rule<Selector>>,
    pub fixed: Vec<Fixed>,
    /// Built-in patterns, with their reasons, restated where a link on their way leads.
    pub behind_links: Vec<(Selector, String)>,
    /// Paths that trusted git config names relative to a work tree, such as `core.hooksPath`.
    #[serde(with = "raw_path")]
    pub in_work_trees: Vec<PathBuf>,
    /// The git folders of the project and the write grants, as they stood at launch.
    #[serde(with = "raw_path")]
    pub git_dirs: Vec<PathBuf>,
    /// Remotes that trusted git config defines outside a repository's own file.
    pub inherited_remotes: Vec<Vec<u8>>,
    /// Device and inode of each protected file that has a second name.
    pub hard_linked: Vec<(u64, u64)>,
    pub inert_git_keys: Vec<String>,
    pub dependency_folders: Vec<String>,
}

impl WriteRules {
    /// The innermost writable tree that holds `path`.
    pub fn root_of(&self, path: &Path) -> Option<&Root> {
        let holding = self.roots.iter().filter(|root| path.starts_with(&root.path));
        holding.max_by_key(|root| root.path.as_os_str().len())
    }

    /// Whether the user has lifted the built-in protections from `path`.
    pub fn is_lifted(&self, path: &Path) -> bool {
        self.unprotect.iter().any(|rule| rule.value.reach(path, &self.anchors) == Reach::Matches)
    }

    /// Judges an absolute path that holds no link, no `.` and no `..`, and lies in `root`.
    pub fn judge(&self, root: &Root, path: &Path) -> Verdict {
        let mut ruling = Ruling { lifted: self.is_lifted(path), verdict: Verdict::Free };
        let whole = names(path);
        for fixed in &self.fixed {
            let liftable = fixed.hold == Hold::Protected;
            match (relation(&whole, &fixed.path), fixed.hold) {
                (Some(Relation::Above), _) => ruling.note(Reach::Leads, &fixed.reason, liftable),
                (Some(Relation::Same), Hold::InPlace) => ruling.pin(&fixed.reason),
                (None, _) | (_, Hold::InPlace) => {}
                _ => ruling.note(Reach::Matches, &fixed.reason, liftable),
            }
        }
        match root.area {
            Area::Work => {
                for rule in &self.protect {
                    let reach = rule.value.reach(path, &self.anchors);
                    if reach > Reach::Apart {
                        ruling.note(reach, &format!("protected by {}", rule.origin), false);
                    }
                }
                for (selector, reason) in &self.behind_links {
                    ruling.note(selector.reach(path, &[]), reason, true);
                    if selector.base.starts_with(path) {
                        ruling.note(Reach::Leads, reason, true);
                    }
                }
                for anchor in &self.anchors {
                    if matches!(relation(&whole, anchor), Some(Relation::Beneath)) {
                        ruling.note_groups(&self.at_anchors, &whole[components(anchor).count()..]);
                    }
                }
            }
            Area::Home => {
                ruling.note_groups(&self.in_home, &whole[components(&root.path).count()..])
            }
            Area::Exposed | Area::Scratch => {}
        }
        ruling.verdict
    }

    /// Why a change to this path, given relative to its root, belongs in the exit summary.
    pub fn watch_reason(&self, relative: &Path) -> Option<&str> {
        if self.is_dependency(relative) {
            return None;
        }
        let path = names(relative);
        [&self.watched, &self.at_anchors].into_iter().find_map(|groups| {
            (0..path.len()).find_map(|start| {
                let mut near = groups.near(&path[start]);
                near.find(|(pattern, _)| pattern.matches(&path[start..])).map(|(_, reason)| reason)
            })
        })
    }

    /// Whether a relative path lies inside a dependency or build folder.
    pub fn is_dependency(&self, relative: &Path) -> bool {
        let mut folders = components(relative);
        folders.next_back();
        folders.any(|name| self.dependency_folders.iter().any(|folder| name == folder.as_str()))
    }
}

enum Relation {
    Above,
    Same,
    Beneath,
}

/// Where `path` lies with respect to `other`, if on the same branch at all.
fn relation(path: &[Name<'_>], other: &Path) -> Option<Relation> {
    let mut ours = path.iter();
    for theirs in components(other) {
        match ours.next() {
            Some(name) if theirs == name.as_str() || *name == Name::new(theirs) => {}
            Some(_) => return None,
            None => return Some(Relation::Above),
        }
    }
    Some(if ours.next().is_some() { Relation::Beneath } else { Relation::Same })
}

/// Keeps the strictest verdict seen so far.
struct Ruling {
    lifted: bool,
    verdict: Verdict,
}

impl Ruling {
    fn note_groups(&mut self, groups: &Groups, path: &[Name<'_>]) {
        let Some(first) = path.first() else { return self.raise(Verdict::Encloses) };
        for (pattern, reason) in groups.near(first) {
            self.note(pattern.reach(path), reason, true);
        }
    }

    fn note(&mut self, reach: Reach, reason: &str, liftable: bool) {
        let objection = || Objection { reason: reason.to_owned(), liftable };
        match reach {
            _ if liftable && self.lifted => {}
            Reach::Apart => {}
            Reach::Above => self.raise(Verdict::Encloses),
            Reach::Leads => self.raise(Verdict::Leads(objection())),
            Reach::Matches => self.raise(Verdict::Protected(objection())),
        }
    }

    fn pin(&mut self, reason: &str) {
        self.raise(Verdict::Pinned(Objection { reason: reason.to_owned(), liftable: false }));
    }

    fn raise(&mut self, verdict: Verdict) {
        let rank = |verdict: &Verdict| match verdict {
            Verdict::Free => (0, false),
            Verdict::Encloses => (1, false),
            Verdict::Leads(objection) => (2, !objection.liftable),
            Verdict::Pinned(objection) => (3, !objection.liftable),
            Verdict::Protected(objection) => (4, !objection.liftable),
        };
        if rank(&verdict) > rank(&self.verdict) {
            self.verdict = verdict;
        }
    }
}
