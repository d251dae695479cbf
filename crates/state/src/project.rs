//! A project's state folder, and the records that say which release made it and for which folder.

use crate::folders;
use crate::record::{self, Record, RecordError};
use jail_spec::text::printable;
use jail_sys::files;
use serde::{Deserialize, Serialize};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

const FILE: &str = "project.json";
const FOLDER: &str = "folder.json";
const MAX_FORMER: usize = 16;

#[derive(Serialize, Deserialize)]
struct Project {
    /// This is for people who look. The folder's name is what binds it to the project.
    project: String,
}

impl Record for Project {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = 64 << 10;
}

/// The device is left out, because its number can change when the machine restarts.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Identity {
    inode: u64,
    /// Not every filesystem keeps it.
    pub born: Option<Duration>,
}

impl Identity {
    pub fn of(folder: &Path) -> Option<Identity> {
        let metadata = folder.symlink_metadata().ok()?;
        let born = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Some(Identity { inode: metadata.ino(), born: born.filter(|born| !born.is_zero()) })
    }
}

/// The folder that a project's state was last used for.
#[derive(Serialize, Deserialize)]
pub(crate) struct Folder {
    path: Vec<u8>,
    pub identity: Identity,
    /// The folders that stood at this path before it, oldest first.
    pub former: Vec<Identity>,
}

impl Folder {
    pub fn path(&self) -> &Path {
        OsStr::from_bytes(&self.path).as_ref()
    }
}

impl Record for Folder {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = 64 << 10;
}

/// Makes the project's state folder and private home, and checks that this release understands them.
pub fn prepare(state_dir: &Path, project: &Path) -> Result<(), RecordError> {
    let _span = tracing::debug_span!("prepare_state").entered();
    let project_state = folders::project_state(state_dir, project);
    let home = folders::private_home(&project_state);
    let known: Option<Project> = record::load_unless_damaged(&project_state.join(FILE))?;
    let name = printable(project);
    if known.is_none_or(|known| known.project != name) || !home.is_dir() {
        files::make_private_dir(&home)?;
        record::save(&project_state, FILE, &Project { project: name })?;
    }
    remember_folder(&project_state, project)
}

/// The printable path of the project that a state folder is for, if its record can be read.
pub fn name(project_state: &Path) -> Option<String> {
    let known: Project = record::load(&project_state.join(FILE)).ok()??;
    Some(printable(known.project))
}

pub(crate) fn load_folder(project_state: &Path) -> Result<Option<Folder>, RecordError> {
    record::load_unless_damaged(&project_state.join(FOLDER))
}

/// Records which folder the state is being used for.
fn remember_folder(project_state: &Path, project: &Path) -> Result<(), RecordError> {
    // A project that has vanished fails the launch in its next step.
    let Some(identity) = Identity::of(project) else { return Ok(()) };
    let mut former = Vec::new();
    if let Some(known) = load_folder(project_state)? {
        former = known.former;
        former.push(known.identity);
        former.retain(|earlier| *earlier != identity);
        former.drain(..former.len().saturating_sub(MAX_FORMER));
    }
    let path = project.as_os_str().as_bytes().to_vec();
    Ok(record::save(project_state, FOLDER, &Folder { path, identity, former })?)
}
