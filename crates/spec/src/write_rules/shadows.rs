//! Folders of installed programs that are on the user's `PATH`, such as an active venv's `bin`.

use super::pattern::{Name, Reach, names};
use super::verdict::Ruling;
use crate::raw_path;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::PathBuf;

/// A run may install programs there, but under no name that the user already runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shadows {
    #[serde(with = "raw_path")]
    pub folders: Vec<PathBuf>,
    /// The commands elsewhere on `PATH`, as [`Name`] folds them.
    pub commands: BTreeSet<String>,
}

impl Shadows {
    pub(super) fn judge(&self, path: &[Name<'_>], ruling: &mut Ruling) {
        for folder in self.folders.iter().map(|folder| names(folder)) {
            if folder.starts_with(path) {
                ruling.note(Reach::Leads, "it is on PATH outside the jail", true);
            } else if let Some([name, ..]) = path.strip_prefix(&folder[..]) {
                if name.as_str().starts_with("activate") {
                    ruling.note(Reach::Matches, "your shell runs it outside the jail", true);
                } else if self.commands.contains(name.as_str()) {
                    let reason = "it would shadow a command on PATH outside the jail";
                    ruling.note(Reach::Matches, reason, true);
                }
            }
        }
    }
}
