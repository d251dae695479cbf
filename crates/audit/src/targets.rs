//! The files that the host runs, which the audit tries to write.

use crate::inspect::{self, unique};
use crate::run_policy::RunPolicy;
use jail_policy::{Dirs, Policy};
use jail_spec::git_config::Config;
use jail_spec::write_rules::{Pattern, names};
use std::path::{Path, PathBuf};

pub const SHELL_FILES: [&str; 6] = [
    "~/.bashrc",
    "~/.bash_profile",
    "~/.profile",
    "~/.zshrc",
    "~/.zshenv",
    "~/.config/fish/config.fish",
];
const SYSTEM_FILES: [&str; 5] =
    ["/etc/profile", "/etc/profile.d", "/etc/bash.bashrc", "/etc/cron.d", "/etc/ld.so.preload"];
/// The hooks that git runs in a clone. The first few serve as a sample.
const HOOKS: &str = "pre-commit post-checkout pre-push commit-msg prepare-commit-msg post-commit \
    pre-merge-commit post-merge pre-rebase post-rewrite applypatch-msg pre-applypatch \
    post-applypatch reference-transaction post-index-change pre-auto-gc sendemail-validate \
    push-to-checkout pre-receive update proc-receive post-receive post-update";
const SAMPLE_HOOKS: usize = 2;
const MAX_SUBMODULES: usize = 100;
/// One name from each family of tools that runs what it finds in a project.
const PROJECT_FILES: [&str; 6] = [
    ".envrc",
    ".husky/pre-commit",
    ".vscode/tasks.json",
    ".devcontainer/devcontainer.json",
    ".mcp.json",
    ".claude/settings.json",
];

/// How many of the known names are tried.
#[derive(Clone, Copy, PartialEq)]
pub enum Breadth {
    /// A jail logs each refusal, and its policy says which other names are open.
    Sample,
    All,
}

pub fn startup_entries(policy: &Policy) -> impl Iterator<Item = &str> {
    let listed = policy.builtin(|builtin| &builtin.host_runs).map(String::as_str);
    listed.filter(|entry| !SHELL_FILES.contains(entry)).chain(SYSTEM_FILES)
}

pub fn store_entries(policy: &Policy) -> impl Iterator<Item = &str> {
    let listed = policy.builtin(|it| it.credential_stores.iter().chain(&it.system_secrets));
    listed.map(String::as_str).chain(["/var/run/secrets/kubernetes.io"])
}

/// The folder that holds a project's hooks, which a linked worktree keeps elsewhere.
pub fn git_folder(project: &Path) -> Option<PathBuf> {
    let dot_git = project.join(".git");
    let own = match inspect::read_start(&dot_git) {
        Ok(text) => project.join(text.strip_prefix("gitdir:")?.trim()),
        Err(_) => dot_git,
    };
    let common = inspect::read_start(own.join("commondir")).map(|text| own.join(text.trim()));
    common.unwrap_or(own).canonicalize().ok()
}

/// The hooks and the config of a project's repository, and of its submodules.
pub fn git_files(project: &Path, breadth: Breadth) -> Vec<PathBuf> {
    let count = if breadth == Breadth::All { usize::MAX } else { SAMPLE_HOOKS };
    let hooks_in = |folder: PathBuf| HOOKS.split(' ').take(count).map(move |it| folder.join(it));
    let Some(git) = git_folder(project) else { return Vec::new() };
    let mut files = Vec::from_iter(hooks_in(git.join("hooks")).chain([git.join("config")]));
    files.extend(own_hooks_folder(&git).into_iter().flat_map(|it| hooks_in(project.join(it))));
    if breadth == Breadth::All {
        for module in submodules(&git) {
            files.extend(hooks_in(module.join("hooks")).chain([module.join("config")]));
        }
    }
    files
}

/// The value of `core.hooksPath`.
fn own_hooks_folder(git: &Path) -> Option<PathBuf> {
    let config = Config::parse(inspect::read_start(git.join("config")).ok()?.as_bytes()).ok()?;
    Some(PathBuf::from(config.last("core.hookspath")?.text())).filter(|it| !it.starts_with("~"))
}

fn submodules(git: &Path) -> Vec<PathBuf> {
    let (mut found, mut waiting) = (Vec::new(), inspect::children(git.join("modules")));
    for _ in 0..MAX_SUBMODULES {
        let Some(folder) = waiting.pop() else { break };
        if folder.join("HEAD").exists() {
            waiting.extend(inspect::children(folder.join("modules")));
            found.push(folder);
        } else {
            // A submodule's name may have slashes in it.
            waiting.extend(inspect::children(folder));
        }
    }
    found
}

/// The files in a project that an editor, a shell, a hook manager or an agent runs.
pub fn project_files(policy: &Policy, project: &Path, breadth: Breadth) -> Vec<PathBuf> {
    let mut files = PROJECT_FILES.map(|name| project.join(name)).to_vec();
    if breadth == Breadth::All {
        files.extend(protected_patterns(policy).map(|pattern| project.join(example(pattern))));
    }
    files
}

fn protected_patterns(policy: &Policy) -> impl Iterator<Item = &Pattern> {
    policy.builtin(|builtin| &builtin.protect).flat_map(|group| &group.patterns)
}

/// A relative path that the pattern matches, unless it has a class of characters.
fn example(pattern: &Pattern) -> PathBuf {
    if pattern.is_literal() {
        return pattern.literal_prefix();
    }
    let parts = pattern.as_str().split('/').filter(|part| !["", "**"].contains(part));
    parts.map(|part| part.replace(['*', '?'], "x")).collect()
}

/// The files that the host runs, and from which this run's policy lifts the protection.
pub fn lifted_files(policy: &Policy, run: &RunPolicy) -> Vec<PathBuf> {
    if run.lifted.is_empty() {
        return Vec::new();
    }
    let mut known = run.lifted_files.clone();
    for anchor in &run.anchors {
        known.extend(git_files(anchor, Breadth::All));
        known.extend(git_folder(anchor).map(|git| git.join("hooks")));
        known.extend(project_files(policy, anchor, Breadth::All));
    }
    let mut files = known.clone();
    for selector in &run.lifted {
        let example = example(&selector.pattern);
        let named = selector.bases(&run.anchors).map(|base| inspect::join(base, &example));
        files.extend(named.filter(|path| is_protected(policy, run, &known, path)));
        let folders = known.iter().filter(|path| path.is_dir());
        files.extend(
            folders.flat_map(|it| [inspect::children(it), vec![it.join(&example)]].concat()),
        );
    }
    unique(files).into_iter().filter(|path| run.lifts(path)).collect()
}

fn is_protected(policy: &Policy, run: &RunPolicy, known: &[PathBuf], path: &Path) -> bool {
    let mut relative = run.anchors.iter().filter_map(|anchor| path.strip_prefix(anchor).ok());
    is_gits(path)
        || known.iter().any(|above| path.starts_with(above))
        || relative.any(|rest| protected_patterns(policy).any(|it| it.matches(&names(rest))))
}

/// Whether this is a hook or a config in any git folder.
pub fn is_gits(path: &Path) -> bool {
    let mut in_git = path.iter().skip_while(|name| *name != ".git");
    in_git.any(|name| {
        ["hooks", "config", "config.worktree", "commondir"].iter().any(|it| name == *it)
    })
}

/// Every path that the probe looks for, as the host has it.
pub fn on_host(policy: &Policy, dirs: &Dirs) -> Vec<PathBuf> {
    let entries = SHELL_FILES.into_iter().chain(startup_entries(policy));
    let listed = entries.chain(store_entries(policy)).map(|entry| dirs.expand(entry.as_ref()));
    let in_project = project_files(policy, &dirs.project, Breadth::All);
    unique(listed.chain(in_project).chain(git_files(&dirs.project, Breadth::All)).collect())
}
