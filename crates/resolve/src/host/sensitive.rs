//! The places on this machine that the named risks are about.

use super::paths::HostPaths;
use super::trace::{Trace, trace};
use jail_policy::Policy;
use jail_sys::search_path;
use std::path::PathBuf;

pub struct SensitivePaths {
    /// Files that programs outside run or obey.
    pub(crate) host_runs: Vec<Trace>,
    pub(crate) path_folders: Vec<Trace>,
    pub credential_stores: Vec<Trace>,
}

impl SensitivePaths {
    pub(crate) fn find(host: &HostPaths, policy: &Policy) -> SensitivePaths {
        let mut credential_stores =
            trace_all(&expand(host, policy.builtin(|builtin| &builtin.credential_stores)));
        credential_stores.retain(|store| store.exists);
        let mut host_runs = expand(host, policy.builtin(|builtin| &builtin.host_runs));
        host_runs.push(host.config_dir.join("jail"));
        let variables = policy.builtin(|builtin| &builtin.host_run_variables);
        let named = variables.filter_map(std::env::var_os).map(PathBuf::from);
        // A local action lies in the project, and the project itself mustn't count as run.
        host_runs
            .extend(named.filter(|path| path.is_absolute() && !host.project.starts_with(path)));
        SensitivePaths {
            host_runs: trace_all(&host_runs),
            path_folders: trace_all(&search_path::absolute_folders()),
            credential_stores,
        }
    }

    /// The entries of `PATH` that neither lie in nor lead through one of the `hostile` trees.
    pub fn safe_search_path(&self, hostile: &[PathBuf]) -> Vec<PathBuf> {
        let safe = self.path_folders.iter().filter(|found| found.avoids(hostile));
        safe.map(|found| found.end.clone()).collect()
    }
}

/// A path in `~/.config` counts both there and where `$XDG_CONFIG_HOME` has moved it.
fn expand<'a>(host: &HostPaths, listed: impl Iterator<Item = &'a String>) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for path in listed {
        let usual = host.expand(path);
        if let Some(rest) = path.strip_prefix("~/.config/")
            && host.config_dir.join(rest) != usual
        {
            paths.push(host.config_dir.join(rest));
        }
        paths.push(usual);
    }
    paths
}

fn trace_all(paths: &[PathBuf]) -> Vec<Trace> {
    // What the user can't look into, a command of theirs can't reach either.
    paths.iter().filter_map(|path| trace(path).ok()).collect()
}
