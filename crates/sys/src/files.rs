//! Reading and writing where a jailed command may have left a link, a FIFO or a huge file.

use jail_spec::Explain;
use jail_spec::text::{hex, printable};
use jail_spec::write_rules::TEMPORARY_PREFIX;
use rustix::fs::{
    AtFlags, CWD, Mode, OFlags, ResolveFlags, mkdirat, openat, openat2, renameat, unlinkat,
};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

pub use crate::removal::remove_tree;

/// What was being done to which path, and why that failed.
#[derive(Debug, thiserror::Error)]
#[error("can't {action} {}: {source}", printable(path))]
pub struct FileError {
    pub action: &'static str,
    pub path: PathBuf,
    pub source: io::Error,
}

impl FileError {
    /// For `map_err`.
    pub fn at<E: Into<io::Error>>(action: &'static str, path: &Path) -> impl FnOnce(E) -> Self {
        move |source| FileError { action, path: path.to_owned(), source: source.into() }
    }
}

impl Explain for FileError {
    fn remedy(&self) -> Option<String> {
        Some("check the path, its permissions and the free space".into())
    }
}

/// The content of a regular file, or `None` if there is nothing at `path`. No link is followed.
pub fn read(path: &Path, limit: u64) -> Result<Option<Vec<u8>>, FileError> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let content = match openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
        Ok(file) => read_regular(file.into(), limit),
        Err(Errno::NOENT | Errno::NOTDIR) => return Ok(None),
        Err(Errno::LOOP) => Err(io::Error::other("it is a symbolic link, or lies behind one")),
        Err(errno) => Err(errno.into()),
    };
    content.map(Some).map_err(FileError::at("read", path))
}

/// All of an open file, provided that it is a regular one of `limit` bytes or less.
pub fn read_regular(file: File, limit: u64) -> io::Result<Vec<u8>> {
    let too_large =
        || io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {limit} bytes"));
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it isn't a regular file"));
    }
    if metadata.len() > limit {
        return Err(too_large());
    }
    let mut content = Vec::with_capacity(metadata.len() as usize + 1);
    // The file may grow while it is read.
    if file.take(limit.saturating_add(1)).read_to_end(&mut content)? as u64 > limit {
        return Err(too_large());
    }
    Ok(content)
}

/// Makes a folder and its parents, for the user alone.
pub fn make_private_dir(path: &Path) -> Result<(), FileError> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(FileError::at("create", path))
}

/// Opens the folder `relative` beneath `base`, making what is missing and setting aside whatever
/// stands in the way.
pub fn force_dir(base: impl AsFd, relative: &Path) -> rustix::io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH;
    if let Ok(dir) = openat2(&base, relative, flags, Mode::empty(), resolve) {
        return Ok(dir);
    }
    let mut dir = openat(base, ".", flags, Mode::empty())?;
    for name in relative {
        match openat(&dir, name, flags, Mode::empty()) {
            Ok(inner) => {
                dir = inner;
                continue;
            }
            Err(Errno::NOENT) => {}
            Err(Errno::NOTDIR | Errno::LOOP) => set_aside(&dir, name)?,
            Err(errno) => return Err(errno),
        }
        match mkdirat(&dir, name, Mode::from(0o755)) {
            // Another launch may have made it in the meantime.
            Ok(()) | Err(Errno::EXIST) => dir = openat(&dir, name, flags, Mode::empty())?,
            Err(errno) => return Err(errno),
        }
    }
    Ok(dir)
}

/// Frees a name. A link or an empty folder just goes, and anything else is kept under another name.
pub fn set_aside(dir: impl AsFd, name: &OsStr) -> rustix::io::Result<()> {
    if rustix::fs::readlinkat(&dir, name, Vec::new()).is_ok() {
        return unlinkat(&dir, name, AtFlags::empty());
    }
    if let Ok(()) | Err(Errno::NOENT) = unlinkat(&dir, name, AtFlags::REMOVEDIR) {
        return Ok(());
    }
    let mut aside = name.to_owned();
    aside.push(format!(".displaced-{}", random_name()?));
    renameat(&dir, name, &dir, aside)
}

/// The one atomic write: `fill` writes a new file, which then takes the place of `name` in one step.
///
/// The file starts with exactly `mode`, whatever the umask. No link at `name` is followed.
pub fn replace_at(
    dir: impl AsFd,
    name: &OsStr,
    mode: u32,
    fill: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let temporary = temporary_name()?;
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(openat(&dir, &temporary, flags, Mode::RUSR)?);
    let install = || -> io::Result<()> {
        rustix::fs::fchmod(&file, Mode::from_raw_mode(mode))?;
        fill(&mut file)?;
        Ok(renameat(&dir, &temporary, &dir, name)?)
    };
    let result = install();
    if result.is_err() {
        // This is clean-up, and the first error is the one to report.
        let _ = unlinkat(&dir, &temporary, AtFlags::empty());
    }
    result
}

/// Makes `base/relative` hold `content`, in one step, following no link beneath `base`.
pub fn write(base: &Path, relative: &Path, content: &[u8], mode: u32) -> Result<(), FileError> {
    let path = base.join(relative);
    if matches!(read(&path, content.len() as u64), Ok(Some(old)) if old == content) {
        return Ok(());
    }
    let replace = || -> io::Result<()> {
        let dir = force_dir(File::open(base)?, relative.parent().unwrap_or("".as_ref()))?;
        let name = relative.file_name().unwrap_or_default();
        if path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
            set_aside(&dir, name)?;
        }
        replace_at(&dir, name, mode, |file| file.write_all(content))
    };
    replace().map_err(FileError::at("write", &path))
}

/// A name for a file that is about to be renamed into place. The gate lets no run touch such a name.
pub fn temporary_name() -> rustix::io::Result<String> {
    Ok(format!("{TEMPORARY_PREFIX}{}", random_name()?))
}

/// Twelve unguessable hexadecimal digits.
pub fn random_name() -> rustix::io::Result<String> {
    let mut bytes = [0; 6];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())?;
    Ok(hex(&bytes))
}

/// Which folder is at `name`. It is an error if anything else is there.
pub fn folder_id(dir: impl AsFd, name: &Path) -> rustix::io::Result<jail_spec::undo::FolderId> {
    use rustix::fs::{FileType, StatxFlags, statx};
    let wanted = StatxFlags::TYPE | StatxFlags::INO | StatxFlags::BTIME;
    let stat = statx(dir, name, AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH, wanted)?;
    if !FileType::from_raw_mode(stat.stx_mode.into()).is_dir() {
        return Err(Errno::NOTDIR);
    }
    let has_birth = stat.stx_mask & StatxFlags::BTIME.bits() != 0;
    let born = has_birth.then_some((stat.stx_btime.tv_sec, stat.stx_btime.tv_nsec));
    Ok(jail_spec::undo::FolderId { inode: stat.stx_ino, born })
}

/// Marks the moment after which nothing from the run can have changed a file. The first mark stands.
pub fn mark_end_of_changes(run: impl AsFd) -> io::Result<()> {
    use rustix::time::{ClockId, clock_gettime};
    if rustix::fs::statat(&run, jail_spec::undo::CHANGES, rustix::fs::AtFlags::empty()).is_err() {
        return Ok(());
    }
    let end = match openat(
        &run,
        "end",
        OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC,
        Mode::RUSR,
    ) {
        Err(rustix::io::Errno::EXIST) => return Ok(()),
        other => other?,
    };
    let now = clock_gettime(ClockId::Realtime);
    rustix::fs::futimens(
        &end,
        &rustix::fs::Timestamps { last_access: now, last_modification: now },
    )?;
    // File times come from a coarse clock. Once it has ticked, any later edit is plainly later.
    for _ in (0..100).take_while(|_| clock_gettime(ClockId::RealtimeCoarse) <= now) {
        std::thread::sleep(std::time::Duration::from_micros(500));
    }
    Ok(())
}
