//! Takes secrets out of settings and text. It goes by names and shapes, and errs towards taking.

use crate::document::{self, Table};
use jail_spec::harmless::{as_variable, is_harmless, references};
use jail_spec::secrets::{PLACEHOLDER_MARK, holds_private_key, holds_secret};
use serde_json::Value;

const REMOVED: &str = "removed-by-jail";
/// Tables of variables and headers. There a value stays only if it is plainly harmless.
const OPAQUE: [&str; 7] =
    ["ENV", "ENVIRONMENT", "HEADERS", "QUERY_PARAMS", "SECRETS", "CREDENTIALS", "TOKENS"];

#[derive(Default)]
pub struct Scrubber {
    /// The secrets in the supervisor's own environment, which may have any shape. Each comes with
    /// what replaces it: a credential's placeholder, if it is one.
    known: Vec<(String, String)>,
    /// Each credential's variable, with its placeholder.
    placeholders: Vec<(String, String)>,
}

/// A value of the settings that stays outside.
#[derive(Debug)]
pub struct LeftOut {
    /// The keys that lead to it, joined by dots.
    pub key: String,
    /// The variable that would suit it.
    pub variable: String,
    /// The host of the server that it is for, if the settings name one.
    pub host: Option<String>,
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
    pub fn new(placeholders: &[(String, String)]) -> Self {
        let variables = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        });
        let mut known = Vec::new();
        for (name, value) in variables.filter(|it| it.1.len() >= 12 && !it.1.starts_with('/')) {
            match placeholders.iter().find(|(variable, _)| *variable == name) {
                Some((_, placeholder)) => known.insert(0, (value, placeholder.clone())),
                None if holds_secret(&name, &value) => known.push((value, REMOVED.into())),
                None => {}
            }
        }
        Scrubber { known, placeholders: placeholders.into() }
    }

    fn without_known(&self, text: &str) -> String {
        self.known.iter().fold(text.to_owned(), |text, (secret, by)| text.replace(secret, by))
    }

    /// Prose or a script. There, only a value that looks made by a machine counts.
    pub fn text(&self, text: &str) -> String {
        self.words(text, false)
    }

    fn words(&self, text: &str, is_setting: bool) -> String {
        let text = without_passwords(&self.without_known(text));
        let mut clean = String::with_capacity(text.len());
        let (mut rest, mut previous, mut in_url) = (text.as_str(), "", false);
        // The address of a webhook or a chat bot is itself the secret.
        let mut in_webhook = false;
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
            if let Some(whole) = reference_at(gap, from) {
                clean.extend([gap, whole]);
                (rest, previous) = (&from[whole.len()..], "");
                continue;
            }
            let is_named = is_basic || is_introduced && names_secret(previous);
            // In a sentence, a label and a colon come before ordinary words.
            let is_prose = sign == ":" && gap.ends_with(' ') && reads_as_a_sentence(from);
            // A named value runs on through the slashes of base64, and in a setting through all but a space.
            let runs_on =
                |c: char| c == '/' || is_setting && !c.is_whitespace() && !"\"'`&;)".contains(c);
            let end = from.find(|c| !(is_word(c) || is_named && runs_on(c))).unwrap_or(from.len());
            let (word, after) = from.split_at(end);
            let is_scheme = ["bearer", "basic"].iter().any(|s| word.eq_ignore_ascii_case(s));
            in_webhook = in_url && (in_webhook || word.contains("hook") || word.starts_with("bot"));
            let is_secret = word.len() >= 20 && holds_secret("", word)
                || word.starts_with("npm_") && looks_random(word, 40)
                || (in_url && is_setting || in_webhook)
                    && looks_random(word, 24)
                    && !word.contains('.')
                || is_named
                    && !is_scheme
                    && !after.starts_with(['(', '['])
                    && (is_setting && !is_basic && !is_prose || looks_random(word, 12));
            let is_secret = is_secret && !word.contains(PLACEHOLDER_MARK);
            clean.extend([gap, if is_secret { REMOVED } else { word }]);
            (rest, previous) = (after, word);
        }
        clean + rest
    }

    pub fn settings(&self, table: &Table) -> (Table, Vec<LeftOut>) {
        let (mut table, mut left_out) = (table.clone(), Vec::new());
        self.drop_named(&mut table, "", None, &mut left_out);
        let clean = |text: &str| {
            if holds_private_key(text) { REMOVED.into() } else { self.words(text, true) }
        };
        (document::rewrite(&table, &clean), left_out)
    }

    fn drop_named(
        &self,
        table: &mut Table,
        above: &str,
        host: Option<&str>,
        out: &mut Vec<LeftOut>,
    ) {
        let own_host =
            ["url", "httpUrl"].iter().find_map(|key| host_of(table.get(*key)?.as_str()?));
        let host = own_host.as_deref().or(host);
        let mut parents = above.rsplit('.').skip(1);
        let (parent, server) = (as_variable(parents.next().unwrap_or_default()), parents.next());
        let is_opaque = OPAQUE.contains(&&*parent) || parent.ends_with("_HEADERS");
        table.retain(|name, value| {
            let is_kept = match &mut *value {
                // Codex's `env_http_headers` gives each header the name of a variable.
                Value::String(text) if parent.starts_with("ENV_") && as_variable(text) == *text => {
                    true
                }
                Value::String(text) if is_opaque || names_secret(name) => self.mend(name, text),
                Value::Array(items) if names_secret(name) => items.iter().all(Value::is_object),
                Value::Array(items) if OPAQUE.contains(&&*as_variable(name)) => {
                    let is_fine =
                        |text: &str| text.split_once('=').is_none_or(|it| is_harmless(it.0, it.1));
                    items.iter().all(|item| item.as_str().is_some_and(is_fine))
                }
                Value::Number(number) if is_opaque => is_harmless(name, &number.to_string()),
                _ => true,
            };
            let key = format!("{above}{name}");
            let is_marked = self.drop_within(value, &format!("{key}."), host, out);
            if !is_kept || is_marked {
                let is_variable = parent.starts_with("ENV");
                let owner = server.filter(|_| is_opaque).unwrap_or(&parent);
                let variable =
                    if is_variable { name.clone() } else { as_variable(owner) + "_TOKEN" };
                out.push(LeftOut { key, variable, host: host.map(str::to_owned) });
            }
            is_kept
        });
    }

    /// Tells whether the value may go inside, once a credential's placeholder stands for its secret.
    fn mend(&self, name: &str, text: &mut String) -> bool {
        if is_harmless(name, text) {
            return true;
        }
        let served = self.placeholders.iter().find(|(variable, _)| variable == name);
        *text = served.map_or_else(|| self.without_known(text), |(_, it)| it.clone());
        let bare = text.strip_prefix("Bearer ").unwrap_or(text);
        self.placeholders.iter().any(|(_, placeholder)| placeholder == bare)
    }

    /// Tells whether a secret has been taken out of the value itself.
    fn drop_within(
        &self,
        value: &mut Value,
        key: &str,
        host: Option<&str>,
        out: &mut Vec<LeftOut>,
    ) -> bool {
        let mut is_marked = false;
        match value {
            Value::Object(table) => self.drop_named(table, key, host, out),
            Value::String(text) => is_marked = self.words(text, true).contains(REMOVED),
            Value::Array(items) => {
                let mut follows_flag = false;
                for item in items {
                    let text = item.as_str().unwrap_or_default();
                    let is_flag = text.starts_with('-');
                    let is_value = follows_flag && !is_flag && !is_reference(text);
                    follows_flag = is_flag && !text.contains('=') && names_secret(text);
                    if is_value {
                        *item = REMOVED.into();
                    }
                    is_marked |= self.drop_within(item, key, host, out);
                }
            }
            _ => {}
        }
        is_marked
    }
}

fn host_of(url: &str) -> Option<String> {
    let uri: http::Uri = jail_spec::network::split_login(url).1.parse().ok()?;
    Some(uri.authority().filter(|_| uri.scheme().is_some())?.to_string())
}

/// The rest of a reference to a variable, whose opening is the end of `gap`.
fn reference_at<'a>(gap: &str, from: &'a str) -> Option<&'a str> {
    let opening = ["${", "{"].into_iter().find(|opening| gap.ends_with(opening))?;
    let end = from.bytes().take(256).position(|byte| byte == b'}')?;
    is_reference(&format!("{opening}{}", &from[..=end])).then(|| &from[..=end])
}

/// At least three plain words.
fn reads_as_a_sentence(text: &str) -> bool {
    let is_plain = |word: &&str| {
        let word = word.trim_end_matches([',', '.', ';']);
        !word.is_empty() && word.chars().all(|c| c.is_alphabetic() || c == '\'')
    };
    text.split(' ').take(3).filter(is_plain).count() == 3
}

fn is_reference(text: &str) -> bool {
    references(text).first().is_some_and(|(_, whole)| *whole == text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn scrubber() -> Scrubber {
        Scrubber {
            known: vec![("known canary value".into(), REMOVED.into())],
            placeholders: vec![],
        }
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
        let clean = Value::from(scrubber().settings(settings.as_object().unwrap()).0).to_string();
        assert!(!clean.contains("canary"), "{clean}");
    }

    #[test]
    fn what_is_no_secret_stays() {
        let settings = json!({
            "model": "claude-sonnet-4-5-20250929", "max_tokens": 5, "env_key": "MY_KEY",
            "apiKey": "{env:MY_KEY}", "keybinds": {"leader": "ctrl+x"},
            "env": {"REGION": "eu", "TOKEN": "${TOKEN}"}, "headers": {"Authorization": "Bearer ${A1}"},
            "command": ["x", "--api-key", "{env:DOCS7_API_KEY}", "--key={env:DOCS7_API_KEY}"],
            "environment": ["We deploy to staging first.", "Credentials: never print them at all"],
            "args": ["-y", "@scope/server@1.2.3", "--token", "$TOKEN", "http://localhost:80/mcp"],
        });
        let table = settings.as_object().unwrap();
        assert_eq!(&scrubber().settings(table).0, table);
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
