//! Files that are vetted by content. The command never holds one open for writing.
//!
//! A writer gets a draft: a file with no name, which the gate vets and copies to the real one. A
//! lease on the real file makes a reader wait for that, so `echo x >.env; cat .env` reads `x`.

use super::content_rules::{self, MAX_VETTED_BYTES};
use super::open_drafts::Draft;
use super::staged::memory_file;
use super::state::Files;
use crate::descriptors::id_of;
use crate::paths::{Entry, Place};
use crate::reply::{Outcome, Stop};
use jail_spec::text::printable;
use jail_spec::versions::{Content, HoldReason, MAX_CONTENT_BYTES, Settled, StagedChange};
use jail_spec::write_rules::Area;
use jail_spec::{Event, Kind};
use jail_sys::files::{read_regular, temporary_name};
use jail_sys::lease;
use rustix::fs::{
    AtFlags, FlockOperation, Mode, OFlags, Timespec, Timestamps, fchmod, flock, fstat, futimens,
    linkat, openat, renameat, unlinkat,
};
use rustix::io::Errno;
use rustix::path::DecInt;
use std::fs::File;
use std::io::{self, Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::Arc;
use std::time::Instant;

/// The gate looks at each draft before every call, so only this many may be open at once.
const MAX_DRAFTS: usize = 64;
/// Whether another draft can be opened. This comes before the real file is created.
pub fn check_room(files: &Files, place: &Place) -> Outcome<()> {
    if files.drafts.open.len() < MAX_DRAFTS {
        return Ok(());
    }
    let reason = format!("{MAX_DRAFTS} other vetted files are still open; close one first");
    files.rules.reporter.report(Event::deny(Kind::File, printable(&place.path), reason));
    Err(Errno::NFILE.into())
}

/// Starts a draft of `real`, and returns the descriptor for a writer who gave these flags.
pub fn begin(
    files: &mut Files,
    entry: &Entry,
    rule: usize,
    real: File,
    is_new: bool,
    flags: OFlags,
) -> Outcome<OwnedFd> {
    let place = entry.place.clone().ok_or(Errno::ACCESS)?;
    let own_fds = Arc::clone(&files.resolver.own_fds);
    let writers_flags = flags & (OFlags::ACCMODE | OFlags::APPEND | OFlags::TRUNC);
    let id = id_of(&fstat(&real)?);
    let is_same = |draft: &&Draft| fstat(&draft.real).is_ok_and(|stat| id_of(&stat) == id);
    if let Some(Draft { draft, .. }) = files.drafts.open.iter().find(is_same) {
        return Ok(for_writer(own_fds.reopen(draft, writers_flags | OFlags::CLOEXEC)?)?);
    }
    let text = if is_new { Vec::new() } else { content_rules::read(&files.rules, &real, &place)? };
    let unnamed = OFlags::RDWR | OFlags::TMPFILE | OFlags::CLOEXEC;
    let draft = openat(&entry.dir, ".", unnamed, Mode::empty()).or_else(|_| memory_file())?;
    let mut draft = File::from(draft);
    fchmod(&draft, Mode::RUSR | Mode::WUSR)?;
    draft.write_all(&text)?;
    let writer = for_writer(own_fds.reopen(&draft, writers_flags | OFlags::CLOEXEC)?)?;
    let mode = mode_of(&real)?;
    fchmod(&draft, Mode::from_raw_mode(mode))?;
    if !flags.contains(OFlags::TRUNC) {
        copy_times(&real, &draft)?;
    }
    // With no lease the content is vetted all the same, and a reader may be a moment too early.
    let _ = lease::take(&real);
    let entry = Entry { name: entry.name.clone(), place: Some(place.clone()), ..entry.parent()? };
    files.content.remember(&files.rules, rule, &place, &text);
    files.drafts.open.push(Draft {
        removed: files.content.take_removed(&place),
        entry,
        place,
        rule,
        real,
        draft,
        original: (!is_new).then(|| text.clone()),
        installed: text,
        mode,
        opened: Instant::now(),
        is_refused: false,
    });
    Ok(writer)
}

/// The kernel drops this lock when the last copy of the writer's descriptor is closed.
fn for_writer(fd: OwnedFd) -> Result<OwnedFd, Errno> {
    flock(&fd, FlockOperation::NonBlockingLockShared)?;
    Ok(fd)
}

/// Installs the drafts that are closed or that a reader waits for. At the end, that is all of them.
pub fn settle(files: &mut Files, is_end: bool) {
    for mut draft in std::mem::take(&mut files.drafts.open) {
        let is_closed =
            is_end || flock(&draft.draft, FlockOperation::NonBlockingLockExclusive).is_ok();
        if !is_closed && lease::is_undisturbed(&draft.real) {
            files.drafts.open.push(draft);
            continue;
        }
        if let Err(stop) = install(files, &mut draft, is_closed) {
            give_up(files, &mut draft, stop);
        }
        if is_closed
            && draft.is_refused
            && let Err(stop) = hold(files, &draft)
        {
            report_failure(files, &draft, "kept", stop);
        }
        if !is_closed {
            lease::release(&draft.real);
            // This fails while the reader has the file open, and is tried again next time.
            let _ = lease::take(&draft.real);
            files.drafts.open.push(draft);
        }
    }
}

fn install(files: &mut Files, draft: &mut Draft, is_closed: bool) -> Outcome<()> {
    if draft.is_refused {
        return Ok(());
    }
    // The lease proves that nothing can write to the draft any more, so it comes before the read.
    let is_adoptable = is_closed
        && draft.original.is_none()
        && lease::take(&draft.draft).is_ok()
        && draft.draft.metadata()?.nlink() == 0;
    let mut copy = draft.draft.try_clone()?;
    copy.rewind()?;
    let text = read_regular(copy, MAX_VETTED_BYTES)
        .map_err(|error| files.rules.refuse(&draft.place, error))?;
    // A writer that has only just emptied the file may yet be refused.
    if text != draft.installed && (is_closed || !text.is_empty()) {
        let original = draft.original.as_deref().unwrap_or_default();
        files.content.vet(&files.rules, draft.rule, &draft.place, original, &text)?;
        overwrite(&draft.real, &text)?;
        draft.installed = text;
    }
    if is_closed {
        files.note_change(&draft.place);
        // Only a file's owner may set its times. Anybody else's has the time of the write.
        let _ = copy_times(&draft.draft, &draft.real);
        // The writer may have changed the mode by its descriptor, or by the file's name.
        match mode_of(&draft.draft)? {
            mode if mode != draft.mode => fchmod(&draft.real, Mode::from_raw_mode(mode))?,
            _ => fchmod(&draft.draft, Mode::from_raw_mode(mode_of(&draft.real)?))?,
        }
        if is_adoptable {
            // If this fails, the real file has the same content already.
            if adopt(files, draft).is_ok() {
                files.note_quietly(&draft.place);
            }
        }
    }
    Ok(())
}

/// Puts a new file's draft itself in place, since git notes the inode that it wrote to and takes any
/// other for a local change.
fn adopt(files: &mut Files, draft: &Draft) -> Outcome<()> {
    let Entry { dir, name, .. } = &draft.entry;
    files.drafts.adopted.insert(id_of(&fstat(&draft.draft)?));
    files.lock.with_lock(|| {
        files.lock.require_exclusive()?;
        if !is_in_place(draft)? {
            return Err(Errno::STALE.into());
        }
        let (own_fds, temporary) = (&*files.resolver.own_fds, temporary_name()?);
        linkat(own_fds, DecInt::from_fd(&draft.draft), dir, &temporary, AtFlags::SYMLINK_FOLLOW)?;
        if let Err(errno) = renameat(dir, &temporary, dir, name) {
            unlinkat(dir, &temporary, AtFlags::empty())?;
            return Err(errno.into());
        }
        Ok(())
    })
}

fn is_in_place(draft: &Draft) -> Result<bool, Errno> {
    let id = id_of(&fstat(&draft.real)?);
    Ok(draft.entry.stat()?.is_some_and(|stat| id_of(&stat) == id))
}

/// Leaves the real file as the writer found it.
fn give_up(files: &mut Files, draft: &mut Draft, stop: Stop) {
    draft.is_refused = true;
    let restore = || -> Outcome<()> {
        match &draft.original {
            Some(original) if *original != draft.installed => overwrite(&draft.real, original)?,
            None if is_in_place(draft)? => match &draft.removed {
                Some(removed) => removed.put_back(&draft.entry)?,
                None => unlinkat(&draft.entry.dir, &draft.entry.name, AtFlags::empty())?,
            },
            _ => {}
        }
        Ok(())
    };
    for stop in [Some(stop), restore().err()].into_iter().flatten() {
        report_failure(files, draft, "installed", stop);
    }
    files.note_quietly(&draft.place);
}

/// Keeps what was refused for `jail review`. The writes have succeeded, so the writer may have
/// removed its only other copy, as `mv` does.
fn hold(files: &Files, draft: &Draft) -> Outcome<()> {
    if files.rules.area(&draft.place) != Area::Work {
        return Ok(());
    }
    let mut copy = draft.draft.try_clone()?;
    copy.rewind()?;
    let is_executable = mode_of(&copy)? & libc::S_IXUSR != 0;
    let bytes = read_regular(copy, MAX_CONTENT_BYTES).map_err(|_| Errno::FBIG)?;
    let change = StagedChange {
        path: draft.place.path.clone(),
        work_tree: draft.place.folder().to_owned(),
        content: Content::File { bytes, is_executable },
    };
    Ok(files.rules.reporter.settled(Settled::Held(change, HoldReason::NamesCode))?)
}

/// A refusal has been reported already, with its own reason.
fn report_failure(files: &Files, draft: &Draft, step: &str, stop: Stop) {
    if !matches!(stop, Stop::Refused) {
        let reason = format!("what was written to it can't be {step}: {}", stop.errno());
        files.rules.reporter.report(Event::deny(Kind::File, printable(&draft.place.path), reason));
    }
}

/// The file is emptied first, so that no reader sees new text run on into old.
fn overwrite(file: &File, text: &[u8]) -> io::Result<()> {
    file.set_len(0)?;
    file.write_all_at(text, 0)
}

fn mode_of(file: &File) -> io::Result<u32> {
    Ok(file.metadata()?.mode() & 0o777)
}

fn copy_times(from: &File, to: &File) -> io::Result<()> {
    let metadata = from.metadata()?;
    let times = Timestamps {
        last_access: Timespec { tv_sec: metadata.atime(), tv_nsec: metadata.atime_nsec() },
        last_modification: Timespec { tv_sec: metadata.mtime(), tv_nsec: metadata.mtime_nsec() },
    };
    Ok(futimens(to, &times)?)
}
