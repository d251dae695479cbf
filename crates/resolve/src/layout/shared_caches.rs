//! Lets a linked worktree use the package caches of its repository's main one.
//!
//! The two already share a git folder, so neither gains a way to the other that it lacked.

use super::mounts::MountTable;
use super::places::Places;
use super::surroundings::holds_data;
use crate::host::HostPaths;
use crate::workspace::Workspace;
use jail_policy::Policy;
use jail_spec::write_rules::{Area, Root, WriteRules};
use jail_spec::{MountSpec, Rights, Source};
use jail_state::folders;
use std::path::PathBuf;

pub struct SharedCaches {
    /// The project whose private home holds them.
    pub owner: PathBuf,
    pub home: PathBuf,
    /// Within that home.
    pub folders: Vec<PathBuf>,
}

impl SharedCaches {
    pub(super) fn find(host: &HostPaths, policy: &Policy, workspace: &Workspace) -> Option<Self> {
        let repository = workspace.own_repository.as_ref()?;
        let common = &repository.common_dir;
        if repository.git_dir == *common || common.starts_with(&host.project) {
            return None;
        }
        let owner = if common.ends_with(".git") { common.parent()? } else { common }.to_owned();
        let home = folders::private_home(&folders::project_state(&host.state_dir, &owner));
        // A cache that this worktree has filled by itself stays in use.
        let is_unused = |folder: &PathBuf| !holds_data(&host.private_home().join(folder));
        let folders = policy.builtin(|builtin| &builtin.shared_caches).map(PathBuf::from);
        Some(SharedCaches { owner, home, folders: folders.filter(is_unused).collect() })
    }

    /// Returns the links that the private home needs, where nothing can be mounted in it.
    pub(super) fn add(
        &self,
        table: &mut MountTable,
        rules: &mut WriteRules,
        places: &Places,
    ) -> Vec<(PathBuf, PathBuf)> {
        let mut links = Vec::new();
        for folder in &self.folders {
            let source = self.home.join(folder);
            let path = if places.temporary_dir.is_none() {
                places.home.join(folder)
            } else {
                links.push((folder.clone(), source.clone()));
                source.clone()
            };
            table.add(MountSpec::new(&path, Source::Private(source), Rights::Write));
            rules.roots.push(Root { path, area: Area::Home });
        }
        links
    }
}
