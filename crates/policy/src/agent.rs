//! What an agent's profile says about its files. Every path starts at the home folder, and a key
//! is written `outer.inner`, where `*` stands for any name and `{project}` for the project's path.

use serde::Deserialize;
use std::collections::BTreeMap;

/// The `[builtin.agent]` table.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agent {
    /// Runs of the user's arguments that would switch the agent's sandbox on, and what replaces each.
    pub replace_arguments: Vec<(Vec<String>, Vec<String>)>,
    /// How the targets of refusals start that the agent provokes by itself and does well without.
    /// They are logged, and left out of the exit summary.
    pub needless: Vec<String>,
    /// The same for a host that the user's commands may want too. Only its first refusal is left out.
    pub needless_once: Vec<String>,
    /// For a variable, the folders and files that it moves on the host, and their places beneath it.
    pub moved_by: BTreeMap<String, BTreeMap<String, String>>,
    /// Files and folders that are copied into the private home. `{project}` is the project's path,
    /// with a hyphen for all but letters and digits.
    pub copy: Vec<String>,
    /// Files of instructions that get `jail`'s briefing: each that exists, and the last in any case.
    pub briefing: Vec<String>,
    /// The arguments that make the agent carry on with its last conversation.
    pub resume: Vec<String>,
    pub settings: Vec<Settings>,
    pub restrictions: Vec<Restrictions>,
    pub approvals: Option<Approvals>,
    /// Programs that the agent would download, from a host that isn't allowed, if they were missing.
    pub wants: Vec<String>,
    pub login: Option<Login>,
}

/// A JSON or TOML file that is merged into the private home's, key by key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub file: String,
    /// The keys that are imported: all when absent, and none when empty.
    pub only: Option<Vec<String>>,
    /// Keys that are left out, beside those that hold a secret.
    pub drop: Vec<String>,
    pub preset: Vec<Preset>,
}

/// Values of `jail`'s own. In a string, `{key}` is the placeholder that `when` names, and
/// `{key_end}` is its last 20 characters.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Preset {
    /// How the agent authenticates in this run: `login`, or a credential's variable.
    pub when: Option<String>,
    /// Set at every launch. Other presets give way to the user and to the agent.
    pub force: bool,
    /// A key of the user's settings. If they have it, the preset is left out.
    pub unless: Option<String>,
    pub values: serde_json::Map<String, serde_json::Value>,
}

/// What the agent's own sandbox forbids, and so the jail does too. Each list holds keys.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Restrictions {
    /// The user's settings.
    pub file: String,
    /// More settings, at the project's top.
    pub project_files: Vec<String>,
    pub hide: Vec<String>,
    pub protect: Vec<String>,
    pub deny: Vec<String>,
}

/// The protected file of the project in which the agent saves "don't ask again".
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Approvals {
    pub file: String,
    /// The lists that are kept.
    pub keys: Vec<String>,
    /// The settings in the private home that get them.
    pub into: String,
}

/// A subscription login, which is made inside and then shared by all projects.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Login {
    /// A JSON file.
    pub file: String,
    /// The key without which the file holds no login.
    pub token: String,
    /// The other keys that may cross to another project.
    pub fields: Vec<String>,
    /// Keys that go with a login, and whose values no run may choose.
    pub fixed: BTreeMap<String, String>,
    /// Allowed hosts that only a login needs. They close while the agent runs on a key.
    pub hosts: Vec<String>,
    /// The token goes to the same host as a key would, so a key rules the login out.
    pub shares_host: bool,
    /// Where the user's browser delivers the result.
    pub callback_port: Option<u16>,
}
