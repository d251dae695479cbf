//! The other settings that an agent reads beside our entries, and that can undo them.

use super::agents::{self, Agent, Edit, ManagedSettings, OPENCODE_KEY};
use super::blockers::{Blocker, GEMINI_OWN_POLICIES, GEMINI_TOP_PRIORITY};
use super::document::{self, Format};
use super::fault::{self, Fault, OTHERS_READ, OTHERS_READ_AND_RUN};
use super::homes;
use crate::error::ContentError;
use crate::inspect;
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};

/// This key names a helper for each platform.
pub const HELPERS: &str = "policyHelpers";
const PROVIDERS: &str = "enabled_providers";

/// Each further file and folder that this agent takes managed settings from, with its fault.
pub fn other_sources(ours: &ManagedSettings) -> Vec<(PathBuf, Option<Fault>)> {
    let (files, drop_ins): (&[&str], _) = match ours.agent {
        Agent::Claude => (&[], Some(("/etc/claude-code/managed-settings.d", "json"))),
        Agent::Codex => (&["/etc/codex/config.toml", "/etc/codex/managed_config.toml"], None),
        Agent::Gemini => {
            (&["/etc/gemini-cli/system-defaults.json"], Some(("/etc/gemini-cli/policies", "toml")))
        }
        Agent::Opencode => (&["/etc/opencode/opencode.jsonc"], None),
        Agent::Copilot => (&[], Some(("/etc/github-copilot/policy.d", "json"))),
        Agent::Cursor | Agent::Aider => (&[], None),
    };
    let mut paths: Vec<PathBuf> = files.iter().map(PathBuf::from).collect();
    let mut sources = Vec::new();
    if let Some((folder, ending)) = drop_ins
        && Path::new(folder).exists()
    {
        sources.push((folder.into(), fault::of_access(folder.as_ref(), OTHERS_READ_AND_RUN)));
        let is_drop_in = |path: &PathBuf| path.extension().is_some_and(|it| it == ending);
        paths.extend(inspect::children(folder).into_iter().filter(is_drop_in));
    }
    for path in paths {
        if path.symlink_metadata().is_ok() && path != Path::new(ours.path) {
            let fault = fault::of_file(&path, OTHERS_READ, |text| in_other_file(ours, &path, text));
            sources.push((path, fault));
        }
    }
    sources
}

/// What is wrong with the text of the file that holds our entries.
pub fn in_our_file(ours: &ManagedSettings, blockers: &[Blocker], text: &str) -> Option<Fault> {
    let root = match parse(ours.agent, ours.path.as_ref(), text) {
        Ok(root) => root,
        Err(problem) => return Some(Fault::Invalid(problem)),
    };
    if !ours.edits.iter().all(|edit| document::holds(&root, edit)) {
        return Some(Fault::Changed);
    }
    match ours.agent {
        Agent::Gemini if blockers.contains(&Blocker::Gemini) => {
            if root.get(GEMINI_OWN_POLICIES).is_some() {
                return Some(Fault::Contradicts(GEMINI_OWN_POLICIES.into()));
            }
            disabled_hook(&root)
        }
        Agent::Gemini => disabled_hook(&root),
        Agent::Opencode => {
            // Both keys are the same one to opencode, and the later one counts.
            let is_overridden = text.rfind(&format!("\"{PROVIDERS}\"")) > text.rfind(OPENCODE_KEY);
            let is_empty = root[OPENCODE_KEY].as_array().is_some_and(Vec::is_empty);
            (is_overridden || !is_empty).then(|| Fault::Contradicts(PROVIDERS.into()))
        }
        _ => None,
    }
}

fn in_other_file(ours: &ManagedSettings, path: &Path, text: &str) -> Option<Fault> {
    let root = match parse(ours.agent, path, text) {
        Ok(root) => root,
        Err(problem) => return Some(Fault::Invalid(problem)),
    };
    match ours.agent {
        Agent::Claude if root.get(HELPERS).is_some() => Some(Fault::Contradicts(HELPERS.into())),
        Agent::Claude => overridden(ours, &root),
        Agent::Gemini => disabled_hook(&root).or_else(|| rule_at_the_top(&root)),
        Agent::Opencode => root.get(PROVIDERS).map(|_| Fault::Contradicts(PROVIDERS.into())),
        _ => None,
    }
}

fn parse(agent: Agent, path: &Path, text: &str) -> Result<Value, ContentError> {
    let root = Format::of(path).parse(text)?;
    // Unlike our parser, Claude Code refuses comments and trailing commas.
    let body = text.trim_start_matches(document::BYTE_ORDER_MARK);
    if agent == Agent::Claude && !body.trim().is_empty() {
        return serde_json::from_str(body)
            .map_err(|error| ContentError::Json { line: error.line(), column: error.column() });
    }
    Ok(root)
}

/// The first of our keys that `later` replaces. Its lists only add to ours.
fn overridden(ours: &ManagedSettings, later: &Value) -> Option<Fault> {
    ours.edits.iter().find_map(|edit| {
        let (keys, is_kept) = match edit {
            Edit::Append(keys, _) => (keys, document::get(later, keys)?.is_array()),
            Edit::Set(keys, value) | Edit::Offer(keys, value) => {
                (keys, document::get(later, keys)? == value)
            }
            Edit::Fill(..) => return None,
        };
        (!is_kept).then(|| Fault::Contradicts(keys.join(".")))
    })
}

fn disabled_hook(settings: &Value) -> Option<Fault> {
    let disabled = settings["hooksConfig"]["disabled"].as_array()?;
    disabled.iter().any(agents::is_ours).then(|| Fault::Contradicts("hooksConfig.disabled".into()))
}

/// A rule of Gemini CLI's that lets a tool run, and ties with the blocker's.
fn rule_at_the_top(policy: &Value) -> Option<Fault> {
    let ties = |rule: &Value| {
        rule["decision"] != "deny" && rule["priority"].as_u64() >= Some(GEMINI_TOP_PRIORITY)
    };
    policy["rule"].as_array()?.iter().any(ties).then(|| Fault::Contradicts("priority".into()))
}

/// Claude Code's copies of what its organisation's server last delivered, which may be nothing.
pub fn server_settings() -> Vec<(PathBuf, Map<String, Value>)> {
    let mut folders: Vec<PathBuf> = homes::all().iter().map(|home| home.join(".claude")).collect();
    folders.extend(std::env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from));
    let read = |folder: PathBuf| {
        let path = folder.join("remote-settings.json");
        let settings = serde_json::from_str(&inspect::read_start(&path).ok()?).ok()?;
        Some((path, settings))
    };
    inspect::unique(folders).into_iter().filter_map(read).collect()
}

/// Any setting from the server replaces the whole managed file, unless the server asks for a merge.
pub fn in_server_settings(claude: &ManagedSettings, settings: Map<String, Value>) -> Option<Fault> {
    if settings.is_empty() {
        return None;
    }
    let settings = Value::Object(settings);
    if settings["managedSourcesBehavior"] != "merge" {
        return Some(Fault::ServerManaged);
    }
    overridden(claude, &settings)
}
