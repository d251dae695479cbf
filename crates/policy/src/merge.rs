//! Folds the base policy, the profiles and the user's layers into one policy.

use crate::agent::Login;
use crate::builtin::{self, Profile};
use crate::dirs::Dirs;
use crate::layer::Layer;
use crate::policy::{Filesystem, Logging, Policy};
use jail_spec::network::Network;
use jail_spec::{Origin, Rule, RuleError, Tier};
use std::collections::{HashSet, VecDeque};

impl Policy {
    /// Folds the base, every included profile and `layers` into one policy.
    pub fn merge(layers: Vec<Layer>, dirs: &Dirs) -> Result<Policy, RuleError> {
        let base = Origin::new(Tier::Base, "base policy");
        let mut policy = Layer::parse(builtin::BASE.as_bytes(), base, dirs)?.policy;

        let mut pending: VecDeque<Rule<String>> =
            layers.iter().flat_map(|layer| layer.include.clone()).collect();
        policy.includes.extend(pending.iter().cloned());
        let mut included = HashSet::new();
        while let Some(Rule { value: name, origin }) = pending.pop_front() {
            let profile = builtin::find(&name).map_err(|error| origin.error(error))?;
            if included.insert(profile.name) {
                let layer = profile.layer(dirs)?;
                pending.extend(layer.include);
                policy.absorb(layer.policy);
            }
        }
        for layer in layers {
            policy.absorb(layer.policy);
        }
        // Later assignments win, so the administrator's go last. The sort keeps the others' order.
        policy.environment.set.sort_by_key(|rule| rule.origin.tier == Tier::Managed);
        Ok(policy)
    }

    fn absorb(&mut self, other: Policy) {
        // Each struct is taken apart in full, so that leaving out a new key is a compile error.
        let Policy {
            accept_risks,
            filesystem,
            network,
            environment,
            git_keys,
            push_branches,
            dialog_key,
            limits,
            ceilings,
            log: Logging { syslog, files, is_optional },
            includes,
            gpu,
            builtins,
        } = other;
        self.log.syslog.extend(syslog);
        self.log.files.extend(files);
        self.log.is_optional.extend(is_optional);
        self.includes.extend(includes);
        self.gpu.extend(gpu);
        self.accept_risks.extend(accept_risks);
        self.environment.pass.extend(environment.pass);
        self.environment.set.extend(environment.set);
        self.git_keys.extend(git_keys);
        self.push_branches.extend(push_branches);
        self.dialog_key = dialog_key.or(self.dialog_key.take());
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
            private_names,
            private_ceilings,
            host_ports,
            publish,
            unix_sockets,
            ca_files,
            upstream_proxy,
            no_proxy,
            rules,
            credentials,
            headers,
        } = network;
        let ours = &mut self.network;
        ours.allow.extend(allow);
        ours.deny.extend(deny);
        ours.private.extend(private);
        ours.private_names.extend(private_names);
        ours.private_ceilings.extend(private_ceilings);
        ours.host_ports.extend(host_ports);
        ours.publish.extend(publish);
        ours.unix_sockets.extend(unix_sockets);
        ours.ca_files.extend(ca_files);
        ours.no_proxy.extend(no_proxy);
        ours.rules.extend(rules);
        ours.credentials.extend(credentials);
        ours.headers.extend(headers);
        // The last proxy wins, unless the administrator has set one.
        let proxies = ours.upstream_proxy.take().into_iter().chain(upstream_proxy);
        ours.upstream_proxy = proxies.max_by_key(|rule| rule.origin.tier == Tier::Managed);
    }
}

impl Profile {
    /// How this profile's agent keeps a subscription login, if it has one.
    pub fn login(&self, dirs: &Dirs) -> Result<Option<Login>, RuleError> {
        let builtins = self.layer(dirs)?.policy.builtins;
        Ok(builtins.into_iter().find_map(|rule| rule.value.agent?.login))
    }

    fn layer(&self, dirs: &Dirs) -> Result<Layer, RuleError> {
        let origin = Origin::new(Tier::Profile, format!("profile {}", self.name));
        let mut layer = Layer::parse(self.text.as_bytes(), origin, dirs)?;
        for builtin in &mut layer.policy.builtins {
            builtin.value.profile = Some(self.name);
        }
        Ok(layer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use jail_spec::network::HostRule;

    #[test]
    fn every_profile_loads_once_and_is_found_by_its_name() {
        let dirs = Dirs { home: "/home/u".into(), project: "/p".into() };
        let names: Vec<&str> = builtin::PROFILES.iter().map(|profile| profile.name).collect();
        let flag = Origin::new(Tier::Flag, "--profile");
        let include = names.iter().map(|name| flag.rule(name.to_string())).collect();
        let layer = Layer { include, ..Layer::default() };

        let policy = Policy::merge(vec![layer.clone(), layer], &dirs).unwrap();
        assert_eq!(policy.profiles().map(|(name, _)| name).collect::<Vec<_>>(), names);
        for host in policy.builtin(|builtin| &builtin.upload_hosts) {
            assert!(host.parse::<HostRule>().is_ok(), "{host}");
        }
    }
}
