//! Has a staged change judged, and then installs or holds it.
//!
//! Nothing here may be called under the lock between runs, because a judgement can take seconds.

use super::stage::only_vetted_by;
use crate::files::content_rules::Removed;
use crate::files::pending::{Pending, PendingChange};
use crate::files::state::Files;
use crate::files::vetting::is_safe_link;
use crate::paths::{Caller, Entry, Lookup, Place};
use crate::reply::{Outcome, Reply};
use crate::rules::Change;
use jail_spec::text::printable;
use jail_spec::versions::{Content, Judgement, MAX_CONTENT_BYTES, Settled, StagedChange};
use jail_spec::{Event, Kind};
use jail_sys::content;
use rustix::fs::{AtFlags, FileType, Timespec, Timestamps, UTIME_OMIT, utimensat};
use rustix::io::Errno;
use rustix::time::{ClockId, clock_gettime};
use std::sync::Arc;

/// Git compares the content of any file that is as young as its index, to the second.
const RACY_SECONDS: i64 = 2;

/// Git gets a staged file as this descriptor. A filter can test a number, so the gate hears when git
/// is done with that one file, and other files' `fstat` and `close` stay in the kernel.
pub const STAGED_FD: i32 = 1021;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StagedCall {
    Stat,
    Close,
}

/// Settles each change that is complete. It runs before the caller has its answer.
pub fn after_call(files: &mut Files) {
    if files.checkout.pending.is_empty() {
        return;
    }
    let is_locked = files.checkout.holds_an_index_lock();
    settle_where(files, |pending| match &pending.change {
        PendingChange::Removal => !is_locked,
        PendingChange::Link(_) => true,
        PendingChange::File { memory, .. } => memory.is_closed(),
    });
}

/// A folder can't be removed, or made in a file's place, until the removals there have happened.
pub fn before_folder_change(files: &mut Files, caller: &Caller, lookup: &Lookup) {
    if files.checkout.pending.is_empty() {
        return;
    }
    // If the path can't be resolved, the call itself is about to fail.
    let Ok(Entry { place: Some(folder), .. }) = files.resolver.entry(caller, lookup) else {
        return;
    };
    settle_where(files, |pending| {
        matches!(pending.change, PendingChange::Removal)
            && pending.place.path.starts_with(&folder.path)
    });
}

/// Git has written all of a staged file, and now asks for its status or closes it.
///
/// Git keeps that status in its index, and would take the real file for an edited one if it had
/// another inode. When `fstat` fails, git looks at the path instead.
pub fn on_staged_descriptor(files: &mut Files, caller: &Caller, call: StagedCall) -> Outcome {
    let is_callers = |pending: &Pending| matches!(pending.change, PendingChange::File { writer, .. } if writer == caller.process);
    let path = files.checkout.pending.values().find(|pending| is_callers(pending));
    let Some(path) = path.map(|pending| pending.place.path.clone()) else {
        return Ok(Reply::Kernel);
    };
    settle_where(files, is_callers);
    if call == StagedCall::Stat && path.symlink_metadata().is_ok() {
        return Err(Errno::STALE.into());
    }
    Ok(Reply::Kernel)
}

/// Settles all that is left, at the end of the run.
pub fn finish(files: &mut Files) {
    settle_where(files, |_| true);
    // During the run git has taken each held file for up to date, so that it could carry on and
    // commit no revert. A new time makes it look again, and show the user the difference.
    let now = clock_gettime(ClockId::Realtime);
    for place in files.checkout.held.values() {
        if let Ok(entry) = entry_at(files, place) {
            set_modified(&entry, now);
        }
    }
}

fn settle_where(files: &mut Files, is_due: impl Fn(&Pending) -> bool) {
    let pending = files.checkout.pending.iter();
    let due: Vec<_> = pending.filter(|(_, it)| is_due(it)).map(|(path, _)| path.clone()).collect();
    for path in due {
        let Some(pending) = files.checkout.pending.remove(&path) else { continue };
        if let Err(stop) = settle(files, &pending) {
            let reason = match stop.errno() {
                Errno::FBIG => format!("it is protected, and over {} MiB", MAX_CONTENT_BYTES >> 20),
                errno => format!("git's change to it can't be made: {errno}"),
            };
            let reason = format!("{reason}; it may now differ from the commit");
            files.rules.reporter.report(Event::deny(Kind::File, printable(&path), reason));
        }
    }
}

fn settle(files: &mut Files, pending: &Pending) -> Outcome<()> {
    let Pending { place, work_tree, umask, change } = pending;
    let content = match change {
        PendingChange::Removal => Content::Absent,
        PendingChange::Link(target) => Content::Link(target.clone()),
        PendingChange::File { memory, is_executable, .. } => {
            // The gate judges and installs its own copy. The seal only tells a late writer so.
            memory.seal()?;
            let bytes = memory.read(MAX_CONTENT_BYTES).map_err(|_| Errno::FBIG)?;
            Content::File { bytes, is_executable: *is_executable }
        }
    };
    files.checkout.held.remove(&place.path);
    let reporter = Arc::clone(&files.rules.reporter);
    if content::read(&place.path).is_ok_and(|current| current == content) {
        return Ok(reporter.settled(Settled::Unchanged(place.path.clone()))?);
    }
    let removed = files.content.take_removed(place);
    if passes_vetting(files, place, &content) {
        install(files, place, &content, *umask)?;
        files.note_change(place);
        return Ok(reporter.settled(Settled::Unchanged(place.path.clone()))?);
    }
    let change = StagedChange { path: place.path.clone(), work_tree: work_tree.clone(), content };
    let settled = match reporter.ask_historian(&change)? {
        Judgement::Known => {
            install(files, place, &change.content, *umask)?;
            Settled::Installed(change.path)
        }
        Judgement::Held(reason) => {
            if let Some(removed) = removed {
                put_back(files, place, &removed)?;
            }
            hold(files, place);
            Settled::Held(change, reason)
        }
    };
    Ok(reporter.settled(settled)?)
}

fn passes_vetting(files: &Files, place: &Place, content: &Content) -> bool {
    let Some(rule) = only_vetted_by(&files.rules, place) else { return false };
    match content {
        Content::Absent => false,
        Content::Link(target) => is_safe_link(files, place, target),
        // Git has removed the earlier version, and `files.content` remembers its code.
        Content::File { bytes, .. } => {
            place.path.symlink_metadata().is_err()
                && files.content.added_code(&files.rules, rule, place, b"", bytes).is_none()
        }
    }
}

fn install(files: &mut Files, place: &Place, content: &Content, umask: u32) -> Outcome<()> {
    Arc::clone(&files.lock).with_lock(|| {
        files.lock.require_exclusive()?;
        let entry = entry_at(files, place)?;
        if only_vetted_by(&files.rules, place).is_some() {
            let is_link = matches!(content, Content::Link(_));
            let kind = if is_link { FileType::Symlink } else { FileType::RegularFile };
            files.check_place(&entry, place, Change::Create(kind))?;
        }
        files.undo.keep(&entry)?;
        content::install_at(&entry.dir, &entry.name, content, umask)?;
        files.note_quietly(place);
        Ok(())
    })
}

/// Unlike a protected file, a vetted one is really removed before git writes its next version.
fn put_back(files: &mut Files, place: &Place, removed: &Removed) -> Outcome<()> {
    Arc::clone(&files.lock).with_lock(|| {
        files.lock.require_exclusive()?;
        let entry = entry_at(files, place)?;
        if entry.stat()?.is_none() {
            removed.put_back(&entry)?;
            files.note_quietly(place);
        }
        Ok(())
    })
}

fn hold(files: &mut Files, place: &Place) {
    files.checkout.held.insert(place.path.clone(), place.clone());
    let mut earlier = clock_gettime(ClockId::Realtime);
    earlier.tv_sec -= RACY_SECONDS;
    if let Ok(entry) = entry_at(files, place)
        && let Ok(Some(stat)) = entry.stat()
        && stat.st_mtime > earlier.tv_sec
    {
        set_modified(&entry, earlier);
    }
}

/// If this fails, git only sees the difference sooner or later than it might have.
fn set_modified(entry: &Entry, time: Timespec) {
    let last_access = Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT };
    let times = Timestamps { last_access, last_modification: time };
    let _ = utimensat(&entry.dir, &entry.name, &times, AtFlags::SYMLINK_NOFOLLOW);
}

/// Finds the place afresh, since its folder may have been moved while the change was judged.
fn entry_at(files: &Files, place: &Place) -> Result<Entry, Errno> {
    let (dir, _) = files.resolver.roots.open_folder(place.folder()).ok_or(Errno::NOENT)?;
    let name = place.path.file_name().ok_or(Errno::INVAL)?.to_owned();
    Ok(Entry { dir, name, trailing_slash: false, place: Some(place.clone()) })
}
