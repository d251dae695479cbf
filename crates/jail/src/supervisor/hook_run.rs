//! What differs when the command is one of git's hooks.

use super::error::Error;
use crate::arguments::Launch;
use jail_policy::Policy;
use jail_resolve::HostPaths;
use jail_spec::Tier;
use std::path::PathBuf;

/// Nobody has reviewed a hook's read grants, so each must still be the very path that was chosen.
pub fn check_grants(launch: &Launch, policy: &Policy) -> Result<(), Error> {
    if !launch.is_hook {
        return Ok(());
    }
    let mut granted = policy.filesystem.read.iter().filter(|rule| rule.origin.tier == Tier::Flag);
    match granted.find(|rule| !launch.options.read.contains(&rule.value)) {
        Some(rule) => Err(Error::GrantMoved(rule.value.clone())),
        None => Ok(()),
    }
}

/// Where a run is recorded. A hook's is neither the latest run, nor does it push another out.
pub fn run_store(launch: &Launch, host: &HostPaths) -> PathBuf {
    if launch.is_hook {
        return jail_state::folders::hook_state(&host.project_state());
    }
    host.project_state()
}
