//! Why a config can't be installed.

use super::key::GitKey;
use super::parse::{Entry, ParseError};
use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum VetError {
    Parse(ParseError),
    AmbiguousLine,
    WorkTreeSetTwice,
    ChangesRemote(GitKey),
    RedirectsPushes(GitKey),
    FetchesUnasked(GitKey),
    NotInert(GitKey),
}

impl VetError {
    /// The objection to changing `entry`.
    pub(super) fn about(entry: &Entry) -> VetError {
        let key = GitKey::of(entry);
        if entry.is_push_target() || entry.is_address() {
            VetError::RedirectsPushes(key)
        } else if ["promisor", "partialclone", "partialclonefilter"].contains(&&*entry.key) {
            VetError::FetchesUnasked(key)
        } else {
            VetError::NotInert(key)
        }
    }

    /// The key whose grant would lift this refusal.
    pub fn key(&self) -> Option<&GitKey> {
        match self {
            VetError::Parse(_) | VetError::AmbiguousLine | VetError::WorkTreeSetTwice => None,
            VetError::ChangesRemote(key)
            | VetError::RedirectsPushes(key)
            | VetError::FetchesUnasked(key)
            | VetError::NotInert(key) => Some(key),
        }
    }
}

impl fmt::Display for VetError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            VetError::Parse(error) => error.fmt(f),
            VetError::AmbiguousLine => {
                f.write_str("it has a line that git and other tools could read differently")
            }
            VetError::WorkTreeSetTwice => f.write_str("it sets core.worktree twice"),
            VetError::ChangesRemote(_) => {
                f.write_str("it would repoint or remove a remote that was there before the run")
            }
            VetError::RedirectsPushes(key) => {
                write!(f, "{key} would send pushes to a new place, or isn't a plain address")
            }
            VetError::FetchesUnasked(key) => {
                write!(f, "{key} would make any git command outside fetch from a new place")
            }
            VetError::NotInert(key) => {
                write!(f, "{key} could make git run or trust something outside the jail")
            }
        }
    }
}

impl std::error::Error for VetError {}
