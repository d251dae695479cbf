//! The earlier state of each file that a run changed.
//!
//! A run's folder holds `changes`, which is a header line and then one framed record for each path,
//! written before that path's first change. Only a `Lost` record overrides an earlier one.
//! File contents lie beside it as `N.kept`. The file `end`
//! is made when the run is over: whatever changed after that is the user's work.

mod restore;
mod review;

pub use jail_spec::undo::State;
use jail_spec::undo::{CHANGES, HEADER, Record, kept_name};
pub use restore::{Restored, restore};
pub use review::{Change, Changes, Current};

use rustix::fs::{Mode, OFlags, openat};
use rustix::time::{ClockId, clock_gettime};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

const END: &str = "end";

fn after_header(changes: &[u8]) -> io::Result<&[u8]> {
    changes
        .strip_prefix(HEADER)
        .ok_or_else(|| io::Error::other("it is damaged, or from a newer jail"))
}

/// The copy of what the file at `path` held before the run changed it, if one was kept.
pub fn earlier_copy(run: &Path, path: &Path) -> Option<PathBuf> {
    let bytes = std::fs::read(run.join(CHANGES)).ok()?;
    let mut rest = after_header(&bytes).ok()?;
    match std::iter::from_fn(|| jail_sys::frames::take::<Record>(&mut rest))
        .find(|record| record.path == path)?
        .state
    {
        State::File { number, .. } => Some(run.join(kept_name(number))),
        _ => None,
    }
}

pub(crate) fn has_changes(run: &Path) -> bool {
    run.join(CHANGES).exists()
}

/// Marks the moment after which nothing from the run can have changed a file. The first mark stands.
pub fn mark_end(run: impl AsFd) -> io::Result<()> {
    if rustix::fs::statat(&run, CHANGES, rustix::fs::AtFlags::empty()).is_err() {
        return Ok(());
    }
    let end = match openat(
        &run,
        END,
        OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC,
        Mode::RUSR,
    ) {
        Err(rustix::io::Errno::EXIST) => return Ok(()),
        other => other?,
    };
    let now = clock_gettime(ClockId::Realtime);
    rustix::fs::futimens(
        &end,
        &rustix::fs::Timestamps { last_access: now, last_modification: now },
    )?;
    // File times come from a coarse clock. Once it has ticked, any later edit is plainly later.
    for _ in (0..100).take_while(|_| clock_gettime(ClockId::RealtimeCoarse) <= now) {
        std::thread::sleep(std::time::Duration::from_micros(500));
    }
    Ok(())
}
