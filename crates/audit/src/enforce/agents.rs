//! The agents, and what each one's managed settings need in order to refuse work outside a jail.

use jail_spec::text::shell_word;
use serde_json::{Value, json};
use std::path::Path;

/// How every hook ends. Agents block on status 2 only, so a missing binary must give that too.
const HOOK_END: &str = " verify || exit 2";
pub const CLAUDE_SETTINGS: &str = "/etc/claude-code/managed-settings.json";
pub const CLAUDE_HELPER: &str = "/etc/jail/claude-policy-helper";
pub const GEMINI_SETTINGS: &str = "/etc/gemini-cli/settings.json";
pub const OPENCODE_SETTINGS: &str = "/etc/opencode/opencode.json";
pub const OPENCODE_PLUGIN: &str = "/etc/jail/opencode-plugin.js";
/// opencode replaces this key with the file's text. That is `enabled_providers` outside a jail,
/// and the text of a mask inside, which it ignores as an unknown key.
pub const OPENCODE_KEY: &str = "{file:/etc/jail/opencode-key}";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
    Opencode,
    Cursor,
    Copilot,
    Aider,
}

impl Agent {
    pub const ALL: [Agent; 7] = [
        Agent::Claude,
        Agent::Codex,
        Agent::Gemini,
        Agent::Opencode,
        Agent::Cursor,
        Agent::Copilot,
        Agent::Aider,
    ];

    pub fn command(self) -> &'static str {
        match self {
            Agent::Claude => "claude",
            Agent::Codex => "codex",
            Agent::Gemini => "gemini",
            Agent::Opencode => "opencode",
            Agent::Cursor => "cursor-agent",
            Agent::Copilot => "copilot",
            Agent::Aider => "aider",
        }
    }
}

/// One change to a settings file, at a path of keys.
pub enum Edit {
    /// One more item in a list.
    Append(&'static [&'static str], Value),
    /// A switch that the hooks depend on.
    Set(&'static [&'static str], Value),
    /// A key that the file must have, with any value. Others' entries may come to need it too.
    Fill(&'static [&'static str], Value),
    /// A value that gives way to the administrator's own. It is always taken back, because it may
    /// name a file that goes with it.
    Offer(&'static [&'static str], Value),
}

/// An agent's machine-wide settings file, which the administrator may be using too.
pub struct ManagedSettings {
    pub agent: Agent,
    pub path: &'static str,
    pub edits: Vec<Edit>,
}

/// Whether a list item is one that `enforce` put there, for whichever binary.
pub fn is_ours(item: &Value) -> bool {
    match item {
        Value::String(text) => text.ends_with(HOOK_END) || text.ends_with(OPENCODE_PLUGIN),
        Value::Array(items) => !items.is_empty() && items.iter().all(is_ours),
        Value::Object(map) => {
            ["hooks", "command", "bash"].iter().any(|key| map.get(*key).is_some_and(is_ours))
        }
        _ => false,
    }
}

pub fn managed_settings(binary: &Path) -> Vec<ManagedSettings> {
    use Edit::{Append, Fill, Offer, Set};
    let command = format!("{}{HOOK_END}", shell_word(binary));
    // With no matcher, a hook applies to every tool.
    let group = || json!({ "hooks": [{ "type": "command", "command": command }] });
    let file = |agent, path, edits| ManagedSettings { agent, path, edits };
    vec![
        file(
            Agent::Claude,
            CLAUDE_SETTINGS,
            vec![
                Append(&["hooks", "UserPromptSubmit"], group()),
                Append(&["hooks", "PreToolUse"], group()),
                Set(&["disableAllHooks"], json!(false)),
                // Claude Code hands each hook's command to this program, which need not run it.
                Offer(&["env", "CLAUDE_CODE_SHELL_PREFIX"], json!("")),
                // A blocked prompt exits 0, whereas a helper that fails stops the start.
                Offer(&["policyHelper"], json!({ "path": CLAUDE_HELPER })),
            ],
        ),
        file(
            Agent::Codex,
            "/etc/codex/requirements.toml",
            vec![
                Set(&["features", "hooks"], json!(true)),
                Append(&["hooks", "UserPromptSubmit"], group()),
                Append(&["hooks", "PreToolUse"], group()),
            ],
        ),
        file(
            Agent::Gemini,
            GEMINI_SETTINGS,
            vec![
                Append(&["hooks", "BeforeAgent"], group()),
                Append(&["hooks", "BeforeTool"], group()),
                Set(&["hooksConfig", "enabled"], json!(true)),
            ],
        ),
        file(
            Agent::Opencode,
            OPENCODE_SETTINGS,
            vec![
                // opencode tries to write this key into any file that lacks it.
                Fill(&["$schema"], json!("https://opencode.ai/config.json")),
                Append(&["plugin"], json!(format!("file://{OPENCODE_PLUGIN}"))),
                // `--pure` leaves the plugin out, so outside a jail there is no model either.
                Offer(&[OPENCODE_KEY], json!([])),
            ],
        ),
        file(
            Agent::Cursor,
            "/etc/cursor/hooks.json",
            vec![
                Fill(&["version"], json!(1)),
                Append(&["hooks", "preToolUse"], json!({ "command": command })),
                Append(&["hooks", "beforeShellExecution"], json!({ "command": command })),
            ],
        ),
        file(
            Agent::Copilot,
            "/etc/github-copilot/policy.d/jail.json",
            vec![
                Fill(&["version"], json!(1)),
                Append(&["hooks", "preToolUse"], json!({ "type": "command", "bash": command })),
            ],
        ),
    ]
}
