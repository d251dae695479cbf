//! The dependency folders that a run changed, as `jail diff` shows them.

use crate::output::{print, say};
use jail_spec::text::printable;
use jail_state::dependencies::{self, ChangedFolder, Dependencies};
use jail_state::runs::Run;
use serde::Serialize;
use std::path::Path;

const MAX_NAMED: usize = 12;

/// One folder in JSON. Its path starts at the project, and each entry point's at the folder.
#[derive(Serialize)]
struct Row {
    path: String,
    paths_changed: u64,
    entry_points_changed: u64,
    entry_points: Vec<String>,
    exact: bool,
}

/// It serialises as a list.
pub struct ChangedDependencies<'a> {
    project: &'a Path,
    folders: Vec<ChangedFolder>,
    is_damaged: bool,
}

impl<'a> ChangedDependencies<'a> {
    /// If part of the record is damaged, this says so and keeps the rest.
    pub fn read(run: &Run, project: &'a Path) -> Self {
        let Dependencies { folders, damage } = dependencies::read(&run.path);
        if let Some(error) = &damage {
            say(format!("{error}\nsome changed dependency folders may be missing here"));
        }
        ChangedDependencies { project, folders, is_damaged: damage.is_some() }
    }

    /// Whether the run is known to have changed none.
    pub fn is_empty(&self) -> bool {
        self.folders.is_empty() && !self.is_damaged
    }

    /// Prints a line for each folder.
    pub fn print(&self) {
        for folder in &self.folders {
            print(format!("changed  {}", folder.describe(self.project, MAX_NAMED)));
        }
    }
}

impl Serialize for ChangedDependencies<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.folders.iter().map(|folder| Row {
            path: printable(folder.path.strip_prefix(self.project).unwrap_or(&folder.path)),
            paths_changed: folder.counts.paths,
            entry_points_changed: folder.counts.entry_points,
            entry_points: folder.entry_points.iter().map(printable).collect(),
            exact: folder.is_exact,
        }))
    }
}
