//! The one search of `PATH`.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// What counts as `PATH` when that isn't set.
pub const DEFAULT: &str = "/usr/local/bin:/usr/bin:/bin";

/// The absolute entries of this process's `PATH`. A relative one would start in the project.
pub fn absolute_folders() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_else(|| DEFAULT.into());
    std::env::split_paths(&path).filter(|folder| folder.is_absolute()).collect()
}

/// The paths that a shell would try for `name`, in order. A name with a slash is its own path.
pub fn candidates(name: &OsStr, folders: &[PathBuf]) -> Vec<PathBuf> {
    if name.is_empty() || name.as_bytes().contains(&b'/') {
        return vec![name.into()];
    }
    folders.iter().map(|folder| folder.join(name)).collect()
}

/// Those of the candidates that are programs.
pub fn programs(name: &OsStr, folders: &[PathBuf]) -> impl Iterator<Item = PathBuf> + use<> {
    candidates(name, folders).into_iter().filter(|path| is_program(path))
}

pub fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}
