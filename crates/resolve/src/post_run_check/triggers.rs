//! The scripts that the host runs unasked, and the parts of the project that each leads to.
//!
//! A shell script can't be understood without running it. So this takes each word for a path or for
//! a well-known tool, and reads on into the scripts that it finds that way.

use crate::error::Error;
use crate::git::{GitConfig, expand_path};
use crate::host::HostPaths;
use crate::host::trace::trace;
use crate::workspace::Workspace;
use jail_sys::files::{self, FileError};
use rustix::fs::{Access, access};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

const MAX_SCRIPT_BYTES: u64 = 1 << 20;
const MAX_SCRIPTS: usize = 64;
const MAX_FOLDERS: usize = 16;
/// After one of these words comes a folder in which the script's later commands may run.
const ENTERS: [&str; 6] = ["cd", "pushd", "-C", "--prefix", "--cwd", "--dir"];

/// The hooks that git runs in a work tree.
#[rustfmt::skip]
const HOOKS: [&str; 19] = [
    "pre-commit", "prepare-commit-msg", "commit-msg", "post-commit", "pre-push", "post-checkout",
    "post-merge", "pre-merge-commit", "pre-rebase", "post-rewrite", "pre-auto-gc", "applypatch-msg",
    "pre-applypatch", "post-applypatch", "reference-transaction", "post-index-change",
    "sendemail-validate", "fsmonitor-watchman", "push-to-checkout",
];

/// Words, and what the tools of those names load from the project without naming it.
#[rustfmt::skip]
const TOOLS: [(&[&str], &[&str]); 11] = [
    (&["npm", "npx", "pnpm", "pnpx", "yarn", "bun", "bunx", "lint-staged"], &["node_modules", "package.json"]),
    (&["node"], &["node_modules"]),
    (&["uv", "poetry", "pipenv", "pdm", "layout_uv", "layout_poetry"], &[".venv"]),
    (&["bundle", "composer"], &["vendor"]),
    (&["lefthook"], &["lefthook.yml", "lefthook.yaml", ".lefthook.yml", "lefthook-local.yml"]),
    (&["prek"], &[".pre-commit-config.yaml"]),
    // Python looks for a module in the current folder first.
    (&["-mpre_commit"], &["pre_commit", "pre_commit.py"]),
    (&["dotenv", "dotenv_if_exists"], &[".env"]),
    (&["make"], &["Makefile", "GNUmakefile"]),
    (&["flake"], &["flake.nix", "flake.lock"]),
    (&["nix"], &["shell.nix", "default.nix"]),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trigger {
    /// A git hook, by its name.
    Hook(String),
    Envrc(PathBuf),
}

/// A trigger, with the files and folders in the project whose content it runs or reads.
pub struct Reach {
    pub trigger: Trigger,
    pub paths: Result<BTreeSet<PathBuf>, FileError>,
}

/// Every trigger that is active in the project now.
pub fn find_triggers(host: &HostPaths, workspace: &Workspace) -> Result<Vec<Reach>, Error> {
    let _span = tracing::debug_span!("find_triggers").entered();
    let mut found = Vec::new();
    if let Some(repository) = &workspace.own_repository {
        let config = workspace.git_config(host)?;
        let folder = match config.last("core.hookspath") {
            Some(entry) => expand_path(host, entry.text().as_ref(), &host.project),
            None => repository.common_dir.join("hooks"),
        };
        found.extend(HOOKS.iter().filter_map(|name| hook(host, &folder, name)));
        found.extend(configured_hooks(host, &config));
    }
    for folder in host.folder.ancestors().take_while(|dir| dir.starts_with(&host.project)) {
        let file = folder.join(".envrc");
        if file.is_file() {
            let paths = Reader::new(host, folder).follow(vec![file.clone()]);
            found.push(Reach { trigger: Trigger::Envrc(file), paths });
        }
    }
    Ok(found)
}

fn hook(host: &HostPaths, folder: &Path, name: &str) -> Option<Reach> {
    let mut script = folder.join(name);
    access(&script, Access::EXEC_OK).ok()?;
    let mut reader = Reader::new(host, &host.project);
    // husky has a stub for every hook. It does nothing unless the folder above has the real one,
    // which it runs with `node_modules/.bin` first on the `PATH`.
    if folder.ends_with("_") && folder.join("h").is_file() {
        script = folder.with_file_name(name);
        reader.paths.insert(host.project.join("node_modules"));
    }
    if !script.is_file() {
        return None;
    }
    Some(Reach { trigger: Trigger::Hook(name.to_owned()), paths: reader.follow(vec![script]) })
}

fn configured_hooks(host: &HostPaths, config: &GitConfig) -> Vec<Reach> {
    let mut found = Vec::new();
    for entry in config.applying().filter(|entry| entry.is("hook.*.command")) {
        let mut reader = Reader::new(host, &host.project);
        let scripts = reader.read(&entry.text().to_string_lossy(), &host.project);
        found.push(Reach { trigger: Trigger::Hook(entry.name()), paths: reader.follow(scripts) });
    }
    found
}

struct Reader<'a> {
    host: &'a HostPaths,
    /// The folder in which the trigger runs.
    folder: &'a Path,
    paths: BTreeSet<PathBuf>,
}

impl<'a> Reader<'a> {
    fn new(host: &'a HostPaths, folder: &'a Path) -> Self {
        Reader { host, folder, paths: BTreeSet::new() }
    }

    fn follow(mut self, mut pending: Vec<PathBuf>) -> Result<BTreeSet<PathBuf>, FileError> {
        let mut seen = BTreeSet::new();
        while let Some(script) = pending.pop() {
            let file = trace(&script)?.end;
            if !seen.insert(file.clone()) {
                continue;
            }
            if seen.len() > MAX_SCRIPTS {
                let cause = std::io::Error::other(format!("over {MAX_SCRIPTS} scripts lead to it"));
                return Err(FileError::at("follow", &script)(cause));
            }
            let text = files::read(&file, MAX_SCRIPT_BYTES)?.unwrap_or_default();
            let beside = script.parent().unwrap_or(self.folder);
            pending.extend(self.read(&String::from_utf8_lossy(&text), beside));
            self.paths.insert(file);
        }
        Ok(self.paths)
    }

    /// Notes what `text` names, and returns the scripts among that. `beside` holds the text's file.
    fn read(&mut self, text: &str, beside: &Path) -> Vec<PathBuf> {
        let is_separator = |c: char| c.is_whitespace() || "\"'`;&|(){}[]<>=:,".contains(c);
        let (mut named, mut folders) = (BTreeSet::new(), vec![self.folder.to_owned()]);
        for line in text.lines().filter(|line| !line.trim_start().starts_with('#')) {
            let sets_path = line.contains("PATH") || line.contains("path_add");
            let mut previous = "";
            for word in line.split(is_separator).filter(|word| !word.is_empty()) {
                for folder in folders.clone() {
                    for (_, loaded) in TOOLS.iter().filter(|(words, _)| words.contains(&word)) {
                        named.extend(loaded.iter().map(|path| folder.join(path)));
                    }
                    for path in self.meanings(word, &folder, beside) {
                        // A folder that is only an argument, as in `eslint src`, isn't run.
                        if sets_path || !path.is_dir() {
                            named.insert(path);
                        } else if previous.starts_with("source_env") {
                            named.insert(path.join(".envrc"));
                        } else if ENTERS.contains(&previous) && folders.len() < MAX_FOLDERS {
                            folders.push(path);
                        }
                    }
                }
                previous = word;
            }
        }
        let mut scripts = Vec::new();
        for path in named {
            // A path that can't be followed leads the script nowhere either.
            let Ok(found) = trace(&path) else { continue };
            // Whoever changes a link on the way chooses what is run.
            for step in found.links.into_iter().map(|(link, _)| link).chain([found.end.clone()]) {
                self.note(step);
            }
            if self.is_in_project(&found.end) && is_script(&found.end) {
                scripts.push(path);
            }
        }
        scripts
    }

    /// The paths that a word may stand for. A variable at its start may be either folder.
    fn meanings(&self, word: &str, folder: &Path, beside: &Path) -> Vec<PathBuf> {
        let rest = match word.split_once('/') {
            Some(("~" | "$HOME", rest)) => return vec![self.host.home.join(rest)],
            _ if Path::new(word).starts_with(&self.host.project) => return vec![word.into()],
            Some((first, rest)) if first.is_empty() || first.starts_with('$') => rest,
            _ => return vec![folder.join(word)],
        };
        vec![folder.join(rest), beside.join(rest)]
    }

    fn note(&mut self, path: PathBuf) {
        if !self.is_in_project(&path) {
            return;
        }
        // Any program in a virtual environment loads code from all over it.
        let mut folders = path.ancestors().take_while(|folder| self.is_in_project(folder));
        let environment = folders.find(|folder| folder.join("pyvenv.cfg").is_file());
        self.paths.insert(environment.unwrap_or(&path).to_owned());
    }

    fn is_in_project(&self, path: &Path) -> bool {
        path.starts_with(&self.host.project) && path != self.host.project
    }
}

/// A shell script, or a hook manager's settings. Installed packages count as wholes.
fn is_script(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_known = name.ends_with(".sh")
        || [".envrc", "lefthook", ".lefthook", ".pre-commit-config"]
            .iter()
            .any(|start| name.starts_with(start));
    let is_installed = path.iter().any(|name| name == "node_modules");
    path.is_file() && !is_installed && (is_known || starts_a_shell(path))
}

fn starts_a_shell(path: &Path) -> bool {
    let mut start = Vec::new();
    let flags = rustix::fs::OFlags::NONBLOCK | rustix::fs::OFlags::CLOEXEC;
    // No shell could read a file that can't be read here.
    let Ok(file) = rustix::fs::open(path, flags, rustix::fs::Mode::empty()) else { return false };
    let is_read = File::from(file).take(128).read_to_end(&mut start).is_ok();
    let line = start.split(|byte| *byte == b'\n').next().unwrap_or_default();
    let mut words = line.split(u8::is_ascii_whitespace);
    is_read && line.starts_with(b"#!") && words.any(|word| word.ends_with(b"sh"))
}
