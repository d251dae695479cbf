//! Decides which files are vetted by content, and what they may hold. `vetting` applies that.

use crate::paths::{Entry, Place};
use crate::reply::{Outcome, Stop};
use crate::rules::{Change, Rules};
use jail_spec::write_rules::{Area, Syntax};
use jail_sys::files::read_regular;
use rustix::fs::{FileType, Mode, OFlags, openat};
use std::collections::HashMap;
use std::fs::File;
use std::io::Seek;
use std::path::PathBuf;

pub const MAX_VETTED_BYTES: u64 = 1 << 20;
const MAX_REMEMBERED: usize = 256;

#[derive(Default)]
pub struct ContentRules {
    /// What vetted files that named code held when they were removed.
    removed: HashMap<PathBuf, Vec<u8>>,
}

impl ContentRules {
    /// Accepts `new` if it names no more code than `old` does, or than the file did before its removal.
    pub fn vet(
        &self,
        rules: &Rules,
        rule: usize,
        place: &Place,
        old: &[u8],
        new: &[u8],
    ) -> Outcome<()> {
        let rule = &rules.spec().vetted[rule];
        let old = match self.removed.get(&place.path) {
            Some(removed) if old.is_empty() => removed,
            _ => old,
        };
        match rule.syntax.added_code(old, new) {
            Some(line) => Err(rules.refuse(place, format!("line {line} {}", rule.reason))),
            None => Ok(()),
        }
    }

    /// The answer to a change that has come by a way on which no content is checked.
    pub fn check(
        &mut self,
        rules: &Rules,
        entry: &Entry,
        place: &Place,
        change: Change,
    ) -> Outcome<()> {
        use {Change::*, FileType::*};
        let Some(rule) = rule_for(rules, place) else { return Ok(()) };
        match change {
            // Git and many editors remove a file and write it anew, with the user's own lines in it.
            Remove(RegularFile) | Leave(RegularFile) if self.removed.len() < MAX_REMEMBERED => {
                let syntax = &rules.spec().vetted[rule].syntax;
                // A file that is too large or closed is forgotten, which allows less.
                let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
                if let Ok(file) = openat(&entry.dir, &entry.name, flags, Mode::empty())
                    && let Ok(text) = read_regular(file.into(), MAX_VETTED_BYTES)
                    && syntax.added_code(b"", &text).is_some()
                {
                    self.removed.insert(place.path.clone(), text);
                }
                Ok(())
            }
            Remove(_) | Leave(_) | Metadata | Create(Directory) | Arrive(Directory) => Ok(()),
            Write | Create(_) | Arrive(_) => Err(unchecked(rules, place)),
        }
    }
}

/// The index of the rule that vets the file at `place`.
pub fn rule_for(rules: &Rules, place: &Place) -> Option<usize> {
    let spec = rules.spec();
    let rule = match rules.area(place) {
        Area::Scratch => return None,
        Area::Work => spec.vetting_rule(&place.path)?,
        // A repository in the project can point at one of these folders.
        Area::Home | Area::Exposed => spec
            .vetting_rule(&place.path)
            .filter(|rule| matches!(spec.vetted[*rule].syntax, Syntax::HgConfig | Syntax::Id))?,
    };
    (!spec.is_lifted(&place.path)).then_some(rule)
}

pub fn read(rules: &Rules, file: &File, place: &Place) -> Outcome<Vec<u8>> {
    let mut file = file.try_clone()?;
    file.rewind()?;
    read_regular(file, MAX_VETTED_BYTES)
        .map_err(|error| rules.refuse(place, format!("its content has to be checked, and {error}")))
}

pub fn unchecked(rules: &Rules, place: &Place) -> Stop {
    let reason = "it could name code to run outside the jail, and this way of changing it can't \
                  be checked; write or copy the file instead";
    rules.refuse(place, reason)
}
