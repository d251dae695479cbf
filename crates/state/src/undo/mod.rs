//! Shows what a run changed, takes it back, and takes back that.
//!
//! The gate writes a run's store, in the format of [`jail_spec::undo`], and [`seal`] adds how the run
//! left each path. Undo is a change like any other: it writes a store of its own, and redo is the
//! same code applied to that one.
//!
//! | Module | Job |
//! | --- | --- |
//! | `journal`, `seal`, `history` | Read a store, complete it, and write undo's own |
//! | `look` | See what is at a path now, following no link |
//! | `item`, `changes`, `groups`, `patch` | Compare a store with the files, and say what has to stay |
//! | `restore`, `steps` | Put files back |
//! | `git` | Refs and the index, which are values and not files |

mod changes;
mod databases;
mod error;
mod git;
mod groups;
mod history;
mod item;
mod journal;
mod look;
mod names;
mod obstacle;
mod patch;
mod progress;
mod put;
mod restore;
mod seal;
mod steps;

pub use changes::Changes;
pub use error::UndoError;
pub use git::{Commits, IndexChange, RefChange, Repository};
pub use history::{Undone, lock};
pub use item::{Change, Purpose};
pub use jail_spec::undo::{Found, State};
pub(crate) use journal::has_changes;
pub use obstacle::{Obstacle, Restored};
pub use progress::Progress;
pub use restore::{redo, sweep, undo};
pub use seal::seal;

use journal::Journal;
use std::io;
use std::path::{Path, PathBuf};

/// How many files the run changed, apart from folders and git's own. For a run whose end wasn't
/// recorded, it counts those that the run set out to change.
pub fn count_changes(run: &Path) -> io::Result<usize> {
    match journal::stored_count(run) {
        Some(count) => Ok(count),
        None => Ok(seal::count(&Journal::read(run)?)),
    }
}

/// The paths that the run left other than it found them, as they were spelled during the run.
pub fn changed_paths(run: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = Journal::read(run)?.entries.into_iter();
    Ok(entries.filter(|(_, entry)| entry.is_changed()).map(|(path, _)| path).collect())
}
