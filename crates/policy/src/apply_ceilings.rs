//! Holds a merged policy to the administrator's ceilings.

use crate::bounded_grant::BoundedGrant;
use crate::ceiling::Ceiling;
use crate::environment::Environment;
use crate::policy::{Filesystem, Logging, Policy};
use jail_spec::network::{Credential, Network};
use jail_spec::{Explain, Notice, Origin, Rule, RuleError, Tier};

impl Policy {
    /// Holds the policy to its ceilings. Paths on both sides must already be resolved.
    ///
    /// A grant that the user asked for is an error; one that a profile brought is dropped, and
    /// named in the notices that this returns.
    pub fn apply_ceilings(&mut self) -> Result<Vec<Notice>, RuleError> {
        for rule in &self.filesystem.unprotect {
            self.check_lift(rule)?;
        }
        self.check_managed_credentials()?;
        // Each struct is taken apart in full. So a new key doesn't compile until it is given a
        // bound below, or is set aside here as one that grants nothing.
        let Policy {
            accept_risks,
            filesystem,
            network,
            environment: Environment { pass, set },
            git_keys,
            includes,
            gpu,
            log: Logging { files: log_files, syslog: _, is_optional: _ },
            ceilings,
            // A branch has to match each layer's list, and so the administrator's too.
            push_branches: _,
            // These come with the profiles, which `includes` bounds.
            builtins: _,
            dialog_key: _,
            limits: _,
        } = self;
        let Filesystem { read, write, unprotect, reveal, hide: _, protect: _, scan_depth: _ } =
            filesystem;
        let Network {
            allow,
            private,
            host_ports,
            publish,
            unix_sockets,
            ca_files,
            upstream_proxy,
            credentials,
            // Each address of such a name is held to the ceilings when it is dialled.
            private_names: _,
            private_ceilings: _,
            // Beside a managed proxy only managed entries count, and only that layer has headers.
            no_proxy: _,
            headers: _,
            // The administrator's request rules have to be met whatever the others say.
            rules: _,
            deny: _,
        } = network;

        let mut notices = Vec::new();
        for ceiling in ceilings {
            let mut trimmer = Trimmer { ceiling, notices: &mut notices };
            trimmer.trim(includes, BoundedGrant::Profile)?;
            trimmer.trim(allow, BoundedGrant::Host)?;
            trimmer.trim(read, BoundedGrant::Read)?;
            trimmer.trim(write, BoundedGrant::Write)?;
            trimmer.trim(log_files, BoundedGrant::Write)?;
            trimmer.trim(unprotect, BoundedGrant::Unprotect)?;
            trimmer.trim(reveal, BoundedGrant::Reveal)?;
            trimmer.trim(unix_sockets, BoundedGrant::Socket)?;
            trimmer.trim(pass, BoundedGrant::Variable)?;
            trimmer.trim(set, |(name, value)| BoundedGrant::assignment(name, &value))?;
            trimmer.trim(accept_risks, BoundedGrant::Risk)?;
            trimmer.trim(host_ports, BoundedGrant::HostPort)?;
            trimmer.trim(publish, BoundedGrant::Publish)?;
            trimmer.trim(private, BoundedGrant::Range)?;
            trimmer.trim(ca_files, BoundedGrant::Authority)?;
            trimmer.trim(git_keys, BoundedGrant::GitKey)?;
            trimmer.trim(gpu, |()| BoundedGrant::Gpu)?;
            // A profile's own credentials go where the profile says, and are bound with it.
            for rule in credentials.iter().filter(|rule| !rule.origin.tier.is_builtin()) {
                trimmer.trim(&mut vec![rule.clone()], BoundedGrant::Credential)?;
            }
            let mut proxy = Vec::from_iter(upstream_proxy.take());
            trimmer.trim(&mut proxy, BoundedGrant::Proxy)?;
            *upstream_proxy = proxy.pop();
        }
        Ok(notices)
    }

    /// Holds one grant to the ceilings, for those that stand in no layer.
    pub fn check_ceilings(&self, grant: BoundedGrant) -> Result<(), AboveCeiling> {
        match self.ceilings.iter().find(|ceiling| !grant.is_within(&ceiling.value)) {
            Some(ceiling) => {
                Err(AboveCeiling { grant: Box::new(grant), ceiling: ceiling.origin.clone() })
            }
            None => Ok(()),
        }
    }

    /// The administrator names the hosts that get a managed secret, and nobody adds to them.
    fn check_managed_credentials(&self) -> Result<(), RuleError> {
        let all = &self.network.credentials;
        let shares_secret = |one: &Credential, other: &Credential| {
            one.env == other.env || one.sources.iter().any(|it| other.sources.contains(it))
        };
        for managed in all.iter().filter(|rule| rule.origin.tier == Tier::Managed) {
            let mut others = all.iter().filter(|rule| rule.origin.tier > Tier::Managed);
            if let Some(other) = others.find(|rule| shares_secret(&rule.value, &managed.value)) {
                let (env, origin) = (managed.value.env.clone(), managed.origin.clone());
                return Err(other.origin.error(ManagedSecret { env, origin }));
            }
        }
        Ok(())
    }
}

/// Applies one ceiling to one list of rules after another.
struct Trimmer<'a> {
    ceiling: &'a Rule<Ceiling>,
    notices: &'a mut Vec<Notice>,
}

impl Trimmer<'_> {
    fn trim<T: Clone>(
        &mut self,
        rules: &mut Vec<Rule<T>>,
        as_grant: impl Fn(T) -> BoundedGrant,
    ) -> Result<(), RuleError> {
        let is_above = |rule: &mut Rule<T>| {
            let is_exempt = matches!(rule.origin.tier, Tier::Base | Tier::Managed);
            !is_exempt && !as_grant(rule.value.clone()).is_within(&self.ceiling.value)
        };
        for Rule { value, origin } in rules.extract_if(.., is_above) {
            let error = AboveCeiling {
                grant: Box::new(as_grant(value)),
                ceiling: self.ceiling.origin.clone(),
            };
            if origin.tier != Tier::Profile {
                return Err(origin.error(error));
            }
            let text = format!("{}: {error}, so it is left out", origin.source);
            self.notices.push(Notice::new(text));
        }
        Ok(())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{grant} is above the ceiling in {ceiling}")]
pub struct AboveCeiling {
    grant: Box<BoundedGrant>,
    ceiling: Origin,
}

impl Explain for AboveCeiling {
    fn remedy(&self) -> Option<String> {
        Some("remove it, or ask your administrator".into())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("this credential takes the secret of {env}, whose hosts are set in {origin}")]
struct ManagedSecret {
    env: String,
    origin: Origin,
}

impl Explain for ManagedSecret {
    fn remedy(&self) -> Option<String> {
        Some("remove it, or ask your administrator to add the host there".into())
    }
}
