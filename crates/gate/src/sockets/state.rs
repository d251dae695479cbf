//! What the calls on sockets share, and the calls that need nothing more.

use super::address::is_tcp;
use super::egress::EgressRelay;
use super::kept::KeptSockets;
use super::shared_network::SharedNetwork;
use super::{kinds, udp};
use crate::paths::{Caller, Resolver};
use crate::reply::{DONE, Opened, Outcome, Reply, Responder};
use crate::reporter::Reporter;
use jail_spec::asking::Attempt;
use jail_spec::network::address::KnownHost;
use jail_spec::{GateSpec, Mechanisms};
use jail_sys::channel::Channel;
use jail_sys::seccomp::Call;
use rustix::fs::fstat;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::Arc;

/// The bits of a socket's type that aren't flags.
const SOCK_TYPE_MASK: i32 = 0xf;

pub struct Sockets {
    pub(super) mechanisms: Mechanisms,
    pub(super) known_hosts: Vec<KnownHost>,
    pub(super) host_ports: Vec<u16>,
    /// The ports that a server inside has ever listened on.
    pub(super) served_ports: HashSet<u16>,
    /// The kinds of socket whose refusal has been reported.
    refused_kinds: HashSet<&'static str>,
    /// The host's socket files that the policy grants.
    pub(super) granted: Vec<PathBuf>,
    /// The socket files that were bound inside. Holding them keeps their inodes from being reused.
    pub(super) bound: Vec<OwnedFd>,
    pub(super) kept: KeptSockets,
    pub(super) shared: SharedNetwork,
    pub(super) egress: EgressRelay,
    pub(super) resolver: Arc<Resolver>,
    pub(super) reporter: Arc<Reporter>,
    pub(super) responder: Responder,
}

impl Sockets {
    pub fn new(
        spec: &GateSpec,
        mechanisms: Mechanisms,
        egress: Arc<Channel>,
        resolver: Arc<Resolver>,
        reporter: Arc<Reporter>,
        responder: Responder,
    ) -> io::Result<Self> {
        Ok(Sockets {
            mechanisms,
            known_hosts: spec.known_hosts.clone(),
            host_ports: spec.host_ports.clone(),
            served_ports: HashSet::new(),
            refused_kinds: HashSet::new(),
            granted: spec.unix_sockets.clone(),
            bound: Vec::new(),
            kept: KeptSockets::new(mechanisms.socket_access),
            shared: SharedNetwork::new(spec.publish.clone())?,
            egress: EgressRelay::new(egress, mechanisms.network),
            resolver,
            reporter,
            responder,
        })
    }

    /// A socket that is connecting needs no copy, and is no listener, whatever it was before.
    pub(super) fn note_connecting(&mut self, socket: &OwnedFd) -> Result<(), Errno> {
        if self.mechanisms.network.is_shared() {
            let inode = fstat(socket)?.st_ino;
            self.kept.release(inode);
            self.shared.forget(inode);
        }
        Ok(())
    }

    /// `SO_REUSEPORT`, after which a port no longer belongs to one socket.
    pub fn share_port(&mut self) -> Outcome {
        self.shared.may_share_ports = true;
        Ok(Reply::Kernel)
    }

    pub fn allow_host_port(&mut self, port: u16) {
        self.host_ports.push(port);
    }

    pub fn publish(&mut self, port: u16) -> Result<(), Errno> {
        self.shared.publish(port)
    }

    fn note_listening(&mut self, socket: &OwnedFd) {
        let address = rustix::net::getsockname(socket).and_then(SocketAddr::try_from);
        if let Ok(port @ 1..) = address.map(|address| address.port()) {
            self.served_ports.insert(port);
            self.reporter.note(Attempt::Listen(port));
        }
    }

    pub fn listen(&mut self, caller: &Caller, fd: i32, backlog: i32) -> Outcome {
        if self.mechanisms.network.is_private() {
            // The namespace holds the server in, and the gate only takes note of it.
            if let Ok(socket) = self.kept.get(caller, fd) {
                self.note_listening(&socket);
            }
            return Ok(Reply::Kernel);
        }
        let socket = match self.kept.get(caller, fd) {
            // Some servers listen twice, to change their backlog.
            Err(Errno::ISCONN) if self.shared.is_listener(fstat(caller.open_fd(fd)?)?.st_ino) => {
                return DONE;
            }
            other => other?,
        };
        if is_tcp(&socket) {
            self.shared.listen(&socket, backlog)?;
            self.note_listening(&socket);
        } else {
            rustix::net::listen(&socket, backlog)?;
        }
        self.kept.release(fstat(&socket)?.st_ino);
        DONE
    }

    /// A datagram can name a host's socket in memory that the gate can't hold still. Where Landlock
    /// can't stop that, the caller gets the nearest kind that only talks to its peer.
    pub fn create(&mut self, family: i32, kind: i32, protocol: i32) -> Outcome {
        if let Some(refused) = kinds::refusal(family, kind & SOCK_TYPE_MASK, protocol) {
            if self.refused_kinds.insert(refused.name) {
                self.reporter.report(refused.event());
            }
            return Err(Errno::PERM.into());
        }
        let (kind, flags) = split_kind(kind, family == libc::AF_UNIX);
        let protocol =
            std::num::NonZeroU32::new(protocol as u32).map(rustix::net::Protocol::from_raw);
        let family = AddressFamily::from_raw(family as u16);
        let socket =
            rustix::net::socket_with(family, kind, flags | SocketFlags::CLOEXEC, protocol)?;
        if self.mechanisms.network.is_shared() && udp::is_udp(&socket) {
            udp::silence(&socket)?;
        }
        self.kept.keep(&socket)?;
        Ok(Reply::File(Opened::new(socket, flags.contains(SocketFlags::CLOEXEC))))
    }

    pub fn create_pair(&mut self, call: &Call, caller: &Caller, kind: i32, out: u64) -> Outcome {
        let (kind, flags) = split_kind(kind, true);
        // A bad address has to fail before the caller is given any descriptor.
        caller.write(out, [(-1i32).to_ne_bytes(); 2].as_flattened())?;
        let (first, second) =
            rustix::net::socketpair(AddressFamily::UNIX, kind, flags | SocketFlags::CLOEXEC, None)?;
        let give = |fd: OwnedFd| {
            self.responder.listener.give(
                call,
                fd.as_fd(),
                flags.contains(SocketFlags::CLOEXEC),
                false,
            )
        };
        let numbers = [give(first)? as i32, give(second)? as i32];
        caller.write(out, numbers.map(i32::to_ne_bytes).as_flattened())?;
        DONE
    }
}

fn split_kind(kind: i32, is_unix: bool) -> (SocketType, SocketFlags) {
    let flags = SocketFlags::from_bits_retain(kind as u32 & !SOCK_TYPE_MASK as u32);
    match kind & SOCK_TYPE_MASK {
        libc::SOCK_DGRAM | libc::SOCK_RAW if is_unix => (SocketType::SEQPACKET, flags),
        kind => (SocketType::from_raw(kind as u32), flags),
    }
}
