//! `jail trust`.

use super::error::{CommandError, require_outside};
use crate::Result;
use crate::output::{confirm, print};
use jail_resolve::{HostPaths, ProjectFile};
use jail_spec::Tier;
use jail_spec::text::printable;
use jail_state::trust;

pub fn run(yes: bool, revoke: bool) -> Result {
    require_outside("trust")?;
    let host = HostPaths::find()?;
    if revoke {
        print(if trust::revoke(&host.state_dir, &host.project)? {
            "the grants in .jail.toml are no longer trusted"
        } else {
            "nothing was trusted here"
        });
        return Ok(0);
    }
    let missing = || CommandError::NoProjectFile(host.project.clone());
    let file = ProjectFile::read(&host.project)?.ok_or_else(missing)?;
    let layer = file.parse(Tier::Project, &host.dirs())?;
    let grants = layer.grants();
    print(format!(
        "{} {}",
        printable(&file.path),
        if grants.is_empty() { "grants nothing." } else { "grants:" }
    ));
    for (key, value) in grants {
        print(format!("  {key:<24} {value}"));
    }
    if !layer.policy.network.credentials.is_empty() {
        print(
            "A credential is read, or its command is run, outside the jail, and goes to the hosts named.",
        );
    }
    if !yes && !confirm("Trust this file, until it changes?", "jail trust")? {
        return Ok(1);
    }
    trust::grant(&host.state_dir, &host.project, &file.content)?;
    print("trusted");
    Ok(0)
}
