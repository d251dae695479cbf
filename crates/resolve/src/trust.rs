//! The user's consent to a project's `.jail.toml`, bound to its path and its content.

use crate::{Error, Site, files};
use jail_spec::text::printable;
use serde::{Deserialize, Serialize};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const VERSION: u32 = 1;

#[derive(PartialEq, Serialize, Deserialize)]
struct Record {
    version: u32,
    /// For people who look; the record's file name is what binds it to the project.
    project: String,
    sha256: String,
}

fn name(site: &Site) -> PathBuf {
    Path::new("trust").join(files::sha256(site.project.as_os_str().as_bytes()) + ".json")
}

fn record(site: &Site, content: &[u8]) -> Record {
    Record { version: VERSION, project: printable(&site.project), sha256: files::sha256(content) }
}

/// A record that can't be understood trusts nothing.
pub fn is_trusted(site: &Site, content: &[u8]) -> Result<bool, Error> {
    let stored = files::read(&site.state_dir.join(name(site)), 1 << 16)?;
    Ok(stored.and_then(|text| serde_json::from_slice(&text).ok()) == Some(record(site, content)))
}

pub fn grant(site: &Site, content: &[u8]) -> Result<(), Error> {
    files::make_private_dir(&site.state_dir)?;
    let text =
        serde_json::to_vec(&record(site, content)).map_err(Error::io("write", &site.state_dir))?;
    Ok(files::write(&site.state_dir, &name(site), &text, 0o600)?)
}

/// Tells whether there was anything to revoke.
pub fn revoke(site: &Site) -> Result<bool, Error> {
    let path = site.state_dir.join(name(site));
    match std::fs::remove_file(&path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(false),
        other => other.map(|()| true).map_err(Error::io("remove", &path)),
    }
}
