//! A bounded search of folders for secrets, by what the files hold.

use crate::inspect;
use crate::surroundings::Surroundings;
use jail_spec::secrets::{PLACEHOLDER_MARK, holds_secret, known_prefix};
use jail_sys::search_path;
use std::collections::{HashSet, VecDeque};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const MAX_ENTRIES: usize = 100_000;
/// The searches together have to fit into the time that a wrapper gets.
const TIME_LIMIT: Duration = Duration::from_secs(15);
const MAX_FILE_BYTES: u64 = 256 << 10;
const MIN_TOKEN_BODY: usize = 16;
/// Any JSON in base64 starts with the first. Google's keys ship in public programs, such as Chromium.
const PUBLIC_PREFIXES: [&str; 2] = ["eyJ", "AIza"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secret {
    PrivateKey,
    Token,
}

/// What a small text file holds, whatever its name.
pub fn secret_in(path: &Path) -> Option<Secret> {
    path.metadata().ok().filter(|file| file.len() <= MAX_FILE_BYTES)?;
    secret_in_text(&inspect::read_start(path).ok()?)
}

fn secret_in_text(text: &str) -> Option<Secret> {
    if text.contains('\0') {
        return None;
    }
    // Code that handles keys has these words too, but within a line.
    let starts_a_key = |line: &str| {
        let line = line.trim_start();
        (line.starts_with("-----BEGIN") || line.contains("\"private_key\""))
            && (line.contains("PRIVATE KEY-----") || line.contains("PRIVATE KEY BLOCK-----"))
            || line.starts_with("PuTTY-User-Key-File-")
    };
    if (text.contains("PRIVATE KEY") || text.starts_with("PuTTY")) && text.lines().any(starts_a_key)
    {
        return Some(Secret::PrivateKey);
    }
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_');
    words.any(is_token).then_some(Secret::Token)
}

/// Whether a word has a vendor's prefix, and then looks made by a machine.
pub fn is_token(word: &str) -> bool {
    if word.len() <= MIN_TOKEN_BODY {
        return false;
    }
    let Some(prefix) = known_prefix(word).filter(|it| !PUBLIC_PREFIXES.contains(it)) else {
        return false;
    };
    let body = &word[prefix.len()..];
    holds_secret("", word)
        && body.split(['-', '_']).any(|part| part.len() >= MIN_TOKEN_BODY)
        && body.contains(|c: char| c.is_ascii_digit())
        && body.contains(|c: char| c.is_ascii_alphabetic())
        && !body.contains(PLACEHOLDER_MARK)
        && !body.contains("EXAMPLE")
}

/// The search ran out of names or of time.
pub struct Unfinished;

/// Gives `visit` each file and folder at or beneath `tops`, the nearest first. It doesn't enter
/// `left_out`, git's folders, or those of dependencies and toolchains, which ship test keys.
pub fn walk(
    surroundings: &Surroundings<'_>,
    tops: &[PathBuf],
    left_out: &[PathBuf],
    mut visit: impl FnMut(&Path),
) -> Result<(), Unfinished> {
    let skipped_names: Vec<&String> =
        surroundings.policy.builtin(|builtin| &builtin.dependency_folders).collect();
    let skipped: HashSet<PathBuf> =
        [toolchains(surroundings), left_out.to_vec()].concat().into_iter().collect();
    let deadline = Instant::now() + TIME_LIMIT;
    let mut waiting = VecDeque::from(tops.to_vec());
    let mut entered = HashSet::new();
    for _ in 0..MAX_ENTRIES {
        let Some(path) = waiting.pop_front() else { return Ok(()) };
        if Instant::now() > deadline {
            break;
        }
        let is_top = tops.contains(&path);
        let file = if is_top { path.metadata() } else { path.symlink_metadata() };
        let Ok(file) = file else { continue };
        visit(&path);
        let name = path.file_name().unwrap_or_default();
        let is_skipped = name == ".git" || skipped_names.iter().any(|it| name == it.as_str());
        if file.is_dir()
            && (is_top || !is_skipped && !skipped.contains(&path))
            && entered.insert((inspect::mount_id(&path), file.dev(), file.ino()))
        {
            waiting.extend(inspect::children(path));
        }
    }
    Err(Unfinished)
}

/// The folders of installed programs and of downloaded packages.
pub fn toolchains(surroundings: &Surroundings<'_>) -> Vec<PathBuf> {
    let policy = &surroundings.policy;
    let caches = policy.builtin(|builtin| &builtin.shared_caches).map(|it| format!("~/{it}"));
    let listed = policy.builtin(|builtin| &builtin.toolchains).cloned().chain(caches);
    let before_glob = |entry: &str| {
        entry.split('/').take_while(|name| !name.contains('*')).collect::<Vec<_>>().join("/")
    };
    let mut folders: Vec<PathBuf> =
        listed.flat_map(|entry| surroundings.expand(&before_glob(&entry))).collect();
    for programs in search_path::absolute_folders() {
        let beside = ["lib", "include"].map(|name| programs.with_file_name(name));
        folders.extend(beside.into_iter().filter(|it| !surroundings.is_in_project(it)));
    }
    folders
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_a_secret_from_text_about_one() {
        let token = format!("ghp_{}", "aB3".repeat(12));
        for (text, expected) in [
            ("key: |\n  -----BEGIN EC PRIVATE KEY-----\n", Some(Secret::PrivateKey)),
            ("-----BEGIN PGP PRIVATE KEY BLOCK-----\n", Some(Secret::PrivateKey)),
            (&format!("curl -H 'token: {token}'"), Some(Secret::Token)),
            ("if line == \"-----BEGIN PRIVATE KEY-----\" {", None),
            ("-----BEGIN CERTIFICATE-----\n", None),
            ("AKIAIOSFODNN7EXAMPLE sk-learn-is-a-library-for-python-3", None),
            (&format!("ghp_{PLACEHOLDER_MARK}0123456789012345"), None),
        ] {
            assert_eq!(secret_in_text(text), expected, "{text}");
        }
    }
}
