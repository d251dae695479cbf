//! `jail clean`. It removes finished runs and private homes, and nothing else in a project's state:
//! the rest either protects, or is work that the user has yet to review.

use super::error::require_outside;
use crate::Result;
use crate::arguments::Clean;
use crate::output::{confirm, print, say};
use indicatif::ProgressBar;
use jail_resolve::HostPaths;
use jail_spec::text::printable;
use jail_state::runs::{Run, remove_abandoned};
use jail_state::{folders, project};
use jail_sys::files::{FileError, remove_tree};
use jail_tools::agent;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::time::Duration;

const TICK: Duration = Duration::from_millis(100);

/// What is to go from one project's state.
struct Removal {
    state: PathBuf,
    /// The project's path, which is printable.
    project: String,
    /// The ids of its finished runs.
    runs: Vec<String>,
    takes_home: bool,
}

pub fn run(options: &Clean) -> Result {
    require_outside("clean")?;
    if options.logins {
        return forget_logins(options);
    }
    let (host, states) = if options.project {
        let host = HostPaths::find()?;
        let state = super::runs::project_state(&host)?;
        (host, vec![state])
    } else {
        let host = HostPaths::find_anywhere()?;
        let states = folders::project_states(&host.state_dir)?;
        (host, states)
    };
    let mut removals = Vec::new();
    for state in states {
        removals.push(Removal::plan(state, options.runs_only)?);
    }
    let homes = removals.iter().filter(|removal| removal.takes_home).count();
    let runs: usize = removals.iter().map(|removal| removal.runs.len()).sum();
    let total = format!("{homes} private home(s) and {runs} run(s)");
    if options.dry_run {
        removals.iter().for_each(Removal::show);
        print(format!("would remove {total}"));
        return Ok(0);
    }
    if should_ask(options) && homes + runs > 0 {
        removals.iter().for_each(Removal::show);
        let question = format!("Remove {total}? A run that is removed can't be undone.");
        if !confirm(&question, "jail clean")? {
            return Ok(1);
        }
    }

    agent::collect_logins(&host)?;
    let (mut homes, mut runs) = (0, 0);
    for (done, removal) in removals.iter().enumerate() {
        // It draws only on a terminal, and is wiped when it is dropped.
        let progress = ProgressBar::new_spinner();
        let place = format!("{} of {}", done + 1, removals.len());
        progress.set_message(format!("cleaning {} ({place})", removal.project));
        progress.enable_steady_tick(TICK);
        runs += removal.remove_runs()?;
        homes += usize::from(removal.remove_home(&progress)?);
    }
    jail_state::home::forget_short_names(&host.state_dir)?;
    print(format!("removed {homes} private home(s) and {runs} run(s)"));
    Ok(0)
}

/// A script has always been able to clean without a question.
fn should_ask(options: &Clean) -> bool {
    !options.yes && std::io::stdin().is_terminal()
}

fn forget_logins(options: &Clean) -> Result {
    if should_ask(options) && !confirm("Forget every agent's login?", "jail clean --logins")? {
        return Ok(1);
    }
    print(format!("forgot {} login(s)", agent::forget_logins(&HostPaths::find_anywhere()?)?));
    Ok(0)
}

impl Removal {
    fn plan(state: PathBuf, runs_only: bool) -> Result<Removal> {
        let project = project::name(&state).unwrap_or_else(|| printable(&state));
        let (running, finished): (Vec<Run>, Vec<Run>) =
            Run::all(&state)?.into_iter().partition(Run::is_running);
        if !running.is_empty() {
            say(format!("kept the home of {project}, where a jail is running"));
        }
        let takes_home = !runs_only && running.is_empty() && folders::private_home(&state).exists();
        Ok(Removal { runs: finished.iter().map(Run::id).collect(), state, project, takes_home })
    }

    fn show(&self) {
        match (self.takes_home, self.runs.len()) {
            (false, 0) => {}
            (false, runs) => print(format!("{}: {runs} run(s)", self.project)),
            (true, runs) => print(format!("{}: its private home and {runs} run(s)", self.project)),
        }
    }

    /// A run that has ended since the question was asked stays.
    fn remove_runs(&self) -> Result<usize> {
        let mut removed = 0;
        for run in Run::all(&self.state)? {
            if self.runs.contains(&run.id()) {
                run.remove()?;
                removed += 1;
            }
        }
        Ok(removed)
    }

    /// Tells whether it did. A jail may have started since the question was asked.
    fn remove_home(&self, progress: &ProgressBar) -> Result<bool> {
        let is_launching = remove_abandoned(&self.state)?;
        if !self.takes_home {
            return Ok(false);
        }
        if is_launching || Run::all(&self.state)?.iter().any(Run::is_running) {
            let text = format!("kept the home of {}, where a jail is starting", self.project);
            progress.suspend(|| say(text));
            return Ok(false);
        }
        let home = folders::private_home(&self.state);
        remove_tree(&home).map_err(FileError::at("remove", &home))?;
        Ok(true)
    }
}
