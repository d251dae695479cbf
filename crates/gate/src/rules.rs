//! Decides whether a change may be made, and reports what it decided.

use crate::resolve::{Entry, Object, Place, Standing};
use crate::{Gate, Outcome, Stop, id_of};
use jail_spec::text::printable;
use jail_spec::write_rules::{Area, Objection, Verdict};
use jail_spec::{Event, Kind, Remedy};
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, ResolveFlags, openat2, statat};
use rustix::io::Errno;
use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// How many files a folder may hold where the gate has to look at each before moving it.
const MAX_SEARCHED: usize = 200_000;
const MAX_WATCHED: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// A new file, made at this name.
    Create(FileType),
    /// An existing file, renamed or linked to this name.
    Arrive(FileType),
    /// Renamed, or linked, from this name.
    Leave(FileType),
    Remove(FileType),
    Write,
    Metadata,
}

pub fn objection(reason: &str) -> Objection {
    Objection { reason: reason.to_owned(), liftable: true }
}

impl Gate {
    /// Holds a change against the protected names and against git's structure.
    pub(crate) fn check(&mut self, entry: &Entry, place: &Place, change: Change) -> Outcome<()> {
        self.check_name(place, change)?;
        self.check_git(entry, place, change)
    }

    pub(crate) fn verdict(&self, place: &Place) -> Verdict {
        self.settings.guard.judge(&self.settings.guard.roots[place.root], &place.path)
    }

    /// Whether the names alone show that no rule could object to making this name.
    pub(crate) fn is_routine(&self, place: &Place, change: Change) -> bool {
        matches!(self.verdict(place), Verdict::Free | Verdict::Encloses)
            && !self.concerns_git(place, change)
    }

    pub(crate) fn check_name(&self, place: &Place, change: Change) -> Outcome<()> {
        use {Change::*, FileType::*};
        match (self.verdict(place), change) {
            (Verdict::Protected(why), _)
            | (Verdict::Pinned(why), Create(_) | Arrive(_) | Leave(_) | Remove(_))
            | (
                Verdict::Leads(why),
                Arrive(Directory | Symlink) | Leave(Directory | Symlink) | Create(Symlink),
            ) => Err(self.refuse(place, why)),
            _ => Ok(()),
        }
    }

    /// Holds a change to an object's content or metadata against its name and its other names.
    pub(crate) fn check_object(&mut self, object: &Object, change: Change) -> Outcome<()> {
        let is_linked = self.settings.guard.hard_linked.contains(&id_of(&object.stat));
        match &object.standing {
            Standing::Named(entry @ Entry { place: Some(place), .. }) => {
                self.check(entry, place, change)?;
                if is_linked && !self.settings.guard.is_lifted(&place.path) {
                    return Err(
                        self.refuse(place, objection("it is another name for a protected file"))
                    );
                }
                Ok(())
            }
            Standing::Nameless(_)
                if !is_linked && !self.settings.recorder.holds(id_of(&object.stat)) =>
            {
                Ok(())
            }
            _ => Err(Errno::ACCESS.into()),
        }
    }

    /// A folder carries its contents along, so none of them may be protected at either end.
    pub(crate) fn check_contents(&self, folder: &Entry, from: &Place, to: &Place) -> Outcome<()> {
        let ends = [from, to].into_iter().filter(|place| self.verdict(place) == Verdict::Encloses);
        let is_search_needed = !self.settings.guard.protect.is_empty();
        for place in ends.filter(|_| is_search_needed) {
            search(folder, &mut |relative, kind| {
                let inner = Place { root: place.root, path: place.path.join(relative) };
                match self.verdict(&inner) {
                    Verdict::Protected(why) => Err(self.refuse(&inner, why)),
                    Verdict::Leads(why) if kind.is_symlink() => Err(self.refuse(&inner, why)),
                    verdict => Ok(verdict != Verdict::Free),
                }
            })?;
        }
        Ok(())
    }

    pub(crate) fn refuse(&self, place: &Place, why: Objection) -> Stop {
        let can_be_lifted = why.liftable && self.area(place.root) == Area::Work;
        let remedy =
            can_be_lifted.then(|| Remedy::Write(place.path.as_os_str().as_bytes().to_vec()));
        self.report(
            Event::deny(Kind::File, printable(&place.path), why.reason).with_remedy(remedy),
        );
        Errno::ACCESS.into()
    }

    /// Reports a change outside the writable trees, which the kernel is about to refuse.
    pub(crate) fn note_outside(&self, fd: impl AsFd, name: &OsStr) {
        let Ok(mut path) = self.path_of(fd) else { return };
        path.extend(Some(name).filter(|name| !name.is_empty()));
        // Programs try these in passing and don't mind failing.
        let is_routine =
            ["/dev", "/proc", "/sys", "/var/cache"].iter().any(|dir| path.starts_with(dir))
                || path.iter().any(|name| name == "__pycache__" || name == "..")
                || path.as_os_str().as_bytes().ends_with(b" (deleted)")
                || name == ".";
        if path.is_absolute() && !is_routine {
            self.report(Event::deny(
                Kind::File,
                printable(&path),
                "it is outside the writable folders",
            ));
        }
    }

    /// Names a change to a watched file, once.
    pub(crate) fn note_change(&mut self, place: &Place) {
        if self.area(place.root) != Area::Work || self.watched.len() >= MAX_WATCHED {
            return;
        }
        let reason = self.settings.guard.watch_reason(self.relative(place.root, &place.path));
        if let Some(reason) = reason.filter(|_| !self.watched.contains(&place.path)) {
            self.report(Event::allow(Kind::File, printable(&place.path), reason));
            self.watched.insert(place.path.clone());
        }
    }
}

/// Visits all that lies beneath a folder, following no link. `visit` says whether to go deeper.
pub fn search(
    folder: &Entry,
    visit: &mut dyn FnMut(&Path, FileType) -> Outcome<bool>,
) -> Outcome<()> {
    let (mut pending, mut seen) = (vec![PathBuf::new()], 0);
    while let Some(relative) = pending.pop() {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let path = Path::new(&folder.name).join(&relative);
        // A cover would hide what the host sees there.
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
