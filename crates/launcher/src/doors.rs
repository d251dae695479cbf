//! Makes sockets on the jail's network, for the egress process to use from outside.

use crate::{Error, Step};
use jail_resolve::Plan;
use jail_spec::messages::{EgressFd, WantSocket};
use jail_spec::network::address::DNS_PORT;
use jail_sys::channel::Channel;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with, sockopt};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsFd, OwnedFd};

pub fn open(plan: &Plan, egress: &Channel) -> Result<(), Error> {
    // On every address, since with no resolv.conf a resolver asks 127.0.0.1.
    let dns = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, DNS_PORT));
    dns.and_then(|dns| egress.send_with(&EgressFd::Dns, Some(dns.as_fd())))
        .step("open the DNS stub")?;
    // The gate leads each connection to the egress process. Without it, listeners have to.
    if plan.mode.has_gate() {
        return Ok(());
    }
    let host_ports =
        plan.host_ports.iter().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, *port)));
    let mut addresses: Vec<SocketAddr> =
        plan.listeners.iter().map(|address| (*address).into()).chain(host_ports).collect();
    addresses.sort();
    addresses.dedup();
    // A listener on every address also takes the connections for a host port of that number.
    let is_covered = |a: &SocketAddr| {
        !a.ip().is_unspecified() && addresses.contains(&(Ipv4Addr::UNSPECIFIED, a.port()).into())
    };
    for address in addresses.iter().filter(|address| !is_covered(address)) {
        let socket = listen(address).step(format!("listen on {address} inside"))?;
        egress
            .send_with(&EgressFd::Listener, Some(socket.as_fd()))
            .step("reach the egress process")?;
    }
    for socket in
        plan.host_ports.iter().filter_map(|port| listen(&(Ipv6Addr::LOCALHOST, *port).into()).ok())
    {
        egress
            .send_with(&EgressFd::Listener, Some(socket.as_fd()))
            .step("reach the egress process")?;
    }
    Ok(())
}

fn new_socket(ipv6: bool) -> rustix::io::Result<OwnedFd> {
    socket_with(
        if ipv6 { AddressFamily::INET6 } else { AddressFamily::INET },
        SocketType::STREAM,
        SocketFlags::CLOEXEC,
        None,
    )
}

fn listen(address: &SocketAddr) -> rustix::io::Result<OwnedFd> {
    let socket = new_socket(address.is_ipv6())?;
    sockopt::set_socket_reuseaddr(&socket, true)?;
    rustix::net::bind(&socket, address)?;
    rustix::net::listen(&socket, 4096).map(|()| socket)
}

/// Answers one request for a socket. False once the egress process has gone.
pub fn answer(egress: &Channel) -> bool {
    let Ok(Some(WantSocket { ipv6 })) = egress.receive() else { return false };
    egress.send_with(&EgressFd::Socket, new_socket(ipv6).ok().as_ref().map(AsFd::as_fd)).is_ok()
}
