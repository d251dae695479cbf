//! Versions of protected files: what git wants to write, and what a repository held at launch.
//!
//! Git treats a refused write as a broken disk. So the gate stages git's writes to protected files,
//! and the historian judges each by its content: a known version is installed, and any other is held.

use crate::raw_path;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;

/// The largest protected file that is compared, installed or held.
pub const MAX_CONTENT_BYTES: u64 = 8 << 20;

/// What a path holds, as far as git records it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Content {
    Absent,
    File { bytes: Vec<u8>, is_executable: bool },
    Link(Vec<u8>),
}

impl Content {
    /// The bytes of git's blob for it.
    pub fn bytes(&self) -> &[u8] {
        match self {
            Content::Absent => &[],
            Content::File { bytes, .. } | Content::Link(bytes) => bytes,
        }
    }

    pub fn kind(&self) -> Option<EntryKind> {
        match self {
            Content::Absent => None,
            Content::File { is_executable: false, .. } => Some(EntryKind::File),
            Content::File { is_executable: true, .. } => Some(EntryKind::Executable),
            Content::Link(_) => Some(EntryKind::Link),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum EntryKind {
    File,
    Executable,
    Link,
    Submodule,
    /// An entry of a tree, or of a sparse index, that stands for all that lies beneath it.
    Folder,
}

impl EntryKind {
    /// Git reads every mode that it doesn't know as a submodule's.
    pub fn of_mode(mode: u32) -> Self {
        match mode & 0o170000 {
            0o100000 if mode & 0o100 != 0 => EntryKind::Executable,
            0o100000 => EntryKind::File,
            0o120000 => EntryKind::Link,
            0o040000 => EntryKind::Folder,
            _ => EntryKind::Submodule,
        }
    }
}

/// The name of a git object, in lower-case hexadecimal.
pub type ObjectName = String;

/// One entry of a tree or an index. Its path starts at the top of the work tree.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version {
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    /// `None` stands for the file's removal.
    pub entry: Option<(EntryKind, ObjectName)>,
}

/// The refs and the index of a repository at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GitState {
    /// What the local branches, their upstreams and each `HEAD` point at, with one name for each.
    pub local_tips: BTreeMap<ObjectName, String>,
    /// The same for every other ref.
    pub other_tips: BTreeMap<ObjectName, String>,
    /// The index's entries at protected names.
    pub index: BTreeSet<Version>,
    /// Each index file's path, inode and time of change, in one line of text.
    pub index_stamps: BTreeSet<String>,
    /// Each replace ref's printable name, with the object that git shows in another's place.
    #[serde(default)]
    pub replacements: BTreeSet<(String, ObjectName)>,
}

/// From the gate, by way of the supervisor, to the historian.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StagedChange {
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    /// The nearest folder above it that has a `.git`. A run can make one.
    #[serde(with = "raw_path")]
    pub work_tree: PathBuf,
    pub content: Content,
}

/// The historian's answer to the gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Judgement {
    Known,
    Held(HoldReason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HoldReason {
    Unknown,
    Sealed,
    LinkToWritable,
    NoAnswer,
    /// It came from `jail ask --file`, and not from git.
    Proposed,
    /// It was written to a vetted file, and not by git.
    NamesCode,
}

impl fmt::Display for HoldReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            HoldReason::Unknown => "it isn't a version that you already had",
            HoldReason::Sealed => "no run may change this file, even to an earlier version",
            HoldReason::LinkToWritable => "it is a link to something that the run can write",
            HoldReason::Proposed => "the agent proposes it",
            HoldReason::NamesCode => "it names code that would run outside the jail",
            HoldReason::NoAnswer => "git's history couldn't be read",
        })
    }
}

/// What the gate did with a staged change.
#[derive(Debug, Serialize, Deserialize)]
pub enum Settled {
    /// The file held that content already, or is a vetted one that gains no code by it.
    Unchanged(#[serde(with = "raw_path")] PathBuf),
    Installed(#[serde(with = "raw_path")] PathBuf),
    Held(StagedChange, HoldReason),
}
