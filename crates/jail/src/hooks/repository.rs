//! Finds the repository for the commands that only work outside a jail.

use crate::Result;
use crate::shims::error::Error;
use crate::shims::faults::config_of;
use jail_resolve::{HookConfig, HostPaths};

pub fn find_repository() -> Result<(HostPaths, HookConfig)> {
    if jail_audit::is_inside() {
        return Err(Error::InsideJail.into());
    }
    let host = HostPaths::find()?;
    let config = config_of(&host)?;
    Ok((host, config))
}
