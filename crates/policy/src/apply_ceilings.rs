//! Holds a merged policy to the administrator's ceilings.

use crate::ceiling::Ceiling;
use crate::policy::Policy;
use crate::risk::Risk;
use jail_spec::git_config::GitKey;
use jail_spec::network::{AddressRange, HostRule, Proxy};
use jail_spec::text::printable;
use jail_spec::{Explain, Notice, Origin, Rule, RuleError, Tier};
use std::fmt;
use std::path::PathBuf;

impl Policy {
    /// Holds the policy to its ceilings. Paths on both sides must already be resolved.
    ///
    /// A grant that the user asked for is an error; one that a profile brought is dropped, and
    /// named in the notices that this returns.
    pub fn apply_ceilings(&mut self) -> Result<Vec<Notice>, RuleError> {
        for rule in &self.filesystem.unprotect {
            self.check_lift(rule)?;
        }
        let mut notices = Vec::new();
        let (files, network) = (&mut self.filesystem, &mut self.network);
        for ceiling in &self.ceilings {
            let mut trimmer = Trimmer { ceiling, notices: &mut notices };
            trimmer.trim(&mut network.allow, BoundedGrant::Host)?;
            trimmer.trim(&mut files.read, BoundedGrant::Read)?;
            trimmer.trim(&mut files.write, BoundedGrant::Write)?;
            trimmer.trim(&mut network.unix_sockets, BoundedGrant::Socket)?;
            trimmer.trim(&mut self.environment.pass, BoundedGrant::Variable)?;
            trimmer.trim(&mut self.accept_risks, BoundedGrant::Risk)?;
            trimmer.trim(&mut network.host_ports, BoundedGrant::HostPort)?;
            trimmer.trim(&mut network.private, BoundedGrant::Range)?;
            trimmer.trim(&mut self.git_keys, BoundedGrant::GitKey)?;
            let mut proxy = Vec::from_iter(network.upstream_proxy.take());
            trimmer.trim(&mut proxy, BoundedGrant::Proxy)?;
            network.upstream_proxy = proxy.pop();
        }
        Ok(notices)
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
        as_grant: fn(T) -> BoundedGrant,
    ) -> Result<(), RuleError> {
        let is_above = |rule: &mut Rule<T>| {
            let is_exempt = matches!(rule.origin.tier, Tier::Base | Tier::Managed);
            !is_exempt && !as_grant(rule.value.clone()).is_within(&self.ceiling.value)
        };
        for Rule { value, origin } in rules.extract_if(.., is_above) {
            let error =
                AboveCeiling { grant: as_grant(value), ceiling: self.ceiling.origin.clone() };
            if origin.tier != Tier::Profile {
                return Err(origin.error(error));
            }
            let text = format!("{}: {error}, so it is left out", origin.source);
            self.notices.push(Notice::new(text));
        }
        Ok(())
    }
}

/// Each kind of grant that a ceiling can bound.
#[derive(Debug)]
enum BoundedGrant {
    Host(HostRule),
    Read(PathBuf),
    Write(PathBuf),
    Socket(PathBuf),
    Variable(String),
    Risk(Risk),
    HostPort(u16),
    Range(AddressRange),
    Proxy(Proxy),
    GitKey(GitKey),
}

impl BoundedGrant {
    fn is_within(&self, ceiling: &Ceiling) -> bool {
        match self {
            Self::Host(host) => ceiling.allows_host(host),
            Self::Read(path) => ceiling.allows_read(path),
            Self::Write(path) => ceiling.allows_write(path) && ceiling.allows_read(path),
            Self::Socket(path) => ceiling.allows_write(path),
            Self::Variable(name) => ceiling.allows_variable(name),
            Self::Risk(risk) => ceiling.allows_risk(*risk),
            Self::HostPort(port) => ceiling.allows_host_port(*port),
            Self::Range(range) => ceiling.allows_range(range),
            Self::Proxy(proxy) => ceiling.allows_proxy(proxy),
            Self::GitKey(key) => ceiling.allows_git_key(key),
        }
    }
}

impl fmt::Display for BoundedGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(host) => write!(f, "the host {host}"),
            Self::Read(path) => write!(f, "reading {}", printable(path)),
            Self::Write(path) | Self::Socket(path) => write!(f, "writing {}", printable(path)),
            Self::Variable(name) => write!(f, "passing {name}"),
            Self::Risk(risk) => write!(f, "the risk {risk}"),
            Self::HostPort(port) => write!(f, "the host port {port}"),
            Self::Range(range) => write!(f, "the range {range}"),
            Self::Proxy(proxy) => write!(f, "the proxy {proxy}"),
            Self::GitKey(key) => write!(f, "the git key {key}"),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{grant} is above the ceiling in {ceiling}")]
struct AboveCeiling {
    grant: BoundedGrant,
    ceiling: Origin,
}

impl Explain for AboveCeiling {
    fn remedy(&self) -> Option<String> {
        Some("remove it, or ask your administrator".into())
    }
}
