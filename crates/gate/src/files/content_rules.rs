//! Decides which files are vetted by content, and what they may hold. `vetting` applies that.

use crate::paths::{Entry, Place};
use crate::reply::{Outcome, Stop};
use crate::rules::{Change, Rules};
use jail_spec::versions::Content;
use jail_spec::write_rules::{Area, Syntax, Verdict};
use jail_sys::content;
use jail_sys::files::read_regular;
use rustix::fs::FileType;
use std::fs::File;
use std::io::Seek;
use std::path::PathBuf;

pub const MAX_VETTED_BYTES: u64 = 1 << 20;
const MAX_REMEMBERED: usize = 256;
const MAX_NEIGHBOURS: usize = 32;

#[derive(Default)]
pub struct ContentRules {
    /// The versions that named code, of the vetted files that the run has removed or rewritten.
    earlier: Vec<Earlier>,
    last_removed: Option<Removed>,
}

#[derive(PartialEq)]
struct Earlier {
    rule: usize,
    folder: PathBuf,
    is_movable: bool,
    text: Vec<u8>,
}

/// Git, `mv` and many editors remove a file in order to write it anew. If the new content is
/// refused, this is put back.
pub struct Removed {
    path: PathBuf,
    content: Content,
    mode: u32,
}

impl Removed {
    pub fn put_back(&self, entry: &Entry) -> Outcome<()> {
        Ok(content::install_at(&entry.dir, &entry.name, &self.content, !self.mode)?)
    }
}

impl ContentRules {
    /// Refuses `new` if it names code that neither `old` nor a file that could take its place did.
    pub fn vet(
        &self,
        rules: &Rules,
        rule: usize,
        place: &Place,
        old: &[u8],
        new: &[u8],
    ) -> Outcome<()> {
        let Some(line) = self.added_code(rules, rule, place, old, new) else { return Ok(()) };
        Err(rules.refuse(place, format!("line {line} {}", rules.spec().vetted[rule].reason)))
    }

    /// The line for which [`Self::vet`] would refuse `new`.
    pub fn added_code(
        &self,
        rules: &Rules,
        rule: usize,
        place: &Place,
        old: &[u8],
        new: &[u8],
    ) -> Option<usize> {
        let syntax = &rules.spec().vetted[rule].syntax;
        let line = syntax.added_code(old, new)?;
        // A run can move one folder to another's place, so a copy between the two gains it nothing.
        let is_movable = is_in_movable_folder(rules, place);
        let earlier = self.earlier.iter().filter(|earlier| {
            earlier.rule == rule
                && (is_movable && earlier.is_movable || earlier.folder == place.folder())
        });
        let beside = neighbours(rules, rule, place);
        let mut known = earlier.map(|earlier| &earlier.text).chain(&beside);
        let is_known = known.any(|text| !text.is_empty() && syntax.added_code(text, new).is_none());
        (!is_known).then_some(line)
    }

    /// Notes what a file holds before it is replaced, so that the user's own lines may come back.
    pub fn remember(&mut self, rules: &Rules, rule: usize, place: &Place, text: &[u8]) {
        if rules.spec().vetted[rule].syntax.added_code(b"", text).is_none() {
            return;
        }
        let earlier = Earlier {
            rule,
            folder: place.folder().to_owned(),
            is_movable: is_in_movable_folder(rules, place),
            text: text.to_vec(),
        };
        if self.earlier.len() < MAX_REMEMBERED && !self.earlier.contains(&earlier) {
            self.earlier.push(earlier);
        }
    }

    /// What was at `place`, if that is the vetted file that was removed last.
    pub fn take_removed(&mut self, place: &Place) -> Option<Removed> {
        self.last_removed.take_if(|removed| removed.path == place.path)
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
            Remove(RegularFile | Symlink) | Leave(RegularFile) => {
                // A file that is too large or closed is forgotten, which allows less.
                let (Some(content), Ok(Some(stat))) = (content_at(entry), entry.stat()) else {
                    return Ok(());
                };
                if let Content::File { bytes, .. } = &content {
                    self.remember(rules, rule, place, bytes);
                }
                if matches!(change, Remove(_)) {
                    let (path, mode) = (place.path.clone(), stat.st_mode);
                    self.last_removed = Some(Removed { path, content, mode });
                }
                Ok(())
            }
            Remove(_) | Leave(_) | Metadata | Create(Directory) | Arrive(Directory) => Ok(()),
            Write | Create(_) | Arrive(_) => Err(unchecked(rules, place)),
        }
    }
}

fn content_at(entry: &Entry) -> Option<Content> {
    content::read_at(&entry.dir, &entry.name).ok().filter(is_within_limit)
}

fn is_within_limit(content: &Content) -> bool {
    content.bytes().len() as u64 <= MAX_VETTED_BYTES
}

fn is_in_movable_folder(rules: &Rules, place: &Place) -> bool {
    let (spec, folder) = (rules.spec(), place.folder());
    rules.area(place) == Area::Work
        && !spec.anchors.iter().any(|anchor| anchor.starts_with(folder))
        && matches!(spec.judge(rules.root(place), folder), Verdict::Free | Verdict::Encloses)
}

/// What the other files in the same folder and under the same rule hold, as `.env.example` does
/// for `.env`. A link to any of them is allowed, and so a copy may be too.
fn neighbours(rules: &Rules, rule: usize, place: &Place) -> Vec<Vec<u8>> {
    let mut texts = Vec::new();
    // Whatever can't be read vouches for no line.
    for item in std::fs::read_dir(place.folder()).into_iter().flatten().flatten() {
        let other = Place { root: place.root, path: item.path() };
        // A masked file is protected, and the answer mustn't depend on what it hides.
        if other.path != place.path
            && texts.len() < MAX_NEIGHBOURS
            && rule_for(rules, &other) == Some(rule)
            && !matches!(rules.verdict(&other), Verdict::Protected(_))
            && let Some(Content::File { bytes, .. }) =
                content::read(&other.path).ok().filter(is_within_limit)
        {
            texts.push(bytes);
        }
    }
    texts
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
