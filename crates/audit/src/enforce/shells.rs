//! How an agent's name comes to mean its shim, in each shell.

use super::agents::Agent;
use crate::inspect;
use jail_sys::search_path;
use std::path::{Path, PathBuf};

pub const SHIMS: &str = "/etc/jail/bin";
pub const PROFILE: &str = "/etc/profile.d/zz-jail.sh";

/// Debian's zsh never reads /etc/profile, and bash reads it only for a login. Those of these files
/// that exist get `RC_LINE`. None is made, because dpkg would then stop to ask about it.
pub const RC_FILES: [&str; 5] =
    ["/etc/bash.bashrc", "/etc/bashrc", "/etc/bash/bashrc", "/etc/zsh/zshenv", "/etc/zshenv"];
/// It brings both of its line breaks, so that taking it out restores any file exactly.
pub const RC_LINE: &str = "\n[ ! -r /etc/profile.d/zz-jail.sh ] || . /etc/profile.d/zz-jail.sh \
                           # Written by `jail enforce`.\n";

const USER_RC_FILES: [&str; 6] =
    [".profile", ".bash_profile", ".bashrc", ".bash_aliases", ".zshrc", ".config/fish/config.fish"];

/// The agents that this process's `PATH` finds before their shims.
pub fn ahead_of_shims() -> Vec<PathBuf> {
    let folders = search_path::absolute_folders();
    let first = |agent: Agent| search_path::programs(agent.command().as_ref(), &folders).next();
    Agent::ALL.into_iter().filter_map(first).filter(|program| !is_shim(program)).collect()
}

/// The user's rc files in which an alias gives an agent's name to a path, as some installers do.
pub fn aliasing_rc_files(home: &Path) -> Vec<PathBuf> {
    let has_alias = |path: &PathBuf| {
        inspect::read_start(path).is_ok_and(|text| text.lines().any(is_alias_past_shim))
    };
    USER_RC_FILES.iter().map(|name| home.join(name)).filter(has_alias).collect()
}

fn is_alias_past_shim(line: &str) -> bool {
    let mut words = line.split([' ', '\t', '=', '"', '\'']).filter(|word| !word.is_empty());
    let (Some("alias"), Some(name), Some(program)) = (words.next(), words.next(), words.next())
    else {
        return false;
    };
    let starts_a_jail = program.ends_with("/jail") || program.starts_with(SHIMS);
    Agent::ALL.map(Agent::command).contains(&name) && program.contains('/') && !starts_a_jail
}

pub fn is_shim(program: &Path) -> bool {
    let shims = Path::new(SHIMS).canonicalize();
    shims.is_ok_and(|shims| program.canonicalize().is_ok_and(|path| path.starts_with(shims)))
}
