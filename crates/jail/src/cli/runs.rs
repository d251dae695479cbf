//! `jail runs`, `jail ps` and `jail log`, and the choice of a run.

use super::error::{CommandError, require_outside};
use crate::Result;
use crate::arguments::Which;
use crate::output::{print, print_json, print_json_line, say};
use jail_resolve::HostPaths;
use jail_spec::Mode;
use jail_spec::text::printable;
use jail_state::dependencies::{self, Dependencies};
use jail_state::runs::{About, Run};
use jail_state::{folders, moves, read_lines, undo};
use jail_sys::files::FileError;
use serde::Serialize;
use serde_json::json;
use std::io::Read;
use std::path::PathBuf;

const MAX_VANISHED: usize = 3;

/// A line of `jail runs`. What a damaged run can't tell is `None`.
#[derive(Serialize)]
struct Listed {
    id: String,
    time: Option<String>,
    command: Option<String>,
    mode: Option<Mode>,
    running: bool,
    status: Option<u8>,
    files_changed: Option<usize>,
    dependency_folders_changed: Option<usize>,
}

/// A line of `jail ps`.
#[derive(Serialize)]
struct Running {
    id: String,
    #[serde(flatten)]
    about: About,
}

/// The project's state folder, which has followed the project if that was moved.
pub fn project_state(host: &HostPaths) -> Result<PathBuf> {
    if let Some(notice) = crate::moved::follow(host)? {
        say(notice);
    }
    Ok(host.project_state())
}

/// The run of this project that `--run` or `--back` names, and by default the latest.
pub fn chosen(host: &HostPaths, which: &Which) -> Result<Run> {
    let runs = Run::all(&project_state(host)?)?;
    let (count, project) = (runs.len(), host.project.clone());
    if count == 0 {
        return Err(CommandError::NoRuns(project).into());
    }
    if let Some(id) = &which.run {
        return Ok(with_id(runs, id)?);
    }
    Ok(runs.into_iter().rev().nth(which.back).ok_or(CommandError::TooFarBack { count, project })?)
}

fn with_id(mut runs: Vec<Run>, given: &str) -> Result<Run, CommandError> {
    if runs.iter().any(|run| run.id() == given) {
        runs.retain(|run| run.id() == given);
    }
    runs.retain(|run| run.id().starts_with(given) || run.id().ends_with(given));
    if runs.len() > 1 {
        let ids = runs.iter().rev().map(Run::id).collect();
        return Err(CommandError::AmbiguousRun { given: given.to_owned(), ids });
    }
    runs.pop().ok_or_else(|| CommandError::NoSuchRun(given.to_owned()))
}

pub fn list(json: bool) -> Result {
    require_outside("runs")?;
    let host = HostPaths::find()?;
    let runs: Vec<Listed> = Run::all(&project_state(&host)?)?.iter().rev().map(listed).collect();
    if json {
        print_json(&json!({ "version": 1, "project": printable(&host.project), "runs": runs }))?;
        return Ok(0);
    }
    if runs.is_empty() {
        say(CommandError::NoRuns(host.project.clone()));
        for gone in moves::vanished(&host.state_dir)?.iter().take(MAX_VANISHED) {
            say(format!("{} is gone; its runs are in {}", gone.project, printable(&gone.state)));
        }
        return Ok(0);
    }
    let row = |id: &str, time: &str, command: &str, status: &str, changed: &str| {
        print(printable(format!("{id:<30}  {time:<20}  {command:<12}  {status:<9}  {changed}")));
    };
    row("ID", "TIME", "COMMAND", "STATUS", "FILES CHANGED");
    for run in &runs {
        let status = match run.status {
            _ if run.running => "running".into(),
            Some(status) => format!("exit {status}"),
            None => "cut short".into(),
        };
        let mut changed = run.files_changed.map_or("?".into(), |count| count.to_string());
        if let Some(folders @ 1..) = run.dependency_folders_changed {
            changed += &format!(", and {folders} dependency folder(s)");
        }
        let [time, command] = [&run.time, &run.command].map(|text| text.as_deref().unwrap_or("?"));
        row(&run.id, time, command, &status, &changed);
    }
    Ok(0)
}

fn listed(run: &Run) -> Listed {
    let about = unless_damaged(run.about());
    let mut listed = Listed {
        id: run.id(),
        time: about.as_ref().map(|about| about.started.clone()),
        command: about.as_ref().map(|about| about.command.clone()),
        mode: about.map(|about| about.mode),
        running: run.is_running(),
        status: unless_damaged(run.exit_status()).flatten(),
        files_changed: None,
        dependency_folders_changed: None,
    };
    if listed.mode.is_none_or(|mode| mode.records_changes()) {
        listed.files_changed = unless_damaged(count_changes(run));
        let Dependencies { folders, damage } = dependencies::read(&run.path);
        listed.dependency_folders_changed = unless_damaged(damage.map_or(Ok(folders.len()), Err));
    }
    listed
}

fn count_changes(run: &Run) -> Result<usize, FileError> {
    undo::count_changes(&run.path).map_err(FileError::at("read", &run.path))
}

/// One damaged run mustn't hide the others.
fn unless_damaged<T>(read: Result<T, impl std::fmt::Display>) -> Option<T> {
    read.inspect_err(|error| say(error)).ok()
}

pub fn ps(json: bool) -> Result {
    require_outside("ps")?;
    let mut jails = Vec::new();
    for project in folders::project_states(&HostPaths::find_anywhere()?.state_dir)? {
        for run in Run::all(&project)?.iter().filter(|run| run.is_running()) {
            match run.about() {
                Ok(about) => jails.push(Running { id: run.id(), about }),
                Err(error) => say(format!("a running jail isn't listed: {error}")),
            }
        }
    }
    if json {
        print_json(&json!({ "version": 1, "jails": jails }))?;
        return Ok(0);
    }
    let row = |pid: &str, started: &str, mode: &str, command: &str, project: &str| {
        print(printable(format!("{pid:>7}  {started:<20}  {mode:<10}  {command:<12}  {project}")));
    };
    row("PID", "STARTED", "MODE", "COMMAND", "PROJECT");
    for Running { about, .. } in &jails {
        let (pid, mode) = (about.pid.to_string(), about.mode.to_string());
        row(&pid, &about.started, &mode, &about.command, &about.project);
    }
    Ok(0)
}

pub fn log(json: bool, follow: bool, which: &Which) -> Result {
    require_outside("log")?;
    let run = chosen(&HostPaths::find()?, which)?;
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
