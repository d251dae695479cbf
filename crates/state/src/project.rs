//! A project's state folder, and the record that says which release made it.

use crate::folders;
use crate::record::{self, Record, RecordError};
use jail_spec::text::printable;
use jail_sys::files;
use serde::{Deserialize, Serialize};
use std::path::Path;

const FILE: &str = "project.json";

#[derive(Serialize, Deserialize)]
struct Project {
    /// This is for people who look. The folder's name is what binds it to the project.
    project: String,
}

impl Record for Project {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = 64 << 10;
}

/// Makes the project's state folder and private home, and checks that this release understands them.
pub fn prepare(state_dir: &Path, project: &Path) -> Result<(), RecordError> {
    let _span = tracing::debug_span!("prepare_state").entered();
    let project_state = folders::project_state(state_dir, project);
    let home = folders::private_home(&project_state);
    let known: Option<Project> = record::load_unless_damaged(&project_state.join(FILE))?;
    if known.is_some() && home.is_dir() {
        return Ok(());
    }
    files::make_private_dir(&home)?;
    Ok(record::save(&project_state, FILE, &Project { project: printable(project) })?)
}
