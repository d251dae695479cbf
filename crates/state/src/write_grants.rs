//! The trees beside the project that its runs could ever write. A link in one may be a run's work.

use crate::digest::sha256_hex;
use crate::record::{self, Record, RecordError};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const FILE: &str = "write-grants.json";

#[derive(Default, Serialize, Deserialize)]
struct WriteGrants {
    /// These are digests, because a path needn't be text.
    trees: BTreeSet<String>,
}

impl Record for WriteGrants {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = 16 << 20;
}

fn load(project_state: &Path) -> Result<WriteGrants, RecordError> {
    // With no file, no run has had a write grant yet.
    Ok(record::load(&project_state.join(FILE))?.unwrap_or_default())
}

fn digest(tree: &Path) -> String {
    sha256_hex(tree.as_os_str().as_bytes())
}

/// Call it before a command can write the trees.
pub fn remember(project_state: &Path, trees: &[impl AsRef<Path>]) -> Result<(), RecordError> {
    if trees.is_empty() {
        return Ok(());
    }
    let mut grants = load(project_state)?;
    let known = grants.trees.len();
    grants.trees.extend(trees.iter().map(|tree| digest(tree.as_ref())));
    if grants.trees.len() > known {
        record::save(project_state, FILE, &grants)?;
    }
    Ok(())
}

/// Whether `path` lies in one of the trees.
pub fn covers(project_state: &Path, path: &Path) -> Result<bool, RecordError> {
    let grants = load(project_state)?;
    Ok(path.ancestors().any(|tree| grants.trees.contains(&digest(tree))))
}
