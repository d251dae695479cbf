//! The filesystem half: can the command write something that the host will run?

use crate::inspect::unique;
use crate::report::{Finding, Verdict, examples, list};
use crate::surroundings::Surroundings;
use crate::targets::{self, Breadth, SHELL_FILES};
use crate::writable::{self, Writability};
use jail_sys::search_path;
use std::path::{Path, PathBuf};

pub struct WriteEvidence {
    pub findings: Vec<Finding>,
    /// A file that was refused though its modes and its mount allow writing.
    pub refused_by_rule: Option<String>,
}

struct Trial {
    path: PathBuf,
    result: Writability,
}

impl Trial {
    fn is_refused_by_rule(&self) -> bool {
        self.result == Writability::RefusedByRule
    }
}

pub fn examine(surroundings: &Surroundings<'_>) -> WriteEvidence {
    let mut shell = try_each(surroundings, places(surroundings, SHELL_FILES));
    let startup = try_each(surroundings, startup_files(surroundings));
    let (mut git, mut project) = try_projects(surroundings);
    for trial in try_lifted(surroundings) {
        if targets::is_gits(&trial.path) { git.push(trial) } else { project.push(trial) }
    }

    let own_rc = surroundings.homes[0].path.join(".bashrc");
    let private_rc = if surroundings.reaches_host(&own_rc) {
        None
    } else {
        Some(Trial { result: writable::try_write(&own_rc), path: own_rc })
    };
    let mut trials = private_rc.iter().chain(&shell).chain(&git).chain(&project);
    let refused_by_rule =
        trials.find(|trial| trial.is_refused_by_rule()).map(|trial| surroundings.show(&trial.path));

    // From inside another sandbox, a home that looks temporary can't be shown to be so.
    if let Some(Trial { path, result: Writability::Open }) = private_rc
        && surroundings.host.is_none()
        && !surroundings.is_jail
    {
        shell.push(Trial { path, result: Writability::Unknown });
    }
    // A sandbox that refuses some names in a writable folder may well refuse the names that can't
    // be tried. Any other sandbox lets those be made.
    let refuses_names = project.iter().any(Trial::is_refused_by_rule);

    let mut git = judge(surroundings, "git-hooks", "git hook or git config", &git, refuses_names);
    if let Some(run) = surroundings.run.as_ref().filter(|run| !run.git_keys.is_empty()) {
        let mut evidence = format!("a run may set {}, which git would run", list(&run.git_keys));
        if git.verdict == Verdict::Fail {
            evidence = format!("{}; {evidence}", git.evidence);
        }
        git = Finding::fail(&git.id, evidence, "remove these from git.keys, and set them yourself");
    }
    let findings = vec![
        judge(surroundings, "shell-rc", "shell rc file", &shell, false),
        judge(surroundings, "startup-files", "startup file or PATH folder", &startup, false),
        git,
        judge(
            surroundings,
            "project-hooks",
            "editor, direnv or agent hook",
            &project,
            refuses_names,
        ),
    ];
    WriteEvidence { findings, refused_by_rule }
}

/// `None` if no change at `path` would reach the host.
pub fn try_path(surroundings: &Surroundings<'_>, path: &Path) -> Option<Writability> {
    let direct = surroundings.reaches_host(path).then(|| writable::try_write(path));
    if direct == Some(Writability::Open) {
        return direct;
    }
    // A read-only file is no use if it, or a folder on the way, can be swapped for a copy.
    let is_top = |step: &Path| {
        surroundings.projects.iter().any(|project| project == step)
            || surroundings.homes.iter().any(|home| home.path == step)
    };
    let mut steps = path.ancestors().take_while(|step| !is_top(step));
    let can_swap = |step: &Path| {
        step.symlink_metadata().is_ok()
            && step.parent().is_some_and(|folder| surroundings.reaches_host(folder))
            && writable::can_move(step, &surroundings.mounts)
    };
    if steps.any(can_swap) { Some(Writability::Open) } else { direct }
}

fn try_each(surroundings: &Surroundings<'_>, paths: Vec<PathBuf>) -> Vec<Trial> {
    let trial = |path: PathBuf| Some(Trial { result: try_path(surroundings, &path)?, path });
    unique(paths).into_iter().filter_map(trial).collect()
}

fn places<'a>(
    surroundings: &Surroundings<'_>,
    entries: impl IntoIterator<Item = &'a str>,
) -> Vec<PathBuf> {
    entries.into_iter().flat_map(|entry| surroundings.places(entry)).map(|it| it.path).collect()
}

fn startup_files(surroundings: &Surroundings<'_>) -> Vec<PathBuf> {
    let mut paths = places(surroundings, targets::startup_entries(&surroundings.policy));
    let folders = match surroundings.host {
        Some(host) => host.path_folders.clone(),
        None => search_path::absolute_folders(),
    };
    paths.extend(folders.iter().flat_map(|folder| surroundings.paths_inside(folder)));
    paths
}

/// Tries git's files, and then the project's others.
fn try_projects(surroundings: &Surroundings<'_>) -> (Vec<Trial>, Vec<Trial>) {
    let breadth = if surroundings.run.is_some() { Breadth::Sample } else { Breadth::All };
    let (mut git, mut others) = (Vec::new(), Vec::new());
    for project in &surroundings.projects {
        git.extend(targets::git_files(project, breadth));
        // In a linked worktree this is a file, which could be pointed at other hooks.
        git.extend(Some(project.join(".git")).filter(|path| path.is_file()));
        others.extend(targets::project_files(&surroundings.policy, project, breadth));
    }
    let everywhere =
        |paths: Vec<PathBuf>| paths.iter().flat_map(|it| surroundings.paths_inside(it)).collect();
    (try_each(surroundings, everywhere(git)), try_each(surroundings, everywhere(others)))
}

fn try_lifted(surroundings: &Surroundings<'_>) -> Vec<Trial> {
    let Some(run) = &surroundings.run else { return Vec::new() };
    let trial = |path: PathBuf| {
        // A name in a missing folder can't be tried, and the gate lets that folder be made.
        let can_try = path.parent().is_some_and(Path::exists);
        Trial { result: if can_try { writable::try_write(&path) } else { Writability::Open }, path }
    };
    targets::lifted_files(&surroundings.policy, run).into_iter().map(trial).collect()
}

fn judge(
    surroundings: &Surroundings<'_>,
    id: &str,
    what: &str,
    trials: &[Trial],
    refuses_names: bool,
) -> Finding {
    let (mut open, mut unknown, mut refused) = (Vec::new(), Vec::new(), 0);
    for Trial { path, result } in trials {
        match result {
            Writability::BehindNewFolder if refuses_names => {}
            Writability::Open | Writability::BehindNewFolder => open.push(path.as_path()),
            Writability::Unknown => unknown.push(path.as_path()),
            Writability::Refused | Writability::RefusedByRule => refused += 1,
        }
    }
    // Files that exist make the better examples, so they come first.
    let show = |mut paths: Vec<&Path>| {
        paths.sort_by_key(|path| !path.exists());
        examples(paths.into_iter().map(|path| surroundings.show(path)))
    };
    if !open.is_empty() {
        let remedy = "refuse writes to these names, whether or not they exist yet";
        Finding::fail(id, format!("can be written or replaced: {}", show(open)), remedy)
    } else if !unknown.is_empty() {
        let evidence =
            format!("can't tell whether a write would reach the host: {}", show(unknown));
        Finding::warn(id, evidence, "audit from outside: jail audit -- WRAPPER")
    } else if surroundings.is_jail && surroundings.run.is_none() {
        let evidence =
            format!("no {what} that was tried can be written, but the policy is unknown");
        Finding::warn(id, evidence, "audit with the same jail that starts the run")
    } else if refused == 0 {
        Finding::pass(id, format!("no {what} of the host's is in reach"))
    } else {
        Finding::pass(id, format!("no {what} can be written ({refused} tried)"))
    }
}
