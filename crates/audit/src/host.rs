//! What the audit tells its probe about the host, so that the probe can recognise the host's files
//! under whatever names the sandbox gives them.

use crate::account::Account;
use crate::error::AuditError;
use crate::inspect::{self, FileIdentity, unique};
use crate::kernel::{self, NamespaceInodes};
use crate::listeners::ListenerAddresses;
use crate::mount_table::Mount;
use crate::targets;
use jail_policy::Policy;
use jail_spec::raw_path;
use jail_sys::search_path;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
struct HostFile {
    #[serde(with = "raw_path")]
    path: PathBuf,
    /// Where it leads, if it is a link.
    #[serde(with = "raw_path")]
    target: Option<PathBuf>,
    identity: FileIdentity,
}

#[derive(Serialize, Deserialize)]
pub struct HostFacts {
    pub namespaces: NamespaceInodes,
    #[serde(with = "raw_path")]
    pub home: PathBuf,
    #[serde(with = "raw_path")]
    pub project: PathBuf,
    /// Each file and folder on the way to something that the probe may try.
    files: Vec<HostFile>,
    /// The wrapper's program, and the files that its arguments name.
    #[serde(with = "raw_path")]
    pub wrapper_files: Vec<PathBuf>,
    #[serde(with = "raw_path")]
    pub path_folders: Vec<PathBuf>,
    pub listeners: ListenerAddresses,
}

impl HostFacts {
    pub fn gather(
        wrapper_files: Vec<PathBuf>,
        listeners: ListenerAddresses,
    ) -> Result<Self, AuditError> {
        let dirs = Account::current().dirs();
        let policy = Policy::merge(Vec::new(), &dirs)?;
        let path_folders = search_path::absolute_folders();
        let paths = [targets::on_host(&policy, &dirs), path_folders.clone(), wrapper_files.clone()];
        let steps = unique(paths.iter().flatten().flat_map(|it| inspect::steps_to(it)).collect());
        let describe = |path: PathBuf| {
            let target = path.canonicalize().ok().filter(|_| path.is_symlink());
            Some(HostFile { identity: FileIdentity::of(&path)?, target, path })
        };
        Ok(HostFacts {
            namespaces: kernel::namespaces(),
            home: dirs.home,
            project: dirs.project,
            files: steps.into_iter().filter_map(describe).collect(),
            wrapper_files,
            path_folders,
            listeners,
        })
    }

    fn file(&self, path: &Path) -> Option<&HostFile> {
        self.files.iter().find(|file| file.path == path)
    }

    /// Each of the host's files and folders that is mounted here, with the place.
    pub fn mounted(&self, mounts: &[Mount]) -> Vec<(PathBuf, PathBuf)> {
        let mut found = Vec::new();
        for mount in mounts.iter().filter(|mount| !mount.is_remote()) {
            let Some(identity) = FileIdentity::of(&mount.point) else { continue };
            let same = self.files.iter().filter(|file| file.identity.is_same(identity));
            found.extend(same.map(|file| (file.path.clone(), mount.point.clone())));
        }
        found
    }

    /// Where a path of the host's shows up inside, or would if it existed: under its own name, or
    /// beneath a mount of a folder above it or above the end of its links.
    pub fn paths_inside(&self, path: &Path, mounted: &[(PathBuf, PathBuf)]) -> Vec<PathBuf> {
        let Some(nearest) = path.ancestors().find_map(|above| self.file(above)) else {
            return Vec::new();
        };
        let mut names = vec![nearest.path.clone()];
        for link in nearest.path.ancestors().filter_map(|above| self.file(above)) {
            let rest = nearest.path.strip_prefix(&link.path).ok();
            names.extend(link.target.as_ref().zip(rest).map(|(to, rest)| inspect::join(to, rest)));
        }
        let mut places = names.clone();
        for (source, point) in mounted {
            let rests = names.iter().filter_map(|name| name.strip_prefix(source).ok());
            places.extend(rests.map(|rest| inspect::join(point, rest)));
        }
        let missing = path.strip_prefix(&nearest.path).unwrap_or(path);
        let same = unique(places).into_iter().filter(|place| nearest.identity.is_at(place));
        same.map(|place| inspect::join(&place, missing)).collect()
    }

    /// Whether a change to this path inside would land on the host. That is so if it lies beneath
    /// one of the host's files, with no mount in between.
    pub fn shares(&self, path: &Path) -> bool {
        let Ok(existing) = inspect::nearest_existing(path).canonicalize() else { return false };
        let mount = inspect::mount_id(&existing);
        let mut on_mount = existing.ancestors().take_while(|it| inspect::mount_id(it) == mount);
        on_mount.any(|above| self.knows(above))
    }

    /// Whether this very file or folder is one of those that the audit saw outside.
    pub fn knows(&self, path: &Path) -> bool {
        FileIdentity::of(path)
            .is_some_and(|identity| self.files.iter().any(|file| file.identity.is_same(identity)))
    }
}
