//! The folders around the project. Inside they belong to the private home or to `/tmp`, so a file
//! that is made there isn't where the user will look for it.

use crate::raw_path;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Surroundings {
    #[serde(with = "raw_path")]
    pub project: PathBuf,
    /// Places in the private home that tools use, or where an earlier run has left files.
    #[serde(with = "raw_path")]
    pub in_use: Vec<PathBuf>,
}

impl Surroundings {
    /// Where `path` branches off the way to the project: `~/src/fix`, for `~/src/fix/a/b` and the
    /// project `~/src/app`.
    pub fn branch<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let branch = path.ancestors().take_while(|dir| !self.project.starts_with(dir)).last();
        branch.filter(|_| !path.starts_with(&self.project))
    }
}
