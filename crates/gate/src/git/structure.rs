//! The objections to a change that follow from where it lies among git's folders.

use super::allowlist;
use super::layout::{git_dir_above, has, is_named, is_pinned, is_repository, is_sample};
use super::refusal::GitRefusal;
use crate::paths::Place;
use crate::rules::{Change, Rules};
use jail_spec::write_rules::{Area, Name, Root, WriteRules, names};
use rustix::fs::FileType;
use std::path::Path;

/// Folders in a repository that git takes programs or addresses from.
pub const GUARDED_FOLDERS: [(&str, GitRefusal); 4] = [
    ("hooks", GitRefusal::Hook),
    ("jail-hooks", GitRefusal::Hook),
    ("remotes", GitRefusal::Remote),
    ("branches", GitRefusal::Remote),
];
const GUARDED_NAMES: [&str; 7] =
    ["config", "config.worktree", "commondir", "head", "objects", "refs", ".git"];

/// A quick look at the names alone. If it says no, `Git::check` has nothing to say.
pub fn is_concerned(rules: &Rules, place: &Place, change: Change) -> bool {
    let path = names(&place.path);
    let is_guarded =
        |name: &Name<'_>| GUARDED_FOLDERS.iter().any(|(folder, _)| name.as_str() == *folder);
    let in_work_trees = &rules.spec().in_work_trees;
    rules.area(place) != Area::Scratch
        && (matches!(change, Change::Create(FileType::Symlink) | Change::Arrive(FileType::Symlink))
            || path.last().is_some_and(|name| GUARDED_NAMES.contains(&name.as_str()))
            || path.iter().any(is_guarded)
            || allowlist::objection(rules.spec(), rules.area(place), &place.path, &path, change)
                .is_some()
            || in_work_trees
                .iter()
                .filter_map(|program| program.iter().next())
                .any(|first| path.contains(&Name::new(first))))
}

/// Git writes its own files by name, so a link among them would aim those writes anywhere.
fn link(rules: &WriteRules, target: &Path, change: Change) -> Option<GitRefusal> {
    let is_link =
        matches!(change, Change::Create(FileType::Symlink) | Change::Arrive(FileType::Symlink));
    (is_link && (is_named(target, ".git") || git_dir_above(rules, target).is_some()))
        .then_some(GitRefusal::Link)
}

fn guarded_folder(rules: &WriteRules, target: &Path, change: Change) -> Option<GitRefusal> {
    target.ancestors().enumerate().find_map(|(depth, path)| {
        let (name, reason) = GUARDED_FOLDERS.iter().find(|(name, _)| is_named(path, name))?;
        let repository = path.parent().filter(|dir| is_repository(dir))?;
        let is_allowed = match (depth, change) {
            (0, Change::Create(FileType::Directory)) => true,
            (0, Change::Remove(FileType::Directory) | Change::Metadata) => {
                !is_pinned(rules, repository)
            }
            (1, Change::Create(kind) | Change::Arrive(kind)) if !kind.is_file() => false,
            (1, _) => *name == "hooks" && is_sample(target.as_os_str()),
            _ => false,
        };
        (!is_allowed).then_some(*reason)
    })
}

/// A relative `core.hooksPath` holds in every work tree of the repository, new ones too.
fn work_tree_program(rules: &WriteRules, target: &Path, change: Change) -> Option<GitRefusal> {
    use {Change::*, FileType::*};
    let path = names(target);
    let reaches = |program: &Path, start: usize| {
        let (program, rest) = (names(program), &path[start..]);
        let is_affected = match change {
            Remove(_) | Create(Directory) => false,
            Create(Symlink) | Arrive(Symlink | Directory) => {
                rest.starts_with(&program) || program.starts_with(rest)
            }
            _ => rest.starts_with(&program),
        };
        is_affected && target.ancestors().nth(rest.len()).is_some_and(|top| has(top, ".git"))
    };
    let mut programs = rules.in_work_trees.iter();
    let is_reached = programs.any(|program| (0..path.len()).any(|start| reaches(program, start)));
    is_reached.then_some(GitRefusal::Hook)
}

/// The objections that need nothing but the names, and the git folders that lie among them.
pub fn by_structure(
    rules: &WriteRules,
    area: Area,
    target: &Path,
    change: Change,
) -> Option<GitRefusal> {
    let in_work_tree = || work_tree_program(rules, target, change).filter(|_| area == Area::Work);
    guarded_folder(rules, target, change)
        .or_else(in_work_tree)
        .or_else(|| link(rules, target, change))
        .or_else(|| allowlist::objection(rules, area, target, &names(target), change))
}

/// The objection to writing a file whose name means something in a git folder.
pub fn by_name(target: &Path) -> Option<GitRefusal> {
    let dir = target.parent()?;
    let has_head = || is_repository(dir) || has(dir, "HEAD");
    match Name::new(target.file_name()?).as_str() {
        "config" => is_repository(dir).then_some(GitRefusal::Config),
        "config.worktree" => has_head().then_some(GitRefusal::Config),
        "commondir" => has_head().then_some(GitRefusal::Pointer),
        _ => None,
    }
}

/// Why the gate would refuse, for git's sake, to open `path` for writing.
pub fn git_objection(rules: &WriteRules, root: &Root, path: &Path) -> Option<GitRefusal> {
    let reason = by_structure(rules, root.area, path, Change::Write).or_else(|| by_name(path));
    reason.filter(|_| root.area != Area::Scratch && !rules.is_lifted(path))
}

/// Whether `place` is a config that has to be vetted.
pub fn is_config(rules: &Rules, place: &Place) -> bool {
    git_objection(rules.spec(), rules.root(place), &place.path) == Some(GitRefusal::Config)
}
