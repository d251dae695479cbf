//! What the exit summary says of the events: what was refused, and what deserves a look.

use crate::log::shorten;
use crate::remedies::{grant_for, remedy_line, saving_line};
use jail_spec::asking::Grant;
use jail_spec::text::printable;
use jail_spec::{Decision, Event, Kind, Notice, Remedy};
use jail_sys::content;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

const MAX_REFUSALS: usize = 200;
/// The gate reports no more than this.
const MAX_WATCHED: usize = 1000;
const MAX_NAMED: usize = 6;

pub struct Summary {
    /// Paths are shown from here.
    folder: PathBuf,
    connections: Group,
    files: Group,
    watched: Group,
}

/// Distinct targets, in the order in which they came.
#[derive(Default)]
struct Group {
    events: Vec<Event>,
}

impl Summary {
    pub fn new(folder: &Path) -> Self {
        let (connections, files, watched) = Default::default();
        Summary { folder: folder.to_owned(), connections, files, watched }
    }

    pub fn record(&mut self, event: &Event) {
        let (group, limit) = match (event.kind, event.decision, &event.remedy) {
            (_, _, Some(Remedy::OtherSocket)) => return,
            (Kind::File, Decision::Deny, _) => (&mut self.files, MAX_REFUSALS),
            (Kind::File, Decision::Allow, _) => (&mut self.watched, MAX_WATCHED),
            (Kind::Network | Kind::Credential, Decision::Deny, _)
            | (Kind::Run, Decision::Deny, Some(_)) => (&mut self.connections, MAX_REFUSALS),
            _ => return,
        };
        let target = shorten(&event.target);
        // One config file can be refused for several keys, and each has a remedy of its own.
        let is_same = |known: &Event| {
            known.target == target && (event.remedy.is_none() || known.remedy == event.remedy)
        };
        if group.events.len() < limit && !group.events.iter().any(is_same) {
            group.events.push(Event { target, rule: shorten(&event.rule), ..event.clone() });
        }
    }

    /// Leaves out the refusals that a live grant has answered.
    pub fn forget(&mut self, is_granted: impl Fn(&Grant) -> bool) {
        let is_answered = |event: &Event| {
            event.remedy.as_ref().and_then(grant_for).is_some_and(|it| is_granted(&it))
        };
        self.connections.events.retain(|event| !is_answered(event));
        self.files.events.retain(|event| !is_answered(event));
    }

    /// Each distinct refusal that matters.
    pub fn refused(&self) -> impl Iterator<Item = &Event> {
        self.connections.events.iter().chain(&self.files.events)
    }

    /// The grants that would have lifted the refusals.
    pub fn remedies(&self) -> Vec<&Remedy> {
        let mut remedies = Vec::new();
        for event in self.connections.events.iter().chain(&self.files.events) {
            remedies.extend(event.remedy.as_ref().filter(|remedy| !remedies.contains(remedy)));
        }
        remedies
    }

    fn name<'a>(&self, event: &'a Event) -> &'a str {
        event.target.strip_prefix(&printable(self.folder.join(""))).unwrap_or(&event.target)
    }

    /// Connections and files take turns, so that a flood of one kind doesn't hide the other.
    pub fn refusals<R: Display>(&self, risk_of: impl Fn(&Grant) -> Option<R>) -> Vec<Notice> {
        let (connections, files) = (&self.connections.events, &self.files.events);
        let turns = 0..connections.len().max(files.len());
        let events =
            turns.flat_map(|turn| connections.get(turn).into_iter().chain(files.get(turn)));
        let notice = |event: &Event| {
            let verb = match (event.kind, &event.remedy) {
                (Kind::File, Some(Remedy::Read(_))) => "refused to read",
                (Kind::File, Some(Remedy::Restart | Remedy::TemporaryVariable)) => "refused",
                (Kind::File, _) => "refused to write",
                _ => "refused",
            };
            let remedy = event.remedy.as_ref().map(|remedy| match grant_for(remedy) {
                Some(grant) => saving_line(&grant, &self.folder, risk_of(&grant)),
                None => remedy_line(remedy, &self.folder, true),
            });
            Notice { remedy, ..Notice::new(format!("{verb} {}: {}", self.name(event), event.rule)) }
        };
        events.map(notice).collect()
    }

    /// One line for the watched files that the run has changed.
    pub fn watched(&self) -> Option<Notice> {
        let events = self.watched.events.iter().filter(|event| self.is_worth_a_look(event));
        let mut names: Vec<String> = events.map(|event| self.name(event).to_owned()).collect();
        if names.len() > MAX_NAMED {
            names = count_namesakes(names);
        }
        if names.len() > MAX_NAMED {
            let more = names.split_off(MAX_NAMED).len();
            names.push(format!("and {more} more: see `jail diff --stat`"));
        }
        let text =
            format!("changed, and worth a look before you build or run: {}", names.join(", "));
        (!names.is_empty()).then(|| Notice::new(text))
    }

    /// A file that is gone runs nothing, and a new worktree's copy is no news.
    fn is_worth_a_look(&self, event: &Event) -> bool {
        let path = Path::new(&event.target);
        // A name that had to be escaped or shortened can't be looked up.
        if event.target.contains(['\\', '…']) || path.parent() == Some(&self.folder) {
            return true;
        }
        if path.symlink_metadata().is_err_and(|error| error.kind() == ErrorKind::NotFound) {
            return false;
        }
        let mut above = path.ancestors().skip(1).take_while(|dir| *dir != self.folder);
        let worktree =
            above.find(|dir| dir.starts_with(&self.folder) && dir.join(".git").is_file());
        let Some(original) = worktree.and_then(|top| path.strip_prefix(top).ok()) else {
            return true;
        };
        let original = self.folder.join(original);
        match (content::read(path), content::read(&original)) {
            (Ok(copy), Ok(content)) => copy != content,
            _ => !(path.is_dir() && original.is_dir()),
        }
    }
}

/// Files that share a name become one entry. Those that don't come first.
fn count_namesakes(paths: Vec<String>) -> Vec<String> {
    let mut by_name: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for path in paths {
        by_name.entry(path.rsplit('/').next().unwrap_or_default().into()).or_default().push(path);
    }
    let mut groups = Vec::from_iter(by_name);
    groups.sort_by_key(|(_, paths)| paths.len());
    let entry = |(name, mut paths): (String, Vec<String>)| match paths.len() {
        1 => paths.remove(0),
        count => format!("{name} in {count} places"),
    };
    groups.into_iter().map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_hides_no_other_kind_and_names_stay_text() {
        let mut summary = Summary::new("/p".as_ref());
        (0..1000).for_each(|n| summary.record(&Event::deny(Kind::Network, n, "why")));
        let remedy = Some(Remedy::Write(b"/p/a $(id)".to_vec()));
        summary.record(&Event::deny(Kind::File, "/p/a\n\x1b", "why").with_remedy(remedy));
        let refusals = summary.refusals(|_| None::<&str>);
        assert_eq!(refusals.len(), MAX_REFUSALS + 1);
        assert_eq!(
            refusals[1].to_string(),
            "refused to write a\\x0a\\x1b: why\nto allow it: jail allow --write 'a $(id)' --save"
        );
    }
}
