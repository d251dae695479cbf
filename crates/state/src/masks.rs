//! What earlier launches masked. A name stays on record even while the file is gone or revealed.

use crate::record::{self, Record, RecordError};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

pub(crate) const FILE: &str = "masks.json";

#[derive(Serialize, Deserialize)]
struct Masks {
    paths: Vec<Vec<u8>>,
}

impl Record for Masks {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = 64 << 20;
    const IF_DAMAGED: &'static str =
        "check that `git ls-files` shows no secret file, then delete it";
}

pub fn recall(project_state: &Path) -> Result<BTreeSet<PathBuf>, RecordError> {
    let Some(Masks { paths }) = record::load(&project_state.join(FILE))? else {
        return Ok(BTreeSet::new());
    };
    Ok(paths.into_iter().map(|path| OsString::from_vec(path).into()).collect())
}

/// Adds to the record.
pub fn remember(project_state: &Path, masks: &BTreeSet<PathBuf>) -> Result<(), RecordError> {
    if masks.is_empty() {
        return Ok(());
    }
    let known = recall(project_state)?;
    if masks.is_subset(&known) {
        return Ok(());
    }
    let paths = known.union(masks).map(|path| path.as_os_str().as_bytes().to_vec()).collect();
    Ok(record::save(project_state, FILE, &Masks { paths })?)
}
