//! `jail enforce status`: a line for each file, and then a verdict for each agent.

use super::agents::Agent;
use super::installation::{AgentVerdict, Installation};
use super::{homes, managed_policy};
use crate::error::AuditError;
use crate::output::print;
use crate::report::list;
use jail_spec::text::printable;

/// 1 if there is something for the administrator to mend. A switch that no managed setting can
/// close is named, and doesn't count.
pub fn status() -> Result<u8, AuditError> {
    let Some(installation) = Installation::find() else {
        print("not installed: agents work outside a jail\n")?;
        print("to change that, as root: jail enforce install\n")?;
        return Ok(1);
    };
    for file in &installation.files {
        match &file.fault {
            None => print(&format!("ok      {}\n", printable(&file.path)))?,
            Some(fault) => print(&format!("BROKEN  {} {fault}\n", printable(&file.path)))?,
        }
    }
    let is_bounded = managed_policy::bounds_risks(&managed_policy::files()) == Ok(true);
    if is_bounded {
        print("ok      a ceiling bounds the risks\n")?;
    } else {
        print("BROKEN  no ceiling bounds the risks\n")?;
    }

    let present = homes::installed_agents();
    let mut open = Vec::new();
    for agent in Agent::ALL {
        let verdict = installation.verdict(agent);
        let (word, reason) = match verdict {
            AgentVerdict::Closed => ("closed", "no known switch lets it work outside a jail"),
            AgentVerdict::Open(switch) => ("open", switch),
            AgentVerdict::Broken => ("BROKEN", "see the files above"),
        };
        let note = if present.contains(&agent) { "" } else { " (not found here)" };
        print(&format!("{word:<7} {}{note}: {reason}\n", agent.command()))?;
        if matches!(verdict, AgentVerdict::Open(_)) && present.contains(&agent) {
            open.push(agent.command());
        }
    }

    if !is_bounded || !installation.is_intact() {
        print("partly installed; mend what is named above, then as root: jail enforce install\n")?;
        return Ok(1);
    }
    if open.is_empty() {
        print("installed\n")?;
    } else {
        print(&format!("installed, but a switch is open for {}\n", list(open)))?;
    }
    Ok(0)
}
