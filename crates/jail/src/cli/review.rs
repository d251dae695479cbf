//! `jail diff` and `jail undo`.

use super::error::{CommandError, require_outside};
use crate::Result;
use crate::output::{confirm, print, say};
use jail_policy::Policy;
use jail_resolve::HostPaths;
use jail_spec::text::printable;
use jail_state::runs::Run;
use jail_state::undo::{Change, Changes, Current, State, restore};
use jail_sys::files::FileError;
use std::path::{Path, PathBuf};

const NOT_COVERED: &str = "not covered: dependency and build folders, git's object store, the private home, owners and times";

fn load(host: &HostPaths, back: usize) -> Result<(Run, Changes)> {
    let run = super::runs::chosen(host, back)?;
    if run.about().is_ok_and(|about| !about.mode.records_changes()) {
        return Err(CommandError::NotRecorded.into());
    }
    let changes =
        Changes::read(&run.path).map_err(FileError::at("read the undo record in", &run.path))?;
    if changes.is_damaged {
        say("part of the undo record is damaged, so some changes may be missing here");
    }
    if changes.is_unfinished && !run.is_running() {
        say("the run was cut short, so a file that it was still writing counts as edited since");
    }
    Ok((run, changes))
}

fn name(host: &HostPaths, path: &Path) -> String {
    printable(path.strip_prefix(&host.project).unwrap_or(path))
}

fn verb(change: &Change) -> &'static str {
    match (&change.before, &change.now) {
        (State::Absent, _) => "added",
        (State::Lost(_), _) => "not kept",
        (_, Current::Absent) => "deleted",
        _ => "changed",
    }
}

pub fn diff(stat: bool, back: usize) -> Result {
    require_outside("diff")?;
    let host = HostPaths::find()?;
    let (run, changes) = load(&host, back)?;
    let rules = Policy::merge(Vec::new(), &host.dirs())?.write_rules();
    let watched = |change: &Change| {
        rules.watch_reason(change.path.strip_prefix(&host.project).unwrap_or(&change.path))
    };
    let is_gits = |change: &&Change| {
        change.path.iter().any(|name| name == ".git")
            && watched(change).is_none()
            && !change.path.ends_with("config")
    };
    let is_new_folder = |change: &&Change| {
        matches!((&change.before, &change.now), (State::Absent, Current::Folder { .. }))
    };
    let (gits, mut shown): (Vec<&Change>, Vec<&Change>) = changes.list.iter().partition(is_gits);
    shown.sort_by_key(|change| (watched(change).is_none(), is_new_folder(change)));
    for change in &shown {
        let mut notes: Vec<String> =
            watched(change).map(|reason| format!("watched: {reason}")).into_iter().collect();
        match (&change.before, &change.now) {
            (State::Lost(reason), _) => notes.push(printable(reason)),
            (State::File { mode: old, .. }, Current::File { mode: new, .. })
            | (State::Folder { mode: old }, Current::Folder { mode: new })
                if old != new =>
            {
                notes.push(format!("mode {old:o} to {new:o}"))
            }
            _ => {}
        }
        notes.extend(
            (change.is_edited_since && !run.is_running()).then(|| "edited since the run".into()),
        );
        let slash = if matches!(change.now, Current::Folder { .. }) { "/" } else { "" };
        let notes =
            if notes.is_empty() { String::new() } else { format!("  ({})", notes.join("; ")) };
        print(format!("{:<8} {}{slash}{notes}", verb(change), name(&host, &change.path)));
    }
    if !gits.is_empty() {
        print(format!("changed  {} of git's own files, such as refs and the index", gits.len()));
    }
    for change in shown.iter().filter(|_| !stat) {
        let name = name(&host, &change.path);
        match changes.patch(change) {
            Some(lines) if lines.is_empty() => {}
            Some(lines) => print(format!("\n--- a/{name}\n+++ b/{name}\n{}", lines.join("\n"))),
            None => print(format!("\n{name} is binary, too large to show, or wasn't kept")),
        }
    }
    say(if changes.list.is_empty() {
        format!("the run changed nothing\n{NOT_COVERED}")
    } else {
        NOT_COVERED.into()
    });
    Ok(0)
}

pub fn undo(yes: bool, paths: &[PathBuf], back: usize) -> Result {
    require_outside("undo")?;
    let host = HostPaths::find()?;
    if Run::all(&host.project_state())?.iter().any(Run::is_running) {
        return Err(CommandError::StillRunning.into());
    }
    let (_, changes) = load(&host, back)?;
    let paths: Vec<PathBuf> = paths.iter().map(|path| lexical(&host.folder.join(path))).collect();
    if let Some(path) =
        paths.iter().find(|path| !changes.list.iter().any(|change| change.path.starts_with(path)))
    {
        say(format!("{} is as it was before the run, or isn't covered", name(&host, path)));
    }
    // A deleted file needs its deleted folders back.
    let is_named = |change: &&Change| {
        let is_way = |path: &PathBuf| {
            path.starts_with(&change.path) && matches!(change.before, State::Folder { .. })
        };
        paths.is_empty() || paths.iter().any(|path| change.path.starts_with(path) || is_way(path))
    };
    let wanted: Vec<&Change> = changes.list.iter().filter(is_named).collect();
    if wanted.is_empty() {
        print("nothing to undo");
        return Ok(changes.is_damaged.into());
    }
    if !yes {
        wanted
            .iter()
            .take(40)
            .for_each(|change| print(format!("{:<8} {}", verb(change), name(&host, &change.path))));
        if !confirm(&format!("Take back these {} change(s)?", wanted.len()), "jail undo")? {
            return Ok(1);
        }
    }
    let restored = restore(&changes, &wanted);
    for (path, reason) in &restored.left {
        say(format!("left {} as it is: {}", name(&host, path), printable(reason)));
    }
    print(format!("took back {} change(s)", restored.done));
    say(NOT_COVERED);
    Ok((!restored.left.is_empty() || changes.is_damaged).into())
}

/// Resolves `..` without looking at the files, since the run may have left links among them.
fn lexical(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut path, part| {
        if part == std::path::Component::ParentDir {
            _ = path.pop()
        } else {
            path.push(part)
        }
        path
    })
}
