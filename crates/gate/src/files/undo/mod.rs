//! Keeps each file's earlier state before its first change. [`Undo`] is all that the rest of the
//! gate knows of undo.

mod store;

use crate::descriptors::{FileId, id_of};
use crate::paths::{Entry, Object, Place, Roots, Standing, search};
use crate::reply::{Outcome, Stop};
use crate::reporter::Reporter;
use jail_spec::text::printable;
use jail_spec::write_rules::{Area, is_in_folder_named};
use jail_spec::{Event, Kind};
use rustix::fs::{AtFlags, FileType, Stat, StatxFlags, statx};
use rustix::io::Errno;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use store::Store;

pub struct Undo {
    store: Store,
    roots: Arc<Roots>,
    /// For each root, the same folder on the store's mount, from which a file can be linked.
    host_roots: Vec<Option<OwnedFd>>,
    dependency_folders: Vec<String>,
    /// The time of the launch, in seconds and nanoseconds.
    started: (i64, i64),
    reporter: Arc<Reporter>,
    has_reported_gap: bool,
}

impl Undo {
    pub fn new(
        run_dir: OwnedFd,
        host_roots: Vec<Option<OwnedFd>>,
        dependency_folders: Vec<String>,
        roots: Arc<Roots>,
        reporter: Arc<Reporter>,
    ) -> Self {
        let now = rustix::time::clock_gettime(rustix::time::ClockId::Realtime);
        let started = (now.tv_sec, now.tv_nsec);
        Undo {
            store: Store::new(run_dir),
            roots,
            host_roots,
            dependency_folders,
            started,
            reporter,
            has_reported_gap: false,
        }
    }

    /// Whether the store keeps this very file, which must then never be written again.
    pub fn holds(&self, file: FileId) -> bool {
        self.store.holds(file)
    }

    /// Dependency and build folders can be made again, and git never changes an object.
    fn is_covered(&self, place: &Place) -> bool {
        let relative = self.roots.relative(place);
        let names = place.path.as_os_str().as_bytes().split(|byte| *byte == b'/');
        let in_git = names.skip_while(|name| *name != b".git");
        let is_object = in_git.take_while(|name| *name != b"refs").any(|name| name == b"objects");
        self.roots.get(place.root).area == Area::Work
            && !is_object
            && !is_in_folder_named(relative, &self.dependency_folders)
    }

    /// The file exists by now and has replaced nothing, so a failure is reported, once, and not refused.
    pub fn note_created(&mut self, place: &Place) {
        if !self.is_covered(place) {
            return;
        }
        let Err(error) = self.store.keep_absent(&place.path) else { return };
        if !self.has_reported_gap {
            self.has_reported_gap = true;
            let reason = format!(
                "undo can't record this new file, and may miss later ones: {error}; `jail clean` frees space"
            );
            self.reporter.report(Event::allow(Kind::File, printable(&place.path), reason));
        }
    }

    pub fn keep_object(&mut self, object: &Object) -> Outcome<()> {
        match &object.standing {
            Standing::Named(entry) => self.keep(entry),
            // A write grant may be a single file, which is then the top of its own tree.
            Standing::Nameless(root)
                if object.kind().is_file()
                    && object.stat.st_nlink > 0
                    && self.roots.get(*root).id == id_of(&object.stat) =>
            {
                let place = Place { root: *root, path: self.roots.get(*root).path.clone() };
                self.keep_at(&place, rustix::fs::CWD, &place.path)
            }
            Standing::Nameless(_) | Standing::Outside => Ok(()),
        }
    }

    pub fn keep(&mut self, entry: &Entry) -> Outcome<()> {
        let Some(place) = &entry.place else { return Ok(()) };
        self.keep_at(place, &entry.dir, entry.name.as_ref())
    }

    fn keep_at(&mut self, place: &Place, dir: impl AsFd, name: &Path) -> Outcome<()> {
        if !self.is_covered(place) {
            return Ok(());
        }
        self.store
            .keep(&place.path, dir.as_fd(), name)
            .map_err(|error| self.cannot_keep(place, error))
    }

    /// A change that couldn't be taken back isn't made.
    fn cannot_keep(&self, place: &Place, error: io::Error) -> Stop {
        let reason =
            format!("its earlier state can't be kept for undo: {error}; `jail clean` frees space");
        self.reporter.report(Event::deny(Kind::File, printable(&place.path), reason));
        error.into()
    }

    /// Runs `change`, which takes the file at `entry` away. A link keeps it for less than a copy.
    pub fn displace(
        &mut self,
        entry: &Entry,
        stat: &Stat,
        change: impl FnOnce() -> Result<(), Errno>,
    ) -> Outcome<()> {
        let Some(place) = &entry.place else { return Err(Errno::ACCESS.into()) };
        let mut linked = None;
        if self.store.wants(&place.path) && self.is_covered(place) {
            if let Some(host_root) = &self.host_roots[place.root] {
                linked = self.store.keep_by_link(
                    &place.path,
                    host_root,
                    self.roots.relative(place),
                    stat,
                );
            }
            if linked.is_none() {
                self.keep(entry)?;
            }
        }
        let result = change();
        if let (Err(_), Some(linked)) = (result, linked) {
            self.store.detach(linked).map_err(|error| self.cannot_keep(place, error))?;
        }
        Ok(result?)
    }

    /// Runs `rename`, keeping what it moves and what it replaces. Returns the new places of all
    /// that a folder carried along, for [`Self::note_created`].
    pub fn rename(
        &mut self,
        from: &Entry,
        to: &Entry,
        replaced: Option<&Stat>,
        rename: impl FnOnce() -> Result<(), Errno>,
    ) -> Outcome<Vec<Place>> {
        let (Some(source), Some(target)) = (&from.place, &to.place) else {
            return Err(Errno::ACCESS.into());
        };
        let going = self.keep_tree(from, target)?;
        let coming = self.keep_tree(to, source)?;
        self.keep(from)?;
        // In an exchange both ends move, and nothing is replaced.
        if replaced.is_none() {
            self.keep(to)?;
        }
        let mut carried = Vec::new();
        for relative in &going {
            self.protect_only_copy(from, relative, target)?;
            carried.push(target.join(relative));
        }
        self.protect_only_copy(from, Path::new(""), target)?;
        for relative in &coming {
            self.protect_only_copy(to, relative, source)?;
            carried.push(source.join(relative));
        }
        if replaced.is_none() {
            self.protect_only_copy(to, Path::new(""), source)?;
        }
        match replaced {
            // Renaming a file onto itself succeeds, and takes nothing away.
            Some(stat) if source.path != target.path => self.displace(to, stat, rename)?,
            _ => rename()?,
        }
        Ok(carried)
    }

    /// Undo would remove a file from its new place. If it is older than the run and there is no copy
    /// to put back, it has to stay. `relative` leads from `origin` to the file, and from `top` to that place.
    pub fn protect_only_copy(
        &mut self,
        origin: &Entry,
        relative: &Path,
        top: &Place,
    ) -> Outcome<()> {
        let within = |top: &Path| top.iter().chain(relative).collect::<PathBuf>();
        let destination = Place { root: top.root, path: within(&top.path) };
        let is_kept = |place: &Place| self.store.can_restore(&within(&place.path));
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
        self.store
            .leave_alone(&destination.path)
            .map_err(|error| self.cannot_keep(&destination, error))
    }

    /// Keeps all that lies in a folder which is about to move, and lists it.
    fn keep_tree(&mut self, folder: &Entry, destination: &Place) -> Outcome<Vec<PathBuf>> {
        let mut inner = Vec::new();
        let Some(top) = &folder.place else { return Ok(inner) };
        let is_covered = |relative: &Path| {
            self.is_covered(&top.join(relative)) || self.is_covered(&destination.join(relative))
        };
        let is_folder =
            folder.stat()?.is_some_and(|stat| FileType::from_raw_mode(stat.st_mode).is_dir());
        if is_folder && is_covered("any".as_ref()) {
            let searched = search(folder, &mut |relative, _| {
                let is_wanted = is_covered(relative);
                if is_wanted {
                    inner.push(relative.to_owned());
                }
                Ok(is_wanted)
            });
            if searched.is_err() {
                self.store
                    .note_gap(&top.path, "it was moved, and was too large or closed to go through")
                    .map_err(|error| self.cannot_keep(top, error))?;
            }
        }
        for relative in &inner {
            self.keep_at(
                &top.join(relative),
                &folder.dir,
                &Path::new(&folder.name).join(relative),
            )?;
        }
        Ok(inner)
    }
}
