//! Sets of versions, each kept as a folder of empty files, so that no two runs need a lock.

use crate::digest::sha256_hex;
use jail_spec::raw_path;
use jail_spec::versions::{Content, Version};
use jail_sys::files::{self, FileError};
use serde::{Deserialize, Serialize};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub(super) const FOLDER: &str = "versions-1";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Marks {
    #[serde(with = "raw_path")]
    shared: PathBuf,
    #[serde(with = "raw_path")]
    own: PathBuf,
}

/// Stands for exactly this content at this absolute path.
pub fn digest_of(path: &Path, content: &Content) -> String {
    let kind = format!("\0{:?}\0", content.kind());
    sha256_hex(&[path.as_os_str().as_bytes(), kind.as_bytes(), content.bytes()].concat())
}

impl Marks {
    pub fn new(state_dir: &Path, project_state: &Path) -> Self {
        Marks { shared: state_dir.join(FOLDER), own: project_state.join("accepted").join("1") }
    }

    /// For content that the user has accepted, or that was the user's file until a run's git replaced
    /// it, as `git stash` does. `digest` comes from [`digest_of`].
    pub fn mark_as_the_users(&self, digest: &str) -> Result<(), FileError> {
        create(&self.own.join(digest))
    }

    pub fn is_the_users(&self, digest: &str) -> bool {
        self.own.join(digest).exists()
    }

    /// The name of the mark on a version in the repository at `common_dir`. A file's content means
    /// the same in every repository, but its removal doesn't.
    pub fn name_of(common_dir: &Path, version: &Version) -> String {
        let what = match &version.entry {
            Some((kind, id)) => format!("{kind:?} {id}").into_bytes(),
            None => common_dir.as_os_str().as_bytes().to_vec(),
        };
        sha256_hex(&[version.path.as_os_str().as_bytes(), b"\0", &what].concat())
    }

    pub fn mark_unaccepted(&self, name: &str) -> Result<(), FileError> {
        create(&self.shared.join("unaccepted").join(name))
    }

    pub fn is_unaccepted(&self, name: &str) -> bool {
        may_exist(&self.shared.join("unaccepted").join(name))
    }

    pub fn clear_unaccepted(&self, name: &str) -> Result<(), FileError> {
        remove(&self.shared.join("unaccepted").join(name))
    }

    pub fn mark_unread(&self, object: &str) -> Result<(), FileError> {
        create(&self.shared.join("unread").join(object))
    }

    pub fn is_unread(&self, object: &str) -> bool {
        may_exist(&self.shared.join("unread").join(object))
    }
}

fn create(mark: &Path) -> Result<(), FileError> {
    files::make_private_dir(mark.parent().unwrap_or(mark))?;
    std::fs::write(mark, "").map_err(FileError::at("write", mark))
}

pub(super) fn remove(path: &Path) -> Result<(), FileError> {
    match std::fs::remove_file(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(FileError::at("remove", path)(error))
        }
        _ => Ok(()),
    }
}

/// A mark that takes trust away counts as being there if it can't be looked for.
fn may_exist(mark: &Path) -> bool {
    mark.try_exists().unwrap_or(true)
}
