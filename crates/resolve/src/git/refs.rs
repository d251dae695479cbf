//! Reads refs, from files or from a reftable. Refs that can't be read are an error.

use crate::error::Error;
use crate::host::list;
use crate::host::trace::trace;
use jail_spec::reftable;
use jail_sys::files;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

const MAX_LIST_BYTES: u64 = 256 << 20;
const MAX_REF_BYTES: u64 = 64 << 10;
const MAX_LOOSE_REFS: usize = 1_000_000;
/// Git itself stops here.
const MAX_SYMBOLIC_DEPTH: usize = 5;
const HEX_LENGTHS: [usize; 2] = [40, 64];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Object(String),
    Symbolic(Vec<u8>),
}

/// The refs that one git folder stores itself, by their full names.
#[derive(Default)]
pub struct Refs(pub BTreeMap<Vec<u8>, Target>);

impl Refs {
    pub fn read(git_dir: &Path, is_reftable: bool) -> Result<Refs, Error> {
        let mut refs = Refs::default();
        if is_reftable {
            refs.read_tables(&git_dir.join("reftable"))?;
        } else {
            // Packing moves a ref from its file to the list, so this order can't miss one.
            refs.read_loose(git_dir)?;
            refs.read_packed(&git_dir.join("packed-refs"))?;
            refs.read_stashes(&git_dir.join("logs/refs/stash"))?;
        }
        Ok(refs)
    }

    fn read_loose(&mut self, git_dir: &Path) -> Result<(), Error> {
        let mut pending = list(&git_dir.join("refs"))?;
        pending.push(git_dir.join("HEAD"));
        for _ in 0..MAX_LOOSE_REFS {
            let Some(path) = pending.pop() else { return Ok(()) };
            if path.is_dir() {
                pending.extend(list(&path)?);
            } else if let Some(target) = loose_target(&path)? {
                let name = path.strip_prefix(git_dir).unwrap_or(&path);
                self.0.insert(name.as_os_str().as_bytes().to_vec(), target);
            }
        }
        Err(Error::Refs(git_dir.join("refs")))
    }

    fn read_packed(&mut self, path: &Path) -> Result<(), Error> {
        let text = read(path, MAX_LIST_BYTES)?;
        for line in lines(&text).filter(|line| !matches!(line[0], b'#' | b'^')) {
            let id = leading_id(line).ok_or_else(|| Error::Refs(path.to_owned()))?;
            let name = line[id.len()..].trim_ascii().to_vec();
            self.0.entry(name).or_insert(Target::Object(id));
        }
        Ok(())
    }

    /// Every stash but the newest is found only in this log.
    fn read_stashes(&mut self, log: &Path) -> Result<(), Error> {
        let text = read(log, MAX_LIST_BYTES)?;
        for (age, line) in lines(&text).rev().enumerate().skip(1) {
            if let Some(id) = line.split(|byte| *byte == b' ').nth(1).and_then(leading_id) {
                self.0.insert(format!("stash@{{{age}}}").into(), Target::Object(id));
            }
        }
        Ok(())
    }

    fn read_tables(&mut self, folder: &Path) -> Result<(), Error> {
        let mut room = reftable::MAX_MEMORY_BYTES;
        for name in lines(&read(&folder.join("tables.list"), MAX_REF_BYTES)?) {
            let path = folder.join(OsStr::from_bytes(name));
            let damaged = || Error::Refs(path.clone());
            let table = reftable::parse(&read(&path, MAX_LIST_BYTES)?).ok_or_else(damaged)?;
            let memory = table.entries.iter().map(reftable::memory_of).sum();
            room = room.checked_sub(memory).ok_or_else(damaged)?;
            for (name, value) in table.entries {
                let target = value.map(|value| match value.strip_prefix("ref: ") {
                    Some(other) => Target::Symbolic(other.into()),
                    None => Target::Object(value),
                });
                match target {
                    Some(target) => self.0.insert(name.into_vec(), target),
                    None => self.0.remove(name.as_bytes()),
                };
            }
        }
        Ok(())
    }
}

/// The object that `target` leads to, if any. `stores` are git folders with their refs, nearest first.
pub(super) fn resolve(
    mut target: Target,
    stores: &[(&Path, &Refs)],
) -> Result<Option<String>, Error> {
    for _ in 0..=MAX_SYMBOLIC_DEPTH {
        let name = match &target {
            Target::Object(id) => return Ok(Some(id.clone())),
            Target::Symbolic(name) => name.strip_prefix(b"main-worktree/").unwrap_or(name),
        };
        let mut next = stores.iter().find_map(|(_, refs)| refs.0.get(name)).cloned();
        // A branch may also point at a file beside `HEAD`, such as `ORIG_HEAD`.
        for (git_dir, _) in stores {
            let file = git_dir.join(OsStr::from_bytes(name));
            if next.is_none() && file.is_file() {
                next = loose_target(&file)?;
            }
        }
        let Some(next) = next else { break };
        target = next;
    }
    Ok(None)
}

/// What a ref's own file says. Git passes over one that says neither thing, and so does this.
pub(super) fn loose_target(path: &Path) -> Result<Option<Target>, Error> {
    let text = read(path, MAX_REF_BYTES)?;
    Ok(match text.strip_prefix(b"ref:") {
        Some(name) => Some(Target::Symbolic(name.trim_ascii().to_vec())),
        None => leading_id(&text).map(Target::Object),
    })
}

fn leading_id(text: &[u8]) -> Option<String> {
    let digits = text.iter().take_while(|byte| byte.is_ascii_hexdigit());
    let id: String = digits.map(|byte| char::from(byte.to_ascii_lowercase())).collect();
    HEX_LENGTHS.contains(&id.len()).then_some(id)
}

fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split(|byte| *byte == b'\n').filter(|line| !line.is_empty())
}

/// Follows links, as git does. A missing file is an empty one.
fn read(path: &Path, limit: u64) -> Result<Vec<u8>, Error> {
    let content = match files::read(path, limit) {
        Ok(content) => content,
        Err(_) => files::read(&trace(path)?.end, limit)?,
    };
    Ok(content.unwrap_or_default())
}
