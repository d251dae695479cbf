//! The user's consent to a project's `.jail.toml`, bound to its path and its content.

use crate::digest::sha256_hex;
use crate::record::{self, Record, RecordError};
use jail_spec::text::printable;
use jail_sys::files::{self, FileError};
use serde::{Deserialize, Serialize};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(PartialEq, Serialize, Deserialize)]
struct Consent {
    /// This is for people who look. The record's file name is what binds it to the project.
    project: String,
    sha256: String,
}

impl Record for Consent {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = 64 << 10;
}

impl Consent {
    fn new(project: &Path, content: &[u8]) -> Self {
        Consent { project: printable(project), sha256: sha256_hex(content) }
    }
}

fn name(project: &Path) -> PathBuf {
    Path::new("trust").join(sha256_hex(project.as_os_str().as_bytes()) + ".json")
}

/// A record that can't be understood trusts nothing.
pub fn is_trusted(state_dir: &Path, project: &Path, content: &[u8]) -> Result<bool, FileError> {
    match record::load(&state_dir.join(name(project))) {
        Ok(stored) => Ok(stored == Some(Consent::new(project, content))),
        Err(RecordError::Damaged { .. } | RecordError::Newer { .. }) => Ok(false),
        Err(RecordError::File(error)) => Err(error),
    }
}

pub fn grant(state_dir: &Path, project: &Path, content: &[u8]) -> Result<(), FileError> {
    files::make_private_dir(state_dir)?;
    record::save(state_dir, name(project), &Consent::new(project, content))
}

/// Tells whether there was anything to revoke.
pub fn revoke(state_dir: &Path, project: &Path) -> Result<bool, FileError> {
    let path = state_dir.join(name(project));
    match std::fs::remove_file(&path) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(FileError::at("remove", &path)(error)),
    }
}
