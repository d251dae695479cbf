//! Vets a repository's config against what the repository was when the gate first met it.

use super::branches;
use super::layout::{is_git_dir, is_named, is_worktree_slot};
use super::refusal::GitRefusal;
use crate::descriptors::{FOLDER, FileId, HANDLE, id_of, kind_of};
use crate::paths::{Entry, Place};
use crate::reply::{Outcome, Stop};
use crate::rules::Rules;
use jail_spec::git_config::{self, Config, MAX_CONFIG_BYTES, Remotes, Vetter};
use jail_spec::text::printable;
use jail_spec::write_rules::{Area, Name};
use jail_spec::{Event, Kind, Remedy};
use jail_sys::files::{read_regular, replace_at};
use rustix::fs::{AtFlags, Mode, OFlags, fstat, openat, statat};
use rustix::io::Errno;
use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::io::{ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

/// From `worktrees/NAME` to the repository that holds it.
pub const COMMON_DIR: &[u8] = b"../..\n";
pub const DEFAULT_MODE: u32 = 0o644;
/// A config is never executable, and never writable by everyone.
const WIDEST_MODE: u32 = 0o664;

/// What a git folder was when the gate first met it.
#[derive(Clone)]
pub enum Origin {
    MadeInRun,
    Existing(Remotes),
    /// Its remotes are unknown, so no config can be shown to keep them. It can still be deleted.
    Unreadable,
}

#[derive(Default)]
pub struct Repositories {
    origins: HashMap<FileId, Origin>,
    new_slots: HashSet<FileId>,
}

impl Repositories {
    /// The inode may be used again.
    pub fn forget(&mut self, folder: FileId) {
        self.origins.remove(&folder);
        self.new_slots.remove(&folder);
    }

    pub fn note_new_folder(&mut self, entry: &Entry) {
        let is_git = Name::new(&entry.name).as_str() == ".git";
        let is_slot =
            entry.place.as_ref().is_some_and(|place| is_named(place.folder(), "worktrees"));
        if !is_git && !is_slot {
            return;
        }
        // A folder that can't be examined counts as older than the run, which allows less.
        let Ok(Some(stat)) = entry.stat() else { return };
        if is_git {
            self.origins.insert(id_of(&stat), Origin::MadeInRun);
        } else {
            self.new_slots.insert(id_of(&stat));
        }
    }

    /// Whether this `worktrees/NAME` was made during the run.
    pub(super) fn is_new_slot(&self, slot: FileId) -> bool {
        self.new_slots.contains(&slot)
    }

    pub fn is_new(&self, dir: &OwnedFd) -> bool {
        fstat(dir)
            .is_ok_and(|stat| matches!(self.origins.get(&id_of(&stat)), Some(Origin::MadeInRun)))
    }

    /// Reads the folder's remotes, unless the gate has met it before.
    pub(super) fn remember(&mut self, rules: &Rules, dir: &OwnedFd) -> Outcome<Origin> {
        let id = id_of(&fstat(dir)?);
        if let Some(origin) = self.origins.get(&id) {
            return Ok(origin.clone());
        }
        let origin = read_origin(rules, dir)?;
        self.origins.insert(id, origin.clone());
        Ok(origin)
    }

    /// The text to put in place of a config in `dir`, if `text` is an acceptable successor to `old`.
    pub fn vet(
        &mut self,
        rules: &Rules,
        dir: &OwnedFd,
        old: &[u8],
        text: &[u8],
        place: &Place,
    ) -> Outcome<Vec<u8>> {
        let unreadable = || rules.refuse_with(&place.path, GitRefusal::UnreadableConfig, None);
        let mut remotes = match self.remember(rules, dir)? {
            Origin::MadeInRun => Remotes::default(),
            Origin::Existing(remotes) => remotes,
            Origin::Unreadable => return Err(unreadable()),
        };
        let old = Config::parse(old).map_err(|_| unreadable())?;
        if is_named(&place.path, "config.worktree") {
            remotes.expect_addresses_of(&old);
        }
        let is_submodule = place
            .path
            .ancestors()
            .any(|dir| is_named(dir, "modules") && dir.parent().is_some_and(is_git_dir));
        let (is_new, is_slot) = (self.is_new(dir), is_worktree_slot(place.folder()));
        let is_copy = is_slot && is_worktree(dir) && old.entries.is_empty();
        let copied = if is_copy { copied_entries(dir) } else { Vec::new() };
        let vetter = Vetter {
            // Agents keep snapshots in git folders in the home, and name the work tree on each call.
            drops_work_tree: is_submodule || is_copy || rules.area(place) == Area::Home,
            is_new,
            // A `.git` file in the project can lead the host's git to the private home, so the same
            // rules hold there. Only a run makes a repository there, so it has no hooks path of its own.
            may_be_bare: rules.spec().may_be_bare(is_new || rules.area(place) != Area::Work),
            git_dir: Some(place.folder()),
            copied: &copied,
            ..Vetter::new(&rules.spec().git, &remotes)
        };
        let text = vetter.vet(&old, text).map_err(|error| {
            rules.refuse_with(&place.path, &error, error.key().cloned().map(Remedy::GitKey))
        })?;
        let new = Config::parse(&text).map_err(|_| unreadable())?;
        for entry in vetter.notable(&old, &new) {
            let reason = format!("it gained {}", entry.name());
            rules.reporter.report(Event::allow(Kind::File, printable(&place.path), reason));
        }
        Ok(text)
    }

    /// Vets the configs in a folder that is about to become a git folder, and puts the gate's own
    /// copies in their place.
    pub(super) fn adopt_configs(
        &mut self,
        rules: &Rules,
        folder: &Entry,
        configs: &[PathBuf],
        blamed: &Place,
    ) -> Outcome<()> {
        let dir = openat(&folder.dir, &folder.name, FOLDER | OFlags::NOFOLLOW, Mode::empty())?;
        let id = id_of(&fstat(&dir)?);
        let was_known = self.origins.contains_key(&id);
        let mut origin = Origin::MadeInRun;
        if is_worktree(&dir) {
            // A new worktree is bound by the remotes of the repository that it belongs to.
            origin = match self.remember(rules, &openat(&dir, "../..", HANDLE, Mode::empty())?)? {
                Origin::MadeInRun => Origin::Existing(Remotes::default()),
                other => other,
            };
        }
        self.origins.entry(id).or_insert(origin);
        let adopted = self.rewrite(rules, &dir, configs, blamed);
        if adopted.is_err() && !was_known {
            self.forget(id);
        }
        adopted
    }

    fn rewrite(
        &mut self,
        rules: &Rules,
        dir: &OwnedFd,
        configs: &[PathBuf],
        blamed: &Place,
    ) -> Outcome<()> {
        for name in configs {
            // A folder that is being renamed to `.git` is blamed itself, and otherwise a name in it.
            let is_whole = is_named(&blamed.path, ".git");
            let path = if is_whole { &blamed.path } else { blamed.folder() }.join(name);
            let place = Place { root: blamed.root, path };
            let text = self.vet(rules, dir, b"", &read(dir, name)?, &place)?;
            replace(dir, name.as_os_str(), &text, DEFAULT_MODE)?;
        }
        Ok(())
    }
}

fn is_worktree(dir: &OwnedFd) -> bool {
    statat(dir, "commondir", AtFlags::SYMLINK_NOFOLLOW).is_ok()
}

fn read_origin(rules: &Rules, dir: &OwnedFd) -> Outcome<Origin> {
    let main = if is_worktree(dir) { "../../config" } else { "config" };
    let mut whole = Config::default();
    for name in [main, "config.worktree"] {
        let is_folder = || {
            statat(dir, name, AtFlags::SYMLINK_NOFOLLOW).is_ok_and(|stat| kind_of(&stat).is_dir())
        };
        let text = match read(dir, name.as_ref()) {
            Ok(text) => text,
            Err(stop @ Stop::Errno(Errno::ACCESS)) if name != "config" => return Err(stop),
            // Git takes no settings from a folder.
            Err(_) if is_folder() => continue,
            Err(_) => return Ok(Origin::Unreadable),
        };
        let Ok(config) = Config::parse(&text) else { return Ok(Origin::Unreadable) };
        whole.entries.extend(config.entries);
    }
    let remotes = Remotes::of(&whole, &rules.spec().inherited_remotes);
    let common_dir = if is_worktree(dir) { "../.." } else { "." };
    Ok(Origin::Existing(remotes.with_branches(branches::list(dir, common_dir.as_ref()))))
}

/// The main worktree's own settings, less those that would mean something else in another folder.
fn copied_entries(slot: &OwnedFd) -> Vec<git_config::Entry> {
    // A file that can't be read vouches for no entry.
    let text = read(slot, "../../config.worktree".as_ref()).unwrap_or_default();
    let mut entries = Config::parse(&text).unwrap_or_default().entries;
    entries.retain(|entry| !entry.section.starts_with("include") && !entry.is("core.bare"));
    entries
}

/// The text of a config. A missing one is empty, as it is to git.
pub fn read(dir: &OwnedFd, name: &Path) -> Outcome<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = match openat(dir, name, flags, Mode::empty()) {
        Err(Errno::NOENT) => return Ok(Vec::new()),
        other => other?,
    };
    read_regular(file.into(), MAX_CONFIG_BYTES).map_err(|error| match error.kind() {
        ErrorKind::InvalidInput | ErrorKind::FileTooLarge => Errno::ACCESS.into(),
        _ => error.into(),
    })
}

/// Puts `text` at `name` in a new file, to which no descriptor or link inside the jail leads.
pub fn replace(dir: &OwnedFd, name: &OsStr, text: &[u8], mode: u32) -> Outcome<()> {
    Ok(replace_at(dir, name, mode & WIDEST_MODE | libc::S_IRUSR, |file| file.write_all(text))?)
}
