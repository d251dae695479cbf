//! Puts files back. Each step is atomic and leaves a state that needs no further change, so after a
//! crash the same command carries on where it stopped.

use super::State;
use super::review::{Change, Changes, Current, open_folder_of};
use rustix::fs::{
    AtFlags, Mode, OFlags, Timespec, Timestamps, chmodat, fchmod, futimens, mkdirat, openat,
    renameat, symlinkat, unlinkat,
};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;

const TEMPORARY: &str = ".jail-undo";

#[derive(Debug, Default)]
pub struct Restored {
    pub done: usize,
    /// What was left as it is, and why.
    pub left: Vec<(PathBuf, String)>,
}

pub fn restore(changes: &Changes, wanted: &[&Change]) -> Restored {
    let mut result = Restored::default();
    let mut pending = Vec::new();
    for change in wanted {
        match &change.before {
            State::Lost(reason) => result.left.push((change.path.clone(), reason.clone())),
            _ if change.is_edited_since => {
                result.left.push((change.path.clone(), "it was edited after the run".into()))
            }
            _ => pending.push(*change),
        }
    }
    let mut attempt = |change: &Change, step: fn(&Changes, &Change) -> io::Result<()>| {
        step(changes, change)
            .map_err(|error| result.left.push((change.path.clone(), error.to_string())))
            .is_ok()
    };
    // Open the folders up, clear the way from the leaves inward, build outward, then close them.
    pending.retain(|change| attempt(change, unlock));
    pending.reverse();
    pending.retain(|change| attempt(change, clear));
    pending.reverse();
    pending.retain(|change| attempt(change, build));
    pending.reverse();
    pending.retain(|change| attempt(change, set_folder_mode));
    result.done = pending.len();
    result
}

fn place(change: &Change) -> io::Result<(OwnedFd, &std::ffi::OsStr)> {
    Ok((open_folder_of(&change.path)?, change.path.file_name().unwrap_or_default()))
}

fn chmod_folder(change: &Change, mode: u32) -> io::Result<()> {
    let folder = open_folder_of(&change.path.join("any"))?;
    let path = format!("/proc/self/fd/{}", folder.as_raw_fd());
    Ok(chmodat(rustix::fs::CWD, path, Mode::from_raw_mode(mode), AtFlags::empty())?)
}

fn unlock(_: &Changes, change: &Change) -> io::Result<()> {
    match change.now {
        Current::Folder { mode } if mode & 0o700 != 0o700 => chmod_folder(change, mode | 0o700),
        _ => Ok(()),
    }
}

/// Removes what a rename can't replace.
fn clear(changes: &Changes, change: &Change) -> io::Result<()> {
    let flags = match (&change.before, &change.now) {
        (_, Current::Absent) | (State::Folder { .. }, Current::Folder { .. }) => return Ok(()),
        (_, Current::Folder { .. }) => AtFlags::REMOVEDIR,
        (State::Absent | State::Folder { .. }, _) => AtFlags::empty(),
        _ => return Ok(()),
    };
    if matches!(change.before, State::File { .. }) {
        changes.open_kept(&change.before)?;
    }
    let (dir, name) = place(change)?;
    unlinkat(dir, name, flags).map_err(|errno| match errno {
        rustix::io::Errno::NOTEMPTY => io::Error::other("it holds files that undo doesn't cover"),
        errno => errno.into(),
    })
}

fn build(changes: &Changes, change: &Change) -> io::Result<()> {
    match (&change.before, &change.now) {
        (State::Absent | State::Lost(_), _) | (State::Folder { .. }, Current::Folder { .. }) => {
            return Ok(());
        }
        (State::Folder { .. }, _) => {
            return place(change).and_then(|(dir, name)| Ok(mkdirat(dir, name, Mode::RWXU)?));
        }
        _ => {}
    }
    let (dir, name) = place(change)?;
    let _ = unlinkat(&dir, TEMPORARY, AtFlags::empty());
    let write = || -> io::Result<()> {
        if let State::Link(target) = &change.before {
            symlinkat(target, &dir, TEMPORARY)?;
        } else if let State::File { mode, modified: (tv_sec, tv_nsec), .. } = change.before {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(openat(&dir, TEMPORARY, flags, Mode::RUSR)?);
            io::copy(&mut changes.open_kept(&change.before)?, &mut file)?;
            fchmod(&file, Mode::from_raw_mode(mode))?;
            // Git trusts a file that is older than its index, so the index gets its old time back.
            // Other files count as new, or a build would keep what it made from the undone text.
            if name == "index" && change.path.iter().any(|name| name == ".git") {
                let time = Timespec { tv_sec, tv_nsec };
                futimens(&file, &Timestamps { last_access: time, last_modification: time })?;
            }
        }
        Ok(renameat(&dir, TEMPORARY, &dir, name)?)
    };
    write().inspect_err(|_| _ = unlinkat(&dir, TEMPORARY, AtFlags::empty()))
}

fn set_folder_mode(_: &Changes, change: &Change) -> io::Result<()> {
    if let State::Folder { mode } = change.before { chmod_folder(change, mode) } else { Ok(()) }
}
