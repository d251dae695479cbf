//! Where the paths in a policy start.

use std::path::{Path, PathBuf};

/// The folders that `~` and relative paths stand for.
#[derive(Clone, Debug)]
pub struct Dirs {
    pub home: PathBuf,
    pub project: PathBuf,
}

impl Dirs {
    /// Expands `~`, and starts a relative path at the project.
    pub fn expand(&self, path: &Path) -> PathBuf {
        match path.strip_prefix("~") {
            Ok(rest) => self.home.join(rest),
            Err(_) => self.project.join(path),
        }
    }
}
