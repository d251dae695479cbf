//! `jail diff`.

use super::changes::{
    self, Colour, NOT_COVERED, REFS_WITH_COMMITS, commit_lines, name, ref_name, ref_value, verb,
};
use super::dependencies::ChangedDependencies;
use super::error::require_outside;
use crate::Result;
use crate::arguments::Which;
use crate::output::{print, print_json, say};
use jail_policy::Policy;
use jail_resolve::HostPaths;
use jail_spec::text::printable;
use jail_spec::write_rules::WriteRules;
use jail_state::runs::Run;
use jail_state::undo::{Change, Changes, Commits, Found, Obstacle, Purpose, State, Undone};
use serde_json::{Value, json};

const JSON_VERSION: u32 = 1;

/// A run's changes, with git's own files set apart.
struct Listing<'a> {
    host: &'a HostPaths,
    changes: &'a Changes,
    /// Watched files come first, each with the reason.
    files: Vec<(&'a Change, Option<&'a str>)>,
    git_files: usize,
}

pub fn diff(stat: bool, json: bool, which: &Which) -> Result {
    require_outside("diff")?;
    let host = HostPaths::find()?;
    let run = changes::chosen(&host, which)?;
    let changes = read(&host, &run)?;
    changes::report_gaps(&host, &changes);
    let rules = Policy::merge(Vec::new(), &host.dirs())?.write_rules();
    let listing = Listing::new(&host, &changes, &rules);
    let dependencies = ChangedDependencies::read(&run, &host.project);
    let is_empty = changes.is_empty() && dependencies.is_empty();
    let earlier = if is_empty { earlier_run_with_changes(&host, &run)? } else { None };
    if json {
        let mut object = listing.to_json(&run, earlier.as_ref().map(|(run, _)| run), stat);
        object["dependency_folders"] = json!(dependencies);
        print_json(&object)?;
        return Ok(0);
    }
    dependencies.print();
    listing.print_files();
    listing.print_git();
    if !stat {
        listing.print_patches();
    }
    if changes.is_empty() && !Undone::all([run.path.as_path()])?.is_empty() {
        say("the run's changes have been undone; `jail redo` brings them back");
    } else if is_empty {
        say("the run changed nothing");
    }
    if let Some((earlier, back)) = earlier {
        let command =
            earlier.about().map(|about| format!(" ({})", about.command)).unwrap_or_default();
        say(format!("run {}{command} changed files: jail diff --back {back}", earlier.id()));
    }
    say(NOT_COVERED);
    Ok(0)
}

fn read(host: &HostPaths, run: &Run) -> Result<Changes> {
    changes::read(host, &run.path, if run.is_running() { Purpose::Watch } else { Purpose::Show })
}

/// The latest run before `run` that has something to show, and its number for `--back`.
fn earlier_run_with_changes(host: &HostPaths, run: &Run) -> Result<Option<(Run, usize)>> {
    let runs = Run::all(&host.project_state())?.into_iter().rev().zip(0..);
    let mut earlier = runs.filter(|(other, _)| other.path < run.path && other.changed_files());
    // A run that can't be read is offered too, and says why when it is asked for.
    Ok(earlier.find(|(other, _)| !read(host, other).is_ok_and(|changes| changes.is_empty())))
}

fn mode_change(change: &Change) -> Option<(u32, u32)> {
    match (&change.before, &change.now) {
        (State::File { mode: old, .. }, Found::File { mode: new, .. })
        | (State::Folder { mode: old }, Found::Folder { mode: new }) => {
            (old != new).then_some((*old, *new))
        }
        _ => None,
    }
}

impl<'a> Listing<'a> {
    fn new(host: &'a HostPaths, changes: &'a Changes, rules: &'a WriteRules) -> Self {
        let mut listing = Listing { host, changes, files: Vec::new(), git_files: 0 };
        for change in &changes.list {
            let relative = change.path.strip_prefix(&host.project).unwrap_or(&change.path);
            let watched = rules.watch_reason(relative);
            if change.is_gits && watched.is_none() && !change.path.ends_with("config") {
                listing.git_files += 1;
            } else {
                listing.files.push((change, watched));
            }
        }
        listing.files.sort_by_key(|(change, watched)| {
            let is_new_folder =
                matches!((&change.before, &change.now), (State::Absent, Found::Folder { .. }));
            (watched.is_none(), is_new_folder)
        });
        listing
    }

    fn print_files(&self) {
        for (change, watched) in &self.files {
            let mut notes = Vec::new();
            notes.extend(watched.map(|reason| format!("watched: {reason}")));
            notes.extend(mode_change(change).map(|(old, new)| format!("mode {old:o} to {new:o}")));
            notes.extend(change.obstacle.as_ref().map(|obstacle| self.note(obstacle)));
            let slash = if matches!(change.now, Found::Folder { .. }) { "/" } else { "" };
            print(line(verb(change), &format!("{}{slash}", name(self.host, &change.path)), &notes));
        }
    }

    fn note(&self, obstacle: &Obstacle) -> String {
        match obstacle {
            Obstacle::Edited => "edited since the run".into(),
            other => changes::shorten(self.host, other),
        }
    }

    fn print_git(&self) {
        for repository in &self.changes.repositories {
            for (number, change) in repository.refs.iter().enumerate() {
                let name = ref_name(self.host, &repository.git_dir, change);
                let (from, to) =
                    (ref_value(change.before.as_deref()), ref_value(change.after.as_deref()));
                let notes = Vec::from_iter(change.obstacle.as_ref().map(|it| self.note(it)));
                print(line("moved", &format!("{name} from {from} to {to}"), &notes));
                if number < REFS_WITH_COMMITS {
                    let [added, dropped] = self.changes.commits(repository, change);
                    commit_lines(&added, "+", Colour::Green).into_iter().for_each(print);
                    commit_lines(&dropped, "-", Colour::Red).into_iter().for_each(print);
                }
            }
            if let Some(index) = &repository.index {
                let file = name(self.host, &repository.git_dir.join("index"));
                print(line(
                    "changed",
                    &format!("{} path(s) in {file}", index.paths + index.left),
                    &[],
                ));
            }
        }
        if self.git_files > 0 {
            print(line("changed", &format!("{} of git's own files", self.git_files), &[]));
        }
    }

    fn print_patches(&self) {
        for (change, _) in &self.files {
            let name = name(self.host, &change.path);
            match self.changes.patch(change) {
                Some(lines) if lines.is_empty() => {}
                Some(lines) => {
                    let [old, new] = ["--- a", "+++ b"]
                        .map(|side| Colour::Bold.paint(&format!("{side}/{name}")));
                    let lines: Vec<String> = lines.into_iter().map(paint_patch_line).collect();
                    print(format!("\n{old}\n{new}\n{}", lines.join("\n")));
                }
                None => print(format!("\n{name} is binary, too large to show, or wasn't kept")),
            }
        }
    }

    fn to_json(&self, run: &Run, earlier: Option<&Run>, stat: bool) -> Value {
        let Listing { host, changes, .. } = self;
        let why =
            |obstacle: &Option<Obstacle>| obstacle.as_ref().map(|it| changes::shorten(host, it));
        let file = |(change, watched): &(&Change, Option<&str>)| {
            let mode = |(old, new)| json!({ "from": format!("{old:o}"), "to": format!("{new:o}") });
            let patch = if stat { None } else { changes.patch(change) };
            json!({
                "path": name(host, &change.path),
                "change": verb(change),
                "type": kind(change),
                "mode": mode_change(change).map(mode),
                "watched": watched,
                "edited_since": change.obstacle == Some(Obstacle::Edited),
                "stays_because": why(&change.obstacle),
                "patch": patch.map(|lines| lines.iter().flat_map(|line| [line, "\n"]).collect::<String>()),
            })
        };
        let (mut refs, mut indexes) = (Vec::new(), Vec::new());
        for repository in &changes.repositories {
            let git_dir = name(host, &repository.git_dir);
            for (number, change) in repository.refs.iter().enumerate() {
                let commits =
                    (number < REFS_WITH_COMMITS).then(|| changes.commits(repository, change));
                let lines = |side: usize| commits.as_ref().map(|it: &[Commits; 2]| &it[side].lines);
                refs.push(json!({
                    "repository": git_dir,
                    "name": printable(&change.name),
                    "from": change.before.as_ref().map(printable),
                    "to": change.after.as_ref().map(printable),
                    "added": lines(0),
                    "dropped": lines(1),
                    "stays_because": why(&change.obstacle),
                }));
            }
            if let Some(index) = &repository.index {
                indexes.push(json!({ "repository": git_dir, "paths": index.paths + index.left }));
            }
        }
        json!({
            "version": JSON_VERSION,
            "run": run.id(),
            "files": self.files.iter().map(file).collect::<Vec<_>>(),
            "refs": refs,
            "indexes": indexes,
            "git_files": self.git_files,
            "complete": !changes.is_damaged && changes.missed.is_empty(),
            "earlier_run": earlier.map(Run::id),
        })
    }
}

fn kind(change: &Change) -> &'static str {
    match (&change.now, &change.before) {
        (Found::Folder { .. }, _) | (Found::Absent, State::Folder { .. }) => "folder",
        (Found::Link(_), _) | (Found::Absent, State::Link(_)) => "link",
        (Found::Special, _) => "special",
        _ => "file",
    }
}

fn line(verb: &str, subject: &str, notes: &[String]) -> String {
    let colour = match verb {
        "added" => Colour::Green,
        "deleted" => Colour::Red,
        _ => Colour::Yellow,
    };
    let notes = if notes.is_empty() { String::new() } else { format!("  ({})", notes.join("; ")) };
    format!("{} {subject}{notes}", colour.paint(&format!("{verb:<8}")))
}

fn paint_patch_line(line: String) -> String {
    match line.as_bytes().first() {
        Some(b'+') => Colour::Green.paint(&line),
        Some(b'-') => Colour::Red.paint(&line),
        Some(b'@') => Colour::Cyan.paint(&line),
        _ => line,
    }
}
