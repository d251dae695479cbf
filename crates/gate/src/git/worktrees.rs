//! Keeps the slot, `worktrees/NAME`, of each linked worktree that lies outside the writable trees.
//!
//! Git prunes a slot when it can't find the work tree. The slot holds that worktree's `HEAD` and
//! index, so without it the worktree is no longer a repository.

use super::config::Repositories;
use super::layout::{is_named, is_repository};
use crate::descriptors::id_of;
use crate::paths::Place;
use crate::reply::Outcome;
use crate::rules::{Change, Rules};
use jail_spec::paths::lexical;
use jail_spec::text::printable;
use jail_spec::write_rules::{Area, Verdict, names};
use jail_sys::files;
use rustix::fs::{FileType, lstat};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Whether a slot may be moved to `target`. Claude Code sets one aside in `worktrees/NAME/` before
/// it deletes it. From either place, its `commondir` leads no higher than the repository.
pub(super) fn may_hold_slot(target: &Path) -> bool {
    let mut above = target.ancestors().skip(1);
    above.next().is_some_and(|dir| is_named(dir, "worktrees"))
        || above.next().is_some_and(holds_slots)
}

fn holds_slots(dir: &Path) -> bool {
    is_named(dir, "worktrees") && dir.parent().is_some_and(is_repository)
}

pub(super) fn check(
    rules: &Rules,
    repositories: &Repositories,
    place: &Place,
    change: Change,
) -> Outcome<()> {
    if matches!(change, Change::Create(_) | Change::Metadata) || rules.area(place) != Area::Work {
        return Ok(());
    }
    if !names(&place.path).iter().any(|name| name.as_str() == "worktrees") {
        return Ok(());
    }
    if change == Change::Leave(FileType::Directory) && holds_slots(&place.path) {
        for slot in std::fs::read_dir(&place.path)? {
            check_slot(rules, repositories, &slot?.path())?;
        }
    }
    let is_slot = |dir: &&Path| dir.parent().is_some_and(holds_slots);
    match place.path.ancestors().find(is_slot) {
        Some(slot) if breaks_slot(slot, &place.path, change) => {
            check_slot(rules, repositories, slot)
        }
        _ => Ok(()),
    }
}

/// Refuses to give up a slot whose work tree lies outside.
fn check_slot(rules: &Rules, repositories: &Repositories, slot: &Path) -> Outcome<()> {
    if rules.spec().git.stale_worktrees.iter().any(|stale| stale == slot)
        || lstat(slot).is_ok_and(|stat| repositories.is_new_slot(id_of(&stat)))
    {
        return Ok(());
    }
    let tree = match files::read(&slot.join("gitdir"), MAX_FILE_BYTES) {
        Ok(Some(text)) => work_tree(slot, &text),
        Ok(None) => return Ok(()),
        Err(error) => return Err(rules.refuse_with(slot, error, None)),
    };
    if is_writable(rules, &tree) {
        return Ok(());
    }
    let reason = format!(
        "it belongs to the worktree {}, which lies outside the jail; remove or prune that outside",
        printable(&tree)
    );
    Err(rules.refuse_with(slot, reason, None))
}

/// `git gc` and `git branch -m` do update other worktrees' refs and logs, through lock files.
fn breaks_slot(slot: &Path, path: &Path, change: Change) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    match change {
        Change::Write | Change::Arrive(_) => path == slot.join("gitdir"),
        Change::Remove(FileType::Directory) => path == slot || path.parent() == Some(slot),
        _ if path != slot && name.ends_with(b".lock") => false,
        _ if path.parent() == Some(&slot.join("reftable")) => is_live_table(slot, name),
        _ => true,
    }
}

fn is_live_table(slot: &Path, name: &[u8]) -> bool {
    match files::read(&slot.join("reftable/tables.list"), MAX_FILE_BYTES) {
        Ok(Some(list)) => {
            name == b"tables.list" || list.split(|byte| *byte == b'\n').any(|table| table == name)
        }
        Ok(None) | Err(_) => true,
    }
}

/// The work tree that a slot's `gitdir` file names. Git writes that path with no link in it.
fn work_tree(slot: &Path, gitdir: &[u8]) -> PathBuf {
    let mut tree = lexical(&slot.join(OsStr::from_bytes(gitdir.trim_ascii_end())));
    tree.pop();
    tree
}

/// Whether the tree is one that the command sees as the host does, and could remove itself.
fn is_writable(rules: &Rules, tree: &Path) -> bool {
    let root = rules.spec().root_of(tree).filter(|root| root.area == Area::Work);
    root.is_some_and(|root| !matches!(rules.spec().judge(root, tree), Verdict::Protected(_)))
}
