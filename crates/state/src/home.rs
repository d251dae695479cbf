//! Writes to the private home, where an earlier run may have left anything in the way.

use crate::digest::sha256_hex;
use crate::record::{self, Record, RecordError};
use jail_spec::Notice;
use jail_spec::text::printable;
use jail_sys::files::{self, FileError};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

const WRITTEN: &str = "home-files.json";
const MAX_FILE_BYTES: u64 = 16 << 20;

/// What each launch brings up to date. Each first path lies within the private home.
#[derive(Clone, Debug, Default)]
pub struct HomeFiles {
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// Each link, with its target.
    pub links: Vec<(PathBuf, PathBuf)>,
}

/// The digest of each file as `jail` last wrote it, by which a run's own edits are told.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Written {
    digests: BTreeMap<PathBuf, String>,
}

impl Record for Written {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = 16 << 20;
}

impl Written {
    /// Whether the private home holds a file at `relative` that `jail` didn't write.
    pub fn is_edited(&self, home: &Path, relative: &Path) -> bool {
        let path = home.join(relative);
        let digest = || Some(sha256_hex(&files::read(&path, MAX_FILE_BYTES).ok()??));
        path.symlink_metadata().is_ok_and(|metadata| metadata.is_file())
            && digest().is_none_or(|digest| self.digests.get(relative) != Some(&digest))
    }

    /// Comes before `relative` gets `content`, or is removed. An edited file is kept beside it.
    pub fn make_way(
        &mut self,
        home: &Path,
        relative: &Path,
        content: Option<&[u8]>,
    ) -> Result<Option<Notice>, FileError> {
        let path = home.join(relative);
        let is_lost = self.is_edited(home, relative)
            && files::read(&path, MAX_FILE_BYTES).ok().flatten().as_deref() != content;
        match content {
            Some(content) => self.digests.insert(relative.to_owned(), sha256_hex(content)),
            None => self.digests.remove(relative),
        };
        if !is_lost {
            return Ok(None);
        }
        set_aside(home, relative).map_err(FileError::at("replace", &path))?;
        let name = printable(relative);
        Ok(Some(Notice::new(format!(
            "~/{name} inside now follows yours; the jail's own is kept as ~/{name}.displaced-*"
        ))))
    }
}

/// Frees a name in the private home, as [`files::set_aside`] does. Returns the folder that holds it.
pub fn set_aside(home: &Path, relative: &Path) -> io::Result<OwnedFd> {
    let dir = files::force_dir(File::open(home)?, relative.parent().unwrap_or(relative))?;
    files::set_aside(&dir, relative.file_name().unwrap_or_default())?;
    Ok(dir)
}

/// The notices name each edited file that had to make way.
pub fn write(
    project_state: &Path,
    home: &Path,
    wanted: &HomeFiles,
) -> Result<Vec<Notice>, RecordError> {
    let _span = tracing::debug_span!("write_home").entered();
    // `git config --global` writes to the imported file unless this one exists.
    if home.join(".gitconfig").symlink_metadata().is_err() {
        files::write(home, ".gitconfig".as_ref(), b"", 0o644)?;
    }
    let old: Written =
        record::load_unless_damaged(&project_state.join(WRITTEN))?.unwrap_or_default();
    let (mut written, mut notices) = (old.clone(), Vec::new());
    for (relative, content) in &wanted.files {
        notices.extend(written.make_way(home, relative, Some(content))?);
        files::write(home, relative, content, 0o644)?;
    }
    if written != old {
        record::save(project_state, WRITTEN, &written)?;
    }
    for (relative, target) in &wanted.links {
        let link = home.join(relative);
        if link.read_link().is_ok_and(|old| old == *target) {
            continue;
        }
        // Another launch may make the same link at the same moment, which is no failure.
        if let Err(error) = make_link(home, relative, target)
            && !link.is_symlink()
        {
            return Err(FileError::at("create", &link)(error).into());
        }
    }
    Ok(notices)
}

fn make_link(home: &Path, relative: &Path, target: &Path) -> io::Result<()> {
    let dir = set_aside(home, relative)?;
    Ok(rustix::fs::symlinkat(target, &dir, relative.file_name().unwrap_or_default())?)
}

/// Makes the folders that a linked worktree shares with the main one, in the main one's private home.
pub fn make_shared(home: &Path, folders: &[PathBuf]) -> Result<(), FileError> {
    let top = File::open(home).map_err(FileError::at("open", home))?;
    for folder in folders {
        files::force_dir(&top, folder).map_err(FileError::at("create", &home.join(folder)))?;
    }
    Ok(())
}

/// Makes [`short_home`](crate::folders::short_home) lead to `home`.
pub fn link_short_name(link: &Path, home: &Path) -> Result<(), FileError> {
    let leads_there = || link.read_link().is_ok_and(|old| old == home);
    if leads_there() {
        return Ok(());
    }
    files::make_private_dir(link.parent().unwrap_or(link))?;
    // A link that is left from a state folder at another path goes. If it can't, the next step fails.
    let _ = std::fs::remove_file(link);
    match std::os::unix::fs::symlink(home, link) {
        // Another launch may make the same link at the same moment.
        Err(error) if !leads_there() => Err(FileError::at("create", link)(error)),
        _ => Ok(()),
    }
}

/// Removes the short names of the homes that are gone.
pub fn forget_short_names(state_dir: &Path) -> Result<(), FileError> {
    for link in crate::folders::list(&crate::folders::short_homes(state_dir))? {
        if !link.exists() {
            std::fs::remove_file(&link).map_err(FileError::at("remove", &link))?;
        }
    }
    Ok(())
}
