//! The few lines that tell the user, at exit, what was refused and what deserves a look.

use crate::log::shorten;
use jail_spec::text::{printable, shell_word};
use jail_spec::{Decision, Event, Kind, Remedy};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const MAX_REMEMBERED: usize = 200;
const MAX_SHOWN: usize = 4;

pub struct Summary {
    /// Paths are shown from here.
    folder: PathBuf,
    connections: Group,
    writes: Group,
    watched: Group,
}

/// Distinct targets, in the order in which they came.
#[derive(Default)]
struct Group {
    events: Vec<Event>,
    is_cut: bool,
}

impl Summary {
    pub fn new(folder: &Path) -> Self {
        Summary {
            folder: folder.to_owned(),
            connections: Group::default(),
            writes: Group::default(),
            watched: Group::default(),
        }
    }

    pub fn record(&mut self, event: &Event) {
        let group = match (event.kind, event.decision) {
            (Kind::File, Decision::Deny) => &mut self.writes,
            (Kind::File, Decision::Allow) => &mut self.watched,
            (Kind::Network | Kind::Credential, Decision::Deny) => &mut self.connections,
            _ => return,
        };
        let target = shorten(&event.target);
        // One config file can be refused for several keys, and each has a remedy of its own.
        let is_about_key = matches!(event.remedy, Some(Remedy::GitKey(_)));
        let is_same = |known: &Event| {
            known.target == target && (!is_about_key || known.remedy == event.remedy)
        };
        if !group.events.iter().any(is_same) {
            group.is_cut |= group.events.len() == MAX_REMEMBERED;
            if !group.is_cut {
                group.events.push(Event { target, rule: shorten(&event.rule), ..event.clone() });
            }
        }
    }

    /// The grants that would have lifted the refusals.
    pub fn remedies(&self) -> Vec<&Remedy> {
        let mut remedies = Vec::new();
        for remedy in self
            .connections
            .events
            .iter()
            .chain(&self.writes.events)
            .filter_map(|event| event.remedy.as_ref())
        {
            if !remedies.contains(&remedy) {
                remedies.push(remedy);
            }
        }
        remedies
    }

    /// Each message is a line, and may have a remedy on a second.
    pub fn messages(&self) -> Vec<String> {
        let prefix = printable(self.folder.join(""));
        let name =
            |event: &Event| event.target.strip_prefix(&prefix).unwrap_or(&event.target).to_owned();
        let rest = |group: &Group, shown: usize| {
            let more = group.events.len().checked_sub(shown).filter(|more| *more > 0)?;
            Some(format!("{}{more} more: see `jail log`", if group.is_cut { "over " } else { "" }))
        };
        let mut messages = Vec::new();
        for (group, verb) in [(&self.connections, "refused"), (&self.writes, "refused to write")] {
            for event in group.events.iter().take(MAX_SHOWN) {
                let remedy = event.remedy.as_ref().map_or(String::new(), |remedy| {
                    let save = match remedy {
                        Remedy::Host(_) | Remedy::Write(_) | Remedy::GitKey(_) => " --save",
                        Remedy::HostPort(_) | Remedy::WriteGrant(_) => "",
                    };
                    format!("\nto allow it: {}{save}", remedy_command(remedy, &self.folder))
                });
                messages.push(format!("{verb} {}: {}{remedy}", name(event), event.rule));
            }
            messages.extend(rest(group, MAX_SHOWN).map(|rest| format!("{verb} {rest}")));
        }
        if !self.watched.events.is_empty() {
            let names = self.watched.events.iter().take(2 * MAX_SHOWN).map(name);
            let names: Vec<String> = names
                .chain(rest(&self.watched, 2 * MAX_SHOWN).map(|rest| format!("and {rest}")))
                .collect();
            messages.push(format!(
                "changed, and worth a look before you build or run: {}",
                names.join(", ")
            ));
        }
        messages
    }
}

/// What the user would type, in `folder`, to lift a refusal.
pub fn remedy_command(remedy: &Remedy, folder: &Path) -> String {
    match remedy {
        Remedy::Host(host) => format!("jail allow {}", shell_word(host)),
        Remedy::HostPort(port) => format!("jail --host-port {port} -- …"),
        Remedy::GitKey(key) => format!("jail allow --git-key {}", shell_word(key.to_string())),
        Remedy::WriteGrant(path) => {
            let path = shell_word(OsStr::from_bytes(path));
            format!("make {path} outside, then: jail --write {path} -- …")
        }
        Remedy::Write(path) => {
            let path = Path::new(OsStr::from_bytes(path));
            let short = path
                .strip_prefix(folder)
                .ok()
                .filter(|rest| !rest.as_os_str().as_bytes().starts_with(b"-"));
            format!("jail allow --write {}", shell_word(short.unwrap_or(path)))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_short_and_keeps_names_as_text() {
        let mut summary = Summary::new("/p".as_ref());
        let remedy = Some(Remedy::Write(b"/p/a $(id)".to_vec()));
        summary.record(&Event::deny(Kind::File, "/p/a\n\x1b", "why").with_remedy(remedy));
        (0..1000).for_each(|n| summary.record(&Event::deny(Kind::Network, n, "why")));
        let messages = summary.messages();
        assert_eq!(messages.len(), 6);
        assert_eq!(messages[4], "refused over 196 more: see `jail log`");
        assert_eq!(
            messages[5],
            "refused to write a\\x0a\\x1b: why\nto allow it: jail allow --write 'a $(id)' --save"
        );
    }
}
