//! What the gate writes about changes in dependency and build folders, where undo keeps no copies.
//!
//! A run's folder holds `dependencies`, which is a header line and then framed records. Each gives
//! one folder's counts so far, so a run that is killed leaves counts that are at worst too low.

use crate::raw_path;
use crate::write_rules::components;
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub const FILE: &str = "dependencies";
pub const HEADER: &[u8] = b"jail dependencies 1\n";

/// The folders that hold installed packages. The others hold what any build or test makes anew.
const INSTALLED: [&str; 4] = ["node_modules", "vendor", ".venv", "venv"];
/// What everyday tools write among installed packages, just by running.
const CACHES: [&str; 7] =
    ["__pycache__", ".cache", ".tmp", ".vite", ".vite-temp", ".vitest", ".lock"];
/// The files that a runtime loads at its start, without being asked to.
const LOADED_AT_START: [&str; 4] =
    ["sitecustomize.py", "usercustomize.py", "pyvenv.cfg", "autoload.php"];

#[derive(Debug, Serialize, Deserialize)]
pub enum Record {
    Counts(#[serde(with = "raw_path")] PathBuf, Counts),
    /// A folder, and a path within it for which [`is_entry_point`] holds.
    EntryPoint(#[serde(with = "raw_path")] PathBuf, #[serde(with = "raw_path")] PathBuf),
    /// The run is over, and the last counts are exact.
    End,
}

/// How many different paths in a folder were made, changed or removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub paths: u64,
    /// Those of them that are part of an installed package.
    pub installed: u64,
    /// Those of them that are entry points.
    pub entry_points: u64,
}

/// Whether `inner`, a path within `folder`, is neither a build's output nor a cache.
pub fn is_installed(folder: &Path, inner: &Path) -> bool {
    let is_cache = components(inner).any(|name| is_one_of(name, &CACHES));
    folder.file_name().is_some_and(|name| is_one_of(name, &INSTALLED)) && !is_cache
}

/// Whether a path within a dependency folder is run by its name, or whenever a runtime starts.
pub fn is_entry_point(inner: &Path) -> bool {
    let (Some(folder), Some(name)) = (inner.parent(), inner.file_name()) else { return false };
    is_one_of(folder.as_os_str(), &["bin", ".bin"])
        || is_one_of(name, &LOADED_AT_START)
        || name.as_bytes().ends_with(b".pth")
        || name.as_bytes().starts_with(b"activate") && folder.ends_with("bin")
}

fn is_one_of(name: &OsStr, names: &[&str]) -> bool {
    names.iter().any(|known| name.eq_ignore_ascii_case(known))
}
