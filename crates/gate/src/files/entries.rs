//! Making, removing, renaming and linking names.

use super::state::Files;
use super::{across, beside, checkout, git_files, vetting};
use crate::descriptors::{OwnFds, id_of, kind_of};
use crate::paths::{Caller, Entry, Lookup, Place, Standing, Subject, search};
use crate::reply::{DONE, Outcome, Reply};
use crate::rules::Change;
use jail_spec::write_rules::{Area, Verdict};
use rustix::fs::{
    Access, AtFlags, FileType, Mode, RenameFlags, accessat, linkat, mkdirat, mknodat,
    renameat_with, symlinkat, unlinkat,
};
use rustix::io::Errno;
use rustix::path::DecInt;

#[derive(Debug)]
pub enum New {
    Folder(u32),
    /// A regular file, a FIFO or a socket, by its mode.
    Node(u32),
    Link(Vec<u8>),
}

fn is_empty(folder: &Entry) -> bool {
    search(folder, &mut |_, _| Err(Errno::NOTEMPTY.into())).is_ok()
}

/// Git abandons a whole checkout if it can't make a folder.
/// An empty folder runs nothing, so it doesn't matter who claims to be git. A file
/// that the user has unprotected needs its folders too.
fn is_harmless_folder(files: &mut Files, caller: &Caller, place: &Place) -> bool {
    let Verdict::Protected(why) = files.rules.verdict(place) else { return false };
    if !why.liftable {
        return !files.rules.spec().is_sealed(&place.path)
            && checkout::may_stage(files, caller, place).is_some();
    }
    let rules = files.rules.spec();
    let leads_to_a_grant =
        || rules.unprotect.iter().any(|rule| rule.value.spells_out(&place.path, &rules.anchors));
    leads_to_a_grant() || caller.is_named("git")
}

pub fn make(files: &mut Files, caller: &Caller, lookup: &Lookup, new: &New) -> Outcome {
    let entry = files.resolver.entry(caller, lookup)?;
    let Some(place) = &entry.place else { return leave_outside(files, &entry, false) };
    beside::check(&files.rules, caller, lookup, &entry)?;
    let name = entry.as_written();
    files.adopt_umask(caller);
    match new {
        New::Folder(mode) => {
            let change = Change::Create(FileType::Directory);
            if is_harmless_folder(files, caller, place) {
                files.git.check(&files.rules, &entry, place, change)?;
            } else {
                files.check_new(&entry, place, change)?;
            }
            mkdirat(&entry.dir, name, Mode::from_raw_mode(*mode))?;
            files.git.repositories.note_new_folder(&entry);
        }
        New::Node(mode) => {
            let kind = FileType::from_raw_mode(*mode);
            files.check_mode(place.root, *mode, kind)?;
            files.check_new(&entry, place, Change::Create(kind))?;
            mknodat(&entry.dir, name, kind, Mode::from_raw_mode(*mode), 0)?;
        }
        New::Link(target) if checkout::stage_link(files, caller, &entry, place, target)? => {
            return DONE;
        }
        New::Link(target) => {
            let change = Change::Create(FileType::Symlink);
            crate::git::check_link(&mut files.rules, &files.resolver.roots, place, target)?;
            if crate::git::is_link_probe(&entry.name, target) {
                files.rules.check_name(place, change)?;
            } else if vetting::is_safe_link(files, place, target) {
                files.check_place(&entry, place, change)?;
            } else {
                files.check_new(&entry, place, change)?;
            }
            // The kernel follows a link by itself. One that outlasts the run stays as it was given.
            let is_passing = files.resolver.roots.get(place.root).area == Area::Exposed;
            let private = files.resolver.private_folders.translate(target).filter(|_| is_passing);
            symlinkat(private.as_ref().unwrap_or(target).as_slice(), &entry.dir, name)?;
        }
    }
    files.note_created(place);
    DONE
}

/// The kernel refuses these, with the errno that it prefers.
fn leave_outside(files: &Files, entry: &Entry, must_exist: bool) -> Outcome {
    if entry.stat().is_ok_and(|stat| stat.is_some() == must_exist) {
        files.note_outside(&entry.dir, &entry.name);
    }
    Ok(Reply::Kernel)
}

pub fn remove(files: &mut Files, caller: &Caller, lookup: &Lookup, flags: AtFlags) -> Outcome {
    let entry = files.resolver.entry(caller, lookup)?;
    let Some(place) = &entry.place else {
        // Mercurial and jj try to remove every parent of a deleted file, up to the project itself.
        let is_top = |stat| files.resolver.roots.with_top(id_of(&stat)).is_some();
        if entry.stat().ok().flatten().is_some_and(is_top) && flags.contains(AtFlags::REMOVEDIR) {
            return Ok(Reply::Kernel);
        }
        return leave_outside(files, &entry, true);
    };
    let Some(stat) = entry.stat()? else {
        // Git is removing a file that it believes it has written, so what is held for it can go.
        if flags.is_empty() {
            checkout::stage_removal(files, caller, place);
        }
        return Err(Errno::NOENT.into());
    };
    let (kind, wants_folder) = (kind_of(&stat), flags.contains(AtFlags::REMOVEDIR));
    match (kind.is_dir(), wants_folder) {
        (true, false) if entry.trailing_slash => return Err(Errno::ISDIR.into()),
        (true, false) | (false, true) => {
            accessat(&entry.dir, ".", Access::WRITE_OK, AtFlags::EACCESS)?;
            return Err(if wants_folder { Errno::NOTDIR } else { Errno::ISDIR }.into());
        }
        // Git tries to remove every parent of a deleted file, and that is no refusal.
        (true, true) if files.rules.verdict(place) != Verdict::Free && !is_empty(&entry) => {
            return Err(Errno::NOTEMPTY.into());
        }
        (true, true) if is_harmless_folder(files, caller, place) => {}
        (false, false) if checkout::stage_removal(files, caller, place) => return DONE,
        _ => files.check(&entry, place, Change::Remove(kind))?,
    }
    files.undo.displace(&entry, &stat, || unlinkat(&entry.dir, entry.as_written(), flags))?;
    files.note_removal(place);
    files.git.repositories.forget(id_of(&stat));
    DONE
}

pub fn rename(
    files: &mut Files,
    caller: &Caller,
    from: &Lookup,
    to: &Lookup,
    flags: RenameFlags,
) -> Outcome {
    let from = files.resolver.entry(caller, from)?;
    // The kernel tries to search the first folder before it looks for the second.
    let to_lookup = to;
    let to =
        files.resolver.entry(caller, to).map_err(|errno| from.unsearchable().unwrap_or(errno))?;
    let (Some(source), Some(target)) = (&from.place, &to.place) else {
        return Ok(Reply::Kernel);
    };
    let exchange = flags.contains(RenameFlags::EXCHANGE);
    let (moved, replaced) = (from.stat()?, to.stat()?);
    let mut on_host = None;
    if source.root != target.root {
        let ends = [Some(source), Some(target)];
        let may_cross =
            !exchange && moved.is_some_and(|it| across::may_cross(&files.rules, ends, &it));
        let folders = files.undo.host_roots.for_rename(&files.resolver.roots, [&from, &to]);
        on_host = Some(folders.filter(|_| may_cross).ok_or(Errno::XDEV)?);
    }
    beside::check(&files.rules, caller, to_lookup, &to)?;
    let moved = moved.ok_or(Errno::NOENT)?;
    match replaced {
        Some(_) if flags.contains(RenameFlags::NOREPLACE) => return Err(Errno::EXIST.into()),
        None if exchange => return Err(Errno::NOENT.into()),
        _ => {}
    }
    // What is moved must still be what was looked at, and it may carry a whole tree.
    files.lock.require_exclusive()?;
    files.check(&from, source, Change::Leave(kind_of(&moved)))?;
    if !files.rules.spec().diverted.contains(&target.path) {
        files.check_entry_uncovered(&to)?;
    }
    if !exchange
        && kind_of(&moved).is_file()
        && git_files::install_config(files, &from, &to, &moved)?
    {
        return DONE;
    }
    if !exchange && kind_of(&moved).is_file() && super::diverted::rename(files, &from, target)? {
        return DONE;
    }
    if !exchange && vetting::rename(files, &from, &to, &moved)? {
        return DONE;
    }
    check_arrival(files, &from, &to, kind_of(&moved))?;
    match replaced.as_ref().map(kind_of) {
        Some(kind) if exchange => {
            files.check(&to, target, Change::Leave(kind))?;
            check_arrival(files, &to, &from, kind)?;
        }
        Some(kind) if kind.is_dir() || kind.is_symlink() => {
            files.check(&to, target, Change::Remove(kind))?
        }
        _ => {}
    }
    let [from_dir, to_dir] =
        on_host.as_ref().map_or([&from.dir, &to.dir], |[from, to]| [&**from, &**to]);
    let rename = || renameat_with(from_dir, from.as_written(), to_dir, to.as_written(), flags);
    let replaced = replaced.filter(|_| !exchange);
    for carried in files.undo.rename(&from, &to, replaced.as_ref(), rename)? {
        files.note_created(&carried);
    }
    files.note_change(source);
    files.note_change(target);
    files.dependencies.note_arrival(&files.rules, &to);
    if exchange {
        files.dependencies.note_arrival(&files.rules, &from);
    }
    DONE
}

fn check_arrival(files: &mut Files, from: &Entry, to: &Entry, kind: FileType) -> Outcome<()> {
    let (Some(source), Some(target)) = (&from.place, &to.place) else {
        return Err(Errno::ACCESS.into());
    };
    files.check(to, target, Change::Arrive(kind))?;
    if kind.is_dir() {
        files.rules.check_contents(from, source, target)?;
        files.check_contents_uncovered(from, [source, target])?;
        files.git.check_moved_folder(&files.rules, from, to, target)?;
    }
    Ok(())
}

pub fn link(files: &mut Files, caller: &Caller, from: &Subject, to: &Lookup) -> Outcome {
    let (object, to) = (files.resolver.subject(caller, from)?, files.resolver.entry(caller, to)?);
    let Some(target) = &to.place else { return leave_outside(files, &to, false) };
    if to.stat()?.is_some() {
        return Err(Errno::EXIST.into());
    }
    if to.trailing_slash {
        return Err(Errno::NOENT.into());
    }
    if super::read::is_stand_in(files, &object) {
        return Err(Errno::ACCESS.into());
    }
    let mut on_host = None;
    if object.root() != Some(target.root) {
        let ends = files.undo.host_roots.for_link(&files.resolver.roots, &object, &to);
        let places = [object.named().map(|(_, place)| place), Some(target)];
        let may_cross = across::may_cross(&files.rules, places, &object.stat);
        on_host = Some(ends.filter(|_| may_cross).ok_or(Errno::XDEV)?);
    }
    let (file, dir) = on_host.as_ref().map_or((&object.fd, &to.dir), |(file, dir)| (file, &**dir));
    let link = |own_fds: &OwnFds| {
        linkat(own_fds, DecInt::from_fd(file), dir, &to.name, AtFlags::SYMLINK_FOLLOW)
    };
    if object.kind().is_dir() {
        // No folder can be linked, and the kernel knows which errno comes first.
        return Err(link(&files.resolver.own_fds).err().unwrap_or(Errno::PERM).into());
    }
    vetting::check_hard_link(files, &object, target)?;
    // The new name could be used to write, so the old one has to allow that.
    files.check_object(&object, Change::Write)?;
    if git_files::is_lock_for_config(files, &object, &to) {
        // libgit2 tries a link first, and falls back to the rename that is vetted.
        return Err(Errno::ACCESS.into());
    }
    files.check(&to, target, Change::Arrive(object.kind()))?;
    files.before_write(&object)?;
    if let Standing::Named(origin) = &object.standing {
        files.undo.protect_only_copy(origin, "".as_ref(), target)?;
    }
    link(&files.resolver.own_fds)?;
    files.hard_links.note_link(&object, target);
    files.note_created(target);
    DONE
}
