//! One share of the policy, and which parts of it need the user's consent.

use crate::policy::{Filesystem, Policy};
use jail_spec::Rule;
use jail_spec::network::Network;

/// One file's or one command line's share of the policy.
#[derive(Clone, Debug, Default)]
pub struct Layer {
    pub include: Vec<Rule<String>>,
    pub policy: Policy,
}

impl Layer {
    /// What this layer adds to the access that a command has, as keys and printable values.
    pub fn grants(&self) -> Vec<(&'static str, String)> {
        let restrictions = self.clone().restrictions();
        let restricting_keys: Vec<&str> =
            restrictions.policy.entries().into_iter().map(|(key, ..)| key).collect();
        let mut grants: Vec<_> =
            self.include.iter().map(|rule| ("include", rule.value.clone())).collect();
        for (key, value, _) in self.policy.entries() {
            // Once it is trusted, a request rule widens the other rules for its host, and a
            // list of branches can open the default one.
            if !restricting_keys.contains(&key)
                || ["network.rule", "git.push_branches"].contains(&key)
            {
                grants.push((key, value));
            }
        }
        grants
    }

    /// The part of this layer that takes access away, which needs nobody's consent.
    pub fn restrictions(self) -> Layer {
        let Policy { filesystem, network, limits, push_branches, .. } = self.policy;
        let Filesystem { hide, protect, scan_depth, .. } = filesystem;
        let policy = Policy {
            filesystem: Filesystem { hide, protect, scan_depth, ..Filesystem::default() },
            network: Network { deny: network.deny, rules: network.rules, ..Network::default() },
            limits,
            push_branches,
            ..Policy::default()
        };
        Layer { include: Vec::new(), policy }
    }
}
