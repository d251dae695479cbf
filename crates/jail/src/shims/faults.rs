//! Follows git's way from its config to the shims, and finds each break.

use super::error::Error;
use super::folder::{self, HOOKS, HOOKS_PATH, SHIMS, Settings};
use super::targets;
use crate::Result;
use jail_resolve::{HookConfig, HostPaths};
use jail_spec::text::printable;
use jail_sys::search_path::is_program;
use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the config of {} doesn't include the shims, so hooks run unjailed", printable(.0))]
    NotIncluded(PathBuf),
    #[error(
        "in the config of {}, core.hooksPath leads to {} and not to its shims",
        printable(git_dir),
        printable(folder)
    )]
    OtherFolder { git_dir: PathBuf, folder: PathBuf },
    #[error(
        "in the config of {}, hook.{}.command runs unjailed",
        printable(git_dir),
        printable(name)
    )]
    Configured { git_dir: PathBuf, name: OsString },
    #[error("{} has been moved or copied, so only commands in the main work tree find the shims", printable(.0))]
    Moved(PathBuf),
    #[error("{0}")]
    NoSettings(String),
    #[error("{} is missing, so every hook fails", printable(.0))]
    NoProgram(PathBuf),
    #[error("git finds no shim for {0}, so that hook doesn't run")]
    NoShim(&'static str),
    #[error("the shim for {0} is out of date, or has been edited")]
    StaleShim(&'static str),
    #[error("{} is not a shim, and runs unjailed", printable(.0))]
    Replaced(PathBuf),
}

/// Whether the host's git runs all of this project's hooks in a jail. In doubt it says no.
pub fn is_installed(host: &HostPaths) -> bool {
    config_of(host).and_then(|config| faults(host, &config)).is_ok_and(|faults| faults.is_empty())
}

pub fn faults(host: &HostPaths, config: &HookConfig) -> Result<Vec<Fault>> {
    let configs = config.of_all_work_trees(host)?;
    let mut faults: Vec<Fault> = configs.iter().flat_map(overrides).collect();
    let settings = match Settings::read(&config.common_dir) {
        Ok(settings) => settings,
        Err(failure) => {
            faults.push(Fault::NoSettings(failure.cause));
            return Ok(faults);
        }
    };
    if !is_program(&settings.program) {
        faults.push(Fault::NoProgram(settings.program.clone()));
    }
    let needed = targets::shim_names(&configs, &host.project);
    let unneeded = HOOKS.iter().filter(|name| !needed.contains(name));
    for &name in needed.iter().chain(unneeded) {
        // This is the way that git takes, through the link.
        let shim = config.common_dir.join(HOOKS_PATH).join(name);
        let is_needed = needed.contains(&name);
        if !is_program(&shim) {
            if is_needed {
                faults.push(Fault::NoShim(name));
            }
            continue;
        }
        let text = targets::text_of(&shim);
        if is_needed && text == String::from_utf8_lossy(&settings.shim()) {
            continue;
        }
        if folder::is_shim(text.as_bytes()) {
            faults.push(Fault::StaleShim(name));
        } else {
            faults.push(Fault::Replaced(config.common_dir.join(SHIMS).join(name)));
        }
    }
    Ok(faults)
}

/// The settings by which one work tree's git gets past the shims.
pub fn overrides(config: &HookConfig) -> Vec<Fault> {
    let git_dir = || config.git_dir.clone();
    let mut faults = Vec::new();
    match config.folders.last() {
        Some(folder) if *folder == config.common_dir.join(HOOKS_PATH) => {}
        Some(folder) if targets::is_shims(folder) => faults.push(Fault::Moved(git_dir())),
        Some(folder) => {
            faults.push(Fault::OtherFolder { git_dir: git_dir(), folder: folder.clone() })
        }
        None => faults.push(Fault::NotIncluded(git_dir())),
    }
    for name in targets::configured_names(std::slice::from_ref(config)) {
        if !targets::is_redirected(config, name) {
            faults.push(Fault::Configured { git_dir: git_dir(), name: name.into() });
        }
    }
    faults
}

pub fn config_of(host: &HostPaths) -> Result<HookConfig> {
    Ok(HookConfig::of_project(host)?.ok_or_else(|| Error::NoRepository(host.project.clone()))?)
}
