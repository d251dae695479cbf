//! Remotes and their addresses.

use super::parse::{Config, Entry};

/// The remotes and branches that a repository had before the run.
#[derive(Clone, Debug, Default)]
pub struct Remotes {
    names: Vec<Vec<u8>>,
    /// The addresses in the repository's own config.
    addresses: Vec<Entry>,
    /// Those of them that stand in the file that is being vetted.
    pub(super) expected: Vec<Entry>,
    /// `None` if they are unknown, and then no branch counts as new.
    branches: Option<Vec<Vec<u8>>>,
}

impl Remotes {
    /// `inherited` names the remotes that included and global config define.
    pub fn of(config: &Config, inherited: &[Vec<u8>]) -> Self {
        let addresses: Vec<Entry> =
            config.entries.iter().filter(|entry| entry.is_address()).cloned().collect();
        let names = addresses.iter().filter_map(|entry| entry.subsection.clone());
        let names = names.chain(inherited.iter().cloned()).collect();
        Remotes { names, expected: addresses.clone(), addresses, branches: None }
    }

    pub fn with_branches(self, branches: Option<Vec<Vec<u8>>>) -> Self {
        Remotes { branches, ..self }
    }

    /// For a file that isn't the one where the addresses stand: it may keep those that it has.
    pub fn expect_addresses_of(&mut self, config: &Config) {
        self.expected = config.entries.iter().filter(|e| self.is_known(e)).cloned().collect();
    }

    /// Whether `entry` is an address of one of these remotes.
    pub(super) fn is_known(&self, entry: &Entry) -> bool {
        entry.is_address() && self.has(entry.subject())
    }

    pub(super) fn has(&self, name: &[u8]) -> bool {
        self.names.iter().any(|known| known == name)
    }

    /// Whether a push that has no target goes to this remote anyway.
    pub(super) fn is_default(&self, name: &[u8]) -> bool {
        self.has(name) && (name == b"origin" || self.names.iter().all(|known| known == name))
    }

    /// A remote that only included or global config defines has none.
    pub(super) fn addresses_of(&self, name: &[u8]) -> impl Iterator<Item = &[u8]> {
        self.addresses.iter().filter(move |entry| entry.subject() == name).map(Entry::bytes)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.names.is_empty()
    }

    pub(super) fn is_new_branch(&self, name: &[u8]) -> bool {
        self.branches.as_ref().is_some_and(|known| known.iter().all(|branch| branch != name))
    }
}

/// Whether git would only ever use this as an address, and not as a helper's name or as an option.
pub(super) fn is_plain_address(address: &[u8]) -> bool {
    let text = String::from_utf8_lossy(address);
    let (scheme, rest) = text.split_once("://").unwrap_or(("file", &text));
    let helper = text.split_once("::").is_some_and(|(name, _)| !name.contains(['/', '[']));
    ["http", "https", "ssh", "git", "file"].contains(&scheme)
        && !helper
        && !rest.starts_with('-')
        && !rest.contains("@-")
        && !rest.contains(|c: char| c.is_control() || "`$;|&<>'\"\\".contains(c))
}

/// Whether a plain address is a path on this machine.
pub(super) fn is_local(address: &[u8]) -> bool {
    let first_part = address.split(|byte| *byte == b'/').next().unwrap_or_default();
    address.starts_with(b"file:///") || !first_part.contains(&b':')
}

/// The host of a URL, or of `[user@]host:path`. Spellings that parsers disagree on have none.
pub(super) fn host_of(address: &[u8]) -> Option<String> {
    let text = str::from_utf8(address).ok().filter(|_| !is_local(address))?;
    let authority = match text.split_once("://") {
        Some((_, rest)) => rest.split('/').next()?,
        None => text.split(':').next()?,
    };
    if !authority.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:@".contains(c)) {
        return None;
    }
    let host_and_port = authority.split_once('@').map_or(authority, |(_login, rest)| rest);
    let host = host_and_port.split(':').next()?;
    (!host.is_empty() && !host_and_port.contains('@')).then(|| host.to_ascii_lowercase())
}
