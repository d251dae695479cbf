//! Reads a hostile repository's refs, loose, packed or in reftables. It follows no link.

use crate::files;
use jail_spec::reftable;
use jail_spec::undo::Head;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const PACKED: &str = "packed-refs";
pub const TABLE_LIST: &str = "reftable/tables.list";
const MAX_BYTES: u64 = 64 << 20;
const MAX_LOOSE_BYTES: u64 = 4096;
const MAX_TABLES: usize = 1000;

/// Each ref's value, which is an id in hexadecimal or `ref: NAME`.
pub type Values = BTreeMap<OsString, String>;

/// The refs that one git folder stores itself. A linked worktree's branches are its common folder's.
pub struct Refs {
    git_dir: PathBuf,
    /// The refs that have no file of their own: the packed ones, or those in reftables.
    pub listed: Values,
    /// The newest reftable, less its entries, if the folder has reftables.
    pub newest_table: Option<reftable::Table>,
    /// The inode, size and ctime of the file that `listed` was read from.
    stamp: Option<(u64, u64, i64, i64)>,
}

impl Refs {
    pub fn open(git_dir: &Path) -> io::Result<Refs> {
        let mut refs = Refs {
            git_dir: git_dir.into(),
            listed: Values::new(),
            newest_table: None,
            stamp: None,
        };
        refs.refresh()?;
        Ok(refs)
    }

    /// Reads the listed refs again, if their file has changed.
    pub fn refresh(&mut self) -> io::Result<()> {
        let stamp_of = |name: &str| {
            let file = self.git_dir.join(name).symlink_metadata().ok()?;
            Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
        };
        let tables = stamp_of(TABLE_LIST);
        let stamp = tables.or_else(|| stamp_of(PACKED));
        // Two lists of tables can have one size, one reused inode and one tick of the clock.
        if stamp == self.stamp && tables.is_none() {
            return Ok(());
        }
        (self.listed, self.newest_table, self.stamp) = (Values::new(), None, None);
        if tables.is_some() {
            self.read_tables()?;
        } else {
            self.read_packed()?;
        }
        self.listed.retain(|name, _| is_ref_name(name));
        self.stamp = stamp;
        Ok(())
    }

    fn read_packed(&mut self) -> io::Result<()> {
        for line in read(&self.git_dir.join(PACKED), MAX_BYTES)?.split(|byte| *byte == b'\n') {
            if matches!(line, [] | [b'#' | b'^', ..]) {
                continue;
            }
            let space = line.iter().position(|byte| *byte == b' ').ok_or_else(damaged)?;
            let id = String::from_utf8_lossy(&line[..space]).into_owned();
            if !is_id(&id) {
                return Err(damaged());
            }
            self.listed.insert(OsStr::from_bytes(&line[space + 1..]).into(), id);
        }
        Ok(())
    }

    fn read_tables(&mut self) -> io::Result<()> {
        let list = read(&self.git_dir.join(TABLE_LIST), MAX_BYTES)?;
        let mut newest = reftable::Table { is_sha256: false, last_update: 0, entries: Vec::new() };
        let (mut room, mut memory) = (MAX_BYTES, 0);
        for (count, name) in String::from_utf8_lossy(&list).lines().enumerate() {
            if name.contains('/') || count == MAX_TABLES {
                return Err(damaged());
            }
            let bytes = read(&self.git_dir.join("reftable").join(name), room)?;
            room -= bytes.len() as u64;
            newest = reftable::parse(&bytes).ok_or_else(damaged)?;
            memory += newest.entries.iter().map(reftable::memory_of).sum::<usize>();
            if memory > reftable::MAX_MEMORY_BYTES {
                return Err(damaged());
            }
            for (name, value) in newest.entries.drain(..) {
                match value {
                    Some(value) => self.listed.insert(name, value),
                    None => self.listed.remove(&name),
                };
            }
        }
        self.newest_table = Some(newest);
        Ok(())
    }

    /// The content of the ref's own file, which overrides a packed value.
    pub fn loose(&self, name: &OsStr) -> io::Result<Option<String>> {
        let path = self.git_dir.join(name);
        if self.newest_table.is_some() || !is_ref_name(name) || path.is_dir() {
            return Ok(None);
        }
        let text = files::read(&path, MAX_LOOSE_BYTES).map_err(|error| error.source)?;
        Ok(text.map(|text| String::from_utf8_lossy(text.trim_ascii_end()).into_owned()))
    }

    pub fn get(&self, name: &OsStr) -> io::Result<Option<String>> {
        Ok(self.loose(name)?.or_else(|| self.listed.get(name).cloned()))
    }
}

fn read(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    Ok(files::read(path, limit).map_err(|error| error.source)?.unwrap_or_default())
}

fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "git's refs are damaged")
}

pub fn is_id(value: &str) -> bool {
    matches!(value.len(), 40 | 64) && value.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether this is `HEAD` or a name beneath `refs/`, and so safe to use as a path.
pub fn is_ref_name(name: &OsStr) -> bool {
    let is_plain = |part: &[u8]| !matches!(part, [] | [b'.', ..]) && !part.ends_with(b".lock");
    let bytes = name.as_bytes();
    name == "HEAD" || bytes.starts_with(b"refs/") && bytes.split(|byte| *byte == b'/').all(is_plain)
}

/// The folder that holds the objects and the branches. A `commondir` file isn't believed.
pub fn common_dir(git_dir: &Path) -> &Path {
    match git_dir.parent().filter(|parent| parent.ends_with("worktrees")).and_then(Path::parent) {
        Some(common) if !git_dir.join("objects").exists() => common,
        _ => git_dir,
    }
}

/// Where `HEAD` is, given a way to look up a ref in a git folder.
pub fn head_by(
    git_dir: &Path,
    mut get: impl FnMut(&Path, &OsStr) -> io::Result<Option<String>>,
) -> io::Result<Head> {
    let value = get(git_dir, "HEAD".as_ref())?;
    let branch = value.as_deref().and_then(|value| value.strip_prefix("ref: ")).map(OsString::from);
    let commit = match &branch {
        Some(branch) => get(common_dir(git_dir), branch)?,
        None => value,
    };
    Ok(Head { branch, commit: commit.filter(|commit| is_id(commit)) })
}

pub fn head(git_dir: &Path) -> io::Result<Head> {
    head_by(git_dir, |dir, name| Refs::open(dir)?.get(name))
}
