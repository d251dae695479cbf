//! Decides where a connection goes: to the egress process, to a server inside, or nowhere.

use super::address::{Address, aim_at_loopback, is_tcp, is_unspecified_family, unix_address};
use super::state::Sockets;
use super::udp::is_udp;
use crate::blocking::answer_later;
use crate::descriptors::id_of;
use crate::paths::{Caller, Lookup, Standing, Subject};
use crate::reply::{DONE, Outcome, Reply};
use jail_spec::asking::Attempt;
use jail_spec::network::address::{DNS_PORT, RESOLVER, SYNTHETIC};
use jail_spec::{EnforcedBy, Event, Kind, Remedy};
use jail_sys::seccomp::Call;
use rustix::fs::{FileType, OFlags, fcntl_getfl, fstat};
use rustix::io::Errno;
use rustix::net::{SocketType, sockopt};
use std::ffi::OsStr;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The C library tries the sockets in these at every look-up of a name or a user.
const NAME_SERVICE_FOLDERS: [&str; 5] =
    ["/var/run/nscd", "/run/systemd", "/run/nscd", "/var/lib/sss", "/run/avahi-daemon"];

pub fn connect(
    sockets: &mut Sockets,
    call: &Call,
    caller: &Caller,
    fd: i32,
    bytes: &[u8],
) -> Outcome {
    let has_own_network = sockets.mechanisms.network.is_private();
    // Only with both walls can the kernel be left to read the address again.
    let is_walled = has_own_network && sockets.mechanisms.unix_connect == EnforcedBy::Landlock;
    let address = Address::read(bytes);
    let is_local =
        matches!(address, Address::Inet(to) if to.ip().is_loopback() && !is_host_port(sockets, to));
    note_attempt(sockets, caller, &address);
    if is_walled && (is_local || !matches!(address, Address::Inet(_))) {
        return Ok(Reply::Kernel);
    }
    let socket = sockets.kept.get(caller, fd)?;
    let (mut target, mut held) = (bytes.to_vec(), None);
    match address {
        Address::Inet(to) if is_tcp(&socket) => match route(sockets, to) {
            Some(to) => return connect_to_egress(sockets, &socket, to),
            None if sockets.known_hosts.iter().any(|known| known.matches(to))
                && sockets.shared.admit(&socket, to).is_err() =>
            {
                return connect_to_egress(sockets, &socket, to);
            }
            None => {
                check_direct(sockets, &socket, to)?;
                aim_at_loopback(&mut target);
            }
        },
        Address::Inet(to) if !has_own_network && is_udp(&socket) => {
            // Resolvers connect to each address that they were given, only in order to sort them.
            if !to.ip().is_loopback() && to.port() != 0 && route(sockets, to).is_none() {
                let refusal = Event::deny(Kind::Network, to, "only TCP leaves the jail");
                sockets.reporter.report(refusal.with_remedy(Some(Remedy::OtherSocket)));
            }
            return Err(Errno::NETUNREACH.into());
        }
        Address::Path(path) => {
            let file = check_socket_file(sockets, caller, path)?;
            target = unix_address(format!("/proc/self/fd/{}", file.as_raw_fd()).as_bytes());
            held = Some(file);
        }
        Address::Abstract(name) if !has_own_network => target = sockets.shared.private_name(name),
        // `AF_UNSPEC` dissolves a connection. Any other family reaches nothing on a shared network.
        _ if has_own_network || is_unspecified_family(bytes) => {}
        _ => return Err(Errno::ACCESS.into()),
    }
    sockets.note_connecting(&socket)?;
    let is_stream = sockopt::socket_type(&socket)? != SocketType::DGRAM;
    let may_block = is_stream && !fcntl_getfl(&socket)?.contains(OFlags::NONBLOCK);
    let connect = move || {
        let _keep_open = &held;
        jail_sys::net::connect(socket.as_fd(), &target).map(|()| Reply::Done)
    };
    // Another thread could make the socket blocking, but that would only stall its own jail.
    if may_block { answer_later(&sockets.responder, call, caller, connect) } else { Ok(connect()?) }
}

/// The host may have the server that the caller is about to miss.
fn note_attempt(sockets: &Sockets, caller: &Caller, address: &Address<'_>) {
    match *address {
        Address::Inet(to)
            if (to.ip().is_loopback() || to.ip().is_unspecified())
                && sockets.mechanisms.network.is_private()
                && !sockets.served_ports.contains(&to.port())
                && !sockets.host_ports.contains(&to.port())
                && to.port() != DNS_PORT =>
        {
            sockets.reporter.note(Attempt::LocalPort(to.port()));
        }
        Address::Path(bytes @ [b'/', ..]) => {
            let path = Path::new(OsStr::from_bytes(bytes));
            let lookup = Lookup::new(libc::AT_FDCWD, bytes.to_vec());
            let subject = Subject::Path { lookup, follow: true };
            if !is_name_service(path)
                && matches!(sockets.resolver.subject(caller, &subject), Err(Errno::NOENT))
            {
                sockets.reporter.note(Attempt::Socket(path.to_owned()));
            }
        }
        _ => {}
    }
}

fn is_name_service(path: &Path) -> bool {
    NAME_SERVICE_FOLDERS.iter().any(|dir| path.starts_with(dir))
}

fn is_host_port(sockets: &Sockets, to: SocketAddr) -> bool {
    to.ip().is_loopback() && sockets.host_ports.contains(&to.port())
}

/// The destination to tell the egress process, if the connection is for it.
fn route(sockets: &Sockets, to: SocketAddr) -> Option<SocketAddr> {
    match to.ip() {
        IpAddr::V4(ip) if SYNTHETIC.contains(ip.into()) => Some(to),
        _ if is_host_port(sockets, to) => Some(to),
        _ if to.port() == DNS_PORT && sockets.mechanisms.network.is_shared() => {
            Some((RESOLVER, DNS_PORT).into())
        }
        _ => None,
    }
}

fn check_direct(sockets: &mut Sockets, socket: &OwnedFd, to: SocketAddr) -> Result<(), Errno> {
    if !to.ip().is_loopback() && !to.ip().is_unspecified() {
        sockets.reporter.report(Event::deny(
            Kind::Network,
            to,
            "only names can be allowed, not addresses",
        ));
        return Err(Errno::NETUNREACH);
    }
    if sockets.mechanisms.network.is_private() {
        return Ok(());
    }
    let admitted = sockets.shared.admit(socket, to);
    if admitted.is_err() && !sockets.shared.has_listener_on(to.port()) {
        sockets.reporter.note(Attempt::LocalPort(to.port()));
    }
    admitted
}

fn check_socket_file(sockets: &Sockets, caller: &Caller, path: &[u8]) -> Result<OwnedFd, Errno> {
    let lookup = Lookup::new(libc::AT_FDCWD, path.to_vec());
    let object = sockets.resolver.subject(caller, &Subject::Path { lookup, follow: true })?;
    let granted = sockets.granted.iter().map(rustix::fs::lstat);
    // A granted socket that is missing just now matches nothing.
    let mut known = sockets.bound.iter().map(fstat).chain(granted).flatten();
    if known.any(|stat| id_of(&stat) == id_of(&object.stat)) {
        return Ok(object.fd);
    }
    // A file that an earlier run left behind must look dead, so that its server replaces it.
    if object.kind() != FileType::Socket || !matches!(object.standing, Standing::Outside) {
        return Err(Errno::CONNREFUSED);
    }
    let path = sockets.resolver.own_fds.path_of(&object.fd)?;
    if !is_name_service(&path) {
        sockets.reporter.note(Attempt::Socket(path));
    }
    Err(Errno::ACCESS)
}

fn connect_to_egress(sockets: &mut Sockets, socket: &OwnedFd, to: SocketAddr) -> Outcome {
    // A second `connect` on the same socket only asks how the first one went.
    let is_repeat = rustix::net::getpeername(socket).is_ok();
    let relay = sockets.egress.address_for(socket, to)?;
    let result = rustix::net::connect(socket, &relay);
    if matches!(result, Ok(()) | Err(Errno::INPROGRESS)) && !is_repeat {
        sockets.egress.pass_on(socket, to)?;
        sockets.note_connecting(socket)?;
    }
    result?;
    DONE
}
