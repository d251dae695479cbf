//! Leads an agent's saved approvals into the private home, and leaves the protected file alone.

use super::state::Files;
use crate::paths::{Entry, Place};
use crate::reply::Outcome;
use jail_spec::text::printable;
use jail_spec::write_rules::{Area, DIVERTED_FOLDER, Verdict};
use jail_spec::{Event, Kind};
use jail_sys::files::{force_dir, read_regular};
use rustix::fs::{AtFlags, Mode, OFlags, openat, unlinkat};
use rustix::io::Errno;
use std::fs::File;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::time::UNIX_EPOCH;

const MAX_BYTES: u64 = 1 << 20;

fn is_diverted(files: &Files, place: &Place) -> bool {
    files.rules.spec().diverted.contains(&place.path)
        && matches!(files.rules.verdict(place), Verdict::Protected(_))
}

/// A new file that takes the whole new content of `place`, if that is diverted.
pub fn create(files: &Files, place: &Place) -> Outcome<Option<OwnedFd>> {
    if !is_diverted(files, place) {
        return Ok(None);
    }
    let home = files.resolver.roots.iter().find(|root| root.area == Area::Home);
    let folder = force_dir(&home.ok_or(Errno::ACCESS)?.fd, DIVERTED_FOLDER.as_ref())?;
    let name = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos().to_string();
    let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let file = openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?;
    let reason = "it is unchanged; its new approvals count in this project's jailed runs";
    files.rules.reporter.report(Event::allow(Kind::Run, printable(&place.path), reason));
    Ok(Some(file))
}

/// Tells whether the rename of a file has been dealt with.
pub fn rename(files: &mut Files, from: &Entry, target: &Place) -> Outcome<bool> {
    if !is_diverted(files, target) {
        return Ok(false);
    }
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let source = openat(&from.dir, &from.name, flags, Mode::empty())?;
    let errno = |error| Errno::from_io_error(&error).unwrap_or(Errno::FBIG);
    let content = read_regular(source.into(), MAX_BYTES).map_err(errno)?;
    let Some(copy) = create(files, target)? else { return Ok(false) };
    File::from(copy).write_all(&content).map_err(errno)?;
    files.undo.keep(from)?;
    unlinkat(&from.dir, &from.name, AtFlags::empty())?;
    Ok(true)
}
