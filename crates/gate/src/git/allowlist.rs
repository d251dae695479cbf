//! Keeps `.git`, `.jj`, `.hg` and `.sl` to the files that their tools need.
//!
//! Other programs keep finding new files to obey in these folders, so a name that the policy doesn't
//! list is refused. Git's hooks, config and links have rules of their own, in `layout`.

use super::layout::{git_dir_above, is_pinned};
use super::refusal::GitRefusal;
use crate::paths::{Entry, Place, search};
use crate::reply::Outcome;
use crate::rules::{Change, Rules};
use jail_spec::text::printable;
use jail_spec::write_rules::{Allowlist, Area, Name, Pattern, WriteRules, names};
use rustix::fs::FileType;
use std::path::Path;

const GIT: &str = ".git";

/// The allowlist for a path, and how many of the path's last names lie inside that folder.
fn innermost<'a>(
    rules: &'a WriteRules,
    target: &Path,
    path: &[Name<'_>],
) -> Option<(&'a Allowlist, usize)> {
    let list_for = |name: &str| rules.allowlists.iter().find(|list| list.folder == name);
    let mut named = path.iter().rev().enumerate();
    if let Some((depth, list)) = named.find_map(|(at, name)| Some((at, list_for(name.as_str())?))) {
        // A project may itself lie in such a folder.
        let folder = target.ancestors().nth(depth)?;
        let is_between = |anchor: &Path| anchor.starts_with(folder) && target.starts_with(anchor);
        let is_in_work_tree =
            rules.anchors.iter().any(|anchor| anchor != folder && is_between(anchor));
        return (!is_in_work_tree).then_some((list, depth));
    }
    // A bare repository may hold work trees, so only the files at its top are git's for certain.
    is_pinned(rules, target.parent()?).then_some((list_for(GIT)?, 1))
}

/// The objection to a change at `target`, whose folded names are `path`.
pub fn objection(
    rules: &WriteRules,
    area: Area,
    target: &Path,
    path: &[Name<'_>],
    change: Change,
) -> Option<GitRefusal> {
    objection_as_if_at(rules, area, target, path, change, target)
}

/// The file lies at `now`, and would come to `target` with the folders around it.
fn objection_as_if_at(
    rules: &WriteRules,
    area: Area,
    target: &Path,
    path: &[Name<'_>],
    change: Change,
    now: &Path,
) -> Option<GitRefusal> {
    use {Change::*, FileType::*};
    let (list, mut depth) = innermost(rules, target, path)?;
    let is_git = list.folder == GIT;
    // Agents and package managers keep git folders in the private home that no other tool opens.
    if area == Area::Scratch || is_git && area != Area::Work {
        return None;
    }
    let is_beneath =
        |name: &str, depth: usize| is_git && depth > 1 && path[path.len() - depth].as_str() == name;
    if is_beneath("modules", depth) {
        // A submodule's name may have slashes. What comes before its folder is complete is checked
        // at that moment.
        let inner = now.strip_prefix(git_dir_above(rules, now)?).ok()?;
        depth = depth.min(inner.iter().count());
    }
    if is_beneath("worktrees", depth) {
        // Claude Code moves a worktree's folder one level down before it deletes it.
        let is_set_aside = depth > 3 && path[path.len() - depth + 2].as_str() == "entry";
        depth -= if is_set_aside { 3 } else { 2 };
    }
    let inside = &path[path.len() - depth..];
    let is_in = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(inside));
    match change {
        Create(Symlink) | Arrive(Symlink) if !is_git => {
            (!is_in(&list.links)).then_some(GitRefusal::ToolLink)
        }
        // An empty folder is nothing to obey, and a full one is searched when it moves.
        Create(Directory) | Arrive(Directory) | Remove(Directory) => None,
        _ if depth == 0 || is_in(&list.files) => None,
        // Any other repository can be deleted, with all that it holds.
        Remove(_) | Leave(_) if !is_users_own(rules, target.ancestors().nth(depth)?) => None,
        Metadata if target.is_dir() => None,
        Write | Create(_) | Arrive(_) | Metadata if is_vetted(rules, target) => None,
        _ => Some(GitRefusal::Unlisted),
    }
}

fn is_vetted(rules: &WriteRules, target: &Path) -> bool {
    rules.vetting_rule(target).is_some()
}

fn is_users_own(rules: &WriteRules, folder: &Path) -> bool {
    rules.anchors.iter().any(|anchor| folder.parent() == Some(anchor))
}

/// Refuses a folder whose contents couldn't have been written one by one where it is going.
pub fn check_contents(rules: &Rules, folder: &Entry, target: &Place) -> Outcome<()> {
    let spec = rules.spec();
    let Some(source) = &folder.place else { return Ok(()) };
    // A bare repository's own folder may hold work trees, which are none of git's business.
    let is_named_folder =
        |name: &Name<'_>| spec.allowlists.iter().any(|list| list.folder == name.as_str());
    let path = names(&target.path);
    if !path.iter().any(is_named_folder) || innermost(spec, &target.path, &path).is_none() {
        return Ok(());
    }
    search(folder, &mut |relative, kind| {
        let (inner, now) = (target.path.join(relative), source.path.join(relative));
        let (area, change) = (rules.area(target), Change::Arrive(kind));
        let reason = match objection_as_if_at(spec, area, &inner, &names(&inner), change, &now) {
            None if !kind.is_dir() && is_vetted(spec, &inner) => Some(GitRefusal::Unvetted),
            other => other,
        };
        let Some(reason) = reason else { return Ok(true) };
        Err(rules.refuse(target, format!("it holds {}, and {reason}", printable(relative))))
    })
}

/// The same for a folder that is about to become a submodule's git folder where it lies.
pub fn check_new_git_dir(rules: &Rules, folder: &Entry, blamed: &Place) -> Outcome<()> {
    let (spec, dir) = (rules.spec(), blamed.folder());
    let Some((list, _)) = innermost(spec, dir, &names(dir)) else { return Ok(()) };
    if rules.area(blamed) != Area::Work || list.folder != GIT {
        return Ok(());
    }
    search(folder, &mut |relative, kind| {
        let inside = names(relative);
        if kind.is_dir() || list.files.iter().any(|pattern| pattern.matches(&inside)) {
            return Ok(true);
        }
        let (inner, reason) = (printable(relative), GitRefusal::Unlisted);
        Err(rules
            .refuse(blamed, format!("it would make a git folder that holds {inner}: {reason}")))
    })
}
