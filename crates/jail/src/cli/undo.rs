//! `jail undo` and `jail redo`.

use super::changes::{
    self, Colour, NOT_COVERED, REFS_WITH_COMMITS, commit_lines, name, ref_name, ref_value, verb,
};
use super::error::{CommandError, require_outside};
use crate::Result;
use crate::arguments::Which;
use crate::output::{confirm, print, say};
use crate::progress::Bar;
use crate::protected_file::write_as_owner;
use jail_resolve::HostPaths;
use jail_spec::paths::lexical;
use jail_spec::text::printable;
use jail_state::runs::Run;
use jail_state::undo::{self, Change, Changes, Found, Obstacle, Purpose, Restored, State, Undone};
use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const TIME_TO_END: Duration = Duration::from_millis(500);

const LISTED_FILES: usize = 40;
/// Of the files that stay because of one other, this many are named.
const LISTED_COMPANIONS: usize = 5;

pub fn undo(yes: bool, paths: &[PathBuf], which: &Which) -> Result {
    require_outside("undo")?;
    let host = HostPaths::find()?;
    let run = changes::chosen(&host, which)?;
    let (_lock, _) = prepare(&host)?;
    let _owner = write_as_owner(&host.project)?;
    let mut changes = changes::read(&host, &run.path, Purpose::Restore)?;
    if !paths.is_empty() {
        narrow(&host, &mut changes, paths);
    }
    let is_complete = changes::report_gaps(&host, &changes);
    if changes.is_empty() {
        print("nothing to undo");
        return Ok((!is_complete).into());
    }
    if !agree(&host, &changes, yes, verb, "Take back", "jail undo")? {
        return Ok(1);
    }
    let restored = undo::undo(&changes, &Bar::new(true));
    report_left(&host, &restored, |obstacle| changes::shorten(&host, obstacle));
    let way_back = if restored.done > 0 { "; `jail redo` brings them back" } else { "" };
    print(format!("took back {} change(s){way_back}", restored.done));
    say(NOT_COVERED);
    Ok((!restored.left.is_empty() || !is_complete).into())
}

pub fn redo(yes: bool) -> Result {
    require_outside("redo")?;
    let host = HostPaths::find()?;
    if Run::all(&super::runs::project_state(&host)?)?.is_empty() {
        return Err(CommandError::NoRuns(host.project).into());
    }
    let (_lock, undos) = prepare(&host)?;
    let _owner = write_as_owner(&host.project)?;
    for undone in undos {
        let changes = changes::read(&host, &undone.store, Purpose::Restore)?;
        // What an earlier redo had to leave has been reported, and mustn't block the undos before.
        let is_spent = changes.is_empty() && !changes.is_damaged
            || undone.is_partly_redone() && !changes.can_restore();
        if is_spent && !undone.is_unfinished() {
            continue;
        }
        let is_complete = changes::report_gaps(&host, &changes);
        if !agree(&host, &changes, yes, redo_verb, "Bring back", "jail redo")? {
            return Ok(1);
        }
        let restored = undo::redo(&undone, &changes, &Bar::new(true))?;
        report_left(&host, &restored, |obstacle| match obstacle {
            Obstacle::Edited => "it was edited after the undo".into(),
            other => changes::shorten(&host, other),
        });
        point_to_copies(&host, &changes);
        print(format!("brought back {} change(s)", restored.done));
        return Ok((!restored.left.is_empty() || !is_complete).into());
    }
    print("nothing to redo");
    Ok(0)
}

/// Keeps other undos out, and clears up after any that was killed. Also lists them, the latest first.
fn prepare(host: &HostPaths) -> Result<(File, Vec<Undone>)> {
    let runs = require_no_jail(host)?;
    let lock = undo::lock(&host.project_state())?;
    let undos = Undone::all(runs.iter().map(|run| run.path.as_path()))?;
    for undone in &undos {
        undo::sweep(undone, &host.project);
    }
    Ok((lock, undos))
}

fn require_no_jail(host: &HostPaths) -> Result<Vec<Run>> {
    // A jail that was just killed holds its lock until its last thread and fork have gone.
    let deadline = Instant::now() + TIME_TO_END;
    loop {
        let runs = Run::all(&host.project_state())?;
        if !runs.iter().any(Run::is_running) {
            return Ok(runs);
        }
        if Instant::now() >= deadline {
            return Err(CommandError::StillRunning.into());
        }
        std::thread::sleep(TIME_TO_END / 20);
    }
}

fn narrow(host: &HostPaths, changes: &mut Changes, paths: &[PathBuf]) {
    let paths: Vec<PathBuf> = paths.iter().map(|path| lexical(&host.folder.join(path))).collect();
    changes.narrow_to(&paths);
    for path in &paths {
        if !changes.list.iter().any(|change| change.path.starts_with(path))
            && !changes.repositories.iter().any(|repository| repository.git_dir.starts_with(path))
        {
            say(format!("{} is as it was before the run, or isn't covered", name(host, path)));
        }
    }
}

/// What the run did to a path, given what the undo did.
fn redo_verb(change: &Change) -> &'static str {
    match (&change.before, &change.now) {
        (State::Absent, _) => "deleted",
        (_, Found::Absent) => "added",
        _ => "changed",
    }
}

/// Shows what is about to happen, and asks unless the user has said yes. Refs are always shown.
fn agree(
    host: &HostPaths,
    changes: &Changes,
    yes: bool,
    verb: fn(&Change) -> &'static str,
    action: &str,
    command: &'static str,
) -> Result<bool> {
    let ready = || changes.list.iter().filter(|change| change.obstacle.is_none());
    if !yes {
        let listed = ready().filter(|change| !change.is_gits).take(LISTED_FILES);
        let lines =
            listed.map(|change| format!("{:<8} {}", verb(change), name(host, &change.path)));
        let lines: Vec<String> = lines.collect();
        lines.iter().for_each(print);
        if ready().count() > lines.len() {
            print(format!("and {} more, git's own files included", ready().count() - lines.len()));
        }
    }
    let count = ready().count() + print_moves(host, changes);
    if yes || count == 0 {
        return Ok(true);
    }
    let is_agreed = confirm(&format!("{action} these {count} change(s)?"), command)?;
    // The question may have been open for a long time.
    require_no_jail(host)?;
    Ok(is_agreed)
}

/// Lists the refs that will move, with their commits, and the indexes. Returns how many there are.
fn print_moves(host: &HostPaths, changes: &Changes) -> usize {
    let mut count = 0;
    for repository in &changes.repositories {
        for change in repository.refs.iter().filter(|change| change.obstacle.is_none()) {
            let name = ref_name(host, &repository.git_dir, change);
            let (from, to) =
                (ref_value(change.after.as_deref()), ref_value(change.before.as_deref()));
            print(format!("moving   {name} from {from} to {to}"));
            if count < REFS_WITH_COMMITS {
                let [dropped, returned] = changes.commits(repository, change);
                commit_lines(&dropped, "drops", Colour::Red).into_iter().for_each(print);
                commit_lines(&returned, "gains", Colour::Green).into_iter().for_each(print);
            }
            count += 1;
        }
        if let Some(index) = repository.index.as_ref().filter(|index| index.paths > 0) {
            let file = name(host, &repository.git_dir.join("index"));
            print(format!("setting  {} path(s) in {file}", index.paths));
            count += 1;
        }
    }
    count
}

fn report_left(host: &HostPaths, restored: &Restored, reason: impl Fn(&Obstacle) -> String) {
    let mut companions: BTreeMap<&Path, usize> = BTreeMap::new();
    for (path, obstacle) in &restored.left {
        if let Obstacle::GoesWith(cause) | Obstacle::OtherFolder(cause) = obstacle {
            let count = companions.entry(cause).or_default();
            *count += 1;
            if *count > LISTED_COMPANIONS {
                continue;
            }
        }
        say(format!("left {} as it is: {}", name(host, path), reason(obstacle)));
    }
    for (cause, count) in companions.into_iter().filter(|(_, count)| *count > LISTED_COMPANIONS) {
        say(format!("left {} more because of {}", count - LISTED_COMPANIONS, name(host, cause)));
    }
}

/// Undo's store may hold the only copy of a file that redo couldn't put back.
fn point_to_copies(host: &HostPaths, changes: &Changes) {
    let is_sound =
        |change: &&Change| change.obstacle.as_ref().is_some_and(|it| *it != Obstacle::Damaged);
    for change in changes.list.iter().filter(|change| !change.is_gits).filter(is_sound) {
        if let Some(copy) = changes.kept_path(change) {
            say(format!(
                "what undo took from {} is in {}",
                name(host, &change.path),
                printable(copy)
            ));
        }
    }
}
