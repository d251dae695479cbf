//! Takes secrets out of settings and text. It goes by names and shapes, and errs towards taking.

use super::document::{self, Table};
use jail_spec::secrets::{holds_private_key, holds_secret};
use serde_json::Value;

const REMOVED: &str = "removed-by-jail";
/// Tables whose values may be secret whatever they are called.
const OPAQUE: [&str; 7] =
    ["ENV", "ENVIRONMENT", "HEADERS", "QUERY_PARAMS", "SECRETS", "CREDENTIALS", "TOKENS"];

pub struct Scrubber {
    /// The secrets in the supervisor's own environment, which may have any shape.
    known: Vec<String>,
}

/// `apiKey` and `--api-key` as `API_KEY`.
fn as_variable(name: &str) -> String {
    let mut variable = String::new();
    let mut after_lower = false;
    for c in name.trim_start_matches('-').chars() {
        if after_lower && c.is_ascii_uppercase() {
            variable.push('_');
        }
        variable.push(if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' });
        after_lower = c.is_ascii_lowercase();
    }
    variable
}

fn names_secret(name: &str) -> bool {
    let name = as_variable(name);
    // `env_key` and `bearer_token_env_var` hold a variable's name.
    let is_pointer = name == "ENV_KEY" || name.ends_with("_ENV_VAR");
    let words = ["AUTHORIZATION", "BEARER", "COOKIE"];
    !is_pointer && (holds_secret(&name, "value") || words.iter().any(|word| name.ends_with(word)))
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.+~%!#^".contains(c)
}

fn looks_random(word: &str, length: usize) -> bool {
    word.len() >= length
        && word.contains(|c: char| c.is_ascii_digit())
        && word.contains(|c: char| c.is_ascii_alphabetic())
}

/// Takes the password out of each URL.
fn without_passwords(text: &str) -> String {
    let clean = |(number, part): (usize, &str)| {
        let authority = part
            .split(|c: char| c == '/' || c.is_whitespace() || "\"'`".contains(c))
            .next()
            .unwrap_or_default();
        match authority.find(':').zip(authority.rfind('@')) {
            Some((colon, at))
                if number > 0 && colon < at && !is_reference(&part[colon + 1..at]) =>
            {
                format!("{}{REMOVED}{}", &part[..=colon], &part[at..])
            }
            _ => part.to_owned(),
        }
    };
    text.split("://").enumerate().map(clean).collect::<Vec<_>>().join("://")
}

impl Scrubber {
    pub fn new() -> Self {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let secrets = variables.filter(|(name, value)| {
            value.len() >= 12 && !value.starts_with('/') && holds_secret(name, value)
        });
        Scrubber { known: secrets.map(|(_, value)| value).collect() }
    }

    /// Prose or a script. There, only a value that looks made by a machine counts.
    pub fn text(&self, text: &str) -> String {
        self.words(text, false)
    }

    fn words(&self, text: &str, is_setting: bool) -> String {
        let text = self.known.iter().fold(text.to_owned(), |text, key| text.replace(key, REMOVED));
        let text = without_passwords(&text);
        let mut clean = String::with_capacity(text.len());
        let (mut rest, mut previous, mut in_url) = (text.as_str(), "", false);
        while let Some(start) = rest.find(is_word) {
            let (gap, from) = rest.split_at(start);
            in_url = gap.ends_with("://") || in_url && !gap.contains(char::is_whitespace);
            let sign = gap.trim_matches([' ', '\t', '"', '\'', '`', '\\']);
            let is_introduced = match sign {
                "=" | ":" => true,
                "" => previous.starts_with("--") || previous.eq_ignore_ascii_case("bearer"),
                _ => false,
            };
            let is_basic = sign.is_empty() && previous == "Basic";
            let is_named = is_basic || is_introduced && names_secret(previous);
            // A named value runs on through the slashes of base64, and in a setting through all but a space.
            let runs_on =
                |c: char| c == '/' || is_setting && !c.is_whitespace() && !"\"'`&;)".contains(c);
            let end = from.find(|c| !(is_word(c) || is_named && runs_on(c))).unwrap_or(from.len());
            let (word, after) = from.split_at(end);
            let is_scheme = ["bearer", "basic"].iter().any(|s| word.eq_ignore_ascii_case(s));
            let is_secret = word.len() >= 20 && holds_secret("", word)
                || word.starts_with("npm_") && looks_random(word, 40)
                || in_url && is_setting && looks_random(word, 24) && !word.contains('.')
                || is_named
                    && !is_scheme
                    && !after.starts_with(['(', '['])
                    && (is_setting && !is_basic || looks_random(word, 12));
            clean.extend([gap, if is_secret { REMOVED } else { word }]);
            (rest, previous) = (after, word);
        }
        clean + rest
    }

    pub fn settings(&self, table: &Table) -> Table {
        let mut table = table.clone();
        drop_named(&mut table);
        document::rewrite(&table, &|text| {
            if holds_private_key(text) { REMOVED.into() } else { self.words(text, true) }
        })
    }
}

fn drop_named(table: &mut Table) {
    table.retain(|name, value| {
        let variable = as_variable(name);
        match value {
            Value::Bool(_) | Value::Number(_) | Value::Null => true,
            _ if OPAQUE.iter().any(|end| variable == *end || variable.ends_with("_HEADERS")) => {
                false
            }
            // A reference to a variable gets the placeholder inside.
            Value::String(text) if is_reference(text) => true,
            Value::String(_) | Value::Array(_) => !names_secret(name),
            Value::Object(_) => true,
        }
    });
    for value in table.values_mut() {
        drop_within(value);
    }
}

fn is_reference(text: &str) -> bool {
    let name = ["{env:", "${", "$"].iter().find_map(|start| text.strip_prefix(start));
    let is_plain = |c: char| c.is_ascii_uppercase() || c == '_';
    name.is_some_and(|name| name.trim_end_matches('}').chars().all(is_plain))
}

fn drop_within(value: &mut Value) {
    match value {
        Value::Object(table) => drop_named(table),
        Value::Array(items) => {
            let mut follows_flag = false;
            for item in items {
                let text = item.as_str().unwrap_or_default();
                let is_flag = text.starts_with('-');
                let is_value = follows_flag && !is_flag && !is_reference(text);
                follows_flag = is_flag && !text.contains('=') && names_secret(text);
                if is_value { *item = REMOVED.into() } else { drop_within(item) }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn scrubber() -> Scrubber {
        Scrubber { known: vec!["known canary value".into()] }
    }

    #[test]
    fn no_secret_survives_in_settings() {
        let settings = json!({
            "env": {"PLAIN": "canary"}, "apiKey": "canary", "api_keys_note": "known canary value",
            "mcp": {"a": {
                "http_headers": {"X": "canary"}, "oauth": {"clientSecret": "canary"},
                "args": ["--token", "canary", "--api-key=canary", "-e", "DB_PASSWORD=canary",
                         "Authorization: Bearer canary", "postgres://me:canary@db.test/x", "redis://:canary@cache", "x://me:a$$canary@db", "DB_PASSWORD=a@canary"],
                "url": "https://a.test/s/canary0123456789012345678/mcp?api_key=canary",
            }},
            "hooks": [{"command": "notify ghp_canary012345678901234567890"}],
            "allow": {"Bash(TOKEN=canary make)": true},
        });
        let clean = Value::from(scrubber().settings(settings.as_object().unwrap())).to_string();
        assert!(!clean.contains("canary"), "{clean}");
    }

    #[test]
    fn what_is_no_secret_stays() {
        let settings = json!({
            "model": "claude-sonnet-4-5-20250929", "max_tokens": 5, "env_key": "MY_KEY",
            "apiKey": "{env:MY_KEY}", "keybinds": {"leader": "ctrl+x"},
            "args": ["-y", "@scope/server@1.2.3", "--token", "$TOKEN", "http://localhost:80/mcp"],
        });
        let table = settings.as_object().unwrap();
        assert_eq!(&scrubber().settings(table), table);
        let prose =
            "Basic rules. The key: be brief. Use --token $TOKEN, née `key = hashlib.sha256(x)`.\n";
        assert_eq!(scrubber().text(prose), prose);
    }

    #[test]
    fn text_loses_only_the_secret() {
        let text = "export API_TOKEN=\"a1b2c3/d4e5f6g7\" # or sk-ant-0123456789012345678\n";
        assert_eq!(
            scrubber().text(text),
            format!("export API_TOKEN=\"{REMOVED}\" # or {REMOVED}\n")
        );
    }
}
