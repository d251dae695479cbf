//! Vets a repository's config as it is saved, and installs the gate's own copy of it.

use super::{folder_of, is_named, is_worktree_slot};
use crate::resolve::{Entry, Object, Place, Standing};
use crate::rules::{Change, objection};
use crate::{FileId, Gate, Outcome, Stop, id_of};
use jail_spec::git_config::{Config, MAX_CONFIG_BYTES, Remotes, Vetter};
use jail_spec::text::printable;
use jail_spec::write_rules::Area;
use jail_spec::write_rules::Name;
use jail_spec::{Event, Kind};
use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, Stat, fchmod, fstat, openat, renameat, unlinkat,
};
use rustix::io::Errno;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// From `worktrees/NAME` to the repository that holds it.
pub const COMMON_DIR: &[u8] = b"../..\n";

/// The git folders that the gate has met: `None` for one made in this run, else its first remotes.
#[derive(Default)]
pub struct Repositories(HashMap<FileId, Option<Remotes>>);

impl Repositories {
    /// The inode may be used again.
    pub fn forget(&mut self, folder: FileId) {
        self.0.remove(&folder);
    }
}

fn read(dir: &OwnedFd, name: &Path) -> Outcome<Vec<u8>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = match openat(dir, name, flags, Mode::empty()) {
        Err(Errno::NOENT) => return Ok(Vec::new()),
        other => File::from(other?),
    };
    let mut text = Vec::new();
    if !file.metadata()?.is_file()
        || file.take(MAX_CONFIG_BYTES + 1).read_to_end(&mut text)? as u64 > MAX_CONFIG_BYTES
    {
        return Err(Errno::ACCESS.into());
    }
    Ok(text)
}

/// Puts `text` at `name` in a new file, to which no descriptor or link inside the jail leads.
pub fn replace(dir: &OwnedFd, name: &OsStr, text: &[u8], mode: u32) -> Outcome<()> {
    const TEMPORARY: &str = "config.jail.new";
    let _ = unlinkat(dir, TEMPORARY, AtFlags::empty());
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(openat(dir, TEMPORARY, flags, Mode::RUSR)?);
    let written = file.write_all(text).map_err(Stop::from).and_then(|()| {
        fchmod(&file, Mode::from_raw_mode(mode & 0o664 | 0o400))?;
        Ok(renameat(dir, TEMPORARY, dir, name)?)
    });
    written.inspect_err(|_| _ = unlinkat(dir, TEMPORARY, AtFlags::empty()))
}

impl Gate {
    /// Notes the project's remotes before anything can change them.
    pub(crate) fn note_launch_repositories(&mut self) {
        for path in self.settings.guard.git_dirs.clone() {
            // If this fails now, it is tried again, and refuses, when the config is changed.
            let _ = self.reopen_folder(&path).map(|(dir, _)| self.remember_remotes(&dir));
        }
    }

    pub(crate) fn note_new_folder(&mut self, entry: &Entry) {
        if let Some(stat) =
            entry.stat().ok().flatten().filter(|_| Name::new(&entry.name).as_str() == ".git")
        {
            self.repositories.0.insert(id_of(&stat), None);
        }
    }

    pub(super) fn is_new_repository(&self, dir: &OwnedFd) -> bool {
        fstat(dir).is_ok_and(|stat| matches!(self.repositories.0.get(&id_of(&stat)), Some(None)))
    }

    /// The remotes that the folder had when the gate first met it.
    pub(super) fn remember_remotes(&mut self, dir: &OwnedFd) -> Outcome<Remotes> {
        let id = id_of(&fstat(dir)?);
        if !self.repositories.0.contains_key(&id) {
            let mut config = Config::default();
            let is_worktree =
                rustix::fs::statat(dir, "commondir", AtFlags::SYMLINK_NOFOLLOW).is_ok();
            for name in [if is_worktree { "../../config" } else { "config" }, "config.worktree"] {
                let text = read(dir, name.as_ref()).or_else(|stop| match stop {
                    Stop::Errno(Errno::ACCESS) if name != "config" => Err(stop),
                    _ => Ok(Vec::new()),
                })?;
                config.entries.extend(Config::parse(&text).unwrap_or_default().entries);
            }
            let remotes = Remotes::of(&config, &self.settings.guard.inherited_remotes);
            self.repositories.0.insert(id, Some(remotes));
        }
        Ok(self.repositories.0[&id].clone().unwrap_or_default())
    }

    fn is_config(&self, entry: &Entry) -> bool {
        entry.place.as_ref().is_some_and(|place| {
            super::git_objection(
                &self.settings.guard,
                &self.settings.guard.roots[place.root],
                &place.path,
            ) == Some(super::CONFIG)
        })
    }

    /// The text to put in place of the config `name` in `dir`, if `text` is an acceptable successor.
    pub(crate) fn vet(
        &mut self,
        dir: &OwnedFd,
        old: &[u8],
        text: &[u8],
        place: &Place,
    ) -> Outcome<Vec<u8>> {
        let mut remotes = self.remember_remotes(dir)?;
        let old = Config::parse(old)
            .map_err(|_| self.refuse(place, objection("the present config can't be read")))?;
        if is_named(&place.path, "config.worktree") {
            remotes.expect_addresses_of(&old);
        }
        let is_submodule = place
            .path
            .ancestors()
            .any(|dir| is_named(dir, "modules") && dir.parent().is_some_and(super::is_git_dir));
        let vetter = Vetter {
            inert_keys: &self.settings.guard.inert_git_keys,
            remotes: &remotes,
            // Agents keep snapshots in git folders there, and name the work tree on each call.
            is_submodule: is_submodule || self.area(place.root) == Area::Home,
        };
        let text =
            vetter.vet(&old, text).map_err(|reason| self.refuse(place, objection(&reason)))?;
        let new = Config::parse(&text).unwrap_or_default();
        let is_added = |entry: &&jail_spec::git_config::Entry| {
            entry.is("remote.*.url") && !old.entries.contains(entry)
        };
        if let Some(entry) =
            new.entries.iter().find(is_added).filter(|_| !self.is_new_repository(dir))
        {
            let reason = format!("it gained {}", entry.name());
            self.report(Event::allow(Kind::File, printable(&place.path), reason));
        }
        Ok(text)
    }

    /// Handles the rename by which git saves a config. Tells whether this was one.
    pub(crate) fn install_config(
        &mut self,
        from: &Entry,
        to: &Entry,
        moved: &Stat,
    ) -> Outcome<bool> {
        let Some(place) = to.place.as_ref().filter(|_| self.is_config(to)) else {
            return Ok(false);
        };
        let mut install = || {
            self.check_name(place, Change::Arrive(FileType::RegularFile))?;
            let (old, text) =
                (read(&to.dir, to.name.as_ref())?, read(&from.dir, from.name.as_ref())?);
            let text = self.vet(&to.dir, &old, &text, place)?;
            self.keep(to)?;
            self.keep(from)?;
            replace(&to.dir, &to.name, &text, moved.st_mode)
        };
        let result = install();
        if result.is_ok() || from.name.as_bytes().ends_with(b".lock") {
            unlinkat(&from.dir, &from.name, AtFlags::empty())?;
        }
        result.map(|()| true)
    }

    pub(super) fn adopt_configs(
        &mut self,
        folder: &Entry,
        configs: &[PathBuf],
        blamed: &Place,
    ) -> Outcome<()> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let dir = openat(&folder.dir, &folder.name, flags, Mode::empty())?;
        let is_worktree = rustix::fs::statat(&dir, "commondir", AtFlags::SYMLINK_NOFOLLOW).is_ok();
        let id = id_of(&fstat(&dir)?);
        let was_known = self.repositories.0.contains_key(&id);
        let remotes = if is_worktree { self.worktree_remotes(&dir)? } else { None };
        self.repositories.0.entry(id).or_insert(remotes);
        let adopted = configs.iter().try_for_each(|name| {
            let place = Place { root: blamed.root, path: blamed.path.with_file_name(name) };
            let text = self.vet(&dir, b"", &read(&dir, name)?, &place)?;
            replace(&dir, name.as_os_str(), &text, 0o644)
        });
        adopted.inspect_err(|_| _ = (!was_known).then(|| self.repositories.forget(id)))
    }

    /// A new worktree is bound by the remotes of the repository that it belongs to.
    fn worktree_remotes(&mut self, dir: &OwnedFd) -> Outcome<Option<Remotes>> {
        let common = openat(dir, "../..", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
        self.remember_remotes(&common).map(Some)
    }

    /// Creates the two git files that are written in place and not by rename. The caller gets a
    /// stand-in to write to, so that only the gate's own text reaches the real file.
    pub(crate) fn create_git_file(
        &mut self,
        entry: &Entry,
        place: &Place,
        mode: Mode,
    ) -> Outcome<Option<OwnedFd>> {
        let (name, dir) = (Name::new(&entry.name), folder_of(place));
        let text = match name.as_str() {
            "commondir" if is_worktree_slot(dir) && self.area(place.root) != Area::Scratch => {
                COMMON_DIR
            }
            "config" if self.is_config(entry) && self.is_new_repository(&entry.dir) => b"",
            _ => return Ok(None),
        };
        if entry.stat()?.is_some() {
            return Err(Errno::EXIST.into());
        }
        self.require_exclusive()?;
        self.check_name(place, Change::Create(FileType::RegularFile))?;
        let stand_in = if text.is_empty() {
            self.stage(entry, place)?
        } else {
            self.refuse_links(&self.folder_entry(entry, place)?, place)?;
            crate::staged::stand_in()?
        };
        replace(&entry.dir, &entry.name, text, mode.bits() & !self.umask)?;
        self.created(place);
        Ok(Some(stand_in))
    }

    /// Installs what was written to a staged config, provided that the real one is still empty.
    pub(crate) fn fill_config(
        &mut self,
        entry: &Entry,
        previous: &[u8],
        text: &[u8],
    ) -> Outcome<()> {
        self.require_exclusive()?;
        let (Some(place), Some(stat)) = (&entry.place, entry.stat()?) else {
            return Err(Errno::NOENT.into());
        };
        if read(&entry.dir, entry.name.as_ref())? != previous {
            return Err(Errno::STALE.into());
        }
        let text = self.vet(&entry.dir, b"", text, place)?;
        replace(&entry.dir, &entry.name, &text, stat.st_mode)
    }

    /// `git init` flips the config's execute bit, to learn whether the filesystem keeps one.
    pub(crate) fn is_mode_probe(&self, object: &Object, mode: u32) -> bool {
        let Standing::Named(entry) = &object.standing else { return false };
        (mode ^ object.stat.st_mode) & 0o7677 == 0 && self.is_config(entry)
    }

    pub(crate) fn is_lock_for_config(&self, object: &Object, to: &Entry) -> bool {
        matches!(&object.standing, Standing::Named(from) if from.name == "config.lock")
            && self.is_config(to)
    }
}
