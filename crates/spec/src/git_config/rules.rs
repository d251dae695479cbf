//! What a config is judged by: the run's rules, and the circumstances of the one file.

use super::key::GitKey;
use super::parse::Entry;
use super::remotes::Remotes;
use crate::raw_path;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// What the policy and the launch have to say about git.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GitRules {
    /// Keys that may have any value.
    pub inert_keys: Vec<String>,
    /// Keys that may have one of the listed values.
    pub inert_values: BTreeMap<String, Vec<String>>,
    /// Keys that the user lets a run set.
    pub granted_keys: Vec<GitKey>,
    /// The addresses of the remotes that the user gave the project and the write grants.
    pub user_addresses: Vec<Vec<u8>>,
    pub hooks_folders: Vec<HooksFolder>,
    /// Whether a relative `core.hooksPath` holds for every repository, new ones too.
    pub has_global_relative_hooks: bool,
    /// Each `worktrees/NAME` whose work tree is gone on the host too.
    #[serde(with = "raw_path")]
    pub stale_worktrees: Vec<PathBuf>,
    /// The loose objects that would hold a mask's text, each as `xx/rest`.
    pub stand_in_objects: Vec<String>,
}

/// Where a repository took its hooks from at launch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HooksFolder {
    #[serde(with = "raw_path")]
    pub common_dir: PathBuf,
    #[serde(with = "raw_path")]
    pub path: PathBuf,
}

/// Knows the circumstances of one config file. [`Vetter::new`] assumes the strictest.
pub struct Vetter<'a> {
    pub rules: &'a GitRules,
    pub remotes: &'a Remotes,
    /// `core.worktree` is dropped instead of refused, as a submodule's is. Git finds the work tree
    /// without it, and with it a moved folder or a link could aim a checkout anywhere.
    pub drops_work_tree: bool,
    /// The repository was made during the run.
    pub is_new: bool,
    /// With no work tree, git starts a relative `core.hooksPath` at whatever folder it is run in.
    pub may_be_bare: bool,
    /// The folder that holds the file.
    pub git_dir: Option<&'a Path>,
    /// Entries that git copies from the main worktree's file into a new worktree's.
    pub copied: &'a [Entry],
}

impl<'a> Vetter<'a> {
    pub fn new(rules: &'a GitRules, remotes: &'a Remotes) -> Self {
        Vetter {
            rules,
            remotes,
            drops_work_tree: false,
            is_new: false,
            may_be_bare: false,
            git_dir: None,
            copied: &[],
        }
    }
}
