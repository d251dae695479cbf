//! Decides whether a run may add or remove one entry, by its key and its value.

use super::parse::{Config, Entry};
use super::remotes::{host_of, is_local, is_plain_address};
use super::rules::Vetter;

/// The settings that the owner of a repository with no remote may choose. In the user's own, they
/// would let a push or a fetch overwrite their work.
const WITHOUT_REMOTES: [&str; 2] = ["remote.*.mirror", "receive.denycurrentbranch"];
/// Git passes these to no other program, so a leading `-` can't become an option.
const MAY_START_WITH_DASH: [&str; 4] =
    ["branch.sort", "tag.sort", "core.whitespace", "versionsort.*"];

impl Vetter<'_> {
    /// `config` is the version of the file that holds `entry`.
    pub(super) fn is_inert(&self, entry: &Entry, config: &Config) -> bool {
        let (value, free) = (entry.bytes(), self.remotes.is_empty());
        let is_among = |keys: &[&str]| keys.iter().any(|key| entry.is(key));
        if entry.is_address() {
            // With no other setting, `git push` goes to `origin`.
            let name = entry.subject();
            let is_url = name.contains(&b':') || name.contains(&b'/') || name == b".";
            return is_plain_address(value)
                && !is_url
                && !self.remotes.has(name)
                && (free || name != b"origin");
        }
        if entry.is_push_target() {
            return value == b"."
                || self.is_usual_target(value)
                || free && is_plain_address(value)
                || self.tracks_a_fork(entry, config);
        }
        if is_among(&["remote.*.promisor", "remote.*.partialclonefilter"]) {
            let is_off = entry.key == "promisor" && !entry.is_true();
            return is_off || self.may_fetch_unasked(entry.subject(), config);
        }
        if entry.is("extensions.partialclone") {
            return self.may_fetch_unasked(value, config);
        }
        if is_among(&["remote.*.gh-resolved", "remote.*.glab-resolved"]) {
            // Any other value names the repository that the forge's client then addresses.
            let is_own_address = value == b"base" || value == b"head";
            return is_own_address && (free || self.is_users(entry.subject(), config));
        }
        if entry.is("remote.*.fetch") {
            return !value.starts_with(b"-") && (free || spares_local_branches(value));
        }
        if is_among(&WITHOUT_REMOTES) {
            return free;
        }
        if entry.is("core.bare") {
            return self.may_be_bare || !entry.is_true();
        }
        if entry.is("extensions.worktreeconfig") {
            // With this extension, a shared `core.bare` holds for the linked worktrees too.
            return self.may_be_bare || !config.last("core.bare").is_some_and(Entry::is_true);
        }
        if entry.is("core.hookspath") {
            return self.is_new && value == b"/dev/null";
        }
        if entry.is("core.sharedrepository") {
            return is_closed_to_others(entry);
        }
        if entry.is("submodule.*.url") {
            return is_plain_address(value);
        }
        if let Some((_, values)) = self.rules.inert_values.iter().find(|(key, _)| entry.is(key)) {
            let value = entry.value.as_deref().unwrap_or(b"true");
            return values.iter().any(|known| known.as_bytes() == value);
        }
        let is_option = value.starts_with(b"-")
            && !value[1..].iter().all(u8::is_ascii_digit)
            && !is_among(&MAY_START_WITH_DASH);
        !is_option && self.rules.inert_keys.iter().any(|key| entry.is(key))
    }

    /// Checking out a pull request makes a branch that pulls from, and pushes to, the fork.
    pub(super) fn tracks_a_fork(&self, entry: &Entry, config: &Config) -> bool {
        let is_on_users_forge = |address: &[u8]| {
            let mut known = self.rules.user_addresses.iter().filter_map(|known| host_of(known));
            is_plain_address(address)
                && !address.starts_with(b"http:")
                && !address.starts_with(b"git:")
                && host_of(address).is_some_and(|host| known.any(|known| known == host))
        };
        let mut addresses = addresses_of(entry.bytes(), config);
        if addresses.is_empty() {
            addresses.push(entry.bytes());
        }
        entry.section == "branch"
            && self.remotes.is_new_branch(entry.subject())
            && addresses.into_iter().all(is_on_users_forge)
    }

    /// Git fetches a missing object from a promisor remote during any command, `git status` too.
    fn may_fetch_unasked(&self, remote: &[u8], config: &Config) -> bool {
        let addresses = addresses_of(remote, config);
        let is_local_clone =
            self.is_new && !addresses.is_empty() && addresses.into_iter().all(is_local);
        is_local_clone || self.is_users(remote, config)
    }

    /// Whether the remote leads only to where one of the user's own does.
    fn is_users(&self, remote: &[u8], config: &Config) -> bool {
        let addresses = addresses_of(remote, config);
        !addresses.is_empty() && addresses.into_iter().all(|address| self.is_users_address(address))
    }

    fn is_users_address(&self, address: &[u8]) -> bool {
        self.rules.user_addresses.iter().any(|known| known == address)
    }

    /// Being older than the run isn't enough for a remote, since an earlier run may have added it.
    pub(super) fn is_usual_target(&self, remote: &[u8]) -> bool {
        let mut addresses = self.remotes.addresses_of(remote);
        self.remotes.is_default(remote)
            || self.remotes.has(remote) && addresses.all(|address| self.is_users_address(address))
    }
}

fn addresses_of<'a>(remote: &[u8], config: &'a Config) -> Vec<&'a [u8]> {
    let is_its = |entry: &&Entry| entry.is_address() && entry.subject() == remote;
    config.entries.iter().filter(is_its).map(Entry::bytes).collect()
}

/// Whether a fetch by this refspec leaves the user's branches, stash and replace refs alone.
fn spares_local_branches(refspec: &[u8]) -> bool {
    let refspec = String::from_utf8_lossy(refspec);
    let Some((_, destination)) = refspec.split_once(':') else { return true };
    let namespace = destination.strip_prefix("refs/").and_then(|rest| rest.split_once('/'));
    destination.is_empty()
        || namespace.is_some_and(|(name, _)| {
            !name.contains('*') && !["heads", "replace"].contains(&&*name.to_lowercase())
        })
}

/// Whether `core.sharedRepository` keeps users outside the group from writing.
fn is_closed_to_others(entry: &Entry) -> bool {
    const NAMED: [&str; 8] = ["", "umask", "false", "group", "true", "all", "world", "everybody"];
    const OLD_NUMBERS: std::ops::RangeInclusive<u32> = 0..=2;
    const OTHERS_WRITE: u32 = 0o002;
    let value = entry.text().to_string_lossy();
    match u32::from_str_radix(&value, 8) {
        Ok(mode) => OLD_NUMBERS.contains(&mode) || mode & OTHERS_WRITE == 0,
        Err(_) => NAMED.contains(&&*value),
    }
}
