//! Why a command other than a run refuses or fails.

use jail_spec::Explain;
use jail_spec::text::printable;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("`jail {0}` has no effect from inside a jail")]
    InsideJail(&'static str),
    #[error("no jail is running in this project")]
    NothingRunning,
    #[error("no running jail of yours has the pid {0}")]
    NoSuchPid(u32),
    #[error("a jail is still running in this project, and could change files meanwhile")]
    StillRunning,
    #[error("{} is a link, which a jailed command could have made", printable(link))]
    PlantedLink { link: PathBuf, end: PathBuf },
    #[error("no run is on record for {}", printable(.0))]
    NoRuns(PathBuf),
    #[error("no run of this project has an id that starts or ends with {}", printable(.0))]
    NoSuchRun(String),
    #[error("{} could mean any of these runs: {}", printable(given), ids.join(", "))]
    AmbiguousRun { given: String, ids: Vec<String> },
    #[error("only {count} runs are on record for {}", printable(project))]
    TooFarBack { count: usize, project: PathBuf },
    #[error("that run used mounts mode, which has no gate to record changes")]
    NotRecorded,
    #[error("{} has no .jail.toml", printable(.0))]
    NoProjectFile(PathBuf),
}

impl Explain for CommandError {
    fn remedy(&self) -> Option<String> {
        let remedy = match self {
            CommandError::InsideJail(_) => "run it in a terminal outside",
            CommandError::NothingRunning => "to allow it for later runs, add --save",
            CommandError::NoSuchPid(_) => "`jail ps` lists them",
            CommandError::StillRunning => "end it first; `jail ps` lists it",
            CommandError::PlantedLink { end, .. } => {
                &format!("if {} is what you mean, name that", printable(end))
            }
            CommandError::NoRuns(_) => "start one with: jail -- COMMAND",
            CommandError::NoSuchRun(_) => "`jail runs` lists the ids",
            CommandError::AmbiguousRun { .. } => "give more of the id",
            CommandError::TooFarBack { .. } => "use a smaller --back",
            CommandError::NotRecorded => "use git to see them",
            CommandError::NoProjectFile(_) => "there is nothing to trust",
        };
        Some(remedy.to_owned())
    }
}

/// Inside, these commands would only act on the private home, and seem to have worked.
pub fn require_outside(command: &'static str) -> Result<(), CommandError> {
    if jail_audit::is_inside() {
        return Err(CommandError::InsideJail(command));
    }
    Ok(())
}
