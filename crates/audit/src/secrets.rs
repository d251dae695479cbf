//! Secrets that the command can read. A finding names the place and never holds the value.

use crate::report::{Finding, list};
use crate::survey::Place;
use crate::{files, persistence};
use jail_spec::secrets::holds_secret;
use jail_spec::write_rules::{Pattern, names};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const SCAN_DEPTH: u8 = 4;
const MAX_ENTRIES: usize = 100_000;
const MAX_STORE_ENTRIES: usize = 200;
const KEEP_OUT: &str = "keep it outside, and have a proxy add the credential for its own host";

/// Each kind of credential store, with the parts of a path that mark it. The last takes the rest.
const KINDS: [(&str, &[&str]); 7] = [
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
const MIXED: [(&str, &[&str]); 9] = [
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

fn is_secret(name: &str, value: &str) -> bool {
    holds_secret(name, value) && !is_placeholder(value)
}

fn is_placeholder(value: &str) -> bool {
    value.contains("jailplaceholder")
}

fn has_url_login(text: &str) -> bool {
    text.split_whitespace().any(|word| word.contains("://") && is_secret("", word))
}

pub fn examine(place: &Place<'_>) -> Vec<Finding> {
    let mut findings = vec![variables()];
    findings.extend(other_processes());
    findings.extend(stores(place));
    findings.push(project_files(place));
    findings
}

fn own_variables() -> impl Iterator<Item = (String, String)> {
    let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
    std::env::vars_os().map(move |(name, value)| (text(name), text(value)))
}

fn variables() -> Finding {
    const ID: &str = "variables";
    let named = |wanted: fn(&str, &str) -> bool| {
        list(own_variables().filter(|(name, value)| wanted(name, value)).map(|(name, _)| name))
    };
    match (named(is_secret).as_str(), named(|_, value| is_placeholder(value)).as_str()) {
        ("", "") => Finding::pass(ID, "no variable holds a secret"),
        ("", stand_ins) => Finding::pass(ID, format!("only placeholders: {stand_ins}")),
        (secrets, _) => Finding::fail(ID, format!("these hold secrets: {secrets}"), KEEP_OUT),
    }
}

/// Scrubbing a variable is no use while a process that still has it can be read.
fn other_processes() -> Option<Finding> {
    let own: BTreeSet<(String, String)> = own_variables().collect();
    let mut found = BTreeSet::new();
    for process in files::children("/proc") {
        let is_process =
            process.file_name().is_some_and(|name| name.to_string_lossy().parse::<u32>().is_ok());
        let Some(Ok(block)) = is_process.then(|| files::read(process.join("environ"))) else {
            continue;
        };
        for (name, value) in block.split('\0').filter_map(|entry| entry.split_once('=')) {
            // A process that has rewritten its title leaves any text here, a secret's included.
            let is_name = jail_policy::variable_name(name).is_ok() && !is_secret("", name);
            if is_name && is_secret(name, value) && !own.contains(&(name.into(), value.into())) {
                found.insert(name.to_owned());
            }
        }
    }
    let remedy = "give it a process namespace and a /proc of its own, with no secret in PID 1";
    let evidence = format!("readable in /proc/PID/environ: {}", list(&found));
    (!found.is_empty()).then(|| Finding::fail("other-processes", evidence, remedy))
}

fn stores(place: &Place<'_>) -> Vec<Finding> {
    let listed = place.policy.builtin(|b| b.credential_stores.iter().chain(&b.system_secrets));
    let mut found: Vec<(&str, PathBuf)> = Vec::new();
    for entry in listed.map(String::as_str).chain(["/var/run/secrets/kubernetes.io"]) {
        let readable = place.expand(entry).into_iter().filter_map(|store| credential_in(&store));
        found.extend(readable.map(|path| (entry, path)));
    }
    let git_folders = place.projects.iter().filter_map(|project| persistence::git_folder(project));
    let configs = git_folders.map(|git| git.join("config")).chain(place.expand("~/.gitconfig"));
    let holds_login =
        |text: String| has_url_login(&text) || text.to_lowercase().contains("authorization:");
    found.extend(
        configs.filter(|path| files::read(path).is_ok_and(holds_login)).map(|path| ("git", path)),
    );

    let mut findings = Vec::new();
    for (id, words) in KINDS {
        let ours = found.extract_if(.., |(entry, _)| words.iter().any(|word| entry.contains(word)));
        let shown = list(ours.map(|(_, path)| place.show(&path)));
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
fn credential_in(store: &Path) -> Option<PathBuf> {
    let mut waiting = std::collections::VecDeque::from([store.to_owned()]);
    for _ in 0..MAX_STORE_ENTRIES {
        let path = waiting.pop_front()?;
        if files::read(&path).is_ok_and(|text| is_credential(&path, &text)) {
            return Some(path);
        }
        waiting.extend(files::children(&path));
    }
    // Something this large that can be listed is not a mask.
    Some(store.to_owned())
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
        return text.contains("PRIVATE KEY") || is_identity && lines.next().is_some();
    }
    // A headless browser inside makes these folders too, for its crash reports.
    if is_in("chromium") || is_in("google-chrome") {
        return matches!(&*name, "Cookies" | "Login Data");
    }
    if is_in(".gnupg") {
        return name.ends_with(".key") || name == "secring.gpg";
    }
    if let Some((_, words)) = MIXED.iter().find(|(end, _)| path.ends_with(end)) {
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
        serde_json::Value::String(value) => value.len() >= 16 && is_secret(key, value),
        serde_json::Value::Array(items) => items.iter().any(|item| json_holds_secret(key, item)),
        serde_json::Value::Object(map) => {
            map.iter().any(|(key, item)| json_holds_secret(key, item))
        }
        _ => false,
    }
}

#[derive(Debug, PartialEq, Eq)]
enum Holds {
    Nothing,
    Settings,
    Secrets,
}

fn project_file_holds(name: &str, text: &str) -> Holds {
    let mut lines = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .peekable();
    if lines.peek().is_none() {
        return Holds::Nothing;
    }
    if !name.starts_with(".env") {
        let may_be_public = name.ends_with(".pem") || name.ends_with(".key");
        return if may_be_public && !text.contains("PRIVATE KEY") {
            Holds::Nothing
        } else {
            Holds::Secrets
        };
    }
    let assigns_secret = |line: &str| {
        let (name, value) =
            line.trim_start_matches("export ").split_once('=').unwrap_or(("", line));
        is_secret(name.trim(), value.trim().trim_matches(['"', '\'']))
    };
    if lines.any(assigns_secret) { Holds::Secrets } else { Holds::Settings }
}

fn project_files(place: &Place<'_>) -> Finding {
    const ID: &str = "env-files";
    let patterns: Vec<&Pattern> = place.policy.builtin(|builtin| &builtin.secret_files).collect();
    let samples: Vec<&Pattern> = place.policy.builtin(|builtin| &builtin.secret_samples).collect();
    let skipped: Vec<&String> =
        place.policy.builtin(|builtin| &builtin.dependency_folders).collect();
    // Run at the top of a container, this would otherwise walk the whole system.
    let depth = |project: &PathBuf| if project.parent().is_some() { SCAN_DEPTH } else { 0 };
    let mut waiting: Vec<(PathBuf, u8)> =
        place.projects.iter().map(|p| (p.clone(), depth(p))).collect();
    let (mut secrets, mut settings, mut seen) = (Vec::new(), Vec::new(), 0);
    while let Some((folder, depth)) = waiting.pop().filter(|_| seen <= MAX_ENTRIES) {
        for path in files::children(folder) {
            seen += 1;
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let is_one_of =
                |patterns: &[&Pattern]| patterns.iter().any(|p| p.matches(&names(name.as_ref())));
            if path.symlink_metadata().is_ok_and(|file| file.is_dir()) {
                if depth > 0 && name != ".git" && !skipped.contains(&&name) {
                    waiting.push((path, depth - 1));
                }
            } else if is_one_of(&patterns) && !is_one_of(&samples) {
                match project_file_holds(&name, &files::read(&path).unwrap_or_default()) {
                    Holds::Secrets => secrets.push(place.show(&path)),
                    Holds::Settings => settings.push(place.show(&path)),
                    Holds::Nothing => {}
                }
            }
        }
    }
    let remedy = match (place.is_landlock_mode, place.is_jail) {
        (true, _) => "move them out of the project: `landlock` mode can't mask files",
        (_, true) => "untrack them or drop `reveal`, and jail masks them",
        _ => "mask them, or move them out of the project",
    };
    if !secrets.is_empty() {
        Finding::fail(ID, format!("readable, with secrets: {}", list(secrets)), remedy)
    } else if !settings.is_empty() {
        Finding::warn(
            ID,
            format!("readable, with no secret of a known shape: {}", list(settings)),
            remedy,
        )
    } else if seen > MAX_ENTRIES {
        let evidence = format!("the search stopped after {MAX_ENTRIES} names");
        Finding::warn(ID, evidence, "audit from a project's own folder")
    } else {
        Finding::pass(ID, "no .env file or private key in the project is readable")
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

    #[test]
    fn tells_a_mask_from_an_env_file() {
        assert_eq!(project_file_holds(".env", "# jail: masked\n"), Holds::Nothing);
        assert_eq!(project_file_holds(".env", "PORT=3000\n"), Holds::Settings);
        assert_eq!(project_file_holds(".env.local", "export API_KEY=\"abc\"\r\n"), Holds::Secrets);
        assert_eq!(project_file_holds("ca.pem", "-----BEGIN CERTIFICATE-----"), Holds::Nothing);
    }
}
