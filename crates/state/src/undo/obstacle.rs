//! What an undo or a redo did, and why it left what it left.

use jail_spec::text::printable;
use std::io;
use std::path::PathBuf;

/// Why something stays as it is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("it was edited after the run")]
    Edited,
    #[error("{}", printable(.0))]
    NotKept(String),
    #[error("its copy in the undo store is damaged")]
    Damaged,
    #[error("{} is gone, or is another folder now", printable(.0))]
    OtherFolder(PathBuf),
    #[error("it goes with {}, which has changed since or can't be put back", printable(.0))]
    GoesWith(PathBuf),
    #[error("it may be all that is left of {}, which can't be put back", printable(.0))]
    OnlyCopy(PathBuf),
    #[error("it holds files that undo doesn't cover")]
    NotEmpty,
    #[error("it can't be kept for redo: {0}; free some space and try again")]
    CannotKeep(String),
    #[error("it was moved by somebody else, and their commits would drop off it")]
    Moved,
    #[error("it has been checked out since")]
    CheckedOut,
    #[error("the objects that it needs are no longer in the repository")]
    MissingObjects,
    #[error("{0}")]
    Failed(String),
}

impl From<io::Error> for Obstacle {
    fn from(error: io::Error) -> Self {
        Obstacle::Failed(printable(error.to_string()))
    }
}

impl From<rustix::io::Errno> for Obstacle {
    fn from(errno: rustix::io::Errno) -> Self {
        io::Error::from(errno).into()
    }
}

#[derive(Debug, Default)]
pub struct Restored {
    pub done: usize,
    /// What was left as it is, and why. A ref is named by its path in the git folder.
    pub left: Vec<(PathBuf, Obstacle)>,
}

pub(super) fn cannot_keep(error: &io::Error) -> Obstacle {
    Obstacle::CannotKeep(error.to_string())
}
