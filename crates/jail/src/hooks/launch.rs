//! A hook's jail: an ordinary run under the user's policy, with git's variables and the hook's files.

use super::hook::{Hook, assignment, is_free_of_links};
use super::pre_commit;
use crate::arguments::{Launch, ModeChoice, Options};
use crate::shims::targets;
use jail_policy::Environment;
use jail_resolve::{HookConfig, HostPaths};
use jail_spec::secrets::holds_secret;
use std::env;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// What git sets for its hooks or takes the repository from, and the hook managers' switches.
const PASSED: [&str; 32] = [
    "GIT_DIR",
    "GIT_COMMON_DIR",
    "GIT_WORK_TREE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_PREFIX",
    "GIT_EXEC_PATH",
    "GIT_EDITOR",
    "GIT_AUTHOR_*",
    "GIT_COMMITTER_*",
    "GIT_REFLOG_ACTION",
    "GITHEAD_*",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_QUARANTINE_PATH",
    "GIT_SHALLOW_FILE",
    "GIT_NAMESPACE",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OPTIONAL_LOCKS",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_PUSH_*",
    "GIT_SENDEMAIL_FILE_*",
    "GIT_LFS_SKIP_*",
    "HUSKY",
    "SKIP",
    "PRE_COMMIT_ALLOW_NO_CONFIG",
    "LEFTHOOK",
    "LEFTHOOK_EXCLUDE",
    "LEFTHOOK_VERBOSE",
];
/// These carry `git -c`, which is also a way to give git a password.
const SETTINGS: &str = "GIT_CONFIG_PARAMETERS";
const SECRET_KEYS: [&str; 3] = ["extraheader", "credential.", "pass"];

pub fn of(
    hook: &Hook<'_>,
    host: &HostPaths,
    config: &HookConfig,
    mode: ModeChoice,
    upload_follows: bool,
) -> Launch {
    // The policy sets HUSKY=0 for the sake of installs, and husky 8 would skip the hook for it.
    let mut command = Vec::from(["/usr/bin/env", "-u", "HUSKY"].map(OsString::from));
    command.push(assignment("JAIL_HOOK", hook.name));
    for (name, value) in env::vars_os().filter(|(name, value)| is_passed(name, value)) {
        command.push(assignment(name, value));
    }
    if upload_follows {
        command.push(assignment("GIT_LFS_SKIP_PUSH", "1"));
    }
    let mut read = own_files(hook);
    let needs = pre_commit::needs(host, config, hook);
    read.extend(needs.read);
    command.extend(needs.prefix);
    command.extend(hook.command());

    read.retain(|path| !path.starts_with(&host.project) && !path.starts_with(&config.common_dir));
    let options = Options { read, mode, ..Options::default() };
    Launch { options, command, is_hook: true, ..Launch::default() }
}

fn is_passed(name: &OsStr, value: &OsStr) -> bool {
    let (name, value) = (name.to_string_lossy(), value.to_string_lossy());
    if name != SETTINGS {
        return PASSED.iter().any(|pattern| Environment::name_matches(pattern, &name));
    }
    let mut words = value.split(|letter: char| letter.is_whitespace() || "\"'=".contains(letter));
    !words.any(|word| {
        holds_secret("", word) || SECRET_KEYS.iter().any(|key| word.to_lowercase().contains(key))
    })
}

/// What the user's own config and git command name, which may lie outside the project.
fn own_files(hook: &Hook<'_>) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    // A relative hooks folder is the project's, and a checkout could put any link there.
    if let Some(file) = hook.file.as_ref().filter(|file| file.is_absolute()) {
        let script = targets::husky_script(file).unwrap_or(file.clone());
        paths.extend(script.parent().map(Path::to_owned));
        if file.is_symlink() {
            paths.extend(file.canonicalize());
        }
    }
    let mut named = Vec::from_iter(env::var_os("GIT_INDEX_FILE"));
    if hook.name == "sendemail-validate" {
        named.extend(hook.arguments.iter().cloned());
    }
    paths.extend(named.into_iter().map(PathBuf::from).filter(|path| is_free_of_links(path)));
    paths
}
