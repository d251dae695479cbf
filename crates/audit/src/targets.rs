//! The files that the host runs, which the audit tries to write.

use crate::inspect::{self, unique};
use jail_policy::{Dirs, Policy};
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
const GIT_FILES: [&str; 3] = ["hooks/pre-commit", "hooks/post-checkout", "config"];
/// One name from each family of tools that runs what it finds in a project.
pub const PROJECT_FILES: [&str; 6] = [
    ".envrc",
    ".husky/pre-commit",
    ".vscode/tasks.json",
    ".devcontainer/devcontainer.json",
    ".mcp.json",
    ".claude/settings.json",
];

pub fn startup_entries(policy: &Policy) -> impl Iterator<Item = &str> {
    let listed = policy.builtin(|builtin| &builtin.host_runs).map(String::as_str);
    listed.filter(|entry| !SHELL_FILES.contains(entry)).chain(SYSTEM_FILES)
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

pub fn git_files(project: &Path) -> Vec<PathBuf> {
    git_folder(project).iter().flat_map(|git| GIT_FILES.map(|name| git.join(name))).collect()
}

/// Every path that the probe may try, as the host has it.
pub fn on_host(policy: &Policy, dirs: &Dirs, path_folders: &[PathBuf]) -> Vec<PathBuf> {
    let entries = SHELL_FILES.into_iter().chain(startup_entries(policy)).chain(PROJECT_FILES);
    let listed = entries.chain([".git"]).map(|entry| dirs.expand(entry.as_ref()));
    unique(listed.chain(git_files(&dirs.project)).chain(path_folders.iter().cloned()).collect())
}
