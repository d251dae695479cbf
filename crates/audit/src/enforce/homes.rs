//! What the users' home folders say about their agents.

use super::agents::Agent;
use super::shells;
use crate::account::Account;
use crate::inspect;
use jail_sys::search_path;
use std::path::PathBuf;

/// Where installers put an agent. A user's shell has these on its `PATH`, but root's doesn't.
const PROGRAM_FOLDERS: [&str; 8] = [
    "bin",
    ".local/bin",
    ".local/share/pnpm",
    ".npm-global/bin",
    ".bun/bin",
    ".volta/bin",
    ".claude/local",
    ".opencode/bin",
];
const NVM_VERSIONS: &str = ".nvm/versions/node";

/// This user's home and, for root, those of the others too.
pub fn all() -> Vec<PathBuf> {
    let account = Account::current();
    let mut homes = vec![account.dirs().home];
    if account.uid == 0 {
        let users = inspect::read_start("/etc/passwd").unwrap_or_default();
        homes.extend(users.lines().filter_map(|row| row.split(':').nth(5)).map(PathBuf::from));
        // The users of a directory service aren't in that file.
        homes.extend(inspect::children("/home"));
    }
    inspect::unique(homes)
}

/// The agents that are on `PATH`, or where their installers put them.
pub fn installed_agents() -> Vec<Agent> {
    let mut folders = search_path::absolute_folders();
    folders.extend(std::env::split_paths(search_path::DEFAULT));
    for home in all() {
        folders.extend(PROGRAM_FOLDERS.map(|folder| home.join(folder)));
        folders.extend(inspect::children(home.join(NVM_VERSIONS)).iter().map(|it| it.join("bin")));
    }
    let is_installed = |agent: &Agent| {
        search_path::programs(agent.command().as_ref(), &folders).any(|it| !shells::is_shim(&it))
    };
    Agent::ALL.into_iter().filter(is_installed).collect()
}
