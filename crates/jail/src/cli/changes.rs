//! What `jail diff`, `jail undo` and `jail redo` share: reading a store, and naming what is in it.

use super::error::CommandError;
use crate::Result;
use crate::arguments::Which;
use crate::output::say;
use crate::progress::Bar;
use jail_resolve::HostPaths;
use jail_spec::text::printable;
use jail_state::runs::Run;
use jail_state::undo::{Change, Changes, Commits, Found, Purpose, RefChange, State};
use jail_sys::git_refs::is_id;
use std::io::IsTerminal;
use std::path::Path;

pub const NOT_COVERED: &str = "not covered: untracked files in dependency and build folders, the private home, owners and times";
/// Each takes two runs of git, so only this many refs are shown with their commits.
pub const REFS_WITH_COMMITS: usize = 20;
const SHORT_ID: usize = 7;

/// The run that the user means, provided that it had a gate.
pub fn chosen(host: &HostPaths, which: &Which) -> Result<Run> {
    let run = super::runs::chosen(host, which)?;
    if run.about().is_ok_and(|about| !about.mode.records_changes()) {
        return Err(CommandError::NotRecorded.into());
    }
    Ok(run)
}

pub fn read(host: &HostPaths, store: &Path, purpose: Purpose) -> Result<Changes> {
    let distrusted = [host.project.clone(), host.state_dir.clone()];
    Ok(Changes::read(store, &host.project, &distrusted, purpose, &Bar::new(true))?)
}

/// Says what the list may lack. Tells whether it is known to be complete.
pub fn report_gaps(host: &HostPaths, changes: &Changes) -> bool {
    if changes.is_damaged {
        say("part of the undo record is damaged, so some changes may be missing here");
    }
    if changes.is_unfinished {
        say("the run was cut short, so a file that it was still writing counts as edited since");
    }
    if !changes.missed.is_empty() {
        let names: Vec<String> = changes.missed.iter().map(|path| name(host, path)).collect();
        say(format!(
            "the disk was too full to record these changes, and perhaps others, so undo can't take them back:\n{}",
            names.join("\n")
        ));
    }
    !changes.is_damaged && changes.missed.is_empty()
}

pub fn name(host: &HostPaths, path: &Path) -> String {
    printable(path.strip_prefix(&host.project).unwrap_or(path))
}

/// A sentence with the project's paths made relative.
pub fn shorten(host: &HostPaths, text: impl ToString) -> String {
    text.to_string().replace(&format!(" {}/", printable(&host.project)), " ")
}

pub fn verb(change: &Change) -> &'static str {
    match (&change.before, &change.now) {
        (State::Absent, _) => "added",
        (State::Lost(_), _) => "not kept",
        (_, Found::Absent) => "deleted",
        _ => "changed",
    }
}

/// A ref's name, with its repository unless that is the project's.
pub fn ref_name(host: &HostPaths, git_dir: &Path, change: &RefChange) -> String {
    let own = git_dir == host.project.join(".git");
    let place = if own { String::new() } else { format!(" in {}", name(host, git_dir)) };
    format!("{}{place}", printable(&change.name))
}

pub fn ref_value(value: Option<&str>) -> String {
    match value {
        None => "nothing".into(),
        Some(id) if is_id(id) => id[..SHORT_ID].into(),
        Some(other) => printable(other.strip_prefix("ref: ").unwrap_or(other)),
    }
}

/// A line for each commit, beneath its ref's.
pub fn commit_lines(commits: &Commits, label: &str, colour: Colour) -> Vec<String> {
    let more = commits.has_more.then_some("and more");
    let lines = commits.lines.iter().map(String::as_str).chain(more);
    lines.map(|line| format!("         {}", colour.paint(&format!("{label} {line}")))).collect()
}

/// The foreground colours and the bold face of ECMA-48.
#[derive(Clone, Copy)]
pub enum Colour {
    Bold = 1,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

impl Colour {
    /// The text stays plain unless stdout is a terminal that wants colour.
    pub fn paint(self, text: &str) -> String {
        static IS_WANTED: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
            std::io::stdout().is_terminal()
                && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
                && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
        });
        if *IS_WANTED { format!("\x1b[{}m{text}\x1b[0m", self as u8) } else { text.to_owned() }
    }
}
