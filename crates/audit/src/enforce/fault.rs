//! What can be wrong with a file that the enforcement depends on.

use super::store;
use crate::error::ContentError;
use crate::inspect;
use jail_spec::text::printable;
use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const OTHERS_READ: u32 = 0o004;
pub const OTHERS_READ_AND_RUN: u32 = 0o005;

pub enum Fault {
    Missing,
    /// Somebody other than root could change this file or folder on the way to it.
    NotRootOnly(PathBuf),
    Changed,
    Unreadable,
    Invalid(ContentError),
    /// This key undoes one of our entries, or ours undoes it.
    Contradicts(String),
    /// A shell's file lacks the line that leads to the shims.
    Unhooked,
    ServerManaged,
    /// An earlier release wrote this record, and with it fewer files.
    Outdated,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fault::Missing => f.write_str("is missing"),
            Fault::NotRootOnly(step) => write!(f, "isn't root's alone: see {}", printable(step)),
            Fault::Changed => f.write_str("has been changed"),
            Fault::Unreadable => f.write_str("is closed to some users"),
            Fault::Invalid(problem) => write!(f, "can't be used: {problem}"),
            Fault::Contradicts(key) => write!(f, "contradicts the enforcement with `{key}`"),
            Fault::Unhooked => f.write_str("doesn't lead its shell to the shims"),
            Fault::ServerManaged => f.write_str(
                "holds server-managed settings, which win over the managed file; \
                 set `managedSourcesBehavior` to \"merge\" on the server, and start Claude Code again",
            ),
            Fault::Outdated => {
                f.write_str("is from an earlier release, which left some agents' switches open")
            }
        }
    }
}

/// Requires that only root can change it, and that others have the rights in `needed_mode`.
pub fn of_access(path: &Path, needed_mode: u32) -> Option<Fault> {
    let Ok(metadata) = path.metadata() else { return Some(Fault::Missing) };
    if let Some(step) = store::changeable_by_others(path) {
        return Some(Fault::NotRootOnly(step));
    }
    // An agent takes a file in a folder that it can't enter for an absent one.
    let is_closed = |folder: &Path| folder.metadata().is_ok_and(|it| it.mode() & 0o001 == 0);
    let mut folders = path.ancestors().skip(1).filter(|folder| folder.parent().is_some());
    if metadata.mode() & needed_mode != needed_mode || folders.any(is_closed) {
        return Some(Fault::Unreadable);
    }
    None
}

/// The same, and then whatever `examine` finds in its text.
pub fn of_file(
    path: &Path,
    needed_mode: u32,
    examine: impl FnOnce(&str) -> Option<Fault>,
) -> Option<Fault> {
    of_access(path, needed_mode).or_else(|| match inspect::read_start(path) {
        Ok(text) => examine(&text),
        Err(_) if path.is_file() => Some(Fault::Unreadable),
        Err(_) => Some(Fault::Invalid(ContentError::NotASmallFile)),
    })
}
