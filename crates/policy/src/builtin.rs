//! The policies that ship inside the binary.

use crate::agent::{Agent, Login};
use crate::text::printable;
use crate::{Dirs, Error, Layer, Origin, Pattern, Tier};
use jail_spec::write_rules::Group;
use jail_spec::{GitHubAccess, Registry};
use serde::Deserialize;

/// The `[builtin]` table, which only `policies/` may use. `policies/base.toml` explains its lists.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Builtin {
    pub description: String,
    pub system: Vec<String>,
    pub system_secrets: Vec<String>,
    pub toolchains: Vec<String>,
    pub inherited_settings: Vec<String>,
    pub toolchain_variables: Vec<String>,
    pub secret_files: Vec<Pattern>,
    pub secret_samples: Vec<Pattern>,
    pub dependency_folders: Vec<String>,
    pub protect: Vec<Group>,
    pub protect_home: Vec<Group>,
    pub watch: Vec<Group>,
    pub host_runs: Vec<String>,
    pub credential_stores: Vec<String>,
    pub daemon_sockets: Vec<String>,
    pub upload_hosts: Vec<String>,
    pub git: Git,

    /// Hosts without which the agent can't work: a refusal of one is reported at once.
    pub api_hosts: Vec<String>,
    /// Arguments put before the user's own, to switch the agent's sandbox off.
    pub arguments: Vec<String>,
    pub agent: Option<Agent>,
    /// The package manager whose registry hosts this profile discovers.
    pub registry: Option<Registry>,
    pub github: Option<GitHubAccess>,
}

/// Git config keys, as `section.key` or `section.*.key` in lower case.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Git {
    pub inert_keys: Vec<String>,
    pub imported_keys: Vec<String>,
}

pub struct Profile {
    pub name: &'static str,
    /// Command names that select the profile.
    pub commands: &'static [&'static str],
    pub is_agent: bool,
    text: &'static str,
}

impl Profile {
    pub fn login(&self, dirs: &Dirs) -> Result<Option<Login>, Error> {
        let builtins = profile(self.name, dirs)?.policy.builtins;
        Ok(builtins.into_iter().find_map(|rule| rule.value.agent?.login))
    }
}

macro_rules! profile {
    ($folder:literal, $name:literal, $commands:expr) => {
        Profile {
            name: $name,
            commands: &$commands,
            is_agent: matches!($folder.as_bytes(), b"agents"),
            text: include_str!(concat!("../../../policies/", $folder, "/", $name, ".toml")),
        }
    };
}

pub const PROFILES: &[Profile] = &[
    profile!("agents", "claude", ["claude"]),
    profile!("agents", "codex", ["codex"]),
    profile!("agents", "gemini", ["gemini"]),
    profile!("agents", "opencode", ["opencode"]),
    profile!("agents", "cursor", ["cursor-agent"]),
    profile!("agents", "copilot", ["copilot"]),
    profile!("agents", "aider", ["aider"]),
    profile!("tools", "npm", ["npm", "npx", "pnpm", "yarn"]),
    profile!("tools", "pip", ["pip", "pip3", "uv"]),
    profile!("tools", "cargo", ["cargo"]),
    profile!("tools", "maven", ["mvn"]),
    profile!("tools", "go", []),
    profile!("tools", "github", []),
    profile!("tools", "github-push", []),
];

/// The profile that a command of this name gets by default.
pub fn profile_for_command(command: &str) -> Option<&'static Profile> {
    PROFILES.iter().find(|profile| profile.commands.contains(&command))
}

pub fn find(name: &str) -> Result<&'static Profile, String> {
    PROFILES.iter().find(|profile| profile.name == name).ok_or_else(|| {
        let known: Vec<&str> = PROFILES.iter().map(|profile| profile.name).collect();
        format!("there is no profile `{}`\nuse one of: {}", printable(name), known.join(", "))
    })
}

pub(crate) fn profile_name(name: &str) -> Result<String, String> {
    find(name).map(|profile| profile.name.to_owned())
}

pub(crate) fn profile(name: &str, dirs: &Dirs) -> Result<Layer, Error> {
    let origin = Origin::new(Tier::Profile, format!("profile {}", printable(name)));
    let profile = find(name).map_err(|message| origin.untyped(message))?;
    Layer::parse(profile.text.as_bytes(), origin, dirs)
}

pub(crate) fn base(dirs: &Dirs) -> Result<Layer, Error> {
    Layer::parse(
        include_bytes!("../../../policies/base.toml"),
        Origin::new(Tier::Base, "base policy"),
        dirs,
    )
}
