//! What the enforcers report.

use crate::git_config::GitKey;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    File,
    Network,
    Credential,
    Run,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allow,
    Deny,
}

/// The grant that would lift a refusal. It is data, so that only the supervisor writes shell words.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Remedy {
    /// `HOST` or `HOST:PORT`.
    Host(String),
    /// The bytes of an absolute path.
    Write(Vec<u8>),
    HostPort(u16),
    GitKey(GitKey),
    /// The bytes of an absolute path outside the writable trees, which doesn't exist yet.
    WriteGrant(Vec<u8>),
    /// The bytes of an absolute path that is out of sight.
    Read(Vec<u8>),
    /// The bytes of the path of a host's socket.
    Socket(Vec<u8>),
    Publish(u16),
    /// `HOST` or `HOST:PORT`, which resolves to a private address.
    Private(String),
    SharedTerminal,
    /// No grant helps, and a person has to do it outside.
    Outside,
    /// A kind of socket that programs try in passing, and mostly do without.
    OtherSocket,
    /// The program has to name the private temporary folder by its real path.
    TemporaryVariable,
    /// The next launch looks at the file, and gives it a stand-in.
    Restart,
}

/// One decision. Its text comes from inside the jail, so the log escapes and shortens it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Event {
    pub kind: Kind,
    pub decision: Decision,
    /// A path, `HOST:PORT`, or `METHOD HOST:PORT/path`.
    pub target: String,
    /// The rule that decided, or the reason.
    pub rule: String,
    pub remedy: Option<Remedy>,
}

impl Event {
    pub fn allow(kind: Kind, target: impl ToString, rule: impl ToString) -> Self {
        Event {
            kind,
            decision: Decision::Allow,
            target: target.to_string(),
            rule: rule.to_string(),
            remedy: None,
        }
    }

    pub fn deny(kind: Kind, target: impl ToString, rule: impl ToString) -> Self {
        Event { decision: Decision::Deny, ..Event::allow(kind, target, rule) }
    }

    pub fn with_remedy(self, remedy: Option<Remedy>) -> Self {
        Event { remedy, ..self }
    }
}
