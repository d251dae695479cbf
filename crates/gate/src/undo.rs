//! Keeps each file's earlier state before its first change.

use crate::resolve::{Entry, Object, Place, Standing};
use crate::rules::search;
use crate::{Gate, Outcome, Stop};
use jail_spec::text::printable;
use jail_spec::write_rules::Area;
use jail_spec::{Event, Kind};
use rustix::fs::{AtFlags, FileType, Stat, StatxFlags, statx};
use rustix::io::Errno;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

impl Gate {
    /// Dependency and build folders can be made again, and git never changes an object.
    fn is_covered(&self, place: &Place) -> bool {
        let relative = self.relative(place.root, &place.path);
        let names = place.path.as_os_str().as_bytes().split(|byte| *byte == b'/');
        let in_git = names.skip_while(|name| *name != b".git");
        let is_object = in_git.take_while(|name| *name != b"refs").any(|name| name == b"objects");
        self.area(place.root) == Area::Work
            && !is_object
            && !self.settings.guard.is_dependency(relative)
    }

    pub(crate) fn created(&mut self, place: &Place) {
        self.note_change(place);
        if self.is_covered(place) {
            // With a full disk this only means that undo will leave the new file alone.
            let _ = self.settings.recorder.keep_absent(&place.path);
        }
    }

    pub(crate) fn before_write(&mut self, object: &Object) -> Outcome<()> {
        match &object.standing {
            Standing::Named(entry @ Entry { place: Some(place), .. }) => {
                self.note_change(place);
                self.keep(entry)
            }
            Standing::Nameless(root) if object.kind().is_file() && object.stat.st_nlink > 0 => {
                let place =
                    Place { root: *root, path: self.settings.guard.roots[*root].path.clone() };
                let is_the_root = self.roots[*root].1 == crate::id_of(&object.stat);
                if is_the_root {
                    self.keep_at(&place, rustix::fs::CWD, &place.path)
                } else {
                    Ok(())
                }
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn keep(&mut self, entry: &Entry) -> Outcome<()> {
        entry
            .place
            .as_ref()
            .map_or(Ok(()), |place| self.keep_at(place, &entry.dir, entry.name.as_ref()))
    }

    fn keep_at(&mut self, place: &Place, dir: impl std::os::fd::AsFd, name: &Path) -> Outcome<()> {
        match self.is_covered(place) {
            true => self
                .settings
                .recorder
                .keep(&place.path, dir.as_fd(), name)
                .map_err(|e| self.cannot_keep(place, e)),
            false => Ok(()),
        }
    }

    /// A change that couldn't be taken back isn't made.
    fn cannot_keep(&self, place: &Place, error: io::Error) -> Stop {
        let reason =
            format!("its earlier state can't be kept for undo: {error}; `jail clean` frees space");
        self.report(Event::deny(Kind::File, printable(&place.path), reason));
        error.into()
    }

    /// Runs `change`, which takes the file at `entry` away. A link keeps it for less than a copy.
    pub(crate) fn displacing(
        &mut self,
        entry: &Entry,
        stat: &Stat,
        change: impl FnOnce(&mut Gate) -> Result<(), Errno>,
    ) -> Outcome<()> {
        let Some(place) = &entry.place else { return Err(Errno::ACCESS.into()) };
        let relative = self.relative(place.root, &place.path);
        let is_wanted = self.settings.recorder.wants(&place.path) && self.is_covered(place);
        let host = self.settings.host_roots[place.root].as_ref().filter(|_| is_wanted);
        let linked = host.and_then(|host| {
            self.settings.recorder.keep_by_link(&place.path, host, relative, stat)
        });
        if is_wanted && linked.is_none() {
            self.keep(entry)?;
        }
        let result = change(self);
        match (result, linked) {
            (Ok(()), _) => self.note_change(place),
            (Err(_), Some(linked)) => self.settings.recorder.detach(linked)?,
            _ => {}
        }
        Ok(result?)
    }

    /// Runs `rename`, keeping what it moves and what it replaces.
    pub(crate) fn moving(
        &mut self,
        from: &Entry,
        to: &Entry,
        replaced: Option<&Stat>,
        rename: impl FnOnce(&mut Gate) -> Result<(), Errno>,
    ) -> Outcome<()> {
        let (Some(source), Some(target)) = (&from.place, &to.place) else {
            return Err(Errno::ACCESS.into());
        };
        let arrivals =
            [(self.keep_tree(from, target)?, target), (self.keep_tree(to, source)?, source)];
        // In an exchange both ends move, and nothing is replaced.
        let is_carried = |entry: &Entry| std::ptr::eq(entry, from) || replaced.is_none();
        self.keep(from)?;
        if is_carried(to) {
            self.keep(to)?;
        }
        for ((inner, top), origin) in arrivals.iter().zip([from, to]) {
            let carried = inner
                .iter()
                .map(PathBuf::as_path)
                .chain(is_carried(origin).then_some(Path::new("")));
            carried
                .into_iter()
                .try_for_each(|relative| self.guard_only_copy(origin, relative, top))?;
        }
        match replaced {
            // Renaming a file onto itself succeeds, and takes nothing away.
            Some(stat) if source.path != target.path => self.displacing(to, stat, rename)?,
            _ => rename(self)?,
        }
        for (inner, top) in arrivals {
            inner.iter().for_each(|relative| {
                self.created(&Place { root: top.root, path: top.path.join(relative) })
            });
        }
        self.note_change(source);
        self.note_change(target);
        Ok(())
    }

    /// Undo would remove a file from its new place. If it is older than the run and there is no copy
    /// to put back, it has to stay. `relative` leads from `origin` to the file, and from `top` to that place.
    pub(crate) fn guard_only_copy(
        &mut self,
        origin: &Entry,
        relative: &Path,
        top: &Place,
    ) -> Outcome<()> {
        let within = |top: &Path| top.iter().chain(relative).collect::<PathBuf>();
        let destination = Place { root: top.root, path: within(&top.path) };
        let is_kept = |place: &Place| self.settings.recorder.can_restore(&within(&place.path));
        if !self.is_covered(&destination) || origin.place.as_ref().is_some_and(is_kept) {
            return Ok(());
        }
        let wanted = StatxFlags::TYPE | StatxFlags::BTIME;
        let stat = match statx(
            &origin.dir,
            within(origin.name.as_ref()),
            AtFlags::SYMLINK_NOFOLLOW,
            wanted,
        ) {
            Err(Errno::NOENT) => return Ok(()),
            other => other?,
        };
        let born = (stat.stx_btime.tv_sec, i64::from(stat.stx_btime.tv_nsec));
        let is_new = stat.stx_mask & StatxFlags::BTIME.bits() != 0 && born > self.started;
        if is_new || FileType::from_raw_mode(stat.stx_mode.into()).is_dir() {
            return Ok(());
        }
        self.settings
            .recorder
            .leave_alone(&destination.path)
            .map_err(|e| self.cannot_keep(&destination, e))
    }

    /// Keeps all that lies in a folder which is about to move, and lists it.
    fn keep_tree(&mut self, folder: &Entry, destination: &Place) -> Outcome<Vec<PathBuf>> {
        let mut inner = Vec::new();
        let Some(top) = &folder.place else { return Ok(inner) };
        let within =
            |top: &Place, relative: &Path| Place { root: top.root, path: top.path.join(relative) };
        let is_covered = |gate: &Gate, relative: &Path| {
            [top, destination].iter().any(|t| gate.is_covered(&within(t, relative)))
        };
        let is_folder =
            folder.stat()?.is_some_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir());
        if is_folder && is_covered(self, "any".as_ref()) {
            let searched = search(folder, &mut |relative, _| {
                let is_wanted = is_covered(self, relative);
                inner.extend(is_wanted.then(|| relative.to_owned()));
                Ok(is_wanted)
            });
            if searched.is_err() {
                self.settings.recorder.note_gap(
                    &top.path,
                    "it was moved, and was too large or closed to go through",
                )?;
            }
        }
        for relative in &inner {
            self.keep_at(
                &within(top, relative),
                &folder.dir,
                &Path::new(&folder.name).join(relative),
            )?;
        }
        Ok(inner)
    }
}
