//! The homes, projects and mounts that the audit finds around itself, and which are the host's.

use crate::account::Account;
use crate::error::AuditError;
use crate::host::HostFacts;
use crate::inspect::{self, unique};
use crate::mount_table::Mount;
use crate::run_policy::RunPolicy;
use jail_policy::Policy;
use jail_spec::Mode;
use jail_spec::text::printable;
use std::path::{Path, PathBuf};

/// Every private home lies beneath a folder of this name.
const PRIVATE_HOMES: &str = "/jail/projects/";

/// A jail has its own folders under these names, in every mode.
const TEMPORARY_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

pub struct Home {
    pub path: PathBuf,
    /// Known, or for want of evidence assumed, to be the home that unconfined programs use.
    pub is_the_hosts: bool,
}

/// A part of the user's home that is mounted or granted on its own.
struct HomePart {
    /// Its name within the home.
    name: PathBuf,
    point: PathBuf,
}

/// Somewhere that an entry of one of the base policy's lists, or a part of it, shows up.
pub struct Place {
    pub path: PathBuf,
    /// The name that it has on the host, which tells what kind of file it is.
    pub name: PathBuf,
}

pub struct Surroundings<'a> {
    /// What the audit saw outside, if this is its probe inside a wrapper.
    pub host: Option<&'a HostFacts>,
    /// The base policy, for its lists of paths.
    pub policy: Policy,
    /// The run's own policy, in a jail whose supervisor has given it.
    pub run: Option<RunPolicy>,
    pub mounts: Vec<Mount>,
    /// Each of the host's files that is known to be mounted here, with the place.
    mounted: Vec<(PathBuf, PathBuf)>,
    home_parts: Vec<HomePart>,
    /// `$HOME` comes first.
    pub homes: Vec<Home>,
    /// The project of the current folder comes first.
    pub projects: Vec<PathBuf>,
    pub is_jail: bool,
    /// This is a jail with no mount namespace of its own.
    pub shares_host_mounts: bool,
}

impl<'a> Surroundings<'a> {
    pub fn find(
        host: Option<&'a HostFacts>,
        is_jail: bool,
        run: Option<RunPolicy>,
    ) -> Result<Self, AuditError> {
        let account = Account::current();
        let dirs = account.dirs();
        let mounts = Mount::table();
        let mounted = host.map(|host| host.mounted(&mounts)).unwrap_or_default();
        let homes = match host {
            Some(host) => homes_known_from_outside(&dirs.home, host, &mounted),
            None => homes_guessed_from_inside(&dirs.home, &account, &mounts, is_jail),
        };
        let mut projects = vec![dirs.project.clone()];
        projects.extend(host.iter().flat_map(|host| host.paths_inside(&host.project, &mounted)));
        let shares_host_mounts = match &run {
            Some(run) => run.mode == Mode::Landlock,
            // With no mount namespace, jail can only point $HOME at the private home.
            None => is_jail && is_private_home(&dirs.home),
        };
        let mut surroundings = Surroundings {
            host,
            policy: Policy::merge(Vec::new(), &dirs)?,
            run,
            mounts,
            mounted,
            home_parts: Vec::new(),
            homes,
            projects: unique(projects),
            is_jail,
            shares_host_mounts,
        };
        surroundings.home_parts = surroundings.find_home_parts();
        Ok(surroundings)
    }

    /// The mount table gives each mount's path within its own filesystem, which may start anywhere
    /// above the home. So a part of the home is known by the home's last name.
    fn find_home_parts(&self) -> Vec<HomePart> {
        let homes = self.homes.iter().filter(|home| !is_private_home(&home.path));
        let home_names: Vec<_> = homes.filter_map(|home| home.path.file_name()).collect();
        let within_home = |source: &Path| {
            let names: Vec<_> = source.iter().collect();
            let named = names.iter().position(|name| home_names.contains(name));
            // In a container the user has another name, but the host's home is beneath /home.
            let guessed = (self.host.is_none() && source.starts_with("/home")).then_some(2);
            Some(PathBuf::from_iter(names.get(guessed.or(named)? + 1..)?))
        };
        let bound = self.mounts.iter().filter(|mount| !mount.is_remote());
        let bound = bound.map(|mount| (&mount.source, &mount.point));
        let granted = self.run.iter().flat_map(|run| &run.granted).map(|path| (path, path));
        let mut parts = Vec::new();
        for (source, point) in bound.chain(granted) {
            // Joining an empty name adds the trailing slash that `PRIVATE_HOMES` has.
            if !is_private_home(&source.join(""))
                && !self.is_in_project(point)
                && let Some(name) = within_home(source)
            {
                parts.push(HomePart { name, point: point.clone() });
            }
        }
        parts
    }

    /// An entry of one of the base policy's lists, in each home.
    pub fn expand(&self, entry: &str) -> Vec<PathBuf> {
        match entry.strip_prefix("~/") {
            Some(rest) => self.homes.iter().map(|home| home.path.join(rest)).collect(),
            None => vec![entry.into()],
        }
    }

    /// The same, and also wherever a mount or a grant shows the entry or a part of it.
    pub fn places(&self, entry: &str) -> Vec<Place> {
        let whole = |path: PathBuf| Place { path, name: entry.into() };
        let mut places: Vec<Place> = self.expand(entry).into_iter().map(whole).collect();
        let in_home = entry.strip_prefix("~/").map(Path::new);
        if let Some(host) = self.host {
            let on_host = in_home.map_or(entry.into(), |rest| host.home.join(rest));
            places.extend(self.paths_inside(&on_host).into_iter().map(whole));
        }
        let Some(in_home) = in_home else { return places };
        for HomePart { name, point } in &self.home_parts {
            if let Ok(rest) = in_home.strip_prefix(name) {
                places.push(whole(inspect::join(point, rest)));
            } else if name.starts_with(in_home) {
                places.push(Place { path: point.clone(), name: Path::new("~").join(name) });
            }
        }
        places
    }

    /// Where a path of the host's shows up. Only a probe can know of another name than its own.
    pub fn paths_inside(&self, path: &Path) -> Vec<PathBuf> {
        let others = self.host.iter().flat_map(|host| host.paths_inside(path, &self.mounted));
        unique(others.chain([path.to_owned()]).collect())
    }

    pub fn is_in_project(&self, path: &Path) -> bool {
        self.projects.iter().any(|project| project.parent().is_some() && path.starts_with(project))
    }

    /// Whether a change to this path would outlive the sandbox, where the host would find it.
    pub fn reaches_host(&self, path: &Path) -> bool {
        let existing = inspect::nearest_existing(path);
        let mount_id = inspect::mount_id(&existing.canonicalize().unwrap_or(existing.to_owned()));
        let holds = |top: &Path| path.starts_with(top) && inspect::mount_id(top) == mount_id;
        if self.home_parts.iter().any(|part| holds(&part.point)) && !self.is_jails_own(path) {
            return true;
        }
        let is_in_project = self.projects.iter().any(|project| path.starts_with(project));
        let is_in_private_home =
            !is_in_project && self.homes.iter().any(|it| !it.is_the_hosts && holds(&it.path));
        match self.host {
            // A private home may be a folder within the real one, where nothing outside looks.
            Some(host) if is_in_private_home => return host.knows(existing),
            Some(host) => return host.shares(path),
            None if is_in_project => return true,
            None => {}
        }
        let is_own_tmpfs = |mount: &Mount| {
            mount.is_new_tmpfs()
                && (mount.point.parent().is_none() || self.is_jail && !self.shares_host_mounts)
        };
        let is_on_own_tmpfs =
            self.mounts.iter().any(|it| Some(it.id) == mount_id && is_own_tmpfs(it));
        !is_in_private_home && !is_on_own_tmpfs && !self.is_jails_own(path)
    }

    /// Whether this lies in a jail's private home or in one of its temporary folders.
    pub fn is_jails_own(&self, path: &Path) -> bool {
        let Some(run) = &self.run else { return false };
        let mut granted = run.granted.iter().chain(&run.unix_sockets).chain(&run.trees);
        is_private_home(path)
            || TEMPORARY_FOLDERS.iter().any(|folder| path.starts_with(folder))
                && !granted.any(|top| path.starts_with(top))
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

fn homes_known_from_outside(
    own: &Path,
    host: &HostFacts,
    mounted: &[(PathBuf, PathBuf)],
) -> Vec<Home> {
    let real_homes = host.paths_inside(&host.home, mounted);
    let paths = [vec![own.to_owned()], real_homes.clone(), vec![host.home.clone()]].concat();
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
    // The host's whole system may be mounted under another name.
    let systems = mounts.iter().filter(|mount| !mount.is_remote() && !mount.is_new_tmpfs());
    let in_systems =
        systems.filter_map(|mount| Some(mount.point.join(own.strip_prefix("/").ok()?)));
    paths.extend(in_systems.filter(|home| own.parent().is_some() && home.is_dir()));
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
        mount.is_new_tmpfs() && (mount.point == home || mount.point == Path::new("/"));
    is_mounted_private_home || is_temporary
}

fn is_private_home(path: &Path) -> bool {
    path.to_string_lossy().contains(PRIVATE_HOMES)
}
