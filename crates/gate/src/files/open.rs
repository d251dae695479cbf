//! Opening for writing.

use super::checkout::STAGED_FD;
use super::state::Files;
use super::{beside, checkout, diverted, git_files, hard_links, read, remote_removal, vetting};
use crate::blocking;
use crate::descriptors::id_of;
use crate::paths::{Caller, Entry, Found, Lookup, Object, Place, Standing};
use crate::reply::{Opened, Outcome, Reply, Stop};
use crate::rules::Change;
use jail_spec::text::printable;
use jail_spec::{EnforcedBy, Event, Kind};
use jail_sys::seccomp::Call;
use rustix::fs::{
    FileType, MemfdFlags, Mode, OFlags, ResolveFlags, fcntl_setfl, memfd_create, openat, openat2,
};
use rustix::io::Errno;
use std::os::fd::OwnedFd;
use std::sync::Arc;

const MAX_CREATE_ATTEMPTS: usize = 3;
const PERMISSION_BITS: u32 = 0o777;
const EXECUTE_BITS: u32 = 0o111;

#[derive(Debug)]
pub struct Open {
    pub(super) lookup: Lookup,
    flags: OFlags,
    mode: Mode,
}

impl Open {
    pub fn new(lookup: Lookup, flags: i32, mode: u32) -> Self {
        Open {
            lookup,
            flags: OFlags::from_bits_retain(flags as u32),
            mode: Mode::from_raw_mode(mode),
        }
    }

    pub fn changes(&self) -> bool {
        !self.flags.contains(OFlags::PATH)
            && (self.writes() || self.flags.intersects(OFlags::CREATE | OFlags::TRUNC))
    }

    fn writes(&self) -> bool {
        self.flags.intersects(OFlags::WRONLY | OFlags::RDWR)
    }

    fn only_reads(&self) -> bool {
        !self.writes() && !self.has(OFlags::TRUNC)
    }

    /// Access mode 3 asks for neither reading nor writing, so Landlock finds nothing to refuse.
    fn is_for_ioctls(&self) -> bool {
        self.has(OFlags::WRONLY | OFlags::RDWR)
    }

    pub(super) fn has(&self, flags: OFlags) -> bool {
        self.flags.contains(flags)
    }

    /// The flags for reopening through `/proc`, once the path has been dealt with.
    pub(super) fn reopening(&self) -> OFlags {
        (self.flags - OFlags::CREATE - OFlags::EXCL - OFlags::NOFOLLOW)
            | OFlags::CLOEXEC
            | OFlags::NOCTTY
    }

    fn created(&self, fd: OwnedFd, place: Place) -> Opened {
        let mut opened = self.opened(fd);
        opened.created = Some(place.path);
        opened.close_first = self.mode.bits() & EXECUTE_BITS != 0;
        opened
    }

    pub(super) fn opened(&self, fd: OwnedFd) -> Opened {
        Opened::new(fd, self.has(OFlags::CLOEXEC))
    }
}

pub fn open(files: &mut Files, call: &Call, caller: &Caller, open: &Open) -> Outcome {
    let is_unnamed = open.flags.bits() & (OFlags::TMPFILE - OFlags::DIRECTORY).bits() != 0;
    if open.has(OFlags::CREATE | OFlags::DIRECTORY)
        || is_unnamed && !(open.has(OFlags::TMPFILE) && open.writes())
    {
        return Err(Errno::INVAL.into());
    }
    remote_removal::check(files, caller, &open.lookup)?;
    if let Some(opened) = create_plain(files, caller, open) {
        return Ok(Reply::File(opened));
    }
    let exclusive = open.has(OFlags::CREATE | OFlags::EXCL);
    if exclusive || open.has(OFlags::CREATE) && open.lookup.path.ends_with(b"/") {
        let entry = files.resolver.entry(caller, &open.lookup)?;
        return if exclusive && entry.is_dots() {
            Err(Errno::EXIST.into())
        } else {
            create(files, caller, open, entry)
        };
    }
    // Something outside may make the file between the look and the creation.
    for _ in 0..MAX_CREATE_ATTEMPTS {
        return match files.resolver.find(
            caller,
            &open.lookup,
            !open.has(OFlags::NOFOLLOW),
            open.has(OFlags::CREATE),
        )? {
            Found::Present(object) if is_unnamed => open_unnamed(files, caller, open, &object),
            Found::Present(object)
                if files.guards_reads() && open.only_reads() && !object.kind().is_dir() =>
            {
                read::read_existing(files, call, caller, open, object)
            }
            Found::Present(object) => open_existing(files, call, caller, open, object),
            Found::Absent(_) if !open.has(OFlags::CREATE) => Err(Errno::NOENT.into()),
            Found::Absent(entry) => match create(files, caller, open, entry) {
                Err(Stop::Errno(Errno::EXIST)) => continue,
                other => other,
            },
        };
    }
    Err(Errno::AGAIN.into())
}

/// The usual case in one call: a new file, at a name that no rule is about. Whatever else it
/// turns out to be takes the long way, which also finds the right errno.
fn create_plain(files: &mut Files, caller: &Caller, open: &Open) -> Option<Opened> {
    let Lookup { start, path, resolve } = &open.lookup;
    let is_plain = open.has(OFlags::CREATE)
        && resolve.is_empty()
        && open.mode.bits() <= PERMISSION_BITS
        && !matches!(path[..], [] | [.., b'/' | b'.']);
    if !is_plain {
        return None;
    }
    let place = files.resolver.place_if_no_link(caller, *start, path)?;
    if !files.is_routine(&place, Change::Create(FileType::RegularFile))
        || beside::misplaced(&files.rules, caller, &open.lookup, &place).is_some()
    {
        return None;
    }
    files.adopt_umask(caller);
    let roots = &files.resolver.roots;
    let (top, relative) = (&roots.get(place.root).fd, roots.relative(&place));
    let resolve = ResolveFlags::NO_SYMLINKS | ResolveFlags::BENEATH | ResolveFlags::NO_XDEV;
    let flags = open.flags | OFlags::EXCL | OFlags::CLOEXEC;
    let fd = openat2(top, relative, flags, open.mode, resolve).ok()?;
    files.note_created(&place);
    Some(open.created(fd, place))
}

fn create(files: &mut Files, caller: &Caller, open: &Open, entry: Entry) -> Outcome {
    if entry.trailing_slash {
        return Err(entry.cannot_be_a_file().into());
    }
    let Some(place) = entry.place.clone() else {
        if entry.stat()?.is_none() {
            files.note_outside(&entry.dir, &entry.name);
        }
        return leave_open_to_kernel(files, open);
    };
    beside::check(&files.rules, caller, &open.lookup, &entry)?;
    files.check_mode(place.root, open.mode.bits(), FileType::RegularFile)?;
    files.adopt_umask(caller);
    if let Some(stand_in) = git_files::create(files, &entry, &place, open.mode)? {
        return Ok(Reply::File(open.opened(stand_in)));
    }
    if let Some(stand_in) = checkout::stage_file(files, caller, &entry, open.mode.bits(), true)? {
        let mut opened = open.opened(stand_in);
        let is_free = caller.open_fd(STAGED_FD).is_err();
        if is_free && open.has(OFlags::EXCL) && caller.is_named("git") {
            opened.number = Some(STAGED_FD);
        }
        return Ok(Reply::File(opened));
    }
    if let Some(copy) = diverted::create(files, &place)? {
        return Ok(Reply::File(open.opened(copy)));
    }
    if let Some(draft) = vetting::create(files, &entry, &place, open.flags, open.mode)? {
        return Ok(Reply::File(open.opened(draft).closing_first()));
    }
    files.check_new(&entry, &place, Change::Create(FileType::RegularFile))?;
    // With `O_EXCL`, the kernel follows no link and opens nothing that is already there.
    let fd =
        openat(&entry.dir, &entry.name, open.flags | OFlags::EXCL | OFlags::CLOEXEC, open.mode)?;
    files.note_created(&place);
    Ok(Reply::File(open.created(fd, place)))
}

fn open_unnamed(files: &mut Files, caller: &Caller, open: &Open, folder: &Object) -> Outcome {
    let Some(root) = folder.root() else { return leave_open_to_kernel(files, open) };
    files.check_mode(root, open.mode.bits(), FileType::RegularFile)?;
    files.adopt_umask(caller);
    let fd = openat(&folder.fd, ".", open.flags | OFlags::CLOEXEC, open.mode)?;
    Ok(Reply::File(open.opened(fd)))
}

fn open_existing(
    files: &mut Files,
    call: &Call,
    caller: &Caller,
    open: &Open,
    mut object: Object,
) -> Outcome {
    let (kind, flags) = (object.kind(), open.reopening());
    match kind {
        _ if open.has(OFlags::DIRECTORY) && !kind.is_dir() => return Err(Errno::NOTDIR.into()),
        FileType::Symlink => return Err(Errno::LOOP.into()),
        FileType::Directory => return Err(Errno::ISDIR.into()),
        FileType::Socket => return Err(Errno::NXIO.into()),
        FileType::CharacterDevice | FileType::BlockDevice if open.is_for_ioctls() => {
            let path = files.resolver.own_fds.path_of(&object.fd)?;
            let reason = "access mode 3 would open this device for ioctls, unseen by Landlock";
            files.rules.reporter.report(Event::deny(Kind::File, printable(path), reason));
            return Err(Stop::Refused);
        }
        FileType::CharacterDevice | FileType::BlockDevice => {
            return match files.terminals.open(&files.resolver.own_fds, &object, flags)? {
                Some(terminal) => Ok(Reply::File(open.opened(terminal).closing_first())),
                None => leave_open_to_kernel(files, open),
            };
        }
        _ => {}
    }
    if let Standing::Named(entry) = &object.standing
        && kind.is_file()
        && open.has(OFlags::TRUNC)
        && let Some(stand_in) =
            checkout::stage_file(files, caller, entry, object.stat.st_mode, false)?
    {
        return Ok(Reply::File(open.opened(stand_in)));
    }
    if let Some((_, place)) = object.named().filter(|_| open.has(OFlags::TRUNC))
        && let Some(copy) = diverted::create(files, place)?
    {
        return Ok(Reply::File(open.opened(copy)));
    }
    let changes = open.writes() || open.has(OFlags::TRUNC);
    match &object.standing {
        // `/dev/stdout` may be a file anywhere, which the user has handed over.
        _ if files.output_files.contains(&id_of(&object.stat))
            && kind.is_file()
            && open.has(OFlags::WRONLY) => {}
        // CUDA gives up if it can't name its threads. Nothing in `/proc` is writable, so the name is discarded.
        Standing::Outside if changes && is_thread_name(files, &object) => {
            return Ok(Reply::File(open.opened(memfd_create("comm", MemfdFlags::CLOEXEC)?)));
        }
        Standing::Outside => {
            if changes && kind.is_file() {
                files.note_outside(&object.fd, "".as_ref());
            }
            return leave_open_to_kernel(files, open);
        }
        _ if changes => {
            files.check_uncovered(&object)?;
            if let Some(draft) = vetting::open(files, &object, open.flags)? {
                return Ok(Reply::File(open.opened(draft).closing_first()));
            }
            files.check_object(&object, Change::Write)?;
            object = hard_links::unshare(files, object, Change::Write)?;
            files.before_write(&object)?;
        }
        _ => {}
    }
    reopen(files, call, caller, open, object)
}

/// Opens an object that has passed every check.
pub(super) fn reopen(
    files: &Files,
    call: &Call,
    caller: &Caller,
    open: &Open,
    object: Object,
) -> Outcome {
    let (kind, flags) = (object.kind(), open.reopening());
    let truncate =
        open.has(OFlags::TRUNC) && open.writes() && kind.is_file() && object.stat.st_size > 0;
    let may_block = !open.has(OFlags::NONBLOCK);
    let first_try = if truncate { flags - OFlags::TRUNC } else { flags } | OFlags::NONBLOCK;
    let result = match kind {
        FileType::Fifo if may_block && !open.has(OFlags::RDWR) => Err(Errno::AGAIN),
        _ => match &object.standing {
            // The flag stays with the descriptor, and can't be used on the way through `/proc`.
            Standing::Named(entry) if open.has(OFlags::NOFOLLOW) => {
                openat(&entry.dir, &entry.name, first_try | OFlags::NOFOLLOW, Mode::empty())
            }
            _ => files.resolver.own_fds.reopen(&object.fd, first_try),
        },
    };
    let fd = match result {
        // A FIFO with nobody at the other end, or a file under a lease.
        Err(Errno::AGAIN) if may_block => {
            let own_fds = Arc::clone(&files.resolver.own_fds);
            let close_on_exec = open.has(OFlags::CLOEXEC);
            return blocking::answer_later(&files.responder, call, caller, move || {
                let fd = own_fds.reopen(&object.fd, flags)?;
                Ok(Reply::File(Opened::new(fd, close_on_exec).closing_first()))
            });
        }
        other => other?,
    };
    if may_block {
        // The kernel takes from these only the flags that can change.
        fcntl_setfl(&fd, flags)?;
    }
    let mut opened = open.opened(fd);
    opened.truncate = truncate;
    let may_be_run = open.writes() && object.stat.st_mode & EXECUTE_BITS != 0;
    opened.close_first = may_be_run || !kind.is_file() && !kind.is_dir();
    Ok(Reply::File(opened))
}

fn is_thread_name(files: &Files, object: &Object) -> bool {
    let path = files.resolver.own_fds.path_of(&object.fd);
    path.is_ok_and(|path| path.starts_with("/proc") && path.ends_with("comm"))
}

/// An older Landlock lets a read-only open truncate, so the kernel mustn't be given one. Nor is it
/// given access mode 3, since another thread could have made the path that of a device. Landlock
/// refuses a plain write to a masked file, and no other kind of open.
fn leave_open_to_kernel(files: &Files, open: &Open) -> Outcome {
    if open.is_for_ioctls() {
        return Err(Errno::ACCESS.into());
    }
    let is_plain_write = open.has(OFlags::WRONLY) != open.has(OFlags::RDWR);
    let may_truncate = files.truncate != EnforcedBy::Landlock && open.has(OFlags::TRUNC);
    if !is_plain_write && (may_truncate || files.guards_reads()) {
        return Err(Errno::ACCESS.into());
    }
    Ok(Reply::Kernel)
}
