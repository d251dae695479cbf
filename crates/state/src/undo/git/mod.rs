//! Git as refs and an index. Its files change under the user's `git status` and `git gc` while
//! what they mean stays, so undo compares and moves values.

mod index;
mod layout;
mod lock_file;
mod program;
mod ref_store;
mod refs;

pub use index::IndexChange;
pub use layout::{GitDirs, Regime};
pub use lock_file::release_stale_locks;
pub use program::{Commits, Git};
pub use refs::{RefChange, Repository};

use super::history::Keeping;
use super::item::{Item, Role, beneath};
use super::journal::Journal;
use super::obstacle::{Obstacle, Restored};
use jail_spec::undo::State;
use jail_sys::git_refs::{self, is_id};
use layout::STASH_LOG;
use std::path::Path;

/// Compares the refs and indexes, and takes the files that they are in out of `items`.
pub(super) fn compare(
    git: &Git,
    journal: &Journal,
    git_dirs: &GitDirs,
    items: &mut [Item<'_>],
) -> Vec<Repository> {
    for git_dir in git_dirs.with(Regime::Whole) {
        if let Some(index) = item_at(items, &git_dir.join("index"))
            && index.obstacle == Some(Obstacle::Edited)
            && index::is_only_refreshed(git, journal, git_dir, index)
        {
            index.obstacle = None;
        }
    }
    for git_dir in git_dirs.with(Regime::RefsAsFiles) {
        // An index with nothing staged goes back with its branch, however often git has refreshed it.
        let branch = git_refs::head(git_dir).ok().and_then(|head| head.branch);
        let branch = branch.and_then(|branch| item_at(items, &git_dir.join(branch)));
        if branch.is_some_and(|branch| branch.differs() && branch.obstacle.is_none())
            && let Some(index) = item_at(items, &git_dir.join("index"))
            && index.obstacle == Some(Obstacle::Edited)
            && index::is_clean(git, git_dir)
        {
            index.obstacle = None;
        }
    }
    let mut repositories = refs::compare(journal, git_dirs);
    for number in 0..repositories.len() {
        let git_dir = repositories[number].git_dir.clone();
        let head = refs::head_afterwards(&repositories, &git_dir);
        let start = journal.repositories.get(&git_dir).and_then(|history| history.head.as_ref());
        let is_head_back = start.is_none_or(|start| start.commit == head.commit);
        if !is_head_back {
            // Such files as `MERGE_HEAD` are about where `HEAD` was.
            let within = beneath(items, &git_dir);
            for item in items[within].iter_mut().filter(|item| item.role == Role::Incidental) {
                item.role = Role::Ignored;
            }
        }
        if let Some(log) = item_at(items, &git_dir.join(STASH_LOG)) {
            check_stash(git, journal, &mut repositories[number], log);
        }
        if let Some(item) = item_at(items, &git_dir.join("index")).filter(|item| item.differs())
            && let Ok(index) = IndexChange::compare(git, journal, &git_dir, item, &head)
        {
            item.role = Role::Ignored;
            repositories[number].index = Some(index).filter(|index| index.paths + index.left > 0);
        }
    }
    repositories.retain(|repository| !repository.refs.is_empty() || repository.index.is_some());
    repositories
}

fn item_at<'a, 'b>(items: &'a mut [Item<'b>], path: &Path) -> Option<&'a mut Item<'b>> {
    let found = items.binary_search_by(|item| item.path.cmp(path)).ok()?;
    items.get_mut(found)
}

/// The stash's log is the list of stashes, so it and the ref go back together or not at all.
fn check_stash(git: &Git, journal: &Journal, repository: &mut Repository, log: &mut Item<'_>) {
    if !log.differs() {
        return;
    }
    let stash = repository.refs.iter_mut().find(|change| change.name == "refs/stash");
    if log.obstacle.is_none() {
        log.obstacle = stash.as_ref().and_then(|stash| stash.obstacle.clone());
    }
    if let Some(State::File { number, .. }) = log.entry.before
        && let Ok(text) = std::fs::read(journal.store.join(jail_spec::undo::kept_name(number)))
    {
        let text = String::from_utf8_lossy(&text);
        let ids = text.lines().filter_map(|line| line.split(' ').nth(1)).filter(|id| is_id(id));
        let ids: Vec<&str> = ids.collect();
        let git_dir = &repository.git_dir;
        // The objects that the run itself removed are about to come back.
        let has_kept_objects = journal.entries.iter().any(|(path, entry)| {
            path.starts_with(git_dir.join("objects"))
                && matches!(entry.before, Some(State::File { .. }))
        });
        if !has_kept_objects
            && git
                .existing(git_dir, &ids)
                .is_ok_and(|found| ids.iter().any(|id| !found.contains(*id)))
        {
            log.obstacle.get_or_insert(Obstacle::MissingObjects);
        }
    }
    if let Some(stash) = stash.filter(|stash| stash.obstacle.is_none()) {
        stash.obstacle.clone_from(&log.obstacle);
    }
}

pub(super) fn restore(
    git: &Git,
    repositories: &[Repository],
    keeping: Keeping<'_>,
    result: &mut Restored,
) {
    let prepared: Vec<_> = repositories.iter().map(|it| refs::record_head(it, keeping)).collect();
    for (repository, prepared) in repositories.iter().zip(&prepared) {
        let outcomes = refs::restore(git, repository, keeping, prepared.clone());
        for (change, outcome) in repository.refs.iter().zip(outcomes) {
            match outcome {
                Ok(()) => result.done += 1,
                Err(obstacle) => {
                    result.left.push((repository.git_dir.join(&change.name), obstacle))
                }
            }
        }
    }
    // What an index should hold depends on where `HEAD` has got to.
    for (repository, prepared) in repositories.iter().zip(prepared) {
        let Some(index) = &repository.index else { continue };
        let path = repository.git_dir.join("index");
        let restored = prepared.and_then(|()| index.restore(git, &repository.git_dir, keeping));
        result.done += usize::from(restored.is_ok() && index.paths > 0);
        match restored {
            Ok(()) if index.left > 0 => result.left.push((path, Obstacle::Edited)),
            Ok(()) => {}
            Err(obstacle) => result.left.push((path, obstacle)),
        }
    }
}
