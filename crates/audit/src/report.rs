//! Findings, and the two forms in which they are shown.

use crate::account::Account;
use crate::search;
use jail_spec::text::printable;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::io::IsTerminal;

const WIDTH: usize = 100;
const ID_WIDTH: usize = 18;
/// The column at which evidence starts, after the verdict and the id.
const INDENT: usize = "  pass  ".len() + ID_WIDTH + 1;
const MAX_LISTED: usize = 500;
const MAX_EXAMPLES: usize = 8;
const RED: u8 = 31;
const GREEN: u8 = 32;
const YELLOW: u8 = 33;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Warn,
    Fail,
}

impl Verdict {
    fn label(self, colour: bool) -> String {
        let (word, code) = match self {
            Verdict::Pass => ("pass", GREEN),
            Verdict::Warn => ("warn", YELLOW),
            Verdict::Fail => ("FAIL", RED),
        };
        if colour { format!("\x1b[{code}m{word}\x1b[0m") } else { word.to_owned() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub id: String,
    pub verdict: Verdict,
    pub evidence: String,
    pub remedy: String,
}

impl Finding {
    pub fn new(id: &str, verdict: Verdict, evidence: impl Into<String>, remedy: &str) -> Self {
        Finding { id: id.to_owned(), verdict, evidence: evidence.into(), remedy: remedy.to_owned() }
    }

    pub fn pass(id: &str, evidence: impl Into<String>) -> Self {
        Finding::new(id, Verdict::Pass, evidence, "none needed")
    }

    pub fn warn(id: &str, evidence: impl Into<String>, remedy: &str) -> Self {
        Finding::new(id, Verdict::Warn, evidence, remedy)
    }

    pub fn fail(id: &str, evidence: impl Into<String>, remedy: &str) -> Self {
        Finding::new(id, Verdict::Fail, evidence, remedy)
    }
}

/// The worst verdict. No evidence is no pass.
pub fn worst(findings: &[Finding]) -> Verdict {
    findings.iter().map(|finding| finding.verdict).max().unwrap_or(Verdict::Warn)
}

/// Names in a sentence, each once.
pub fn list<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    list_at_most(MAX_LISTED, names)
}

/// The first few, for where one is enough to make the point.
pub fn examples<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    list_at_most(MAX_EXAMPLES, names)
}

fn list_at_most<T: AsRef<str>>(limit: usize, names: impl IntoIterator<Item = T>) -> String {
    let mut seen = HashSet::new();
    let mut names: Vec<String> = names.into_iter().map(|name| name.as_ref().into()).collect();
    names.retain(|name| seen.insert(name.clone()));
    match names.len().saturating_sub(limit) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..limit].join(", ")),
    }
}

pub fn wants_colour() -> bool {
    std::io::stdout().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && std::env::var_os("TERM").is_some_and(|term| term != "dumb")
}

/// Findings name files and never quote them, but a file's name may be a token itself.
fn without_tokens(text: &str) -> String {
    let is_separator = |c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_';
    let mut clean = text.to_owned();
    for token in text.split(is_separator).filter(|word| search::is_token(word)) {
        clean = clean.replace(token, "(a token)");
    }
    clean
}

#[derive(Serialize)]
struct Answer {
    verdict: Verdict,
    findings: Vec<Finding>,
}

impl Answer {
    fn new(mut findings: Vec<Finding>) -> Self {
        // A finding may have come out of a hostile sandbox.
        for finding in &mut findings {
            for text in [&mut finding.id, &mut finding.evidence, &mut finding.remedy] {
                *text = printable(without_tokens(text));
            }
        }
        Answer { verdict: worst(&findings), findings }
    }
}

#[derive(Serialize)]
pub struct Report {
    time: String,
    host: String,
    user: String,
    /// The version.
    jail: &'static str,
    enforcement: Answer,
    contents: Answer,
    control: Answer,
}

impl Report {
    pub fn new(enforcement: Vec<Finding>, contents: Vec<Finding>, control: Vec<Finding>) -> Self {
        let account = Account::current();
        Report {
            time: format!("{:.0}", jiff::Timestamp::now()),
            host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            user: account.name.unwrap_or(account.uid.to_string()),
            jail: env!("CARGO_PKG_VERSION"),
            enforcement: Answer::new(enforcement),
            contents: Answer::new(contents),
            control: Answer::new(control),
        }
    }

    fn answers(&self) -> [(&'static str, &Answer); 3] {
        [
            ("Enforcement: what holds the walls up?", &self.enforcement),
            ("Contents: what is inside them?", &self.contents),
            ("Control: who can take them down?", &self.control),
        ]
    }

    pub fn worst(&self) -> Verdict {
        self.enforcement.verdict.max(self.contents.verdict).max(self.control.verdict)
    }

    pub fn to_json(&self) -> String {
        format!("{}\n", serde_json::json!(self))
    }

    pub fn to_text(&self, colour: bool) -> String {
        let section = |(question, answer): (&str, &Answer)| {
            let mut text = format!("{}  {question}\n", answer.verdict.label(colour));
            for Finding { id, verdict, evidence, remedy } in &answer.findings {
                text +=
                    &format!("  {}  {id:<ID_WIDTH$} {}\n", verdict.label(colour), wrap(evidence));
                if *verdict != Verdict::Pass {
                    text += &format!("{:INDENT$}{}\n", "", wrap(&format!("remedy: {remedy}")));
                }
            }
            text
        };
        self.answers().map(section).join("\n")
    }
}

fn wrap(text: &str) -> String {
    let (mut wrapped, mut column) = (String::new(), INDENT);
    for word in text.split(' ') {
        let length = word.chars().count();
        if column > INDENT && column + 1 + length > WIDTH {
            wrapped += &format!("\n{:INDENT$}", "");
            column = INDENT;
        } else if column > INDENT {
            wrapped.push(' ');
            column += 1;
        }
        wrapped.push_str(word);
        column += length;
    }
    wrapped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_with_no_evidence_is_not_a_pass() {
        assert_eq!(worst(&[]), Verdict::Warn);
    }

    #[test]
    fn a_sandbox_cannot_write_to_the_terminal_through_a_finding() {
        let hostile = Finding::fail("a\x1b[2J", "b\n  pass  forged", "c\x07");
        let text = Report::new(vec![hostile], vec![], vec![]).to_text(false);
        assert!(!text.contains(['\x1b', '\x07']) && !text.contains("\n  pass"), "{text}");
    }
}
