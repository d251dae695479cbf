//! Where the host's git looks for a work tree's hooks.

use super::config::{GitConfig, expand_path};
use super::repository::Repository;
use crate::error::Error;
use crate::host::{HostPaths, list};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

pub struct HookConfig {
    pub git_dir: PathBuf,
    pub common_dir: PathBuf,
    /// Each `core.hooksPath`, of which git takes the last. A relative one stays relative.
    pub folders: Vec<PathBuf>,
    /// The same, and those behind an `includeIf` that doesn't hold now.
    pub possible_folders: Vec<PathBuf>,
    /// Every config file that git would try to read.
    pub files: Vec<PathBuf>,
    /// Each `hook.NAME.command` with its name. Git takes the last of each name.
    pub commands: Vec<(OsString, OsString)>,
}

impl HookConfig {
    /// That of the project, which may be a bare repository. `None` if it has no git folder of its own.
    pub fn of_project(host: &HostPaths) -> Result<Option<HookConfig>, Error> {
        let top = &host.project;
        let repository = match Repository::at(top)? {
            Some(found) if found.common_dir.starts_with(top) || found.points_back() => found,
            None if ["HEAD", "objects", "refs"].iter().all(|name| top.join(name).exists()) => {
                Repository { work_tree: top.clone(), git_dir: top.clone(), common_dir: top.clone() }
            }
            _ => return Ok(None),
        };
        HookConfig::read(host, repository).map(Some)
    }

    /// Those of the repository's main work tree and of each linked one.
    pub fn of_all_work_trees(&self, host: &HostPaths) -> Result<Vec<HookConfig>, Error> {
        let mut git_dirs = list(&self.common_dir.join("worktrees"))?;
        git_dirs.retain(|slot| !slot.is_symlink() && slot.is_dir());
        git_dirs.insert(0, self.common_dir.clone());
        let read = |git_dir| {
            // Config depends on the git folders alone.
            let (work_tree, common_dir) = (host.project.clone(), self.common_dir.clone());
            HookConfig::read(host, Repository { work_tree, git_dir, common_dir })
        };
        git_dirs.into_iter().map(read).collect()
    }

    fn read(host: &HostPaths, repository: Repository) -> Result<HookConfig, Error> {
        let global = GitConfig::global(host, Some(&repository))?;
        let local = GitConfig::local(host, &repository)?;
        let (mut folders, mut possible_folders, mut commands) =
            (Vec::new(), Vec::new(), Vec::new());
        for setting in global.all.iter().chain(&local.all) {
            let entry = &setting.entry;
            if entry.is("core.hookspath") {
                let folder = expand_path(host, entry.text().as_ref(), "".as_ref());
                if setting.applies {
                    folders.push(folder.clone());
                }
                possible_folders.push(folder);
            } else if entry.is("hook.*.command") && setting.applies {
                let name = OsString::from_vec(entry.subsection.clone().unwrap_or_default());
                commands.push((name, entry.text().to_owned()));
            }
        }
        let Repository { git_dir, common_dir, .. } = repository;
        let files = [global.files, local.files].concat();
        Ok(HookConfig { git_dir, common_dir, folders, possible_folders, files, commands })
    }
}
