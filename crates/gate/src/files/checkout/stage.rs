//! Takes a change to a protected file, without making it.

use crate::files::content_rules::rule_for;
use crate::files::pending::{Pending, PendingChange};
use crate::files::staged::Staged;
use crate::files::state::Files;
use crate::git::{GitRefusal, git_objection, work_tree_above};
use crate::paths::{Caller, Entry, Place};
use crate::reply::Outcome;
use crate::rules::Rules;
use jail_spec::write_rules::{Area, Verdict};
use rustix::io::Errno;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

/// The gate looks at each pending change after every call, and a file takes two descriptors.
const MAX_PENDING: usize = 10_000;
const MAX_OPEN: usize = 64;

/// The work tree of `place`, if a change there is to be staged instead of refused.
pub fn may_stage(files: &mut Files, caller: &Caller, place: &Place) -> Option<PathBuf> {
    if !files.checkout.may_be_in_use()
        && !matches!(files.rules.verdict(place), Verdict::Protected(_))
    {
        return None;
    }
    let rules = &files.rules;
    if rules.area(place) != Area::Work || files.checkout.pending.len() >= MAX_PENDING {
        return None;
    }
    // Anything else that writes a vetted file, such as a hook, gets a draft that it can read back.
    let is_gits_vetted = || rule_for(rules, place).is_some() && caller.is_named("git");
    if !is_protected(rules, place) && !is_gits_vetted() || !files.checkout.is_git_at_work(caller) {
        return None;
    }
    work_tree_above(files.rules.spec(), &place.path).map(PathBuf::from)
}

fn is_protected(rules: &Rules, place: &Place) -> bool {
    matches!(rules.verdict(place), Verdict::Protected(_))
        || git_objection(rules.spec(), rules.root(place), &place.path) == Some(GitRefusal::Hook)
}

/// The rule for a file that is vetted and no more, and so may get any content that adds no code.
pub(super) fn only_vetted_by(rules: &Rules, place: &Place) -> Option<usize> {
    rule_for(rules, place).filter(|_| !is_protected(rules, place))
}

/// Tells whether the removal has been staged.
pub fn stage_removal(files: &mut Files, caller: &Caller, place: &Place) -> bool {
    // A hook in a new work tree may be removed like any other file.
    if !matches!(files.rules.verdict(place), Verdict::Protected(_)) {
        return false;
    }
    let Some(work_tree) = may_stage(files, caller, place) else { return false };
    add(files, caller, place, work_tree, PendingChange::Removal);
    true
}

/// Tells whether the link has been staged.
pub fn stage_link(
    files: &mut Files,
    caller: &Caller,
    entry: &Entry,
    place: &Place,
    target: &[u8],
) -> Outcome<bool> {
    let Some(work_tree) = may_stage(files, caller, place) else { return Ok(false) };
    require_absent(files, entry, place)?;
    add(files, caller, place, work_tree, PendingChange::Link(target.to_vec()));
    Ok(true)
}

/// Returns a file in memory for the caller to write to, if the change is to be staged.
pub fn stage_file(
    files: &mut Files,
    caller: &Caller,
    entry: &Entry,
    mode: u32,
    must_be_new: bool,
) -> Outcome<Option<OwnedFd>> {
    let Some(place) = &entry.place else { return Ok(None) };
    let Some(work_tree) = may_stage(files, caller, place) else { return Ok(None) };
    if must_be_new {
        require_absent(files, entry, place)?;
    } else if only_vetted_by(&files.rules, place).is_some() {
        return Ok(None);
    }
    let is_open = |pending: &&Pending| matches!(pending.change, PendingChange::File { .. });
    if files.checkout.pending.values().filter(is_open).count() >= MAX_OPEN {
        return Ok(None);
    }
    let (memory, for_writer) = Staged::new(&files.resolver.own_fds, entry, place)?;
    let is_executable = mode & libc::S_IXUSR != 0;
    let change = PendingChange::File { memory, is_executable, writer: caller.process };
    add(files, caller, place, work_tree, change);
    Ok(Some(for_writer))
}

/// To the caller, a file whose removal is pending is gone already.
fn require_absent(files: &Files, entry: &Entry, place: &Place) -> Outcome<()> {
    let pending = files.checkout.pending.get(&place.path);
    let is_removed = pending.is_some_and(|it| matches!(it.change, PendingChange::Removal));
    if !is_removed && entry.stat()?.is_some() {
        return Err(Errno::EXIST.into());
    }
    Ok(())
}

fn add(
    files: &mut Files,
    caller: &Caller,
    place: &Place,
    work_tree: PathBuf,
    change: PendingChange,
) {
    let pending = Pending { place: place.clone(), work_tree, umask: caller.umask.get(), change };
    files.checkout.pending.insert(place.path.clone(), pending);
}
