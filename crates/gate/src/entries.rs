//! Making, removing, renaming and linking names.

use crate::caller::Caller;
use crate::resolve::{Entry, Lookup, Place, Standing, Subject};
use crate::rules::Change;
use crate::{Gate, Outcome, Reply, id_of};
use jail_spec::write_rules::Verdict;
use rustix::fs::{
    Access, AtFlags, FileType, Mode, RenameFlags, Stat, accessat, linkat, mkdirat, mknodat,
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

fn kind_of(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

fn is_empty(folder: &Entry) -> bool {
    crate::rules::search(folder, &mut |_, _| Err(Errno::NOTEMPTY.into())).is_ok()
}

const DONE: Outcome = Ok(Reply::Value(0));

impl Gate {
    /// As `check`, for a name that must not exist. `mkdir -p` needs to hear that it does.
    pub(crate) fn check_new(
        &mut self,
        entry: &Entry,
        place: &Place,
        change: Change,
    ) -> Outcome<()> {
        match self.is_routine(place, change) {
            true => Ok(()),
            false if entry.stat()?.is_some() => Err(Errno::EXIST.into()),
            false => self.check(entry, place, change),
        }
    }

    /// Git abandons a whole checkout if it can't make a folder, but carries on past a file that it
    /// can't write. An empty folder runs nothing, so it doesn't matter who claims to be git. A file
    /// that the user has unprotected needs its folders too.
    fn is_harmless_folder(&self, caller: &Caller, place: &Place) -> bool {
        let guard = &self.settings.guard;
        let leads_to_a_grant = || {
            guard.unprotect.iter().any(|rule| rule.value.spells_out(&place.path, &guard.anchors))
        };
        matches!(self.verdict(place), Verdict::Protected(why) if why.liftable)
            && (leads_to_a_grant() || caller.is_named("git"))
    }

    pub(crate) fn make(&mut self, caller: &Caller, lookup: &Lookup, new: &New) -> Outcome {
        let entry = self.entry(caller, lookup)?;
        let Some(place) = &entry.place else { return self.leave_outside(&entry, false) };
        let name = entry.as_written();
        self.adopt_umask(caller);
        match new {
            New::Folder(mode) => {
                let change = Change::Create(FileType::Directory);
                match self.is_harmless_folder(caller, place) {
                    true => self.check_git(&entry, place, change)?,
                    false => self.check_new(&entry, place, change)?,
                }
                mkdirat(&entry.dir, name, Mode::from_raw_mode(*mode))?;
                self.note_new_folder(&entry);
            }
            New::Node(mode) => {
                let kind = FileType::from_raw_mode(*mode);
                self.check_mode(place.root, *mode, kind)?;
                self.check_new(&entry, place, Change::Create(kind))?;
                mknodat(&entry.dir, name, kind, Mode::from_raw_mode(*mode), 0)?;
            }
            New::Link(target) => {
                match crate::git::is_link_probe(&entry.name, target) {
                    true => self.check_name(place, Change::Create(FileType::Symlink))?,
                    false => self.check_new(&entry, place, Change::Create(FileType::Symlink))?,
                }
                symlinkat(target.as_slice(), &entry.dir, name)?;
            }
        }
        self.created(place);
        DONE
    }

    /// The kernel refuses these, with the errno that it prefers.
    fn leave_outside(&self, entry: &Entry, must_exist: bool) -> Outcome {
        if entry.stat().is_ok_and(|stat| stat.is_some() == must_exist) {
            self.note_outside(&entry.dir, &entry.name);
        }
        Ok(Reply::Kernel)
    }

    pub(crate) fn remove(&mut self, caller: &Caller, lookup: &Lookup, flags: AtFlags) -> Outcome {
        let entry = self.entry(caller, lookup)?;
        let Some(place) = &entry.place else { return self.leave_outside(&entry, true) };
        let stat = entry.stat()?.ok_or(Errno::NOENT)?;
        let (kind, wants_folder) = (kind_of(&stat), flags.contains(AtFlags::REMOVEDIR));
        match (kind.is_dir(), wants_folder) {
            (true, false) if entry.trailing_slash => return Err(Errno::ISDIR.into()),
            (true, false) | (false, true) => {
                accessat(&entry.dir, ".", Access::WRITE_OK, AtFlags::EACCESS)?;
                return Err(if wants_folder { Errno::NOTDIR } else { Errno::ISDIR }.into());
            }
            // Git tries to remove every parent of a deleted file, and that is no refusal.
            (true, true) if self.verdict(place) != Verdict::Free && !is_empty(&entry) => {
                return Err(Errno::NOTEMPTY.into());
            }
            (true, true) if self.is_harmless_folder(caller, place) => {}
            _ => self.check(&entry, place, Change::Remove(kind))?,
        }
        self.displacing(&entry, &stat, |_| unlinkat(&entry.dir, entry.as_written(), flags))?;
        self.repositories.forget(id_of(&stat));
        DONE
    }

    pub(crate) fn rename(
        &mut self,
        caller: &Caller,
        from: &Lookup,
        to: &Lookup,
        flags: RenameFlags,
    ) -> Outcome {
        let from = self.entry(caller, from)?;
        // The kernel tries to search the first folder before it looks for the second.
        let to = self.entry(caller, to).map_err(|errno| from.unsearchable().unwrap_or(errno))?;
        let (Some(source), Some(target)) = (&from.place, &to.place) else {
            return Ok(Reply::Kernel);
        };
        if source.root != target.root {
            return Err(Errno::XDEV.into());
        }
        let (moved, replaced) = (from.stat()?, to.stat()?);
        let moved = moved.ok_or(Errno::NOENT)?;
        let exchange = flags.contains(RenameFlags::EXCHANGE);
        match replaced {
            Some(_) if flags.contains(RenameFlags::NOREPLACE) => return Err(Errno::EXIST.into()),
            None if exchange => return Err(Errno::NOENT.into()),
            _ => {}
        }
        // What is moved must still be what was looked at, and it may carry a whole tree.
        self.require_exclusive()?;
        self.check(&from, source, Change::Leave(kind_of(&moved)))?;
        if !exchange && kind_of(&moved).is_file() && self.install_config(&from, &to, &moved)? {
            return DONE;
        }
        self.check_arrival(&from, &to, kind_of(&moved))?;
        match replaced.as_ref().map(kind_of) {
            Some(kind) if exchange => {
                self.check(&to, target, Change::Leave(kind))?;
                self.check_arrival(&to, &from, kind)?;
            }
            Some(kind) if kind.is_dir() || kind.is_symlink() => {
                self.check(&to, target, Change::Remove(kind))?
            }
            _ => {}
        }
        let rename = |_: &mut Gate| {
            renameat_with(&from.dir, from.as_written(), &to.dir, to.as_written(), flags)
        };
        self.moving(&from, &to, replaced.filter(|_| !exchange).as_ref(), rename)?;
        DONE
    }

    fn check_arrival(&mut self, from: &Entry, to: &Entry, kind: FileType) -> Outcome<()> {
        let (Some(source), Some(target)) = (&from.place, &to.place) else {
            return Err(Errno::ACCESS.into());
        };
        self.check(to, target, Change::Arrive(kind))?;
        if kind.is_dir() {
            self.check_contents(from, source, target)?;
            self.check_git_contents(from, to, target)?;
        }
        Ok(())
    }

    pub(crate) fn link(&mut self, caller: &Caller, from: &Subject, to: &Lookup) -> Outcome {
        let (object, to) = (self.subject(caller, from)?, self.entry(caller, to)?);
        let Some(target) = &to.place else { return self.leave_outside(&to, false) };
        if to.stat()?.is_some() {
            return Err(Errno::EXIST.into());
        }
        match &object.standing {
            _ if to.trailing_slash => return Err(Errno::NOENT.into()),
            Standing::Named(Entry { place: Some(Place { root, .. }), .. })
            | Standing::Nameless(root)
                if *root == target.root => {}
            _ => return Err(Errno::XDEV.into()),
        }
        let link = |gate: &Gate| {
            linkat(
                &*gate.own_fds,
                DecInt::from_fd(&object.fd),
                &to.dir,
                &to.name,
                AtFlags::SYMLINK_FOLLOW,
            )
        };
        if object.kind().is_dir() {
            // No folder can be linked, and the kernel knows which errno comes first.
            return Err(link(self).err().unwrap_or(Errno::PERM).into());
        }
        // The new name could be used to write, so the old one has to allow that.
        self.check_object(&object, Change::Write)?;
        if self.is_lock_for_config(&object, &to) {
            // libgit2 tries a link first, and falls back to the rename that is vetted.
            return Err(Errno::ACCESS.into());
        }
        self.check(&to, target, Change::Arrive(object.kind()))?;
        self.before_write(&object)?;
        if let Standing::Named(origin) = &object.standing {
            self.guard_only_copy(origin, "".as_ref(), target)?;
        }
        link(self)?;
        self.created(target);
        DONE
    }
}
