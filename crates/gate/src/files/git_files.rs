//! The git files that only the gate writes: a config, and a worktree's `commondir`.
//!
//! Git saves a config by a rename, but `cp -r` and `tar` write a new repository's in place. Such a
//! writer gets a staged file, which the gate vets and installs before each later call. Git opens
//! `/dev/null` for writing as it starts, so it never reads too early.

use super::staged::{Staged, memory_file};
use super::state::Files;
use crate::git::{self, COMMON_DIR, is_config};
use crate::paths::{Entry, Object, Place};
use crate::reply::{Outcome, Stop};
use crate::rules::Change;
use jail_spec::git_config::MAX_CONFIG_BYTES;
use jail_spec::text::printable;
use jail_spec::write_rules::{Area, Name};
use jail_spec::{Event, Kind};
use rustix::fs::{AtFlags, FileType, Mode, Stat, unlinkat};
use rustix::io::Errno;
use std::os::fd::OwnedFd;
use std::sync::Arc;

/// The gate reads each staged file before every call, so only this many may be open at once.
const MAX_STAGED: usize = 16;
/// Every bit of a mode but the owner's right to execute.
const UNPROBED_BITS: u32 = 0o7777 & !libc::S_IXUSR;

/// Creates the file if it is one of the two, and returns a stand-in for the caller to write to.
pub fn create(
    files: &mut Files,
    entry: &Entry,
    place: &Place,
    mode: Mode,
) -> Outcome<Option<OwnedFd>> {
    let name = Name::new(&entry.name);
    let is_common_dir = name.as_str() == "commondir"
        && git::is_worktree_slot(place.folder())
        && files.rules.area(place) != Area::Scratch;
    let is_new_config = name.as_str() == "config"
        && is_config(&files.rules, place)
        && files.git.repositories.is_new(&entry.dir);
    // `git worktree add` copies this file from the worktree that it is run in.
    let is_copied_config = name.as_str() == "config.worktree"
        && git::is_worktree_slot(place.folder())
        && is_config(&files.rules, place);
    if !is_common_dir && !is_new_config && !is_copied_config {
        return Ok(None);
    }
    if entry.stat()?.is_some() {
        return Err(Errno::EXIST.into());
    }
    files.lock.require_exclusive()?;
    files.rules.check_name(place, Change::Create(FileType::RegularFile))?;
    let mode = mode.bits() & !files.umask;
    let stand_in = if is_common_dir {
        git::refuse_links(&files.rules, &entry.parent()?, place)?;
        let ignored = memory_file()?;
        git::replace(&entry.dir, &entry.name, COMMON_DIR, mode)?;
        ignored
    } else {
        stage_config(files, entry, place, mode)?
    };
    files.note_created(place);
    Ok(Some(stand_in))
}

fn stage_config(files: &mut Files, entry: &Entry, place: &Place, mode: u32) -> Outcome<OwnedFd> {
    if files.staged.len() >= MAX_STAGED {
        let reason = format!("{MAX_STAGED} other new git configs are still open; close one first");
        files.rules.reporter.report(Event::deny(Kind::File, printable(&place.path), reason));
        return Err(Errno::NFILE.into());
    }
    let (staged, writer) = Staged::new(&files.resolver.own_fds, entry, place)?;
    git::replace(&entry.dir, &entry.name, b"", mode)?;
    files.staged.push(staged);
    Ok(writer)
}

/// Installs what has been written to each staged config, and lets go of those that are closed.
pub fn install_staged(files: &mut Files) {
    for mut staged in std::mem::take(&mut files.staged) {
        if staged.is_closed() {
            release(files, staged);
            continue;
        }
        match install(files, &mut staged) {
            Ok(()) => files.staged.push(staged),
            Err(stop) => {
                report_not_installed(files, &staged, stop);
                // The config has been reported as lost. The seal only tells the writer too.
                let _ = staged.seal();
            }
        }
    }
}

/// Lets go of every staged config, at the end of the run.
pub fn finish_staged(files: &mut Files) {
    for staged in std::mem::take(&mut files.staged) {
        release(files, staged);
    }
}

/// The seal comes before the last read, so that no write can succeed unseen.
fn release(files: &mut Files, mut staged: Staged) {
    let sealed = staged.seal().map_err(Stop::from);
    if let Err(stop) = install(files, &mut staged).and(sealed) {
        report_not_installed(files, &staged, stop);
    }
}

fn report_not_installed(files: &Files, staged: &Staged, stop: Stop) {
    if !matches!(stop, Stop::Refused) {
        let reason = format!("what was written to it can't be installed: {}", stop.errno());
        files.rules.reporter.report(Event::deny(Kind::File, printable(&staged.place.path), reason));
    }
}

fn install(files: &mut Files, staged: &mut Staged) -> Outcome<()> {
    let text = staged
        .read(MAX_CONFIG_BYTES)
        .map_err(|error| files.rules.refuse_with(&staged.place.path, error, None))?;
    if text == staged.seen {
        return Ok(());
    }
    let Staged { entry, place, installed, .. } = &*staged;
    let vetted = Arc::clone(&files.lock).with_lock(|| {
        files.lock.require_exclusive()?;
        let stat = entry.stat()?.ok_or(Errno::NOENT)?;
        if git::read(&entry.dir, entry.name.as_ref())? != *installed {
            // Something else has saved the config since, and its version stays.
            return Err(Errno::STALE.into());
        }
        let vetted = files.git.repositories.vet(&files.rules, &entry.dir, b"", &text, place)?;
        git::replace(&entry.dir, &entry.name, &vetted, stat.st_mode)?;
        Ok(vetted)
    })?;
    staged.seen = text;
    staged.installed = vetted;
    Ok(())
}

/// Handles the rename by which git saves a config. Tells whether this was one.
pub fn install_config(files: &mut Files, from: &Entry, to: &Entry, moved: &Stat) -> Outcome<bool> {
    let Some(place) = to.place.as_ref().filter(|place| is_config(&files.rules, place)) else {
        return Ok(false);
    };
    let result = replace_config(files, from, to, place, moved.st_mode);
    // Git leaves its lock behind when the rename fails, and that would block every later change.
    let mut lock = place.path.clone().into_os_string();
    lock.push(".lock");
    if result.is_ok() || from.place.as_ref().is_some_and(|source| source.path.as_os_str() == lock) {
        files.undo.keep(from)?;
        unlinkat(&from.dir, &from.name, AtFlags::empty())?;
    }
    result.map(|()| true)
}

fn replace_config(
    files: &mut Files,
    from: &Entry,
    to: &Entry,
    place: &Place,
    mode: u32,
) -> Outcome<()> {
    files.rules.check_name(place, Change::Arrive(FileType::RegularFile))?;
    let old = git::read(&to.dir, to.name.as_ref())?;
    let new = git::read(&from.dir, from.name.as_ref())?;
    let vetted = files.git.repositories.vet(&files.rules, &to.dir, &old, &new, place)?;
    files.undo.keep(to)?;
    files.undo.keep(from)?;
    git::replace(&to.dir, &to.name, &vetted, mode)
}

/// `git init` flips the config's execute bit, to learn whether the filesystem keeps one.
pub fn is_mode_probe(files: &Files, object: &Object, mode: u32) -> bool {
    (mode ^ object.stat.st_mode) & UNPROBED_BITS == 0
        && object.named().is_some_and(|(_, place)| is_config(&files.rules, place))
}

pub fn is_lock_for_config(files: &Files, object: &Object, to: &Entry) -> bool {
    object.named().is_some_and(|(from, _)| from.name == "config.lock")
        && to.place.as_ref().is_some_and(|place| is_config(&files.rules, place))
}
