//! What each agent needs in order to refuse work outside a jail.

use jail_spec::text::shell_word;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

pub const SHIMS: &str = "/etc/jail/bin";
pub const PROGRAM_MODE: u32 = 0o755;
pub const DATA_MODE: u32 = 0o644;

/// How every hook ends. Agents block on status 2 only, so a missing binary must give that too.
const HOOK_END: &str = " verify || exit 2";
const PLUGIN: &str = "/etc/jail/opencode-plugin.js";

const COMMANDS_WITH_HOOKS: [&str; 6] =
    ["claude", "codex", "gemini", "opencode", "cursor-agent", "copilot"];
pub const COMMANDS_WITHOUT_HOOKS: [&str; 1] = ["aider"];

/// One change to a settings file, at a path of keys.
pub enum Edit {
    /// One more item in a list.
    Append(&'static [&'static str], Value),
    /// A switch that the hooks depend on.
    Set(&'static [&'static str], Value),
    /// A key that the file must have, with any value. Others' entries may come to need it too.
    Fill(&'static [&'static str], Value),
}

/// An agent's machine-wide settings file, which the administrator may be using too.
pub struct ManagedSettings {
    pub path: &'static str,
    pub edits: Vec<Edit>,
}

/// Whether a list item is one that `enforce` put there, for whichever binary.
pub fn is_ours(item: &Value) -> bool {
    match item {
        Value::String(text) => text.ends_with(HOOK_END) || text.ends_with(PLUGIN),
        Value::Array(items) => !items.is_empty() && items.iter().all(is_ours),
        Value::Object(map) => {
            ["hooks", "command", "bash"].iter().any(|key| map.get(*key).is_some_and(is_ours))
        }
        _ => false,
    }
}

pub fn managed_settings(binary: &Path) -> Vec<ManagedSettings> {
    use Edit::{Append, Fill, Set};
    let command = format!("{}{HOOK_END}", shell_word(binary));
    // With no matcher, a hook applies to every tool.
    let group = || json!({ "hooks": [{ "type": "command", "command": command }] });
    let file = |path, edits| ManagedSettings { path, edits };
    vec![
        file(
            "/etc/claude-code/managed-settings.json",
            vec![
                Append(&["hooks", "UserPromptSubmit"], group()),
                Append(&["hooks", "PreToolUse"], group()),
                Set(&["disableAllHooks"], json!(false)),
            ],
        ),
        file(
            "/etc/codex/requirements.toml",
            vec![
                Set(&["features", "hooks"], json!(true)),
                Append(&["hooks", "UserPromptSubmit"], group()),
                Append(&["hooks", "PreToolUse"], group()),
            ],
        ),
        file(
            "/etc/gemini-cli/settings.json",
            vec![
                Append(&["hooks", "BeforeAgent"], group()),
                Append(&["hooks", "BeforeTool"], group()),
                Set(&["hooksConfig", "enabled"], json!(true)),
            ],
        ),
        file(
            "/etc/opencode/opencode.json",
            vec![
                // opencode tries to write this key into any file that lacks it.
                Fill(&["$schema"], json!("https://opencode.ai/config.json")),
                Append(&["plugin"], json!(format!("file://{PLUGIN}"))),
            ],
        ),
        file(
            "/etc/cursor/hooks.json",
            vec![
                Fill(&["version"], json!(1)),
                Append(&["hooks", "preToolUse"], json!({ "command": command })),
                Append(&["hooks", "beforeShellExecution"], json!({ "command": command })),
            ],
        ),
        file(
            "/etc/github-copilot/policy.d/jail.json",
            vec![
                Fill(&["version"], json!(1)),
                Append(&["hooks", "preToolUse"], json!({ "type": "command", "bash": command })),
            ],
        ),
    ]
}

/// What a file does for the enforcement.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It makes an agent refuse work outside a jail.
    Hook,
    /// It makes the agent's command start a jail.
    Shim,
}

/// A file that is wholly ours.
pub struct GeneratedFile {
    pub path: PathBuf,
    pub text: String,
    pub mode: u32,
    pub role: Role,
}

pub fn generated_files(binary: &Path) -> Vec<GeneratedFile> {
    let file = |path: &str, text, mode, role| GeneratedFile { path: path.into(), text, mode, role };
    let mut files = Vec::new();
    for name in COMMANDS_WITH_HOOKS.iter().chain(&COMMANDS_WITHOUT_HOOKS) {
        files.push(file(&format!("{SHIMS}/{name}"), shim(binary, name), PROGRAM_MODE, Role::Shim));
    }
    files.push(file("/etc/profile.d/zz-jail.sh", posix_profile(), DATA_MODE, Role::Shim));
    files.push(file("/etc/fish/conf.d/jail.fish", fish_profile(), DATA_MODE, Role::Shim));
    files.push(file(PLUGIN, plugin(binary), DATA_MODE, Role::Hook));
    files
}

/// opencode has no command hooks, so a plugin asks for it.
fn plugin(binary: &Path) -> String {
    include_str!("opencode-plugin.js")
        .replace("JAIL_BINARY", &json!(binary.to_string_lossy()).to_string())
}

fn shim(binary: &Path, command: &str) -> String {
    include_str!("shim.sh")
        .replace("AGENT_NAME", command)
        .replace("JAIL_BINARY", &shell_word(binary))
}

fn posix_profile() -> String {
    format!(
        "# Written by `jail enforce`. Puts the agents' shims first on PATH.\n\
         case \"$PATH\" in {SHIMS}:*) ;; *) export PATH=\"{SHIMS}:$PATH\" ;; esac\n"
    )
}

fn fish_profile() -> String {
    format!(
        "# Written by `jail enforce`. Puts the agents' shims first on PATH.\n\
         test \"$PATH[1]\" = {SHIMS}; or set -gx PATH {SHIMS} $PATH\n"
    )
}

pub const CEILING: &str = "\
# Written by `jail enforce`, because no other managed file bounds the risks. An accepted risk opens
# one half of the jail. To allow some, set `ceiling.risks` in a file of your own and install again.
version = 1

[ceiling]
risks = []
";
