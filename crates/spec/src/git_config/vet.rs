//! Judges a new version of a repository's config against the old one.

use super::error::VetError;
use super::parse::{Config, Entry};

/// The remotes that a repository had before the run.
#[derive(Clone, Debug, Default)]
pub struct Remotes {
    names: Vec<Vec<u8>>,
    addresses: Vec<Entry>,
}

impl Remotes {
    /// `inherited` names the remotes that included and global config define.
    pub fn of(config: &Config, inherited: &[Vec<u8>]) -> Self {
        let addresses: Vec<Entry> =
            config.entries.iter().filter(|entry| is_address(entry)).cloned().collect();
        let names = addresses.iter().filter_map(|entry| entry.subsection.clone());
        Remotes { names: names.chain(inherited.iter().cloned()).collect(), addresses }
    }

    /// For a file that isn't the one where the addresses stand: it may keep those that it has.
    pub fn expect_addresses_of(&mut self, config: &Config) {
        let is_known = |entry: &&Entry| {
            is_address(entry) && self.has(entry.subsection.as_deref().unwrap_or_default())
        };
        self.addresses = config.entries.iter().filter(is_known).cloned().collect();
    }

    fn has(&self, name: &[u8]) -> bool {
        self.names.iter().any(|known| known == name)
    }
}

fn is_address(entry: &Entry) -> bool {
    entry.is("remote.*.url") || entry.is("remote.*.pushurl")
}

/// Whether git would only ever use this as an address, and not as a helper's name or as an option.
fn is_plain_address(address: &[u8]) -> bool {
    let text = String::from_utf8_lossy(address);
    let (scheme, rest) = text.split_once("://").unwrap_or(("file", &text));
    let helper = text.split_once("::").is_some_and(|(name, _)| !name.contains(['/', '[']));
    ["http", "https", "ssh", "git", "file"].contains(&scheme)
        && !helper
        && !rest.starts_with('-')
        && !rest.contains("@-")
        && !rest.contains(|c: char| c.is_control() || "`$;|&<>'\"\\".contains(c))
}

pub struct Vetter<'a> {
    pub inert_keys: &'a [String],
    pub remotes: &'a Remotes,
    /// A submodule's `core.worktree` is dropped instead of refused. Git finds the work tree without
    /// it, and with it a moved folder or a link could aim a checkout anywhere.
    pub is_submodule: bool,
}

impl Vetter<'_> {
    /// The text to install, or why there is none.
    pub fn vet(&self, old: &Config, text: &[u8]) -> Result<Vec<u8>, VetError> {
        let new = Config::parse(text).map_err(VetError::Parse)?;
        if new.unusual_lines.iter().any(|line| !old.unusual_lines.contains(line)) {
            return Err(VetError::AmbiguousLine);
        }
        let is_work_tree = |entry: &Entry| self.is_submodule && entry.is("core.worktree");
        if let Some(entry) =
            new.entries.iter().rfind(|entry| is_work_tree(entry) && !old.entries.contains(entry))
        {
            let dropped = new.entries.iter().filter(|entry| is_work_tree(entry)).count();
            if dropped > 1 {
                return Err(VetError::WorkTreeSetTwice);
            }
            return self.vet(old, &[&text[..entry.span.start], &text[entry.span.end..]].concat());
        }
        let is_fixed = |entry: &&Entry| {
            !self.is_inert(entry) && !is_work_tree(entry) && !self.is_known_address(entry)
        };
        let before: Vec<&Entry> = old.entries.iter().filter(is_fixed).collect();
        let after: Vec<&Entry> = new.entries.iter().filter(is_fixed).collect();
        if before != after {
            let differs = |at: &usize| before.get(*at) != after.get(*at);
            let at = (0..).find(differs).unwrap_or_default();
            let changed = if after.len() < before.len() { before[at] } else { after[at] };
            return Err(Self::objection(changed));
        }
        self.check_remotes(old, &new)?;
        Ok(text.to_vec())
    }

    fn is_known_address(&self, entry: &Entry) -> bool {
        is_address(entry) && self.remotes.has(entry.subsection.as_deref().unwrap_or_default())
    }

    fn check_remotes(&self, old: &Config, new: &Config) -> Result<(), VetError> {
        let known = |config: &Config| -> Vec<Entry> {
            config.entries.iter().filter(|entry| self.is_known_address(entry)).cloned().collect()
        };
        // Against `old` too, so that an edit from outside during the run doesn't freeze the file,
        // but not against a config that was deleted in order to be written afresh.
        let after = known(new);
        if after == self.remotes.addresses || !old.entries.is_empty() && after == known(old) {
            return Ok(());
        }
        Err(VetError::ChangesRemote)
    }

    fn is_inert(&self, entry: &Entry) -> bool {
        let value = entry.value.as_deref().unwrap_or_default();
        let free = self.remotes.names.is_empty();
        if is_address(entry) {
            // With no other setting, `git push` goes to `origin`.
            let name = entry.subsection.as_deref().unwrap_or_default();
            let is_url = name.contains(&b':') || name.contains(&b'/') || name == b".";
            return is_plain_address(value)
                && !is_url
                && !self.remotes.has(name)
                && (free || name != b"origin");
        }
        if ["branch.*.remote", "branch.*.pushremote", "remote.pushdefault"]
            .iter()
            .any(|key| entry.is(key))
        {
            return value == b"." || self.remotes.has(value) || free && is_plain_address(value);
        }
        if entry.is("core.fsmonitor") {
            return value == b"false";
        }
        if entry.is("remote.*.mirror") {
            return free;
        }
        if entry.is("submodule.*.url") {
            return is_plain_address(value);
        }
        if entry.is("submodule.*.update") {
            return [&b"checkout"[..], b"rebase", b"merge", b"none"].contains(&value);
        }
        if entry.is("filter.lfs.*") {
            let stock =
                ["git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process", "true"];
            return stock.iter().any(|command| command.as_bytes() == value);
        }
        !value.starts_with(b"-") && self.inert_keys.iter().any(|key| entry.is(key))
    }

    fn objection(entry: &Entry) -> VetError {
        let key = entry.name();
        if ["remote", "pushremote", "pushdefault"].contains(&entry.key.as_str())
            || is_address(entry)
        {
            VetError::RedirectsPushes { key }
        } else {
            VetError::NotInert { key }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: &str = "[core]\n\thooksPath = h\n[remote \"origin\"]\n\turl = https://git.test/a\n";

    fn vet(old: &str, new: &str, is_submodule: bool) -> Result<String, VetError> {
        let old = Config::parse(old.as_bytes()).unwrap();
        let inert_keys = ["user.name".to_owned(), "branch.*.merge".to_owned()];
        let vetter =
            Vetter { inert_keys: &inert_keys, remotes: &Remotes::of(&old, &[]), is_submodule };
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
