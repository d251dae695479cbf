//! The name of a config key, as a grant or a ceiling gives it.

use super::parse::Entry;
use crate::Explain;
use crate::secrets::holds_secret;
use crate::text::{is_invisible, printable};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

const ANY: &str = "*";

/// `section.name` or `section.subsection.name`. `*` stands for any subsection, or any name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GitKey {
    /// In lower case, as is `name`.
    section: String,
    subsection: Option<String>,
    name: String,
}

impl GitKey {
    /// The narrowest key that takes in `entry`, and is safe to print.
    pub fn of(entry: &Entry) -> GitKey {
        let subsection = entry.subsection.as_deref().map(|bytes| {
            // A subsection that is a URL can hold a password.
            let is_safe = |text: &&str| {
                let has_login = text.contains("://") && text.contains('@');
                !has_login && !text.contains(is_invisible) && !holds_secret("", text)
            };
            str::from_utf8(bytes).ok().filter(is_safe).unwrap_or(ANY).to_owned()
        });
        GitKey { section: entry.section.clone(), subsection, name: entry.key.clone() }
    }

    pub fn matches(&self, entry: &Entry) -> bool {
        self.takes(&entry.section, entry.subsection.as_deref(), &entry.key)
    }

    /// Whether this matches every entry that `other` does.
    pub fn covers(&self, other: &GitKey) -> bool {
        self.takes(&other.section, other.subsection.as_deref().map(str::as_bytes), &other.name)
    }

    /// Whether git would run, or take more config from, what such a key names.
    pub fn can_name_code(&self) -> bool {
        let patterns = super::programs::patterns().chain(["include.path", "includeif.*.path"]);
        let mut keys = patterns.filter_map(|pattern| pattern.parse::<GitKey>().ok());
        keys.any(|key| key.covers(self) || self.covers(&key))
    }

    fn takes(&self, section: &str, subsection: Option<&[u8]>, name: &str) -> bool {
        let takes_subsection = match (&self.subsection, subsection) {
            (Some(ours), Some(theirs)) => ours == ANY || ours.as_bytes() == theirs,
            (Some(_), None) => false,
            (None, Some(_)) => self.name == ANY,
            (None, None) => true,
        };
        self.section == section && takes_subsection && (self.name == ANY || self.name == name)
    }
}

impl FromStr for GitKey {
    type Err = InvalidGitKey;

    fn from_str(text: &str) -> Result<Self, InvalidGitKey> {
        let invalid = || InvalidGitKey(text.to_owned());
        let (section, rest) = text.split_once('.').ok_or_else(invalid)?;
        let (subsection, name) = match rest.rsplit_once('.') {
            Some((subsection, name)) => (Some(subsection.to_owned()), name),
            None => (None, rest),
        };
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric())
                && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
        };
        if !is_word(section) || !(name == ANY || is_word(name)) || text.contains(is_invisible) {
            return Err(invalid());
        }
        let (section, name) = (section.to_ascii_lowercase(), name.to_ascii_lowercase());
        Ok(GitKey { section, subsection, name })
    }
}

impl fmt::Display for GitKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subsection {
            Some(subsection) => write!(f, "{}.{subsection}.{}", self.section, self.name),
            None => write!(f, "{}.{}", self.section, self.name),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct InvalidGitKey(String);

impl fmt::Display for InvalidGitKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // What follows an equals sign may be a secret, so the message leaves it out.
        let shown = self.0.split_inclusive('=').next().unwrap_or_default();
        write!(f, "`{}` is not a git config key", printable(shown))
    }
}

impl std::error::Error for InvalidGitKey {}

impl Explain for InvalidGitKey {
    fn remedy(&self) -> Option<String> {
        Some("write it like core.pager, diff.pdf.textconv or alias.*, with no value".into())
    }
}
