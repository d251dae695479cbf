//! The known ways to start an agent outside a jail that stay open with every file in place.

use super::agents::{Agent, CLAUDE_HELPER, CLAUDE_SETTINGS};
use super::blockers::Blocker;
use super::document;
use super::in_effect::{self, HELPERS};
use crate::kernel::is_inside;

/// `None` if we know of no such way.
pub fn left_open(agent: Agent, blockers: &[Blocker]) -> Option<&'static str> {
    let is_blocked = blockers.iter().any(|blocker| blocker.agent() == agent);
    match agent {
        Agent::Claude if has_another_helper() => {
            Some("the administrator's own `policyHelper` can replace the managed hooks")
        }
        Agent::Claude if is_inside() => {
            Some("server-managed settings win over the hooks, and can't be checked inside a jail")
        }
        Agent::Claude if in_effect::server_settings().is_empty() => Some(
            "server-managed settings win over the managed file, and it hasn't stored what its \
             server delivers; start it once by its full path, and look again",
        ),
        Agent::Claude => None,
        Agent::Codex | Agent::Gemini if is_blocked => None,
        Agent::Codex => Some(
            "BASH_ENV or an rc file can skip its hooks, and cloud requirements win over them, \
             because /etc/codex/managed_config.toml is the administrator's own",
        ),
        Agent::Gemini => Some(
            "GEMINI_CLI_SYSTEM_SETTINGS_PATH, `hooksConfig.disabled` or an untrusted folder skips \
             its hooks, because the administrator has `adminPolicyPaths` or a jail.toml of their own",
        ),
        Agent::Opencode => Some("OPENCODE_TEST_MANAGED_CONFIG_DIR replaces its managed settings"),
        Agent::Cursor | Agent::Copilot => {
            Some("it has only hooks, which are untested and run through the user's shell")
        }
        Agent::Aider => Some("it has no managed settings, and runs by its full path"),
    }
}

fn has_another_helper() -> bool {
    document::load(CLAUDE_SETTINGS.as_ref()).is_some_and(|settings| {
        settings["policyHelper"]["path"] != CLAUDE_HELPER || settings.get(HELPERS).is_some()
    })
}
