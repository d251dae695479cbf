//! Lists the paths in a work tree's index. The bytes are hostile, and the answer only widens what
//! undo keeps. So a path too many does no harm, and an index that can't be read lists nothing.

use jail_spec::reftable::varint;
use jail_sys::files;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAX_INDEX_BYTES: u64 = 256 << 20;
const MAX_SHARED_INDEXES: usize = 16;
const MAX_PATH_BYTES: usize = 4096;
const STAT_BYTES: usize = 40;
const EXTENDED_FLAG: usize = 0x4000;
const LENGTH_BITS: usize = 0xfff;

pub fn visit(work_tree: &Path, visit_path: &mut dyn FnMut(&Path)) {
    let git_dir = git_dir(work_tree);
    // Most entries of a split index lie in a shared one.
    let names = git_dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.file_name());
    let shared = names.filter(|name| name.as_bytes().starts_with(b"sharedindex."));
    for name in shared.take(MAX_SHARED_INDEXES).chain(["index".into()]) {
        let Ok(Some(index)) = files::read(&git_dir.join(name), MAX_INDEX_BYTES) else { continue };
        // Only the config names the hash. With the wrong one, the first path's length is wrong.
        if entries(&index, 20, visit_path).is_none() {
            entries(&index, 32, visit_path);
        }
    }
}

fn git_dir(work_tree: &Path) -> PathBuf {
    let git = work_tree.join(".git");
    let pointer = files::read(&git, MAX_PATH_BYTES as u64).ok().flatten().unwrap_or_default();
    match pointer.strip_prefix(b"gitdir: ") {
        Some(path) => work_tree.join(OsStr::from_bytes(path.trim_ascii_end())),
        None => git,
    }
}

/// Follows `gitformat-index(5)`.
fn entries(index: &[u8], id_length: usize, visit_path: &mut dyn FnMut(&Path)) -> Option<()> {
    let number = |rest: &mut &[u8], length: usize| {
        Some(rest.split_off(..length)?.iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte)))
    };
    let mut rest = index.strip_prefix(b"DIRC")?;
    let is_compressed = number(&mut rest, 4)? == 4;
    let mut path = Vec::new();
    for _ in 0..number(&mut rest, 4)? {
        let before = rest.len();
        rest.split_off(..STAT_BYTES + id_length)?;
        let flags = number(&mut rest, 2)?;
        if flags & EXTENDED_FLAG != 0 {
            rest.split_off(..2)?;
        }
        let cut = if is_compressed { varint(&mut rest)? } else { path.len() };
        path.truncate(path.len().checked_sub(cut)?);
        let length = rest.iter().position(|byte| *byte == 0)?;
        path.extend(&rest.split_off(..=length)?[..length]);
        if path.len().min(LENGTH_BITS) != flags & LENGTH_BITS || path.len() > MAX_PATH_BYTES {
            return None;
        }
        if !is_compressed {
            let length = before - rest.len();
            rest.split_off(..length.next_multiple_of(8) - length)?;
        }
        visit_path(OsStr::from_bytes(&path).as_ref());
    }
    Some(())
}
