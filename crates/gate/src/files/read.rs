//! Opening for reading, which the gate performs only where no mount does the job.
//!
//! In a run that masks, none of these may be left to the kernel: it would read the path again, and
//! another thread could have made that the path of a masked file.

use super::covers::{Covered, path_of};
use super::open::{Open, reopen};
use super::state::Files;
use crate::descriptors::HANDLE;
use crate::paths::{Caller, Found, Lookup, Object};
use crate::reply::{Outcome, Reply};
use jail_spec::Source;
use jail_spec::asking::Attempt;
use jail_spec::paths::lexical;
use jail_spec::write_rules::Area;
use jail_sys::seccomp::Call;
use rustix::fs::{
    FileType, MemfdFlags, Mode, OFlags, PROC_SUPER_MAGIC, SealFlags, fcntl_add_seals, fstatfs,
    memfd_create,
};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// What `ps` reads. The kernel shows these of any process.
const PUBLIC_IN_PROC: [&str; 5] = ["", "cmdline", "comm", "stat", "status"];

const STAND_IN_NAME: &str = "jail-stand-in";

/// A stand-in is a file in memory, and still mustn't seem to take a change.
pub(super) fn is_stand_in(files: &Files, object: &Object) -> bool {
    object.stat.st_nlink == 0
        && path_of(&files.resolver.own_fds, object).is_ok_and(|path| {
            path.as_os_str().as_bytes().strip_prefix(b"/memfd:") == Some(STAND_IN_NAME.as_bytes())
        })
}

pub fn read(files: &mut Files, call: &Call, caller: &Caller, open: &Open) -> Outcome {
    note_read(files, caller, open);
    let path = &open.lookup.path;
    let is_private = files.resolver.private_folders.translate(path).is_some();
    if open.has(OFlags::PATH) || !is_private && !files.needs_to_read(path) {
        return Ok(Reply::Kernel);
    }
    match files.resolver.find(caller, &open.lookup, !open.has(OFlags::NOFOLLOW), false)? {
        Found::Present(object) => read_existing(files, call, caller, open, object),
        Found::Absent(_) => Err(Errno::NOENT.into()),
    }
}

/// For `--learn`.
fn note_read(files: &Files, caller: &Caller, open: &Open) {
    let Lookup { start, path, .. } = &open.lookup;
    if files.rules.reports_reads
        && let Ok(folder) = caller.fd_path(*start).or_else(|_| caller.fd_path(libc::AT_FDCWD))
    {
        let path = lexical(&Path::new(OsStr::from_bytes(&folder)).join(OsStr::from_bytes(path)));
        if files.rules.spec().root_of(&path).is_none_or(|root| root.area != Area::Work) {
            files.rules.reporter.note(Attempt::Read(path));
        }
    }
}

/// Landlock holds the gate to the command's own right to read, but for what is checked here.
pub(super) fn read_existing(
    files: &mut Files,
    call: &Call,
    caller: &Caller,
    open: &Open,
    object: Object,
) -> Outcome {
    let own_fds = &files.resolver.own_fds;
    match object.kind() {
        kind if open.has(OFlags::DIRECTORY) && !kind.is_dir() => return Err(Errno::NOTDIR.into()),
        FileType::Symlink => return Err(Errno::LOOP.into()),
        FileType::CharacterDevice => {
            if let Some(terminal) =
                files.terminals.read(own_fds, caller, &object, open.reopening())?
            {
                return Ok(Reply::File(open.opened(terminal).closing_first()));
            }
        }
        _ => {}
    }
    let path = path_of(own_fds, &object)?;
    match files.covers.over(own_fds, &object, &path)? {
        Some(Covered::Beneath) => return Err(Errno::NOENT.into()),
        Some(Covered::Itself(cover)) => {
            let stand_in = match &cover.source {
                _ if object.kind().is_dir() => {
                    rustix::fs::open(&files.empty_folder, HANDLE, Mode::empty())?
                }
                Source::File(text) => sealed_file(text)?,
                _ => sealed_file(b"")?,
            };
            let flags = OFlags::RDONLY | OFlags::CLOEXEC;
            return Ok(Reply::File(open.opened(own_fds.reopen(&stand_in, flags)?)));
        }
        None => {}
    }
    if let Some(latecomers) = &mut files.latecomers {
        latecomers.check(&files.rules, own_fds, &object, &path)?;
    }
    if is_the_gates_own(files, &object, &path)? {
        return Err(Errno::ACCESS.into());
    }
    reopen(files, call, caller, open, object)
}

fn sealed_file(text: &[u8]) -> Outcome<OwnedFd> {
    let file = memfd_create(STAND_IN_NAME, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
    let mut file = std::fs::File::from(file);
    file.write_all(text)?;
    fcntl_add_seals(&file, SealFlags::WRITE | SealFlags::GROW | SealFlags::SHRINK)?;
    Ok(file.into())
}

/// The run's records, and the gate's own memory.
fn is_the_gates_own(files: &Files, object: &Object, path: &Path) -> Result<bool, Errno> {
    if path.starts_with(&files.run_dir) {
        return Ok(true);
    }
    // Whatever is private in `/proc` has no size, so most files are spared the next call.
    if object.stat.st_size != 0 || fstatfs(&object.fd)?.f_type != PROC_SUPER_MAGIC {
        return Ok(false);
    }
    // Under any other mount of `/proc`, the path doesn't tell whose file it is.
    let Ok(rest) = path.strip_prefix("/proc") else { return Ok(true) };
    let mut rest = rest.iter();
    Ok(rest.next().is_some_and(|owner| files.resolver.is_own_thread(owner))
        && !PUBLIC_IN_PROC.iter().any(|name| rest.as_path() == Path::new(name)))
}
