//! The undo store: what the gate writes, and `jail diff`, `jail undo` and `jail redo` read.
//!
//! A store is a folder. `changes` is a header line and then framed [`Record`]s, each written before
//! the change that it is about. File contents lie beside it as `N.kept`. `left` has the same form,
//! and says how the run left each path.

use crate::raw_path;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::PathBuf;

pub const CHANGES: &str = "changes";
pub const HEADER: &[u8] = b"jail undo 2\n";
/// Version 1 has no `left`, and each of its records is a path and a [`State`].
pub const HEADER_1: &[u8] = b"jail undo 1\n";
/// Starts the name of a link to a new file that couldn't be recorded. A link needs no disk block.
pub const MISSED: &str = "missed-";

pub type Digest = [u8; 32];

/// What was at a path before its first change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Absent,
    File {
        number: u64,
        size: u64,
        mode: u32,
        modified: (i64, i64),
    },
    Link(#[serde(with = "raw_path")] PathBuf),
    Folder {
        mode: u32,
    },
    /// It couldn't be kept, for this reason.
    Lost(String),
}

/// What a look at a path found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Found {
    Absent,
    File {
        size: u64,
        mode: u32,
        stamp: Stamp,
    },
    Link(#[serde(with = "raw_path")] PathBuf),
    Folder {
        mode: u32,
    },
    /// A FIFO, a socket or a device.
    Special,
    /// It lies in a folder that can't be searched.
    Closed,
    /// The look came too late: somebody had changed it again.
    Unknown,
}

/// A file whose stamp is the same still has the same content. The reverse doesn't hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: u64,
    pub modified: (i64, i64),
    pub changed: (i64, i64),
}

/// How a run left a path.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct After {
    pub found: Found,
    /// The digest of the file that was left.
    pub digest: Option<Digest>,
    /// The digest of the copy of the earlier file.
    pub kept_digest: Option<Digest>,
    /// The number of a copy of the file that was left. Only git's index has one.
    pub copy: Option<u64>,
    pub folder: Option<FolderId>,
}

/// Tells one folder from another, whatever their names. Inode numbers are reused, so the time of
/// birth counts too. Device numbers change at a restart, so they don't.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FolderId {
    pub inode: u64,
    pub born: Option<(i64, u32)>,
}

/// Where a repository's `HEAD` is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub branch: Option<OsString>,
    pub commit: Option<String>,
}

/// One move of a git ref. A value is an object id in hexadecimal, or `ref: NAME`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Move {
    pub name: OsString,
    pub from: Option<String>,
    pub to: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    pub fact: Fact,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Fact {
    /// The path is the top of a writable tree.
    Root(FolderId),
    Before(State),
    /// Which folder was at the path before.
    Folder(FolderId),
    After(After),
    /// The path is a git folder, and this was its `HEAD` before its refs or its index first changed.
    Head(Head),
    /// The path is a git folder, in which the run moved a ref.
    Ref(Move),
    /// The path is a git folder whose refs the run changed in a way that git never does.
    RefsAsFiles,
    /// The path is a git folder that undo made, removed or replaced as a whole.
    WholeRepository,
    /// How many files the run changed. It is the first record of `left`, and has no path.
    Count(u64),
    /// The path is a git folder in which a ref may be about to move. A move can only be recorded
    /// once it is made, so this shows that one is missing if the gate is killed in between.
    RefsOpened,
    /// The moves that one [`Fact::RefsOpened`] announced are on record.
    RefsClosed,
}

pub fn kept_name(number: u64) -> String {
    format!("{number}.kept")
}
