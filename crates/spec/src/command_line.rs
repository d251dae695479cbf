//! A command's words as a log may hold them.

use crate::harmless::{as_variable, labels_a_secret};
use crate::secrets::{holds_private_key, holds_secret, is_secret_name};

const HIDDEN: &str = "[secret]";
/// A shorter value would be found in ordinary words.
const MIN_KNOWN_BYTES: usize = 6;
/// In a command line, what follows one of these is a secret, though its name doesn't say so.
const LABELS: [&str; 8] =
    ["authorization", "proxy-authorization", "bearer", "basic", "cookie", "-u", "--user", "--pass"];

/// `known` are the values of the user's secret variables. An argument may be a whole script, so
/// each is taken apart. A secret with no label and no known shape can't be told from other text.
pub fn without_secrets(arguments: &[String], known: &[String]) -> Vec<String> {
    let mut is_labelled = false;
    let mut clean = |argument: &String| {
        if holds_private_key(argument) {
            return HIDDEN.to_owned();
        }
        let mut argument = argument.clone();
        for value in known.iter().filter(|value| value.len() >= MIN_KNOWN_BYTES) {
            argument = argument.replace(value, HIDDEN);
        }
        // A whole argument is one value, also if it holds spaces.
        if std::mem::take(&mut is_labelled) && !argument.starts_with('-') {
            return HIDDEN.to_owned();
        }
        let (mut text, mut runs_on) = (String::new(), false);
        for piece in argument.split_inclusive(char::is_whitespace) {
            let word = piece.trim_end();
            let shown = if runs_on { HIDDEN.into() } else { clean_word(word, &mut is_labelled) };
            // A header's value, or a quoted one, may have several words. It ends at a quote.
            let quotes = word.matches(['"', '\'']).count();
            runs_on = match runs_on {
                true => quotes == 0,
                false if is_labelled => word.ends_with(':'),
                false => shown != word && word.contains('=') && (quotes == 1 || text.is_empty()),
            };
            is_labelled &= !runs_on;
            text += &shown;
            text += &piece[word.len()..];
        }
        text
    };
    arguments.iter().map(&mut clean).collect()
}

fn clean_word(word: &str, is_labelled: &mut bool) -> String {
    let bare = word.trim_matches(['"', '\'', '{', '}', ',', ';', '(', ')']);
    if bare.is_empty() {
        return word.to_owned();
    }
    let is_listed = |name: &str| LABELS.contains(&name.to_lowercase().as_str());
    let names_secret = |name: &str| {
        let name = name.trim_matches(['"', '\'']);
        is_listed(name) || is_secret_name(&as_variable(name.trim_start_matches('-')))
    };
    let name = bare.trim_end_matches([':', '=']);
    let is_label = is_listed(name) || (bare.starts_with('-') || name != bare) && names_secret(name);
    let is_label = is_label && !name.contains([':', '=']);
    if std::mem::replace(is_labelled, is_label) && !is_label {
        return HIDDEN.into();
    }
    let mut parts = bare.split(['=', ':', '&', '?', ',', '"', '\'']).filter(|it| !it.is_empty());
    let last = parts.next_back().unwrap_or_default();
    let is_secret = holds_secret("", bare)
        || holds_secret("", last)
        || !is_label && labels_a_secret(bare)
        || parts.any(|part| holds_secret("", part) || !part.contains('/') && names_secret(part));
    match bare.split_once('=') {
        _ if !is_secret => word.to_owned(),
        Some((name, _)) if names_secret(name) => format!("{name}={HIDDEN}"),
        _ => HIDDEN.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(line: &[&str]) -> String {
        let words: Vec<String> = line.iter().map(|word| word.to_string()).collect();
        without_secrets(&words, &["canary-of-mine".into()]).join(" ")
    }

    #[test]
    fn a_secret_goes_however_it_is_given() {
        for line in [
            &["tool", "--token", "canary"][..],
            &["tool", "--password", "a canary"],
            &["tool", "--api-key=canary"],
            &["env", "DB_PASSWORD=canary", "tool"],
            &["curl", "-H", "Authorization: Bearer canary"],
            &["curl", "-H", "X-Api-Key: canary"],
            &["curl", "-H", "Authorization: Token canary"],
            &["sh", "-c", "curl -H 'Cookie: a=1; sid=canary' a.test"],
            &["env", "DB_PASSWORD=two canary", "tool"],
            &["sh", "-c", "export DB_PASSWORD='two canary'"],
            &["curl", "-u", "me:canary"],
            &["git", "clone", "https://me:canary@git.test/a"],
            &["curl", "https://a.test/?x=1&access_token=canary"],
            &["sh", "-c", "echo 'ghp_canary0123456789012345678901234567890' >f"],
            &["sh", "-c", "export API_TOKEN='canary'; run --secret canary"],
            &["tool", r#"{"api_key":"canary"}"#],
            &["tool", "xcanary-of-minex"],
        ] {
            assert!(!shown(line).contains("canary"), "{}", shown(line));
        }
    }

    #[test]
    fn ordinary_commands_stay_whole() {
        for line in [
            &["claude", "-p", "Fix the token parser in src/key.rs"][..],
            &["sh", "-c", "make -j2 CC=gcc && curl https://a.test/x?page=2"],
        ] {
            assert_eq!(shown(line), line.join(" "));
        }
    }
}
