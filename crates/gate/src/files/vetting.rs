//! Every way to give content to a name that is vetted by content.
//!
//! The invariant: the file at such a name holds only what the gate has read and accepted, and the
//! command has no other name for it and no descriptor that can write it. An open gets a draft, a
//! rename installs a copy, git's new files go through `checkout`, and all else is refused.

use super::content_rules::{read, rule_for, unchecked};
use super::drafts;
use super::state::Files;
use crate::descriptors::kind_of;
use crate::paths::{Entry, Object, Place};
use crate::reply::Outcome;
use crate::rules::Change;
use jail_spec::write_rules::Verdict;
use jail_sys::files::replace_at;
use rustix::fs::{AtFlags, FileType, Mode, OFlags, Stat, openat, readlinkat, unlinkat};
use rustix::io::Errno;
use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;

const PERMISSION_BITS: u32 = 0o777;

fn read_entry(files: &Files, entry: &Entry, place: &Place) -> Outcome<Vec<u8>> {
    files.drafts.release_leases();
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    read(&files.rules, &openat(&entry.dir, &entry.name, flags, Mode::empty())?.into(), place)
}

/// Whether a link at `place` that says `target` is one that needs no content checked.
pub fn is_safe_link(files: &Files, place: &Place, target: &[u8]) -> bool {
    let spec = files.rules.spec();
    rule_for(&files.rules, place)
        .is_some_and(|rule| spec.vetted[rule].allows_link(&place.path, target, &spec.anchors))
}

/// Creates the file if it is a vetted one, and returns a draft for the caller to write to.
pub fn create(
    files: &mut Files,
    entry: &Entry,
    place: &Place,
    flags: OFlags,
    mode: Mode,
) -> Outcome<Option<OwnedFd>> {
    let Some(rule) = rule_for(&files.rules, place) else { return Ok(None) };
    if entry.stat()?.is_some() {
        return Err(Errno::EXIST.into());
    }
    files.check_place(entry, place, Change::Create(FileType::RegularFile))?;
    drafts::check_room(files, place)?;
    let new = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let real = openat(&entry.dir, &entry.name, new, mode)?;
    // The summary names the file only once its draft has been accepted.
    files.note_quietly(place);
    files.undo.note_created(place);
    drafts::begin(files, entry, rule, real.into(), true, flags).map(Some)
}

/// Returns a draft, if the object is a vetted file.
pub fn open(files: &mut Files, object: &Object, flags: OFlags) -> Outcome<Option<OwnedFd>> {
    let Some((entry, place)) = object.named().filter(|_| object.kind().is_file()) else {
        return Ok(None);
    };
    let Some(rule) = rule_for(&files.rules, place) else { return Ok(None) };
    files.check_place(entry, place, Change::Write)?;
    drafts::check_room(files, place)?;
    files.drafts.release_leases();
    let own = OFlags::RDWR | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    files.note_quietly(place);
    files.undo.keep_object(object)?;
    let mut real = File::from(openat(&entry.dir, &entry.name, own, Mode::empty())?);
    if object.stat.st_nlink > 1 {
        // The file's other names may be under other rules.
        install(entry, &read(&files.rules, &real, place)?, &object.stat)?;
        files.note_quietly(place);
        real = openat(&entry.dir, &entry.name, own, Mode::empty())?.into();
    }
    drafts::begin(files, entry, rule, real, false, flags).map(Some)
}

/// Handles the rename of a file or link to a vetted name. Tells whether this was one.
pub fn rename(files: &mut Files, from: &Entry, to: &Entry, moved: &Stat) -> Outcome<bool> {
    let (Some(source), Some(target)) = (&from.place, &to.place) else { return Ok(false) };
    let kind = kind_of(moved);
    let Some(rule) = rule_for(&files.rules, target).filter(|_| !kind.is_dir()) else {
        return Ok(false);
    };
    if source.path == target.path {
        return Ok(true);
    }
    files.check_place(to, target, Change::Arrive(kind))?;
    let replaced = to.stat()?;
    if kind.is_symlink() {
        let text = readlinkat(&from.dir, &from.name, Vec::new())?;
        if !is_safe_link(files, target, text.as_bytes()) {
            return Err(unchecked(&files.rules, target));
        }
        let rename = || rustix::fs::renameat(&from.dir, &from.name, &to.dir, &to.name);
        files.undo.rename(from, to, replaced.as_ref(), rename)?;
        return Ok(true);
    }
    let old = match replaced {
        Some(stat) if kind_of(&stat).is_file() => read_entry(files, to, target)?,
        _ => Vec::new(),
    };
    let new = read_entry(files, from, target)?;
    files.content.vet(&files.rules, rule, target, &old, &new)?;
    files.content.remember(&files.rules, rule, target, &old);
    files.undo.protect_only_copy(from, "".as_ref(), target)?;
    files.undo.keep(to)?;
    files.undo.keep(from)?;
    install(to, &new, moved)?;
    unlinkat(&from.dir, &from.name, AtFlags::empty())?;
    files.note_change(source);
    files.note_change(target);
    Ok(true)
}

/// Tools that hard-link files answer `EXDEV` by copying, which is vetted.
pub fn check_hard_link(files: &Files, object: &Object, target: &Place) -> Outcome<()> {
    let is_only_vetted = |place: &Place| {
        rule_for(&files.rules, place).is_some()
            && !matches!(files.rules.verdict(place), Verdict::Protected(_))
    };
    if is_only_vetted(target) || object.named().is_some_and(|(_, place)| is_only_vetted(place)) {
        return Err(Errno::XDEV.into());
    }
    Ok(())
}

/// Puts `text` in a new file, to which no descriptor or link inside the jail leads.
fn install(entry: &Entry, text: &[u8], like: &Stat) -> Outcome<()> {
    let mode = like.st_mode & PERMISSION_BITS;
    Ok(replace_at(&entry.dir, &entry.name, mode, |file| file.write_all(text))?)
}
