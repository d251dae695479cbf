//! The files that are wholly ours.

use super::agents::{Agent, CLAUDE_HELPER, OPENCODE_PLUGIN};
use super::blockers::{self, Blocker};
use super::shells::{PROFILE, SHIMS};
use super::store::{DATA_MODE, PROGRAM_MODE};
use jail_spec::text::shell_word;
use serde_json::json;
use std::path::{Path, PathBuf};

pub const CEILING: &str = "\
# Written by `jail enforce`, because no other managed file bounds the risks. An accepted risk opens
# one half of the jail. To allow some, set `ceiling.risks` in a file of your own and install again.
version = 1

[ceiling]
risks = []
";

/// What a file does for the enforcement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It makes this agent refuse work outside a jail.
    Agent(Agent),
    /// Every agent's refusal depends on it.
    AllAgents,
    /// It makes the agents' commands start a jail.
    Shim,
    /// It is a part of jail's own managed policy.
    Policy,
}

pub struct GeneratedFile {
    pub path: PathBuf,
    pub text: String,
    pub mode: u32,
    pub role: Role,
}

pub fn files(binary: &Path, blockers: &[Blocker]) -> Vec<GeneratedFile> {
    let file = |path: &str, text, mode, role| GeneratedFile { path: path.into(), text, mode, role };
    let word = shell_word(binary);
    let mut files = Vec::new();
    for name in Agent::ALL.map(Agent::command) {
        let shim =
            include_str!("shim.sh").replace("AGENT_NAME", name).replace("JAIL_BINARY", &word);
        files.push(file(&format!("{SHIMS}/{name}"), shim, PROGRAM_MODE, Role::Shim));
    }
    let names = Agent::ALL.map(Agent::command).join(" ");
    let profile = include_str!("profile.sh").replace("AGENT_NAMES", &names);
    let fish = include_str!("profile.fish");
    for (path, text) in [(PROFILE, profile.as_str()), ("/etc/fish/conf.d/jail.fish", fish)] {
        files.push(file(path, text.replace("SHIM_FOLDER", SHIMS), DATA_MODE, Role::Shim));
    }
    let helper = include_str!("claude-policy-helper.sh").replace("JAIL_BINARY", &word);
    files.push(file(CLAUDE_HELPER, helper, PROGRAM_MODE, Role::Agent(Agent::Claude)));
    // opencode has no command hooks, so a plugin asks for it.
    let plugin = include_str!("opencode-plugin.js")
        .replace("JAIL_BINARY", &json!(binary.to_string_lossy()).to_string());
    files.push(file(OPENCODE_PLUGIN, plugin, DATA_MODE, Role::Agent(Agent::Opencode)));
    files.push(file(blockers::POLICY, blockers::policy(blockers), DATA_MODE, Role::AllAgents));
    files
}
