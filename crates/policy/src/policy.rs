//! The merged policy, and the questions that it answers.

use crate::builtin::Builtin;
use crate::ceiling::Ceiling;
use crate::dialog_key::DialogKey;
use crate::environment::Environment;
use crate::limits::Limits;
use crate::risk::{Risk, RiskNotAccepted};
use jail_spec::git_config::{GitKey, GitRules};
use jail_spec::network::Network;
use jail_spec::secrets::holds_secret;
use jail_spec::text::printable;
use jail_spec::write_rules::{Selector, WriteRules};
use jail_spec::{Origin, Rule, RuleError, Tier};
use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub accept_risks: Vec<Rule<Risk>>,
    pub filesystem: Filesystem,
    pub network: Network,
    pub environment: Environment,
    pub git_keys: Vec<Rule<GitKey>>,
    /// Each layer's list. A branch has to match all.
    pub push_branches: Vec<Rule<Vec<String>>>,
    pub dialog_key: Option<Rule<DialogKey>>,
    pub limits: Limits,
    pub ceilings: Vec<Rule<Ceiling>>,
    pub log: Logging,
    /// The profiles that the layers ask for, without those that a profile includes.
    pub includes: Vec<Rule<String>>,
    /// Holds `--gpu`, if that is given.
    pub gpu: Vec<Rule<()>>,
    /// What the base and the profiles say beyond the keys that users have.
    pub builtins: Vec<Rule<Builtin>>,
}

/// Where events go, beside the run's own log. Any layer can add a sink, and none can take one away.
#[derive(Clone, Debug, Default)]
pub struct Logging {
    pub syslog: Vec<Rule<()>>,
    pub files: Vec<Rule<PathBuf>>,
    /// The layers whose own sinks may be out of reach.
    pub is_optional: Vec<Rule<()>>,
}

impl Logging {
    /// Whether a launch may go on without the sink that this layer asks for.
    pub fn can_do_without(&self, sink: &Origin) -> bool {
        self.is_optional.iter().any(|rule| rule.origin.is_in_same_layer(sink))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Filesystem {
    pub read: Vec<Rule<PathBuf>>,
    pub write: Vec<Rule<PathBuf>>,
    pub hide: Vec<Rule<Selector>>,
    pub protect: Vec<Rule<Selector>>,
    pub unprotect: Vec<Rule<Selector>>,
    pub reveal: Vec<Rule<Selector>>,
    pub scan_depth: Option<Rule<u8>>,
}

impl Policy {
    /// One list out of the base and every profile.
    pub fn builtin<'a, T: 'a, L: IntoIterator<Item = &'a T>>(
        &'a self,
        list: impl Fn(&'a Builtin) -> L,
    ) -> impl Iterator<Item = &'a T> {
        self.builtins.iter().flat_map(move |rule| list(&rule.value))
    }

    /// The name and the `[builtin]` table of each included profile, in the order of inclusion.
    pub fn profiles(&self) -> impl Iterator<Item = (&'static str, &Builtin)> + Clone {
        self.builtins.iter().filter_map(|rule| Some((rule.value.profile?, &rule.value)))
    }

    /// The origin of the profile that asks for `broker`, if one does.
    pub fn broker(&self, broker: crate::builtin::Broker) -> Option<&Origin> {
        self.builtins.iter().find(|rule| rule.value.broker == Some(broker)).map(|rule| &rule.origin)
    }

    pub fn dialog_key(&self) -> DialogKey {
        self.dialog_key.as_ref().map(|rule| rule.value).unwrap_or_default()
    }

    /// The write rules alone, with no place that they apply to yet.
    pub fn write_rules(&self) -> WriteRules {
        WriteRules {
            at_anchors: self.builtin(|builtin| &builtin.protect).collect(),
            in_home: self.builtin(|builtin| &builtin.protect_home).collect(),
            watched: self.builtin(|builtin| &builtin.watch).collect(),
            vetted: self.builtin(|builtin| &builtin.vet).cloned().collect(),
            allowlists: self.builtin(|builtin| &builtin.allowlist).cloned().collect(),
            protect: self.filesystem.protect.clone(),
            unprotect: self.filesystem.unprotect.clone(),
            git: self.git_rules(),
            dependency_folders: self
                .builtin(|builtin| &builtin.dependency_folders)
                .cloned()
                .collect(),
            ..WriteRules::default()
        }
    }

    fn git_rules(&self) -> GitRules {
        let inert_values =
            self.builtins.iter().flat_map(|rule| rule.value.git.inert_values.clone());
        GitRules {
            inert_keys: self.builtin(|builtin| &builtin.git.inert_keys).cloned().collect(),
            inert_values: inert_values.collect(),
            granted_keys: self.git_keys.iter().map(|rule| rule.value.clone()).collect(),
            ..GitRules::default()
        }
    }

    /// Refuses a grant whose risk nobody has accepted. `grant` says what was asked for.
    pub fn require_accepted(
        &self,
        risk: Risk,
        grant: &str,
        origin: &Origin,
    ) -> Result<(), RuleError> {
        if self.is_accepted(risk, origin) {
            return Ok(());
        }
        let ceiling = self.ceilings.iter().find(|ceiling| !ceiling.value.allows_risk(risk));
        let ceiling = ceiling.filter(|_| origin.tier != Tier::Managed).map(|it| it.origin.clone());
        Err(origin.error(RiskNotAccepted { grant: grant.to_owned(), risk, ceiling }))
    }

    /// What the administrator accepts covers the administrator's own grants, and no others.
    pub(crate) fn is_accepted(&self, risk: Risk, grant: &Origin) -> bool {
        self.accept_risks.iter().any(|accepted| {
            accepted.value == risk
                && (accepted.origin.tier != Tier::Managed || grant.tier == Tier::Managed)
        })
    }

    /// Every rule that a user can write, as its key, its value in printable form and its origin.
    pub fn entries(&self) -> Vec<(&'static str, String, &Origin)> {
        fn list<'a, T: 'a>(
            key: &'static str,
            rules: impl IntoIterator<Item = &'a Rule<T>>,
            show: impl Fn(&T) -> String,
        ) -> Vec<(&'static str, String, &'a Origin)> {
            rules
                .into_iter()
                .map(|rule| (key, printable(show(&rule.value)), &rule.origin))
                .collect()
        }
        let (files, network) = (&self.filesystem, &self.network);
        let path = |path: &PathBuf| printable(path);
        let assignment = |(name, value): &(String, String)| {
            if holds_secret(name, value) {
                format!("{name}=(a secret, not shown)")
            } else {
                format!("{name}={}", printable(value))
            }
        };
        [
            list("accept_risks", &self.accept_risks, ToString::to_string),
            list("filesystem.read", &files.read, path),
            list("filesystem.write", &files.write, path),
            list("filesystem.hide", &files.hide, ToString::to_string),
            list("filesystem.protect", &files.protect, ToString::to_string),
            list("filesystem.unprotect", &files.unprotect, ToString::to_string),
            list("filesystem.reveal", &files.reveal, ToString::to_string),
            list("filesystem.scan_depth", &files.scan_depth, ToString::to_string),
            list("network.allow", &network.allow, ToString::to_string),
            list("network.deny", &network.deny, ToString::to_string),
            list("network.private", &network.private, ToString::to_string),
            list("network.private", &network.private_names, ToString::to_string),
            list("network.host_ports", &network.host_ports, ToString::to_string),
            list("network.publish", &network.publish, ToString::to_string),
            list("network.unix_sockets", &network.unix_sockets, path),
            list("network.ca_files", &network.ca_files, path),
            list("network.upstream_proxy", &network.upstream_proxy, ToString::to_string),
            list("network.rule", &network.rules, ToString::to_string),
            list("network.header", &network.headers, |it| format!("{} {}", it.host, it.name)),
            list("network.no_proxy", &network.no_proxy, ToString::to_string),
            list("credential", &network.credentials, ToString::to_string),
            list("environment.pass", &self.environment.pass, ToString::to_string),
            list("environment.set", &self.environment.set, assignment),
            list("git.keys", &self.git_keys, ToString::to_string),
            list("git.push_branches", &self.push_branches, |names| names.join(" ")),
            list("terminal.key", &self.dialog_key, ToString::to_string),
            list("limits.memory", &self.limits.memory, |bytes| format!("{bytes} bytes")),
            list("limits.processes", &self.limits.processes, ToString::to_string),
            list("limits.time", &self.limits.time, |seconds| format!("{seconds}s")),
            list("log.syslog", &self.log.syslog, |()| "true".into()),
            list("log.file", &self.log.files, path),
            list("log.optional", &self.log.is_optional, |()| "true".into()),
            list("ceiling", &self.ceilings, ToString::to_string),
        ]
        .concat()
    }
}
