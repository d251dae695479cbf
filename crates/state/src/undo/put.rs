//! What restoring a plain file and restoring one of git's have in common.

use super::look::{Folders, open_folder};
use rustix::fs::{Mode, Timespec, Timestamps, futimens, mkdirat};
use rustix::io::Errno;
use std::fs::File;
use std::io;
use std::path::Path;

/// Git trusts a file that is older than its index, so an index must never look newer than it is.
pub fn backdate(index: &File, (tv_sec, tv_nsec): (i64, i64)) -> io::Result<()> {
    let time = Timespec { tv_sec, tv_nsec };
    Ok(futimens(index, &Timestamps { last_access: time, last_modification: time })?)
}

/// Makes a folder and those above it, following no link.
pub fn make_folders(path: &Path) -> Result<(), Errno> {
    let missing = path.ancestors().take_while(|dir| matches!(open_folder(dir), Err(Errno::NOENT)));
    for folder in missing.collect::<Vec<_>>().into_iter().rev() {
        let made = Folders::default()
            .place(folder)
            .and_then(|(dir, name)| mkdirat(dir, name, Mode::from(0o777)));
        // Another thread may need the same folder.
        if made != Err(Errno::EXIST) {
            made?;
        }
    }
    Ok(())
}
