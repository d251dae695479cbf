//! The stand-in for a `.env` file: its keys and harmless values, and placeholders for the rest.
//!
//! It is written afresh from what was parsed, so no comment and no stray line can come along.

use jail_spec::harmless::{is_harmless, is_wordy, placeholder_for};

const HEADER: &str = "# jail: values that may be secret are placeholders here, and this file is read-only.\n\
                      # jail: to show one, the user can start jail with --reveal FILE:KEY.\n";

pub struct StandIn {
    pub text: String,
    /// The keys whose values are hidden.
    pub hidden: Vec<String>,
}

/// What becomes of a value that isn't harmless.
pub enum Treatment {
    Placeholder,
    Revealed,
    /// The environment has a credential's placeholder, which the file mustn't override.
    LeftOut,
}

struct Assignment<'a> {
    is_exported: bool,
    key: &'a str,
    quote: &'a str,
    value: &'a str,
}

/// An error is the number of the first line that isn't understood.
pub fn stand_in(text: &str, treat: impl Fn(&str) -> Treatment) -> Result<StandIn, usize> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let mut stand_in = StandIn { text: HEADER.into(), hidden: Vec::new() };
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        if rest.starts_with('#') {
            rest = rest.split_once('\n').unwrap_or_default().1.trim_start();
            continue;
        }
        let line = || text[..text.len() - rest.len()].matches('\n').count() + 1;
        let (Assignment { is_exported, key, quote, value }, after) =
            assignment(rest).ok_or_else(line)?;
        rest = after.trim_start();
        let value = match treat(key) {
            Treatment::Revealed => value.to_owned(),
            _ if is_harmless(key, value) => value.to_owned(),
            Treatment::LeftOut => continue,
            Treatment::Placeholder => {
                stand_in.hidden.push(key.to_owned());
                placeholder_for(key, value)
            }
        };
        let export = if is_exported { "export " } else { "" };
        stand_in.text += &format!("{export}{key}={quote}{value}{quote}\n");
    }
    Ok(stand_in)
}

/// The assignment at the start of `text`, and what follows it.
fn assignment(text: &str) -> Option<(Assignment<'_>, &str)> {
    let exported = text.strip_prefix("export").filter(|rest| rest.starts_with([' ', '\t']));
    let (key, rest) = exported.unwrap_or(text).split_once('=')?;
    let key = key.trim_matches([' ', '\t']);
    if !is_key(key) {
        return None;
    }
    let start = rest.trim_start_matches([' ', '\t']);
    let (quote, value, after) = if start.starts_with(['"', '\'', '`']) {
        let (quote, inner) = start.split_at(1);
        let (value, after) = inner.split_at(closing_quote(inner, quote)?);
        (quote, value, &after[1..])
    } else {
        let line = rest.split('\n').next().unwrap_or_default();
        let end = [" #", "\t#"].iter().filter_map(|mark| line.find(mark)).min();
        let (value, after) = rest.split_at(end.unwrap_or(line.len()));
        ("", value.trim(), after)
    };
    let tail = after.split('\n').next().unwrap_or_default().trim();
    let is_whole = (tail.is_empty() || tail.starts_with('#')) && !value.ends_with('\\');
    is_whole.then_some((Assignment { is_exported: exported.is_some(), key, quote, value }, after))
}

/// The last line of a key in base64 ends in `=`, and mustn't be taken for a name.
fn is_key(text: &str) -> bool {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    is_plain
        && text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && (is_wordy(text) || text.contains('_') && text == text.to_ascii_uppercase())
}

fn closing_quote(text: &str, quote: &str) -> Option<usize> {
    let is_escaped =
        |at: usize| text[..at].bytes().rev().take_while(|it| *it == b'\\').count() % 2 == 1;
    text.match_indices(quote).map(|(at, _)| at).find(|at| !is_escaped(*at))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn body(text: &str) -> Result<String, usize> {
        stand_in(text, |_| Treatment::Placeholder).map(|it| it.text.replace(HEADER, ""))
    }

    #[test]
    fn a_file_as_people_save_it_means_the_same() {
        let saved = "\u{feff}# old: canary\r\n\r\n export PORT = 80 # canary\r\nAPP_NAME='My App'\r\n\
                     KEY=\"a\\\"\r\nHOST=canary\" # x\r\nEMPTY= # canary\r\nPW=a#canary";
        let clean = "export PORT=80\nAPP_NAME='My App'\nKEY=\"jailplaceholder\"\nEMPTY=\nPW=jailplaceholder\n";
        assert_eq!(body(saved).unwrap(), clean);
    }

    #[test]
    fn what_is_not_understood_is_named_by_its_line() {
        for (text, line) in [
            ("A=1\ncanary\nB=2", 2),
            ("A=\"open\nB=2", 1),
            ("A=\"a\"canary", 1),
            ("A=a\\\nHOST=canary", 1),
            ("KEY=start\nq7Xk2Pz9LmW4vB8n=", 2),
        ] {
            assert_eq!(body(text), Err(line), "{text}");
        }
    }
}
