//! The resolved policy.

use crate::builtin::{self, Builtin};
use crate::text::printable;
use crate::*;
use jail_spec::write_rules::{Selector, WriteRules};
use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct Policy {
    pub accept_risks: Vec<Rule<Risk>>,
    pub filesystem: Filesystem,
    pub network: Network,
    pub environment: Environment,
    pub limits: Limits,
    pub ceilings: Vec<Rule<Ceiling>>,
    /// Set if any layer asks for it, so that none can switch it off.
    pub syslog: Option<Rule<()>>,
    /// What the base and the profiles say beyond the keys that users have.
    pub builtins: Vec<Rule<Builtin>>,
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

#[derive(Clone, Debug, Default)]
pub struct Environment {
    /// Names, each with an optional trailing `*`.
    pub pass: Vec<Rule<String>>,
    /// Later entries win.
    pub set: Vec<Rule<(String, String)>>,
}

impl Environment {
    /// Whether an entry of `pass` or of a ceiling's `env` takes in `name`.
    pub fn name_matches(pattern: &str, name: &str) -> bool {
        pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix))
    }
}

impl Policy {
    /// Folds the base, every included profile and `layers` into one policy.
    pub fn merge(layers: Vec<Layer>, dirs: &Dirs) -> Result<Policy, Error> {
        let mut policy = builtin::base(dirs)?.policy;
        let mut wanted: Vec<String> =
            layers.iter().flat_map(|l| &l.include).map(|r| r.value.clone()).collect();
        let mut next = 0;
        while let Some(name) = wanted.get(next).cloned() {
            if !wanted[..next].contains(&name) {
                let profile = builtin::profile(&name, dirs)?;
                wanted.extend(profile.include.into_iter().map(|rule| rule.value));
                policy.absorb(profile.policy);
            }
            next += 1;
        }
        layers.into_iter().for_each(|layer| policy.absorb(layer.policy));
        policy.environment.set.sort_by_key(|rule| rule.origin.tier == Tier::Managed);
        Ok(policy)
    }

    fn absorb(&mut self, other: Policy) {
        // Taken apart in full, so that a new key can't be left out without a compile error.
        let Policy {
            accept_risks,
            filesystem,
            network,
            environment,
            limits,
            ceilings,
            syslog,
            builtins,
        } = other;
        self.syslog = self.syslog.take().or(syslog);
        self.accept_risks.extend(accept_risks);
        self.environment.pass.extend(environment.pass);
        self.environment.set.extend(environment.set);
        self.limits.tighten(limits);
        self.ceilings.extend(ceilings);
        self.builtins.extend(builtins);

        let Filesystem { read, write, hide, protect, unprotect, reveal, scan_depth } = filesystem;
        let ours = &mut self.filesystem;
        ours.read.extend(read);
        ours.write.extend(write);
        ours.hide.extend(hide);
        ours.protect.extend(protect);
        ours.unprotect.extend(unprotect);
        ours.reveal.extend(reveal);
        ours.scan_depth =
            ours.scan_depth.take().into_iter().chain(scan_depth).max_by_key(|rule| rule.value);

        let Network {
            allow,
            deny,
            private,
            host_ports,
            publish,
            unix_sockets,
            ca_files,
            upstream_proxy,
            rules,
            credentials,
        } = network;
        let ours = &mut self.network;
        ours.allow.extend(allow);
        ours.deny.extend(deny);
        ours.private.extend(private);
        ours.host_ports.extend(host_ports);
        ours.publish.extend(publish);
        ours.unix_sockets.extend(unix_sockets);
        ours.ca_files.extend(ca_files);
        ours.rules.extend(rules);
        ours.credentials.extend(credentials);
        let proxies = ours.upstream_proxy.take().into_iter().chain(upstream_proxy);
        ours.upstream_proxy = proxies.max_by_key(|rule| rule.origin.tier == Tier::Managed);
    }

    /// One list out of the base and every profile.
    pub fn builtin<'a, T: 'a, L: IntoIterator<Item = &'a T>>(
        &'a self,
        list: impl Fn(&'a Builtin) -> L,
    ) -> impl Iterator<Item = &'a T> {
        self.builtins.iter().flat_map(move |rule| list(&rule.value))
    }

    /// The write rules alone, with no place that they apply to yet.
    pub fn write_rules(&self) -> WriteRules {
        WriteRules {
            at_anchors: self.builtin(|b| &b.protect).collect(),
            in_home: self.builtin(|b| &b.protect_home).collect(),
            watched: self.builtin(|b| &b.watch).collect(),
            protect: self.filesystem.protect.clone(),
            unprotect: self.filesystem.unprotect.clone(),
            inert_git_keys: self.builtin(|b| &b.git.inert_keys).cloned().collect(),
            dependency_folders: self.builtin(|b| &b.dependency_folders).cloned().collect(),
            ..WriteRules::default()
        }
    }

    /// Refuses a grant whose risk nobody has accepted. `grant` says what was asked for.
    pub fn require_accepted(&self, risk: Risk, grant: &str, origin: &Origin) -> Result<(), Error> {
        if self.accept_risks.iter().any(|accepted| accepted.value == risk) {
            return Ok(());
        }
        let consequence = risk.consequence();
        Err(origin.untyped(format!(
            "{grant} is the risk `{risk}`: {consequence}\nnarrow the grant, or add --accept-risk {risk}"
        )))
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
        let assignment = |(name, value): &(String, String)| match holds_secret(name, value) {
            true => format!("{name}=(a secret, not shown)"),
            false => format!("{name}={}", printable(value)),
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
            list("network.host_ports", &network.host_ports, ToString::to_string),
            list("network.publish", &network.publish, ToString::to_string),
            list("network.unix_sockets", &network.unix_sockets, path),
            list("network.ca_files", &network.ca_files, path),
            list("network.upstream_proxy", &network.upstream_proxy, ToString::to_string),
            list("network.rule", &network.rules, ToString::to_string),
            list("credential", &network.credentials, ToString::to_string),
            list("environment.pass", &self.environment.pass, ToString::to_string),
            list("environment.set", &self.environment.set, assignment),
            list("limits.memory", &self.limits.memory, |bytes| format!("{bytes} bytes")),
            list("limits.processes", &self.limits.processes, ToString::to_string),
            list("limits.time", &self.limits.time, |seconds| format!("{seconds}s")),
            list("log.syslog", &self.syslog, |()| "true".into()),
            list("ceiling", &self.ceilings, ToString::to_string),
        ]
        .concat()
    }
}
