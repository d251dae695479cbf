//! `jail ps`, `jail log` and `jail clean`.

use super::error::{CommandError, require_outside};
use crate::Result;
use crate::output::{print, print_json_line, say};
use jail_resolve::HostPaths;
use jail_spec::text::printable;
use jail_state::runs::{Run, remove_abandoned};
use jail_state::{folders, read_lines};
use jail_sys::files::{FileError, remove_tree};
use jail_tools::agent;
use std::io::Read;

/// This project's latest run, or one that many before it.
pub fn chosen(host: &HostPaths, back: usize) -> Result<Run> {
    let runs = Run::all(&host.project_state())?;
    let (count, project) = (runs.len(), host.project.clone());
    match runs.into_iter().rev().nth(back) {
        Some(run) => Ok(run),
        None if count == 0 => Err(CommandError::NoRuns(project).into()),
        None => Err(CommandError::TooFarBack { count, project }.into()),
    }
}

pub fn ps() -> Result {
    require_outside("ps")?;
    let row = |pid: &str, started: &str, mode: &str, command: &str, project: &str| {
        print(printable(format!("{pid:>7}  {started:<20}  {mode:<10}  {command:<12}  {project}")));
    };
    row("PID", "STARTED", "MODE", "COMMAND", "PROJECT");
    for project in folders::project_states(&HostPaths::find_anywhere()?.state_dir)? {
        for run in Run::all(&project)?.iter().filter(|run| run.is_running()) {
            match run.about() {
                Ok(about) => {
                    let (pid, mode) = (about.pid.to_string(), about.mode.to_string());
                    row(&pid, &about.started, &mode, &about.command, &about.project);
                }
                Err(error) => say(format!("a running jail isn't listed: {error}")),
            }
        }
    }
    Ok(0)
}

pub fn log(json: bool, follow: bool, back: usize) -> Result {
    require_outside("log")?;
    let run = chosen(&HostPaths::find()?, back)?;
    let mut file = std::fs::File::open(run.log()).map_err(FileError::at("read", &run.log()))?;
    let (mut pending, mut damaged) = (Vec::new(), 0);
    loop {
        let is_running = run.is_running();
        file.read_to_end(&mut pending).map_err(FileError::at("read", &run.log()))?;
        let (lines, length) = read_lines(&pending);
        pending.drain(..length);
        for line in lines {
            match line {
                Ok(line) if json => print_json_line(&line)?,
                Ok(line) => print(line),
                Err(_) => damaged += 1,
            }
        }
        if !follow || !is_running {
            damaged += usize::from(!is_running && !pending.is_empty());
            break;
        }
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    if damaged > 0 {
        say(format!("{damaged} damaged line(s) of {} were passed over", printable(run.log())));
    }
    Ok(0)
}

pub fn forget_logins() -> Result {
    require_outside("clean")?;
    print(format!("forgot {} login(s)", agent::forget_logins(&HostPaths::find_anywhere()?)?));
    Ok(0)
}

/// Trust records stay, and so does the list of files that were masked: both only protect.
pub fn clean(runs_only: bool) -> Result {
    require_outside("clean")?;
    agent::collect_logins(&HostPaths::find_anywhere()?)?;
    let (mut homes, mut removed) = (0, 0);
    for project in folders::project_states(&HostPaths::find_anywhere()?.state_dir)? {
        let is_launching = remove_abandoned(&project)?;
        let (running, finished): (Vec<Run>, Vec<Run>) =
            Run::all(&project)?.into_iter().partition(Run::is_running);
        for run in finished {
            run.remove()?;
            removed += 1;
        }
        let home = folders::private_home(&project);
        if let Some(run) = running.first() {
            say(format!(
                "kept the home of {}, where a jail is running",
                run.about().map_or(printable(&project), |about| about.project)
            ));
        } else if is_launching {
            say(format!("kept the home of {}, where a jail is starting", printable(&project)));
        } else if !runs_only && home.exists() {
            remove_tree(&home).map_err(FileError::at("remove", &home))?;
            homes += 1;
        }
    }
    print(format!("removed {homes} private home(s) and {removed} run(s)"));
    Ok(0)
}
