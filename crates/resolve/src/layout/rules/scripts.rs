//! Protects what an `.envrc` or a hook sources or runs, one level down.

use super::protector::Protector;
use super::shell::{self, Malformed};
use super::uses::{Use, Uses};
use super::values::Values;
use crate::error::Error;
use crate::host::trace::trace;
use crate::host::{HostPaths, list};
use jail_spec::Notice;
use jail_spec::text::printable;
use jail_spec::write_rules::{Area, Fixed, Hold, Verdict, is_in_folder_named};
use jail_sys::files;
use std::collections::{BTreeSet, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MAX_SCRIPT_BYTES: u64 = 1 << 20;
const MAX_GUESSES: usize = 1000;
/// Folders in which hook managers keep scripts, beside the one that git runs.
const HOOK_FOLDERS: [&str; 3] = [".husky", ".githooks", ".git-hooks"];
/// Hook managers' settings, in which these keys give a command.
const HOOK_SETTINGS: [&str; 4] = [".pre-commit-config.", "prek.toml", "lefthook", ".lefthook"];
const COMMAND_KEYS: [&str; 2] = ["entry", "run"];
const EXECUTE_BITS: u32 = 0o111;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Envrc,
    Hook,
    HookSettings,
}

pub(super) struct Scripts<'a, 'b> {
    protector: &'a mut Protector<'b>,
    host: &'a HostPaths,
    read: HashSet<(PathBuf, PathBuf)>,
    /// The work trees whose hooks are run by prek.
    pub under_prek: BTreeSet<PathBuf>,
    pub notices: Vec<Notice>,
}

impl<'a, 'b> Scripts<'a, 'b> {
    pub fn new(protector: &'a mut Protector<'b>, host: &'a HostPaths) -> Self {
        let (read, under_prek, notices) = Default::default();
        Scripts { protector, host, read, under_prek, notices }
    }

    /// Follows the scripts among the protected names that exist at the anchors.
    pub fn follow_at_anchors(&mut self) -> Result<(), Error> {
        for path in self.protector.existing.clone() {
            let (Some(top), Some(name)) = (path.parent(), path.file_name()) else { continue };
            if !self.protector.rules.anchors.iter().any(|anchor| anchor == top) {
                continue;
            }
            let name = name.to_string_lossy();
            if name == "prek.toml" {
                self.under_prek.insert(top.to_owned());
            }
            if name == ".envrc" {
                self.follow(&path, top, Kind::Envrc)?;
            } else if HOOK_FOLDERS.contains(&&*name) {
                self.follow_hooks(&path, top)?;
            } else if HOOK_SETTINGS.iter().any(|start| name.starts_with(start)) {
                self.follow(&path, top, Kind::HookSettings)?;
            }
        }
        Ok(())
    }

    /// Git runs each hook from the top of the work tree.
    pub fn follow_hooks(&mut self, folder: &Path, work_tree: &Path) -> Result<(), Error> {
        // In a writable tree, a folder that can't be listed has refused the launch already.
        for hook in list(folder).unwrap_or_default() {
            if hook.extension().is_none_or(|ending| ending != "sample" && ending != "md") {
                self.follow(&hook, work_tree, Kind::Hook)?;
            }
        }
        Ok(())
    }

    /// `top` is the folder in which the script starts.
    fn follow(&mut self, script: &Path, top: &Path, kind: Kind) -> Result<(), Error> {
        let Ok(found) = trace(script) else { return Ok(()) };
        if !found.end.is_file() || !self.read.insert((found.end.clone(), top.to_owned())) {
            return Ok(());
        }
        let text = match files::read(&found.end, MAX_SCRIPT_BYTES) {
            Ok(bytes) => String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned(),
            // A hook may be a compiled program.
            Err(_) if kind == Kind::Hook => return Ok(()),
            Err(error) => {
                self.warn(format!("{error}, so what it runs isn't protected"));
                return Ok(());
            }
        };
        if kind == Kind::Hook && text.split(|c: char| !c.is_alphanumeric()).any(|w| w == "prek") {
            self.under_prek.insert(top.to_owned());
        }
        let mut uses = Uses::new(Values::new(script, top, &self.host.home));
        match kind {
            Kind::HookSettings => {
                let commands = text.lines().filter_map(command_in_settings);
                commands.flat_map(shell::parse).for_each(|commands| uses.read(&commands));
            }
            Kind::Hook if !is_shell_script(&text) => uses.found = guess(&text, top, EXECUTE_BITS),
            _ => match parse(&text) {
                Ok(commands) => uses.read(&commands),
                Err(Malformed(line)) => uses.unclear_lines.push(line),
            },
        }
        if let Some(line) = uses.unclear_lines.first() {
            let mut named =
                guess(&text, top, if kind == Kind::Envrc { u32::MAX } else { EXECUTE_BITS });
            // Manifests are named in most scripts, and a change to one is reported as it is.
            let rules = &self.protector.rules;
            named.retain(|(path, _)| {
                rules.watch_reason(path.strip_prefix(top).unwrap_or(path)).is_none()
            });
            uses.found.extend(named);
            // Hook managers' own scripts all source files by variables, mostly in the home folder.
            if kind == Kind::Envrc {
                self.warn(format!(
                    "{}:{line}: can't tell what this runs, so only the files that it names outright \
                     are protected",
                    printable(script)
                ));
            }
        }
        for (path, how) in uses.found {
            self.protect(script, top, kind, &path, how)?;
        }
        Ok(())
    }

    fn protect(
        &mut self,
        script: &Path,
        top: &Path,
        kind: Kind,
        path: &Path,
        how: Use,
    ) -> Result<(), Error> {
        let mut path: PathBuf = path.components().collect();
        if path.is_dir() {
            match how {
                Use::SourcedAsEnvrc => path.push(".envrc"),
                // direnv's `dotenv` takes a folder, and `source` doesn't.
                Use::Sourced => path.push(".env"),
                Use::Run => return Ok(()),
                Use::RunWhole | Use::OnPath => {}
            }
        }
        // What the user can't look into, their shell can't run.
        let Ok(found) = trace(&path) else { return Ok(()) };
        let rules = &mut *self.protector.rules;
        let named = printable(script.strip_prefix(&self.host.project).unwrap_or(script));
        let reason = match how {
            Use::OnPath => format!("{named} puts it on PATH outside the jail"),
            _ => format!("{named} would run it outside the jail"),
        };
        // Every install rewrites these folders, so a change there is named and not refused.
        let inner = if matches!(how, Use::OnPath | Use::RunWhole) { "any" } else { "" };
        let is_dependency = |path: &&PathBuf| {
            let root = rules.root_of(path).filter(|root| root.area == Area::Work);
            let relative =
                root.and_then(|root| path.strip_prefix(top).or(path.strip_prefix(&root.path)).ok());
            relative.is_some_and(|relative| {
                is_in_folder_named(&relative.join(inner), &rules.dependency_folders)
            })
        };
        let mut way = found.links.iter().map(|(link, _)| link).chain([&found.end]);
        if let Some(path) = way.find(is_dependency).cloned() {
            rules.run_from_dependencies.push(Fixed { path, hold: Hold::Protected, reason });
            return Ok(());
        }
        if rules.anchors.iter().any(|anchor| anchor.starts_with(&found.end)) {
            if kind == Kind::Envrc && how == Use::OnPath && rules.root_of(&found.end).is_some() {
                self.warn(format!(
                    "{named} puts {} on PATH, where any new file is a command",
                    printable(&found.end)
                ));
            }
            return Ok(());
        }
        // A script that was protected already is as trusted as the one that sources it.
        let root = rules.root_of(&found.end);
        let is_trusted =
            root.is_some_and(|root| matches!(rules.judge(root, &found.end), Verdict::Protected(_)));
        let is_inside = root.is_some();
        self.protector.hold(&found, Hold::Protected, &reason)?;
        let is_settings = path
            .file_name()
            .is_some_and(|name| name == ".env" || name.as_encoded_bytes().starts_with(b".env."))
            || path.extension().is_some_and(|ending| ending == "nix" || ending == "lock");
        match how {
            Use::SourcedAsEnvrc if is_inside => {
                self.follow(&path, path.parent().unwrap_or(top), kind)
            }
            Use::Sourced if is_trusted && !is_settings => self.follow(&path, top, kind),
            _ => Ok(()),
        }
    }

    fn warn(&mut self, text: String) {
        let remedy = "name each file plainly there, or list it under filesystem.protect";
        self.notices.push(Notice::weakening(text).with_remedy(remedy));
    }
}

/// A NUL or a byte that isn't UTF-8 could be part of a name that would then be missed.
fn parse(text: &str) -> Result<Vec<shell::Command>, Malformed> {
    let is_garbled = |line: &str| {
        !line.trim_start().starts_with('#') && line.contains(['\0', char::REPLACEMENT_CHARACTER])
    };
    match text.lines().position(is_garbled) {
        Some(index) => Err(Malformed(index + 1)),
        None => shell::parse(text),
    }
}

fn is_shell_script(text: &str) -> bool {
    let first = text.lines().next().unwrap_or_default();
    let names_shell = first.split_whitespace().any(|word| word.ends_with("sh"));
    if first.starts_with("#!") { names_shell } else { !text.contains('\0') }
}

/// The command in a line such as `entry: scripts/check` or `run = "./lint"`.
fn command_in_settings(line: &str) -> Option<&str> {
    let (key, value) = line.trim_start_matches([' ', '\t', '-']).split_once([':', '='])?;
    let value = value.trim();
    let unquoted = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    let command = unquoted('"').or_else(|| unquoted('\'')).unwrap_or(value);
    COMMAND_KEYS.contains(&key.trim()).then_some(command)
}

/// For a script that can't be followed: each word that names a file with one of these mode bits.
fn guess(text: &str, top: &Path, bits: u32) -> Vec<(PathBuf, Use)> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"./_-+@".contains(c));
    let words: BTreeSet<&str> = words.map(|word| word.trim_start_matches('/')).collect();
    let is_file = |path: &PathBuf| {
        path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.mode() & bits != 0)
    };
    let paths = words.into_iter().filter(|word| word.contains(['.', '/'])).take(MAX_GUESSES);
    paths.map(|word| top.join(word)).filter(is_file).map(|path| (path, Use::Run)).collect()
}
