//! How errors and notices reach the user.
//!
//! Each crate has typed errors, whose `Display` is the cause and whose [`Explain::remedy`] says what
//! to do. They become a [`Failure`] only to cross to another process or to be printed.

use serde::{Deserialize, Serialize};
use std::fmt;

/// An error that may know its own remedy.
pub trait Explain: std::error::Error {
    fn remedy(&self) -> Option<String>;
}

/// An error that has been put into words. Nothing decides on these words.
///
/// It has no `Display`, so that it can't be printed without its remedy by mistake.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: String,
    pub remedy: Option<String>,
}

impl Failure {
    /// The cause and then, on a line of its own, the remedy.
    pub fn to_text(&self) -> String {
        two_lines(&self.cause, self.remedy.as_deref())
    }
}

impl<E: Explain> From<E> for Failure {
    fn from(error: E) -> Self {
        Failure { cause: error.to_string(), remedy: error.remedy() }
    }
}

/// Something that the user should know, which doesn't stop the run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub text: String,
    pub remedy: Option<String>,
    /// A guarantee is weaker than the docs' default, which `--quiet` doesn't hide.
    pub is_weakening: bool,
    pub when: When,
}

/// When a launch prints a notice. `jail doctor -- COMMAND` prints them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum When {
    Always,
    /// The first time in each project.
    Once,
    OnRequest,
}

impl Notice {
    pub fn new(text: impl Into<String>) -> Self {
        Notice { text: text.into(), remedy: None, is_weakening: false, when: When::Always }
    }

    /// Something of the user's set-up that the command will miss.
    pub fn lack(text: impl Into<String>) -> Self {
        Notice { when: When::Once, ..Notice::new(text) }
    }

    /// Something that stays outside, and that few commands miss.
    pub fn detail(text: impl Into<String>) -> Self {
        Notice { when: When::OnRequest, ..Notice::new(text) }
    }

    pub fn weakening(text: impl Into<String>) -> Self {
        Notice { is_weakening: true, ..Notice::new(text) }
    }

    pub fn with_remedy(self, remedy: impl Into<String>) -> Self {
        Notice { remedy: Some(remedy.into()), ..self }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&two_lines(&self.text, self.remedy.as_deref()))
    }
}

fn two_lines(first: &str, second: Option<&str>) -> String {
    match second {
        Some(second) => format!("{first}\n{second}"),
        None => first.to_owned(),
    }
}
