//! Writes the undo store, in the format of [`jail_spec::undo`].

use crate::descriptors::FileId;
use crate::paths::Roots;
use jail_spec::undo::{CHANGES, Fact, HEADER, MISSED, Record, State, kept_name};
use jail_spec::write_rules::Area;
use jail_sys::files::folder_id;
use rustix::fs::{
    AtFlags, FileType, Mode, OFlags, ResolveFlags, Stat, ioctl_ficlone, linkat, openat, openat2,
    readlinkat, renameat, statat, symlinkat, unlinkat,
};
use rustix::io::Errno;
use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::Arc;

const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_RUN_BYTES: u64 = 1 << 30;
/// A link takes no time and no new space, but the file's blocks aren't freed while it lasts.
const MAX_LINKED_BYTES: u64 = 8 << 30;
const MAX_MISSED: usize = 100;
const MAX_PATHS: usize = 500_000;
const MODE_BITS: u32 = 0o7777;
const NEW: OFlags = OFlags::WRONLY.union(OFlags::CREATE).union(OFlags::EXCL).union(OFlags::CLOEXEC);

pub struct Store {
    dir: OwnedFd,
    roots: Arc<Roots>,
    changes: Option<File>,
    /// Keyed hashes of the paths on record, which the command can't make collide.
    seen: HashSet<u64>,
    /// Those of them that hold something of which there is no copy.
    lost: HashSet<u64>,
    hasher: RandomState,
    /// Files that are kept by a link, and so must never be written again.
    linked: HashSet<FileId>,
    copied_bytes: u64,
    linked_bytes: u64,
    missed: usize,
    next_number: u64,
}

/// A file that was kept by a link, on the promise that its own name is about to go.
pub struct Linked {
    number: u64,
    file: FileId,
    size: u64,
}

impl Store {
    pub fn new(dir: OwnedFd, roots: Arc<Roots>) -> Self {
        let (seen, linked) = (HashSet::new(), HashSet::new());
        Store {
            dir,
            roots,
            changes: None,
            seen,
            lost: HashSet::new(),
            hasher: RandomState::new(),
            linked,
            copied_bytes: 0,
            linked_bytes: 0,
            missed: 0,
            next_number: 0,
        }
    }

    pub fn holds(&self, file: FileId) -> bool {
        self.linked.contains(&file)
    }

    /// Whether `path` is still to be recorded.
    pub fn wants(&self, path: &Path) -> bool {
        self.seen.len() <= MAX_PATHS && !self.seen.contains(&self.hasher.hash_one(path.as_os_str()))
    }

    fn append(&mut self, path: &Path, mut state: State) -> io::Result<()> {
        if self.seen.len() == MAX_PATHS {
            state = State::Lost(format!(
                "the run changed over {MAX_PATHS} paths, and later ones weren't kept"
            ));
        }
        let (hash, is_lost) =
            (self.hasher.hash_one(path.as_os_str()), matches!(state, State::Lost(_)));
        self.record(path, Fact::Before(state))?;
        self.seen.insert(hash);
        if is_lost {
            self.lost.insert(hash);
        }
        Ok(())
    }

    pub fn record(&mut self, path: &Path, fact: Fact) -> io::Result<()> {
        let frame = jail_sys::frames::encode(&Record { path: path.to_owned(), fact })?;
        let changes = match &mut self.changes {
            Some(file) => file,
            none => none.insert(create_changes(&self.dir, &self.roots)?),
        };
        // On a full disk, part of a record would hide all that follow it.
        let written = changes.write(&frame)?;
        if written < frame.len() {
            let start = io::Seek::seek(changes, io::SeekFrom::Current(-(written as i64)))?;
            return changes.set_len(start).and(Err(Errno::NOSPC.into()));
        }
        Ok(())
    }

    /// Leaves word of a change that has been made and couldn't be recorded. Tells whether it is
    /// the first.
    pub fn note_missed(&mut self, path: &Path) -> bool {
        self.missed += 1;
        if self.missed <= MAX_MISSED {
            let name = format!("{MISSED}{}", self.missed);
            // Only a short link fits in its inode. The caller reports the gap in any case.
            let _ = symlinkat(path, &self.dir, &name)
                .or_else(|_| symlinkat(path.file_name().unwrap_or_default(), &self.dir, &name))
                .or_else(|_| symlinkat("…", &self.dir, &name));
        }
        self.missed == 1
    }

    /// Notes that nothing was at `path` until now.
    pub fn keep_absent(&mut self, path: &Path) -> io::Result<()> {
        if self.wants(path) { self.append(path, State::Absent) } else { Ok(()) }
    }

    /// Whether undo can do without the file that is at `path` now.
    pub fn can_restore(&self, path: &Path) -> bool {
        let hash = self.hasher.hash_one(path.as_os_str());
        self.seen.contains(&hash) && !self.lost.contains(&hash)
    }

    /// Has undo leave `path` alone, whatever was there before: the only copy of a file is going there.
    pub fn leave_alone(&mut self, path: &Path) -> io::Result<()> {
        if !self.can_restore(path) && !self.wants(path) {
            return Ok(());
        }
        self.append(path, State::Lost("it came from a place that undo has no copy of".into()))
    }

    pub fn note_gap(&mut self, path: &Path, reason: &str) -> io::Result<()> {
        self.append(&path.join("…"), State::Lost(reason.to_owned()))
    }

    /// Keeps whatever is at `name` in `dir`, whose full path is `path`.
    pub fn keep(&mut self, path: &Path, dir: BorrowedFd<'_>, name: &Path) -> io::Result<()> {
        if !self.wants(path) {
            return Ok(());
        }
        let stat = match statat(dir, name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => return self.append(path, State::Absent),
            other => other?,
        };
        let state = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory => {
                self.record(path, Fact::Folder(folder_id(dir, name)?))?;
                State::Folder { mode: stat.st_mode & MODE_BITS }
            }
            FileType::Symlink => State::Link(
                OsString::from_vec(readlinkat(dir, name, Vec::new())?.into_bytes()).into(),
            ),
            FileType::RegularFile if !self.has_room(&stat) => {
                State::Lost("it is too large for the undo store".into())
            }
            FileType::RegularFile => return self.keep_by_copy(path, dir, name, &stat),
            _ => State::Lost("it is a FIFO or a socket".into()),
        };
        self.append(path, state)
    }

    fn keep_by_copy(
        &mut self,
        path: &Path,
        dir: BorrowedFd<'_>,
        name: &Path,
        stat: &Stat,
    ) -> io::Result<()> {
        let size = stat.st_size as u64;
        match self.copy(dir, name, &kept_name(self.next_number), size) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                return self.append(path, State::Lost("it couldn't be read".into()));
            }
            copied => copied?,
        }
        self.copied_bytes += size;
        let state = self.number(stat);
        self.append(path, state)
    }

    /// Keeps a file that is about to lose its only name. `None` means that it takes a copy.
    pub fn keep_by_link(
        &mut self,
        path: &Path,
        tree: &OwnedFd,
        relative: &Path,
        stat: &Stat,
    ) -> Option<Linked> {
        let is_plain = FileType::from_raw_mode(stat.st_mode).is_file()
            && stat.st_nlink == 1
            && stat.st_mode & libc::S_IRUSR != 0;
        let size = stat.st_size as u64;
        if !is_plain || !self.wants(path) || size > MAX_LINKED_BYTES - self.linked_bytes {
            return None;
        }
        let linked = Linked { number: self.next_number, file: (stat.st_dev, stat.st_ino), size };
        linkat(tree, relative, &self.dir, kept_name(linked.number), AtFlags::empty()).ok()?;
        let state = self.number(stat);
        if self.append(path, state).is_err() {
            // This is clean-up. The copy that is tried next meets the same error, and reports it.
            let _ = unlinkat(&self.dir, kept_name(linked.number), AtFlags::empty());
            return None;
        }
        self.linked_bytes += size;
        self.linked.insert(linked.file);
        Some(linked)
    }

    /// The name didn't go after all, so the link has to become a copy.
    pub fn detach(&mut self, Linked { number, file, size }: Linked) -> io::Result<()> {
        self.copy(std::os::fd::AsFd::as_fd(&self.dir), kept_name(number).as_ref(), "copy", size)?;
        renameat(&self.dir, "copy", &self.dir, kept_name(number))?;
        self.linked.remove(&file);
        Ok(())
    }

    fn has_room(&self, stat: &Stat) -> bool {
        stat.st_size as u64 <= MAX_FILE_BYTES.min(MAX_RUN_BYTES.saturating_sub(self.copied_bytes))
    }

    fn number(&mut self, stat: &Stat) -> State {
        let (number, size) = (self.next_number, stat.st_size as u64);
        self.next_number += 1;
        State::File {
            number,
            size,
            mode: stat.st_mode & MODE_BITS,
            modified: (stat.st_mtime, stat.st_mtime_nsec as i64),
        }
    }

    fn copy(&self, dir: BorrowedFd<'_>, name: &Path, copy_name: &str, size: u64) -> io::Result<()> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        // Outside the lock, another run could put a link on the way.
        let original = openat2(dir, name, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)?;
        let mut copy = File::from(openat(&self.dir, copy_name, NEW, Mode::RUSR)?);
        let copied = fill(&mut copy, original.into(), size);
        if copied.is_err() {
            // This is clean-up, and the first error is the one to report.
            let _ = unlinkat(&self.dir, copy_name, AtFlags::empty());
        }
        copied
    }
}

fn create_changes(dir: &OwnedFd, roots: &Roots) -> io::Result<File> {
    let mode = Mode::RUSR | Mode::WUSR;
    let mut file = File::from(openat(dir, CHANGES, (NEW - OFlags::EXCL) | OFlags::TRUNC, mode)?);
    // The umask is the last caller's, and may be anything.
    rustix::fs::fchmod(&file, mode)?;
    let mut start = HEADER.to_vec();
    for root in roots.iter().filter(|root| root.area == Area::Work) {
        // A write grant may be a single file, which is judged by its content alone.
        if let Ok(id) = folder_id(&root.fd, "".as_ref()) {
            let record = Record { path: root.path.clone(), fact: Fact::Root(id) };
            start.extend(jail_sys::frames::encode(&record)?);
        }
    }
    file.write_all(&start)?;
    Ok(file)
}

fn fill(copy: &mut File, original: File, size: u64) -> io::Result<()> {
    rustix::fs::fchmod(&*copy, Mode::RUSR)?;
    // Only some filesystems can share blocks between two files.
    if ioctl_ficlone(&*copy, &original).is_err() {
        io::copy(&mut original.take(size), copy)?;
    }
    Ok(())
}
