//! Compares the undo store with the files as they are now. It follows no link.

use super::{CHANGES, END, Record, State, after_header, kept_name};
use jail_spec::text::printable;
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Stat, openat, openat2, readlinkat, statat,
};
use rustix::io::Errno;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MAX_TEXT_BYTES: u64 = 4 << 20;

/// What is at a path now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Current {
    Absent,
    File { size: u64, mode: u32 },
    Link(PathBuf),
    Folder { mode: u32 },
    Other,
}

#[derive(Clone, Debug)]
pub struct Change {
    pub path: PathBuf,
    pub before: State,
    pub now: Current,
    /// Whether somebody has changed it since the run ended.
    pub is_edited_since: bool,
}

#[derive(Debug)]
pub struct Changes {
    run: PathBuf,
    /// Sorted by path, so a folder comes before what it holds.
    pub list: Vec<Change>,
    /// Part of the record can't be read, so the list may be short.
    pub is_damaged: bool,
    /// With no mark of the run's end, a file that was still being written counts as edited since.
    pub is_unfinished: bool,
}

impl Changes {
    pub fn read(run: &Path) -> io::Result<Changes> {
        let mut changes = Changes {
            run: run.to_owned(),
            list: Vec::new(),
            is_damaged: false,
            is_unfinished: false,
        };
        let bytes = match fs::read(run.join(CHANGES)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(changes),
            other => other?,
        };
        let mut rest = after_header(&bytes)?;
        let mut records = BTreeMap::new();
        while let Some(record) = jail_sys::frames::take::<Record>(&mut rest) {
            if matches!(record.state, State::Lost(_)) || !records.contains_key(&record.path) {
                records.insert(record.path, record.state);
            }
        }
        changes.is_damaged = !rest.is_empty();
        let end = run.join(END).metadata().or_else(|_| {
            changes.is_unfinished = true;
            run.join(CHANGES).metadata()
        })?;
        for (path, before) in records {
            let (now, stat) = look(&path);
            let is_later = |stat: Stat| {
                (stat.st_ctime, stat.st_ctime_nsec as i64) > (end.mtime(), end.mtime_nsec())
            };
            // A folder's time also moves when a name in it does.
            let is_edited_since =
                !matches!(now, Current::Folder { .. }) && stat.is_some_and(is_later);
            let change = Change { path, before, now, is_edited_since };
            if changes.differs(&change) {
                changes.list.push(change);
            }
        }
        Ok(changes)
    }

    fn differs(&self, change: &Change) -> bool {
        match (&change.before, &change.now) {
            (State::Absent, Current::Absent) => false,
            (State::Link(before), Current::Link(now)) => before != now,
            (State::Folder { mode: before }, Current::Folder { mode: now }) => before != now,
            (State::File { size, mode, .. }, now)
                if *now == (Current::File { size: *size, mode: *mode }) =>
            {
                !matches!((self.open_kept(&change.before), open_current(&change.path)), (Ok(a), Ok(b)) if is_same(&a, &b))
            }
            _ => true,
        }
    }

    pub(super) fn open_kept(&self, state: &State) -> io::Result<File> {
        let State::File { number, size, .. } = state else {
            return Err(io::ErrorKind::NotFound.into());
        };
        let file = File::open(self.run.join(kept_name(*number))).ok();
        file.filter(|file| file.metadata().is_ok_and(|metadata| metadata.len() == *size))
            .ok_or_else(|| io::Error::other("its copy in the undo store is damaged"))
    }

    /// The lines of a unified diff, escaped. `None` if either side isn't text.
    pub fn patch(&self, change: &Change) -> Option<Vec<String>> {
        let text = |file: io::Result<File>| {
            let mut text = String::new();
            let length = file.ok()?.take(MAX_TEXT_BYTES).read_to_string(&mut text).ok()?;
            ((length as u64) < MAX_TEXT_BYTES && !text.contains('\0')).then_some(text)
        };
        let before = match &change.before {
            State::File { .. } => text(self.open_kept(&change.before))?,
            State::Link(target) => format!("(a link to {})\n", printable(target)),
            State::Lost(_) => return None,
            _ => String::new(),
        };
        let now = match &change.now {
            Current::File { .. } => text(open_current(&change.path))?,
            Current::Link(target) => format!("(a link to {})\n", printable(target)),
            _ => String::new(),
        };
        let diff = similar::TextDiff::configure()
            .timeout(std::time::Duration::from_secs(2))
            .diff_lines(&before, &now);
        let escape = |line: &str| line.split('\t').map(printable).collect::<Vec<_>>().join("\t");
        Some(diff.unified_diff().to_string().split_terminator('\n').map(escape).collect())
    }
}

pub(super) fn open_folder_of(path: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    openat2(CWD, path.parent().unwrap_or(path), flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

fn open_current(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(openat(open_folder_of(path)?, path.file_name().unwrap_or_default(), flags, Mode::empty())?
        .into())
}

/// What lies behind a link counts as absent: it isn't at this path.
fn look(path: &Path) -> (Current, Option<Stat>) {
    let name = path.file_name().unwrap_or_default();
    let found = open_folder_of(path)
        .and_then(|dir| Ok((statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW)?, dir)));
    let (stat, dir) = match found {
        Ok(found) => found,
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => return (Current::Absent, None),
        Err(_) => return (Current::Other, None),
    };
    let mode = stat.st_mode & 0o7777;
    let now = match FileType::from_raw_mode(stat.st_mode) {
        FileType::RegularFile => Current::File { size: stat.st_size as u64, mode },
        FileType::Directory => Current::Folder { mode },
        _ => readlinkat(dir, name, Vec::new()).map_or(Current::Other, |target| {
            Current::Link(OsString::from_vec(target.into_bytes()).into())
        }),
    };
    (now, Some(stat))
}

fn is_same(a: &File, b: &File) -> bool {
    let chunk = |file: &File| {
        let mut chunk = Vec::new();
        file.take(1 << 20).read_to_end(&mut chunk).ok().map(|_| chunk)
    };
    loop {
        match (chunk(a), chunk(b)) {
            (Some(a), Some(b)) if a == b && a.is_empty() => return true,
            (Some(a), Some(b)) if a == b => {}
            _ => return false,
        }
    }
}
