//! Closes a secret file that the host puts in a writable tree while a run that masks is under way.

use super::shared_files::{Identity, identity};
use crate::descriptors::{HANDLE, OwnFds};
use crate::paths::{Entry, Object, Place, Standing, search};
use crate::reply::Outcome;
use crate::rules::Rules;
use jail_spec::Remedy;
use jail_spec::secrets::{goes_by_content, is_key};
use jail_spec::view::LateSecrets;
use jail_spec::write_rules::Area;
use rustix::fs::{CWD, Mode, OFlags, fstat, openat};
use rustix::time::{ClockId, Timespec, clock_gettime};
use std::collections::HashSet;
use std::io::Read;
use std::os::fd::AsFd;
use std::path::Path;

const MAX_KEY_BYTES: u64 = 1 << 20;
const REASON: &str = "it appeared during the run, and is hidden or named like a secret";

pub struct Latecomers {
    spec: LateSecrets,
    started: Timespec,
    /// The files with such a name that the run has made, or could read before it changed them.
    known: HashSet<Identity>,
}

impl Latecomers {
    pub fn new(spec: LateSecrets) -> Latecomers {
        let started = clock_gettime(ClockId::Realtime);
        Latecomers { spec, started, known: HashSet::new() }
    }

    fn concerns(&self, rules: &Rules, path: &Path) -> bool {
        let anchors = &rules.spec().anchors;
        let is_named = || self.spec.has_secret_name(path, anchors) && !is_dependency(rules, path);
        (self.spec.is_hidden(path, anchors) || is_named())
            && rules.spec().root_of(path).is_some_and(|root| root.area == Area::Work)
    }

    /// Refuses a read or a change, since a change could make the file count as the run's own.
    pub fn check(
        &mut self,
        rules: &Rules,
        own_fds: &OwnFds,
        object: &Object,
        path: &Path,
    ) -> Outcome<()> {
        if !object.kind().is_file() || !self.concerns(rules, path) {
            return Ok(());
        }
        let identity = identity(object);
        if identity.is_some_and(|identity| self.known.contains(&identity)) {
            return Ok(());
        }
        let is_hidden = self.spec.is_hidden(path, &rules.spec().anchors);
        // Where the launch has looked, an old file is one that has been moved here since.
        let is_unsearched = !self.spec.was_searched(path, &rules.spec().anchors);
        let changed =
            Timespec { tv_sec: object.stat.st_ctime, tv_nsec: object.stat.st_ctime_nsec as i64 };
        if !is_hidden && is_unsearched && changed < self.started {
            self.known.extend(identity);
            return Ok(());
        }
        if !is_hidden && goes_by_content(path) && !holds_key(own_fds, object)? {
            return Ok(());
        }
        Err(rules.refuse_with(path, REASON, Some(Remedy::Restart)))
    }

    /// Refuses to move a folder that holds such a file. What the run can read now, it still can then.
    pub fn check_contents(
        &mut self,
        rules: &Rules,
        own_fds: &OwnFds,
        folder: &Entry,
        [from, to]: [&Place; 2],
    ) -> Outcome<()> {
        if rules.area(from) != Area::Work {
            return Ok(());
        }
        search(folder, &mut |relative, kind| {
            let ends = [from, to].map(|place| place.path.join(relative));
            if kind.is_file() && ends.iter().any(|path| self.concerns(rules, path)) {
                let object = look_at(&folder.dir, &Path::new(&folder.name).join(relative))?;
                self.check(rules, own_fds, &object, &ends[0])?;
                self.known.extend(identity(&object));
            }
            // Installers move large trees about, and only `hide` reaches into those.
            Ok(!self.spec.hide.is_empty()
                || ends.iter().any(|path| !is_dependency(rules, &path.join("any"))))
        })
    }

    /// Takes the file at `place` for the run's own. The change there has passed [`Self::check`].
    pub fn note_change(&mut self, rules: &Rules, place: &Place) {
        // A file that can't be looked at isn't noted, and so is closed.
        if self.concerns(rules, &place.path)
            && let Ok(object) = look_at(CWD, &place.path)
        {
            self.known.extend(identity(&object));
        }
    }
}

fn look_at(dir: impl AsFd, path: &Path) -> Outcome<Object> {
    let fd = openat(dir, path, HANDLE | OFlags::NOFOLLOW, Mode::empty())?;
    Ok(Object { stat: fstat(&fd)?, fd, standing: Standing::Outside })
}

fn holds_key(own_fds: &OwnFds, object: &Object) -> Outcome<bool> {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = std::fs::File::from(own_fds.reopen(&object.fd, flags)?);
    let mut content = Vec::new();
    file.take(MAX_KEY_BYTES).read_to_end(&mut content)?;
    // An empty file may be about to get its key, which an open descriptor would then read.
    Ok(content.is_empty() || is_key(&content))
}

fn is_dependency(rules: &Rules, path: &Path) -> bool {
    let relative = rules.spec().root_of(path).and_then(|root| path.strip_prefix(&root.path).ok());
    relative.is_some_and(|relative| rules.spec().is_dependency(relative))
}
