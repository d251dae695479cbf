//! A pattern together with the place where it starts.

use super::error::PatternError;
use super::pattern::{Pattern, Reach, names};
use crate::raw_path;
use crate::text::{is_invisible, printable};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::{Path, PathBuf};

/// One entry of `hide`, `protect`, `unprotect` or `reveal`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Selector {
    /// Where a `~/` pattern starts. Empty for the others, which start at each anchor.
    #[serde(with = "raw_path")]
    pub base: PathBuf,
    pub pattern: Pattern,
}

impl Selector {
    pub fn parse(text: &str, home: &Path) -> Result<Self, PatternError> {
        match text.strip_prefix("~/") {
            Some(rest) => {
                Ok(Selector { base: home.to_owned(), pattern: format!("/{rest}").parse()? })
            }
            None => Ok(Selector { base: PathBuf::new(), pattern: text.parse()? }),
        }
    }

    /// Exactly this absolute path, and whatever is beneath it.
    pub fn exactly(path: &Path) -> Result<Self, PatternError> {
        let name =
            path.file_name().and_then(|name| name.to_str()).filter(|n| !n.contains(is_invisible));
        let (Some(base), Some(name)) = (path.parent(), name) else {
            return Err(PatternError::Unnameable(path.to_owned()));
        };
        let escape = |c: char| if "*?[]\\".contains(c) { format!("\\{c}") } else { c.into() };
        let pattern = format!("/{}", name.chars().map(escape).collect::<String>()).parse()?;
        Ok(Selector { base: base.to_owned(), pattern })
    }

    /// The folders at which the pattern starts. A leading `/` means an anchor's top, as it does in
    /// gitignore, and the filesystem's top as well, since people write full paths.
    pub fn bases<'a>(&'a self, anchors: &'a [PathBuf]) -> impl Iterator<Item = &'a Path> {
        let relative = self.base.as_os_str().is_empty();
        let anchors = anchors.iter().filter(move |_| relative).map(PathBuf::as_path);
        let full_path = relative && self.pattern.as_str().starts_with('/');
        let own =
            if relative { full_path.then_some(Path::new("/")) } else { Some(self.base.as_path()) };
        anchors.chain(own.filter(|_| !relative || self.pattern.literal_prefix().iter().count() > 1))
    }

    /// Whether the pattern names `folder` on its way to a match.
    pub fn spells_out(&self, folder: &Path, anchors: &[PathBuf]) -> bool {
        self.base.starts_with(folder) || self.reach(folder, anchors) == Reach::Leads
    }

    pub fn reach(&self, path: &Path, anchors: &[PathBuf]) -> Reach {
        let from = |base: &Path| match path.strip_prefix(base) {
            Ok(rest) => self.pattern.reach(&names(rest)),
            Err(_) if base.starts_with(path) => Reach::Above,
            Err(_) => Reach::Apart,
        };
        self.bases(anchors).map(from).max().unwrap_or(Reach::Apart)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", printable(&self.base), self.pattern)
    }
}
