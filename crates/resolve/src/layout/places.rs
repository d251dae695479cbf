//! Where the home, temporary and support folders are inside. Finding them needs no scan.

use crate::error::Error;
use crate::host::HostPaths;
use crate::host::trace::trace;
use crate::workspace::Workspace;
use jail_spec::text::printable;
use jail_spec::write_rules::TEMPORARY_FOLDER_PREFIX;
use jail_spec::{Mechanisms, Notice, Owner};
use jail_state::folders;
use jail_sys::files::{self, FileError};
use jail_sys::privileges;
use rustix::fs::{Access, access};
use std::path::{Path, PathBuf};

/// A socket's path has at most 107 bytes, and tools such as gpg keep theirs in the home folder.
const MAX_HOME_BYTES: usize = 76;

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
    /// See [`jail_spec::SandboxSpec::owner`].
    pub owner: Option<Owner>,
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
        } else if host.private_home().as_os_str().len() > MAX_HOME_BYTES {
            (host.private_home(), folders::short_home(&host.state_dir, &host.project))
        } else {
            (host.private_home(), host.private_home())
        };
        let (support_dir, temporary_dir) = if mechanisms.mounts.is_private() {
            ("/jail".into(), None)
        } else {
            let folder = name_temporary_dir(host)?;
            (folder.join("jail"), Some(folder))
        };
        // A user namespace would have to map both users, which takes a privilege of its own.
        let owner = privileges::other_owner(&host.project)
            .filter(|_| mechanisms.mounts.is_shared() && privileges::can_become_another());
        Ok(Places { home, home_variable, support_dir, temporary_dir, owner, is_real_home_granted })
    }

    /// For root on another user's project, and for a user with no home folder.
    pub(super) fn notices(&self, host: &HostPaths) -> Vec<Notice> {
        let mut notices = Vec::new();
        if let Some(Owner { user, .. }) = privileges::other_owner(&host.project) {
            let text = format!("the project belongs to user {user}");
            notices.push(match self.owner {
                Some(_) => Notice::lack(format!("{text}, so the command runs as that user")),
                None => Notice::new(format!("{text}, and root has no special rights inside"))
                    .with_remedy("to write it, start jail as that user"),
            });
        }
        if host.has_spare_state {
            let text = format!(
                "there is no home folder to write to, so runs and logins are kept in {}",
                printable(&host.state_dir)
            );
            notices.push(Notice::lack(text).with_remedy("to choose the place, set XDG_STATE_HOME"));
        }
        notices
    }

    /// The link that `$HOME` names, if the launch has to make one.
    pub fn short_home(&self, host: &HostPaths) -> Option<&Path> {
        let link = self.home_variable.as_path();
        (link != self.home && link.starts_with(&host.state_dir)).then_some(link)
    }

    /// Stands in for `/tmp` where that is the host's.
    pub fn tmp(&self) -> Option<PathBuf> {
        Some(self.temporary_dir.as_ref()?.join("tmp"))
    }

    /// Stands in for each hidden folder where nothing can be mounted.
    pub(super) fn empty_folder(&self) -> Option<PathBuf> {
        Some(self.temporary_dir.as_ref()?.join("empty"))
    }

    /// Each of the host's shared folders, with the run's own that stands in for it.
    pub fn private_folders(&self) -> impl Iterator<Item = (&'static Path, PathBuf)> {
        let names = [("/tmp", "tmp"), ("/var/tmp", "var"), ("/dev/shm", "shm")];
        let top = self.temporary_dir.iter();
        top.flat_map(move |top| names.map(|(name, own)| (Path::new(name), top.join(own))))
    }
}

fn name_temporary_dir(host: &HostPaths) -> Result<PathBuf, FileError> {
    let tmp = Path::new("/tmp");
    let name = files::random_name().map_err(FileError::at("name a folder in", tmp))?;
    let tmp = trace(tmp)?.end;
    let parent = if access(&tmp, Access::WRITE_OK).is_ok() { tmp } else { host.project_state() };
    Ok(parent.join(format!("{TEMPORARY_FOLDER_PREFIX}{name}")))
}
