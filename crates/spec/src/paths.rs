//! Paths, judged by their spelling alone.

use std::path::{Component, Path, PathBuf};

/// Resolves `..` without looking at the files, since a run may have left links among them.
pub fn lexical(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
        }
    }
    resolved
}
