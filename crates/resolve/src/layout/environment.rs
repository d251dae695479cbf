//! The command's environment, which is an allowlist.

use super::places::Places;
use crate::error::Error;
use crate::git::GitConfig;
use crate::host::HostPaths;
use jail_policy::{Environment, Policy, Risk};
use jail_spec::asking::SHIM_FOLDER;
use jail_spec::network::address;
use jail_spec::secrets::holds_secret;
use jail_spec::{Mechanisms, Notice, Tier};
use jail_sys::search_path;
use std::collections::BTreeMap;
use std::ffi::OsString;

type Variables = BTreeMap<OsString, OsString>;

pub(super) fn build(
    policy: &Policy,
    own: Vec<(&str, OsString)>,
    defaults: &[(String, String)],
    places: &Places,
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
    path.push(":");
    path.push(places.support_dir.join("bin"));
    Ok(variables.into_iter().collect())
}

/// What the policy passes in and sets. `own` is `jail`'s own, which only `environment.set` overrides.
fn from_policy(policy: &Policy, own: Vec<(&str, OsString)>) -> Result<Variables, Error> {
    let is_credential =
        |name: &str| policy.network.credentials.iter().any(|rule| rule.value.env == name);
    let mut variables = Variables::new();
    for (name, value) in std::env::vars_os() {
        let Some(text) = name.to_str().filter(|name| !is_credential(name)) else { continue };
        let rules = policy
            .environment
            .pass
            .iter()
            .filter(|rule| Environment::name_matches(&rule.value, text));
        let rule = rules.max_by_key(|rule| rule.origin.tier);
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

/// The variables that `jail` sets itself.
pub(super) fn own_variables(
    host: &HostPaths,
    git_config: &GitConfig,
    mechanisms: &Mechanisms,
    places: &Places,
    notices: &mut Vec<Notice>,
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
        // There is no UDP on a shared network, and the gate leads DNS over TCP to the stub.
        own.push(("RES_OPTIONS", "use-vc".into()));
    }
    if let Some(tmp) = places.tmp() {
        own.push(("TMPDIR", tmp.into()));
    }
    let is_on = |key: &str| git_config.last(key).is_some_and(|entry| entry.is_true());
    if is_on("commit.gpgsign") || is_on("tag.gpgsign") {
        own.push(("GIT_CONFIG_PARAMETERS", "'commit.gpgsign=false' 'tag.gpgsign=false'".into()));
        notices.push(Notice::new(
            "git's signing key stays outside, so commits made in the jail are unsigned",
        ));
    }
    own
}
