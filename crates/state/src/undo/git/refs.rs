//! Moves a ref back only if it still points where the run left it, and only to objects that exist.

use super::index::IndexChange;
use super::layout::{GitDirs, Regime};
use super::program::{Commits, Git};
use super::ref_store;
use crate::undo::history::Keeping;
use crate::undo::journal::{Journal, RefHistory, push};
use crate::undo::obstacle::{Obstacle, cannot_keep};
use jail_spec::undo::{Fact, Head, Move};
use jail_sys::git_refs::{self, Refs, common_dir, is_id};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

/// A ref that the run moved, and that isn't back. A value is an id or `ref: NAME`.
#[derive(Clone, Debug)]
pub struct RefChange {
    pub name: OsString,
    pub before: Option<String>,
    /// Where the run left it.
    pub after: Option<String>,
    pub obstacle: Option<Obstacle>,
}

pub fn compare(journal: &Journal, git_dirs: &GitDirs) -> Vec<Repository> {
    let mut repositories = Vec::new();
    for git_dir in git_dirs.with(Regime::Values) {
        let history = journal.repositories.get(git_dir);
        let mut refs = history.map(|history| moved_refs(git_dir, history)).unwrap_or_default();
        if let Some(root) = journal.replaced_roots.iter().find(|root| git_dir.starts_with(root)) {
            for change in &mut refs {
                change.obstacle = Some(Obstacle::OtherFolder(root.clone()));
            }
        }
        let start = history.and_then(|history| history.head.as_ref()?.commit.clone());
        repositories.push(Repository { git_dir: git_dir.to_owned(), refs, index: None, start });
    }
    for number in 0..repositories.len() {
        keep_head_with_its_branch(journal, &mut repositories, number);
    }
    repositories
}

fn moved_refs(git_dir: &Path, history: &RefHistory) -> Vec<RefChange> {
    let refs = Refs::open(git_dir);
    let mut changes = Vec::new();
    for (Move { name, from, to }, is_interleaved) in history.moves.values() {
        let now =
            refs.as_ref().map_err(|error| error.kind().into()).and_then(|refs| refs.get(name));
        let obstacle = match now {
            _ if from == to => continue,
            Ok(now) if now == *from => continue,
            Ok(now) if now == *to && !is_interleaved => None,
            Ok(_) => Some(Obstacle::Moved),
            Err(error) => Some(error.into()),
        };
        changes.push(RefChange {
            name: name.clone(),
            before: from.clone(),
            after: to.clone(),
            obstacle,
        });
    }
    changes
}

/// `HEAD` stays on a branch that the user has worked on, and a branch stays that the user is on.
fn keep_head_with_its_branch(journal: &Journal, repositories: &mut [Repository], number: usize) {
    let git_dir = repositories[number].git_dir.clone();
    let common = common_dir(&git_dir);
    let Ok(Head { branch: Some(branch), .. }) = git_refs::head(&git_dir) else { return };
    if find(repositories, common, &branch).is_some_and(|change| change.obstacle.is_some())
        && let Some(head) = find(repositories, &git_dir, "HEAD".as_ref())
    {
        head.obstacle.get_or_insert(Obstacle::GoesWith(common.join(&branch)));
    }
    let start = journal.repositories.get(&git_dir).and_then(|history| history.head.as_ref());
    let began_there = start.is_none_or(|start| start.branch.as_ref() == Some(&branch));
    if !began_there
        && head_afterwards(repositories, &git_dir).branch.as_ref() == Some(&branch)
        && let Some(change) = find(repositories, common, &branch).filter(|it| it.before.is_none())
    {
        change.obstacle.get_or_insert(Obstacle::CheckedOut);
    }
}

fn find<'a>(all: &'a mut [Repository], git_dir: &Path, name: &OsStr) -> Option<&'a mut RefChange> {
    let repository = all.iter_mut().find(|repository| repository.git_dir == git_dir)?;
    repository.refs.iter_mut().find(|change| change.name == name)
}

/// Where `HEAD` will be once the refs are back. One that can't be read is nowhere.
pub fn head_afterwards(repositories: &[Repository], git_dir: &Path) -> Head {
    let head = git_refs::head_by(git_dir, |dir, name| {
        let changes = repositories.iter().filter(|it| it.git_dir == dir).flat_map(|it| &it.refs);
        match changes.filter(|change| change.obstacle.is_none()).find(|change| change.name == name)
        {
            Some(change) => Ok(change.before.clone()),
            None => Refs::open(dir)?.get(name),
        }
    });
    head.unwrap_or_default()
}

/// Records where `HEAD` is, before anything in any repository moves.
pub fn record_head(repository: &Repository, keeping: Keeping<'_>) -> Result<(), Obstacle> {
    let head = git_refs::head(&repository.git_dir).unwrap_or_default();
    record(keeping, &repository.git_dir, [Fact::Head(head)])
}

fn record(
    keeping: Keeping<'_>,
    git_dir: &Path,
    facts: impl IntoIterator<Item = Fact>,
) -> Result<(), Obstacle> {
    let Some(keeper) = keeping.keeper()? else { return Ok(()) };
    let mut records = Vec::new();
    for fact in facts {
        push(&mut records, git_dir, fact)?;
    }
    keeper.write(&records).map_err(|error| cannot_keep(&error))
}

/// Returns the outcome for each of the repository's refs.
pub fn restore(
    git: &Git,
    repository: &Repository,
    keeping: Keeping<'_>,
    prepared: Result<(), Obstacle>,
) -> Vec<Result<(), Obstacle>> {
    let Repository { git_dir, .. } = repository;
    let mut changes = repository.refs.clone();
    let checked = prepared.and_then(|()| Ok(check_objects(git, git_dir, &mut changes)?));
    let back = |change: &RefChange| Move {
        name: change.name.clone(),
        from: change.after.clone(),
        to: change.before.clone(),
    };
    let moves: Vec<Move> = changes.iter().filter(|it| it.obstacle.is_none()).map(back).collect();
    let outcomes = checked
        .and_then(|()| record(keeping, git_dir, moves.iter().cloned().map(Fact::Ref)))
        .and_then(|()| ref_store::apply(git_dir, &moves));
    let mut outcomes = outcomes.unwrap_or_else(|all| vec![Err(all); moves.len()]).into_iter();
    let outcome = |change: RefChange| match change.obstacle {
        Some(obstacle) => Err(obstacle),
        None => outcomes.next().unwrap_or(Ok(())),
    };
    changes.into_iter().map(outcome).collect()
}

/// The user's `git gc` may have pruned what the run, or an undo, left unreachable.
fn check_objects(git: &Git, git_dir: &Path, changes: &mut [RefChange]) -> io::Result<()> {
    fn id(value: &Option<String>) -> Option<&str> {
        value.as_deref().filter(|value| is_id(value))
    }
    let wanted = changes.iter().filter(|change| change.obstacle.is_none());
    let tips: Vec<&str> = wanted.filter_map(|change| id(&change.before)).collect();
    if tips.is_empty() {
        return Ok(());
    }
    // What a ref points at is complete, so the walk can stop there.
    let head = git_refs::head(git_dir).unwrap_or_default().commit;
    let current = changes.iter().filter(|change| change.obstacle.is_none());
    let ends: Vec<&str> = current.filter_map(|change| id(&change.after)).chain(id(&head)).collect();
    let ends = git.existing(git_dir, &ends)?;
    let ends: Vec<&str> = ends.iter().map(String::as_str).collect();
    if git.is_complete(git_dir, &tips, &ends)? {
        return Ok(());
    }
    let mut gone = Vec::new();
    for change in changes.iter_mut().filter(|change| change.obstacle.is_none()) {
        if let Some(tip) = id(&change.before)
            && !git.is_complete(git_dir, &[tip], &ends)?
        {
            change.obstacle = Some(Obstacle::MissingObjects);
            if change.after.is_none() {
                gone.push(format!("ref: {}", change.name.to_string_lossy()));
            }
        }
    }
    // `HEAD` mustn't go to a branch that can't come back, nor lose the branch that it then stays on.
    let head = changes.iter_mut().find(|change| change.name == "HEAD");
    let Some(head) =
        head.filter(|it| it.obstacle.is_some() || it.before.iter().any(|to| gone.contains(to)))
    else {
        return Ok(());
    };
    head.obstacle.get_or_insert(Obstacle::MissingObjects);
    let branch =
        head.after.as_deref().and_then(|value| value.strip_prefix("ref: ")).map(OsString::from);
    for change in
        changes.iter_mut().filter(|it| Some(&it.name) == branch.as_ref() && it.before.is_none())
    {
        change.obstacle.get_or_insert(Obstacle::GoesWith(git_dir.join("HEAD")));
    }
    Ok(())
}

/// What the run did to a repository that was there before it, and still is.
pub struct Repository {
    pub git_dir: PathBuf,
    pub refs: Vec<RefChange>,
    pub index: Option<IndexChange>,
    /// Where `HEAD` was. The commits of a new branch are counted from there.
    pub(super) start: Option<String>,
}

impl Repository {
    pub(in crate::undo) fn can_restore(&self) -> bool {
        self.refs.iter().any(|change| change.obstacle.is_none())
            || self.index.as_ref().is_some_and(|index| index.paths > 0)
    }

    /// The commits that moving a ref back would take off it, and those that it would bring back.
    pub(in crate::undo) fn commits(&self, git: &Git, change: &RefChange) -> [Commits; 2] {
        let commit = |value: &Option<String>| value.clone().filter(|value| is_id(value));
        let (before, after) = (commit(&change.before), commit(&change.after));
        [(&after, &before), (&before, &after)].map(|(tip, base)| match tip {
            Some(tip) => {
                let base = base.as_ref().or(self.start.as_ref());
                // The list only informs, and the ids are shown in any case.
                git.commits(&self.git_dir, tip, base).unwrap_or_default()
            }
            None => Commits::default(),
        })
    }
}
