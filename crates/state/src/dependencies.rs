//! Reads which dependency folders a run changed, as [`jail_spec::dependencies`] stores it.

use crate::moved_paths::Moved;
use jail_spec::dependencies::{Counts, FILE, HEADER, Record};
use jail_spec::text::printable;
use jail_sys::files::FileError;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, Default)]
pub struct ChangedFolder {
    pub path: PathBuf,
    pub counts: Counts,
    /// Paths within the folder, nearest its top first. A flood of them is only counted.
    pub entry_points: Vec<PathBuf>,
    /// False if the run still goes on or was killed, so that the counts may be too low.
    pub is_exact: bool,
}

impl ChangedFolder {
    /// Whether more has changed than any build or test changes.
    pub fn is_notable(&self) -> bool {
        self.counts.installed > 0
    }

    /// One printable line, which names at most `limit` entry points. Paths are shown from `base`.
    pub fn describe(&self, base: &Path, limit: usize) -> String {
        let name = printable(self.path.strip_prefix(base).unwrap_or(&self.path));
        let at_least = if self.is_exact { "" } else { "at least " };
        let paths = self.counts.paths;
        let count = format!("{at_least}{paths} path{}", if paths == 1 { "" } else { "s" });
        if self.entry_points.is_empty() {
            return format!("{name}/: {count}");
        }
        let mut named: Vec<String> = self.entry_points.iter().take(limit).map(printable).collect();
        let more = self.counts.entry_points.saturating_sub(named.len() as u64);
        if more > 0 {
            named.push(format!("{more} more"));
        }
        format!("{name}/: entry points {}; {count} in all", named.join(", "))
    }
}

#[derive(Debug, Default)]
pub struct Dependencies {
    /// The most telling come first.
    pub folders: Vec<ChangedFolder>,
    /// Why some folders may be missing. Whoever shows the list must show this too.
    pub damage: Option<FileError>,
}

/// The folders that the run in `run_dir` changed, as far as its record can be read.
pub fn read(run_dir: &Path) -> Dependencies {
    let file = run_dir.join(FILE);
    let bytes = match std::fs::read(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Dependencies::default(),
        read => read,
    };
    let mut folders = BTreeMap::new();
    let parsed = bytes.and_then(|bytes| parse(&bytes, &Moved::of_run(run_dir)?, &mut folders));
    let mut folders: Vec<ChangedFolder> = folders.into_values().collect();
    for folder in &mut folders {
        folder.entry_points.sort_by_cached_key(|path| (path.iter().count(), path.clone()));
    }
    folders.sort_by_key(|folder| (!folder.is_notable(), folder.entry_points.is_empty()));
    Dependencies { folders, damage: parsed.map_err(FileError::at("read all of", &file)).err() }
}

fn parse(
    bytes: &[u8],
    moved: &Moved,
    folders: &mut BTreeMap<PathBuf, ChangedFolder>,
) -> io::Result<()> {
    let damaged = || io::Error::other("it is damaged, or comes from a newer jail");
    let mut rest = bytes.strip_prefix(HEADER).ok_or_else(damaged)?;
    while !rest.is_empty() {
        match jail_sys::frames::take(&mut rest).ok_or_else(damaged)? {
            Record::Counts(path, counts) => {
                let folder = folders.entry(path.clone()).or_default();
                (folder.path, folder.counts) = (moved.current_path(path), counts);
            }
            Record::EntryPoint(path, inner) => {
                folders.get_mut(&path).ok_or_else(damaged)?.entry_points.push(inner);
            }
            Record::End => folders.values_mut().for_each(|folder| folder.is_exact = true),
        }
    }
    Ok(())
}
