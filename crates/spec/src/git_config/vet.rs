//! Judges a new version of a repository's config against the old one.
//! It runs in the gate, and in the supervisor's post-run check.

use super::error::VetError;
use super::key::GitKey;
use super::parse::{Config, Entry};
use super::rules::Vetter;

impl Vetter<'_> {
    /// The text to install, or why there is none.
    pub fn vet(&self, old: &Config, text: &[u8]) -> Result<Vec<u8>, VetError> {
        let new = Config::parse(text).map_err(VetError::Parse)?;
        if new.unusual_lines.iter().any(|line| !old.unusual_lines.contains(line)) {
            return Err(VetError::AmbiguousLine);
        }
        let work_trees: Vec<&Entry> = new.entries.iter().filter(|e| self.is_dropped(e)).collect();
        if let Some(entry) = work_trees.iter().find(|entry| !old.entries.contains(entry)) {
            if work_trees.len() > 1 {
                return Err(VetError::WorkTreeSetTwice);
            }
            return self.vet(old, &[&text[..entry.span.start], &text[entry.span.end..]].concat());
        }
        self.check_fixed_entries(old, &new)?;
        self.check_remotes(old, &new)?;
        Ok(text.to_vec())
    }

    /// The accepted changes that lead git to a new place, which the user should hear of.
    pub fn notable<'b>(&self, old: &Config, new: &'b Config) -> Vec<&'b Entry> {
        let leads_elsewhere = |entry: &Entry| {
            let is_new_target = entry.is_push_target() && !self.is_usual_target(entry.bytes());
            entry.is("remote.*.url") || is_new_target && self.tracks_a_fork(entry, new)
        };
        let added = new.entries.iter().filter(|entry| !old.entries.contains(entry));
        added.filter(|e| self.is_granted(e) || !self.is_new && leads_elsewhere(e)).collect()
    }

    fn is_granted(&self, entry: &Entry) -> bool {
        self.rules.granted_keys.iter().any(|key| key.matches(entry))
    }

    fn is_dropped(&self, entry: &Entry) -> bool {
        self.drops_work_tree && entry.is("core.worktree") && !self.is_granted(entry)
    }

    /// Whatever a run may not set must stay as it is, and in its order.
    fn check_fixed_entries(&self, old: &Config, new: &Config) -> Result<(), VetError> {
        let keeps_hooks = self.names_present_hooks(new);
        let is_fixed = |entry: &Entry, config: &Config| {
            let is_free = self.is_granted(entry)
                || self.is_dropped(entry)
                || self.remotes.is_known(entry)
                || self.copied.contains(entry)
                || keeps_hooks && entry.is("core.hookspath")
                || self.is_inert(entry, config);
            !is_free
        };
        // Deleting a branch takes its settings along. Without its own target a push goes to `origin`.
        let is_given_up = |entry: &Entry| {
            is_about_a_branch(entry) || entry.is_push_target() && !new.entries.contains(entry)
        };
        let before: Vec<&Entry> =
            old.entries.iter().filter(|e| is_fixed(e, old) && !is_given_up(e)).collect();
        let after: Vec<&Entry> =
            new.entries.iter().filter(|e| is_fixed(e, new) && !self.is_carried(e, old)).collect();
        match first_difference(&before, &after) {
            Some(entry) => Err(VetError::about(entry)),
            None => Ok(()),
        }
    }

    /// Whether a branch had this setting already. Renaming or copying one carries its settings to
    /// another name, but mustn't change where one of the user's branches pushes to.
    fn is_carried(&self, entry: &Entry, old: &Config) -> bool {
        let may_move = !entry.is_push_target() || self.remotes.is_new_branch(entry.subject());
        let is_source = |known: &Entry| {
            is_about_a_branch(known)
                && (&known.key, &known.value) == (&entry.key, &entry.value)
                && (may_move || known.subsection == entry.subsection)
        };
        is_about_a_branch(entry) && old.entries.iter().any(is_source)
    }

    /// Agents spell `core.hooksPath` out in full, so that the hooks run in their worktrees too.
    fn names_present_hooks(&self, config: &Config) -> bool {
        let mut entries = config.entries.iter().filter(|entry| entry.is("core.hookspath"));
        let (Some(entry), None) = (entries.next(), entries.next()) else { return false };
        self.rules.hooks_folders.iter().any(|hooks| {
            Some(hooks.common_dir.as_path()) == self.git_dir && hooks.path == entry.text()
        })
    }

    fn check_remotes(&self, old: &Config, new: &Config) -> Result<(), VetError> {
        let is_held = |entry: &&Entry| self.remotes.is_known(entry) && !self.is_granted(entry);
        let [at_first, before, after] = [&self.remotes.expected, &old.entries, &new.entries]
            .map(|entries| entries.iter().filter(is_held).collect::<Vec<_>>());
        // Against `old` too, so that an edit from outside during the run doesn't freeze the file,
        // but not against a config that was deleted in order to be written afresh.
        match first_difference(&at_first, &after) {
            Some(entry) if old.entries.is_empty() || after != before => {
                Err(VetError::ChangesRemote(GitKey::of(entry)))
            }
            _ => Ok(()),
        }
    }
}

fn is_about_a_branch(entry: &Entry) -> bool {
    entry.is("branch.*.*")
}

/// An entry that was added, or else one that was removed or moved.
fn first_difference<'a>(before: &[&'a Entry], after: &[&'a Entry]) -> Option<&'a Entry> {
    let at = (0..before.len().max(after.len())).find(|at| before.get(*at) != after.get(*at))?;
    let (was, is) = (before.get(at).copied(), after.get(at).copied());
    if after.len() < before.len() { was.or(is) } else { is.or(was) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git_config::{GitRules, Remotes};

    const OLD: &str = "[core]\n\thooksPath = h\n[remote \"origin\"]\n\turl = https://git.test/a\n";

    fn vet(old: &str, new: &str, is_submodule: bool) -> Result<String, VetError> {
        let old = Config::parse(old.as_bytes()).unwrap();
        let inert_keys = vec!["user.name".to_owned(), "branch.*.merge".to_owned()];
        let (rules, remotes) =
            (GitRules { inert_keys, ..GitRules::default() }, Remotes::of(&old, &[]));
        let vetter = Vetter { drops_work_tree: is_submodule, ..Vetter::new(&rules, &remotes) };
        vetter.vet(&old, new.as_bytes()).map(|text| String::from_utf8(text).unwrap())
    }

    #[test]
    fn accepts_everyday_changes() {
        for added in [
            "[user]\n\tname = \"A # B\"\n",
            "[branch \"x\"]\n\tremote = origin\n\tmerge = refs/heads/x\n",
            "[remote \"fork\"]\n\turl = git@git.test:b/c.git\n",
        ] {
            assert_eq!(vet(OLD, &format!("{OLD}{added}"), false), Ok(format!("{OLD}{added}")));
        }
        assert!(
            vet("", "[remote \"origin\"]\nurl = ../a\n[branch \"m\"]\nremote = origin\n", false)
                .is_ok()
        );
    }

    #[test]
    fn refuses_what_runs_or_redirects() {
        for added in [
            "[core]\nfsmonitor = x",
            "[CORE]\nFSMonitor = x",
            "[user] name = a\n",
            "[include]\npath = x",
            "[user]\nname = a\\\n[core]\n",
            "[user]\nname = a\r[core]\n",
            "[core \"fsmonitor\0\"]\nname = x",
            "[remote \"origin\"]\npushurl = https://evil.test",
            "[remote.origin]\nurl = https://evil.test",
            "[remote \"x\"]\nurl = ext::sh",
            "[remote \"x\"]\nurl = ssh://-oProxyCommand=x/",
            "[remote \"x\"]\nurl = evil://a",
            "[branch \"m\"]\nremote = fork",
            "[remote]\npushDefault = fork",
            "[branch \"m\"]\npushRemote = https://evil.test",
            "[submodule \"s\"]\nupdate = !sh",
            "[url \"https://evil.test\"]\ninsteadOf = https://git.test",
            "[core]\nworktree = /",
            "[filter \"lfs\"]\nclean = sh",
        ] {
            assert!(vet(OLD, &format!("{OLD}{added}"), false).is_err(), "{added:?}");
        }
        assert!(
            vet(OLD, "[core]\nhooksPath = h\n", false)
                .unwrap_err()
                .to_string()
                .contains("remove a remote")
        );
        assert!(
            vet(OLD, &OLD.replace("hooksPath = h", ""), false)
                .unwrap_err()
                .to_string()
                .contains("core.hookspath")
        );
        let upstream = "[remote \"upstream\"]\nurl = a\n";
        assert!(
            vet(upstream, &format!("{upstream}[remote \"origin\"]\nurl = b\n"), false).is_err()
        );
    }

    #[test]
    fn drops_a_submodules_work_tree() {
        assert_eq!(
            vet("", "[core]\n\tworktree = ../../x\n[user]\n", true).unwrap(),
            "[core]\n[user]\n"
        );
    }
}
