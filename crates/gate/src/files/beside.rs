//! Refuses a new file that is meant to lie beside the project.
//!
//! Inside, the folders around the project belong to the private home or to `/tmp`. The write would
//! succeed, and the user would never find the file. Nothing here is a wall: it guards against loss,
//! so it may go by what the caller says of itself.

use crate::paths::{Caller, Entry, Lookup, Place};
use crate::reply::Outcome;
use crate::rules::Rules;
use jail_spec::Remedy;
use jail_spec::write_rules::Area;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const REASON: &str = "it lies beside the project, so nothing outside the jail would see it";

pub(super) fn check(rules: &Rules, caller: &Caller, lookup: &Lookup, entry: &Entry) -> Outcome<()> {
    let misplaced = entry.place.as_ref().and_then(|place| misplaced(rules, caller, lookup, place));
    match misplaced {
        // `mkdir -p` needs to hear that a name exists.
        Some(branch) if entry.stat()?.is_none() => {
            Err(rules.refuse_with(branch, REASON, Some(grant(branch))))
        }
        _ => Ok(()),
    }
}

/// The remedy for a path outside the writable trees, if it lies beside the project.
pub(super) fn remedy(rules: &Rules, path: &Path) -> Option<Remedy> {
    let surroundings = &rules.spec().surroundings;
    let branch = surroundings.branch(path)?;
    (branch.parent() == surroundings.project.parent() && !is_dotted(branch.file_name()?))
        .then(|| grant(branch))
}

fn grant(path: &Path) -> Remedy {
    Remedy::WriteGrant(path.as_os_str().as_bytes().to_vec())
}

/// The project's neighbour that a new file at `place` is meant for, if there is one.
pub(super) fn misplaced<'a>(
    rules: &Rules,
    caller: &Caller,
    lookup: &Lookup,
    place: &'a Place,
) -> Option<&'a Path> {
    let (root, surroundings) = (rules.root(place), &rules.spec().surroundings);
    if root.area == Area::Work || !surroundings.project.starts_with(&root.path) {
        return None;
    }
    let branch = surroundings.branch(&place.path)?;
    let is_in_dot_folder = is_dotted(branch.strip_prefix(&root.path).ok()?.as_os_str());
    let is_in_use = surroundings.in_use.iter().any(|path| place.path.starts_with(path));
    let is_misplaced = if is_in_use {
        false
    } else if branch.parent() != Some(&root.path) && !is_in_dot_folder {
        // A folder such as `~/src` exists only in order to hold the project.
        true
    } else if branch == place.path {
        // Tools have a use for `~/NAME` and `/tmp/NAME`, so only the spelling tells them apart.
        climbs_out(rules, caller, lookup) || was_told_to_climb(caller, branch)
    } else {
        root.area == Area::Home && !is_in_dot_folder && climbs_out(rules, caller, lookup)
    };
    is_misplaced.then_some(branch)
}

fn is_dotted(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b".")
}

/// Whether the call's path gets here from a writable tree of the user's, by `..`.
fn climbs_out(rules: &Rules, caller: &Caller, lookup: &Lookup) -> bool {
    let path = Path::new(OsStr::from_bytes(&lookup.path));
    if !path.iter().any(|name| name == "..") {
        return false;
    }
    let start = caller.fd_path(lookup.start).unwrap_or_default();
    let whole = Path::new(OsStr::from_bytes(&start)).join(path);
    rules.spec().root_of(&whole).is_some_and(|root| root.area == Area::Work)
}

/// Many programs rewrite a path before they use it, as `mkdir -p ../a/b` does. After `cd ..` there
/// is no `..` left in it either.
fn was_told_to_climb(caller: &Caller, branch: &Path) -> bool {
    let (Some(folder), Some(name)) = (branch.parent(), branch.file_name()) else { return false };
    let spells_it = |word: &String| {
        let parts: Vec<&str> = word.split(['/', '=']).collect();
        parts.windows(2).any(|pair| pair[0] == ".." && name == pair[1])
    };
    let names_it = |word: &String| Path::new(word).iter().next() == Some(name);
    let arguments = caller.words("cmdline");
    let stands_there = || caller.words("environ").contains(&format!("PWD={}", folder.display()));
    let is_in_temporary_folder = folder.ends_with("tmp");
    arguments.iter().any(spells_it)
        || !is_in_temporary_folder
            && !is_dotted(name)
            && arguments.iter().skip(1).any(names_it)
            && stands_there()
}
