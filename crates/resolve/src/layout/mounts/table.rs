//! Collects what is to be visible, and puts it in mounting order.

use crate::host::trace::Trace;
use jail_spec::{MountSpec, Rights, Source};
use jail_sys::files::FileError;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

#[derive(Debug, Default)]
pub(crate) struct MountTable {
    mounts: Vec<MountSpec>,
    /// For each path, the position of the last mount there that isn't a link.
    topmost: HashMap<PathBuf, usize>,
}

impl MountTable {
    pub fn add(&mut self, mount: MountSpec) {
        if !matches!(mount.source, Source::Link(_)) {
            self.topmost.insert(mount.path.clone(), self.mounts.len());
        }
        self.mounts.push(mount);
    }

    /// Shows a host path under its own name and under the links by which it was reached.
    pub fn expose(&mut self, found: &Trace, rights: Rights) {
        self.add_links(found);
        self.add(MountSpec::new(&found.end, Source::Host, rights));
    }

    pub fn add_links(&mut self, found: &Trace) {
        for (link, target) in &found.links {
            self.add(MountSpec::new(link, Source::Link(target.clone()), Rights::Inherited));
        }
    }

    /// Whether the host's file at `path` can be seen inside.
    pub fn shows(&self, path: &Path) -> bool {
        self.innermost(path).is_some_and(|mount| mount.source == Source::Host)
    }

    /// Whether `path` lies in a tree that may be written.
    pub fn is_writable(&self, path: &Path) -> bool {
        self.mounts.iter().any(|it| it.rights == Rights::Write && path.starts_with(&it.path))
    }

    /// The mount through which `path` is seen.
    fn innermost(&self, path: &Path) -> Option<&MountSpec> {
        let position = path.ancestors().find_map(|dir| self.topmost.get(dir))?;
        Some(&self.mounts[*position])
    }

    /// Sorts the mounts, and drops those that an enclosing one makes needless.
    pub fn finish(mut self) -> Vec<MountSpec> {
        // For one path, the more generous grant comes first and an overmount comes last.
        self.mounts.sort_by(|one, other| (&one.path, rank(one)).cmp(&(&other.path, rank(other))));
        let mut kept = MountTable::default();
        for mount in self.mounts {
            let outer = kept.innermost(&mount.path);
            let same = outer.filter(|outer| outer.path == mount.path);
            let hidden = outer.is_some_and(|outer| {
                outer.source == Source::Memory && outer.rights == Rights::Inherited
            });
            let host = outer.filter(|outer| outer.source == Source::Host);
            let needless = match (&mount.source, mount.rights) {
                (Source::Private(_), _) => false,
                // A restriction beats a grant.
                _ if hidden => true,
                (Source::Link(_), _) => host.is_some() || same.is_some(),
                (Source::Host, Rights::Read) => host.is_some(),
                (Source::Host, Rights::Write) => {
                    host.is_some_and(|outer| outer.rights == Rights::Write)
                }
                _ => same.is_some_and(|same| {
                    same.source == mount.source && same.read_only == mount.read_only
                }),
            };
            if !needless {
                kept.add(mount);
            }
        }
        kept.mounts
    }
}

fn rank(mount: &MountSpec) -> u8 {
    match (&mount.source, mount.rights) {
        (Source::Memory, Rights::Write) | (Source::Private(_), _) => 0,
        (Source::Host, Rights::Write) => 1,
        (Source::Host, Rights::Read) => 2,
        (Source::Host, _) => 3,
        _ => 4,
    }
}

/// Without mounts a path can't be covered. So a read-only tree that holds a hidden path gets one
/// rule for each thing beside it, in place of one rule for the whole.
pub(crate) fn carve(
    mounts: Vec<MountSpec>,
    hidden: &BTreeSet<PathBuf>,
) -> Result<Vec<MountSpec>, FileError> {
    let holds_hidden: HashSet<&Path> = hidden.iter().flat_map(|path| path.ancestors()).collect();
    let (mut pending, mut carved) = (mounts, Vec::new());
    while let Some(mount) = pending.pop() {
        if mount.rights != Rights::Read || !holds_hidden.contains(mount.path.as_path()) {
            carved.push(mount);
        } else if !hidden.contains(&mount.path) {
            for entry in mount.path.read_dir().map_err(FileError::at("list", &mount.path))? {
                let entry = entry.map_err(FileError::at("list", &mount.path))?;
                // An entry whose type can't be read gets no rule, and so stays closed.
                if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                    pending.push(MountSpec::new(entry.path(), Source::Host, Rights::Read));
                }
            }
            carved.push(MountSpec { rights: Rights::List, ..mount });
        }
    }
    carved.sort_by(|one, other| one.path.cmp(&other.path));
    Ok(carved)
}
