//! Carries a tool's own settings inside, less its logins and what only fits the host.
//!
//! A key that isn't known here is carried, so that a tool's next safeguard holds inside too.

use super::formats::Format;
use super::tool::{Context, Found, path_or};
use super::url;
use crate::document::{self, Table};
use jail_spec::harmless::{as_variable, is_harmless, labels_a_secret};
use jail_spec::secrets::{holds_secret, is_secret_name};
use jail_spec::text::printable;
use jail_spec::{Notice, Registry};
use jail_sys::files;
use serde_json::Value;
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 1 << 20;
/// The last words of keys about the host's proxy, certificates, programs and folders.
const HOST_ONLY: &str = "CA CACHE CAFILE CAINFO CERT CERTFILE CERTIFICATES CERTS DIR DIRS FILE FOLDER \
    GLOBALCONFIG HOME KEYFILE KEYRING KEYRING_PROVIDER NOPROXY PLUGINS PREFIX PROXY ROOT SIGNING SSL_VERIFY \
    STORE_DIR TARGET_TMPDIR TLS USERCONFIG USERNAME YARN_PATH";
/// The last words of keys whose values, or whose tables' values, are registries.
const REGISTRY_KEYS: &str =
    "FIND_LINKS INDEX INDEX_URL REGISTRIES REGISTRY REGISTRY_SERVER REPOSITORIES SCOPES";
/// Those that the user would look for in vain.
const MISSED: [&str; 2] = ["TARGET_DIR", "BUILD_DIR"];
/// The last words of keys whose tables are keyed by names that the user chose.
const NAMING_KEYS: &str = "PACKAGE PATCH REGISTRIES REPOSITORIES SCOPES SOURCE";
const SWITCHES: [&str; 7] = ["true", "false", "0", "1", "none", "root", "all"];
const MIN_RANDOM_LENGTH: usize = 20;

pub struct Settings {
    pub tool: &'static str,
    pub registry: Option<Registry>,
    pub format: Format,
    /// Where the tool looks, the file that wins last. `$NAME` is a variable, and a relative path
    /// starts at the home folder.
    pub sources: &'static [&'static str],
    /// Within the private home.
    pub inside: &'static str,
    /// How the names of its variables start.
    pub prefix: Option<&'static str>,
}

fn ends_with_any(endings: &str, name: &str) -> bool {
    let is_ending = |ending: &str| {
        name.strip_suffix(ending).is_some_and(|it| it.is_empty() || it.ends_with('_'))
    };
    endings.split(' ').any(is_ending)
}

struct Carrier<'a> {
    context: &'a Context<'a>,
    found: &'a mut Found,
    left_out: Vec<String>,
}

impl Settings {
    pub fn paths(&self, context: &Context) -> Vec<PathBuf> {
        let home = context.home;
        let path = |source: &&str| {
            if let Some(rest) = source.strip_prefix(".config/") {
                Some(path_or(context, "XDG_CONFIG_HOME", home.join(".config")).join(rest))
            } else if let Some(rest) = source.strip_prefix(".cargo/") {
                Some(path_or(context, "CARGO_HOME", home.join(".cargo")).join(rest))
            } else if let Some(name) = source.strip_prefix('$') {
                context.programs.variable(name).map(PathBuf::from).filter(|it| it.is_absolute())
            } else {
                Some(home.join(source))
            }
        };
        self.sources.iter().filter_map(path).collect()
    }

    /// The user's variables for this tool, each with its key.
    pub fn variables(&self, context: &Context) -> Vec<(String, String, String)> {
        let Some(prefix) = self.prefix else { return Vec::new() };
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let entry = |name: String| {
            let key = name.to_ascii_uppercase().strip_prefix(prefix)?.to_owned();
            Some((context.programs.variable(&name)?, key, name))
        };
        names.filter_map(entry).map(|(value, key, name)| (name, key, value)).collect()
    }

    pub fn carry(&self, context: &Context, notices: &mut Vec<Notice>) -> (Table, Found) {
        let (mut all, mut found) = (Table::new(), Found::default());
        for path in self.paths(context) {
            match self.read(&path, context) {
                Ok(table) => document::overlay(&mut all, &table),
                Err(why) => {
                    let text = format!("{} goes without {}: {why}", self.tool, printable(&path));
                    notices
                        .push(Notice::lack(text).with_remedy("its safeguards don't hold inside"));
                }
            }
        }
        let mut carrier = Carrier { context, found: &mut found, left_out: Vec::new() };
        let table = carrier.table(&[], &all, false);
        for (name, key, value) in self.variables(context) {
            if let Some(Value::String(value)) = carrier.value(&[], &key, &value.into(), false) {
                carrier.found.variables.push((name, value));
            }
        }
        let (missed, rest): (Vec<_>, Vec<_>) = (carrier.left_out.into_iter())
            .partition(|key| MISSED.iter().any(|it| as_variable(key).ends_with(it)));
        for key in missed {
            let text = format!(
                "{}'s {key} lies outside the jail, so builds go into the project",
                self.tool
            );
            notices.push(Notice::lack(text));
        }
        if !rest.is_empty() {
            let keys = printable(rest.join(", "));
            notices.push(Notice::detail(format!(
                "these settings of {}'s stay outside: {keys}",
                self.tool
            )));
        }
        (table, found)
    }

    fn read(&self, path: &Path, context: &Context) -> Result<Table, &'static str> {
        // `/dev/null` is the usual way to name no file.
        if !path.is_file() {
            return Ok(Table::new());
        }
        if context.programs.is_distrusted(path) {
            return Err("a run can have written it");
        }
        let file = std::fs::File::open(path).and_then(|it| files::read_regular(it, MAX_BYTES));
        let bytes = file.map_err(|_| "it can't be read, or has over 1 MiB")?;
        self.format.parse(&String::from_utf8_lossy(&bytes)).ok_or("it can't be parsed")
    }
}

impl Carrier<'_> {
    /// `above` holds the keys that lead to `table`.
    fn table(&mut self, above: &[&str], table: &Table, is_registry: bool) -> Table {
        let mut kept = Table::new();
        for (name, value) in table {
            let missing = self.left_out.len();
            let text = value.as_str().or(value["value"].as_str());
            let value = match (above, name.as_str(), text) {
                // cargo's `[env]` holds variables, of which nothing is known.
                ([.., "env"], _, Some(text)) => is_harmless(name, text).then(|| value.clone()),
                ([.., "alias"], ..) if !is_secretive(&value.to_string()) => Some(value.clone()),
                // Without its pin or its condition, a setting would apply more widely.
                (["patch" | "source", ..], "rev", _) | (_, "--when", _) => Some(value.clone()),
                _ => self.value(above, name, value, is_registry),
            };
            // cargo stops at a patch or a source that lacks a part.
            let is_broken =
                matches!(above, ["patch", _] | ["source"]) && self.left_out.len() > missing;
            kept.extend(value.filter(|_| !is_broken).map(|value| (name.clone(), value)));
        }
        if above == ["source"] {
            let gone = Vec::from_iter(table.keys().filter(|name| !kept.contains_key(*name)));
            kept.retain(|_, source| !gone.iter().any(|name| source["replace-with"] == **name));
        }
        kept
    }

    /// `None` if it stays outside.
    fn value(
        &mut self,
        above: &[&str],
        key: &str,
        value: &Value,
        is_within_registry: bool,
    ) -> Option<Value> {
        let name = as_variable(key);
        let is_registry = ends_with_any(REGISTRY_KEYS, &name)
            || is_within_registry && !["PUBLISH", "LOGIN"].iter().any(|it| name.contains(it));
        let is_users_name = matches!(above, ["patch", _])
            || above.last().is_some_and(|it| ends_with_any(NAMING_KEYS, &as_variable(it)))
                && (value.is_object() || above.last().is_some_and(|it| it.ends_with("-package")));
        let is_scope =
            is_users_name || key.starts_with('@') || key.starts_with("//") && value.is_object();
        let is_login =
            !is_scope && (is_secret_name(&name) || key.starts_with("//") || name == "AUTHENTICATE");
        let is_switch =
            value.is_boolean() || value.as_str().is_some_and(|it| SWITCHES.contains(&it));
        let kept = match value {
            _ if is_login || !is_scope && !is_switch && ends_with_any(HOST_ONLY, &name) => None,
            Value::Object(table) => {
                let kept = self.table(&[above, &[key]].concat(), table, is_registry);
                return (!kept.is_empty() || table.is_empty()).then(|| kept.into());
            }
            Value::Array(items) => {
                let kept = items.iter().map(|item| self.value(above, key, item, is_registry));
                return kept.collect::<Option<Vec<_>>>().map(Value::from);
            }
            Value::String(text) => self.text(text, is_registry).map(Value::from),
            other => Some(other.clone()),
        };
        if kept.is_none() {
            self.left_out.push(key.rsplit(':').next().unwrap_or_default().to_owned());
        }
        kept
    }

    fn text(&mut self, text: &str, is_registry: bool) -> Option<String> {
        if is_registry && text.contains("://") {
            let entry = |entry: &str| {
                // uv names an index as `NAME=URL`.
                let named = entry.split_once('=').filter(|(name, _)| !name.contains(':'));
                let (name, address) =
                    named.map_or((String::new(), entry), |it| (format!("{}=", it.0), it.1));
                let address = self.context.programs.expand(&url::without_login(address))?;
                Some(name + &self.found.add(&address, None))
            };
            return Some(text.split_whitespace().map(entry).collect::<Option<Vec<_>>>()?.join(" "));
        }
        let is_hosts = text.starts_with("~/") || Path::new(text).starts_with(self.context.home);
        (!is_hosts && !text.contains("${") && !is_secretive(text)).then(|| text.to_owned())
    }
}

fn is_secretive(text: &str) -> bool {
    let is_random = |word: &str| {
        word.len() >= MIN_RANDOM_LENGTH
            && word.contains(|c: char| c.is_ascii_digit())
            && word.contains(|c: char| c.is_ascii_alphabetic())
    };
    let is_uuid = |word: &str| word.len() >= 36 && word.matches('-').count() >= 4;
    holds_secret("", text)
        // conda puts a token after this.
        || url::segments(text).any(|segment| segment == "t")
        || text.split(|c: char| !c.is_ascii_hexdigit() && c != '-').any(is_uuid)
        || labels_a_secret(text)
        || text.split([' ', '=', '"', '\'']).any(|word| holds_secret("", word))
        || text.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
}
