//! The hooks that git would run if the shims weren't there.

use super::folder::{self, CONFIGURED, HOOKS, HOOKS_PATH, REPLACES_GIT, SHIMS};
use jail_resolve::HookConfig;
use jail_sys::search_path::is_program;
use std::ffi::OsStr;
use std::fs::File;
use std::path::{Path, PathBuf};

const MAX_SCRIPT_BYTES: u64 = 1 << 20;
/// What husky 9 writes for every hook, whether or not the project has one.
const HUSKY_STUB: &str = "#!/usr/bin/env sh\n. \"$(dirname \"$0\")/h\"";

/// A relative folder starts where the hook runs.
pub fn folder(config: &HookConfig) -> PathBuf {
    let named = config.folders.iter().rfind(|folder| !is_shims(folder));
    // Git puts a slash between the folder and the name, so an empty path is the root.
    let root_if_empty =
        |path: &PathBuf| if path.as_os_str().is_empty() { "/".into() } else { path.clone() };
    named.map_or_else(|| default_folder(config), root_if_empty)
}

pub fn default_folder(config: &HookConfig) -> PathBuf {
    config.common_dir.join("hooks")
}

/// Whether a value of `core.hooksPath` is one that `jail hooks install` wrote, here or elsewhere.
pub fn is_shims(folder: &Path) -> bool {
    folder.ends_with(HOOKS_PATH)
}

/// The shims that a repository needs, where a relative folder starts at `project`.
pub fn shim_names(configs: &[HookConfig], project: &Path) -> Vec<&'static str> {
    let exists = |name| configs.iter().any(|it| is_program(&project.join(folder(it)).join(name)));
    let needed = HOOKS.into_iter().filter(|name| *name != REPLACES_GIT || exists(*name));
    needed.chain([CONFIGURED]).collect()
}

/// Whether running `hook` could do anything.
pub fn is_present(hook: &Path) -> bool {
    is_program(hook) && husky_script(hook).is_none_or(|script| script.is_file())
}

/// The project's own script, if `hook` is only husky's way to it.
pub fn husky_script(hook: &Path) -> Option<PathBuf> {
    let script = hook.parent()?.parent()?.join(hook.file_name()?);
    (text_of(hook) == HUSKY_STUB).then_some(script)
}

/// For telling which tool wrote a hook. What isn't a readable script belongs to none.
pub fn text_of(script: &Path) -> String {
    if !script.is_file() {
        return String::new();
    }
    let read = |file| jail_sys::files::read_regular(file, MAX_SCRIPT_BYTES);
    String::from_utf8_lossy(&File::open(script).and_then(read).unwrap_or_default()).into_owned()
}

/// The names of the hooks that stand in config, sorted.
pub fn configured_names(configs: &[HookConfig]) -> Vec<&OsStr> {
    let commands = configs.iter().flat_map(|config| &config.commands);
    let mut names: Vec<&OsStr> =
        commands.filter(|(_, line)| !leads_to_a_shim(line)).map(|(name, _)| &**name).collect();
    names.sort();
    names.dedup();
    names
}

pub fn configured_command<'a>(config: &'a HookConfig, name: &OsStr) -> Option<&'a OsStr> {
    let found = config.commands.iter().rfind(|(own, line)| own == name && !leads_to_a_shim(line));
    found.map(|(_, line)| &**line)
}

/// Whether git would go to this repository's shim for the configured hook `name`.
pub fn is_redirected(config: &HookConfig, name: &OsStr) -> bool {
    let last = config.commands.iter().rfind(|(own, _)| own == name);
    last.is_none_or(|(_, line)| *line == folder::configured_command(&config.common_dir, name))
}

fn leads_to_a_shim(line: &OsStr) -> bool {
    line.to_string_lossy().contains(&format!("/{SHIMS}/{CONFIGURED}' "))
}
