//! Where a run starts: the project, the user's folders, and `jail`'s own.

use crate::trace::trace;
use crate::{Error, files};
use jail_policy::Dirs;
use jail_spec::text::printable;
use std::env;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Folders that the whole machine shares, and that hold other programs' sockets and files.
const SHARED: [&str; 5] = ["/tmp", "/var/tmp", "/dev/shm", "/run", "/home"];
const KERNEL: [&str; 3] = ["/proc", "/sys", "/dev"];

/// All of these paths but `home_as_given` and `config_dir` are free of links.
#[derive(Clone, Debug)]
pub struct Site {
    pub home: PathBuf,
    pub home_as_given: PathBuf,
    pub folder: PathBuf,
    pub project: PathBuf,
    /// `$XDG_CONFIG_HOME`.
    pub config_dir: PathBuf,
    /// `$XDG_STATE_HOME/jail`.
    pub state_dir: PathBuf,
}

impl Site {
    /// For commands that need no project.
    pub fn find_anywhere() -> Result<Site, Error> {
        let absolute =
            |name: &str| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let home_as_given = absolute("HOME")
            .or_else(|| env::home_dir().filter(|path| path.is_absolute()))
            .ok_or_else(|| {
                Error::Refused("there is no home folder\nset HOME to an absolute path".into())
            })?;
        let home = trace(&home_as_given)?.end;
        let folder =
            env::current_dir().map_err(Error::io("find", "the current folder".as_ref()))?;
        let state = absolute("XDG_STATE_HOME").unwrap_or_else(|| home.join(".local/state"));
        let candidates =
            folder.ancestors().take_while(|dir| !home.starts_with(dir) && !is_shared(dir));
        let project =
            candidates.into_iter().find(|dir| is_work_tree(dir)).unwrap_or(&folder).to_owned();
        let config_dir = absolute("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"));
        Ok(Site {
            state_dir: trace(&state.join("jail"))?.end,
            config_dir,
            project,
            folder,
            home,
            home_as_given,
        })
    }

    pub fn find() -> Result<Site, Error> {
        let site = Site::find_anywhere()?;
        let what = if site.home.starts_with(&site.project) {
            "is or holds the home folder"
        } else if site.project.starts_with(&site.state_dir) {
            "is jail's own"
        } else if is_shared(&site.project) || is_kernel(&site.project) {
            "is shared with the whole machine"
        } else {
            return Ok(site);
        };
        let project = printable(&site.project);
        Err(Error::Refused(format!(
            "{project} {what}, so it can't be the project\ncd into a project's folder first"
        )))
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

    pub fn user_policy(&self) -> PathBuf {
        self.config_dir.join("jail/policy.toml")
    }

    /// Holds the project's private home, its runs and what the launcher remembers about it.
    pub fn project_state(&self) -> PathBuf {
        self.state_of(&self.project)
    }

    pub(crate) fn state_of(&self, project: &Path) -> PathBuf {
        let name = project.file_name().unwrap_or_default().to_string_lossy();
        let name: String =
            name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(16).collect();
        let digest = files::sha256(project.as_os_str().as_bytes());
        self.state_dir.join("projects").join(format!("{name}-{}", &digest[..20]))
    }

    pub fn private_home(&self) -> PathBuf {
        self.project_state().join("home")
    }

    /// The absolute entries of `PATH`.
    pub fn search_path() -> Vec<PathBuf> {
        let path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
        env::split_paths(&path).filter(|dir| dir.is_absolute()).collect()
    }
}

pub(crate) fn is_shared(dir: &Path) -> bool {
    SHARED.iter().any(|shared| dir == Path::new(shared))
}

pub(crate) fn is_kernel(dir: &Path) -> bool {
    KERNEL.iter().any(|kernel| dir.starts_with(kernel)) && !dir.starts_with("/dev/shm")
}

/// Anyone can leave a `.git` in a sticky folder, so there only the user's own counts.
fn is_work_tree(dir: &Path) -> bool {
    dir.join(".git").symlink_metadata().is_ok_and(|git| {
        git.uid() == rustix::process::getuid().as_raw()
            || dir.metadata().is_ok_and(|meta| meta.mode() & 0o1002 != 0o1002)
    })
}
