//! Finds the files that hold one set of data together: SQLite's four, and git's packed refs.

use super::look::Folders;
use jail_spec::undo::Found;
use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const SQLITE_MAGIC: &[u8; 16] = b"SQLite format 3\0";
/// The smallest page. A database is a whole number of them, which spares most files the look.
const SQLITE_PAGE_BYTES: u64 = 512;
const SQLITE_SUFFIXES: [&str; 3] = ["-wal", "-journal", "-shm"];

pub fn database_of(path: &Path) -> Option<&Path> {
    let bytes = path.as_os_str().as_bytes();
    let database =
        SQLITE_SUFFIXES.iter().find_map(|suffix| bytes.strip_suffix(suffix.as_bytes()))?;
    (!database.ends_with(b"/")).then(|| OsStr::from_bytes(database).as_ref())
}

/// The four files of the SQLite database that `path` could be part of.
pub fn database_files(path: &Path) -> Vec<PathBuf> {
    let database = database_of(path).unwrap_or(path).as_os_str().as_bytes();
    let with = |suffix: &str| OsStr::from_bytes(&[database, suffix.as_bytes()].concat()).into();
    [""].into_iter().chain(SQLITE_SUFFIXES).map(with).collect()
}

/// The paths whose state at the end of the run matters for putting this one back.
pub fn companions(folders: &mut Folders, path: &Path, found: &Found) -> Vec<PathBuf> {
    let mut is_database = || {
        let mut start = [0; SQLITE_MAGIC.len()];
        matches!(found, Found::File { size, .. } if size % SQLITE_PAGE_BYTES == 0)
            && folders.open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
            && start == *SQLITE_MAGIC
    };
    if database_of(path).is_some() || is_database() {
        return database_files(path);
    }
    // A ref whose file is gone may have been packed since.
    let refs = path.ancestors().find(|dir| *found == Found::Absent && dir.ends_with(".git/refs"));
    refs.map(|refs| refs.with_file_name("packed-refs")).into_iter().collect()
}
