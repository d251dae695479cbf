//! What the gate writes for undo, and `jail diff` and `jail undo` read.
//!
//! A run's folder holds `changes`, which is a header line and then one framed record for each path,
//! written before that path's first change. Only a `Lost` record overrides an earlier one. File
//! contents lie beside it as `N.kept`.

use crate::raw_path;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const CHANGES: &str = "changes";
pub const HEADER: &[u8] = b"jail undo 1\n";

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

#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    pub state: State,
}

pub fn kept_name(number: u64) -> String {
    format!("{number}.kept")
}
