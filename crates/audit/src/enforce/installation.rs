//! What `jail enforce install` has really left in place. Any user may look.

use super::agents::{self, ManagedSettings, Role};
use super::document::{self, Format};
use super::store::{self, InstallRecord};
use crate::inspect;
use jail_spec::text::printable;
use std::fmt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const OTHERS_READ: u32 = 0o004;
const OTHERS_READ_AND_RUN: u32 = 0o005;
const OTHERS_ALL: u32 = 0o007;

pub struct Installation {
    /// The binary that the hooks and shims call.
    pub binary: PathBuf,
    pub files: Vec<InstalledFile>,
}

impl Installation {
    /// `None` if there is no usable record of an install, which callers report as "not installed".
    pub fn find() -> Option<Installation> {
        let text = inspect::read_start(store::INSTALL_RECORD).ok()?;
        let InstallRecord { version, binary } = serde_json::from_str(&text).ok()?;
        if version != store::VERSION {
            return None;
        }
        let mut files =
            vec![InstalledFile::check(&binary, Role::Hook, OTHERS_READ_AND_RUN, |_| true)];
        for ManagedSettings { path, edits } in agents::managed_settings(&binary) {
            let has_hooks = |text: &str| {
                let Ok(root) = Format::of(path).parse(text) else { return false };
                edits.iter().all(|edit| document::holds(&root, edit))
            };
            files.push(InstalledFile::check(path.as_ref(), Role::Hook, OTHERS_READ, has_hooks));
        }
        for file in agents::generated_files(&binary) {
            let is_unchanged = |text: &str| text == file.text;
            let needed_mode = file.mode & OTHERS_ALL;
            files.push(InstalledFile::check(&file.path, file.role, needed_mode, is_unchanged));
        }
        Some(Installation { binary, files })
    }

    pub fn is_intact(&self) -> bool {
        self.files.iter().all(|file| file.fault.is_none())
    }
}

pub struct InstalledFile {
    pub path: PathBuf,
    pub role: Role,
    pub fault: Option<Fault>,
}

impl InstalledFile {
    fn check(path: &Path, role: Role, needed_mode: u32, is_intact: impl Fn(&str) -> bool) -> Self {
        InstalledFile {
            path: path.to_owned(),
            role,
            fault: find_fault(path, needed_mode, is_intact),
        }
    }
}

pub enum Fault {
    Missing,
    /// Somebody other than root could change this file or folder on the way to it.
    NotRootOnly(PathBuf),
    Changed,
    Unreadable,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fault::Missing => f.write_str("is missing"),
            Fault::NotRootOnly(step) => write!(f, "isn't root's alone: see {}", printable(step)),
            Fault::Changed => f.write_str("has been changed"),
            Fault::Unreadable => f.write_str("is closed to some users"),
        }
    }
}

fn find_fault(path: &Path, needed_mode: u32, is_intact: impl Fn(&str) -> bool) -> Option<Fault> {
    let Ok(metadata) = path.metadata() else { return Some(Fault::Missing) };
    if let Some(step) = store::changeable_by_others(path) {
        return Some(Fault::NotRootOnly(step));
    }
    match inspect::read_start(path) {
        Ok(text) if !is_intact(&text) => Some(Fault::Changed),
        Ok(_) if metadata.mode() & needed_mode == needed_mode => None,
        _ => Some(Fault::Unreadable),
    }
}
