//! The named ways in which a grant opens one half of the jail.

use jail_spec::Explain;
use jail_spec::network::HostPattern;
use jail_spec::text::printable;
use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Risk {
    OpenEgress,
    HostPersistence,
    CredentialsInside,
    HostDaemon,
}

impl Risk {
    const ALL: [Risk; 4] =
        [Risk::OpenEgress, Risk::HostPersistence, Risk::CredentialsInside, Risk::HostDaemon];

    /// What accepting the risk lets through.
    pub fn consequence(self) -> &'static str {
        match self {
            Risk::OpenEgress => {
                "the command could send all that it reads to a host that anyone can own"
            }
            Risk::HostPersistence => {
                "the command could plant code that later runs outside the jail"
            }
            Risk::CredentialsInside => "the command could read a secret, then use it or pass it on",
            Risk::HostDaemon => "the command could have a program outside the jail act for it",
        }
    }
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Risk::OpenEgress => "open-egress",
            Risk::HostPersistence => "host-persistence",
            Risk::CredentialsInside => "credentials-inside",
            Risk::HostDaemon => "host-daemon",
        })
    }
}

impl FromStr for Risk {
    type Err = UnknownRisk;

    fn from_str(text: &str) -> Result<Self, UnknownRisk> {
        let risk = Risk::ALL.into_iter().find(|risk| risk.to_string() == text);
        risk.ok_or_else(|| UnknownRisk(text.into()))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("`{}` is not a risk", printable(.0))]
pub struct UnknownRisk(String);

impl Explain for UnknownRisk {
    fn remedy(&self) -> Option<String> {
        Some(format!("use one of: {}", Risk::ALL.map(|risk| risk.to_string()).join(", ")))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{grant} is the risk `{risk}`: {}", risk.consequence())]
pub(crate) struct RiskNotAccepted {
    /// What was asked for, such as "writing /etc".
    pub grant: String,
    pub risk: Risk,
    /// The ceiling that wouldn't let the user accept it.
    pub ceiling: Option<jail_spec::Origin>,
}

impl Explain for RiskNotAccepted {
    fn remedy(&self) -> Option<String> {
        Some(match &self.ceiling {
            Some(ceiling) => {
                format!("narrow the grant: this risk is above the ceiling in {ceiling}")
            }
            None => format!("narrow the grant, or add --accept-risk {}", self.risk),
        })
    }
}

/// Labels to try beneath a wildcard. A shared suffix such as s3.amazonaws.com lies beneath a name
/// that isn't a public suffix itself.
const PROBE_LABELS: [&str; 5] = ["x", "x.s3", "x.blob.core", "x.blob", "x.raw"];

/// Whether anybody can register a name that matches.
pub fn is_open_to_anyone(pattern: &HostPattern) -> bool {
    match pattern {
        HostPattern::Any => true,
        HostPattern::Exact(_) => false,
        HostPattern::Below(parent) => PROBE_LABELS.iter().any(|labels| {
            let probe = format!("{labels}.{parent}");
            psl::suffix(probe.as_bytes()).is_some_and(|suffix| {
                suffix.is_known() && suffix.as_bytes().len() >= parent.as_str().len()
            })
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn knows_which_wildcards_anyone_can_join() {
        let open = |text: &str| is_open_to_anyone(&text.parse().unwrap());
        for text in ["*", "*.com", "*.co.uk", "*.github.io", "*.amazonaws.com", "*.windows.net"] {
            assert!(open(text), "{text}");
        }
        for text in ["*.example.com", "*.corp.example", "*.me.github.io", "github.io"] {
            assert!(!open(text), "{text}");
        }
    }
}
