//! Lets repositories in a temporary folder that the host can see have hooks and config.
//!
//! That is safe for as long as nothing lasting leads there, since the host's git has no other way
//! to come upon them. A way there has to spell out the folder's random name. The files that point
//! at a repository are vetted for it, which leaves symbolic links: the first one puts the folder
//! under git's rules for the rest of the run.

use super::refusal::GitRefusal;
use crate::paths::{Entry, Place, Roots, search};
use crate::reply::Outcome;
use crate::rules::Rules;
use jail_spec::write_rules::{Area, Name, temporary_folders};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// No repository can do without one of these.
const REPOSITORY_SIGNS: [&str; 7] = [".git", ".jj", ".hg", ".sl", "objects", "commondir", "head"];

/// Checks a new link at `place` that says `target`.
pub fn check_link(rules: &mut Rules, roots: &Roots, place: &Place, target: &[u8]) -> Outcome<()> {
    let text = String::from_utf8_lossy(target).to_ascii_lowercase();
    if temporary_folders(&text).next().is_none()
        || !matches!(rules.area(place), Area::Work | Area::Home)
        || rules.spec().is_lifted(&place.path)
        || is_read_only_file(rules, OsStr::from_bytes(target).as_ref())
    {
        return Ok(());
    }
    for name in temporary_folders(&text) {
        let is_known = |path: &Path| path.iter().any(|own| own == name);
        if !rules.spec().roots.iter().any(|root| is_known(&root.path)) {
            return Err(rules.refuse(place, GitRefusal::ScratchLink));
        }
    }
    for root in rules.exposed_roots() {
        let dir = roots.get(*root).fd.try_clone()?;
        let top = Entry { dir, name: ".".into(), trailing_slash: false, place: None };
        search(&top, &mut |relative, _| {
            let name = Name::new(relative.file_name().unwrap_or_default());
            if REPOSITORY_SIGNS.contains(&name.as_str()) {
                return Err(rules.refuse(place, GitRefusal::ScratchLink));
            }
            Ok(true)
        })?;
    }
    rules.guard_exposed_roots();
    Ok(())
}

/// No path goes on through a file, such as the run's certificates.
fn is_read_only_file(rules: &Rules, target: &Path) -> bool {
    target.canonicalize().is_ok_and(|real| real == target)
        && target.is_file()
        && rules.spec().root_of(target).is_none()
}
