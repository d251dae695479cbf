//! Why a config can't be read, or can't be installed.

use crate::Explain;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// The line at fault, counted from 1.
    pub line: usize,
}

impl fmt::Display for ParseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {} isn't git config", self.line)
    }
}

impl std::error::Error for ParseError {}

impl Explain for ParseError {
    fn remedy(&self) -> Option<String> {
        Some("mend it, as git needs that too".into())
    }
}

/// Each `key` is in the printable form of [`Entry::name`](super::Entry::name).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum VetError {
    Parse(ParseError),
    AmbiguousLine,
    WorkTreeSetTwice,
    ChangesRemote,
    RedirectsPushes { key: String },
    NotInert { key: String },
}

impl fmt::Display for VetError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            VetError::Parse(error) => error.fmt(f),
            VetError::AmbiguousLine => {
                f.write_str("it has a line that git and other tools could read differently")
            }
            VetError::WorkTreeSetTwice => f.write_str("it sets core.worktree twice"),
            VetError::ChangesRemote => {
                f.write_str("it would repoint or remove a remote that was there before the run")
            }
            VetError::RedirectsPushes { key } => {
                write!(f, "{key} would send pushes to a new place, or isn't a plain address")
            }
            VetError::NotInert { key } => {
                write!(f, "{key} could make git run or trust something outside the jail")
            }
        }
    }
}

impl std::error::Error for VetError {}

impl Explain for VetError {
    fn remedy(&self) -> Option<String> {
        match self {
            VetError::Parse(error) => error.remedy(),
            _ => Some("make the change outside the jail".into()),
        }
    }
}
