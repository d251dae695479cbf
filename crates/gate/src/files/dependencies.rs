//! Counts the changes in each dependency folder, in the format of [`jail_spec::dependencies`].

use crate::paths::{Entry, Place, search};
use crate::rules::Rules;
use jail_spec::dependencies::{Counts, FILE, HEADER, Record, is_entry_point, is_installed};
use jail_spec::text::printable;
use jail_spec::write_rules::Area;
use jail_spec::{Event, Kind};
use rustix::fs::{Mode, OFlags, fchmod, openat};
use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Past this many folders, a change counts for the top of its writable tree.
const MAX_FOLDERS: usize = 10_000;
/// Past this many paths, one that changes twice counts twice.
const MAX_PATHS: usize = 1_000_000;
/// Past this many in a folder, entry points are counted and not named.
const MAX_ENTRY_POINTS: u64 = 500;

pub struct Dependencies {
    run_dir: OwnedFd,
    file: Option<File>,
    folders: HashMap<OsString, Counts>,
    /// Keyed hashes of the paths that were counted, which the command can't make collide.
    seen: HashSet<u64>,
    hasher: RandomState,
    /// Whatever followed a record that was cut short couldn't be read.
    has_failed: bool,
}

impl Dependencies {
    pub fn new(run_dir: OwnedFd) -> Self {
        Dependencies {
            run_dir,
            file: None,
            folders: HashMap::new(),
            seen: HashSet::new(),
            hasher: RandomState::new(),
            has_failed: false,
        }
    }

    /// Counts a change at `place`, if it concerns a dependency folder.
    pub fn note_change(&mut self, rules: &Rules, place: &Place) {
        let Some(folder) = folder_of(rules, place) else { return };
        // A script may be called `build` too.
        let is_folder_or_link =
            || place.path.symlink_metadata().is_ok_and(|found| !found.is_file());
        if folder.as_os_str() != place.path.as_os_str() || is_folder_or_link() {
            self.count_or_report(rules, folder, place);
        }
    }

    /// Counts what a rename has brought to `entry`, since a folder carries its entry points along.
    pub fn note_arrival(&mut self, rules: &Rules, entry: &Entry) {
        let Some(place) = &entry.place else { return };
        let Some(folder) = folder_of(rules, place) else { return };
        // The folder itself is counted in any case, so a search that fails only lowers the counts.
        let _ = search(entry, &mut |relative, _| {
            self.count_or_report(rules, folder, &place.join(relative));
            Ok(true)
        });
    }

    /// Writes the exact counts, at the end of the run.
    pub fn finish(&mut self) {
        // Without the last record, the reader says that the counts may be too low.
        let _ = self.write_totals();
    }

    /// The change has been made by now, so on failure the folder reaches the summary by the log.
    fn count_or_report(&mut self, rules: &Rules, folder: &Path, place: &Place) {
        if let Err(error) = self.count(folder, &place.path, &rules.root(place).path) {
            let reason =
                format!("its changes can't be recorded: {error}; `jail clean` frees space");
            rules.reporter.report(Event::allow(Kind::File, printable(folder), reason));
        }
    }

    fn count(&mut self, folder: &Path, path: &Path, top: &Path) -> io::Result<()> {
        let hash = self.hasher.hash_one(path.as_os_str());
        if self.seen.contains(&hash) {
            return Ok(());
        }
        if self.seen.len() < MAX_PATHS {
            self.seen.insert(hash);
        }
        // The folder's path is the start of this one, byte for byte.
        let inner = path.as_os_str().as_bytes().get(folder.as_os_str().len() + 1..);
        let inner = Path::new(OsStr::from_bytes(inner.unwrap_or_default()));
        let (installed, entry_point) = (is_installed(folder, inner), is_entry_point(inner));
        let has_room =
            self.folders.len() < MAX_FOLDERS || self.folders.contains_key(folder.as_os_str());
        let folder = if has_room { folder } else { top };

        let counts = self.folders.entry(folder.into()).or_default();
        counts.paths += 1;
        counts.installed += u64::from(installed);
        counts.entry_points += u64::from(entry_point);
        let counts = *counts;
        let is_named = entry_point && counts.entry_points <= MAX_ENTRY_POINTS;
        // A record at each doubling costs next to nothing, and tells of every first change.
        if is_named || counts.paths.is_power_of_two() || installed && counts.installed == 1 {
            self.append(&Record::Counts(folder.to_owned(), counts))?;
        }
        if is_named {
            let inner = path.strip_prefix(folder).unwrap_or(path);
            self.append(&Record::EntryPoint(folder.to_owned(), inner.to_owned()))?;
        }
        Ok(())
    }

    fn write_totals(&mut self) -> io::Result<()> {
        if self.file.is_none() || self.has_failed {
            return Ok(());
        }
        for (folder, counts) in std::mem::take(&mut self.folders) {
            self.append(&Record::Counts(folder.into(), counts))?;
        }
        self.append(&Record::End)
    }

    fn append(&mut self, record: &Record) -> io::Result<()> {
        if self.has_failed {
            return Err(io::Error::other("an earlier record couldn't be written"));
        }
        let written = self.write(record);
        self.has_failed = written.is_err();
        written
    }

    fn write(&mut self, record: &Record) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(create(&self.run_dir)?),
        };
        file.write_all(&jail_sys::frames::encode(record)?)
    }
}

fn create(run_dir: &OwnedFd) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mode = Mode::RUSR | Mode::WUSR;
    let mut file = File::from(openat(run_dir, FILE, flags, mode)?);
    // The umask is the last caller's, and may be anything.
    fchmod(&file, mode)?;
    file.write_all(HEADER)?;
    Ok(file)
}

/// The outermost dependency folder that is `place` or holds it. Git's own folders have none, since
/// a branch may be called `build/x`.
fn folder_of<'a>(rules: &Rules, place: &'a Place) -> Option<&'a Path> {
    if rules.area(place) != Area::Work {
        return None;
    }
    let names = &rules.spec().dependency_folders;
    let path = place.path.as_os_str().as_bytes();
    let (top, mut end) = (rules.root(place).path.as_os_str().len(), 0);
    for name in path.split(|byte| *byte == b'/').take_while(|name| *name != b".git") {
        end += name.len();
        if end > top && names.iter().any(|known| name == known.as_bytes()) {
            return Some(OsStr::from_bytes(&path[..end]).as_ref());
        }
        end += 1;
    }
    None
}
