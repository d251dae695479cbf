//! Files that are named like secrets and that a run wrote. They aren't masked while they stay as it
//! left them, since the jail has seen all that they hold.

use crate::record::{self, Record, RecordError};
use jail_spec::text::hex;
use jail_spec::versions::Content;
use jail_sys::content;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const FILE: &str = "own-secrets.json";

/// The digest of each file's content, by the digest of its path.
#[derive(Default, Serialize, Deserialize)]
pub struct OwnSecrets {
    digests: BTreeMap<String, String>,
}

impl Record for OwnSecrets {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = 64 << 20;
}

fn digest(bytes: &[u8]) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, bytes).as_ref())
}

/// `None` for anything but a plain file.
fn entry(path: &Path) -> Option<(String, String)> {
    let Content::File { bytes, .. } = content::read(path).ok()? else { return None };
    Some((digest(path.as_os_str().as_bytes()), digest(&bytes)))
}

impl OwnSecrets {
    /// A damaged record counts as none, so that every file is masked.
    pub fn load(project_state: &Path) -> Result<Self, RecordError> {
        Ok(record::load_unless_damaged(&project_state.join(FILE))?.unwrap_or_default())
    }

    pub fn holds(&self, path: &Path) -> bool {
        !self.digests.is_empty()
            && entry(path).is_some_and(|(name, now)| self.digests.get(&name) == Some(&now))
    }

    pub fn add(project_state: &Path, written: &[PathBuf]) -> Result<(), RecordError> {
        if written.is_empty() {
            return Ok(());
        }
        let mut own = Self::load(project_state)?;
        own.digests.extend(written.iter().filter_map(|path| entry(path)));
        Ok(record::save(project_state, FILE, &own)?)
    }
}
