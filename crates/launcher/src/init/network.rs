//! Makes sockets on the jail's network, for the egress process to use from outside.

use crate::error::{Context, Error, Peer};
use crate::links::{Links, receive};
use jail_spec::SandboxSpec;
use jail_spec::messages::{EgressFd, WantSocket};
use jail_spec::network::address::DNS_PORT;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with, sockopt};
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};

const BACKLOG: i32 = 4096;

#[tracing::instrument(level = "debug", skip_all)]
pub fn open_sockets(spec: &SandboxSpec, links: &Links) -> Result<(), Error> {
    // The stub listens on every address, since with no resolv.conf a resolver asks 127.0.0.1.
    let dns = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, DNS_PORT)).step("open the DNS stub")?;
    links.send_to_egress(EgressFd::Dns, dns)?;
    for &address in &spec.listeners {
        match listen(address) {
            Ok(socket) => links.send_to_egress(EgressFd::Listener, socket)?,
            // On a kernel without IPv6, no client inside can dial such an address either.
            Err(Errno::AFNOSUPPORT | Errno::ADDRNOTAVAIL) if address.is_ipv6() => {}
            Err(errno) => return Err(Error::Listen { address, source: errno.into() }),
        }
    }
    Ok(())
}

/// Answers one of the egress process's requests for a socket.
pub fn supply_socket(links: &Links) -> Result<(), Error> {
    let (WantSocket { ipv6 }, _) = receive(&links.egress, Peer::Egress)?;
    // An answer with no socket makes that one visitor's connection fail, and the run goes on.
    let socket = new_socket(ipv6).ok();
    let sent = links.egress.send_with(&EgressFd::Socket, socket.as_ref().map(AsFd::as_fd));
    sent.map_err(|_| Error::Died(Peer::Egress))
}

fn new_socket(is_ipv6: bool) -> Result<OwnedFd, Errno> {
    let family = if is_ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
    socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)
}

fn listen(address: SocketAddr) -> Result<OwnedFd, Errno> {
    let socket = new_socket(address.is_ipv6())?;
    sockopt::set_socket_reuseaddr(&socket, true)?;
    rustix::net::bind(&socket, &address)?;
    rustix::net::listen(&socket, BACKLOG)?;
    Ok(socket)
}
