//! UDP on the host's network. Java and Gradle need such a socket to exist, so the command gets one
//! that neither sends nor receives.

use super::address::Address;
use jail_sys::net::{SocketOption, drop_all_packets, set_option};
use rustix::io::Errno;
use rustix::net::{Shutdown, SocketFlags, SocketType, ipproto, socket_with, sockopt};
use std::os::fd::{AsFd, OwnedFd};

pub fn is_udp(socket: &OwnedFd) -> bool {
    sockopt::socket_protocol(socket) == Ok(Some(ipproto::UDP))
}

/// Nothing undoes any of this. The filter refuses to join a multicast group, which would send a report.
pub fn silence(socket: &OwnedFd) -> Result<(), Errno> {
    set_option(socket.as_fd(), SocketOption::LoopbackOnly)?;
    drop_all_packets(socket.as_fd())?;
    // The kernel complains that there is no connection, and shuts the socket down all the same.
    match rustix::net::shutdown(socket, Shutdown::Write) {
        Ok(()) | Err(Errno::NOTCONN) => Ok(()),
        Err(errno) => Err(errno),
    }
}

/// Two UDP sockets may share an address, and then the jail's would swallow the host's datagrams.
pub fn require_free(socket: &OwnedFd, address: &[u8]) -> Result<(), Errno> {
    if !matches!(Address::read(address), Address::Inet(to) if to.port() == 0) {
        let family = sockopt::socket_domain(socket)?;
        let probe = socket_with(family, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
        silence(&probe)?;
        if family == rustix::net::AddressFamily::INET6 {
            sockopt::set_ipv6_v6only(&probe, sockopt::ipv6_v6only(socket)?)?;
        }
        jail_sys::net::bind(probe.as_fd(), address)?;
    }
    Ok(())
}
