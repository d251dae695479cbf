//! What a caller asks to have resolved, and what comes of it.

use crate::descriptors::kind_of;
use rustix::fs::{AtFlags, FileType, ResolveFlags, Stat, statat};
use rustix::io::Errno;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Lookup {
    /// One of the caller's descriptors, or `AT_FDCWD`.
    pub start: i32,
    pub path: Vec<u8>,
    pub resolve: ResolveFlags,
}

impl Lookup {
    pub fn new(start: i32, path: Vec<u8>) -> Self {
        Lookup { start, path, resolve: ResolveFlags::empty() }
    }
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

impl Place {
    pub fn join(&self, relative: &Path) -> Place {
        Place { root: self.root, path: self.path.join(relative) }
    }

    /// The path of the folder that holds it.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }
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
    /// `folder` is where `dir` lies.
    pub(super) fn new(
        dir: OwnedFd,
        folder: Option<Place>,
        name: &[u8],
        trailing_slash: bool,
    ) -> Entry {
        let mut entry =
            Entry { dir, name: OsStr::from_bytes(name).to_owned(), trailing_slash, place: None };
        if let Some(mut place) = folder.filter(|_| !entry.is_dots()) {
            place.path.push(&entry.name);
            entry.place = Some(place);
        }
        entry
    }

    /// The folder that holds this entry, as an entry.
    pub fn parent(&self) -> io::Result<Entry> {
        let place = self
            .place
            .as_ref()
            .map(|place| Place { root: place.root, path: place.folder().to_owned() });
        Ok(Entry { dir: self.dir.try_clone()?, name: ".".into(), trailing_slash: false, place })
    }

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

    pub fn is_dots(&self) -> bool {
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
        kind_of(&self.stat)
    }

    /// Its name in a writable tree.
    pub fn named(&self) -> Option<(&Entry, &Place)> {
        match &self.standing {
            Standing::Named(entry) => Some((entry, entry.place.as_ref()?)),
            Standing::Nameless(_) | Standing::Outside => None,
        }
    }

    /// The writable tree that holds it.
    pub fn root(&self) -> Option<usize> {
        match &self.standing {
            Standing::Named(entry) => Some(entry.place.as_ref()?.root),
            Standing::Nameless(root) => Some(*root),
            Standing::Outside => None,
        }
    }
}

pub enum Found {
    Absent(Entry),
    Present(Object),
}
