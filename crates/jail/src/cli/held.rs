//! `jail review`: shows the changes to protected files that wait for the user, and accepts or drops them.

use super::error::require_outside;
use crate::Result;
use crate::arguments::{Review, Which};
use crate::output::{print, print_json, say, say_failure};
use crate::protected_file;
use jail_resolve::HostPaths;
use jail_spec::paths::lexical;
use jail_spec::text::{printable, shell_word};
use jail_spec::versions::Content;
use jail_spec::{Explain, Notice};
use jail_state::versions::{Marks, Proposal, Proposals, Source, digest_of, unified_diff};
use jail_sys::content;
use serde_json::json;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
enum ReviewError {
    #[error("no change to {} waits for review", printable(.0))]
    NothingWaits(PathBuf),
    #[error("the change to {} isn't the one that `jail review` showed you, so nothing was accepted", printable(.0))]
    Swapped(PathBuf),
}

impl Explain for ReviewError {
    fn remedy(&self) -> Option<String> {
        Some(match self {
            ReviewError::NothingWaits(_) => "`jail review` lists those that do".into(),
            ReviewError::Swapped(_) => "look at it again: jail review".into(),
        })
    }
}

struct Waiting {
    host: HostPaths,
    store: Proposals,
    /// A path's held change comes first.
    by_path: BTreeMap<PathBuf, Vec<Proposal>>,
    is_damaged: bool,
}

pub fn run(review: &Review) -> Result {
    require_outside("review")?;
    let mut waiting = Waiting::load(HostPaths::find()?)?;
    if let Some(run) = chosen_run(&waiting.host, review)? {
        for proposals in waiting.by_path.values_mut() {
            proposals.retain(|proposal| proposal.run == run);
        }
        waiting.by_path.retain(|_, proposals| !proposals.is_empty());
    }
    if !review.accept.is_empty() {
        waiting.keep_only(&review.accept)?;
        waiting.accept()?;
    } else if !review.drop.is_empty() {
        waiting.keep_only(&review.drop)?;
        waiting.discard()?;
    } else {
        waiting.show(review.json)?;
    }
    Ok(waiting.is_damaged.into())
}

/// The id of the run that the flags name, if they name one.
fn chosen_run(host: &HostPaths, review: &Review) -> Result<Option<String>> {
    let which = Which { back: review.back.unwrap_or(0), run: review.run.clone() };
    match super::runs::chosen(host, &which) {
        _ if review.back.is_none() && review.run.is_none() => Ok(None),
        Ok(run) => Ok(Some(run.id())),
        // A held change outlasts its run.
        Err(_) if review.run.is_some() => Ok(which.run),
        Err(failure) => Err(failure),
    }
}

impl Waiting {
    fn load(host: HostPaths) -> Result<Self> {
        let store = Proposals::of(&super::runs::project_state(&host)?, &host.project);
        let (mut by_path, mut is_damaged) = (BTreeMap::<_, Vec<_>>::new(), false);
        for loaded in store.held()?.into_iter().chain(store.in_git()?) {
            match loaded {
                Ok(proposal) => by_path.entry(store.path_of(&proposal)).or_default().push(proposal),
                Err(error) => {
                    say_failure(&error.into());
                    is_damaged = true;
                }
            }
        }
        Ok(Waiting { host, store, by_path, is_damaged })
    }

    /// Narrows the list to the given files and folders, each of which must have a change.
    fn keep_only(&mut self, given: &[PathBuf]) -> Result<()> {
        let wanted: Vec<PathBuf> =
            given.iter().map(|path| lexical(&self.host.folder.join(path))).collect();
        for (path, as_given) in wanted.iter().zip(given) {
            if !self.by_path.keys().any(|waiting| waiting.starts_with(path)) {
                return Err(ReviewError::NothingWaits(as_given.clone()).into());
            }
        }
        self.by_path.retain(|waiting, _| wanted.iter().any(|path| waiting.starts_with(path)));
        Ok(())
    }

    fn short<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.host.folder).unwrap_or(path)
    }

    fn show(&self, as_json: bool) -> Result<()> {
        let mut entries = Vec::new();
        for (path, proposals) in &self.by_path {
            if as_json {
                entries.extend(proposals.iter().map(|proposal| self.as_json(path, proposal)));
            } else {
                self.print_changes(path, proposals);
            }
            self.store.note_shown(proposals)?;
        }
        if as_json {
            print_json(&json!({ "version": 1, "changes": entries }))?;
        } else if let Some(path) = self.by_path.keys().next() {
            let example = shell_word(Path::new(".").join(self.short(path)));
            say(format!(
                "to take a change: jail review --accept {example}\nto turn it down: jail review --drop {example}"
            ));
        } else if !self.is_damaged {
            print("nothing waits for review");
        }
        Ok(())
    }

    fn as_json(&self, path: &Path, proposal: &Proposal) -> serde_json::Value {
        let (status, reason, place, commit) = match &proposal.source {
            Source::Held(reason) => ("held", Some(reason.to_string()), None, None),
            Source::InGit { place, commit, .. } => ("in-git", None, Some(place), commit.as_ref()),
        };
        json!({
            "path": printable(path.strip_prefix(&self.host.project).unwrap_or(path)),
            "status": status,
            "run": proposal.run,
            "reason": reason,
            "place": place,
            "commit": commit,
            "diff": diff(path, proposal).join("\n"),
        })
    }

    fn print_changes(&self, path: &Path, proposals: &[Proposal]) {
        let name = printable(self.short(path));
        let mut printed = Vec::new();
        for proposal in proposals {
            print(match &proposal.source {
                Source::Held(reason) => format!("held    {name}: {reason}"),
                Source::InGit { place, commit: Some(commit), .. } => {
                    format!("in git  {name}: in {place}, commit {}", printable(commit))
                }
                Source::InGit { place, commit: None, .. } => format!("in git  {name}: in {place}"),
            });
            if proposal.content.is_some() && printed.contains(&&proposal.content) {
                print("(the same as above)\n");
            } else {
                print(format!("--- a/{name}\n+++ b/{name}\n{}\n", diff(path, proposal).join("\n")));
            }
            printed.push(&proposal.content);
        }
    }

    /// What is printed and what is installed come from one reading of each record.
    fn accept(&self) -> Result<()> {
        self.require_as_shown()?;
        let marks = Marks::new(&self.host.state_dir, &self.host.project_state());
        for (path, proposals) in &self.by_path {
            self.print_changes(path, proposals);
            let name = printable(self.short(path));
            for proposal in proposals {
                if let Some(content) = &proposal.content {
                    marks.mark_as_the_users(&digest_of(path, content))?;
                }
                if let Source::InGit { mark, .. } = &proposal.source {
                    marks.clear_unaccepted(mark)?;
                }
            }
            match proposals.iter().find(|it| it.is_held()).and_then(|it| it.content.as_ref()) {
                Some(content) => self.install(path, content)?,
                None => print(format!(
                    "accepted {name}: git may now write that version inside the jail"
                )),
            }
            // The records go last, so that after a kill the change is either in place or still waits.
            for proposal in proposals {
                self.store.remove(proposal)?;
            }
        }
        Ok(())
    }

    /// Once the user has looked at any of these changes, a run mustn't slip in another beside them.
    fn require_as_shown(&self) -> Result<()> {
        let mut shown = Vec::new();
        for (path, proposals) in &self.by_path {
            for proposal in proposals {
                shown.push((path, self.store.was_shown(proposal)?));
            }
        }
        let has_looked = shown.iter().any(|(_, was_shown)| was_shown.is_some());
        match shown.iter().find(|(_, was_shown)| *was_shown != Some(true)) {
            Some((path, _)) if has_looked => {
                Err(ReviewError::Swapped(self.short(path).into()).into())
            }
            _ => Ok(()),
        }
    }

    fn install(&self, path: &Path, new: &Content) -> Result<()> {
        let copy = protected_file::install(&self.store, path, new)?;
        let note =
            copy.map_or(String::new(), |it| format!("; what it held is in {}", printable(it)));
        print(format!("installed {}{note}", printable(self.short(path))));
        if let Err(failure) = protected_file::tell_git(path, new) {
            let text = format!("git may take the file for an edited one: {}", failure.cause);
            say(Notice::new(text)
                .with_remedy(format!("to mend that: git add {}", shell_word(path))));
        }
        Ok(())
    }

    fn discard(&self) -> Result<()> {
        for (path, proposals) in &self.by_path {
            for proposal in proposals {
                self.store.remove(proposal)?;
            }
            let name = printable(self.short(path));
            if proposals.iter().all(Proposal::is_the_agents) {
                print(format!("dropped the proposal for {name}"));
            } else if proposals.iter().any(Proposal::is_held) {
                protected_file::touch(path);
                print(format!(
                    "dropped the change to {name}; `git status` shows how it differs from the commit"
                ));
            } else {
                print(format!(
                    "dropped the change to {name}; it stays in git, and no run can check it out"
                ));
            }
        }
        Ok(())
    }
}

fn diff(path: &Path, proposal: &Proposal) -> Vec<String> {
    let Some(new) = &proposal.content else {
        return vec![
            "(a submodule, or an object that is missing or too large: look with `git show`)".into(),
        ];
    };
    match content::read(path) {
        Ok(old) => unified_diff(&old, new),
        Err(error) => {
            let note = format!("(the present file can't be read: {error})");
            [vec![note], unified_diff(&Content::Absent, new)].concat()
        }
    }
}
