//! What the gate needs to know of the user's own git config, in order to vet a change to it.

use crate::error::Error;
use crate::git::{GitConfig, Repository, expand_path};
use crate::host::HostPaths;
use crate::workspace::Workspace;
use jail_spec::git_config::{GitRules, HooksFolder};
use jail_state::remotes::was_added_by_a_run;
use std::path::PathBuf;

pub(super) fn add(
    rules: &mut GitRules,
    host: &HostPaths,
    workspace: &Workspace,
) -> Result<(), Error> {
    let global = &workspace.global_git_config;
    rules.has_global_relative_hooks = global.all.iter().any(|setting| {
        let path = || expand_path(host, setting.entry.text().as_ref(), "".as_ref());
        setting.entry.is("core.hookspath") && path().is_relative()
    });
    for repository in &workspace.repositories {
        let local = GitConfig::local(host, repository)?;
        for entry in repository.own_config()?.entries.iter().filter(|entry| entry.is_address()) {
            let is_confirmed =
                || local.applying().any(|mark| mark.is("jail.remote") && mark.value == entry.value);
            if !was_added_by_a_run(&host.project_state(), entry.text())? || is_confirmed() {
                rules.user_addresses.push(entry.bytes().to_vec());
            }
        }
        for path in hooks_folders(host, repository, &local, global) {
            rules
                .hooks_folders
                .push(HooksFolder { common_dir: repository.common_dir.clone(), path });
        }
    }
    Ok(())
}

/// The full paths of the folders from which git takes the repository's hooks now.
fn hooks_folders(
    host: &HostPaths,
    repository: &Repository,
    local: &GitConfig,
    global: &GitConfig,
) -> Vec<PathBuf> {
    let Some(entry) = local.last("core.hookspath").or(global.last("core.hookspath")) else {
        return vec![repository.common_dir.join("hooks")];
    };
    // An empty path switches the hooks off, and doesn't mean the work tree.
    if entry.text().is_empty() {
        return Vec::new();
    }
    let main_tree =
        repository.common_dir.parent().filter(|_| repository.common_dir.ends_with(".git"));
    let trees = main_tree.into_iter().chain([repository.work_tree.as_path()]);
    trees.map(|tree| expand_path(host, entry.text().as_ref(), tree)).collect()
}
