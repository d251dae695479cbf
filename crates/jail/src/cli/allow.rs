//! `jail allow`.

use super::error::{CommandError, require_outside};
use crate::Result;
use crate::arguments::Allow;
use crate::control::{self, Answer};
use crate::grants;
use crate::output::{print, say};
use jail_resolve::HostPaths;
use jail_resolve::trace::trace;
use jail_spec::text::printable;
use jail_state::runs::Run;
use jail_state::{folders, write_grants};
use std::path::{Path, PathBuf};

pub fn run(Allow { access, save, pid }: &Allow) -> Result {
    require_outside("allow")?;
    let host = if pid.is_some() { HostPaths::find_anywhere()? } else { HostPaths::find()? };
    let grant = grants::named_by(access, |path| resolve(&host, path))?;
    let running = running(&host, *pid)?;
    if *save {
        grants::save(&host, &grant)?;
        print(format!("saved in {}: {grant}", printable(host.user_policy())));
    } else if running.is_empty() {
        return Err(CommandError::NothingRunning.into());
    }
    let mut status = 0;
    for run in &running {
        match control::ask(run, &grant)? {
            Answer::Granted => print(format!("allowed for the rest of this run: {grant}")),
            Answer::Refused(refusal) => {
                say(refusal);
                status = if *save { 0 } else { jail_spec::EXIT_REFUSED };
            }
        }
    }
    Ok(status)
}

fn running(host: &HostPaths, pid: Option<u32>) -> Result<Vec<Run>> {
    let Some(pid) = pid else {
        return Ok(Run::all(&host.project_state())?.into_iter().filter(Run::is_running).collect());
    };
    let is_it = |run: &Run| run.is_running() && run.about().is_ok_and(|about| about.pid == pid);
    for project in folders::project_states(&host.state_dir)? {
        if let Some(run) = Run::all(&project)?.into_iter().find(is_it) {
            return Ok(vec![run]);
        }
    }
    Err(CommandError::NoSuchPid(pid).into())
}

/// The command could turn the name that it asked for into a link to something else.
fn resolve(host: &HostPaths, path: &Path) -> Result<PathBuf> {
    let found = trace(&host.folder.join(path))?;
    for (link, _) in found.links {
        if link.starts_with(&host.project) || write_grants::covers(&host.project_state(), &link)? {
            return Err(CommandError::PlantedLink { link, end: found.end }.into());
        }
    }
    Ok(found.end)
}
