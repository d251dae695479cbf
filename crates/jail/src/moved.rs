//! Finds a project's state after the project has been renamed or moved.

use crate::Result;
use jail_resolve::HostPaths;
use jail_spec::Notice;
use jail_spec::text::printable;
use jail_state::moves::{self, Earlier, Outcome};

/// Call it before anything else reads or makes the project's state.
pub fn follow(host: &HostPaths) -> Result<Option<Notice>> {
    if moves::is_settled(&host.state_dir, &host.project)? {
        return Ok(None);
    }
    let Some(Earlier { state, project, outcome }) = moves::follow(&host.state_dir, &host.project)?
    else {
        return Ok(None);
    };
    let text = match outcome {
        Outcome::Followed => {
            let text = format!("this project was at {project}; its home and runs have moved too");
            return Ok(Some(Notice::new(text)));
        }
        Outcome::InUse => {
            format!("this project was at {project}, and a jail still runs from there")
        }
        Outcome::PathReused => {
            format!("this project was at {project}, and another has used one of the two paths")
        }
        Outcome::Unsure => format!("a project of this name was at {project}, which is gone"),
    };
    let remedy = format!("its private home and runs stay in {}", printable(state));
    Ok(Some(Notice::new(text).with_remedy(remedy)))
}
