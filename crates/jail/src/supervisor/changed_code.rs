//! Tells the user, at exit, of changed code that a list of watched names can't cover: installed
//! packages, and whatever a git hook or an `.envrc` is going to run.

use super::closing::Rank;
use super::report::Reporter;
use crate::Result;
use jail_resolve::post_run_check::{Trigger, find_triggers};
use jail_resolve::{HostPaths, Workspace};
use jail_spec::Notice;
use jail_spec::text::printable;
use jail_state::dependencies::{self, ChangedFolder, Dependencies};
use jail_state::runs::Run;
use jail_state::undo;
use jail_sys::files::FileError;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const MAX_NAMED: usize = 3;
const HOOKS_REMEDY: &str = "to have git run this repository's hooks in a jail: jail hooks install";
const ENVRC_REMEDY: &str = "read `jail diff` first, or stop it with `direnv deny`: direnv runs it when you enter the folder";

/// An error means that something may have gone unnamed.
pub fn report(
    host: &HostPaths,
    workspace: &Workspace,
    run: &Run,
    reporter: &mut Reporter,
) -> Result<()> {
    let Dependencies { folders, damage } = dependencies::read(&run.path);
    for notice in installed_packages(host, &folders) {
        reporter.at_exit(Rank::WorthALook, notice);
    }
    if !folders.is_empty() || run.changed_files() {
        for notice in triggers(host, workspace, run, &folders)? {
            reporter.at_exit(Rank::RunsOutside, notice);
        }
    }
    damage.map_or(Ok(()), |error| Err(error.into()))
}

/// A line for each of the most telling folders. The last line names the rest.
fn installed_packages(host: &HostPaths, folders: &[ChangedFolder]) -> Vec<Notice> {
    const MAX_LINES: usize = 2;
    let mut notable = folders.iter().filter(|folder| folder.is_notable());
    let describe = |it: &ChangedFolder| format!("changed {}", it.describe(&host.folder, MAX_NAMED));
    let mut lines: Vec<String> = notable.by_ref().take(MAX_LINES).map(describe).collect();
    let mut others: Vec<String> = notable.map(|it| format!("{}/", short(host, &it.path))).collect();
    if others.len() > MAX_NAMED {
        let more = others.split_off(MAX_NAMED).len();
        others.push(format!("and {more} more: see `jail diff`"));
    }
    if let Some(last) = lines.last_mut().filter(|_| !others.is_empty()) {
        *last += &format!("; also {}", others.join(", "));
    }
    lines.into_iter().map(Notice::new).collect()
}

fn triggers(
    host: &HostPaths,
    workspace: &Workspace,
    run: &Run,
    folders: &[ChangedFolder],
) -> Result<Vec<Notice>> {
    let mut found = find_triggers(host, workspace)?;
    if crate::shims::faults::is_installed(host) {
        found.retain(|reach| !matches!(reach.trigger, Trigger::Hook(_)));
    }
    if found.is_empty() {
        return Ok(Vec::new());
    }
    let files = undo::changed_paths(&run.path).map_err(FileError::at("read", &run.path))?;
    let mut notices = Vec::new();
    let (mut hooks, mut run_by_hooks) = (Vec::new(), BTreeSet::new());
    for reach in found {
        let (name, remedy) = match &reach.trigger {
            Trigger::Hook(name) => (format!("git's {} hook", printable(name)), HOOKS_REMEDY),
            Trigger::Envrc(file) => (short(host, file), ENVRC_REMEDY),
        };
        let changed = match &reach.paths {
            Ok(paths) => changed_among(host, paths, folders, &files),
            Err(error) => {
                let text = format!("can't tell whether {name} runs what the run changed: {error}");
                notices.push(Notice::new(text).with_remedy(remedy));
                continue;
            }
        };
        match reach.trigger {
            _ if changed.is_empty() => {}
            Trigger::Hook(name) => {
                hooks.push(printable(name));
                run_by_hooks.extend(changed);
            }
            Trigger::Envrc(_) => notices.push(runs_changed(&name, &changed).with_remedy(remedy)),
        }
    }
    if !hooks.is_empty() {
        let name = format!("git's {} hook", hooks.join(" or "));
        notices.push(runs_changed(&name, &run_by_hooks).with_remedy(HOOKS_REMEDY));
    }
    Ok(notices)
}

/// The names of the changed files and dependency folders that `paths` lead to.
fn changed_among(
    host: &HostPaths,
    paths: &BTreeSet<PathBuf>,
    folders: &[ChangedFolder],
    files: &[PathBuf],
) -> BTreeSet<String> {
    let is_reached = |changed: &Path| changed.ancestors().any(|path| paths.contains(path));
    let mut names = BTreeSet::new();
    for folder in folders.iter().map(|folder| &folder.path) {
        // A workspace's tools also load from the `node_modules` of each of its packages.
        let is_nested =
            folder.ends_with("node_modules") && paths.contains(&host.project.join("node_modules"));
        if is_nested || is_reached(folder) || paths.iter().any(|path| path.starts_with(folder)) {
            names.insert(format!("{}/", short(host, folder)));
        }
    }
    // What is gone runs nothing, and a new folder counts by the files in it.
    let holds_code = |path: &Path| path.symlink_metadata().is_ok_and(|found| !found.is_dir());
    for file in files.iter().filter(|file| is_reached(file) && holds_code(file)) {
        names.insert(short(host, file));
    }
    names
}

fn runs_changed(trigger: &str, changed: &BTreeSet<String>) -> Notice {
    let mut names: Vec<String> = changed.iter().take(2 * MAX_NAMED).cloned().collect();
    if changed.len() > names.len() {
        names.push(format!("and {} more", changed.len() - names.len()));
    }
    let names = names.join(", ");
    Notice::new(format!("{trigger} runs outside the jail, and uses what this run changed: {names}"))
}

fn short(host: &HostPaths, path: &Path) -> String {
    printable(path.strip_prefix(&host.folder).unwrap_or(path))
}
