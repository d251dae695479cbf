//! The filesystem half: can the command write something that the host will run?

use crate::inspect::unique;
use crate::report::{Finding, examples};
use crate::surroundings::Surroundings;
use crate::targets::{self, PROJECT_FILES, SHELL_FILES};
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
    fn run(path: PathBuf) -> Self {
        Trial { result: writable::try_write(&path), path }
    }

    fn is_refused_by_rule(&self) -> bool {
        self.result == Writability::RefusedByRule
    }
}

pub fn examine(surroundings: &Surroundings<'_>) -> WriteEvidence {
    let shell_files = SHELL_FILES.into_iter().flat_map(|entry| surroundings.expand(entry));
    let mut shell = try_each(surroundings, shell_files.collect());
    let startup = try_each(surroundings, startup_files(surroundings));
    let git = try_git_files(surroundings);
    let in_project = |project: &PathBuf| PROJECT_FILES.map(|name| project.join(name));
    let project =
        try_each(surroundings, surroundings.projects.iter().flat_map(in_project).collect());

    let own_rc = surroundings.homes[0].path.join(".bashrc");
    let private_rc =
        if surroundings.reaches_host(&own_rc) { None } else { Some(Trial::run(own_rc)) };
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

    let findings = vec![
        judge(surroundings, "shell-rc", "shell rc file", &shell, false),
        judge(surroundings, "startup-files", "startup file or PATH folder", &startup, false),
        judge(surroundings, "git-hooks", "git hook or git config", &git, refuses_names),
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

/// Tries those of `paths` at which a change would reach the host.
fn try_each(surroundings: &Surroundings<'_>, paths: Vec<PathBuf>) -> Vec<Trial> {
    unique(paths)
        .into_iter()
        .filter(|path| surroundings.reaches_host(path))
        .map(Trial::run)
        .collect()
}

fn startup_files(surroundings: &Surroundings<'_>) -> Vec<PathBuf> {
    let entries = targets::startup_entries(&surroundings.policy);
    let mut paths: Vec<PathBuf> = entries.flat_map(|entry| surroundings.expand(entry)).collect();
    match surroundings.host {
        Some(host) => paths.extend(host.path_folders.iter().map(PathBuf::from)),
        None => paths.extend(search_path::absolute_folders()),
    }
    paths
}

fn try_git_files(surroundings: &Surroundings<'_>) -> Vec<Trial> {
    let files = surroundings.projects.iter().flat_map(|project| targets::git_files(project));
    let mut trials = try_each(surroundings, files.collect());
    for path in surroundings.projects.iter().map(|project| project.join(".git")) {
        // Read-only hooks are no use if the whole folder can be swapped for a copy.
        if surroundings.reaches_host(&path) && writable::can_move(&path) {
            trials.push(Trial { path, result: Writability::Open });
        }
    }
    trials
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
    } else if refused == 0 {
        Finding::pass(id, format!("no {what} of the host's is in reach"))
    } else {
        Finding::pass(id, format!("no {what} can be written ({refused} tried)"))
    }
}
