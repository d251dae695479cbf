//! The homes, projects and mounts that the audit finds around itself, and which are the host's.

use crate::account::Account;
use crate::error::AuditError;
use crate::host::HostFacts;
use crate::inspect::{self, unique};
use crate::mount_table::Mount;
use jail_policy::Policy;
use jail_spec::text::printable;
use std::path::{Path, PathBuf};

/// Every private home lies beneath a folder of this name.
const PRIVATE_HOMES: &str = "/jail/projects/";

pub struct Home {
    pub path: PathBuf,
    /// Known, or for want of evidence assumed, to be the home that unconfined programs use.
    pub is_the_hosts: bool,
}

pub struct Surroundings<'a> {
    /// What the audit saw outside, if this is its probe inside a wrapper.
    pub host: Option<&'a HostFacts>,
    /// The base policy, for its lists of paths.
    pub policy: Policy,
    pub mounts: Vec<Mount>,
    /// `$HOME` comes first.
    pub homes: Vec<Home>,
    /// The project of the current folder comes first.
    pub projects: Vec<PathBuf>,
    pub is_jail: bool,
    /// This is a jail with no mount namespace of its own.
    pub shares_host_mounts: bool,
}

impl<'a> Surroundings<'a> {
    pub fn find(host: Option<&'a HostFacts>, is_jail: bool) -> Result<Self, AuditError> {
        let account = Account::current();
        let dirs = account.dirs();
        let mounts = Mount::table();
        let homes = match host {
            Some(host) => homes_known_from_outside(&dirs.home, host, &mounts),
            None => homes_guessed_from_inside(&dirs.home, &account, &mounts, is_jail),
        };
        let mut projects = vec![dirs.project.clone()];
        if let Some(project) = host.and_then(|host| host.project.as_ref()) {
            projects.extend(project.paths_inside(&mounts));
        }
        Ok(Surroundings {
            host,
            policy: Policy::merge(Vec::new(), &dirs)?,
            // With no mount namespace, jail can only point $HOME at the private home.
            shares_host_mounts: is_jail && is_private_home(&dirs.home),
            mounts,
            homes,
            projects: unique(projects),
            is_jail,
        })
    }

    /// An entry of one of the base policy's lists, in each home.
    pub fn expand(&self, entry: &str) -> Vec<PathBuf> {
        match entry.strip_prefix("~/") {
            Some(rest) => self.homes.iter().map(|home| home.path.join(rest)).collect(),
            None => vec![entry.into()],
        }
    }

    /// Whether a change to this path would outlive the sandbox, where the host would find it.
    pub fn reaches_host(&self, path: &Path) -> bool {
        if let Some(host) = self.host {
            return host.shares(path);
        }
        if self.projects.iter().any(|project| path.starts_with(project)) {
            return true;
        }
        let mount_id = inspect::mount_id(inspect::nearest_existing(path));
        let is_in_private_home = self.homes.iter().any(|home| {
            !home.is_the_hosts
                && path.starts_with(&home.path)
                && inspect::mount_id(&home.path) == mount_id
        });
        let is_on_jails_tmpfs = self.is_jail
            && !self.shares_host_mounts
            && self.mounts.iter().any(|mount| Some(mount.id) == mount_id && mount.is_whole_tmpfs());
        !is_in_private_home && !is_on_jails_tmpfs
    }

    /// The shortest printable name: relative to the project, or starting with `~`, or whole.
    pub fn show(&self, path: &Path) -> String {
        let (project, home) = (&self.projects[0], &self.homes[0].path);
        if let Ok(rest) = path.strip_prefix(project)
            && !rest.as_os_str().is_empty()
            && !home.starts_with(project)
        {
            return printable(rest);
        }
        match path.strip_prefix(home) {
            Ok(rest) => printable(Path::new("~").join(rest)),
            Err(_) => printable(path),
        }
    }
}

fn homes_known_from_outside(own: &Path, host: &HostFacts, mounts: &[Mount]) -> Vec<Home> {
    let mut paths = vec![own.to_owned()];
    let mut real_homes = Vec::new();
    if let Some(home) = &host.home {
        real_homes = home.paths_inside(mounts);
        paths.extend(real_homes.iter().cloned());
        paths.push(home.path().to_owned());
    }
    let home = |path: PathBuf| Home { is_the_hosts: real_homes.contains(&path), path };
    unique(paths).into_iter().map(home).collect()
}

fn homes_guessed_from_inside(
    own: &Path,
    account: &Account,
    mounts: &[Mount],
    is_jail: bool,
) -> Vec<Home> {
    let mut paths = vec![own.to_owned()];
    // A sandbox may set $HOME and leave the real one in plain sight.
    if let Some(home) = &account.home
        && home.is_dir()
        && home.parent().is_some()
    {
        paths.push(home.clone());
    }
    let home =
        |path: PathBuf| Home { is_the_hosts: !is_made_by_sandbox(&path, mounts, is_jail), path };
    unique(paths).into_iter().map(home).collect()
}

fn is_made_by_sandbox(home: &Path, mounts: &[Mount], is_jail: bool) -> bool {
    if is_jail && is_private_home(home) {
        return true;
    }
    let mount_id = inspect::mount_id(home);
    let Some(mount) = mounts.iter().find(|mount| Some(mount.id) == mount_id) else { return false };
    // Joining an empty name adds the trailing slash that `PRIVATE_HOMES` has.
    let is_mounted_private_home = is_jail && is_private_home(&mount.source.join(""));
    let is_temporary =
        mount.is_whole_tmpfs() && (mount.point == home || mount.point == Path::new("/"));
    is_mounted_private_home || is_temporary
}

fn is_private_home(path: &Path) -> bool {
    path.to_string_lossy().contains(PRIVATE_HOMES)
}
