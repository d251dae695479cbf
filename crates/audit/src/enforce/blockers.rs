//! Managed files that stop an agent wherever it can read them, and that every jail masks.
//!
//! A hook is a command, so the user's shell and variables can keep it from running. A blocker
//! runs nothing, and if its mask is lost, the agent stops inside a jail too.

use super::agents::{Agent, GEMINI_SETTINGS};
use super::document;
use crate::inspect;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::path::Path;

/// The part of jail's managed policy that masks the blockers.
pub const POLICY: &str = "/etc/jail/policy.d/enforce-masks.toml";
/// Gemini CLI ignores this setting once its system folder holds any policy.
pub const GEMINI_OWN_POLICIES: &str = "adminPolicyPaths";
pub const GEMINI_TOP_PRIORITY: u64 = 999;

const HEADER: &str = "# Written by `jail enforce`.";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Blocker {
    Codex,
    Gemini,
    Opencode,
}

impl Blocker {
    pub const ALL: [Blocker; 3] = [Blocker::Codex, Blocker::Gemini, Blocker::Opencode];

    pub fn agent(self) -> Agent {
        match self {
            Blocker::Codex => Agent::Codex,
            Blocker::Gemini => Agent::Gemini,
            Blocker::Opencode => Agent::Opencode,
        }
    }

    pub fn path(self) -> &'static Path {
        Path::new(match self {
            Blocker::Codex => "/etc/codex/managed_config.toml",
            Blocker::Gemini => "/etc/gemini-cli/policies/jail.toml",
            Blocker::Opencode => "/etc/jail/opencode-key",
        })
    }

    pub fn text(self) -> String {
        let command = self.agent().command();
        let message = format!("this process is not inside a jail; start it as: jail -- {command}");
        match self {
            Blocker::Codex => format!(
                "{HEADER} Every jail masks this file, so add nothing to it.\n\
                 # Elsewhere Codex stops at this value, and prints it.\n\
                 sandbox_mode = \"{message}\"\n"
            ),
            Blocker::Gemini => format!(
                "{HEADER} Every jail masks this file, so add nothing to it.\n\
                 [[rule]]\n\
                 toolName = \"*\"\n\
                 decision = \"deny\"\n\
                 priority = {GEMINI_TOP_PRIORITY}\n\
                 denyMessage = \"{message}\"\n"
            ),
            Blocker::Opencode => "enabled_providers".into(),
        }
    }

    /// Whether the administrator has a file of their own at this blocker's path.
    pub fn is_taken(self) -> bool {
        let is_ours = || inspect::read_start(self.path()).is_ok_and(|it| it.starts_with(HEADER));
        // The key's file can hold no comment, but it lies in jail's own folder.
        self != Blocker::Opencode && self.path().symlink_metadata().is_ok() && !is_ours()
    }

    /// Whether it can be installed without displacing anything of the administrator's.
    pub fn fits(self) -> bool {
        let has_own_policies = || {
            let settings = document::load(GEMINI_SETTINGS.as_ref());
            settings.is_some_and(|settings| settings.get(GEMINI_OWN_POLICIES).is_some())
        };
        !(self.is_taken() || (self == Blocker::Gemini && has_own_policies()))
    }
}

pub fn policy(blockers: &[Blocker]) -> String {
    let paths = json!(blockers.iter().map(|blocker| blocker.path()).collect::<Vec<_>>());
    format!(
        "{HEADER} These files stop an agent that can read them.\n\
         version = 1\n\n\
         [filesystem]\n\
         hide = {paths}\n"
    )
}
