//! Binding and connecting: unix sockets are files, and connections to a name go to the egress process.

use crate::blocking::{answer_later, wait_on};
use crate::caller::Caller;
use crate::open::Opened;
use crate::resolve::{Lookup, Subject};
use crate::rules::Change;
use crate::shared_network::SharedNetwork;
use crate::{Gate, Outcome, Reply, id_of};
use jail_spec::messages::EgressFd;
use jail_spec::network::address::DNS_PORT;
use jail_spec::network::address::{RESOLVER, SYNTHETIC};
use jail_spec::text::printable;
use jail_spec::{Event, Kind, Remedy};
use jail_sys::seccomp::Call;
use rustix::event::PollFlags;
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fcntl_getfl, fstat, openat, openat2};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, getsockname, sockopt};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, fchdir, pidfd_getfd, pidfd_open};
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

#[derive(Debug)]
pub enum SocketCall {
    Bind(i32, Vec<u8>),
    Connect(i32, Vec<u8>),
    Listen(i32, i32),
    Create { family: i32, kind: i32, protocol: i32 },
    Pair { kind: i32, out: u64 },
}

/// What the bytes of a socket address say.
pub enum Address<'a> {
    Path(&'a [u8]),
    Abstract(&'a [u8]),
    Inet(SocketAddr),
    Other,
}

impl<'a> Address<'a> {
    pub fn read(bytes: &'a [u8]) -> Self {
        let Some((family, rest)) = bytes.split_first_chunk() else { return Address::Other };
        let inet = |ip: IpAddr| {
            Address::Inet(SocketAddr::new(
                ip.to_canonical(),
                u16::from_be_bytes([rest[0], rest[1]]),
            ))
        };
        match (i32::from(u16::from_ne_bytes(*family)), rest.len()) {
            (libc::AF_UNIX, 1..=108) if rest[0] == 0 => Address::Abstract(&rest[1..]),
            (libc::AF_UNIX, 1..=108) => {
                Address::Path(rest.split(|byte| *byte == 0).next().unwrap_or_default())
            }
            (libc::AF_INET, 14..) => inet([rest[2], rest[3], rest[4], rest[5]].into()),
            (libc::AF_INET6, 22..) => {
                inet(std::array::from_fn::<u8, 16, _>(|at| rest[6 + at]).into())
            }
            _ => Address::Other,
        }
    }
}

/// The kernel would send a connection for `0.0.0.0` or `::` to the socket's own bound address, which
/// the caller chooses.
fn aim_at_loopback(address: &mut [u8]) {
    let Address::Inet(to) = Address::read(address) else { return };
    let is_inet6 = address.starts_with(&(libc::AF_INET6 as u16).to_ne_bytes());
    match to.ip() {
        ip if !ip.is_unspecified() => {}
        IpAddr::V6(_) => address[8..24].copy_from_slice(&Ipv6Addr::LOCALHOST.octets()),
        IpAddr::V4(_) => {
            let start = if is_inet6 { 20 } else { 4 };
            address[start..start + 4].copy_from_slice(&Ipv4Addr::LOCALHOST.octets());
        }
    }
}

pub fn unix_address(name: &[u8]) -> Vec<u8> {
    [&(libc::AF_UNIX as u16).to_ne_bytes(), name].concat()
}

pub struct Sockets {
    /// Connections for the egress process are made to this, and accepted at once.
    door: Option<TcpListener>,
    /// The socket files that were bound inside. Holding them keeps their inodes from being reused.
    bound: Vec<OwnedFd>,
    pub shared: SharedNetwork,
}

impl Sockets {
    pub fn new() -> io::Result<Self> {
        Ok(Sockets { door: None, bound: Vec::new(), shared: SharedNetwork::new()? })
    }
}

pub fn is_tcp(socket: &OwnedFd) -> bool {
    sockopt::socket_protocol(socket) == Ok(Some(rustix::net::ipproto::TCP))
}

impl Gate {
    pub(crate) fn socket_call(
        &mut self,
        call: &Call,
        caller: &Caller,
        request: &SocketCall,
    ) -> Outcome {
        match request {
            SocketCall::Bind(fd, bytes) => match Address::read(bytes) {
                Address::Path(path) => {
                    let socket = self.take_socket(caller, *fd)?;
                    self.in_turn(|gate| gate.bind_path(caller, &socket, path, bytes))
                }
                // The namespace holds these in, and Landlock lets the caller make no socket file.
                _ if self.settings.mode.has_namespaces() => Ok(Reply::Kernel),
                _ => self.bind_shared(caller, *fd, bytes),
            },
            SocketCall::Connect(fd, bytes) => self.connect(call, caller, *fd, bytes),
            SocketCall::Listen(fd, backlog) => self.listen_shared(caller, *fd, *backlog),
            SocketCall::Create { family, kind, protocol } => {
                self.create_socket(*family, *kind, *protocol)
            }
            SocketCall::Pair { kind, out } => self.create_pair(call, caller, *kind, *out),
        }
    }

    /// The gate's own descriptor for one of the caller's sockets.
    pub(crate) fn take_socket(&mut self, caller: &Caller, fd: i32) -> Result<OwnedFd, Errno> {
        let process =
            pidfd_open(Pid::from_raw(caller.process).ok_or(Errno::SRCH)?, PidfdFlags::empty());
        match process.and_then(|process| pidfd_getfd(process, fd, PidfdGetfdFlags::empty())) {
            Err(Errno::PERM | Errno::NOSYS) => self.sockets.shared.kept(caller, fd),
            other => other,
        }
    }

    fn bind_path(
        &mut self,
        caller: &Caller,
        socket: &OwnedFd,
        path: &[u8],
        bytes: &[u8],
    ) -> Outcome {
        let lookup =
            Lookup { start: libc::AT_FDCWD, path: path.to_vec(), resolve: ResolveFlags::empty() };
        let entry = self.entry(caller, &lookup)?;
        if entry.stat()?.is_some() {
            return Err(Errno::ADDRINUSE.into());
        }
        let place = entry.place.as_ref().ok_or(Errno::ACCESS)?;
        self.require_exclusive()?;
        self.check(&entry, place, Change::Create(FileType::Socket))?;
        self.adopt_umask(caller);
        // The socket remembers the name as given, so use that if it means the same to the gate.
        fchdir(caller.open_fd(libc::AT_FDCWD)?)?;
        let folder =
            &path[..path.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1)];
        // One of /proc's links could come to mean another folder before the kernel looks again.
        let (flags, resolve) = (OFlags::PATH | OFlags::CLOEXEC, ResolveFlags::NO_MAGICLINKS);
        let again = openat2(CWD, [folder, b"."].concat(), flags, Mode::empty(), resolve);
        let is_same =
            again.and_then(fstat).map(|stat| id_of(&stat)) == Ok(id_of(&fstat(&entry.dir)?));
        let short = unix_address(entry.as_written().as_encoded_bytes());
        let changed = if is_same { Ok(()) } else { fchdir(&entry.dir) };
        let bound = changed.and_then(|()| {
            jail_sys::net::bind(socket.as_fd(), if is_same { bytes } else { &short })
        });
        rustix::process::chdir("/").and(bound)?;
        self.sockets.bound.retain(|held| fstat(held).is_ok_and(|stat| stat.st_nlink > 0));
        let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        self.sockets.bound.extend(openat(&entry.dir, &entry.name, flags, Mode::empty()));
        Ok(Reply::Value(0))
    }

    fn connect(&mut self, call: &Call, caller: &Caller, fd: i32, bytes: &[u8]) -> Outcome {
        let has_namespaces = self.settings.mode.has_namespaces();
        // Only with both walls can the kernel be left to read the address again.
        let is_walled = has_namespaces && self.settings.landlock_abi >= 9;
        let address = Address::read(bytes);
        let is_local =
            matches!(address, Address::Inet(to) if to.ip().is_loopback() && !self.is_host_port(to));
        if is_walled && (is_local || !matches!(address, Address::Inet(_))) {
            return Ok(Reply::Kernel);
        }
        let socket = self.take_socket(caller, fd)?;
        let (mut target, mut held) = (bytes.to_vec(), None);
        match address {
            Address::Inet(to) if is_tcp(&socket) => match self.route(to) {
                Some(to) => return self.connect_to_egress(&socket, to),
                None if self.settings.known_hosts.iter().any(|known| known.matches(to))
                    && self.sockets.shared.admit(&socket, to).is_err() =>
                {
                    return self.connect_to_egress(&socket, to);
                }
                None => {
                    self.check_direct(&socket, to)?;
                    aim_at_loopback(&mut target);
                }
            },
            Address::Path(path) => {
                let file = self.check_socket_file(caller, path)?;
                target = unix_address(format!("/proc/self/fd/{}", file.as_raw_fd()).as_bytes());
                held = Some(file);
            }
            Address::Abstract(name) if !has_namespaces => {
                target = self.sockets.shared.private_name(name)
            }
            // `AF_UNSPEC` dissolves a connection. Any other family reaches nothing on a shared network.
            _ if has_namespaces || bytes.starts_with(&[0, 0]) => {}
            _ => return Err(Errno::ACCESS.into()),
        }
        self.sockets.shared.release(&socket);
        let is_stream = sockopt::socket_type(&socket)? != SocketType::DGRAM;
        let may_block = is_stream && !fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK);
        let connect = move || {
            let _keep_open = &held;
            jail_sys::net::connect(socket.as_fd(), &target).map(|()| None)
        };
        // Another thread could make the socket blocking, but that would only stall its own jail.
        if may_block {
            answer_later(self, call, caller, connect)
        } else {
            Ok(connect().map(|_| Reply::Value(0))?)
        }
    }

    fn is_host_port(&self, to: SocketAddr) -> bool {
        to.ip().is_loopback() && self.settings.host_ports.contains(&to.port())
    }

    /// The destination to tell the egress process, if the connection is for it.
    fn route(&self, to: SocketAddr) -> Option<SocketAddr> {
        match to.ip() {
            IpAddr::V4(ip) if SYNTHETIC.contains(ip.into()) => Some(to),
            _ if self.is_host_port(to) => Some(to),
            _ if to.port() == DNS_PORT && !self.settings.mode.has_namespaces() => {
                Some((RESOLVER, DNS_PORT).into())
            }
            _ => None,
        }
    }

    fn check_direct(&mut self, socket: &OwnedFd, to: SocketAddr) -> Result<(), Errno> {
        if !to.ip().is_loopback() && !to.ip().is_unspecified() {
            self.report(Event::deny(Kind::Network, to, "only names can be allowed, not addresses"));
            return Err(Errno::NETUNREACH);
        }
        if self.settings.mode.has_namespaces() {
            return Ok(());
        }
        self.sockets.shared.admit(socket, to).inspect_err(|_| {
            if crate::shared_network::is_host_listening(to.port()) {
                let refusal = Event::deny(Kind::Network, to, "it is a server on the host");
                self.report(refusal.with_remedy(Some(Remedy::HostPort(to.port()))));
            }
        })
    }

    fn check_socket_file(&self, caller: &Caller, path: &[u8]) -> Result<OwnedFd, Errno> {
        let lookup =
            Lookup { start: libc::AT_FDCWD, path: path.to_vec(), resolve: ResolveFlags::empty() };
        let object = self.subject(caller, &Subject::Path { lookup, follow: true })?;
        let granted = self.settings.unix_sockets.iter().map(rustix::fs::lstat);
        let mut known = self.sockets.bound.iter().map(fstat).chain(granted).flatten();
        if known.any(|stat| id_of(&stat) == id_of(&object.stat)) {
            return Ok(object.fd);
        }
        // A file that an earlier run left behind must look dead, so that its server replaces it.
        if object.kind() != FileType::Socket
            || !matches!(object.standing, crate::resolve::Standing::Outside)
        {
            return Err(Errno::CONNREFUSED);
        }
        let path = self.path_of(&object.fd)?;
        // The C library tries these at every look-up of a name or a user.
        if !["/run/systemd", "/run/nscd", "/var/lib/sss", "/run/avahi-daemon"]
            .iter()
            .any(|dir| path.starts_with(dir))
        {
            self.report(Event::deny(
                Kind::Network,
                printable(path),
                "it is a socket of the host's",
            ));
        }
        Err(Errno::ACCESS)
    }

    /// Connects the caller's socket to the gate, and passes the other end on.
    fn connect_to_egress(&mut self, socket: &OwnedFd, to: SocketAddr) -> Outcome {
        let has_namespaces = self.settings.mode.has_namespaces();
        let door = match &mut self.sockets.door {
            Some(door) => door,
            none => {
                let door = TcpListener::bind((
                    if has_namespaces { Ipv4Addr::UNSPECIFIED } else { Ipv4Addr::LOCALHOST },
                    0,
                ))?;
                door.set_nonblocking(true)?;
                none.insert(door)
            }
        };
        let ip = match to.ip() {
            IpAddr::V4(ip) if has_namespaces => ip,
            _ => Ipv4Addr::LOCALHOST,
        };
        let port = door.local_addr()?.port();
        let dialled = if sockopt::socket_domain(socket)? == AddressFamily::INET6 {
            let _ = sockopt::set_ipv6_v6only(socket, false);
            SocketAddr::from((ip.to_ipv6_mapped(), port))
        } else {
            SocketAddr::from((ip, port))
        };
        // A second `connect` on the same socket only asks how the first one went.
        let is_repeat = rustix::net::getpeername(socket).is_ok();
        let result = rustix::net::connect(socket, &dialled);
        if matches!(result, Ok(()) | Err(Errno::INPROGRESS)) && !is_repeat {
            let own = SocketAddr::try_from(getsockname(socket)?)?;
            let far_end = loop {
                match door.accept() {
                    Ok((stream, peer))
                        if (peer.ip(), peer.port()) == (own.ip().to_canonical(), own.port()) =>
                    {
                        break stream;
                    }
                    Ok(_) => {}
                    Err(error) if error.kind() != io::ErrorKind::WouldBlock => {
                        return Err(error.into());
                    }
                    Err(_) if wait_on(door.as_fd(), PollFlags::IN, 3).is_empty() => {
                        return Err(Errno::TIMEDOUT.into());
                    }
                    Err(_) => {}
                }
            };
            self.settings.egress.send_with(&EgressFd::Connection(to), Some(far_end.as_fd()))?;
            self.sockets.shared.release(socket);
        }
        Ok(result.map(|()| Reply::Value(0))?)
    }

    /// A datagram can name a host's socket in memory that the gate can't hold still. Where Landlock
    /// can't stop that, the caller gets the nearest kind that only talks to its peer.
    fn create_socket(&mut self, family: i32, kind: i32, protocol: i32) -> Outcome {
        let (kind, flags) = split_kind(kind, family == libc::AF_UNIX);
        let protocol =
            std::num::NonZeroU32::new(protocol as u32).map(rustix::net::Protocol::from_raw);
        let family = AddressFamily::from_raw(family as u16);
        let socket =
            rustix::net::socket_with(family, kind, flags | SocketFlags::CLOEXEC, protocol)?;
        self.sockets.shared.keep(&socket)?;
        Ok(Reply::File(Opened::new(socket, flags.contains(SocketFlags::CLOEXEC))))
    }

    fn create_pair(&mut self, call: &Call, caller: &Caller, kind: i32, out: u64) -> Outcome {
        let (kind, flags) = split_kind(kind, true);
        caller.write(out, &[0xff; 8])?;
        let (a, b) =
            rustix::net::socketpair(AddressFamily::UNIX, kind, flags | SocketFlags::CLOEXEC, None)?;
        let give = |fd: OwnedFd| {
            self.listener.give(call, fd.as_fd(), flags.contains(SocketFlags::CLOEXEC), false)
        };
        let numbers = [give(a)? as i32, give(b)? as i32];
        caller.write(out, numbers.map(i32::to_ne_bytes).as_flattened())?;
        Ok(Reply::Value(0))
    }
}

fn split_kind(kind: i32, is_unix: bool) -> (SocketType, SocketFlags) {
    let flags = SocketFlags::from_bits_retain(kind as u32 & !0xf);
    match kind & 0xf {
        libc::SOCK_DGRAM | libc::SOCK_RAW if is_unix => (SocketType::SEQPACKET, flags),
        kind => (SocketType::from_raw(kind as u32), flags),
    }
}
