//! The steps that put one path back. Each is atomic, and none follows a link.

use super::changes::Changes;
use super::item::Change;
use super::look::{self, Folders, open_folder};
use super::names::temporary_name;
use super::obstacle::Obstacle;
use super::put::{backdate, make_folders};
use jail_spec::undo::{Found, State};
use rustix::fs::{
    AtFlags, CWD, Mode, OFlags, RenameFlags, chmodat, fchmod, mkdirat, openat, renameat,
    renameat_with, symlinkat, unlinkat,
};
use rustix::io::Errno;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::path::Path;

pub struct Step<'a> {
    pub change: &'a Change,
    /// What was at the path when it was kept.
    pub now: Found,
    pub kept: Option<State>,
    pub obstacle: Option<Obstacle>,
}

pub type Act = fn(&Changes, &mut Folders, &Step<'_>) -> Result<(), Obstacle>;

impl<'a> Step<'a> {
    pub fn new(change: &'a Change) -> Self {
        Step { change, now: change.now.clone(), kept: None, obstacle: change.obstacle.clone() }
    }

    pub fn involves_a_folder(&self) -> bool {
        matches!(self.change.before, State::Folder { .. })
            || matches!(self.now, Found::Folder { .. })
    }

    /// The user may have saved a file since it was compared, for instance at the prompt.
    fn check_unchanged(&self, folders: &mut Folders) -> Result<(), Obstacle> {
        let is_same = look::is_same(&folders.look(&self.change.path), &self.now);
        if is_same { Ok(()) } else { Err(Obstacle::Edited) }
    }
}

fn chmod_folder(path: &Path, mode: u32) -> Result<(), Obstacle> {
    let folder = open_folder(path)?;
    let path = format!("/proc/self/fd/{}", folder.as_raw_fd());
    Ok(chmodat(CWD, path, Mode::from_raw_mode(mode), AtFlags::empty())?)
}

pub fn unlock(_: &Changes, _: &mut Folders, step: &Step<'_>) -> Result<(), Obstacle> {
    match step.now {
        Found::Folder { mode } if mode & 0o700 != 0o700 => {
            chmod_folder(&step.change.path, mode | 0o700)
        }
        _ => Ok(()),
    }
}

/// Removes what a rename can't replace.
pub fn clear(_: &Changes, folders: &mut Folders, step: &Step<'_>) -> Result<(), Obstacle> {
    let flags = match (&step.change.before, &step.now) {
        (_, Found::Absent) | (State::Folder { .. }, Found::Folder { .. }) => return Ok(()),
        (_, Found::Folder { .. }) => AtFlags::REMOVEDIR,
        (State::Absent | State::Folder { .. }, _) => {
            step.check_unchanged(folders)?;
            AtFlags::empty()
        }
        _ => return Ok(()),
    };
    let (dir, name) = folders.place(&step.change.path)?;
    match unlinkat(dir, name, flags) {
        Err(Errno::NOTEMPTY) => Err(Obstacle::NotEmpty),
        removed => Ok(removed?),
    }
}

pub fn build(changes: &Changes, folders: &mut Folders, step: &Step<'_>) -> Result<(), Obstacle> {
    let Change { path, before, .. } = step.change;
    if let (State::Absent, _) | (State::Folder { .. }, Found::Folder { .. }) = (before, &step.now) {
        return Ok(());
    }
    if folders.place(path).is_err() {
        make_folders(path.parent().unwrap_or(path))?;
    }
    let (dir, name) = folders.place(path)?;
    if let State::Folder { .. } = before {
        return Ok(mkdirat(dir, name, Mode::RWXU)?);
    }
    let temporary = temporary_name(name);
    let written = write(changes, step.change, dir, &temporary);
    let installed =
        written.map_err(Obstacle::from).and_then(|()| install(folders, step, &temporary));
    if installed.is_err() {
        // This is clean-up, and the first error is the one to report.
        let _ =
            folders.place(path).and_then(|(dir, _)| unlinkat(dir, &temporary, AtFlags::empty()));
    }
    installed
}

fn write(changes: &Changes, change: &Change, dir: BorrowedFd<'_>, name: &str) -> io::Result<()> {
    if let State::Link(target) = &change.before {
        symlinkat(target, dir, name)?;
    } else if let State::File { mode, modified, .. } = change.before {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(openat(dir, name, flags, Mode::RUSR)?);
        io::copy(&mut changes.open_kept(&change.before)?, &mut file)?;
        fchmod(&file, Mode::from_raw_mode(mode))?;
        // Other files count as new, or a build would keep what it made from the undone text.
        if is_index(change) {
            backdate(&file, modified)?;
        }
    }
    Ok(())
}

pub fn is_index(change: &Change) -> bool {
    change.is_gits && change.path.ends_with("index")
}

fn install(folders: &mut Folders, step: &Step<'_>, temporary: &str) -> Result<(), Obstacle> {
    let is_free = matches!(step.now, Found::Absent | Found::Folder { .. });
    if !is_free {
        step.check_unchanged(folders)?;
    }
    let (dir, name) = folders.place(&step.change.path)?;
    let flags = if is_free { RenameFlags::NOREPLACE } else { RenameFlags::empty() };
    match renameat_with(dir, temporary, dir, name, flags) {
        Err(Errno::EXIST) => Err(Obstacle::Edited),
        // NFS knows no flags.
        Err(Errno::INVAL) if rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW).is_err() => {
            Ok(renameat(dir, temporary, dir, name)?)
        }
        renamed => Ok(renamed?),
    }
}

pub fn set_folder_mode(_: &Changes, _: &mut Folders, step: &Step<'_>) -> Result<(), Obstacle> {
    match step.change.before {
        State::Folder { mode } => chmod_folder(&step.change.path, mode),
        _ => Ok(()),
    }
}
