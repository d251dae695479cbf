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

use std::io;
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
