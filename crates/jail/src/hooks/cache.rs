//! A list by which a shim sees, without starting a program, that its hook doesn't exist.
//!
//! Git calls a dozen hooks for one commit, and most repositories have few of them. Each line is
//! `folder:` and a place where hooks may lie, or `config:` and a file that could name another. A
//! shim trusts the list only while it is newer than each such file. It is data: whatever it holds,
//! no hook runs unjailed for it.

use crate::Result;
use crate::shims::folder::TOP;
use crate::shims::targets;
use jail_resolve::{HookConfig, HostPaths};
use jail_sys::files::{self, FileError};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

const NAME: &str = "cache";
/// A file's time comes from a clock that may lag by one tick.
const CLOCK_TICK: Duration = Duration::from_millis(10);

pub fn refresh(host: &HostPaths, config: &HookConfig) -> Result<()> {
    // A config that changes while it is being read must count as newer than the list.
    let time = SystemTime::now() - CLOCK_TICK;
    let mut lines = BTreeSet::new();
    let mut add = |kind: &str, path: &Path| {
        lines.insert([kind.as_bytes(), path.as_os_str().as_bytes()].concat());
    };
    for config in config.of_all_work_trees(host)? {
        add("folder:", &targets::default_folder(&config));
        for folder in config.possible_folders.iter().filter(|path| !targets::is_shims(path)) {
            add("folder:", folder);
        }
        for file in &config.files {
            add("config:", file);
        }
    }
    let mut text = Vec::from_iter(lines).join(&b'\n');
    text.push(b'\n');
    let top = config.common_dir.join(TOP);
    let fill = |file: &mut File| file.write_all(&text).and_then(|()| file.set_modified(time));
    let written =
        File::open(&top).and_then(|top| files::replace_at(top, NAME.as_ref(), 0o644, fill));
    Ok(written.map_err(FileError::at("write", &top.join(NAME)))?)
}
