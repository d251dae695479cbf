//! Goes through a folder that is about to move, or to become a repository.

use super::entry::Entry;
use crate::reply::Outcome;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, ResolveFlags, openat2, statat};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// How many files a folder may hold where the gate has to look at each before moving it.
const MAX_SEARCHED: usize = 200_000;

/// Visits all that lies beneath a folder, following no link. `visit` says whether to go deeper.
pub fn search(
    folder: &Entry,
    visit: &mut dyn FnMut(&Path, FileType) -> Outcome<bool>,
) -> Outcome<()> {
    let (mut pending, mut seen) = (vec![PathBuf::new()], 0);
    while let Some(relative) = pending.pop() {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let path = Path::new(&folder.name).join(&relative);
        // An overmount would hide what the host sees there.
        let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::NO_XDEV;
        let dir = openat2(&folder.dir, path, flags, Mode::empty(), resolve)?;
        for item in Dir::read_from(&dir)? {
            let item = item?;
            let name = OsStr::from_bytes(item.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            seen += 1;
            if seen > MAX_SEARCHED {
                // `mv` and its like answer this by copying, one checked file at a time.
                return Err(Errno::XDEV.into());
            }
            let kind = match item.file_type() {
                FileType::Unknown => {
                    FileType::from_raw_mode(statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode)
                }
                kind => kind,
            };
            let inner = relative.join(name);
            if visit(&inner, kind)? && kind.is_dir() {
                pending.push(inner);
            }
        }
    }
    Ok(())
}
