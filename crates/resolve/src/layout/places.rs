//! Where the home, temporary and support folders are inside. Finding them needs no scan.

use crate::error::Error;
use crate::host::HostPaths;
use crate::host::trace::trace;
use crate::workspace::Workspace;
use jail_spec::Mechanisms;
use jail_spec::write_rules::TEMPORARY_FOLDER_PREFIX;
use jail_sys::files::{self, FileError};
use rustix::fs::{Access, access};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct Places {
    /// Where the private home is seen. The path is free of links.
    pub home: PathBuf,
    /// The value of `$HOME`, which leads there.
    pub home_variable: PathBuf,
    /// Holds the run's certificates and a link to `jail`.
    pub support_dir: PathBuf,
    /// With no mount namespace, the folder on the host that init makes for temporary files.
    pub temporary_dir: Option<PathBuf>,
    /// Whether a grant takes in the real home, which then keeps its own path.
    pub(super) is_real_home_granted: bool,
}

impl Places {
    pub fn new(
        host: &HostPaths,
        workspace: &Workspace,
        mechanisms: &Mechanisms,
    ) -> Result<Places, Error> {
        let is_real_home_granted = host.home == Path::new("/")
            || workspace.granted.iter().any(|path| host.home.starts_with(path));
        let (home, home_variable) = if mechanisms.mounts.is_private() && !is_real_home_granted {
            (host.home.clone(), host.home_as_given.clone())
        } else {
            (host.private_home(), host.private_home())
        };
        let (support_dir, temporary_dir) = if mechanisms.mounts.is_private() {
            ("/jail".into(), None)
        } else {
            let folder = name_temporary_dir(host)?;
            (folder.join("jail"), Some(folder))
        };
        Ok(Places { home, home_variable, support_dir, temporary_dir, is_real_home_granted })
    }

    /// Stands in for `/tmp` where that is the host's.
    pub fn tmp(&self) -> Option<PathBuf> {
        Some(self.temporary_dir.as_ref()?.join("tmp"))
    }

    /// Stands in for `/dev/shm` where that is the host's.
    pub fn shared_memory(&self) -> Option<PathBuf> {
        Some(self.temporary_dir.as_ref()?.join("shm"))
    }
}

fn name_temporary_dir(host: &HostPaths) -> Result<PathBuf, FileError> {
    let tmp = Path::new("/tmp");
    let name = files::random_name().map_err(FileError::at("name a folder in", tmp))?;
    let tmp = trace(tmp)?.end;
    let parent = if access(&tmp, Access::WRITE_OK).is_ok() { tmp } else { host.project_state() };
    Ok(parent.join(format!("{TEMPORARY_FOLDER_PREFIX}{name}")))
}
