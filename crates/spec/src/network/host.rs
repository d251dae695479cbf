//! The one parser for host names. What it returns is matched, resolved, dialled and logged.

use crate::Explain;
use crate::text::printable;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// Why some text is not a host, a pattern or an endpoint. Each variant holds the text as it came.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostError {
    HasPath(String),
    NotAscii(String),
    IsAddress(String),
    BadLabel(String),
    BadPort(String),
    LocalhostGranted,
}

impl fmt::Display for HostError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HasPath(text)
            | Self::NotAscii(text)
            | Self::IsAddress(text)
            | Self::BadLabel(text) => {
                write!(f, "`{}` is not a host name", printable(text))
            }
            Self::BadPort(text) => write!(f, "`{}` has a bad port", printable(text)),
            Self::LocalhostGranted => f.write_str("`localhost` is the jail's own loopback"),
        }
    }
}

impl std::error::Error for HostError {}

impl Explain for HostError {
    fn remedy(&self) -> Option<String> {
        let remedy = match self {
            Self::HasPath(_) => "give the name alone, such as example.com, with no scheme or path",
            Self::NotAscii(_) => "write an international name in its xn-- form",
            Self::IsAddress(_) => {
                "addresses can't be allowed: use a name, or --host-port for this machine"
            }
            Self::BadLabel(_) => {
                "use labels of 1 to 63 letters, digits or hyphens, joined by dots; \
                 a wildcard is a leading `*.`"
            }
            Self::BadPort(_) => "use a number from 1 to 65535",
            Self::LocalhostGranted => {
                "to reach a port of this machine, use --host-port or `network.host_ports`"
            }
        };
        Some(remedy.into())
    }
}

/// A lower-case ASCII DNS name with no trailing dot. Never an IP literal.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Host(String);

impl Host {
    pub fn localhost() -> Host {
        Host("localhost".into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether this is a subdomain of `parent`, at any depth.
    pub fn is_below(&self, parent: &Host) -> bool {
        self.0.strip_suffix(&parent.0).is_some_and(|rest| rest.ends_with('.'))
    }

    pub fn is_localhost(&self) -> bool {
        self.0 == "localhost" || self.0.ends_with(".localhost")
    }
}

impl FromStr for Host {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        let name = text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase();
        if name.contains('/') {
            return Err(HostError::HasPath(text.into()));
        }
        if !name.is_ascii() {
            return Err(HostError::NotAscii(text.into()));
        }
        // Resolvers read `1.2.3.4`, `0x7f.1` and `2130706433` as addresses.
        let last = name.rsplit('.').next().unwrap_or_default();
        let numeric = match last.strip_prefix("0x") {
            Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
            None => !last.is_empty() && last.bytes().all(|byte| byte.is_ascii_digit()),
        };
        if numeric || name.contains([':', '[']) {
            return Err(HostError::IsAddress(text.into()));
        }
        let label_ok = |label: &str| {
            (1..=63).contains(&label.len())
                && !label.starts_with('-')
                && !label.ends_with('-')
                && label
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_')
        };
        if name.len() > 253 || !name.split('.').all(label_ok) {
            return Err(HostError::BadLabel(text.into()));
        }
        Ok(Host(name))
    }
}

impl TryFrom<String> for Host {
    type Error = HostError;
    fn try_from(text: String) -> Result<Self, HostError> {
        text.parse()
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Where a connection goes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Endpoint {
    pub host: Host,
    pub port: u16,
}

impl Endpoint {
    /// The argument of the `jail allow` that grants this.
    pub fn as_grant(&self) -> String {
        if self.port == 443 { self.host.to_string() } else { self.to_string() }
    }

    /// Reads `HOST[:PORT]`.
    pub fn parse(text: &str, default_port: u16) -> Result<Self, HostError> {
        let (host, port) = split_port(text)?;
        Ok(Endpoint { host: host.parse()?, port: port.unwrap_or(default_port) })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum HostPattern {
    Any,
    /// `*.name`: every subdomain, but not the name itself.
    Below(Host),
    Exact(Host),
}

impl HostPattern {
    pub fn matches(&self, host: &Host) -> bool {
        match self {
            HostPattern::Any => true,
            HostPattern::Below(parent) => host.is_below(parent),
            HostPattern::Exact(name) => name == host,
        }
    }

    /// Whether this matches every name that `other` matches.
    pub fn covers(&self, other: &HostPattern) -> bool {
        match (self, other) {
            (HostPattern::Any, _) => true,
            (_, HostPattern::Exact(host)) => self.matches(host),
            (HostPattern::Below(ours), HostPattern::Below(theirs)) => {
                ours == theirs || theirs.is_below(ours)
            }
            _ => false,
        }
    }
}

impl FromStr for HostPattern {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        match text.strip_prefix("*.") {
            _ if text == "*" => Ok(HostPattern::Any),
            Some(parent) => parent.parse().map(HostPattern::Below),
            None => text.parse().map(HostPattern::Exact),
        }
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            HostPattern::Any => f.write_str("*"),
            HostPattern::Below(parent) => write!(f, "*.{parent}"),
            HostPattern::Exact(host) => host.fmt(f),
        }
    }
}

/// `PATTERN[:PORT]`. With no port, a grant means 443 and anything else means every port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostRule {
    pub pattern: HostPattern,
    pub port: Option<u16>,
}

impl HostRule {
    /// Reads an entry of `network.allow`, which always has a port.
    pub fn parse_grant(text: &str) -> Result<Self, HostError> {
        let rule: HostRule = text.parse()?;
        if matches!(&rule.pattern, HostPattern::Exact(h) | HostPattern::Below(h) if h.is_localhost())
        {
            return Err(HostError::LocalhostGranted);
        }
        Ok(HostRule { port: Some(rule.port.unwrap_or(443)), ..rule })
    }

    pub fn matches(&self, target: &Endpoint) -> bool {
        self.pattern.matches(&target.host) && self.port.is_none_or(|port| port == target.port)
    }

    pub fn covers(&self, other: &HostRule) -> bool {
        self.pattern.covers(&other.pattern) && (self.port.is_none() || self.port == other.port)
    }

    pub fn overlaps(&self, other: &HostRule) -> bool {
        (self.pattern.covers(&other.pattern) || other.pattern.covers(&self.pattern))
            && (self.port.is_none() || other.port.is_none() || self.port == other.port)
    }
}

impl From<Endpoint> for HostRule {
    fn from(target: Endpoint) -> Self {
        HostRule { pattern: HostPattern::Exact(target.host), port: Some(target.port) }
    }
}

impl FromStr for HostRule {
    type Err = HostError;

    fn from_str(text: &str) -> Result<Self, HostError> {
        let (pattern, port) = split_port(text)?;
        Ok(HostRule { pattern: pattern.parse()?, port })
    }
}

impl fmt::Display for HostRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            Some(port) => write!(f, "{}:{port}", self.pattern),
            None => self.pattern.fmt(f),
        }
    }
}

fn split_port(text: &str) -> Result<(&str, Option<u16>), HostError> {
    match text.split_once(':') {
        // URLs and IPv6 literals go on to the name parser, which explains them.
        Some((host, port)) if !port.contains([':', '/']) => match port.parse::<u16>() {
            Ok(number @ 1..) if !port.starts_with('+') => Ok((host, Some(number))),
            _ => Err(HostError::BadPort(text.into())),
        },
        _ => Ok((text, None)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_everything_but_plain_names() {
        let long = format!("{}.test", "a".repeat(64));
        for text in [
            "",
            ".",
            "a..b",
            "a.test..",
            "a\0.test",
            "a.test\0",
            "a b",
            "a@b.test",
            "a/b",
            "-a.test",
            "1.2.3.4",
            "0x7f.1",
            "0x7f000001",
            "2130706433",
            "::1",
            "[::1]",
            "bücher.test",
            "a%2eb",
            "a.test\n",
            "*.test",
            &long,
        ] {
            assert!(text.parse::<Host>().is_err(), "{text:?}");
        }
        assert_eq!("API.Example.test.".parse::<Host>().unwrap().as_str(), "api.example.test");
    }

    #[test]
    fn wildcards_match_whole_labels() {
        let pattern: HostPattern = "*.corp.test".parse().unwrap();
        let matches = |name: &str| pattern.matches(&name.parse().unwrap());
        assert!(matches("a.corp.test") && matches("a.b.corp.test"));
        assert!(!matches("corp.test") && !matches("evilcorp.test") && !matches("a.corp.test.evil"));
    }

    #[test]
    fn a_grant_is_one_port_and_a_denial_is_all() {
        let ssh = Endpoint::parse("a.test:22", 443).unwrap();
        assert!(!HostRule::parse_grant("a.test").unwrap().matches(&ssh));
        assert!("a.test".parse::<HostRule>().unwrap().matches(&ssh));
        for text in
            ["a.test:0", "a.test:", "a.test:+1", "a.test:65536", "https://a.test", "localhost"]
        {
            assert!(HostRule::parse_grant(text).is_err(), "{text}");
        }
    }
}
