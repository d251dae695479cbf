//! Where a run starts: the project, the user's folders, and `jail`'s own.

use super::trace::trace;
use crate::error::{Error, UnfitProject};
use jail_policy::Dirs;
use jail_spec::write_rules::{Pattern, names};
use jail_state::folders;
use jail_sys::files::FileError;
use std::env;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Folders that the whole machine shares, and that hold other programs' sockets and files.
const SHARED: [&str; 5] = ["/tmp", "/var/tmp", "/dev/shm", "/run", "/home"];
/// Each match takes a mount.
const MAX_MATCHES: usize = 256;
const STICKY_AND_OPEN: u32 = 0o1002;
const OPEN_TO_OTHERS: u32 = 0o077;
const KERNEL: [&str; 3] = ["/proc", "/sys", "/dev"];

/// All of these paths but `home_as_given` and `config_dir` are free of links.
#[derive(Clone, Debug)]
pub struct HostPaths {
    pub home: PathBuf,
    pub home_as_given: PathBuf,
    pub folder: PathBuf,
    pub project: PathBuf,
    /// `$XDG_CONFIG_HOME`.
    pub config_dir: PathBuf,
    /// `$XDG_STATE_HOME/jail`.
    pub state_dir: PathBuf,
    /// Whether that lies in a temporary folder, because the user has no home folder to write to.
    pub has_spare_state: bool,
}

impl HostPaths {
    /// For commands that need no project.
    pub fn find_anywhere() -> Result<HostPaths, Error> {
        let absolute =
            |name: &str| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let home_as_given = absolute("HOME")
            .or_else(|| env::home_dir().filter(|path| path.is_absolute()))
            // A container's user may have no account at all, and Docker then says the same.
            .or_else(|| env::var_os("HOME").is_none().then(|| "/".into()))
            .ok_or(Error::NoHome)?;
        let home = trace(&home_as_given)?.end;
        let folder =
            env::current_dir().map_err(FileError::at("find", "the current folder".as_ref()))?;
        let (chosen, usual) = (absolute("XDG_STATE_HOME"), home.join(".local/state"));
        let is_homeless = home == Path::new("/") || !home.exists();
        let has_spare_state = chosen.is_none() && is_homeless && !can_be_made(&usual.join("jail"));
        let state = if has_spare_state { spare_state()? } else { chosen.unwrap_or(usual) };
        let candidates =
            folder.ancestors().take_while(|dir| !home.starts_with(dir) && !is_shared(dir));
        let project =
            candidates.into_iter().find(|dir| is_work_tree(dir)).unwrap_or(&folder).to_owned();
        let config_dir = absolute("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"));
        Ok(HostPaths {
            state_dir: trace(&state.join("jail"))?.end,
            has_spare_state,
            config_dir,
            project,
            folder,
            home,
            home_as_given,
        })
    }

    pub fn find() -> Result<HostPaths, Error> {
        let host = HostPaths::find_anywhere()?;
        let reason = if host.home.starts_with(&host.project) {
            UnfitProject::HoldsHome
        } else if host.project.starts_with(&host.state_dir) {
            UnfitProject::InStateFolder
        } else if is_shared(&host.project) || is_kernel(&host.project) {
            UnfitProject::Shared
        } else {
            return Ok(host);
        };
        Err(Error::Project { path: host.project, reason })
    }

    pub fn dirs(&self) -> Dirs {
        Dirs { home: self.home.clone(), project: self.project.clone() }
    }

    /// A path from one of the built-in lists.
    pub fn expand(&self, path: &str) -> PathBuf {
        match path.strip_prefix("~/") {
            Some(rest) => self.home.join(rest),
            None => path.into(),
        }
    }

    /// The host's files that an entry of a built-in list stands for, each with its usual place in the
    /// home folder. `*` matches within a name, and a last `/` asks for folders.
    pub(crate) fn matching(&self, entry: &str) -> Vec<(PathBuf, PathBuf)> {
        if !entry.contains('*') && !entry.starts_with('~') {
            return Vec::from_iter(Path::new(entry).exists().then(|| (entry.into(), entry.into())));
        }
        let (top, rest) =
            entry.strip_prefix("~/").map_or((Path::new("/"), &entry[1..]), |it| (&self.home, it));
        let cache = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        let (mut found, rest) = match cache.zip(rest.strip_prefix(".cache/")) {
            Some((cache, rest)) => (vec![(PathBuf::from(".cache"), cache)], rest),
            None => (vec![(PathBuf::new(), top.to_owned())], rest),
        };
        for part in rest.split_terminator('/') {
            let pattern = Some(part).filter(|it| it.contains('*')).and_then(|it| it.parse().ok());
            let step = |(relative, path): (PathBuf, PathBuf)| {
                let names = pattern.as_ref().map_or(vec![part.into()], |it| names_in(&path, it));
                names.into_iter().map(move |name| (relative.join(&name), path.join(&name)))
            };
            found = found.into_iter().flat_map(step).take(MAX_MATCHES).collect();
        }
        found.retain(|(_, path)| if entry.ends_with('/') { path.is_dir() } else { path.exists() });
        found
    }

    pub fn user_policy(&self) -> PathBuf {
        self.config_dir.join("jail/policy.toml")
    }

    /// Holds the project's private home, its runs and what the supervisor remembers about it.
    pub fn project_state(&self) -> PathBuf {
        folders::project_state(&self.state_dir, &self.project)
    }

    pub fn private_home(&self) -> PathBuf {
        folders::private_home(&self.project_state())
    }
}

fn can_be_made(path: &Path) -> bool {
    let nearest = path.ancestors().find(|dir| dir.exists()).unwrap_or(path);
    rustix::fs::access(nearest, rustix::fs::Access::WRITE_OK).is_ok()
}

/// Anyone can make a name in a temporary folder, so one that exists must be this user's alone.
fn spare_state() -> Result<PathBuf, Error> {
    let user = rustix::process::getuid().as_raw();
    let parent = if can_be_made("/var/tmp".as_ref()) { "/var/tmp" } else { "/tmp" };
    let folder = Path::new(parent).join(format!("jail-state-{user}"));
    jail_sys::files::make_private_dir(&folder)?;
    let found = folder.symlink_metadata().map_err(FileError::at("examine", &folder))?;
    let is_private = found.is_dir() && found.uid() == user && found.mode() & OPEN_TO_OTHERS == 0;
    if is_private { Ok(folder) } else { Err(Error::ForeignState(folder)) }
}

pub(crate) fn own_binary() -> Result<PathBuf, FileError> {
    env::current_exe().map_err(FileError::at("find", "jail's own binary".as_ref()))
}

/// What a folder holds. Anything that isn't a folder holds nothing.
pub(crate) fn list(dir: &Path) -> Result<Vec<PathBuf>, FileError> {
    let paths = match dir.read_dir() {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(Vec::new())
        }
        Err(error) => Err(error),
        Ok(entries) => entries.map(|entry| Ok(entry?.path())).collect(),
    };
    paths.map_err(FileError::at("list", dir))
}

/// A folder that can't be listed has none.
fn names_in(dir: &Path, pattern: &Pattern) -> Vec<OsString> {
    let entries = dir.read_dir().into_iter().flatten().flatten();
    let all = entries.map(|entry| entry.file_name());
    all.filter(|name| pattern.matches(&names(name.as_ref()))).collect()
}

pub(crate) fn is_shared(dir: &Path) -> bool {
    SHARED.iter().any(|shared| dir == Path::new(shared))
}

/// Whether the path belongs to one of the kernel's own filesystems.
pub fn is_kernel(dir: &Path) -> bool {
    KERNEL.iter().any(|kernel| dir.starts_with(kernel)) && !dir.starts_with("/dev/shm")
}

/// Anyone can leave a `.git` in a sticky folder, so there only the user's own counts.
fn is_work_tree(dir: &Path) -> bool {
    let mark = dir.join(".git").symlink_metadata().or_else(|_| dir.join(".jj").symlink_metadata());
    mark.is_ok_and(|git| {
        git.uid() == rustix::process::getuid().as_raw()
            || dir.metadata().is_ok_and(|meta| meta.mode() & STICKY_AND_OPEN != STICKY_AND_OPEN)
    })
}
