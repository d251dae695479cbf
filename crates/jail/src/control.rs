//! The socket through which `jail allow` reaches a running supervisor. It lies in the run's folder,
//! which nothing inside can see.

use crate::Result;
use jail_policy::{Policy, Risk};
use jail_spec::git_config::GitKey;
use jail_spec::network::HostRule;
use jail_spec::text::{printable, shell_word};
use jail_spec::write_rules::Objection;
use jail_spec::{Explain, Origin, Tier, raw_path};
use jail_state::runs::Run;
use jail_sys::channel::Channel;
use serde::{Deserialize, Serialize};
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;

const TIME_TO_ANSWER: Duration = Duration::from_secs(5);
const TIME_TO_ASK: Duration = Duration::from_secs(1);

/// New kinds go at the end, so that a supervisor of an older release still understands the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Grant {
    Host(HostRule),
    Write(#[serde(with = "raw_path")] PathBuf),
    GitKey(GitKey),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Granted,
    /// The cause and the remedy, already in words, since the two ends may be different releases.
    Refused(String),
}

#[derive(Debug, thiserror::Error)]
pub enum GrantError {
    #[error("the host {rule} is above the ceiling in {ceiling}")]
    AboveCeiling { rule: HostRule, ceiling: Origin },
    #[error("the git key {key} is above the ceiling in {ceiling}")]
    GitKeyAboveCeiling { key: GitKey, ceiling: Origin },
    #[error("mounts mode has no gate to vet git's config, so the whole file stays read-only")]
    NoGate,
    #[error("{rule} is denied by {denial}")]
    Denied { rule: HostRule, denial: Origin },
    #[error("mounts mode can't open a new port while it runs")]
    NoListener(HostRule),
    #[error("the kernel can't open {} to a jail that is running", printable(.0))]
    NotWritable(PathBuf),
    #[error("{} stays protected: {}", printable(path), objection.reason)]
    NotLiftable { path: PathBuf, objection: Objection },
    #[error("can't reach the running jail: {0}")]
    Unreachable(#[from] io::Error),
    #[error("the jail hasn't answered")]
    NoAnswer,
}

impl Explain for GrantError {
    fn remedy(&self) -> Option<String> {
        Some(match self {
            GrantError::AboveCeiling { .. } | GrantError::GitKeyAboveCeiling { .. } => {
                "ask your administrator".into()
            }
            GrantError::NoGate => "set the key outside the jail".into(),
            GrantError::Denied { .. } => "a denial beats a grant, so remove that first".into(),
            GrantError::NoListener(rule) => format!("start again with --allow-host {rule}"),
            GrantError::NotWritable(path) => {
                format!("start again with --write {}", shell_word(path))
            }
            GrantError::NotLiftable { .. } => "only built-in protections can be lifted".into(),
            GrantError::Unreachable(_) => "`jail ps` shows whether it still runs".into(),
            GrantError::NoAnswer => {
                "if it is suspended, the grant takes effect when it resumes".into()
            }
        })
    }
}

pub fn origin() -> Origin {
    Origin::new(Tier::Flag, "jail allow")
}

pub fn ask(run: &Run, grant: &Grant) -> Result<Answer, GrantError> {
    let stream = UnixStream::connect(run.control_socket())?;
    stream.set_read_timeout(Some(TIME_TO_ANSWER))?;
    let channel = Channel::from(stream);
    channel.send(grant)?;
    channel.receive().ok().flatten().ok_or(GrantError::NoAnswer)
}

/// `None` for a caller who is somebody else, or says nothing that can be read. That grants nothing.
pub fn accept(listener: &UnixListener) -> Option<(Channel, Grant)> {
    let (stream, _) = listener.accept().ok()?;
    let peer = rustix::net::sockopt::socket_peercred(&stream).ok()?;
    if peer.uid != rustix::process::getuid() && !peer.uid.is_root() {
        return None;
    }
    stream.set_read_timeout(Some(TIME_TO_ASK)).ok()?;
    let channel = Channel::from(stream);
    let grant = channel.receive().ok()??;
    Some((channel, grant))
}

/// Holds a live grant to the same denials, ceilings and risks as one made at launch.
pub fn check_host(policy: &Policy, rule: &HostRule) -> Result<()> {
    if let Some(ceiling) = policy.ceilings.iter().find(|ceiling| !ceiling.value.allows_host(rule)) {
        let (rule, ceiling) = (rule.clone(), ceiling.origin.clone());
        return Err(GrantError::AboveCeiling { rule, ceiling }.into());
    }
    if let Some(denial) = policy.network.deny.iter().find(|denial| denial.value.covers(rule)) {
        return Err(GrantError::Denied { rule: rule.clone(), denial: denial.origin.clone() }.into());
    }
    if jail_policy::is_open_to_anyone(&rule.pattern) {
        let grant = format!("allowing {}", rule.pattern);
        policy
            .require_accepted(Risk::OpenEgress, &grant, &origin())
            .map_err(|error| error.problem)?;
    }
    Ok(())
}

pub fn check_git_key(policy: &Policy, key: &GitKey) -> Result<(), GrantError> {
    match policy.ceilings.iter().find(|ceiling| !ceiling.value.allows_git_key(key)) {
        Some(ceiling) => Err(GrantError::GitKeyAboveCeiling {
            key: key.clone(),
            ceiling: ceiling.origin.clone(),
        }),
        None => Ok(()),
    }
}

impl std::fmt::Display for Grant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Grant::Host(rule) => rule.fmt(f),
            Grant::Write(path) => write!(f, "writing {}", printable(path)),
            Grant::GitKey(key) => write!(f, "setting {key} in git's config"),
        }
    }
}
