//! The command's environment, which is an allowlist.

use super::mounts::MountTable;
use super::places::Places;
use crate::error::Error;
use crate::host::HostPaths;
use jail_policy::{Environment, Policy, Risk};
use jail_spec::asking::SHIM_FOLDER;
use jail_spec::harmless::labels_a_secret;
use jail_spec::network::{AWS_KEY_ID, AWS_VARIABLES, address};
use jail_spec::secrets::holds_secret;
use jail_spec::text::{printable, shell_word};
use jail_spec::{Mechanisms, Notice, Tier};
use jail_sys::search_path;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

type Variables = BTreeMap<OsString, OsString>;

/// Each shell sets these for itself, so no command misses them.
const SHELLS_OWN: [&str; 3] = ["OLDPWD", "SHLVL", "_"];

pub(super) fn build(
    policy: &Policy,
    own: Vec<(&str, OsString)>,
    defaults: &[(String, String)],
    places: &Places,
    installed_programs: Option<PathBuf>,
    has_own_terminal: bool,
) -> Result<Vec<(OsString, OsString)>, Error> {
    let mut variables = from_policy(policy, own)?;
    for (name, value) in defaults {
        variables.entry(name.into()).or_insert_with(|| value.into());
    }
    let path = variables.entry("PATH".into()).or_insert_with(|| search_path::DEFAULT.into());
    if has_own_terminal {
        *path = [places.support_dir.join(SHIM_FOLDER).as_os_str(), path].join(":".as_ref());
    }
    for folder in installed_programs.into_iter().chain([places.support_dir.join("bin")]) {
        path.push(":");
        path.push(folder);
    }
    Ok(variables.into_iter().collect())
}

/// The user's settings for ordinary tools. One that names a file out of sight would break its tool.
pub(super) fn harmless(
    policy: &Policy,
    table: &MountTable,
    notices: &mut Vec<Notice>,
) -> Vec<(String, String)> {
    let patterns: Vec<&String> = policy.builtin(|builtin| &builtin.harmless_variables).collect();
    let mut passed = Vec::new();
    for (name, value) in std::env::vars_os() {
        let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) else { continue };
        if !patterns.iter().any(|pattern| Environment::name_matches(pattern, &name)) {
            continue;
        }
        let words = || value.split([' ', ':', '=', '"', '\'']);
        let is_unseen = |path: &&Path| {
            path.is_absolute()
                && path.canonicalize().is_ok_and(|real| real.is_file() && !table.shows(&real))
        };
        if let Some(path) = words().map(Path::new).find(is_unseen) {
            let text = format!("{name} stays outside, because it names {}", printable(path));
            let remedy = format!("to pass it in: --read {}", shell_word(path));
            notices.push(Notice::lack(text).with_remedy(remedy));
        } else if !holds_secret(&name, &value)
            && !labels_a_secret(&value)
            && !words().any(|word| holds_secret("", word))
        {
            passed.push((name, value));
        }
    }
    passed
}

/// Names the user's variables that the command doesn't get.
pub(super) fn left_out(policy: &Policy, inside: &[(OsString, OsString)]) -> Vec<Notice> {
    let (mut secret, mut other) = (BTreeSet::new(), BTreeSet::new());
    for (name, value) in std::env::vars_os() {
        if !is_served(policy, &name.to_string_lossy())
            && SHELLS_OWN.iter().all(|own| name != *own)
            && inside.iter().all(|(passed, _)| *passed != name)
        {
            let is_secret = holds_secret(&name.to_string_lossy(), &value.to_string_lossy());
            if is_secret { &mut secret } else { &mut other }.insert(printable(name));
        }
    }
    let kinds = [
        (secret, "secrets", "to use one without showing it, declare a [[credential]] for it"),
        (other, "variables", "to pass one in: --env NAME"),
    ];
    let notice = |(names, kind, remedy): (BTreeSet<String>, &str, &str)| {
        let names = Vec::from_iter(names).join(", ");
        Notice::detail(format!("these {kind} stay outside: {names}")).with_remedy(remedy)
    };
    kinds.into_iter().filter(|(names, ..)| !names.is_empty()).map(notice).collect()
}

/// What the policy passes in and sets. `own` is `jail`'s own, which only `environment.set` overrides.
fn from_policy(policy: &Policy, own: Vec<(&str, OsString)>) -> Result<Variables, Error> {
    let mut variables = Variables::new();
    for (name, value) in std::env::vars_os() {
        let Some(text) = name.to_str().filter(|name| !is_served(policy, name)) else { continue };
        let rules = policy
            .environment
            .pass
            .iter()
            .filter(|rule| Environment::name_matches(&rule.value, text));
        let rule = rules.max_by_key(|rule| (rule.origin.tier == Tier::Managed, rule.origin.tier));
        match rule.filter(|_| holds_secret(text, &value.to_string_lossy())) {
            // Nobody asked for this one by name, so it just stays outside.
            Some(rule) if rule.origin.tier.is_builtin() => continue,
            Some(rule) => policy.require_accepted(
                Risk::CredentialsInside,
                &format!("passing {text}"),
                &rule.origin,
            )?,
            None => {}
        }
        if rule.is_some()
            || policy.builtin(|builtin| &builtin.toolchain_variables).any(|known| known == text)
        {
            variables.insert(name, value);
        }
    }
    variables.extend(own.into_iter().map(|(name, value)| (name.into(), value)));
    for rule in &policy.environment.set {
        let (name, value) = &rule.value;
        // A built-in default gives way to a variable that the user passes in.
        if rule.origin.tier > Tier::Profile
            || !variables.contains_key::<std::ffi::OsStr>(name.as_ref())
        {
            variables.insert(name.into(), value.into());
        }
    }
    Ok(variables)
}

/// Whether a credential stands for this variable.
fn is_served(policy: &Policy, name: &str) -> bool {
    let name = if AWS_VARIABLES.contains(&name) { [name, AWS_KEY_ID] } else { [name; 2] };
    policy.network.credentials.iter().any(|rule| name.contains(&&*rule.value.env))
}

/// The variables that `jail` sets itself.
pub(super) fn own_variables(
    host: &HostPaths,
    mechanisms: &Mechanisms,
    places: &Places,
) -> Vec<(&'static str, OsString)> {
    let mut own: Vec<(&str, OsString)> =
        vec![("HOME", (&places.home_variable).into()), ("PWD", (&host.folder).into())];
    if mechanisms.network.is_shared() {
        let proxy = format!("http://{}:{}", address::RESOLVER, address::PROXY_PORT);
        for name in ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"] {
            own.push((name, (&proxy).into()));
        }
        for name in ["NO_PROXY", "no_proxy"] {
            own.push((name, "localhost,127.0.0.1,::1".into()));
        }
        own.push(("NODE_USE_ENV_PROXY", "1".into()));
        // UDP carries nothing on a shared network, and the gate leads DNS over TCP to the stub.
        own.push(("RES_OPTIONS", "use-vc".into()));
    }
    if let Some(tmp) = places.tmp() {
        own.push(("XDG_RUNTIME_DIR", (&tmp).into()));
        // The user's own sccache server may hold the usual port, and would build outside the jail.
        own.push(("SCCACHE_SERVER_UDS", tmp.join("sccache").into()));
        own.push(("TMPDIR", tmp.into()));
    }
    own
}
