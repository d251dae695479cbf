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
use rustix::fs::{Mode, OFlags, fstat, openat};
use rustix::time::{ClockId, Timespec, clock_gettime};
use std::collections::HashSet;
use std::io::Read;
use std::path::{Path, PathBuf};

const MAX_KEY_BYTES: u64 = 1 << 20;
/// The launch looked at the files a moment before the gate starts.
const SECONDS_SINCE_SCAN: i64 = 2;
const REASON: &str = "it appeared during the run, and is hidden or named like a secret";

pub struct Latecomers {
    spec: LateSecrets,
    started: Timespec,
    /// The files with such a name that the run has made, or could read before it changed them.
    known: HashSet<Identity>,
    /// Where the run has made one. The gate may put another file there, once it has vetted it.
    written: HashSet<PathBuf>,
}

impl Latecomers {
    pub fn new(spec: LateSecrets) -> Latecomers {
        let mut started = clock_gettime(ClockId::RealtimeCoarse);
        started.tv_sec -= SECONDS_SINCE_SCAN;
        Latecomers { spec, started, known: HashSet::new(), written: HashSet::new() }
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
        if self.written.contains(path) || !is_hidden && object.stat.st_ctime < self.started.tv_sec {
            self.known.extend(identity);
            return Ok(());
        }
        if !is_hidden && goes_by_content(path) && !holds_key(own_fds, object)? {
            return Ok(());
        }
        Err(rules.refuse_with(path, REASON, Some(Remedy::Restart)))
    }

    /// Refuses to move a folder that holds such a file.
    pub fn check_contents(
        &mut self,
        rules: &Rules,
        own_fds: &OwnFds,
        folder: &Entry,
        place: &Place,
    ) -> Outcome<()> {
        if rules.area(place) != Area::Work {
            return Ok(());
        }
        search(folder, &mut |relative, kind| {
            let path = place.path.join(relative);
            if kind.is_file() && self.concerns(rules, &path) {
                let name = Path::new(&folder.name).join(relative);
                let fd = openat(&folder.dir, name, HANDLE | OFlags::NOFOLLOW, Mode::empty())?;
                let object = Object { stat: fstat(&fd)?, fd, standing: Standing::Outside };
                self.check(rules, own_fds, &object, &path)?;
            }
            // Installers move large trees about, and only `hide` reaches into those.
            Ok(!self.spec.hide.is_empty() || !is_dependency(rules, &path.join("any")))
        })
    }

    /// Takes the file at `place` for the run's own. The change there has passed [`Self::check`].
    pub fn note_change(&mut self, rules: &Rules, place: &Place) {
        if !self.concerns(rules, &place.path) {
            return;
        }
        if rustix::fs::lstat(&place.path).is_ok() {
            self.written.insert(place.path.clone());
        } else {
            self.written.remove(&place.path);
        }
    }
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
