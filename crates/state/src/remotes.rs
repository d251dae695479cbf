//! The git remotes that appeared, or became the push remote, while a jail ran. No later run gets a
//! token for them.

use crate::digest::sha256_hex;
use crate::record::{self, Record, RecordError};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const FILE: &str = "added-remotes.json";

#[derive(Default, Serialize, Deserialize)]
struct AddedRemotes {
    /// These are digests, because an address may hold a password.
    remotes: BTreeSet<String>,
}

impl Record for AddedRemotes {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = 16 << 20;
    const IF_DAMAGED: &'static str = "check `git remote -v`, then delete it";
}

fn load(project_state: &Path) -> Result<AddedRemotes, RecordError> {
    // With no file, no run has added a remote yet.
    Ok(record::load(&project_state.join(FILE))?.unwrap_or_default())
}

pub fn was_added_by_a_run(project_state: &Path, url: &OsStr) -> Result<bool, RecordError> {
    Ok(load(project_state)?.remotes.contains(&sha256_hex(url.as_bytes())))
}

/// What stands in the record for a remote of the user's that a run made the push remote.
pub fn as_chosen(url: &str) -> OsString {
    format!("chosen {url}").into()
}

/// Adds to the record.
pub fn remember(project_state: &Path, urls: &[OsString]) -> Result<(), RecordError> {
    if urls.is_empty() {
        return Ok(());
    }
    let mut added = load(project_state)?;
    added.remotes.extend(urls.iter().map(|url| sha256_hex(url.as_bytes())));
    Ok(record::save(project_state, FILE, &added)?)
}
