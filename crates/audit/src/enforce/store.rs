//! Writes root's files whole, and remembers what was there before.

use super::blockers::Blocker;
use crate::account::UNMAPPED_ID;
use crate::error::{AuditError, ContentError};
use crate::inspect;
use jail_sys::files::{self, FileError};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::ops::RangeInclusive;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

/// Which binary the hooks call. Anyone may read it.
pub const INSTALL_RECORD: &str = "/etc/jail/enforce.json";
/// What `remove` needs. It quotes the agents' settings, so only root may read it.
pub const REMOVAL_RECORD: &str = "/etc/jail/enforce-undo.json";
/// Version 2 added the blockers, Claude Code's helper and the line in the shells' files. An earlier
/// release refuses it, rather than remove only the part that it knows.
pub const VERSION: u32 = 2;
pub const READABLE_VERSIONS: RangeInclusive<u32> = 1..=VERSION;
pub const PROGRAM_MODE: u32 = 0o755;
pub const DATA_MODE: u32 = 0o644;

const MAX_FILE_BYTES: u64 = 4 << 20;
const FOLDER_MODE: u32 = 0o755;
const PERMISSION_BITS: u32 = 0o7777;
const GROUP_OR_OTHERS_WRITE: u32 = 0o022;

#[derive(Serialize, Deserialize)]
pub struct InstallRecord {
    pub version: u32,
    pub binary: PathBuf,
    #[serde(default)]
    pub blockers: Vec<Blocker>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct RemovalRecord {
    pub version: u32,
    pub settings: BTreeMap<String, SettingsChange>,
    pub made_folders: BTreeSet<PathBuf>,
}

#[derive(Serialize, Deserialize)]
pub struct SettingsChange {
    /// `None` where there was no file.
    pub before: Option<String>,
    pub after: String,
}

impl RemovalRecord {
    pub fn load() -> Result<Self, AuditError> {
        let Some(text) = read(REMOVAL_RECORD.as_ref())? else {
            return Ok(RemovalRecord { version: VERSION, ..RemovalRecord::default() });
        };
        match serde_json::from_str::<RemovalRecord>(&text) {
            Ok(record) if READABLE_VERSIONS.contains(&record.version) => {
                Ok(RemovalRecord { version: VERSION, ..record })
            }
            _ => Err(ContentError::UnreadableRecord.at(REMOVAL_RECORD)),
        }
    }
}

/// `None` if there is no such file. A link is followed, as it is when writing.
pub fn read(path: &Path) -> Result<Option<String>, AuditError> {
    match path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Ok(file) if !file.is_file() || file.len() > MAX_FILE_BYTES => {
            Err(ContentError::NotASmallFile.at(path))
        }
        _ => Ok(Some(fs::read_to_string(path).map_err(FileError::at("read", path))?)),
    }
}

/// The first step on the way to `path` that somebody other than root could change.
pub fn changeable_by_others(path: &Path) -> Option<PathBuf> {
    let is_changeable = |step: &PathBuf| {
        let Ok(file) = step.metadata() else { return false };
        // Inside a jail, the top folder is the user's and root's files seem to be nobody's.
        let is_top = step.parent().is_none();
        let is_roots = [0, UNMAPPED_ID].contains(&file.uid());
        !is_top && (!is_roots || file.mode() & GROUP_OR_OTHERS_WRITE != 0)
    };
    inspect::steps_to(path).into_iter().find(is_changeable)
}

/// The folders above `path` that don't exist, innermost first.
pub fn missing_folders(path: &Path) -> Vec<PathBuf> {
    path.ancestors().skip(1).take_while(|folder| !folder.exists()).map(Path::to_owned).collect()
}

/// Replaces the file in one step, whatever the umask. False if it was so already.
pub fn write(path: &Path, content: &[u8], mode: u32) -> Result<bool, AuditError> {
    let mut group = None;
    if let Ok(old) = path.metadata() {
        let is_current = old.mode() & PERMISSION_BITS == mode
            && old.uid() == 0
            && fs::read(path).is_ok_and(|old_content| old_content == content);
        if is_current {
            return Ok(false);
        }
        if old.gid() != UNMAPPED_ID {
            group = Some(old.gid());
        }
    }
    // Configuration management often links these files into a checkout.
    let target = path.canonicalize().unwrap_or(path.to_owned());
    replace(&target, content, mode, group).map_err(FileError::at("write", path))?;
    Ok(true)
}

fn replace(path: &Path, content: &[u8], mode: u32, group: Option<u32>) -> io::Result<()> {
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return Err(io::ErrorKind::IsADirectory.into());
    };
    for folder in missing_folders(path).iter().rev() {
        fs::create_dir(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(FOLDER_MODE))?;
    }
    files::replace_at(File::open(parent)?, name, mode, |file| {
        std::os::unix::fs::fchown(&*file, None, group)?;
        file.write_all(content)?;
        file.sync_all()
    })
}

/// The mode for a settings file: the one that it has, less others' right to write.
pub fn settings_mode(path: &Path) -> u32 {
    path.metadata().map_or(DATA_MODE, |file| file.mode() & PROGRAM_MODE)
}

/// False if there was no such file.
pub fn remove(path: &Path) -> Result<bool, AuditError> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(FileError::at("remove", path)(error).into()),
        Ok(()) => Ok(true),
    }
}
