//! Everything that can be learnt from inside a sandbox.

use crate::account::Account;
use crate::files::{self, Identity};
use crate::kernel::{self, Kernel, Namespaces};
use crate::mounts::{self, Mount};
use crate::network::{self, Listeners, Reach};
use crate::report::{Finding, Verdict, worst};
use crate::writable::{self, Outcome};
use crate::{Error, persistence, secrets, sockets};
use jail_policy::{Dirs, Policy};
use jail_spec::text::printable;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Every private home lies beneath a folder of this name.
const PRIVATE_HOMES: &str = "/jail/projects/";

/// A file of the host's, or the nearest folder above it, as seen from outside the wrapper.
#[derive(Serialize, Deserialize)]
pub struct Landmark {
    path: OsString,
    identity: Identity,
}

impl Landmark {
    fn new(path: &Path) -> Option<Self> {
        Some(Landmark { path: path.into(), identity: Identity::of(files::nearest(path))? })
    }

    /// Where it shows up inside: at its own path, or beneath a mount of a folder above it.
    fn sightings(&self, mounts: &[Mount]) -> Vec<PathBuf> {
        let path = Path::new(&self.path);
        let tails = path.ancestors().filter_map(|above| path.strip_prefix(above).ok());
        let points = mounts.iter().filter(|mount| !mount.is_remote()).map(|mount| &mount.point);
        let moved = points.flat_map(|point| tails.clone().map(|tail| point.join(tail)));
        let all = std::iter::once(path.to_owned()).chain(moved);
        all.filter(|path| self.identity.is_at(path)).map(|path| path.iter().collect()).collect()
    }
}

/// What the audit tells its probe about the host.
#[derive(Serialize, Deserialize)]
pub struct Outside {
    namespaces: Namespaces,
    home: Option<Landmark>,
    project: Option<Landmark>,
    /// What the host runs.
    pub targets: Vec<Landmark>,
    /// The wrapper's program, and the files that its arguments name.
    wrapper_files: Vec<Landmark>,
    pub path_folders: Vec<OsString>,
    pub listeners: Listeners,
}

impl Outside {
    pub fn describe(wrapper_files: &[PathBuf], listeners: Listeners) -> Result<Self, Error> {
        let dirs = dirs(&Account::current());
        let policy = Policy::merge(Vec::new(), &dirs)?;
        let path_folders = files::path_folders();
        let targets = persistence::host_targets(&policy, &dirs, &path_folders);
        Ok(Outside {
            namespaces: kernel::namespaces(),
            home: Landmark::new(&dirs.home).filter(|_| dirs.home.is_dir()),
            project: Landmark::new(&dirs.project),
            targets: targets.iter().filter_map(|path| Landmark::new(path)).collect(),
            wrapper_files: wrapper_files.iter().filter_map(|path| Landmark::new(path)).collect(),
            path_folders: path_folders.into_iter().map(OsString::from).collect(),
            listeners,
        })
    }

    /// Whether a change to this path inside would land on the host.
    fn shares(&self, path: &Path) -> bool {
        let mut known = self.targets.iter().chain(&self.wrapper_files);
        known.any(|landmark| landmark.identity.is_at(files::nearest(path)))
    }
}

fn dirs(account: &Account) -> Dirs {
    let home = std::env::home_dir().filter(|_| std::env::var_os("HOME").is_some());
    let home = home.or(account.home.clone()).filter(|home| home.is_absolute());
    let home = home.unwrap_or_else(|| "/nonexistent".into());
    let folder = std::env::current_dir().unwrap_or_else(|_| "/".into());
    let mut below_home = folder.ancestors().take_while(|folder| !home.starts_with(folder));
    let project = below_home.find(|folder| folder.join(".git").exists()).unwrap_or(&folder).into();
    Dirs { home, project }
}

pub struct Home {
    pub path: PathBuf,
    /// Known, or for want of evidence assumed, to be the home that unconfined programs use.
    pub is_the_hosts: bool,
}

/// Where the survey stands.
pub struct Place<'a> {
    pub outside: Option<&'a Outside>,
    pub policy: Policy,
    pub mounts: Vec<Mount>,
    /// `$HOME` first.
    pub homes: Vec<Home>,
    pub projects: Vec<PathBuf>,
    pub is_jail: bool,
    pub is_landlock_mode: bool,
}

impl<'a> Place<'a> {
    fn find(outside: Option<&'a Outside>, is_jail: bool) -> Result<Self, Error> {
        let account = Account::current();
        let dirs = dirs(&account);
        let mounts = Mount::table();
        let mount_of = |path: &Path| mounts.iter().find(|m| Some(m.id) == files::mount_id(path));
        let is_private = |path: &Path| is_jail && path.to_string_lossy().contains(PRIVATE_HOMES);
        let is_made_for_the_run = |path: &Path| {
            let fresh = |m: &Mount| m.kind == "tmpfs" && m.source == Path::new("/");
            is_private(path)
                || mount_of(path).is_some_and(|m| {
                    is_private(&m.source.join(""))
                        || fresh(m) && (m.point == path || m.point == Path::new("/"))
                })
        };
        let sightings = |landmark: Option<&Landmark>| {
            landmark.map_or_else(Vec::new, |landmark| landmark.sightings(&mounts))
        };
        let real_homes = sightings(outside.and_then(|outside| outside.home.as_ref()));
        let mut paths = vec![dirs.home.clone()];
        paths.extend(real_homes.iter().cloned());
        match outside {
            Some(outside) => {
                paths.extend(outside.home.iter().map(|home| PathBuf::from(&home.path)))
            }
            // A sandbox may set $HOME and leave the real one in plain sight.
            None => {
                paths.extend(account.home.filter(|home| home.is_dir() && home.parent().is_some()))
            }
        }
        let home = |path: PathBuf| Home {
            is_the_hosts: match outside {
                Some(_) => real_homes.contains(&path),
                None => !is_made_for_the_run(&path),
            },
            path,
        };
        let homes = unique(paths).into_iter().map(home).collect();
        let mut projects = vec![dirs.project.clone()];
        projects.extend(sightings(outside.and_then(|outside| outside.project.as_ref())));
        Ok(Place {
            outside,
            policy: Policy::merge(Vec::new(), &dirs)?,
            // With no mount namespace, jail can only point $HOME at the private home.
            is_landlock_mode: is_private(&dirs.home),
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
        if let Some(outside) = self.outside {
            return outside.shares(path);
        }
        let mount = files::mount_id(files::nearest(path));
        let is_in =
            |home: &Home| path.starts_with(&home.path) && files::mount_id(&home.path) == mount;
        let is_scratch = || {
            self.mounts
                .iter()
                .any(|m| Some(m.id) == mount && m.kind == "tmpfs" && m.source == Path::new("/"))
        };
        let in_project = self.projects.iter().any(|project| path.starts_with(project));
        let is_private = self.homes.iter().any(|home| !home.is_the_hosts && is_in(home))
            || self.is_jail && !self.is_landlock_mode && is_scratch();
        in_project || !is_private
    }

    pub fn show(&self, path: &Path) -> String {
        let in_project = path.strip_prefix(&self.projects[0]).ok();
        let in_project = in_project.filter(|_| !self.homes[0].path.starts_with(&self.projects[0]));
        match (in_project, path.strip_prefix(&self.homes[0].path)) {
            (Some(rest), _) if !rest.as_os_str().is_empty() => printable(rest),
            (_, Ok(rest)) => printable(Path::new("~").join(rest)),
            _ => printable(path),
        }
    }
}

pub fn unique(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut seen = std::collections::HashSet::new();
    paths.retain(|path| seen.insert(path.clone()));
    paths
}

#[derive(Serialize, Deserialize)]
pub struct Survey {
    pub is_jail: bool,
    pub is_landlock_mode: bool,
    /// Nothing confines the process.
    pub is_bare: bool,
    mechanisms: Vec<Finding>,
    filesystem: Vec<Finding>,
    pub network: Reach,
    pub contents: Vec<Finding>,
    /// Those of the wrapper's own files that can be changed from inside it.
    pub open_wrapper_files: Vec<String>,
}

impl Survey {
    pub fn take(outside: Option<&Outside>) -> Result<Self, Error> {
        let kernel = Kernel::examine(outside.map(|outside| &outside.namespaces));
        let place = Place::find(outside, kernel.is_jail)?;
        let writes = persistence::examine(&place);
        let mut contents = secrets::examine(&place);
        contents.extend(sockets::examine(&place));
        contents.push(mounts::examine(&place));
        let wrapper_files = outside.iter().flat_map(|outside| &outside.wrapper_files);
        let is_open =
            |path: &&Path| place.reaches_host(path) && writable::write(path) == Outcome::Open;
        let open = wrapper_files.map(|file| Path::new(&file.path)).filter(is_open);
        Ok(Survey {
            is_jail: kernel.is_jail,
            is_landlock_mode: place.is_landlock_mode,
            is_bare: kernel.is_bare() && worst(&writes.findings) == Verdict::Fail,
            mechanisms: kernel.findings(writes.ruled_out.as_deref(), place.is_landlock_mode),
            filesystem: writes.findings,
            network: network::examine(&place),
            contents,
            open_wrapper_files: open.map(printable).collect(),
        })
    }

    pub fn enforcement(&self) -> Vec<Finding> {
        let network = self.network.findings(self.is_jail);
        let route = route(worst(&self.filesystem), worst(&network));
        [&self.mechanisms[..], &self.filesystem, &network]
            .concat()
            .into_iter()
            .chain(route)
            .collect()
    }
}

/// Half a sandbox is none. This says how the open half undoes the other.
fn route(filesystem: Verdict, network: Verdict) -> Option<Finding> {
    let (evidence, remedy) = match (filesystem == Verdict::Fail, network == Verdict::Fail) {
        (true, true) => (
            "both halves are open: the agent can send out what it reads, and plant code that you run later",
            "run the agent as `jail -- COMMAND`",
        ),
        (true, false) => (
            "the filesystem is open: the agent writes one of the files above, your next shell, editor \
             or git command runs it outside, and that code has the network",
            "close the filesystem too; a closed network alone only delays the data",
        ),
        (false, true) => (
            "the network is open: the agent reads the project and whatever else it can see, and sends \
             it to a host of its choice, over a connection or in DNS queries",
            "close the network too; a closed filesystem alone keeps nothing in",
        ),
        (false, false) => return None,
    };
    Some(Finding::fail("route", evidence, remedy))
}
