//! Servers inside a jail that shares the host's network, as it does in `landlock` mode.
//!
//! A listener is tied to the loopback device and takes only packets with the highest time to live.
//! The gate sets that on the connections that it makes for the jail, and on no other. It makes one
//! only to a listener of the jail's that is still open.

use super::address::unix_address;
use super::kept::find_socket;
use jail_sys::net::{SocketOption, set_option};
use jail_sys::procfs::{field, read_text};
use rustix::buffer::spare_capacity;
use rustix::event::epoll;
use rustix::fs::{CWD, fstat};
use rustix::io::Errno;
use rustix::net::{AddressFamily, getsockname, sockopt};
use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

const TTL: u8 = 255;
/// A socket's state in `/proc/net/tcp`.
const LISTENING: &str = "0A";
const EVENTS_PER_WAIT: usize = 64;

pub struct SharedNetwork {
    /// The ports on which the host may connect too.
    published: Vec<u16>,
    /// By inode: the address, and whether it takes IPv4 too.
    listeners: HashMap<u64, (SocketAddr, bool)>,
    /// The kernel drops a socket from this set when it is closed, which tells the gate what is
    /// still open without keeping it so.
    open_listeners: OwnedFd,
    names: RandomState,
    pub may_share_ports: bool,
}

impl SharedNetwork {
    pub fn new(published: Vec<u16>) -> io::Result<Self> {
        Ok(SharedNetwork {
            published,
            listeners: HashMap::new(),
            open_listeners: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            names: RandomState::new(),
            may_share_ports: false,
        })
    }

    pub fn is_listener(&self, inode: u64) -> bool {
        self.listeners.contains_key(&inode)
    }

    pub fn has_listener_on(&self, port: u16) -> bool {
        self.listeners.values().any(|(address, _)| address.port() == port)
    }

    /// Lets the host connect to `port`, also where a server is listening on it already.
    pub fn publish(&mut self, port: u16) -> Result<(), Errno> {
        self.published.push(port);
        self.forget_closed()?;
        for (inode, (address, _)) in self.listeners.iter().filter(|(_, it)| it.0.port() == port) {
            let socket = find_socket(*inode)?;
            set_option(socket.as_fd(), SocketOption::MinimumTtl(0))?;
            if address.is_ipv6() {
                set_option(socket.as_fd(), SocketOption::MinimumHops(0))?;
            }
        }
        Ok(())
    }

    pub fn forget(&mut self, inode: u64) {
        self.listeners.remove(&inode);
    }

    /// Makes a TCP socket listen, for the jail alone unless its port is published.
    pub fn listen(&mut self, socket: &OwnedFd, backlog: i32) -> Result<(), Errno> {
        let is_v6 = sockopt::socket_domain(socket)? == AddressFamily::INET6;
        let port = SocketAddr::try_from(getsockname(socket)?)?.port();
        let inode = fstat(socket)?.st_ino;
        if self.is_shared_with_host(port)? {
            return Err(Errno::ADDRINUSE);
        }
        // This fails if the caller has chosen a device itself, which can't be undone.
        if !self.listeners.contains_key(&inode) {
            set_option(socket.as_fd(), SocketOption::LoopbackOnly).map_err(|_| Errno::ACCESS)?;
        }
        if !self.published.contains(&port) {
            set_option(socket.as_fd(), SocketOption::MinimumTtl(TTL))?;
            if is_v6 {
                set_option(socket.as_fd(), SocketOption::MinimumHops(TTL))?;
            }
        }
        rustix::net::listen(socket, backlog)?;
        let address = SocketAddr::try_from(getsockname(socket)?)?;
        self.forget_closed()?;
        let (data, once) = (epoll::EventData::new_u64(inode), epoll::EventFlags::ONESHOT);
        match epoll::add(&self.open_listeners, socket, data, once) {
            Err(Errno::EXIST) => epoll::modify(&self.open_listeners, socket, data, once)?,
            other => other?,
        }
        self.listeners.insert(inode, (address, is_v6 && !sockopt::ipv6_v6only(socket)?));
        Ok(())
    }

    /// Abstract names are moved into a space of the run's own, so none of them is the host's.
    pub fn private_name(&self, name: &[u8]) -> Vec<u8> {
        let prefix = format!("jail-{:016x}-", self.names.hash_one(()));
        // `getsockname` gives a name that has been moved already.
        if name.starts_with(prefix.as_bytes()) {
            return unix_address(&[b"\0", name].concat());
        }
        let [high, low] = [0, 1].map(|half| self.names.hash_one((half, name)));
        unix_address(format!("\0{prefix}{high:016x}{low:016x}").as_bytes())
    }

    pub fn unused_name(&self) -> Vec<u8> {
        self.private_name(&RandomState::new().hash_one(()).to_ne_bytes())
    }

    /// Whether a server outside listens on `port` too, as `SO_REUSEPORT` lets one of the same user.
    fn is_shared_with_host(&self, port: u16) -> Result<bool, Errno> {
        if !self.may_share_ports {
            return Ok(false);
        }
        let (wanted, mut found) = (format!(":{port:04X}"), false);
        for table in ["/proc/net/tcp", "/proc/net/tcp6"] {
            let text = match read_text(CWD, table) {
                // The kernel has no IPv6.
                Err(Errno::NOENT) if table.ends_with('6') => continue,
                text => text?,
            };
            for row in text.lines().map(|line| Vec::from_iter(line.split_whitespace())) {
                if let [_, local, _, LISTENING, _, _, _, _, _, inode, ..] = row[..] {
                    let is_ours = inode.parse().is_ok_and(|inode| self.is_listener(inode));
                    found |= local.ends_with(&wanted) && !is_ours;
                }
            }
        }
        Ok(found)
    }

    /// Readies `socket` for a connection to `to`, if a listener inside would take it.
    pub fn admit(&mut self, socket: &OwnedFd, to: SocketAddr) -> Result<(), Errno> {
        self.forget_closed()?;
        let ip = match to.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        let takes = |(own, is_dual): &(SocketAddr, bool)| {
            let is_wild = own.ip().is_unspecified() && (own.is_ipv4() == ip.is_ipv4() || *is_dual);
            own.port() == to.port() && (own.ip().to_canonical() == ip || is_wild)
        };
        if !ip.is_loopback()
            || !self.listeners.values().any(takes)
            || self.is_shared_with_host(to.port())?
        {
            return Err(Errno::CONNREFUSED);
        }
        sockopt::set_ip_ttl(socket, TTL.into())?;
        if sockopt::socket_domain(socket)? == AddressFamily::INET6 {
            sockopt::set_ipv6_unicast_hops(socket, Some(TTL))?;
        }
        Ok(())
    }

    /// A listener that was shut down is still open, but its port is free for the host to take.
    fn forget_closed(&mut self) -> Result<(), Errno> {
        let (mut shut, now) = (HashSet::new(), rustix::event::Timespec::default());
        // Each socket is reported once, so those that are forgotten can't crowd out the others.
        let mut events = Vec::with_capacity(EVENTS_PER_WAIT);
        while epoll::wait(&self.open_listeners, spare_capacity(&mut events), Some(&now))? > 0 {
            shut.extend(events.drain(..).map(|event| event.data.u64()));
        }
        let info =
            read_text(CWD, &format!("/proc/self/fdinfo/{}", self.open_listeners.as_raw_fd()))?;
        let open: HashSet<u64> =
            info.split_whitespace().filter_map(|word| field(word, "ino", 16)).collect();
        self.listeners.retain(|inode, _| open.contains(inode) && !shut.contains(inode));
        Ok(())
    }
}
