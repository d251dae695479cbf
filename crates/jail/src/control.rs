//! The socket through which `jail allow` reaches a running launcher. It lies in the run's folder,
//! which nothing inside can see.

use crate::Result;
use jail_policy::{Policy, Risk};
use jail_spec::network::HostRule;
use jail_spec::text::printable;
use jail_spec::write_rules::Selector;
use jail_spec::{Origin, Tier, raw_path};
use jail_state::runs::Run;
use jail_sys::channel::Channel;
use serde::{Deserialize, Serialize};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;

/// New kinds go at the end, so that a launcher of an older release still understands the others.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Grant {
    Host(HostRule),
    Write(#[serde(with = "raw_path")] PathBuf),
}

pub type Answer = std::result::Result<(), String>;

pub fn origin() -> Origin {
    Origin::new(Tier::Flag, "jail allow")
}

pub fn ask(run: &Run, grant: &Grant) -> Result<Answer> {
    let stream = UnixStream::connect(run.control_socket())?;
    stream.set_read_timeout(Some(Duration::from_secs(5)))?;
    let channel = Channel::from(stream);
    channel.send(grant)?;
    let silent =
        "the jail hasn't answered\nif it is suspended, the grant takes effect when it resumes";
    Ok(channel.receive().ok().flatten().ok_or(silent)?)
}

pub fn accept(listener: &UnixListener) -> Option<(Channel, Grant)> {
    let (stream, _) = listener.accept().ok()?;
    let peer = rustix::net::sockopt::socket_peercred(&stream).ok()?;
    (peer.uid == rustix::process::getuid() || peer.uid.is_root()).then_some(())?;
    stream.set_read_timeout(Some(Duration::from_secs(1))).ok()?;
    let channel = Channel::from(stream);
    let grant = channel.receive().ok()??;
    Some((channel, grant))
}

/// Holds a live grant to the same denials, ceilings and risks as one made at launch.
pub fn check_host(policy: &Policy, rule: &HostRule) -> Answer {
    if let Some(ceiling) = policy.ceilings.iter().find(|ceiling| !ceiling.value.allows_host(rule)) {
        return Err(format!(
            "the host {rule} is above the ceiling in {}\nask your administrator",
            ceiling.origin
        ));
    }
    if let Some(denial) = policy.network.deny.iter().find(|denial| denial.value.covers(rule)) {
        return Err(format!(
            "{rule} is denied by {}\na denial beats a grant, so remove that first",
            denial.origin
        ));
    }
    if jail_policy::is_open_to_anyone(&rule.pattern) {
        let grant = format!("allowing {}", rule.pattern);
        policy
            .require_accepted(Risk::OpenEgress, &grant, &origin())
            .map_err(|error| error.problem.to_text())?;
    }
    Ok(())
}

pub fn selector(path: &std::path::Path) -> std::result::Result<jail_spec::Rule<Selector>, String> {
    Selector::exactly(path).map(|selector| origin().rule(selector))
}

impl std::fmt::Display for Grant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Grant::Host(rule) => rule.fmt(f),
            Grant::Write(path) => write!(f, "writing {}", printable(path)),
        }
    }
}
