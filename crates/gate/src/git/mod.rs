//! Keeps every git folder free of anything that git would run.
//!
//! The invariant: in a folder that git could take for a repository, the config has been vetted, the
//! hooks are samples, and nothing is a link. It is checked when such a file is changed, and when a
//! change would make a folder into a repository.

mod config;

pub use config::Repositories;

use crate::resolve::{Entry, Place};
use crate::rules::{Change, objection, search};
use crate::{Gate, Outcome};
use jail_spec::write_rules::{Area, WriteRules};
use jail_spec::write_rules::{Name, names};
use rustix::fs::{AtFlags, CWD, FileType, statat};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const HOOK: &str = "git would run it outside the jail";
const CONFIG: &str = "git would take config from it outside the jail; use `git config`";
const LINK: &str = "git would write or read through this link outside the jail";
const POINTER: &str = "it would lead git to another folder's config and hooks";
const WORK_TREE: &str = "a submodule finds its work tree from where its git folder lies";
const REMOTE: &str = "git would take it for a remote";
/// Folders in a repository that git takes programs or addresses from.
const GUARDED_FOLDERS: [(&str, &str); 3] =
    [("hooks", HOOK), ("remotes", REMOTE), ("branches", REMOTE)];
const GUARDED_NAMES: [&str; 7] =
    ["config", "config.worktree", "commondir", "head", "objects", "refs", ".git"];

/// Git and libgit2 test for link support with a link to `testing`, under a name that they never open.
pub fn is_link_probe(name: &OsStr, target: &[u8]) -> bool {
    let name = name.as_bytes();
    let is_git =
        name.len() == 7 && name.starts_with(b"t") && name.iter().all(u8::is_ascii_alphanumeric);
    target == b"testing" && (is_git || name.starts_with(b"_git2_"))
}

/// Whatever can't be looked at counts as being there.
fn has(dir: &Path, name: impl AsRef<Path>) -> bool {
    !matches!(
        statat(CWD, dir.join(name), AtFlags::SYMLINK_NOFOLLOW),
        Err(Errno::NOENT | Errno::NOTDIR)
    )
}

/// For skipping a check, where what can't be looked at must count as absent instead. The command
/// can close a folder, or move it too deep to be named.
fn surely_has(dir: &Path, names: &[&str]) -> bool {
    names.iter().all(|name| statat(CWD, dir.join(name), AtFlags::SYMLINK_NOFOLLOW).is_ok())
}

/// Whether the invariant is known to hold in `dir` already.
fn is_surely_repository(dir: &Path) -> bool {
    is_named(dir, ".git") || surely_has(dir, &["objects", "refs"])
}

fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|own| Name::new(own).as_str() == name)
}

/// Whether git would take config and hooks from `dir`.
fn is_repository(dir: &Path) -> bool {
    is_named(dir, ".git") || has(dir, "objects") && has(dir, "refs")
}

/// The same, or a linked worktree's own folder.
fn is_git_dir(dir: &Path) -> bool {
    is_repository(dir) || has(dir, "commondir") && has(dir, "HEAD")
}

/// The innermost git folder above `path`. A work tree that was there at launch may lie in a bare
/// repository, and is none of git's own business.
fn git_dir_above<'a>(guard: &WriteRules, path: &'a Path) -> Option<&'a Path> {
    let is_work_tree =
        |dir: &Path| guard.anchors.iter().any(|a| a == dir) && surely_has(dir, &[".git"]);
    let found = path.ancestors().skip(1).find(|dir| is_git_dir(dir) || is_work_tree(dir));
    found.filter(|dir| is_git_dir(dir))
}

fn is_worktree_slot(dir: &Path) -> bool {
    dir.parent().is_some_and(|parent| is_named(parent, "worktrees")) && !is_repository(dir)
}

fn is_sample(name: &OsStr) -> bool {
    name.as_bytes().ends_with(b".sample")
}

fn folder_of(place: &Place) -> &Path {
    place.path.parent().unwrap_or(&place.path)
}

impl Gate {
    /// A quick look at the names alone. If it says no, `check_git` has nothing to say.
    pub(crate) fn concerns_git(&self, place: &Place, change: Change) -> bool {
        let path = names(&place.path);
        let is_guarded =
            |name: &Name<'_>| GUARDED_FOLDERS.iter().any(|(folder, _)| name.as_str() == *folder);
        let in_work_trees = &self.settings.guard.in_work_trees;
        self.area(place.root) != Area::Scratch
            && (matches!(
                change,
                Change::Create(FileType::Symlink) | Change::Arrive(FileType::Symlink)
            ) || path.last().is_some_and(|name| GUARDED_NAMES.contains(&name.as_str()))
                || path.iter().any(is_guarded)
                || in_work_trees
                    .iter()
                    .filter_map(|p| p.iter().next())
                    .any(|first| path.contains(&Name::new(first))))
    }

    pub(crate) fn check_git(
        &mut self,
        entry: &Entry,
        place: &Place,
        change: Change,
    ) -> Outcome<()> {
        if !self.concerns_git(place, change) || self.settings.guard.is_lifted(&place.path) {
            return Ok(());
        }
        let reason = by_structure(&self.settings.guard, self.area(place.root), &place.path, change);
        match if reason.is_some() { reason } else { self.guarded_name(entry, place, change)? } {
            Some(reason) => Err(self.refuse(place, objection(reason))),
            None => Ok(()),
        }
    }

    fn guarded_name(
        &mut self,
        entry: &Entry,
        place: &Place,
        change: Change,
    ) -> Outcome<Option<&'static str>> {
        use Change::*;
        let (dir, name) = (folder_of(place), Name::new(&entry.name));
        let is_pinned = is_pinned(&self.settings.guard, dir);
        Ok(match (name.as_str(), change) {
            ("config" | "config.worktree" | "commondir", _) if by_name(&place.path).is_none() => {
                None
            }
            // Any tree may have folders of these names, and git makes nothing of a folder.
            ("config", Create(FileType::Directory))
                if !has(dir, "HEAD") && !is_named(dir, ".git") =>
            {
                None
            }
            ("config" | "config.worktree" | "commondir", Remove(_)) if !is_pinned => {
                self.remember_remotes(&entry.dir)?;
                None
            }
            ("config" | "config.worktree" | "commondir", Metadata)
                if self.is_new_repository(&entry.dir) =>
            {
                None
            }
            ("config" | "config.worktree" | "commondir", _) => by_name(&place.path),
            ("head", Leave(_) | Remove(_)) if is_pinned => Some(POINTER),
            ("head", Create(_) | Arrive(_)) if entry.stat()?.is_none() => {
                self.require_exclusive()?;
                if !is_surely_repository(dir)
                    && (has(dir, "commondir") || has(dir, "config.worktree"))
                {
                    self.adopt_worktree(entry, place)?;
                }
                None
            }
            ("objects" | "refs", Leave(_) | Remove(_)) if is_repository(dir) => {
                self.remember_remotes(&entry.dir)?;
                None
            }
            ("objects" | "refs", Create(_) | Arrive(_)) => {
                self.require_exclusive()?;
                if !is_surely_repository(dir)
                    && has(dir, if name.as_str() == "refs" { "objects" } else { "refs" })
                {
                    self.adopt(&self.folder_entry(entry, place)?, place)?;
                }
                None
            }
            (".git", Create(_) | Arrive(_))
                if !surely_has(dir, &[".git"]) && self.area(place.root) == Area::Work =>
            {
                self.require_exclusive()?;
                let is_planted = |program: &std::path::PathBuf| {
                    let is_link =
                        |path: &Path| !path.as_os_str().is_empty() && dir.join(path).is_symlink();
                    program.ancestors().any(is_link) || has(dir, program)
                };
                // At an anchor, these paths have been protected since the launch.
                let is_anchor = self.settings.guard.anchors.iter().any(|anchor| anchor == dir);
                (!is_anchor && self.settings.guard.in_work_trees.iter().any(is_planted))
                    .then_some("git's config names a program here that the run could have written")
            }
            _ => None,
        })
    }

    /// The folder that holds `entry`, as an entry.
    fn folder_entry(&self, entry: &Entry, place: &Place) -> Outcome<Entry> {
        let place = Some(Place { root: place.root, path: folder_of(place).to_owned() });
        Ok(Entry { dir: entry.dir.try_clone()?, name: ".".into(), trailing_slash: false, place })
    }

    /// Holds a folder that is being moved to `target` against the invariant.
    pub(crate) fn check_git_contents(
        &mut self,
        from: &Entry,
        to: &Entry,
        target: &Place,
    ) -> Outcome<()> {
        if self.area(target.root) == Area::Scratch || self.settings.guard.is_lifted(&target.path) {
            return Ok(());
        }
        let source = from.place.as_ref().map_or(Path::new("/"), |place| &place.path);
        let in_slot = target.path.parent().is_some_and(|parent| is_named(parent, "worktrees"));
        if surely_has(source, &["commondir", "HEAD"]) && !in_slot {
            return Err(self.refuse(target, objection(POINTER)));
        }
        let in_git = git_dir_above(&self.settings.guard, source)
            .and_then(|dir| source.strip_prefix(dir).ok());
        if in_git
            .is_some_and(|rest| names(rest).first().is_some_and(|name| name.as_str() == "modules"))
        {
            return Err(self.refuse(target, objection(WORK_TREE)));
        }
        if Name::new(&to.name).as_str() == ".git" && !is_surely_repository(source) {
            self.adopt(from, target)?;
        } else if git_dir_above(&self.settings.guard, &target.path).is_some() {
            self.refuse_links(from, target)?;
        }
        Ok(())
    }

    fn refuse_links(&self, folder: &Entry, blamed: &Place) -> Outcome<()> {
        search(folder, &mut |_, kind| {
            if kind.is_symlink() { Err(self.refuse(blamed, objection(LINK))) } else { Ok(true) }
        })
    }

    /// Lets `folder` become a repository, if it holds only what could have been made in one.
    fn adopt(&mut self, folder: &Entry, blamed: &Place) -> Outcome<()> {
        let mut configs = Vec::new();
        search(folder, &mut |relative, kind| {
            let path = names(relative);
            let guarded = GUARDED_FOLDERS.iter().find(|(name, _)| path[0].as_str() == *name);
            let reason = match (path[0].as_str(), path.len()) {
                _ if kind.is_symlink() => Some(LINK),
                ("commondir", 1) => Some(POINTER),
                ("config" | "config.worktree", 1) if !kind.is_dir() => {
                    configs.push(relative.to_owned());
                    None
                }
                (_, 1) if kind.is_dir() => None,
                ("hooks", 2) if kind.is_file() && is_sample(relative.as_os_str()) => None,
                _ => guarded.map(|(_, reason)| *reason),
            };
            let explain = |reason: &str| {
                let inner = jail_spec::text::printable(relative);
                objection(&format!("it would make a git folder that holds {inner}, and {reason}"))
            };
            reason.map_or(Ok(true), |reason| Err(self.refuse(blamed, explain(reason))))
        })?;
        self.adopt_configs(folder, &configs, blamed)
    }

    /// Lets a folder get a `HEAD`, which makes git read its `commondir` and `config.worktree`.
    fn adopt_worktree(&mut self, head: &Entry, place: &Place) -> Outcome<()> {
        let (dir, folder) = (folder_of(place), self.folder_entry(head, place)?);
        if has(dir, "commondir") {
            if !is_worktree_slot(dir) {
                return Err(self.refuse(place, objection(POINTER)));
            }
            self.refuse_links(&folder, place)?;
            config::replace(&head.dir, "commondir".as_ref(), config::COMMON_DIR, 0o644)?;
        }
        let configs = Vec::from_iter(has(dir, "config.worktree").then(|| "config.worktree".into()));
        self.adopt_configs(&folder, &configs, place)
    }
}

/// Git writes its own files by name, so a link among them would aim those writes anywhere.
fn link(guard: &WriteRules, target: &Path, change: Change) -> Option<&'static str> {
    let is_link =
        matches!(change, Change::Create(FileType::Symlink) | Change::Arrive(FileType::Symlink));
    (is_link && (is_named(target, ".git") || git_dir_above(guard, target).is_some()))
        .then_some(LINK)
}

fn guarded_folder(guard: &WriteRules, target: &Path, change: Change) -> Option<&'static str> {
    target.ancestors().enumerate().find_map(|(depth, path)| {
        let (name, reason) = GUARDED_FOLDERS.iter().find(|(name, _)| is_named(path, name))?;
        let repository = path.parent().filter(|dir| is_repository(dir))?;
        let is_allowed = match (depth, change) {
            (0, Change::Create(FileType::Directory)) => true,
            (0, Change::Remove(FileType::Directory) | Change::Metadata) => {
                !is_pinned(guard, repository)
            }
            (1, Change::Create(kind) | Change::Arrive(kind)) if !kind.is_file() => false,
            (1, _) => *name == "hooks" && is_sample(target.as_os_str()),
            _ => false,
        };
        (!is_allowed).then_some(*reason)
    })
}

/// A relative `core.hooksPath` holds in every work tree of the repository, new ones too.
fn work_tree_program(guard: &WriteRules, target: &Path, change: Change) -> Option<&'static str> {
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
    let mut programs = guard.in_work_trees.iter();
    let is_reached = programs.any(|program| (0..path.len()).any(|start| reaches(program, start)));
    is_reached.then_some(HOOK)
}

fn is_pinned(guard: &WriteRules, dir: &Path) -> bool {
    guard.git_dirs.iter().any(|pinned| pinned == dir)
}

/// The objections that need nothing but the names, and the git folders that lie among them.
fn by_structure(
    guard: &WriteRules,
    area: Area,
    target: &Path,
    change: Change,
) -> Option<&'static str> {
    let in_work_tree = || work_tree_program(guard, target, change).filter(|_| area == Area::Work);
    guarded_folder(guard, target, change)
        .or_else(in_work_tree)
        .or_else(|| link(guard, target, change))
}

/// The objection to writing a file whose name means something in a git folder.
fn by_name(target: &Path) -> Option<&'static str> {
    let dir = target.parent()?;
    let has_head = || is_repository(dir) || has(dir, "HEAD");
    match Name::new(target.file_name()?).as_str() {
        "config" => is_repository(dir).then_some(CONFIG),
        "config.worktree" => has_head().then_some(CONFIG),
        "commondir" => has_head().then_some(POINTER),
        _ => None,
    }
}

/// Why the gate would refuse, for git's sake, to open `path` for writing.
pub fn git_objection(
    guard: &WriteRules,
    root: &jail_spec::write_rules::Root,
    path: &Path,
) -> Option<&'static str> {
    let reason = by_structure(guard, root.area, path, Change::Write).or_else(|| by_name(path));
    reason.filter(|_| root.area != Area::Scratch && !guard.is_lifted(path))
}
