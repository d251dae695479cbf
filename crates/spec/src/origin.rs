//! Where a rule came from, and errors that point there.

use crate::{Explain, Failure};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Who wrote a layer, which decides what it may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tier {
    Base,
    Profile,
    Managed,
    User,
    /// A project's file that the user has accepted.
    Project,
    /// A project's file that may only restrict.
    Untrusted,
    /// A file given with `--policy`.
    Extra,
    Flag,
}

impl Tier {
    pub fn is_builtin(self) -> bool {
        matches!(self, Tier::Base | Tier::Profile)
    }
}

/// Where a rule stands. Running jails of earlier versions read this from their control sockets, so
/// its serialised form is fixed, as is that of [`Rule`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub tier: Tier,
    /// The printable name of the layer: a file, a profile or a flag.
    pub source: String,
    pub line: Option<usize>,
}

impl Origin {
    pub fn new(tier: Tier, source: impl Into<String>) -> Self {
        Origin { tier, source: source.into(), line: None }
    }

    pub fn rule<T>(&self, value: T) -> Rule<T> {
        Rule { value, origin: self.clone() }
    }

    pub fn is_in_same_layer(&self, other: &Origin) -> bool {
        (self.tier, &self.source) == (other.tier, &other.source)
    }

    /// Blames `problem` on the rule that stands here.
    pub fn error(&self, problem: impl Explain) -> RuleError {
        RuleError { origin: self.clone(), problem: problem.into() }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}", self.source),
            None => f.write_str(&self.source),
        }
    }
}

/// A value that remembers who asked for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rule<T> {
    pub value: T,
    pub origin: Origin,
}

/// A rule that can't be used, with the place where it stands.
#[derive(Debug)]
pub struct RuleError {
    pub origin: Origin,
    pub problem: Failure,
}

impl fmt::Display for RuleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.origin, self.problem.cause)
    }
}

impl std::error::Error for RuleError {}

impl Explain for RuleError {
    fn remedy(&self) -> Option<String> {
        self.problem.remedy.clone()
    }
}
