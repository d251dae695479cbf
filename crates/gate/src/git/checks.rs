//! Holds each change against the invariant.

use super::allowlist;
use super::config::{self, Repositories};
use super::layout::{
    git_dir_above, has, is_named, is_pinned, is_repository, is_sample, is_surely_repository,
    is_worktree_slot, surely_has,
};
use super::refusal::GitRefusal;
use super::structure::{GUARDED_FOLDERS, by_name, by_structure, is_concerned};
use super::{masks, worktrees};
use crate::lock::RunLock;
use crate::paths::{Entry, Place, Roots, search};
use crate::reply::Outcome;
use crate::rules::{Change, Rules};
use jail_spec::text::printable;
use jail_spec::write_rules::{Area, Name, names};
use rustix::fs::FileType;
use std::path::Path;
use std::sync::Arc;

pub struct Git {
    pub repositories: Repositories,
    lock: Arc<RunLock>,
}

impl Git {
    pub fn new(rules: &Rules, roots: &Roots, lock: Arc<RunLock>) -> Self {
        let mut git = Git { repositories: Repositories::default(), lock };
        git.note_remotes(rules, roots);
        git
    }

    /// Notes the remotes of the user's repositories before anything can change them.
    pub fn note_remotes(&mut self, rules: &Rules, roots: &Roots) {
        for path in &rules.spec().git_dirs {
            if let Some((dir, _)) = roots.open_folder(path) {
                // If this fails now, it is tried again, and refuses, when the config is changed.
                let _ = self.repositories.remember(rules, &dir);
            }
        }
    }

    pub fn check(
        &mut self,
        rules: &Rules,
        entry: &Entry,
        place: &Place,
        change: Change,
    ) -> Outcome<()> {
        masks::check(rules, place, change)?;
        worktrees::check(rules, &self.repositories, place, change)?;
        if !is_concerned(rules, place, change) || rules.spec().is_lifted(&place.path) {
            return Ok(());
        }
        let mut reason = by_structure(rules.spec(), rules.area(place), &place.path, change);
        if reason.is_none() {
            reason = self.guarded_name(rules, entry, place, change)?;
        }
        match reason {
            Some(reason @ GitRefusal::Config) => Err(rules.refuse_with(&place.path, reason, None)),
            Some(reason) => Err(rules.refuse(place, reason)),
            None => Ok(()),
        }
    }

    fn guarded_name(
        &mut self,
        rules: &Rules,
        entry: &Entry,
        place: &Place,
        change: Change,
    ) -> Outcome<Option<GitRefusal>> {
        use Change::*;
        let (dir, name) = (place.folder(), Name::new(&entry.name));
        let is_pinned = is_pinned(rules.spec(), dir);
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
                self.repositories.remember(rules, &entry.dir)?;
                None
            }
            ("config" | "config.worktree" | "commondir", Metadata)
                if self.repositories.is_new(&entry.dir) =>
            {
                None
            }
            ("config" | "config.worktree" | "commondir", _) => by_name(&place.path),
            ("head", Leave(_) | Remove(_)) if is_pinned => Some(GitRefusal::Pointer),
            ("head", Create(_) | Arrive(_)) if entry.stat()?.is_none() => {
                self.lock.require_exclusive()?;
                if !is_surely_repository(dir)
                    && (has(dir, "commondir") || has(dir, "config.worktree"))
                {
                    self.adopt_worktree(rules, entry, place)?;
                }
                None
            }
            ("objects" | "refs", Leave(_) | Remove(_)) if is_repository(dir) => {
                self.repositories.remember(rules, &entry.dir)?;
                None
            }
            ("objects" | "refs", Create(_) | Arrive(_)) => {
                self.lock.require_exclusive()?;
                if !is_surely_repository(dir)
                    && has(dir, if name.as_str() == "refs" { "objects" } else { "refs" })
                {
                    allowlist::check_new_git_dir(rules, &entry.parent()?, place)?;
                    self.adopt(rules, &entry.parent()?, place)?;
                }
                None
            }
            (".git", Create(_) | Arrive(_))
                if !surely_has(dir, &[".git"]) && rules.area(place) == Area::Work =>
            {
                self.lock.require_exclusive()?;
                let is_planted = |program: &std::path::PathBuf| {
                    let is_link =
                        |path: &Path| !path.as_os_str().is_empty() && dir.join(path).is_symlink();
                    program.ancestors().any(is_link) || has(dir, program)
                };
                // At an anchor, these paths have been protected since the launch.
                let is_anchor = rules.spec().anchors.iter().any(|anchor| anchor == dir);
                (!is_anchor && rules.spec().in_work_trees.iter().any(is_planted))
                    .then_some(GitRefusal::PlantedProgram)
            }
            _ => None,
        })
    }

    /// Holds a folder that is being moved to `target` against the invariant.
    pub fn check_moved_folder(
        &mut self,
        rules: &Rules,
        from: &Entry,
        to: &Entry,
        target: &Place,
    ) -> Outcome<()> {
        if rules.area(target) == Area::Scratch || rules.spec().is_lifted(&target.path) {
            return Ok(());
        }
        let source = from.place.as_ref().map_or(Path::new("/"), |place| &place.path);
        let in_slot = worktrees::may_hold_slot(&target.path);
        // A closed folder could be opened again in its new place, so it counts as holding both.
        if has(source, "commondir") && has(source, "HEAD") && !in_slot {
            return Err(rules.refuse(target, GitRefusal::Pointer));
        }
        let in_git =
            git_dir_above(rules.spec(), source).and_then(|dir| source.strip_prefix(dir).ok());
        if in_git
            .is_some_and(|rest| names(rest).first().is_some_and(|name| name.as_str() == "modules"))
        {
            return Err(rules.refuse(target, GitRefusal::WorkTree));
        }
        allowlist::check_contents(rules, from, target)?;
        if Name::new(&to.name).as_str() == ".git" && !is_surely_repository(source) {
            self.adopt(rules, from, target)?;
        } else if git_dir_above(rules.spec(), &target.path).is_some() {
            refuse_links(rules, from, target)?;
        }
        Ok(())
    }

    /// Lets `folder` become a repository, if it holds only what could have been made in one.
    fn adopt(&mut self, rules: &Rules, folder: &Entry, blamed: &Place) -> Outcome<()> {
        let mut configs = Vec::new();
        search(folder, &mut |relative, kind| {
            let path = names(relative);
            let guarded = GUARDED_FOLDERS.iter().find(|(name, _)| path[0].as_str() == *name);
            let reason = match (path[0].as_str(), path.len()) {
                _ if kind.is_symlink() => Some(GitRefusal::Link),
                ("commondir", 1) => Some(GitRefusal::Pointer),
                ("config" | "config.worktree", 1) if !kind.is_dir() => {
                    configs.push(relative.to_owned());
                    None
                }
                (_, 1) if kind.is_dir() => None,
                ("hooks", 2) if kind.is_file() && is_sample(relative.as_os_str()) => None,
                _ => guarded.map(|(_, reason)| *reason),
            };
            let Some(reason) = reason else { return Ok(true) };
            let inner = printable(relative);
            Err(rules.refuse(
                blamed,
                format!("it would make a git folder that holds {inner}, and {reason}"),
            ))
        })?;
        self.repositories.adopt_configs(rules, folder, &configs, blamed)
    }

    /// Lets a folder get a `HEAD`, which makes git read its `commondir` and `config.worktree`.
    fn adopt_worktree(&mut self, rules: &Rules, head: &Entry, place: &Place) -> Outcome<()> {
        let (dir, folder) = (place.folder(), head.parent()?);
        if has(dir, "commondir") {
            if !is_worktree_slot(dir) {
                return Err(rules.refuse(place, GitRefusal::Pointer));
            }
            refuse_links(rules, &folder, place)?;
            config::replace(
                &head.dir,
                "commondir".as_ref(),
                config::COMMON_DIR,
                config::DEFAULT_MODE,
            )?;
        }
        let mut configs = Vec::new();
        if has(dir, "config.worktree") {
            configs.push("config.worktree".into());
        }
        self.repositories.adopt_configs(rules, &folder, &configs, place)
    }
}

/// Refuses a folder that holds a link at any depth.
pub fn refuse_links(rules: &Rules, folder: &Entry, blamed: &Place) -> Outcome<()> {
    search(folder, &mut |_, kind| {
        if kind.is_symlink() { Err(rules.refuse(blamed, GitRefusal::Link)) } else { Ok(true) }
    })
}
