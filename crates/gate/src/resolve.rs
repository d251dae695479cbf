//! Resolves a caller's path as the kernel would for that caller, and says where the result lies.

use crate::caller::{Caller, PATH_MAX};
use crate::{FileId, Gate, id_of};
use jail_spec::write_rules::Area;
use rustix::fs::{
    AtFlags, CWD, FileType, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags, Stat, fstat, fstatfs,
    openat, openat2, readlinkat, statat,
};
use rustix::io::Errno;
use rustix::path::DecInt;
use std::ffi::{OsStr, OsString};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

const MAX_LINKS: u32 = 40;
/// How many folders deep a path may go on, past the longest one that the kernel names.
const MAX_CLIMB: usize = 1024;
const HANDLE: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
const FOLDER: OFlags = HANDLE.union(OFlags::DIRECTORY);
const DELETED: &[u8] = b" (deleted)";

#[derive(Clone, Debug)]
pub struct Lookup {
    /// One of the caller's descriptors, or `AT_FDCWD`.
    pub start: i32,
    pub path: Vec<u8>,
    pub resolve: ResolveFlags,
}

/// What a call is about, where that must already exist.
#[derive(Debug)]
pub enum Subject {
    Path { lookup: Lookup, follow: bool },
    Fd(i32),
}

/// A place in a writable tree, by a path that holds no link.
#[derive(Clone, Debug)]
pub struct Place {
    pub root: usize,
    pub path: PathBuf,
}

/// A name in a folder. It may or may not exist.
#[derive(Debug)]
pub struct Entry {
    pub dir: OwnedFd,
    pub name: OsString,
    pub trailing_slash: bool,
    /// `None` outside the writable trees, and for `.` and `..`.
    pub place: Option<Place>,
}

impl Entry {
    /// The name as the caller wrote it, for calls that never follow their last component.
    pub fn as_written(&self) -> OsString {
        let mut name = self.name.clone();
        name.push(if self.trailing_slash { "/" } else { "" });
        name
    }

    pub fn stat(&self) -> Result<Option<Stat>, Errno> {
        match statat(&self.dir, &self.name, AtFlags::SYMLINK_NOFOLLOW) {
            Err(Errno::NOENT) => Ok(None),
            other => other.map(Some),
        }
    }

    /// The errno for creating a file at a name that ends in a slash.
    pub fn cannot_be_a_file(&self) -> Errno {
        self.unsearchable().unwrap_or(Errno::ISDIR)
    }

    /// `EACCES`, if no name can be looked up in the folder.
    pub fn unsearchable(&self) -> Option<Errno> {
        self.stat().err().filter(|errno| *errno == Errno::ACCESS)
    }

    fn is_dots(&self) -> bool {
        self.name == "." || self.name == ".."
    }
}

/// Something that exists, held by an `O_PATH` descriptor.
#[derive(Debug)]
pub struct Object {
    pub fd: OwnedFd,
    pub stat: Stat,
    pub standing: Standing,
}

#[derive(Debug)]
pub enum Standing {
    /// Its `place` is never `None`.
    Named(Entry),
    /// A writable tree's own top, or a file in the tree whose name is gone.
    Nameless(usize),
    Outside,
}

impl Object {
    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }
}

pub enum Found {
    Absent(Entry),
    Present(Object),
}

/// The folder part, the last name, and whether slashes follow that.
fn split(path: &[u8]) -> (&[u8], &[u8], bool) {
    let Some(last) = path.iter().rposition(|byte| *byte != b'/') else { return (path, b".", true) };
    let start = path[..last].iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1);
    (&path[..start], &path[start..=last], last + 1 < path.len())
}

fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

fn or_here(path: &[u8]) -> &Path {
    as_path(if path.is_empty() { b"." } else { path })
}

impl Gate {
    /// Resolves all but the last component.
    pub(crate) fn entry(&self, caller: &Caller, lookup: &Lookup) -> Result<Entry, Errno> {
        self.entry_counting(caller, lookup, &mut 0)
    }

    fn entry_counting(
        &self,
        caller: &Caller,
        lookup: &Lookup,
        links: &mut u32,
    ) -> Result<Entry, Errno> {
        if lookup.path.is_empty() {
            return Err(Errno::NOENT);
        }
        let (mut folder, name, trailing_slash) = split(&lookup.path);
        if let Some(private) =
            self.settings.shared_memory.as_ref().filter(|_| folder == b"/dev/shm/")
        {
            folder = private.as_os_str().as_bytes();
        }
        let start =
            || if folder.starts_with(b"/") { open_top() } else { caller.open_fd(lookup.start) };
        let (dir, place) = if !lookup.resolve.is_empty() {
            let start = if lookup.resolve.contains(ResolveFlags::IN_ROOT) {
                caller.open_fd(lookup.start)
            } else {
                start()
            };
            let resolve = lookup.resolve | ResolveFlags::NO_MAGICLINKS;
            self.placed(openat2(start?, or_here(folder), FOLDER, Mode::empty(), resolve)?)
        } else if let Some(found) = self.shortcut(caller, lookup.start, folder) {
            found.map(|(dir, place)| (dir, Some(place)))?
        } else {
            self.placed(self.walk(caller, start()?, folder, links)?)
        };
        Ok(named(dir, place, name, trailing_slash))
    }

    /// The usual case in one call: a path with no link and no `..`, opened from its tree's top.
    fn shortcut(
        &self,
        caller: &Caller,
        start: i32,
        folder: &[u8],
    ) -> Option<Result<(OwnedFd, Place), Errno>> {
        let place = self.place_if_no_link(caller, start, folder)?;
        match self.open_beneath(place.root, &place.path, FOLDER, ResolveFlags::NO_XDEV) {
            Ok(dir) => Some(Ok((dir, place))),
            Err(Errno::NOENT) => Some(Err(Errno::NOENT)),
            Err(_) => None,
        }
    }

    /// Where a path with no `..` lies, provided that it crosses no link and no mount.
    pub(crate) fn place_if_no_link(
        &self,
        caller: &Caller,
        start: i32,
        path: &[u8],
    ) -> Option<Place> {
        let mut whole =
            if path.starts_with(b"/") { b"/".to_vec() } else { caller.fd_path(start).ok()? };
        if !whole.starts_with(b"/") || whole.ends_with(DELETED) {
            return None;
        }
        whole.reserve(path.len() + 64);
        for name in
            path.split(|byte| *byte == b'/').filter(|name| !name.is_empty() && *name != b".")
        {
            whole.extend((whole.len() > 1).then_some(b'/'));
            whole.extend(Some(name).filter(|_| name != b"..")?);
        }
        let path = PathBuf::from(OsString::from_vec(whole));
        Some(Place { root: self.root_of(&path)?, path })
    }

    /// Follows links by hand, because `/proc/self` must mean the caller and not the gate.
    fn walk(
        &self,
        caller: &Caller,
        start: OwnedFd,
        path: &[u8],
        links: &mut u32,
    ) -> Result<OwnedFd, Errno> {
        match openat2(&start, or_here(path), FOLDER, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Err(Errno::LOOP) => {}
            other => return other,
        }
        let mut dir = if path.starts_with(b"/") { open_top()? } else { start };
        for name in
            path.split(|byte| *byte == b'/').filter(|name| !name.is_empty()).map(OsStr::from_bytes)
        {
            dir = match openat2(&dir, name, FOLDER, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
                Err(Errno::LOOP) => match self.read_link(caller, &dir, name, links)? {
                    Target::Path(target) => self.walk(caller, dir, &target, links)?,
                    Target::Object(object) => openat(object, ".", FOLDER, Mode::empty())?,
                },
                other => other?,
            };
        }
        Ok(dir)
    }

    fn read_link(
        &self,
        caller: &Caller,
        dir: &OwnedFd,
        name: &OsStr,
        links: &mut u32,
    ) -> Result<Target, Errno> {
        *links += 1;
        if *links > MAX_LINKS {
            return Err(Errno::LOOP);
        }
        let plain = || Ok(Target::Path(readlinkat(dir, name, Vec::new())?.into_bytes()));
        if fstatfs(dir)?.f_type != PROC_SUPER_MAGIC {
            return plain();
        }
        let path = self.path_of(dir)?;
        let owner = path.strip_prefix("/proc").map_err(|_| Errno::ACCESS)?.iter().next();
        match (owner, name.as_bytes()) {
            (None, b"self") => Ok(Target::Path(caller.process.to_string().into())),
            (None, b"thread-self") => {
                Ok(Target::Path(format!("{}/task/{}", caller.process, caller.thread).into()))
            }
            (Some(owner), _) if owner.as_bytes().iter().all(u8::is_ascii_digit) => {
                // The gate could open its own descriptors, which the caller could not.
                if statat(&self.callers.proc, Path::new("self/task").join(owner), AtFlags::empty())
                    .is_ok()
                {
                    return Err(Errno::ACCESS);
                }
                openat(dir, name, HANDLE, Mode::empty()).map(Target::Object)
            }
            _ => plain(),
        }
    }

    /// Resolves the whole path.
    pub(crate) fn find(
        &self,
        caller: &Caller,
        lookup: &Lookup,
        follow: bool,
        is_creating: bool,
    ) -> Result<Found, Errno> {
        let mut links = 0;
        let mut entry = self.entry_counting(caller, lookup, &mut links)?;
        let mut restricted = (!lookup.resolve.is_empty()).then(|| lookup.clone());
        loop {
            if is_creating && entry.trailing_slash {
                return Err(entry.cannot_be_a_file());
            }
            let resolve = lookup.resolve & ResolveFlags::NO_XDEV;
            let fd = match openat2(
                &entry.dir,
                &entry.name,
                HANDLE | OFlags::NOFOLLOW,
                Mode::empty(),
                resolve,
            ) {
                Err(Errno::NOENT) => return Ok(Found::Absent(entry)),
                other => other?,
            };
            let stat = fstat(&fd)?;
            let wants_folder = entry.trailing_slash;
            if !FileType::from_raw_mode(stat.st_mode).is_symlink() || !follow && !wants_folder {
                return as_wanted(self.object(entry, fd, stat)?, wants_folder);
            }
            if lookup.resolve.contains(ResolveFlags::NO_SYMLINKS) {
                return Err(Errno::LOOP);
            }
            entry = match (
                self.read_link(caller, &entry.dir, &entry.name, &mut links)?,
                &mut restricted,
            ) {
                (Target::Object(_), Some(_)) => return Err(Errno::LOOP),
                (Target::Object(fd), None) => return as_wanted(self.locate(fd)?, wants_folder),
                // The kernel enforces the restrictions, so it has to see the path from its start.
                (Target::Path(target), Some(whole)) => {
                    let folder = if target.starts_with(b"/") { &[] } else { split(&whole.path).0 };
                    whole.path = [folder, &target].concat();
                    self.entry_counting(caller, whole, &mut links)?
                }
                (Target::Path(target), None) => {
                    let (folder, name, trailing_slash) = split(&target);
                    let (dir, place) =
                        self.placed(self.walk(caller, entry.dir, folder, &mut links)?);
                    named(dir, place, name, trailing_slash)
                }
            };
            entry.trailing_slash |= wants_folder;
        }
    }

    pub(crate) fn subject(&self, caller: &Caller, subject: &Subject) -> Result<Object, Errno> {
        match subject {
            Subject::Fd(fd) => self.locate(caller.open_fd(*fd)?),
            Subject::Path { lookup, follow } => match self.find(caller, lookup, *follow, false)? {
                Found::Present(object) => Ok(object),
                Found::Absent(_) => Err(Errno::NOENT),
            },
        }
    }

    fn object(&self, entry: Entry, fd: OwnedFd, stat: Stat) -> Result<Object, Errno> {
        let standing = match self.root_at(id_of(&stat)) {
            _ if entry.is_dots() => return self.locate(fd),
            Some(root) => Standing::Nameless(root),
            None if entry.place.is_some() => Standing::Named(entry),
            None => Standing::Outside,
        };
        Ok(Object { fd, stat, standing })
    }

    /// Works out where a descriptor lies. Its path only counts if opening that leads back to it.
    fn locate(&self, fd: OwnedFd) -> Result<Object, Errno> {
        let stat = fstat(&fd)?;
        let path = self.path_of(&fd)?;
        let by_name = || {
            let (folder, name) = (path.parent()?, path.file_name()?);
            let (dir, place) = self.reopen_folder(folder)?;
            let entry = named(dir, Some(place), name.as_bytes(), false);
            (id_of(&entry.stat().ok()??) == id_of(&stat)).then_some(Standing::Named(entry))
        };
        let unlinked = || {
            let root =
                self.root_of(&path).filter(|_| path.as_os_str().as_bytes().ends_with(DELETED))?;
            // It may have another name by now, as a file from `O_TMPFILE` does once it is linked.
            // No call gives a file a protected name, and the guard lists those that had one at launch.
            (stat.st_nlink == 0 || stat.st_dev == self.roots[root].1.0)
                .then_some(Standing::Nameless(root))
        };
        let standing =
            self.root_at(id_of(&stat)).map(Standing::Nameless).or_else(by_name).or_else(unlinked);
        Ok(Object { fd, stat, standing: standing.unwrap_or(Standing::Outside) })
    }

    fn placed(&self, dir: OwnedFd) -> (OwnedFd, Option<Place>) {
        let check = || {
            let (again, place) = self.reopen_folder(&self.path_of(&dir).ok()?)?;
            (id_of(&fstat(&again).ok()?) == id_of(&fstat(&dir).ok()?)).then_some((again, place))
        };
        check().map_or((dir, None), |(again, place)| (again, Some(place)))
    }

    /// The project may span mounts. In the other trees, a mount is something else's.
    pub(crate) fn reopen_folder(&self, path: &Path) -> Option<(OwnedFd, Place)> {
        let root = self.root_of(path)?;
        let resolve = if self.area(root) == Area::Work {
            ResolveFlags::empty()
        } else {
            ResolveFlags::NO_XDEV
        };
        Some((
            self.open_beneath(root, path, FOLDER, resolve).ok()?,
            Place { root, path: path.to_owned() },
        ))
    }

    fn open_beneath(
        &self,
        root: usize,
        path: &Path,
        flags: OFlags,
        resolve: ResolveFlags,
    ) -> Result<OwnedFd, Errno> {
        let resolve = resolve | ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH;
        let (mut rest, mut dir) = (self.relative(root, path).as_os_str().as_bytes(), None);
        loop {
            let start = dir.as_ref().unwrap_or(&self.roots[root].0);
            // A tree may be deeper than the longest path that one call takes.
            let Some(slash) =
                rest.get(..PATH_MAX).and_then(|part| part.iter().rposition(|byte| *byte == b'/'))
            else {
                return openat2(start, or_here(rest), flags, Mode::empty(), resolve);
            };
            dir = Some(openat2(start, &rest[..slash], FOLDER, Mode::empty(), resolve)?);
            rest = &rest[slash + 1..];
        }
    }

    pub(crate) fn relative<'a>(&self, root: usize, path: &'a Path) -> &'a Path {
        let rest =
            &path.as_os_str().as_bytes()[self.settings.guard.roots[root].path.as_os_str().len()..];
        as_path(rest.strip_prefix(b"/").unwrap_or(rest))
    }

    pub(crate) fn path_of(&self, fd: impl AsFd) -> Result<PathBuf, Errno> {
        let (mut dir, mut names): (Option<OwnedFd>, Vec<OsString>) = (None, Vec::new());
        while names.len() < MAX_CLIMB {
            let here = dir.as_ref().map_or(fd.as_fd(), AsFd::as_fd);
            match readlinkat(&*self.own_fds, DecInt::from_fd(here), Vec::new()) {
                Err(Errno::NAMETOOLONG) => {}
                link => {
                    let top = OsString::from_vec(link?.into_bytes());
                    return Ok([top].into_iter().chain(names.into_iter().rev()).collect());
                }
            }
            // The kernel won't name a folder this deep, so find it in its parent, as `getcwd` does.
            let (inode, parent) =
                (fstat(here)?.st_ino, openat(here, "..", FOLDER - OFlags::PATH, Mode::empty())?);
            let entry =
                rustix::fs::Dir::read_from(&parent)?.flatten().find(|entry| entry.ino() == inode);
            names.push(
                OsStr::from_bytes(entry.ok_or(Errno::NOENT)?.file_name().to_bytes()).to_owned(),
            );
            dir = Some(parent);
        }
        Err(Errno::NAMETOOLONG)
    }

    /// The roots are sorted, so the last one that holds the path is the innermost.
    fn root_of(&self, path: &Path) -> Option<usize> {
        self.settings.guard.roots.iter().rposition(|root| {
            let rest = path.as_os_str().as_bytes().strip_prefix(root.path.as_os_str().as_bytes());
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(b"/"))
        })
    }

    fn root_at(&self, id: FileId) -> Option<usize> {
        self.roots.iter().position(|(_, root)| *root == id)
    }

    pub(crate) fn area(&self, root: usize) -> Area {
        self.settings.guard.roots[root].area
    }
}

enum Target {
    Path(Vec<u8>),
    /// What one of `/proc`'s magic links stands for.
    Object(OwnedFd),
}

fn open_top() -> Result<OwnedFd, Errno> {
    openat(CWD, "/", FOLDER, Mode::empty())
}

fn named(dir: OwnedFd, folder: Option<Place>, name: &[u8], trailing_slash: bool) -> Entry {
    let mut entry =
        Entry { dir, name: OsStr::from_bytes(name).to_owned(), trailing_slash, place: None };
    entry.place = folder.filter(|_| !entry.is_dots()).map(|mut place| {
        place.path.push(&entry.name);
        place
    });
    entry
}

fn as_wanted(object: Object, wants_folder: bool) -> Result<Found, Errno> {
    if wants_folder && !object.kind().is_dir() {
        Err(Errno::NOTDIR)
    } else {
        Ok(Found::Present(object))
    }
}
