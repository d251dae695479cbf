//! `jail ps`, `jail log` and `jail clean`.

use crate::Result;
use crate::output::{failed, print, say};
use jail_resolve::Site;
use jail_spec::text::printable;
use jail_state::read_lines;
use jail_state::runs::{Run, remove_tree};
use std::io::Read;
use std::path::PathBuf;

/// This project's latest run, or one that many before it.
pub fn chosen(site: &Site, back: usize) -> Result<Run> {
    let runs = Run::all(&site.project_state())
        .map_err(failed("list the runs in", &site.project_state()))?;
    let (count, project) = (runs.len(), printable(&site.project));
    runs.into_iter().rev().nth(back).ok_or_else(|| match count {
        0 => format!("no run is on record for {project}\nstart one with: jail -- COMMAND").into(),
        _ => format!("only {count} runs are on record for {project}\nuse a smaller --back").into(),
    })
}

fn projects(site: &Site) -> Result<Vec<PathBuf>> {
    let folder = site.state_dir.join("projects");
    let mut paths: Vec<PathBuf> = match folder.read_dir() {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
        entries => {
            entries.map_err(failed("list", &folder))?.flatten().map(|entry| entry.path()).collect()
        }
    };
    paths.sort();
    Ok(paths)
}

pub fn ps() -> Result {
    super::require_outside("ps")?;
    let row = |pid: &str, started: &str, mode: &str, command: &str, project: &str| {
        print(printable(format!("{pid:>7}  {started:<20}  {mode:<10}  {command:<12}  {project}")));
    };
    row("PID", "STARTED", "MODE", "COMMAND", "PROJECT");
    for project in projects(&Site::find_anywhere()?)? {
        for about in Run::all(&project)?
            .iter()
            .filter(|run| run.is_running())
            .filter_map(|run| run.about().ok())
        {
            row(
                &about.pid.to_string(),
                &about.started,
                &about.mode,
                &about.command,
                &about.project,
            );
        }
    }
    Ok(0)
}

pub fn log(json: bool, follow: bool, back: usize) -> Result {
    super::require_outside("log")?;
    let run = chosen(&Site::find()?, back)?;
    let mut file = std::fs::File::open(run.log()).map_err(failed("read", &run.log()))?;
    let (mut pending, mut damaged) = (Vec::new(), 0);
    loop {
        let is_running = run.is_running();
        file.read_to_end(&mut pending).map_err(failed("read", &run.log()))?;
        let (lines, length) = read_lines(&pending);
        pending.drain(..length);
        for line in lines {
            match line {
                Ok(line) if json => print(serde_json::to_string(&line)?),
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
    super::require_outside("clean")?;
    print(format!("forgot {} login(s)", jail_resolve::forget_logins(&Site::find_anywhere()?)?));
    Ok(0)
}

/// Trust records stay, and so does the list of files that were masked: both only protect.
pub fn clean(runs_only: bool) -> Result {
    super::require_outside("clean")?;
    jail_resolve::collect_logins(&Site::find_anywhere()?)?;
    let (mut homes, mut removed) = (0, 0);
    for project in projects(&Site::find_anywhere()?)? {
        let (running, finished): (Vec<Run>, Vec<Run>) =
            Run::all(&project)?.into_iter().partition(Run::is_running);
        for run in finished {
            remove_tree(&run.path).map_err(failed("remove", &run.path))?;
            removed += 1;
        }
        let home = project.join("home");
        if let Some(run) = running.first() {
            say(format!(
                "kept the home of {}, where a jail is running",
                run.about().map_or(printable(&project), |about| about.project)
            ));
        } else if !runs_only && home.exists() {
            remove_tree(&home).map_err(failed("remove", &home))?;
            homes += 1;
        }
    }
    print(format!("removed {homes} private home(s) and {removed} run(s)"));
    Ok(0)
}
