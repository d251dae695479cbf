//! Decides by name which paths may change. The gate adds what only the files can tell: where git's
//! folders are, and what a config says.

mod beside;
mod error;
mod fixed;
mod glob;
mod groups;
mod pattern;
mod selector;
mod shadows;
mod syntax;
mod verdict;
mod vetted;

pub use beside::Surroundings;
pub use error::{PatternError, PatternProblem};
pub use fixed::{Fixed, FixedPaths, Hold};
pub use groups::{Group, Groups};
pub(crate) use pattern::components;
pub use pattern::{Name, Pattern, Reach, names};
pub use selector::Selector;
pub use shadows::Shadows;
pub use syntax::{Syntax, TEMPORARY_FOLDER_PREFIX, temporary_folders};
pub use verdict::{Objection, Verdict};
pub use vetted::{Allowlist, Condition, Vetted};

use crate::git_config::GitRules;
use crate::versions::EntryKind;
use crate::{Rule, raw_path};
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};
use verdict::Ruling;

/// `jail` writes a file under this and twelve more characters, and then renames it into place.
pub const TEMPORARY_PREFIX: &str = ".jail-new-";

/// Within the private home.
pub const DIVERTED_FOLDER: &str = ".local/jail/approvals";

/// What kind of place a writable tree is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Area {
    /// The project, its git folder or a write grant.
    Work,
    /// The private home.
    Home,
    /// Gone after the run, but visible from outside while it lasts. The gate treats it as
    /// `Scratch` until something lasting leads there.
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

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WriteRules {
    pub roots: Vec<Root>,
    /// The project, the launch folder and each write grant.
    #[serde(with = "raw_path")]
    pub anchors: Vec<PathBuf>,
    pub at_anchors: Groups,
    pub in_home: Groups,
    pub watched: Groups,
    pub vetted: Vec<Vetted>,
    pub allowlists: Vec<Allowlist>,
    /// What a trusted script runs from a dependency folder. It may change, and is then named.
    pub run_from_dependencies: Vec<Fixed>,
    pub protect: Vec<Rule<Selector>>,
    pub unprotect: Vec<Rule<Selector>>,
    pub fixed: FixedPaths,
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
    pub git: GitRules,
    pub surroundings: Surroundings,
    pub shadows: Shadows,
    /// Protected files in which an agent saves approvals. Each new version goes to
    /// [`DIVERTED_FOLDER`] instead, and the file stays as it is.
    #[serde(with = "raw_path")]
    pub diverted: Vec<PathBuf>,
    pub dependency_folders: Vec<String>,
}

impl WriteRules {
    /// The innermost writable tree that holds `path`.
    pub fn root_of(&self, path: &Path) -> Option<&Root> {
        let holding = self.roots.iter().filter(|root| path.starts_with(&root.path));
        holding.max_by_key(|root| root.path.as_os_str().len())
    }

    /// Adds the writable tree at `top`, with what `later` protects there. It loosens nothing else,
    /// since the run has had a say in the rest of `later`.
    pub fn add_root(&mut self, top: &Path, later: &WriteRules) {
        let beneath = |paths: &[PathBuf]| -> Vec<PathBuf> {
            paths.iter().filter(|path| path.starts_with(top)).cloned().collect()
        };
        self.roots.push(Root { path: top.to_owned(), area: Area::Work });
        self.anchors.extend(beneath(&later.anchors));
        self.git_dirs.extend(beneath(&later.git_dirs));
        for fixed in later.fixed.iter() {
            self.fixed.insert(fixed.clone());
        }
        self.run_from_dependencies.extend(later.run_from_dependencies.iter().cloned());
        self.behind_links.extend(later.behind_links.iter().cloned());
        self.in_work_trees.extend(later.in_work_trees.iter().cloned());
        self.inherited_remotes.extend(later.inherited_remotes.iter().cloned());
        self.hard_linked.extend(&later.hard_linked);
        self.git.stand_in_objects.extend(later.git.stand_in_objects.iter().cloned());
    }

    /// Whether the user has lifted the built-in protections from `path`.
    pub fn is_lifted(&self, path: &Path) -> bool {
        self.unprotect.iter().any(|rule| rule.value.reach(path, &self.anchors) == Reach::Matches)
    }

    /// Whether a repository is free of the relative paths that would, once it had no work tree,
    /// start at any folder that git is run in. A new repository has none of its own.
    pub fn may_be_bare(&self, is_new: bool) -> bool {
        !self.git.has_global_relative_hooks && (is_new || self.in_work_trees.is_empty())
    }

    /// Judges an absolute path that holds no link, no `.` and no `..`, and lies in `root`.
    pub fn judge(&self, root: &Root, path: &Path) -> Verdict {
        let mut ruling = Ruling { lifted: self.is_lifted(path), verdict: Verdict::Free };
        let whole = names(path);
        self.fixed.judge(&whole, &mut ruling);
        match root.area {
            Area::Work => {
                if whole.last().is_some_and(|name| name.as_str().starts_with(TEMPORARY_PREFIX)) {
                    ruling.note(Reach::Matches, "jail is about to install it", false);
                }
                self.shadows.judge(&whole, &mut ruling);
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
                    if is_beneath(&whole, anchor) {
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

    pub fn is_protected(&self, path: &Path) -> bool {
        self.root_of(path)
            .is_some_and(|root| matches!(self.judge(root, path), Verdict::Protected(_)))
    }

    /// Whether no version of `path` may be installed, not even one that the user had before.
    pub fn is_sealed(&self, path: &Path) -> bool {
        self.fixed.is_sealed(&names(path))
    }

    /// Whether git, checking out this entry beneath `work_tree`, could write a protected name.
    pub fn concerns_git_entry(&self, work_tree: &Path, relative: &Path, kind: EntryKind) -> bool {
        if !can_be_checked_out(relative) {
            return false;
        }
        let path = work_tree.join(relative);
        let Some(root) = self.root_of(&path) else { return false };
        match (self.judge(root, &path), kind) {
            (Verdict::Free, _) => false,
            (Verdict::Protected(_), _) | (_, EntryKind::Folder) => true,
            (Verdict::Encloses, _) => false,
            (_, kind) => matches!(kind, EntryKind::Link | EntryKind::Submodule),
        }
    }

    /// The rule for the file that git would write, checking out this entry beneath `work_tree`.
    pub fn vetting_rule_in_git(&self, work_tree: &Path, relative: &Path) -> Option<&Vetted> {
        let path = work_tree.join(relative);
        let rule = self.vetting_rule(&path)?;
        (can_be_checked_out(relative) && !self.is_lifted(&path)).then(|| &self.vetted[rule])
    }

    /// The index in `vetted` of the rule for a file at `path`.
    pub fn vetting_rule(&self, path: &Path) -> Option<usize> {
        let folded = names(path);
        self.vetted.iter().position(|rule| rule.covers(path, &folded, &self.anchors))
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
        is_in_folder_named(relative, &self.dependency_folders)
    }
}

/// Git refuses to check out a path that would leave the work tree.
fn can_be_checked_out(relative: &Path) -> bool {
    relative.components().all(|part| matches!(part, Component::Normal(_)))
}

/// Whether any folder on the way to a relative path has one of these names.
pub fn is_in_folder_named(relative: &Path, wanted: &[String]) -> bool {
    let mut folders = components(relative);
    folders.next_back();
    folders.any(|name| wanted.iter().any(|folder| name == folder.as_str()))
}

/// Whether `path` lies strictly beneath `folder`.
fn is_beneath(path: &[Name<'_>], folder: &Path) -> bool {
    let mut ours = path.iter();
    let is_same = |theirs: &OsStr| {
        ours.next().is_some_and(|name| theirs == name.as_str() || *name == Name::new(theirs))
    };
    components(folder).all(is_same) && ours.next().is_some()
}
