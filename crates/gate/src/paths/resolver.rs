//! Walks a caller's path, one link at a time.

use super::caller::Caller;
use super::entry::{Entry, Found, Lookup, Object, Place, Standing, Subject};
use super::roots::{Roots, or_here};
use crate::descriptors::{DELETED, FOLDER, HANDLE, OwnFds, id_of, kind_of, open_handle};
use jail_spec::view::PrivateFolders;
use jail_spec::write_rules::Root;
use jail_sys::files::FileError;
use rustix::fs::{
    AtFlags, CWD, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags, Stat, fstat, fstatfs, openat,
    openat2, readlinkat, statat,
};
use rustix::io::Errno;
use std::ffi::{OsStr, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The kernel's `MAXSYMLINKS`.
const MAX_LINKS: u32 = 40;
/// A folder's path gets this much spare room, so that adding the last name seldom allocates.
const ROOM_FOR_NAME: usize = 64;

pub struct Resolver {
    pub(crate) roots: Arc<Roots>,
    pub(crate) own_fds: Arc<OwnFds>,
    proc: OwnedFd,
    pub(crate) private_folders: PrivateFolders,
}

impl Resolver {
    pub fn new(roots: &[Root], private_folders: PrivateFolders) -> Result<Self, FileError> {
        Ok(Resolver {
            roots: Arc::new(Roots::open(roots)?),
            own_fds: Arc::new(OwnFds::open()?),
            proc: open_handle("/proc".as_ref(), ResolveFlags::empty())?,
            private_folders,
        })
    }

    /// Resolves all but the last component.
    pub fn entry(&self, caller: &Caller, lookup: &Lookup) -> Result<Entry, Errno> {
        self.entry_counting_links(caller, lookup, &mut 0)
    }

    fn entry_counting_links(
        &self,
        caller: &Caller,
        lookup: &Lookup,
        links: &mut u32,
    ) -> Result<Entry, Errno> {
        if lookup.path.is_empty() {
            return Err(Errno::NOENT);
        }
        let is_in_root = lookup.resolve.contains(ResolveFlags::IN_ROOT);
        let private = self.private_folders.translate(&lookup.path).filter(|_| !is_in_root);
        let (folder, name, trailing_slash) = split(private.as_ref().unwrap_or(&lookup.path));
        let start = || {
            if folder.starts_with(b"/") && !is_in_root {
                open_top()
            } else {
                caller.open_fd(lookup.start)
            }
        };
        let (dir, place) = if !lookup.resolve.is_empty() {
            let resolve = lookup.resolve | ResolveFlags::NO_MAGICLINKS;
            self.placed(openat2(start()?, or_here(folder), FOLDER, Mode::empty(), resolve)?)
        } else if let Some(found) = self.shortcut(caller, lookup.start, folder) {
            found.map(|(dir, place)| (dir, Some(place)))?
        } else {
            self.placed(self.walk(caller, start()?, folder, links)?)
        };
        Ok(Entry::new(dir, place, name, trailing_slash))
    }

    /// The usual case in one call: a path with no link and no `..`, opened from its tree's top.
    fn shortcut(
        &self,
        caller: &Caller,
        start: i32,
        folder: &[u8],
    ) -> Option<Result<(OwnedFd, Place), Errno>> {
        let place = self.place_if_no_link(caller, start, folder)?;
        match self.roots.open_beneath(&place, ResolveFlags::NO_XDEV) {
            Ok(dir) => Some(Ok((dir, place))),
            Err(Errno::NOENT) => Some(Err(Errno::NOENT)),
            // The long way finds the link or the mount, or else the right errno.
            Err(_) => None,
        }
    }

    /// Where a path with no `..` lies, provided that it crosses no link and no mount.
    pub fn place_if_no_link(&self, caller: &Caller, start: i32, path: &[u8]) -> Option<Place> {
        let mut whole =
            if path.starts_with(b"/") { b"/".to_vec() } else { caller.fd_path(start).ok()? };
        if !whole.starts_with(b"/") || whole.ends_with(DELETED) {
            return None;
        }
        whole.reserve(path.len() + ROOM_FOR_NAME);
        for name in
            path.split(|byte| *byte == b'/').filter(|name| !name.is_empty() && *name != b".")
        {
            if name == b".." {
                return None;
            }
            if whole.len() > 1 {
                whole.push(b'/');
            }
            whole.extend(name);
        }
        let path = PathBuf::from(OsString::from_vec(whole));
        Some(Place { root: self.roots.holding(&path)?, path })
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
        let path = self.own_fds.path_of(dir)?;
        let owner = path.strip_prefix("/proc").map_err(|_| Errno::ACCESS)?.iter().next();
        match (owner, name.as_bytes()) {
            (None, b"self") => Ok(Target::Path(caller.process.to_string().into())),
            (None, b"thread-self") => {
                Ok(Target::Path(format!("{}/task/{}", caller.process, caller.thread).into()))
            }
            (Some(owner), _) if owner.as_bytes().iter().all(u8::is_ascii_digit) => {
                // The gate could open its own descriptors, which the caller could not.
                if self.is_own_thread(owner) {
                    return Err(Errno::ACCESS);
                }
                openat(dir, name, HANDLE, Mode::empty()).map(Target::Object)
            }
            _ => plain(),
        }
    }

    /// Whether this folder of `/proc` is the gate's own, which the kernel opens to it alone.
    pub(crate) fn is_own_thread(&self, name: &OsStr) -> bool {
        statat(&self.proc, Path::new("self/task").join(name), AtFlags::empty()).is_ok()
    }

    /// Resolves the whole path.
    pub fn find(
        &self,
        caller: &Caller,
        lookup: &Lookup,
        follow: bool,
        is_creating: bool,
    ) -> Result<Found, Errno> {
        let mut links = 0;
        let mut entry = self.entry_counting_links(caller, lookup, &mut links)?;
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
            if !kind_of(&stat).is_symlink() || !follow && !wants_folder {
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
                    self.entry_counting_links(caller, whole, &mut links)?
                }
                (Target::Path(target), None) => {
                    let (folder, name, trailing_slash) = split(&target);
                    let (dir, place) =
                        self.placed(self.walk(caller, entry.dir, folder, &mut links)?);
                    Entry::new(dir, place, name, trailing_slash)
                }
            };
            entry.trailing_slash |= wants_folder;
        }
    }

    pub fn subject(&self, caller: &Caller, subject: &Subject) -> Result<Object, Errno> {
        match subject {
            Subject::Fd(fd) => self.locate(caller.open_fd(*fd)?),
            Subject::Path { lookup, follow } => match self.find(caller, lookup, *follow, false)? {
                Found::Present(object) => Ok(object),
                Found::Absent(_) => Err(Errno::NOENT),
            },
        }
    }

    fn object(&self, entry: Entry, fd: OwnedFd, stat: Stat) -> Result<Object, Errno> {
        let standing = match self.roots.with_top(id_of(&stat)) {
            _ if entry.is_dots() => return self.locate(fd),
            Some(root) => Standing::Nameless(root),
            None if entry.place.is_some() => Standing::Named(entry),
            None => Standing::Outside,
        };
        Ok(Object { fd, stat, standing })
    }

    /// Works out where a descriptor lies.
    fn locate(&self, fd: OwnedFd) -> Result<Object, Errno> {
        let stat = fstat(&fd)?;
        let standing = self.roots.standing(&self.own_fds.path_of(&fd)?, &stat);
        Ok(Object { fd, stat, standing })
    }

    /// A folder whose place can't be confirmed counts as outside, where the gate grants nothing.
    fn placed(&self, dir: OwnedFd) -> (OwnedFd, Option<Place>) {
        match self.confirm_place(&dir) {
            Some((again, place)) => (again, Some(place)),
            None => (dir, None),
        }
    }

    fn confirm_place(&self, dir: &OwnedFd) -> Option<(OwnedFd, Place)> {
        let (again, place) = self.roots.open_folder(&self.own_fds.path_of(dir).ok()?)?;
        (id_of(&fstat(&again).ok()?) == id_of(&fstat(dir).ok()?)).then_some((again, place))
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

/// The folder part, the last name, and whether slashes follow that.
fn split(path: &[u8]) -> (&[u8], &[u8], bool) {
    let Some(last) = path.iter().rposition(|byte| *byte != b'/') else { return (path, b".", true) };
    let start = path[..last].iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1);
    (&path[..start], &path[start..=last], last + 1 < path.len())
}

fn as_wanted(object: Object, wants_folder: bool) -> Result<Found, Errno> {
    if wants_folder && !object.kind().is_dir() {
        Err(Errno::NOTDIR)
    } else {
        Ok(Found::Present(object))
    }
}
