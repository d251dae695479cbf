//! Finds the secrets in a settings file of any ordinary format, by their names and their shapes.

use crate::harmless::{as_variable, is_harmless, is_placeholder, placeholder_for};
use crate::secrets::{holds_private_key, holds_secret, is_secret_name};

/// Words that make a name a label, although the name is about a secret.
const LABEL_ENDINGS: [&str; 6] = ["_COMMAND", "_HELPER", "_ID", "_NAME", "_USER", "_USERNAME"];
const MAX_NAME_BYTES: usize = 128;
/// Each one may be read to the end of its line, so their number bounds the time.
const MAX_SECRETS_IN_A_LINE: usize = 100;

#[derive(Debug, PartialEq, Eq)]
pub enum Redaction {
    NoSecret,
    /// The text, with a placeholder for each secret.
    Text(String),
    /// A secret spans lines, so its end can't be told.
    Whole,
}

pub fn redact(text: &str) -> Redaction {
    if holds_private_key(text) || has_value_below_its_name(text) {
        return Redaction::Whole;
    }
    let Some(named) = text.split_inclusive('\n').map(named_secrets).collect::<Option<String>>()
    else {
        return Redaction::Whole;
    };
    let clean = shaped_secrets(&named);
    if clean == text { Redaction::NoSecret } else { Redaction::Text(clean) }
}

fn names_a_secret(name: &str) -> bool {
    let name = as_variable(name);
    (is_secret_name(&name) || name.ends_with("AUTHORIZATION"))
        && !LABEL_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// YAML lets a value stand alone on the next line.
fn has_value_below_its_name(text: &str) -> bool {
    text.lines().zip(text.lines().skip(1)).any(|(line, next)| {
        let value = next.trim();
        line.trim().strip_suffix(':').is_some_and(names_a_secret)
            && next.starts_with([' ', '\t'])
            && !(value.is_empty() || value.starts_with('#'))
            && !(value.contains(": ") || value.ends_with(':'))
    })
}

/// Whether a value only says where the secret comes from. A default in it may be the secret itself.
fn is_reference(value: &str) -> bool {
    let default = value.split_once(['-', '=']).map_or("", |(_, default)| default);
    ["$(", "${{", "{", "`"].iter().any(|start| value.starts_with(start))
        || value.starts_with("${") && !default.starts_with(char::is_alphanumeric)
}

/// Replaces the value in each `name=value` and `name: value`. `None` if one runs on past the line.
fn named_secrets(line: &str) -> Option<String> {
    let is_name = |c: char| c.is_ascii_alphanumeric() || "_-".contains(c);
    let (mut clean, mut rest) = (String::new(), line);
    let mut room = MAX_SECRETS_IN_A_LINE;
    while let Some(at) = rest.find(['=', ':']) {
        let (label, after) = rest.split_at(at + 1);
        let before = label[..at].trim_end_matches([' ', '\t', '"', '\'', '\\']);
        let name = &before[before.trim_end_matches(is_name).len()..];
        let starts_line =
            clean.is_empty() && !before[..before.len() - name.len()].contains(['"', '(']);
        let is_assignment = label.ends_with('=') || after.starts_with([' ', '\t', '"', '\'', '\\']);
        clean += label;
        rest = after;
        if !is_assignment || name.len() > MAX_NAME_BYTES || !names_a_secret(name) {
            continue;
        }
        room = room.checked_sub(1)?;
        let start = after.trim_start_matches([' ', '\t']);
        let (opening, value) = value_at(start, starts_line)?;
        if !is_reference(value) && !is_harmless(name, value) && !is_placeholder(value) {
            let skipped = after.len() - start.len() + opening;
            clean += &after[..skipped];
            clean += &placeholder_for(name, value).replace(['"', '\''], "");
            rest = &after[skipped + value.len()..];
        }
    }
    Some(clean + rest)
}

/// The length of the opening quote, and the value. `None` if it starts a list or a block.
fn value_at(text: &str, takes_whole_line: bool) -> Option<(usize, &str)> {
    let line = text.trim_end();
    if let Some(quote) = ["\"", "'", "\\\""].into_iter().find(|quote| text.starts_with(quote)) {
        let inner = &text[quote.len()..];
        let mut ends = inner.match_indices(quote).map(|(at, _)| at);
        return Some((quote.len(), &inner[..ends.find(|at| !inner[..*at].ends_with('\\'))?]));
    }
    if line.starts_with(['|', '>', '<', '[']) && !line.starts_with("[]") || line.ends_with('\\') {
        return None;
    }
    let bare = line.split(['"', ')', ',', '}']).next().unwrap_or_default();
    let is_literal = ["true", "false", "null", "[]"].contains(&bare) || bare.starts_with('{');
    Some((
        0,
        if takes_whole_line && !is_literal {
            line
        } else if is_literal {
            ""
        } else {
            bare
        },
    ))
}

/// Replaces each token of a known shape, and each password in a URL.
fn shaped_secrets(text: &str) -> String {
    let ends_word = |c: char| c.is_whitespace() || "\"'`(),;<>\\".contains(c);
    let word = |piece: &str| {
        let (word, end) = piece.split_at(piece.trim_end_matches(ends_word).len());
        let at = word.find("://").map_or(word.rfind(['=', ':']), |url| word[..url].rfind('='));
        let (label, value) = word.split_at(at.map_or(0, |at| at + 1));
        let is_secret =
            holds_secret("", value) && !is_placeholder(value) && !is_harmless("", value);
        if is_secret {
            format!("{label}{}{end}", placeholder_for("", value))
        } else {
            piece.to_owned()
        }
    };
    text.split_inclusive(ends_word).map(word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_secret_goes() {
        for (text, kept) in [
            (
                "registry=https://r.test/\r\n//r.test/:_authToken=canary\r\n",
                "registry=https://r.test/\r\n",
            ),
            ("export PORT=80\nexport API_TOKEN=\"canary\" # mine\n", "\" # mine"),
            ("[global]\nindex-url = https://me:canary@i.test/simple\n", "@i.test/simple"),
            ("db_password = \"can\\\"canary\"\nregion = \"eu\"\n", "region = \"eu\""),
            ("db_password = \"$up3rcanary\"\n", "db_password = "),
            ("export TOKEN=\"${TOKEN:-canary}\"\n", "export TOKEN="),
            ("password = canary and canary\n", "password = "),
            (
                r#"{"env":{"TOKEN":"canary","A":"b"},"allow":["Bash(KEY=canary make)"]}"#,
                r#""A":"b""#,
            ),
            ("# old: ghp_canary012345678901234567890\nPATH=/bin\n", "PATH=/bin"),
        ] {
            let Redaction::Text(clean) = redact(text) else { panic!("{text}") };
            assert!(!clean.contains("canary") && clean.contains(kept), "{clean}");
            assert_eq!(redact(&clean), Redaction::NoSecret);
        }
    }

    #[test]
    fn references_and_switches_are_no_secrets_and_blocks_go_whole() {
        for text in [
            "//r.test/:_authToken=${NPM_TOKEN}\nalways-auth=true\n",
            "export TOKEN=$(pass show x)\nkey_name = \"deploy\"\n",
            r#"{"allow": ["Bash(gh auth:*)"], "auth": {"on": true}, "token": null, "n": 1}"#,
        ] {
            assert_eq!(redact(text), Redaction::NoSecret, "{text}");
        }
        let flood = "key=$(".repeat(200_000);
        for text in [
            &*flood,
            "password:\n  canary",
            "token = <<EOT\ncanary\nEOT",
            "password: |\n  canary",
            "KEY=\"a\ncanary\"",
        ] {
            assert_eq!(redact(text), Redaction::Whole, "{text}");
        }
    }
}
