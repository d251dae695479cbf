//! Keeps each file's earlier state before its first change. [`Undo`] is all that the rest of the
//! gate knows of undo.

mod coverage;
mod refs;
mod store;
mod tracked;

use super::across::HostRoots;
use crate::descriptors::{FileId, id_of, kind_of};
use crate::paths::{Entry, Object, OpenRoot, Place, Roots, Standing, search};
use crate::reply::{Outcome, Stop};
use crate::reporter::Reporter;
use coverage::Coverage;
use jail_spec::text::printable;
use jail_spec::undo::Fact;
use jail_spec::write_rules::Area;
use jail_spec::{Event, Kind};
use jail_sys::files::folder_id;
use refs::RefLog;
use rustix::fs::{AtFlags, FileType, Stat, StatxFlags, statx};
use rustix::io::Errno;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use store::Store;

/// A larger copy, or a folder's worth of copies, would keep other runs waiting for the lock.
const MAX_LOCKED_COPY: i64 = 1 << 20;

pub struct Undo {
    store: Store,
    coverage: Coverage,
    refs: RefLog,
    roots: Arc<Roots>,
    /// These lie on the store's mount, so a file can be linked from there.
    pub host_roots: HostRoots,
    /// The copies that wait for the lock to be released. `None` while copies are made at once.
    deferred: Option<Vec<Deferred>>,
    reporter: Arc<Reporter>,
}

/// Files to keep, each by its place and by its path from `dir`.
struct Deferred {
    dir: OwnedFd,
    files: Vec<(Place, PathBuf)>,
}

impl Undo {
    pub fn new(
        run_dir: OwnedFd,
        host_roots: HostRoots,
        dependency_folders: Vec<String>,
        roots: Arc<Roots>,
        reporter: Arc<Reporter>,
    ) -> Self {
        Undo {
            store: Store::new(run_dir, Arc::clone(&roots)),
            coverage: Coverage::new(Arc::clone(&roots), dependency_folders),
            refs: RefLog::default(),
            roots,
            host_roots,
            deferred: None,
            reporter,
        }
    }

    /// Files in a tree that a live grant has added are kept by copying.
    pub fn add_root(&mut self, root: &OpenRoot) {
        // A single file has no folder's id, and is judged by its content alone.
        if let Ok(id) = folder_id(&root.fd, "".as_ref())
            && let Err(error) = self.store.record(&root.path, Fact::Root(id))
        {
            self.note_missed(&root.path, error);
        }
    }

    /// Whether the store keeps this very file, which must then never be written again.
    pub fn holds(&self, file: FileId) -> bool {
        self.store.holds(file)
    }

    /// From now on, a change that needs a large copy stops with [`Stop::NeedsCopy`].
    pub fn defer_large_copies(&mut self) {
        self.deferred = Some(Vec::new());
    }

    /// Call it with no lock held. Later copies are made at once, so a call starts again only once.
    pub fn make_deferred_copies(&mut self) -> Outcome<()> {
        for Deferred { dir, files } in self.deferred.take().unwrap_or_default() {
            for (place, name) in files {
                self.keep_at(&place, &dir, &name)?;
            }
        }
        Ok(())
    }

    fn defer(&mut self, dir: &OwnedFd, mut files: Vec<(Place, PathBuf)>) -> Outcome<()> {
        files.retain(|(place, _)| self.store.wants(&place.path) && self.coverage.covers(place));
        match &mut self.deferred {
            Some(deferred) if !files.is_empty() => {
                deferred.push(Deferred { dir: dir.try_clone()?, files });
                Err(Stop::NeedsCopy)
            }
            _ => Ok(()),
        }
    }

    fn defer_if_large(&mut self, entry: &Entry, stat: &Stat) -> Outcome<()> {
        match &entry.place {
            Some(place) if stat.st_size > MAX_LOCKED_COPY => {
                self.defer(&entry.dir, vec![(place.clone(), PathBuf::from(&entry.name))])
            }
            _ => Ok(()),
        }
    }

    /// Records what is still open, at the end of the run.
    pub fn finish(&mut self) {
        self.refs.settle();
        self.record_refs();
    }

    /// The file exists by now and has replaced nothing, so a failure is reported, and not refused.
    pub fn note_created(&mut self, place: &Place) {
        if !self.coverage.covers(place) {
            return;
        }
        if let Err(error) = self.store.keep_absent(&place.path) {
            self.note_missed(&place.path, error);
        }
        self.coverage.note_created(place);
        self.refs.watch_new(&place.path);
        self.record_refs();
    }

    fn record_refs(&mut self) {
        for (git_dir, fact) in self.refs.take_facts() {
            if let Err(error) = self.store.record(&git_dir, fact) {
                self.note_missed(&git_dir, error);
            }
        }
    }

    fn note_missed(&mut self, path: &Path, error: io::Error) {
        if self.store.note_missed(path) {
            let reason = format!(
                "undo can't record this new file, and may miss later ones: {error}; `jail clean` frees space"
            );
            self.reporter.report(Event::allow(Kind::File, printable(path), reason));
        }
    }

    /// Keeps a file that is about to be changed in place.
    pub fn keep_object(&mut self, object: &Object) -> Outcome<()> {
        match &object.standing {
            Standing::Named(entry) => {
                self.defer_if_large(entry, &object.stat)?;
                self.keep(entry)?;
                if let Some(place) = entry.place.as_ref().filter(|_| object.kind().is_file())
                    && self.coverage.covers(place)
                {
                    self.refs.watch_open(&place.path);
                    self.record_refs();
                }
                Ok(())
            }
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
        if !self.store.wants(&place.path) || !self.coverage.covers(place) {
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
        if !self.coverage.covers(place) {
            return Ok(change()?);
        }
        let mut linked = None;
        if self.store.wants(&place.path) {
            if let Some(host_root) = self.host_roots.get(place.root) {
                linked = self.store.keep_by_link(
                    &place.path,
                    host_root,
                    self.roots.relative(place),
                    stat,
                );
            }
            if linked.is_none() {
                self.defer_if_large(entry, stat)?;
                self.keep(entry)?;
            }
        }
        let result = self.following_refs(place, change);
        if let (Err(_), Some(linked)) = (result, linked) {
            self.store.detach(linked).map_err(|error| self.cannot_keep(place, error))?;
        }
        Ok(result?)
    }

    /// Runs `change`, which replaces or removes the name at `place`, and records the refs that move.
    fn following_refs<T>(&mut self, place: &Place, change: impl FnOnce() -> T) -> T {
        if !self.coverage.covers(place) {
            return change();
        }
        self.coverage.note_replaced(place);
        let watch = self.refs.watch(&place.path);
        self.record_refs();
        let result = change();
        self.refs.compare(watch);
        self.record_refs();
        result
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
        for end in [from, to].into_iter().take(if replaced.is_none() { 2 } else { 1 }) {
            if let Some(stat) = end.stat()? {
                self.defer_if_large(end, &stat)?;
            }
        }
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
        if self.coverage.covers(source) || self.coverage.covers(target) {
            self.refs.note_moving(&source.path);
            for relative in &going {
                self.refs.note_moving(&source.path.join(relative));
            }
        }
        match replaced {
            // Renaming a file onto itself succeeds, and takes nothing away.
            Some(stat) if source.path != target.path => self.displace(to, stat, rename)?,
            _ => self.following_refs(target, rename)?,
        }
        self.coverage.note_replaced(source);
        for place in &carried {
            self.refs.note_moving(&place.path);
        }
        self.record_refs();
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
        let is_kept = |place: &Place| self.store.can_restore(&within(&place.path));
        // What comes from the private home was never the user's.
        let is_jails = |place: &Place| self.roots.get(place.root).area == Area::Home;
        if origin.place.as_ref().is_some_and(|place| is_jails(place) || is_kept(place)) {
            return Ok(());
        }
        let destination = Place { root: top.root, path: within(&top.path) };
        if !self.coverage.covers(&destination) {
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
        if self.coverage.is_new(&stat) || FileType::from_raw_mode(stat.stx_mode.into()).is_dir() {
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
        if !folder.stat()?.is_some_and(|stat| kind_of(&stat).is_dir()) {
            return Ok(inner);
        }
        let coverage = &mut self.coverage;
        if coverage.reaches_into(top) || coverage.reaches_into(destination) {
            let searched = search(folder, &mut |relative, _| {
                let is_wanted = coverage.covers(&top.join(relative))
                    || coverage.covers(&destination.join(relative));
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
        let locate =
            |relative: &PathBuf| (top.join(relative), Path::new(&folder.name).join(relative));
        self.defer(&folder.dir, inner.iter().map(locate).collect())?;
        for (place, name) in inner.iter().map(locate) {
            self.keep_at(&place, &folder.dir, &name)?;
        }
        Ok(inner)
    }
}
