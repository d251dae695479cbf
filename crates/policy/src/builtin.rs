//! The policies that ship inside the binary.

use crate::agent::Agent;
use jail_spec::text::printable;
use jail_spec::write_rules::{Allowlist, Group, Pattern, Vetted};
use jail_spec::{Explain, GitHubAccess, Registry};
use serde::Deserialize;
use std::collections::BTreeMap;

/// The `[builtin]` table, which only `policies/` may use. `policies/base.toml` explains its lists.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Builtin {
    /// The profile that this table stands in. The base policy's has none.
    #[serde(skip)]
    pub profile: Option<&'static str>,
    pub description: String,
    pub system: Vec<String>,
    pub system_secrets: Vec<String>,
    pub toolchains: Vec<String>,
    pub inherited_settings: Vec<String>,
    pub toolchain_variables: Vec<String>,
    pub copied: Vec<String>,
    pub shared_caches: Vec<String>,
    pub install_targets: Vec<InstallTarget>,
    pub harmless_variables: Vec<String>,
    pub home_places: Vec<String>,
    pub probes: Vec<Pattern>,
    pub secret_files: Vec<Pattern>,
    pub secret_settings: Vec<Pattern>,
    pub system_settings: Vec<String>,
    pub secret_samples: Vec<Pattern>,
    pub dependency_folders: Vec<String>,
    pub protect: Vec<Group>,
    pub protect_home: Vec<Group>,
    pub watch: Vec<Group>,
    pub vet: Vec<Vetted>,
    pub allowlist: Vec<Allowlist>,
    pub lifted_without_risk: Vec<Pattern>,
    pub host_runs: Vec<String>,
    pub host_run_variables: Vec<String>,
    pub credential_stores: Vec<String>,
    pub daemon_sockets: Vec<String>,
    pub upload_hosts: Vec<String>,
    pub git: GitKeys,

    /// Hosts without which the agent can't work: a refusal of one is reported at once.
    pub api_hosts: Vec<String>,
    /// Arguments put before the user's own, to switch the agent's sandbox off.
    pub arguments: Vec<String>,
    pub agent: Option<Agent>,
    /// The package manager whose registry hosts this profile discovers.
    pub registry: Option<Registry>,
    pub github: Option<GitHubAccess>,
    /// For each variable that can name a gateway, the credentials that then go there too.
    pub gateways: BTreeMap<String, Vec<String>>,
    pub broker: Option<Broker>,
}

/// What a profile does that depends on the user's settings, and so is code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Broker {
    GitPush,
    Sign,
    Bedrock,
    Vertex,
}

/// A variable that sends a tool's own installs elsewhere, since their usual place is read-only.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InstallTarget {
    pub variable: String,
    pub usual: Vec<String>,
    /// Beneath the private home's folder for installs.
    pub beneath: String,
}

/// Git config keys, as `section.key` or `section.*.key` in lower case.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct GitKeys {
    pub inert_keys: Vec<String>,
    pub inert_values: BTreeMap<String, Vec<String>>,
    pub imported_keys: Vec<String>,
}

pub struct Profile {
    pub name: &'static str,
    /// Command names that select the profile.
    pub commands: &'static [&'static str],
    pub is_agent: bool,
    pub(crate) text: &'static str,
}

macro_rules! profile {
    ($folder:literal, $name:literal, $commands:expr) => {
        Profile {
            name: $name,
            commands: &$commands,
            is_agent: matches!($folder.as_bytes(), b"agents"),
            text: include_str!(concat!("../policies/", $folder, "/", $name, ".toml")),
        }
    };
}

pub(crate) const BASE: &str = include_str!("../policies/base.toml");

pub const PROFILES: &[Profile] = &[
    profile!("agents", "claude", ["claude"]),
    profile!("agents", "codex", ["codex"]),
    profile!("agents", "gemini", ["gemini"]),
    profile!("agents", "opencode", ["opencode"]),
    profile!("agents", "cursor", ["cursor-agent"]),
    profile!("agents", "copilot", ["copilot"]),
    profile!("agents", "aider", ["aider"]),
    profile!("tools", "npm", ["npm", "npx", "pnpm", "pnpx", "yarn", "bun", "bunx", "corepack"]),
    profile!("tools", "pip", ["pip", "pip3", "uv", "uvx", "poetry"]),
    profile!("tools", "cargo", ["cargo"]),
    profile!("tools", "maven", ["mvn", "mvnw", "gradle", "gradlew"]),
    profile!("tools", "go", []),
    profile!("tools", "github", []),
    profile!("tools", "github-push", []),
    profile!("tools", "git-push", []),
    profile!("tools", "sign", []),
    profile!("tools", "bedrock", []),
    profile!("tools", "vertex", []),
];

/// The profile that a command of this name gets by default.
pub fn profile_for_command(command: &str) -> Option<&'static Profile> {
    PROFILES.iter().find(|profile| profile.commands.contains(&command))
}

pub fn find(name: &str) -> Result<&'static Profile, UnknownProfile> {
    let profile = PROFILES.iter().find(|profile| profile.name == name);
    profile.ok_or_else(|| UnknownProfile(name.into()))
}

#[derive(Debug, thiserror::Error)]
#[error("there is no profile `{}`", printable(.0))]
pub struct UnknownProfile(String);

impl Explain for UnknownProfile {
    fn remedy(&self) -> Option<String> {
        let known: Vec<&str> = PROFILES.iter().map(|profile| profile.name).collect();
        Some(format!("use one of: {}", known.join(", ")))
    }
}
