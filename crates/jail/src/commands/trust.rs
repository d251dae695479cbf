//! `jail trust`.

use crate::Result;
use crate::output::{confirm, print};
use jail_resolve::{ProjectFile, Site, trust};
use jail_spec::Tier;
use jail_spec::text::printable;

pub fn run(yes: bool, revoke: bool) -> Result {
    super::require_outside("trust")?;
    let site = Site::find()?;
    if revoke {
        print(if trust::revoke(&site)? {
            "the grants in .jail.toml are no longer trusted"
        } else {
            "nothing was trusted here"
        });
        return Ok(0);
    }
    let missing =
        || format!("{} has no .jail.toml\nthere is nothing to trust", printable(&site.project));
    let file = ProjectFile::read(&site.project)?.ok_or_else(missing)?;
    let layer = file.parse(Tier::Project, &site.dirs())?;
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
    trust::grant(&site, &file.content)?;
    print("trusted");
    Ok(0)
}
