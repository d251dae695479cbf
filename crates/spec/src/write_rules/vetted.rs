//! Files that are dangerous only by what they say. A run may edit one, but not add code to it.

use super::pattern::{Name, Pattern, names};
use super::syntax::Syntax;
use crate::paths::lexical;
use crate::raw_path;
use crate::versions::Content;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// When a rule is in force. The launch leaves out those that aren't.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Condition {
    #[default]
    Always,
    /// A repository's hooks are run by prek.
    Prek,
    /// The host can see the run's temporary folder.
    ExposedTemporaryFolder,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Vetted {
    pub reason: String,
    pub syntax: Syntax,
    /// Each gives the last names of a path.
    pub patterns: Vec<Pattern>,
    /// Whether the rule holds only at the top of an anchor, and not at any depth.
    #[serde(default)]
    pub at_top: bool,
    #[serde(default)]
    pub when: Condition,
    /// Where links at these names led at launch.
    #[serde(default, with = "raw_path")]
    pub link_targets: Vec<PathBuf>,
}

impl Vetted {
    pub fn covers(&self, path: &Path, folded: &[Name<'_>], anchors: &[PathBuf]) -> bool {
        let is_at_top = || anchors.iter().any(|anchor| path.parent() == Some(anchor));
        self.patterns.iter().any(|pattern| pattern.matches_end(folded))
            && (!self.at_top || is_at_top())
            || self.link_targets.iter().any(|target| names(target) == folded)
    }

    /// Whether `new`, at `path`, names code that `old` doesn't.
    pub fn adds_code(&self, path: &Path, old: &[u8], new: &Content, anchors: &[PathBuf]) -> bool {
        match new {
            Content::Absent => false,
            Content::File { bytes, .. } => self.syntax.added_code(old, bytes).is_some(),
            Content::Link(target) => !self.allows_link(path, target, anchors),
        }
    }

    /// Whether a link at `link` that says `target` can only lead to a file under this same rule,
    /// wherever its folder is moved.
    pub fn allows_link(&self, link: &Path, target: &[u8], anchors: &[PathBuf]) -> bool {
        let Ok(target) = str::from_utf8(target) else { return false };
        let end = lexical(&link.with_file_name(target));
        let name = target.trim_start_matches("./").trim_start_matches("../");
        let name = [Name::new(name.as_ref())];
        !name[0].as_str().contains('/')
            && self.patterns.iter().any(|pattern| pattern.matches_end(&name))
            && self.covers(&end, &names(&end), anchors)
    }
}

/// What a run may keep in one kind of version-control folder.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Allowlist {
    pub folder: String,
    /// Each starts at the folder.
    pub files: Vec<Pattern>,
    /// The symbolic links that the tool makes, and never writes through.
    #[serde(default)]
    pub links: Vec<Pattern>,
}
