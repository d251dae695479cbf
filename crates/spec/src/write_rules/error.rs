//! Why a pattern can't be used.

use crate::Explain;
use crate::text::printable;
use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PatternError {
    Unusable {
        text: String,
        problem: PatternProblem,
    },
    /// No pattern can spell this path's last name.
    Unnameable(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PatternProblem {
    Invisible,
    Negation,
    Climbs,
    BackslashAsSeparator,
    TooManyWildcards,
    UnclosedBracket,
    Empty,
    TooLarge,
}

impl fmt::Display for PatternError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            PatternError::Unusable { text, .. } => {
                write!(f, "`{}` is not a usable pattern", printable(text))
            }
            PatternError::Unnameable(path) => {
                write!(f, "{} can't be named in a policy", printable(path))
            }
        }
    }
}

impl std::error::Error for PatternError {}

impl Explain for PatternError {
    fn remedy(&self) -> Option<String> {
        let PatternError::Unusable { problem, .. } = self else {
            return Some("give its folder".into());
        };
        let remedy = match problem {
            PatternProblem::Invisible => "remove the control characters and the spaces at its ends",
            PatternProblem::Negation => {
                "there is no negation: use `reveal` or `unprotect`, or \\! for a `!`"
            }
            PatternProblem::Climbs => "patterns can't climb with `..`: give the full path",
            PatternProblem::BackslashAsSeparator => {
                "separate folders with `/`; a backslash only escapes punctuation"
            }
            PatternProblem::TooManyWildcards => {
                "use at most four `*` in one name, and no [[:class:]]"
            }
            PatternProblem::UnclosedBracket => "close each `[`, or write a literal one as \\[",
            PatternProblem::Empty => "name a file or folder, such as `secrets/` or `**/*.pem`",
            PatternProblem::TooLarge => "use at most three `**` and 4096 bytes",
        };
        Some(remedy.into())
    }
}
