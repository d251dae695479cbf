//! Adds the include to one of git's config files, and takes it out again.
//!
//! It has to come last, so that it wins over the file's own `core.hooksPath`. A hook manager's
//! `git config` then changes a line above it.

use crate::Result;
use crate::shims::error::Error;
use crate::shims::folder::SETTINGS;
use jail_spec::git_config::{Config, Entry, MAX_CONFIG_BYTES};
use jail_sys::files::{self, FileError};
use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

const HEADER: &[u8] = b"[include]\n";

pub struct ConfigFile {
    pub path: PathBuf,
    /// The way from its folder to the repository's common folder.
    way_up: &'static str,
}

impl ConfigFile {
    pub fn shared(common_dir: &Path) -> Self {
        ConfigFile { path: common_dir.join("config"), way_up: "" }
    }

    /// Git reads this one after the shared one.
    pub fn of_work_tree(git_dir: &Path, common_dir: &Path) -> Self {
        let way_up = if git_dir == common_dir { "" } else { "../../" };
        ConfigFile { path: git_dir.join("config.worktree"), way_up }
    }

    pub fn add_include(&self) -> Result<()> {
        self.edit(|text| {
            let mut text = self.without_include(text)?;
            if !text.is_empty() && !text.ends_with(b"\n") {
                text.push(b'\n');
            }
            text.extend(HEADER);
            text.extend(format!("\tpath = {}\n", self.included()).bytes());
            if !self.parse(&text)?.entries.last().is_some_and(|entry| self.is_ours(entry)) {
                return Err(Error::ConfigUnfinished(self.path.clone()));
            }
            Ok(text)
        })
    }

    pub fn remove_include(&self) -> Result<()> {
        if !self.path.exists() {
            return Ok(());
        }
        self.edit(|text| self.without_include(text))
    }

    fn included(&self) -> String {
        format!("{}{SETTINGS}", self.way_up)
    }

    fn is_ours(&self, entry: &Entry) -> bool {
        entry.is("include.path") && entry.text() == self.included().as_str()
    }

    fn parse(&self, text: &[u8]) -> Result<Config, Error> {
        Config::parse(text)
            .map_err(|error| Error::ConfigDamaged { path: self.path.clone(), cause: error })
    }

    fn without_include(&self, text: &[u8]) -> Result<Vec<u8>, Error> {
        let mut text = text.to_vec();
        for entry in self.parse(&text)?.entries.iter().rev().filter(|entry| self.is_ours(entry)) {
            let (before, after) = (&text[..entry.span.start], &text[entry.span.end..]);
            let ends_section = matches!(after.trim_ascii_start().first(), None | Some(b'['));
            let before = before.strip_suffix(HEADER).filter(|_| ends_section).unwrap_or(before);
            text = [before, after].concat();
        }
        Ok(text)
    }

    /// Changes the file as git does: under its lock file, which then takes its place.
    fn edit(&self, change: impl FnOnce(&[u8]) -> Result<Vec<u8>, Error>) -> Result<()> {
        let path = self.path.canonicalize().map_err(FileError::at("find", &self.path))?;
        let mut lock_path = path.clone().into_os_string();
        lock_path.push(".lock");
        let lock_path = PathBuf::from(lock_path);
        let mut lock = match File::create_new(&lock_path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return Err(Error::ConfigLocked(lock_path).into());
            }
            other => other.map_err(FileError::at("create", &lock_path))?,
        };
        let replace = || -> Result<()> {
            let new = change(&files::read(&path, MAX_CONFIG_BYTES)?.unwrap_or_default())?;
            let written = path
                .metadata()
                .and_then(|old| lock.set_permissions(old.permissions()))
                .and_then(|()| lock.write_all(&new))
                .and_then(|()| lock.sync_all())
                .and_then(|()| fs::rename(&lock_path, &path));
            Ok(written.map_err(FileError::at("write", &path))?)
        };
        let result = replace();
        if result.is_err() {
            // This is clean-up, and the first error is the one to report.
            let _ = fs::remove_file(&lock_path);
        }
        result
    }
}
