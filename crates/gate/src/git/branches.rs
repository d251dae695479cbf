//! Lists a repository's branches, so that those which a run makes can be told from the user's.

use crate::descriptors::FOLDER;
use crate::paths::{Entry, search};
use rustix::fs::{AtFlags, Mode, OFlags, openat, statat};
use rustix::io::Errno;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const HEADS: &[u8] = b"refs/heads/";
const MAX_PACKED_BYTES: u64 = 4 << 20;

/// `common_dir` starts at `dir`. `None` if the list can't be had in full, as with reftable.
pub(super) fn list(dir: &OwnedFd, common_dir: &Path) -> Option<Vec<Vec<u8>>> {
    let common_dir = openat(dir, common_dir, FOLDER, Mode::empty()).ok()?;
    if statat(&common_dir, "reftable", AtFlags::SYMLINK_NOFOLLOW).err() != Some(Errno::NOENT) {
        return None;
    }
    // Git packs a ref before it removes the loose file, so in this order none is missed.
    let mut names = Vec::new();
    let refs = openat(&common_dir, "refs", FOLDER, Mode::empty()).ok()?;
    let heads = Entry { dir: refs, name: "heads".into(), trailing_slash: false, place: None };
    let listed = search(&heads, &mut |relative, _| {
        names.push(relative.as_os_str().as_bytes().to_vec());
        Ok(true)
    });
    listed.ok()?;
    names.extend(packed(&common_dir)?);
    Some(names)
}

pub fn packed(common_dir: &OwnedFd) -> Option<Vec<Vec<u8>>> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = match openat(common_dir, "packed-refs", flags, Mode::empty()) {
        Err(Errno::NOENT) => return Some(Vec::new()),
        other => File::from(other.ok()?),
    };
    let mut reader = BufReader::new(file).take(MAX_PACKED_BYTES);
    let (mut names, mut is_sorted) = (Vec::new(), false);
    for line in (&mut reader).split(b'\n') {
        let line = line.ok()?;
        let mut words = line.split(|byte| *byte == b' ');
        if words.next() == Some(b"#") {
            is_sorted = words.any(|word| word == b"sorted");
        } else if let Some(name) = words.next() {
            match name.strip_prefix(HEADS) {
                Some(branch) => names.push(branch.to_vec()),
                // Remote branches and tags follow, and there may be millions of them.
                None if is_sorted && name > HEADS => return Some(names),
                None => {}
            }
        }
    }
    (reader.limit() > 0).then_some(names)
}
