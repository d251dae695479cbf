//! Gives `pip install --user`, `cargo install` and their like a place, where theirs is read-only.

use super::mounts::MountTable;
use super::places::Places;
use crate::host::{HostPaths, list};
use jail_policy::Policy;
use jail_spec::Notice;
use jail_spec::text::{printable, shell_word};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// Within the private home.
const FOLDER: &str = ".local/jail";

/// pyenv rewrites its shims after each `pip install`, and fails the install if they are read-only.
const NO_REHASH: &str = "pyenv-rehash() { :; }\nexport -f pyenv-rehash\n";

#[derive(Default)]
pub(super) struct Installs {
    pub variables: Vec<(String, String)>,
    /// To be added to `PATH`.
    pub programs: Option<PathBuf>,
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
}

pub(super) fn find(
    host: &HostPaths,
    policy: &Policy,
    places: &Places,
    table: &MountTable,
) -> Installs {
    let (mut installs, top) = (Installs::default(), places.home_variable.join(FOLDER));
    for target in policy.builtin(|builtin| &builtin.install_targets) {
        let mut usual = target.usual.iter().flat_map(|entry| host.matching(entry));
        if usual.any(|(_, path)| table.shows(&path)) {
            let folder: PathBuf = top.join(&target.beneath).components().collect();
            installs.variables.push((target.variable.clone(), folder.to_string_lossy().into()));
            installs.programs = Some(top.join("bin"));
        }
    }
    if installs.variables.iter().any(|(name, _)| name == "PYTHONUSERBASE") {
        installs.home_files = python_paths(host, places);
    }
    let pyenv = std::env::var_os("PYENV_ROOT").map_or(host.home.join(".pyenv"), PathBuf::from);
    if table.shows(&pyenv) && pyenv.join("shims").exists() {
        let hooks = top.join("pyenv.d").to_string_lossy().into();
        installs.variables.push(("PYENV_HOOK_PATH".into(), hooks));
        let file = Path::new(FOLDER).join("pyenv.d/exec/jail.bash");
        installs.home_files.push((file, NO_REHASH.into()));
    }
    installs
}

/// Leads each Python from its new user site to the user's packages, and to those of earlier runs.
fn python_paths(host: &HostPaths, places: &Places) -> Vec<(PathBuf, Vec<u8>)> {
    let homes = [host.home.clone(), host.private_home()];
    let found = homes.iter().flat_map(|home| list(&home.join(".local/lib")).unwrap_or_default());
    let versions: BTreeSet<String> =
        found.filter_map(|it| Some(it.file_name()?.to_str()?.into())).collect();
    let is_python = |name: &&String| {
        name.strip_prefix("python")
            .is_some_and(|rest| rest.trim_end_matches('t').parse::<f32>().is_ok())
    };
    let file = |version: &String| {
        let site = format!("lib/{version}/site-packages");
        let line = |home: &Path| {
            let folder = home.join(".local").join(&site);
            format!(
                "import os, site; os.access({folder:?}, os.R_OK) and site.addsitedir({folder:?})\n"
            )
        };
        let text: String =
            BTreeSet::from([&*places.home, &host.home]).into_iter().map(line).collect();
        (Path::new(FOLDER).join(site).join("jail.pth"), text.into_bytes())
    };
    versions.iter().filter(is_python).map(file).collect()
}

/// An active environment outside the project runs unjailed later, so nothing may be installed there.
pub(super) fn read_only_environment(writable: &[PathBuf]) -> Option<Notice> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let is_base = variable("CONDA_DEFAULT_ENV").is_none_or(|name| name == "base");
    let folder = variable("VIRTUAL_ENV").or(variable("CONDA_PREFIX").filter(|_| !is_base))?;
    let folder = Path::new(&folder).canonicalize().ok()?;
    if writable.iter().any(|tree| folder.starts_with(tree)) {
        return None;
    }
    let text = format!("the active environment {} is read-only", printable(&folder));
    Some(Notice::lack(text).with_remedy(format!(
        "to install into it: --write {} --accept-risk host-persistence",
        shell_word(&folder)
    )))
}
