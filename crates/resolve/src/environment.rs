//! The command's environment, which is an allowlist.

use crate::{Error, Survey};
use jail_policy::{Environment, Policy, Risk};
use jail_spec::network::address;
use jail_spec::secrets::holds_secret;
use jail_spec::{Mode, Tier};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;

pub(crate) type Variables = BTreeMap<OsString, OsString>;

/// What the policy passes in and sets. `own` is `jail`'s own, which only `environment.set` overrides.
pub(crate) fn build(policy: &Policy, own: Vec<(&str, OsString)>) -> Result<Variables, Error> {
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
        if rule.is_some() || policy.builtin(|b| &b.toolchain_variables).any(|known| known == text) {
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

impl Survey {
    /// The variables that `jail` sets itself.
    pub(crate) fn own_variables(
        &self,
        mode: Mode,
        home_inside: &Path,
        temporary_dir: &Path,
        notices: &mut Vec<String>,
    ) -> Result<Vec<(&'static str, OsString)>, Error> {
        let home =
            if home_inside == self.site.home { &self.site.home_as_given } else { home_inside };
        let mut own: Vec<(&str, OsString)> =
            vec![("HOME", home.into()), ("PWD", (&self.site.folder).into())];
        if !mode.has_namespaces() {
            let proxy = format!("http://{}:3128", address::RESOLVER);
            own.extend(
                ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"]
                    .map(|name| (name, (&proxy).into())),
            );
            own.extend(
                ["NO_PROXY", "no_proxy"].map(|name| (name, "localhost,127.0.0.1,::1".into())),
            );
            // There is no UDP in this mode, and the gate leads DNS over TCP to the stub.
            own.extend([("NODE_USE_ENV_PROXY", "1".into()), ("RES_OPTIONS", "use-vc".into())]);
            own.push(("TMPDIR", temporary_dir.join("tmp").into()));
        }
        let (settings, _) = self.project_settings()?;
        if ["commit.gpgsign", "tag.gpgsign"]
            .iter()
            .any(|key| settings.last(key).is_some_and(|entry| entry.is_true()))
        {
            own.push((
                "GIT_CONFIG_PARAMETERS",
                "'commit.gpgsign=false' 'tag.gpgsign=false'".into(),
            ));
            notices.push(
                "git's signing key stays outside, so commits made in the jail are unsigned".into(),
            );
        }
        Ok(own)
    }
}
