//! Binds the published ports on the host's loopback.

use jail_spec::Explain;
use jail_spec::network::Network;
use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, TcpListener};

const BACKLOG: i32 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum PublishError {
    #[error("port {0} is both published and a host port")]
    AlsoHostPort(u16),
    #[error("can't publish port {port}: {source}")]
    Bind { port: u16, source: io::Error },
}

impl Explain for PublishError {
    fn remedy(&self) -> Option<String> {
        Some(match self {
            Self::AlsoHostPort(_) => "keep one of them".into(),
            Self::Bind { .. } => "free the port, or publish another".into(),
        })
    }
}

pub fn bind(network: &Network) -> Result<Vec<TcpListener>, PublishError> {
    let mut listeners = Vec::new();
    for port in BTreeSet::from_iter(network.publish.iter().map(|rule| rule.value)) {
        let is_users =
            network.publish.iter().any(|rule| rule.value == port && !rule.origin.tier.is_builtin());
        match bind_port(network, port) {
            Ok(listener) => listeners.push(listener),
            Err(error) if is_users => return Err(error),
            // A profile's port is for a login's callback, and a run can do without it. The
            // supervisor has already told a user who is logging in.
            Err(error) => tracing::debug!(%error, "left out a profile's port"),
        }
    }
    Ok(listeners)
}

fn bind_port(network: &Network, port: u16) -> Result<TcpListener, PublishError> {
    if network.host_ports.iter().any(|rule| rule.value == port) {
        return Err(PublishError::AlsoHostPort(port));
    }
    let failed = |source| PublishError::Bind { port, source };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(failed)?;
    rustix::net::listen(&listener, BACKLOG).map_err(|errno| failed(errno.into()))?;
    Ok(listener)
}
