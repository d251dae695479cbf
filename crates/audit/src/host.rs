//! What the audit tells its probe about the host, so that the probe can recognise the host's files.

use crate::account::Account;
use crate::error::AuditError;
use crate::inspect::{self, FileIdentity};
use crate::kernel::{self, NamespaceInodes};
use crate::listeners::ListenerAddresses;
use crate::mount_table::Mount;
use crate::targets;
use jail_policy::Policy;
use jail_sys::search_path;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// A path of the host's, with the identity of the file there or of the nearest folder above it.
#[derive(Serialize, Deserialize)]
pub struct HostFile {
    /// Serde would refuse a `PathBuf` that isn't UTF-8.
    path: OsString,
    identity: FileIdentity,
}

impl HostFile {
    fn new(path: &Path) -> Option<Self> {
        let identity = FileIdentity::of(inspect::nearest_existing(path))?;
        Some(HostFile { path: path.into(), identity })
    }

    pub fn path(&self) -> &Path {
        Path::new(&self.path)
    }

    /// Where it shows up inside: at its own path, or beneath a mount of a folder above it.
    pub fn paths_inside(&self, mounts: &[Mount]) -> Vec<PathBuf> {
        let path = self.path();
        let mut candidates = vec![path.to_owned()];
        for mount in mounts.iter().filter(|mount| !mount.is_remote()) {
            let tails = path.ancestors().filter_map(|above| path.strip_prefix(above).ok());
            candidates.extend(tails.map(|tail| mount.point.join(tail)));
        }
        candidates.retain(|candidate| self.identity.is_at(candidate));
        // Rebuilding a path from its names drops the slash that an empty tail leaves.
        candidates.iter().map(|candidate| candidate.iter().collect()).collect()
    }
}

#[derive(Serialize, Deserialize)]
pub struct HostFacts {
    pub namespaces: NamespaceInodes,
    pub home: Option<HostFile>,
    pub project: Option<HostFile>,
    /// The files that the host runs.
    targets: Vec<HostFile>,
    /// The wrapper's program, and the files that its arguments name.
    pub wrapper_files: Vec<HostFile>,
    pub path_folders: Vec<OsString>,
    pub listeners: ListenerAddresses,
}

impl HostFacts {
    pub fn gather(
        wrapper_files: &[PathBuf],
        listeners: ListenerAddresses,
    ) -> Result<Self, AuditError> {
        let dirs = Account::current().dirs();
        let policy = Policy::merge(Vec::new(), &dirs)?;
        let path_folders = search_path::absolute_folders();
        let targets = targets::on_host(&policy, &dirs, &path_folders);
        Ok(HostFacts {
            namespaces: kernel::namespaces(),
            home: if dirs.home.is_dir() { HostFile::new(&dirs.home) } else { None },
            project: HostFile::new(&dirs.project),
            targets: targets.iter().filter_map(|path| HostFile::new(path)).collect(),
            wrapper_files: wrapper_files.iter().filter_map(|path| HostFile::new(path)).collect(),
            path_folders: path_folders.into_iter().map(OsString::from).collect(),
            listeners,
        })
    }

    /// Whether a change to this path inside would land on the host.
    pub fn shares(&self, path: &Path) -> bool {
        let existing = inspect::nearest_existing(path);
        self.targets.iter().chain(&self.wrapper_files).any(|file| file.identity.is_at(existing))
    }
}
