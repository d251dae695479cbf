//! The linked worktrees that the jail can't see.
//!
//! Git prunes a worktree whose `.git` file it can't find, so each gets a stand-in for that file. The
//! gate refuses the pruning in any case, and learns here which worktrees really are gone.

use super::places::Places;
use crate::error::Error;
use crate::git::Repository;
use crate::host::trace::{Trace, trace};
use crate::host::{HostPaths, list};
use crate::workspace::Workspace;
use jail_spec::write_rules::WriteRules;
use jail_spec::{MountSpec, Rights, Source};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const STAND_IN: &str =
    "jail: this worktree lies outside the sandbox. This file keeps git from pruning it.\n";

/// Notes the stale slots in `rules`, and returns the way to each work tree that is still there.
pub(super) fn find(
    rules: &mut WriteRules,
    workspace: &Workspace,
    nested: &[PathBuf],
) -> Result<Vec<Trace>, Error> {
    let mut common_dirs: BTreeSet<PathBuf> =
        workspace.repositories.iter().map(|repository| repository.common_dir.clone()).collect();
    common_dirs.extend(nested.iter().map(|tree| tree.join(".git")).filter(|dir| !dir.is_symlink()));
    let mut live = Vec::new();
    for common_dir in common_dirs {
        for slot in list(&common_dir.join("worktrees"))? {
            // Whatever can't be looked at is neither stale nor shown, so the gate keeps it.
            let Some(tree) = Repository::work_tree_of(&slot) else { continue };
            let (Ok(found), Ok(file)) = (trace(&tree), trace(&tree.join(".git"))) else { continue };
            // A run can write any path into a slot, so the tree has to point back at it.
            let points_back =
                || matches!(Repository::at(&found.end), Ok(Some(linked)) if linked.git_dir == slot);
            if !file.exists {
                rules.git.stale_worktrees.push(slot);
            } else if found.link_within(&workspace.hostile).is_none() && points_back() {
                live.push(found);
            }
        }
    }
    live.sort_by(|one, other| one.end.cmp(&other.end));
    Ok(live)
}

/// Adds a read-only folder that holds only `.git`, for each of `trees` that `mounts` doesn't show.
pub(super) fn add_stand_ins(
    mounts: &mut Vec<MountSpec>,
    host: &HostPaths,
    places: &Places,
    trees: &[Trace],
) {
    for found in trees {
        let tree = &found.end;
        let outer = mount_of(mounts, tree);
        let is_covered = outer.is_some_and(|outer| outer.path == *tree);
        let is_in_the_way = match outer.map(|outer| (&outer.source, outer.rights)) {
            Some((Source::Memory, Rights::Inherited)) | None => false,
            Some((Source::Memory, _)) => is_covered,
            Some((Source::Private(_), _)) => is_covered || would_cover_files(host, places, tree),
            Some(_) => true,
        };
        if is_in_the_way {
            continue;
        }
        for (link, target) in &found.links {
            let is_shown = mount_of(mounts, link).is_some_and(|outer| outer.source == Source::Host);
            if !is_shown && mounts.iter().all(|mount| mount.path != *link) {
                mounts.push(MountSpec::new(link, Source::Link(target.clone()), Rights::Inherited));
            }
        }
        if !is_covered {
            mounts.push(MountSpec::overmount(tree, None));
        }
        mounts.push(MountSpec::overmount(tree.join(".git"), Some(STAND_IN.into())));
    }
    mounts.sort_by(|one, other| one.path.cmp(&other.path));
}

fn mount_of<'a>(mounts: &'a [MountSpec], path: &Path) -> Option<&'a MountSpec> {
    let holding = mounts
        .iter()
        .filter(|mount| !matches!(mount.source, Source::Link(_)) && path.starts_with(&mount.path));
    holding.max_by_key(|mount| mount.path.as_os_str().len())
}

/// Whether an earlier run has left files at the tree's path in the private home.
fn would_cover_files(host: &HostPaths, places: &Places, tree: &Path) -> bool {
    let Ok(relative) = tree.strip_prefix(&places.home) else { return true };
    super::surroundings::holds_data(&host.private_home().join(relative))
}
