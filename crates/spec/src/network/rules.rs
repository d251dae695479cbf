//! The network half of a policy, and its decisions.

use super::address::{self, AddressRange};
use super::host::{Endpoint, Host, HostRule};
use super::request::RequestRule;
use crate::text::printable;
use crate::{Origin, Rule, Tier};
use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct Network {
    pub allow: Vec<Rule<HostRule>>,
    pub deny: Vec<Rule<HostRule>>,
    pub private: Vec<Rule<AddressRange>>,
    /// The entries of `private` that are names.
    pub private_names: Vec<Rule<Host>>,
    /// Each `ceiling.private`. The address of such a name must lie within all.
    pub private_ceilings: Vec<Vec<AddressRange>>,
    pub host_ports: Vec<Rule<u16>>,
    pub publish: Vec<Rule<u16>>,
    pub unix_sockets: Vec<Rule<PathBuf>>,
    pub ca_files: Vec<Rule<PathBuf>>,
    pub upstream_proxy: Option<Rule<Proxy>>,
    /// Names and ranges that are reached without that proxy.
    pub no_proxy: Vec<Rule<String>>,
    pub rules: Vec<Rule<RequestRule>>,
    pub credentials: Vec<Rule<Credential>>,
    pub headers: Vec<Rule<Header>>,
}

/// One `[[network.header]]`. It replaces the client's own in every request to its host.
#[derive(Clone, Debug)]
pub struct Header {
    pub host: HostRule,
    pub name: String,
    pub value: String,
}

/// Why a host can't be reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostRefusal {
    NotListed,
    Denied(Origin),
}

impl fmt::Display for HostRefusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            HostRefusal::NotListed => f.write_str("not in network.allow"),
            HostRefusal::Denied(origin) => write!(f, "denied by {origin}"),
        }
    }
}

impl Network {
    /// Checks a request against the rules for its host, and names the one that stops it.
    ///
    /// The user's own rules and the profiles' add up. Those of the administrator and of an untrusted
    /// project each have to be met as well, so that neither set can be widened by another.
    /// `profile_allows` stands for a profile's rule that is code, not data.
    pub fn decide_request(
        &self,
        target: &Endpoint,
        passes: impl Fn(&Rule<RequestRule>) -> bool,
        profile_allows: bool,
    ) -> Result<(), &Origin> {
        let group = |tier: Tier| matches!(tier, Tier::Managed | Tier::Untrusted).then_some(tier);
        for wanted in [Some(Tier::Managed), Some(Tier::Untrusted), None] {
            let mut rules =
                self.rules_for(target).filter(|rule| group(rule.origin.tier) == wanted).peekable();
            let Some(first) = rules.peek().copied() else { continue };
            if !(wanted.is_none() && profile_allows || rules.any(&passes)) {
                return Err(&first.origin);
            }
        }
        Ok(())
    }

    /// The origin of the grant that opens `target`.
    pub fn decide(&self, target: &Endpoint) -> Result<&Origin, HostRefusal> {
        if let Some(rule) = self.deny.iter().find(|rule| rule.value.matches(target)) {
            return Err(HostRefusal::Denied(rule.origin.clone()));
        }
        let grant = self.allow.iter().find(|rule| rule.value.matches(target));
        grant.map(|rule| &rule.origin).ok_or(HostRefusal::NotListed)
    }

    /// The same for a port of the host's loopback, which a denial of `localhost` closes.
    pub fn decide_host_port(&self, port: u16) -> Result<&Origin, HostRefusal> {
        let target = Endpoint { host: Host::localhost(), port };
        if let Some(rule) = self.deny.iter().find(|rule| rule.value.matches(&target)) {
            return Err(HostRefusal::Denied(rule.origin.clone()));
        }
        let grant = self.host_ports.iter().find(|rule| rule.value == port);
        grant.map(|rule| &rule.origin).ok_or(HostRefusal::NotListed)
    }

    /// Whether naming a host under `private` would let it be dialled at `address`.
    pub fn may_be_named_private(&self, address: IpAddr) -> bool {
        let address = address::effective(address);
        let is_within = |ranges: &Vec<AddressRange>| ranges.iter().any(|it| it.contains(address));
        (address::is_ordinary_private(address) || address.is_loopback())
            && self.private_ceilings.iter().all(is_within)
    }

    pub fn may_dial_as(&self, host: &Host, address: IpAddr) -> bool {
        // Only the user's own word leads a name to this machine itself.
        let counts = |rule: &Rule<Host>| {
            rule.value == *host
                && !(rule.origin.tier.is_builtin() && address::effective(address).is_loopback())
        };
        self.may_dial(address)
            || self.private_names.iter().any(counts) && self.may_be_named_private(address)
    }

    pub fn may_dial(&self, address: IpAddr) -> bool {
        let effective = address::effective(address);
        address::is_public(address)
            || self.private.iter().any(|range| range.value.contains(effective))
    }

    /// Opens a host for a profile, for the requests that `rule` matches. Grants add up, so a host
    /// that the user has opened by name stays open for everything.
    pub fn open_for_profile(&mut self, origin: &Origin, mut rule: RequestRule) {
        if self.is_opened_by_user(&rule.host, HostRule::eq) {
            (rule.methods, rule.paths) = (None, None);
        }
        let grant = origin.rule(rule.host.clone());
        if !self.allow.contains(&grant) {
            self.allow.push(grant);
        }
        self.rules.push(origin.rule(rule));
    }

    /// Whether a grant of the user's `opens` the host, and no rule of theirs narrows that.
    pub fn is_opened_by_user(
        &self,
        host: &HostRule,
        opens: fn(&HostRule, &HostRule) -> bool,
    ) -> bool {
        let is_users = |origin: &Origin| !origin.tier.is_builtin();
        self.allow.iter().any(|it| is_users(&it.origin) && opens(&it.value, host))
            && !self.rules.iter().any(|it| is_users(&it.origin) && it.value.host.covers(host))
    }

    pub fn rules_for(&self, target: &Endpoint) -> impl Iterator<Item = &Rule<RequestRule>> {
        self.rules.iter().filter(|rule| rule.value.host.matches(target))
    }
}

/// One `[[credential]]`. It names a secret and never holds one.
#[derive(Clone, Debug)]
pub struct Credential {
    pub env: String,
    /// Tried in order.
    pub sources: Vec<SecretSource>,
    pub hosts: Vec<HostRule>,
    /// How the placeholder starts, for clients that check a key's shape.
    pub prefix: Option<String>,
    /// With no secret outside, the hosts accept the token of a login made inside.
    pub login: bool,
    pub kind: CredentialKind,
    /// It is read again after this many seconds.
    pub refresh: Option<u64>,
    /// If it can't be read at launch, the run goes on without it.
    pub is_optional: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum CredentialKind {
    /// A placeholder is swapped for it.
    #[default]
    Key,
    /// It is added as a bearer token, since the client sends nothing in its place.
    Added,
    /// Requests that were signed with placeholders are signed again.
    Aws { services: Vec<String>, regions: Vec<String> },
}

impl Credential {
    /// A key in the variable of this name.
    pub fn in_variable(env: &str, hosts: Vec<HostRule>) -> Self {
        Credential {
            env: env.into(),
            sources: vec![SecretSource::Variable(env.into())],
            hosts,
            prefix: None,
            login: false,
            kind: CredentialKind::Key,
            refresh: None,
            is_optional: false,
        }
    }
}

/// The variable that stands for an AWS credential.
pub const AWS_KEY_ID: &str = "AWS_ACCESS_KEY_ID";
pub const AWS_VARIABLES: [&str; 3] = [AWS_KEY_ID, "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SecretSource {
    Variable(String),
    File(PathBuf),
    Command(Vec<String>),
}

impl fmt::Display for Credential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sources: Vec<String> = self.sources.iter().map(ToString::to_string).collect();
        let hosts: Vec<String> = self.hosts.iter().map(ToString::to_string).collect();
        write!(f, "{} from {} for {}", self.env, sources.join(" or "), hosts.join(", "))?;
        if let CredentialKind::Aws { services, regions } = &self.kind {
            write!(f, ", to sign for {} in {}", services.join(", "), regions.join(", "))?;
        }
        Ok(())
    }
}

impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            SecretSource::Variable(name) => write!(f, "the variable {name}"),
            SecretSource::File(path) => write!(f, "the file {}", printable(path)),
            SecretSource::Command(words) => {
                let words = crate::command_line::without_secrets(words, &[]);
                write!(f, "the command `{}`", printable(words.join(" ")))
            }
        }
    }
}

/// A company's HTTP proxy. Its login shows in neither `Display` nor `Debug`.
#[derive(Clone)]
pub struct Proxy {
    /// A name or an address: unlike a target, a proxy may be either.
    pub host: String,
    pub port: u16,
    /// `user:password`.
    pub login: Option<String>,
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
