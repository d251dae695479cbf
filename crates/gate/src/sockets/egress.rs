//! The caller's socket is connected to the gate, which passes the other end to the egress process.

use crate::blocking::wait_on;
use jail_spec::Namespace;
use jail_spec::messages::EgressFd;
use jail_sys::channel::Channel;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{AddressFamily, getsockname, sockopt};
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

const ACCEPT_SECONDS: i64 = 3;

pub struct EgressRelay {
    channel: Arc<Channel>,
    network: Namespace,
    /// It is opened for the first connection.
    listener: Option<TcpListener>,
}

impl EgressRelay {
    pub fn new(channel: Arc<Channel>, network: Namespace) -> Self {
        EgressRelay { channel, network, listener: None }
    }

    fn listener(&mut self) -> io::Result<&TcpListener> {
        match &mut self.listener {
            Some(listener) => Ok(listener),
            none => {
                let ip = if self.network.is_private() {
                    Ipv4Addr::UNSPECIFIED
                } else {
                    Ipv4Addr::LOCALHOST
                };
                let listener = TcpListener::bind((ip, 0))?;
                listener.set_nonblocking(true)?;
                Ok(none.insert(listener))
            }
        }
    }

    /// Readies `socket`, and returns the address to connect it to in place of `to`.
    pub fn address_for(&mut self, socket: &OwnedFd, to: SocketAddr) -> io::Result<SocketAddr> {
        let port = self.listener()?.local_addr()?.port();
        let ip = match to.ip() {
            IpAddr::V4(ip) if self.network.is_private() => ip,
            _ => Ipv4Addr::LOCALHOST,
        };
        if sockopt::socket_domain(socket)? != AddressFamily::INET6 {
            return Ok(SocketAddr::from((ip, port)));
        }
        // A bound socket refuses the option. If it was needed, `connect` gives the caller the error.
        let _ = sockopt::set_ipv6_v6only(socket, false);
        Ok(SocketAddr::from((ip.to_ipv6_mapped(), port)))
    }

    /// Sends the other end of `socket` to the egress process, as a connection to `to`.
    pub fn pass_on(&mut self, socket: &OwnedFd, to: SocketAddr) -> io::Result<()> {
        let own = SocketAddr::try_from(getsockname(socket)?)?;
        let far_end = accept_from(self.listener()?, own)?;
        self.channel.send_with(&EgressFd::Connection(to), Some(far_end.as_fd()))
    }
}

fn accept_from(listener: &TcpListener, wanted: SocketAddr) -> io::Result<TcpStream> {
    loop {
        match listener.accept() {
            Ok((stream, peer))
                if (peer.ip(), peer.port()) == (wanted.ip().to_canonical(), wanted.port()) =>
            {
                return Ok(stream);
            }
            // The gate didn't make this connection, so it is closed.
            Ok(_) => {}
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => return Err(error),
            Err(_) if wait_on(listener.as_fd(), PollFlags::IN, ACCEPT_SECONDS).is_empty() => {
                return Err(Errno::TIMEDOUT.into());
            }
            Err(_) => {}
        }
    }
}
