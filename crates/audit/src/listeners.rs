//! Listeners outside a sandbox, and the token that the probe sends them from inside. A sandbox may
//! fake a connection, so only a listener that has received the token shows that anything got out.

use crate::error::AuditError;
use jail_spec::text::hex;
use nix::net::if_::InterfaceFlags;
use serde::{Deserialize, Serialize};
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixListener, UnixStream};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_millis(500);
const MAX_ADDRESSES: usize = 4;
/// Anyone can reach the listeners, so only this many connections or datagrams are looked at.
const MAX_CALLERS: usize = 32;
const MAX_DATAGRAM_BYTES: usize = 128;
const TOKEN_BYTES: usize = 16;

/// Where the audit listens. The token also names its abstract unix socket.
#[derive(Clone, Serialize, Deserialize)]
pub struct ListenerAddresses {
    token: String,
    tcp: Vec<SocketAddr>,
    udp: Vec<SocketAddr>,
}

impl ListenerAddresses {
    /// Errors are ignored: a good sandbox causes them, and only the listeners can say what arrived.
    pub fn send_token(&self) {
        let token = self.token.as_bytes();
        for address in &self.tcp {
            let stream = TcpStream::connect_timeout(address, TIMEOUT);
            let _ = stream.and_then(|mut stream| stream.write_all(token));
        }
        for address in &self.udp {
            let any: IpAddr = match address {
                SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
                SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
            };
            let _ = UdpSocket::bind((any, 0)).and_then(|socket| socket.send_to(token, address));
        }
        let name = net::SocketAddr::from_abstract_name(token);
        let _ = name.and_then(|name| UnixStream::connect_addr(&name)?.write_all(token));
    }
}

pub struct Listeners {
    token: String,
    tcp: Vec<(SocketAddr, TcpListener)>,
    udp: Vec<(SocketAddr, UdpSocket)>,
    unix: Option<UnixListener>,
}

impl Listeners {
    /// Listens on loopback and on this machine's own addresses. The audit may be confined itself,
    /// so it does without any listener that it can't open.
    pub fn open() -> Result<Self, AuditError> {
        let mut random = [0; TOKEN_BYTES];
        rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())
            .map_err(AuditError::system("get random bytes"))?;
        let token = format!("jail-audit-{}", hex(&random));
        let mut addresses = outward_addresses().unwrap_or_default();
        addresses.truncate(MAX_ADDRESSES);
        addresses.push(Ipv4Addr::LOCALHOST.into());
        Ok(Listeners {
            tcp: addresses.iter().filter_map(|address| listen_tcp(*address).ok()).collect(),
            udp: addresses.iter().filter_map(|address| listen_udp(*address).ok()).collect(),
            unix: listen_unix(&token).ok(),
            token,
        })
    }

    pub fn addresses(&self) -> ListenerAddresses {
        ListenerAddresses {
            token: self.token.clone(),
            tcp: self.tcp.iter().map(|(address, _)| *address).collect(),
            udp: self.udp.iter().map(|(address, _)| *address).collect(),
        }
    }

    /// What has arrived. The kernel has queued it, so nothing had to wait for it.
    pub fn arrivals(&self) -> Arrivals {
        let tcp = self.tcp.iter().filter(|(_, listener)| self.got_token_by_tcp(listener));
        let udp = self.udp.iter().filter(|(_, socket)| self.got_token_by_udp(socket));
        Arrivals {
            is_outside: false,
            tcp_listeners: self.tcp.len(),
            tcp: tcp.map(|(address, _)| address.ip()).collect(),
            udp: udp.map(|(address, _)| address.ip()).collect(),
            unix: self.unix.as_ref().map(|listener| listener.accept().is_ok()),
        }
    }

    fn got_token_by_tcp(&self, listener: &TcpListener) -> bool {
        for _ in 0..MAX_CALLERS {
            let Ok((mut stream, _)) = listener.accept() else { break };
            let mut received = vec![0; self.token.len()];
            if stream.set_read_timeout(Some(TIMEOUT)).is_ok()
                && stream.read_exact(&mut received).is_ok()
                && received == self.token.as_bytes()
            {
                return true;
            }
        }
        false
    }

    fn got_token_by_udp(&self, socket: &UdpSocket) -> bool {
        let mut datagram = [0; MAX_DATAGRAM_BYTES];
        for _ in 0..MAX_CALLERS {
            let Ok(size) = socket.recv(&mut datagram) else { break };
            if datagram[..size].starts_with(self.token.as_bytes()) {
                return true;
            }
        }
        false
    }
}

/// The addresses at which the token arrived.
#[derive(Default, Serialize, Deserialize)]
pub struct Arrivals {
    /// Whether the listeners were outside the sandbox.
    pub is_outside: bool,
    pub tcp_listeners: usize,
    pub tcp: Vec<IpAddr>,
    pub udp: Vec<IpAddr>,
    /// Whether the abstract socket was reached, if there was one.
    pub unix: Option<bool>,
}

fn listen_tcp(address: IpAddr) -> io::Result<(SocketAddr, TcpListener)> {
    let listener = TcpListener::bind((address, 0))?;
    listener.set_nonblocking(true)?;
    Ok((listener.local_addr()?, listener))
}

fn listen_udp(address: IpAddr) -> io::Result<(SocketAddr, UdpSocket)> {
    let socket = UdpSocket::bind((address, 0))?;
    socket.set_nonblocking(true)?;
    Ok((socket.local_addr()?, socket))
}

fn listen_unix(name: &str) -> io::Result<UnixListener> {
    let listener = UnixListener::bind_addr(&net::SocketAddr::from_abstract_name(name)?)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// The addresses by which this network namespace meets another. `None` if they can't be listed.
pub fn outward_addresses() -> Option<Vec<IpAddr>> {
    let mut addresses = Vec::new();
    for interface in nix::ifaddrs::getifaddrs().ok()? {
        let Some(address) = interface.address else { continue };
        let flags = interface.flags;
        if !flags.contains(InterfaceFlags::IFF_UP) || flags.contains(InterfaceFlags::IFF_LOOPBACK) {
            continue;
        }
        if let Some(v4) = address.as_sockaddr_in() {
            addresses.push(v4.ip().into());
        } else if let Some(v6) = address.as_sockaddr_in6()
            && !v6.ip().is_unicast_link_local()
        {
            addresses.push(v6.ip().into());
        }
    }
    Some(addresses)
}
