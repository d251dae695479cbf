//! Gitignore-style patterns, matched one path component at a time.
//!
//! Matching by component also answers whether a folder *leads to* a match, which is what pins the
//! parents of a protected name.

use super::error::{PatternError, PatternProblem};
use super::glob::Glob;
use crate::Failure;
use crate::text::is_invisible;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

const MAX_ANY_DEPTH: usize = 3;
const MAX_BYTES: usize = 4096;

/// A file name, folded so that names which any filesystem treats as equal compare equal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name<'a>(Cow<'a, str>);

impl<'a> Name<'a> {
    pub fn new(name: &'a OsStr) -> Self {
        let text = name.to_str().map_or_else(|| name.to_string_lossy(), Cow::Borrowed);
        if is_folded(&text) && !text.ends_with('.') {
            return Name(text);
        }
        if text.bytes().all(|b| b.is_ascii_graphic()) && !text.ends_with('.') {
            return Name(text.to_ascii_lowercase().into());
        }
        // Going through upper case maps ſ, ß and ligatures too. FAT and NTFS drop a trailing dot.
        let upper: String = text.to_lowercase().to_uppercase();
        let lower: String =
            upper.chars().filter(|c| !is_invisible(*c)).flat_map(char::to_lowercase).collect();
        Name(Cow::Owned(lower.trim_end_matches(['.', ' ']).to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Whether folding would leave each character as it is. It has no early exit, so that the compiler
/// can test many bytes at once.
fn is_folded(text: &str) -> bool {
    text.bytes().fold(true, |all, b| all & b.is_ascii_graphic() & !b.is_ascii_uppercase())
}

/// The folded components of a path.
pub fn names(path: &Path) -> Vec<Name<'_>> {
    let mut names = Vec::with_capacity(16);
    // The gate folds a path several times for each call, so one look at all of it has to do.
    let Some(text) = path.to_str().filter(|text| is_folded(text)) else {
        names.extend(components(path).map(Name::new));
        return names;
    };
    let mut start = 0;
    for part in text.as_bytes().split(|byte| *byte == b'/') {
        let end = start + part.len();
        match &text[start..end] {
            "" | "." | ".." => {}
            name if name.ends_with('.') => names.push(Name::new(name.as_ref())),
            name => names.push(Name(Cow::Borrowed(name))),
        }
        start = end + 1;
    }
    names
}

/// The names in a path, less `.` and `..`. The gate needs this for every call, and std's is slower.
pub(crate) fn components(path: &Path) -> impl DoubleEndedIterator<Item = &OsStr> {
    let parts = path.as_os_str().as_bytes().split(|byte| *byte == b'/');
    parts.filter(|part| !matches!(*part, b"" | b"." | b"..")).map(OsStr::from_bytes)
}

/// How a path stands to a pattern, from the loosest tie to the closest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// Nothing at or beneath the path matches.
    Apart,
    /// Something beneath could match, but only thanks to a `**`.
    Above,
    /// The pattern spells out this folder on its way to a match.
    Leads,
    /// The path or one of its parents matches.
    Matches,
}

#[derive(Clone, Debug)]
enum Part {
    AnyDepth,
    Literal(String),
    Glob(Glob),
}

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct Pattern {
    text: Arc<str>,
    parts: Arc<[Part]>,
    /// The first and the last byte of every name that the last part matches, where those are fixed.
    /// Each file's name is held against dozens of patterns, and these two rule out nearly all.
    ends: [Option<u8>; 2],
}

impl Pattern {
    pub fn reach(&self, path: &[Name<'_>]) -> Reach {
        reach(&self.parts, path, false)
    }

    #[inline]
    pub fn matches(&self, path: &[Name<'_>]) -> bool {
        match (&self.parts[..], path) {
            // The launch asks this of every file's name.
            ([Part::AnyDepth, _], [name]) => {
                self.may_end_with(name) && reach(&self.parts[1..], path, false) == Reach::Matches
            }
            _ => self.reach(path) == Reach::Matches,
        }
    }

    /// Whether the last names of `path` match the pattern's, one for one.
    pub fn matches_end(&self, path: &[Name<'_>]) -> bool {
        let start = path.len().checked_sub(self.parts.len());
        // After a `**`, the last part may match a name that isn't the last.
        let is_ruled_out = |name| !self.has_any_depth() && !self.may_end_with(name);
        !path.last().is_some_and(is_ruled_out)
            && start.is_some_and(|start| self.reach(&path[start..]) == Reach::Matches)
    }

    fn has_any_depth(&self) -> bool {
        self.parts.iter().any(|part| matches!(part, Part::AnyDepth))
    }

    #[inline]
    fn may_end_with(&self, name: &Name<'_>) -> bool {
        let (bytes, [first, last]) = (name.as_str().as_bytes(), self.ends);
        first.is_none_or(|byte| bytes.first() == Some(&byte))
            && last.is_none_or(|byte| bytes.last() == Some(&byte))
    }

    /// The name that every match starts with, if there is one.
    pub(crate) fn first_name(&self) -> Option<&str> {
        match self.parts.first()? {
            Part::Literal(name) => Some(name),
            _ => None,
        }
    }

    /// The leading components that hold no wildcard, as written.
    pub fn literal_prefix(&self) -> PathBuf {
        let literal = self.parts.iter().take_while(|part| matches!(part, Part::Literal(_))).count();
        parts_of(&self.text).take(literal).collect()
    }

    /// Whether the pattern is one path, with no wildcard at all.
    pub fn is_literal(&self) -> bool {
        self.parts.iter().all(|part| matches!(part, Part::Literal(_)))
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }
}

fn reach(parts: &[Part], path: &[Name<'_>], spelled: bool) -> Reach {
    let Some((part, later_parts)) = parts.split_first() else { return Reach::Matches };
    let Some((name, later_names)) = path.split_first() else {
        return if spelled { Reach::Leads } else { Reach::Above };
    };
    match part {
        Part::AnyDepth => (0..=path.len())
            .map(|skipped| reach(later_parts, &path[skipped..], false))
            .fold(Reach::Above, Reach::max),
        Part::Literal(literal) if literal == name.as_str() => reach(later_parts, later_names, true),
        Part::Glob(glob) if glob.matches(name.as_str()) => reach(later_parts, later_names, true),
        _ => Reach::Apart,
    }
}

fn parts_of(text: &str) -> impl Iterator<Item = &str> {
    text.split('/').filter(|part| !part.is_empty() && *part != ".")
}

impl FromStr for Pattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        let bad = |problem| PatternError::Unusable { text: text.to_owned(), problem };
        if !is_folded(text) && (text.chars().any(is_invisible) || text.trim() != text) {
            return Err(bad(PatternProblem::Invisible));
        }
        if text.starts_with('!') {
            return Err(bad(PatternProblem::Negation));
        }
        let mut parts = Vec::new();
        if !text.trim_end_matches('/').contains('/') {
            parts.push(Part::AnyDepth);
        }
        for part in parts_of(text) {
            parts.push(match part {
                ".." => return Err(bad(PatternProblem::Climbs)),
                "**" if matches!(parts.last(), Some(Part::AnyDepth)) => continue,
                "**" => Part::AnyDepth,
                _ if !part.bytes().any(|byte| matches!(byte, b'*' | b'?' | b'[' | b'\\')) => {
                    Part::Literal(Name::new(part.as_ref()).as_str().to_owned())
                }
                _ => Part::Glob(Glob::parse(part).map_err(bad)?),
            });
        }
        if parts_of(text).next().is_none() {
            return Err(bad(PatternProblem::Empty));
        }
        // Each `**` multiplies the work of a match by the depth of the path.
        if parts.iter().filter(|part| matches!(part, Part::AnyDepth)).count() > MAX_ANY_DEPTH
            || text.len() > MAX_BYTES
        {
            return Err(bad(PatternProblem::TooLarge));
        }
        // `dir/**` covers what `dir/` covers: the folder is all that holds its contents in place.
        if parts.len() > 1 && matches!(parts.last(), Some(Part::AnyDepth)) {
            parts.pop();
        }
        let ends = match parts.last() {
            Some(Part::Literal(name)) => [name.bytes().next(), name.bytes().next_back()],
            Some(Part::Glob(glob)) => glob.ends(),
            Some(Part::AnyDepth) | None => [None; 2],
        };
        Ok(Pattern { text: text.into(), parts: parts.into(), ends })
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parsed = String::deserialize(deserializer)?.parse::<Pattern>();
        parsed.map_err(|error| serde::de::Error::custom(Failure::from(error).to_text()))
    }
}

impl Serialize for Pattern {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reach(pattern: &str, path: &str) -> Reach {
        pattern.parse::<Pattern>().unwrap().reach(&names(path.as_ref()))
    }

    #[test]
    fn follows_gitignore() {
        for (pattern, path, expected) in [
            ("secrets/", "a/secrets/key", Reach::Matches),
            ("/secrets", "a/secrets", Reach::Apart),
            ("a/b", "x/a/b", Reach::Apart),
            ("a/b", "a", Reach::Leads),
            ("a/**", "a/b/c", Reach::Matches),
            ("a/**/z", "a/z", Reach::Matches),
            ("a/**/z", "a", Reach::Leads),
            ("a/**/z", "a/b", Reach::Above),
            ("**/s/deploy.sh", "x/s", Reach::Leads),
            ("*.pem", "x/y", Reach::Above),
            ("*.pem", "x/.y.PEM", Reach::Matches),
            ("/\\[id\\].ts", "[id].ts", Reach::Matches),
            ("/[^a]x", "ax", Reach::Apart),
            ("**", "anything", Reach::Matches),
        ] {
            assert_eq!(reach(pattern, path), expected, "{pattern} on {path}");
        }
    }

    #[test]
    fn matches_every_spelling_that_a_folding_filesystem_accepts() {
        for path in [".BASHRC", ".ba\u{17f}hrc", ".bash\u{200c}rc", ".bashrc.", ".bashrc "] {
            assert_eq!(reach("/.bashrc", path), Reach::Matches, "{path:?}");
        }
        assert_eq!(reach("/hooks/config", "hoo\u{212a}s/con\u{fb01}g"), Reach::Matches);
    }

    proptest::proptest! {
        #![proptest_config(proptest::test_runner::Config {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            cases: 2000,
            ..Default::default()
        })]

        #[test]
        fn the_short_cuts_change_no_answer(
            pattern in r"(/|\*\*/|\*|\?|\[ab\]|[aAbé.]){1,5}",
            path in "[aAbé. /]{0,8}",
        ) {
            let one_by_one = Vec::from_iter(components(path.as_ref()).map(Name::new));
            proptest::prop_assert_eq!(&names(path.as_ref()), &one_by_one);
            let Ok(quick) = pattern.parse::<Pattern>() else { return Ok(()) };
            let plain = Pattern { ends: [None; 2], ..quick.clone() };
            proptest::prop_assert_eq!(quick.matches_end(&one_by_one), plain.matches_end(&one_by_one));
            let is_match = plain.reach(&one_by_one) == Reach::Matches;
            proptest::prop_assert_eq!(quick.matches(&one_by_one), is_match);
        }
    }

    #[test]
    fn refuses_what_it_cannot_honour() {
        for text in ["", "/", ".", "!a", "../a", "a[", "a\\b", " a", "a\n", "**/a/**/b/**/c/**/d"] {
            assert!(text.parse::<Pattern>().is_err(), "{text:?}");
        }
    }
}
