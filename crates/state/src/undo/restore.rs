//! Puts files back. Each step leaves a path as the run left it or as it was before.
//! So after a kill the same command carries on where it stopped.

use super::changes::Changes;
use super::history::{Keeper, Keeping, Undone};
use super::item::Change;
use super::journal::{Journal, push};
use super::look::Folders;
use super::names::temporary_name;
use super::obstacle::{Obstacle, Restored, cannot_keep};
use super::progress::{self, Progress};
use super::steps::{Act, Step, build, clear, is_index, set_folder_mode, unlock};
use jail_spec::undo::{After, Fact, Found, Stamp, State};
use jail_sys::files::FileError;
use rustix::fs::{AtFlags, unlinkat};
use std::io;
use std::path::Path;

/// Takes a run's changes back, and keeps whatever that removes or overwrites.
pub fn undo(changes: &Changes, progress: &dyn Progress) -> Restored {
    let mut restored = Restored::default();
    if !changes.can_restore() {
        restore(changes, Keeping::Nothing, progress, &mut restored);
        return restored;
    }
    match Keeper::open(&changes.journal, &changes.context) {
        Ok(keeper) => {
            restore(changes, Keeping::In(&keeper), progress, &mut restored);
            // A step that failed half-way may have removed something all the same.
            let has_failed = restored.left.iter().any(|(_, it)| matches!(it, Obstacle::Failed(_)));
            keeper.end(restored.done > 0 || has_failed);
        }
        Err(error) => restore(changes, Keeping::Failed(&error), progress, &mut restored),
    }
    restored
}

/// Removes the temporary files that an undo or a redo left in the project, if it was killed.
pub fn sweep(undone: &Undone, project: &Path) {
    if !undone.is_unfinished() {
        return;
    }
    // This is clean-up. Reading the store in earnest reports what is wrong with it.
    let Ok(mut journal) = Journal::read(&undone.store) else { return };
    if journal.relocate(project).is_err() {
        return;
    }
    let mut folders = Folders::default();
    for path in journal.entries.keys() {
        if let Ok((dir, name)) = folders.place(path) {
            let _ = unlinkat(dir, temporary_name(name), AtFlags::empty());
        }
    }
    for git_dir in journal.repositories.keys() {
        super::git::release_stale_locks(git_dir);
    }
}

/// Takes an undo back. That overwrites only what the undo put there, which the run's store keeps.
pub fn redo(
    undone: &Undone,
    changes: &Changes,
    progress: &dyn Progress,
) -> Result<Restored, FileError> {
    let mut restored = Restored::default();
    undone.begin().map_err(FileError::at("write in", &undone.store))?;
    restore(changes, Keeping::Nothing, progress, &mut restored);
    let is_complete = restored.left.is_empty() && !changes.is_damaged;
    undone.end_redo(is_complete).map_err(FileError::at("write in", &undone.store))?;
    Ok(restored)
}

fn restore(
    changes: &Changes,
    keeping: Keeping<'_>,
    progress: &dyn Progress,
    result: &mut Restored,
) {
    let mut steps: Vec<Step<'_>> = changes.list.iter().map(Step::new).collect();
    let (folders, files): (Vec<usize>, Vec<usize>) =
        (0..steps.len()).partition(|number| steps[*number].involves_a_folder());
    let in_turn = |steps: &mut [Step<'_>], numbers: &mut dyn Iterator<Item = &usize>, act: Act| {
        for number in numbers {
            if steps[*number].obstacle.is_none() {
                steps[*number].obstacle =
                    act(changes, &mut Folders::default(), &steps[*number]).err();
            }
        }
    };
    let at_once = |steps: &mut [Step<'_>], stage, act: Act| {
        let mut numbers = files.clone();
        numbers.retain(|number| steps[*number].obstacle.is_none());
        let work =
            |folders: &mut Folders, number: &usize| act(changes, folders, &steps[*number]).err();
        for (number, obstacle) in numbers.iter().zip(progress::map(progress, stage, &numbers, work))
        {
            steps[*number].obstacle = obstacle;
        }
    };

    // Open the folders up, clear the way from the leaves inward, build outward, then close them.
    keep(changes, &mut steps, &folders, keeping, progress);
    in_turn(&mut steps, &mut folders.iter(), unlock);
    keep(changes, &mut steps, &files, keeping, progress);
    at_once(&mut steps, "removing", clear);
    in_turn(&mut steps, &mut folders.iter().rev(), clear);
    in_turn(&mut steps, &mut folders.iter(), build);
    at_once(&mut steps, "restoring", build);
    in_turn(&mut steps, &mut folders.iter().rev(), set_folder_mode);

    for Step { change, now, kept, obstacle } in steps {
        let Some(obstacle) = obstacle else {
            result.done += 1;
            continue;
        };
        if let (Keeping::In(keeper), Some(kept)) = (keeping, &kept)
            && is_same_file(&Folders::default().look(&change.path), &now)
        {
            keeper.forget(kept);
        }
        result.left.push((change.path.clone(), obstacle));
    }
    // The objects are back by now, and a lock that the run left is gone.
    super::git::restore(&changes.git, &changes.repositories, keeping, result);
}

fn is_same_file(a: &Found, b: &Found) -> bool {
    matches!((a, b), (Found::File { stamp: a, .. }, Found::File { stamp: b, .. }) if a.inode == b.inode)
}

/// Keeps what is at each path, and records that and what is to take its place.
fn keep(
    changes: &Changes,
    steps: &mut [Step<'_>],
    numbers: &[usize],
    keeping: Keeping<'_>,
    progress: &dyn Progress,
) {
    let numbers: Vec<usize> =
        numbers.iter().copied().filter(|number| steps[*number].obstacle.is_none()).collect();
    let kept = progress::map(progress, "keeping", &numbers, |folders, number| {
        let Step { change, now, .. } = &steps[*number];
        let now = if *now == Found::Closed { folders.look(&change.path) } else { now.clone() };
        let keep = |keeper: &Keeper| keeper.keep(folders, &change.path, &now);
        let kept = keeping.keeper()?.map(keep).transpose().map_err(|error| cannot_keep(&error))?;
        Ok((now, kept))
    });
    let mut records = Ok(Vec::new());
    for (number, kept) in numbers.iter().zip(kept) {
        let step = &mut steps[*number];
        match kept {
            Ok((now, kept)) => (step.now, step.kept) = (now, kept),
            Err(obstacle) => step.obstacle = Some(obstacle),
        }
        if let (Keeping::In(keeper), Some(kept)) = (keeping, &step.kept) {
            // With a copy, redo can tell that git has only refreshed an index since.
            let index = is_index(step.change).then(|| changes.open_kept(&step.change.before));
            let copy = index.and_then(|index| keeper.keep_left(index.ok()?).ok());
            records = records.and_then(|records| add_records(records, step.change, kept, copy));
        }
    }
    if let Keeping::In(keeper) = keeping
        && let Err(error) = records.and_then(|records| keeper.write(&records))
    {
        for number in numbers {
            steps[number].obstacle.get_or_insert_with(|| cannot_keep(&error));
        }
    }
}

fn add_records(
    mut records: Vec<u8>,
    change: &Change,
    kept: &State,
    copy: Option<u64>,
) -> io::Result<Vec<u8>> {
    let found = match &change.before {
        State::File { size, mode, .. } => {
            Found::File { size: *size, mode: *mode, stamp: Stamp::default() }
        }
        State::Link(target) => Found::Link(target.clone()),
        State::Folder { mode } => Found::Folder { mode: *mode },
        State::Absent | State::Lost(_) => Found::Absent,
    };
    let (digest, kept_digest) = (change.kept_digest, change.digest);
    let after = After { found, digest, kept_digest, copy, folder: None };
    // In this order, a kill leaves no earlier state on record without the later one.
    push(&mut records, &change.path, Fact::After(after))?;
    push(&mut records, &change.path, Fact::Before(kept.clone()))?;
    Ok(records)
}
