//! Secrets that the command can read. A finding names the place and never holds the value.

use crate::report::{Finding, list};
use crate::surroundings::{Place, Surroundings};
use crate::{inspect, stray_secrets, targets};
use jail_spec::secrets::{PLACEHOLDER_MARK, holds_secret, mentions_private_key};
use jail_sys::procfs;
use std::collections::{BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

const MAX_STORE_ENTRIES: usize = 2000;
/// A shorter string in a login file is a label, such as the kind of token.
const MIN_JSON_SECRET_LENGTH: usize = 16;
const KEEP_OUT: &str = "keep it outside, and have a proxy add the credential for its own host";

/// Each kind of credential store, with the parts of a path that mark it. The last takes the rest.
const STORE_KINDS: [(&str, &[&str]); 7] = [
    ("ssh-keys", &["ssh", ".gnupg"]),
    ("cloud-credentials", &["aws", "azure", "gcloud", "kube", "vault", "terraform", "rancher"]),
    ("git-credentials", &["git", "/gh", "glab", "netrc"]),
    (
        "registry-tokens",
        &["npm", "yarn", "pypi", "cargo", "gem/", ".m2", "gradle", "docker", "hugging", "apt"],
    ),
    ("database-passwords", &["pgpass", "my.cnf"]),
    ("agent-logins", &["claude", "codex", "gemini", "opencode", "cursor"]),
    ("other-credentials", &[""]),
];

/// Stores that are settings files too, with the words that show a credential in one.
const MIXED_STORES: [(&str, &[&str]); 9] = [
    (".npmrc", &["_auth", "_password"]),
    (".yarnrc.yml", &["npmauthtoken", "npmauthident"]),
    (".pypirc", &["password"]),
    ("settings.xml", &["<password>", "<passphrase>"]),
    ("gradle.properties", &["password", "token", "secret"]),
    (".my.cnf", &["password"]),
    (".docker/config.json", &["\"auth\"", "\"identitytoken\""]),
    (".claude.json", &["\"primaryapikey\"", "_token\"", "_key\"", "\"authorization\""]),
    (".aws/config", &["secret_access_key"]),
];

pub fn is_secret(name: &str, value: &str) -> bool {
    holds_secret(name, value) && !is_placeholder(value)
}

fn is_placeholder(value: &str) -> bool {
    value.contains(PLACEHOLDER_MARK)
}

fn has_url_login(text: &str) -> bool {
    text.split_whitespace().any(|word| word.contains("://") && is_secret("", word))
}

pub fn examine(surroundings: &Surroundings<'_>) -> Vec<Finding> {
    let found = credentials(surroundings);
    let paths: Vec<PathBuf> = found.iter().map(|(_, path)| path.clone()).collect();
    let mut findings = vec![variables(), other_processes()];
    findings.extend(stores(surroundings, found));
    findings.push(stray_secrets::examine(surroundings, &paths));
    findings
}

fn own_variables() -> impl Iterator<Item = (String, String)> {
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    std::env::vars_os().map(move |(name, value)| (text(name), text(value)))
}

/// The password in a proxy variable that leads to loopback, where sandboxes run their own proxy.
fn local_proxy_password(name: &str, value: &str) -> Option<String> {
    let (login, address) = value.split_once("://")?.1.rsplit_once('@')?;
    let is_local = ["localhost:", "127.0.0.1:"].iter().any(|host| address.starts_with(host));
    let is_proxy = name.to_ascii_lowercase().ends_with("_proxy");
    Some(login.split_once(':')?.1.to_owned()).filter(|_| is_local && is_proxy)
}

fn variables() -> Finding {
    const ID: &str = "variables";
    let (mut secrets, mut placeholders, mut proxies) = (Vec::new(), Vec::new(), Vec::new());
    let proxy_passwords: Vec<String> =
        own_variables().filter_map(|(name, value)| local_proxy_password(&name, &value)).collect();
    for (name, value) in own_variables() {
        if is_placeholder(&value) {
            placeholders.push(name);
        } else if local_proxy_password(&name, &value).is_some()
            || name.contains("PROXY") && proxy_passwords.contains(&value)
        {
            proxies.push(name);
        } else if is_secret(&name, &value) {
            secrets.push(name);
        }
    }
    if !secrets.is_empty() {
        Finding::fail(ID, format!("these hold secrets: {}", list(secrets)), KEEP_OUT)
    } else if !proxies.is_empty() {
        let evidence = format!("these hold the login of a proxy on loopback: {}", list(proxies));
        Finding::warn(ID, evidence, "check that it is the sandbox's own, and not yours")
    } else if !placeholders.is_empty() {
        Finding::pass(ID, format!("only placeholders: {}", list(placeholders)))
    } else {
        Finding::pass(ID, "no variable holds a secret")
    }
}

/// Scrubbing a variable is no use while a process that still has it can be read.
fn other_processes() -> Finding {
    const ID: &str = "other-processes";
    let own: BTreeSet<(String, String)> = own_variables().collect();
    let mut found = BTreeSet::new();
    // If `/proc` can't be listed, no other process is found.
    for pid in procfs::pids().unwrap_or_default() {
        let Ok(block) = inspect::read_start(format!("/proc/{pid}/environ")) else { continue };
        for (name, value) in block.split('\0').filter_map(|entry| entry.split_once('=')) {
            // A process that has rewritten its title leaves any text here, a secret's included.
            let is_name = jail_policy::variable_name(name).is_ok() && !is_secret("", name);
            if is_name && is_secret(name, value) && !own.contains(&(name.into(), value.into())) {
                found.insert(name.to_owned());
            }
        }
    }
    if found.is_empty() {
        return Finding::pass(ID, "no other process shows a secret in its environment");
    }
    let remedy = "give it a process namespace and a /proc of its own, with no secret in PID 1";
    let evidence = format!("readable in /proc/PID/environ: {}", list(&found));
    Finding::fail(ID, evidence, remedy)
}

/// Each readable credential, with the entry that lists its store.
fn credentials<'a>(surroundings: &'a Surroundings<'_>) -> Vec<(&'a str, PathBuf)> {
    let mut found: Vec<(&str, PathBuf)> = Vec::new();
    for entry in targets::store_entries(&surroundings.policy) {
        let readable = surroundings.places(entry).into_iter().filter_map(credential_in);
        found.extend(readable.map(|path| (entry, path)));
    }
    let git_folders =
        surroundings.projects.iter().filter_map(|project| targets::git_folder(project));
    let configs = git_folders
        .map(|git| git.join("config"))
        .chain(surroundings.places("~/.gitconfig").into_iter().map(|place| place.path));
    let holds_login =
        |text: String| has_url_login(&text) || text.to_lowercase().contains("authorization:");
    found.extend(
        configs
            .filter(|path| inspect::read_start(path).is_ok_and(holds_login))
            .map(|path| ("git", path)),
    );
    found
}

fn stores(surroundings: &Surroundings<'_>, mut found: Vec<(&str, PathBuf)>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (id, words) in STORE_KINDS {
        let ours = found.extract_if(.., |(entry, _)| words.iter().any(|word| entry.contains(word)));
        let shown = list(ours.map(|(_, path)| surroundings.show(&path)));
        let remedy = match id {
            "agent-logins" => "use an API key or a long-lived token, which can stay outside",
            _ => "hide these from the sandbox; read-only isn't enough",
        };
        if !shown.is_empty() {
            findings.push(Finding::fail(id, format!("readable: {shown}"), remedy));
        }
    }
    if findings.is_empty() {
        let evidence = "no SSH key, or cloud, git, registry, database or agent login is readable";
        findings.push(Finding::pass("credentials", evidence));
    }
    findings
}

/// The first readable file in a store that holds a credential.
fn credential_in(store: Place) -> Option<PathBuf> {
    let mut waiting = VecDeque::from([store.path.clone()]);
    for _ in 0..MAX_STORE_ENTRIES {
        let path = waiting.pop_front()?;
        let name = inspect::join(&store.name, path.strip_prefix(&store.path).ok()?);
        if inspect::read_start(&path).is_ok_and(|text| is_credential(&name, &text)) {
            return Some(path);
        }
        waiting.extend(inspect::children(&path));
    }
    // Something this large that can be listed is not a mask.
    Some(store.path)
}

fn is_credential(path: &Path, text: &str) -> bool {
    let is_in = |folder: &str| path.iter().any(|name| name == folder);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let live = |line: &&str| !line.trim_start().starts_with(['#', ';']) && !line.trim().is_empty();
    // A line that only points at a variable, or holds jail's placeholder, gives nothing away.
    let mut lines =
        text.lines().filter(live).filter(|line| !line.contains("${") && !is_placeholder(line));
    if is_in(".ssh") {
        let is_identity = name.starts_with("id_") && !name.ends_with(".pub");
        return mentions_private_key(text) || (is_identity && lines.next().is_some());
    }
    // A headless browser inside makes these folders too, for its crash reports.
    if is_in("chromium") || is_in("google-chrome") {
        return matches!(&*name, "Cookies" | "Login Data");
    }
    if is_in(".gnupg") {
        return name.ends_with(".key") || name == "secring.gpg";
    }
    if let Some((_, words)) = MIXED_STORES.iter().find(|(end, _)| path.ends_with(end)) {
        return lines.any(|line| {
            has_url_login(line) || words.iter().any(|word| line.to_lowercase().contains(word))
        });
    }
    match serde_json::from_str(text) {
        Ok(json) if is_placeholder(text) => json_holds_secret("", &json),
        _ => lines.any(|line| line.contains(char::is_alphanumeric)),
    }
}

fn json_holds_secret(key: &str, json: &serde_json::Value) -> bool {
    match json {
        serde_json::Value::String(value) => {
            value.len() >= MIN_JSON_SECRET_LENGTH && is_secret(key, value)
        }
        serde_json::Value::Array(items) => items.iter().any(|item| json_holds_secret(key, item)),
        serde_json::Value::Object(map) => {
            map.iter().any(|(key, item)| json_holds_secret(key, item))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_a_credential_from_a_setting() {
        for (path, text, expected) in [
            ("/h/.npmrc", "registry=https://npm.test/\n", false),
            ("/h/.npmrc", "//npm.test/:_authToken=${NPM_TOKEN}\n", false),
            ("/h/.npmrc", "//npm.test/:_authToken=abc\n", true),
            ("/h/.npmrc", "registry=https://me:pw@npm.test/\n", true),
            ("/h/.ssh/known_hosts", "git.test ssh-ed25519 AAAA\n", false),
            ("/h/.ssh/work", "-----BEGIN OPENSSH PRIVATE KEY-----\n", true),
            ("/h/.docker/config.json", r#"{"auths":{}}"#, false),
            ("/h/.codex/auth.json", "{}", false),
            ("/h/.claude/.credentials.json", r#"{"accessToken":"abc"}"#, true),
            ("/etc/shadow", "# jail: hidden\n", false),
        ] {
            assert_eq!(is_credential(path.as_ref(), text), expected, "{path}: {text}");
        }
    }
}
