//! The bytes of a `struct sockaddr`.

use rustix::net::sockopt;
use std::mem::offset_of;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

pub const UNIX_PATH_MAX: usize = 108;
/// The fewest bytes that the kernel accepts after the family.
const INET_REST: usize = 14;
const INET6_REST: usize = 22;
const INET_IP: usize = offset_of!(libc::sockaddr_in, sin_addr);
const INET6_IP: usize = offset_of!(libc::sockaddr_in6, sin6_addr);
/// An IPv4 address that is mapped into IPv6 fills the last four of its sixteen bytes.
const MAPPED_IP: usize = INET6_IP + 12;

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
            (libc::AF_UNIX, 1..=UNIX_PATH_MAX) if rest[0] == 0 => Address::Abstract(&rest[1..]),
            (libc::AF_UNIX, 1..=UNIX_PATH_MAX) => {
                Address::Path(rest.split(|byte| *byte == 0).next().unwrap_or_default())
            }
            (libc::AF_INET, INET_REST..) => inet(octets::<4>(bytes, INET_IP).into()),
            (libc::AF_INET6, INET6_REST..) => inet(octets::<16>(bytes, INET6_IP).into()),
            _ => Address::Other,
        }
    }
}

/// The kernel would send a connection for `0.0.0.0` or `::` to the socket's own bound address, which
/// the caller chooses.
pub fn aim_at_loopback(address: &mut [u8]) {
    let Address::Inet(to) = Address::read(address) else { return };
    let is_inet6 = address.starts_with(&(libc::AF_INET6 as u16).to_ne_bytes());
    match to.ip() {
        ip if !ip.is_unspecified() => {}
        IpAddr::V6(_) => address[INET6_IP..][..16].copy_from_slice(&Ipv6Addr::LOCALHOST.octets()),
        IpAddr::V4(_) => {
            let start = if is_inet6 { MAPPED_IP } else { INET_IP };
            address[start..start + 4].copy_from_slice(&Ipv4Addr::LOCALHOST.octets());
        }
    }
}

pub fn unix_address(name: &[u8]) -> Vec<u8> {
    [&(libc::AF_UNIX as u16).to_ne_bytes(), name].concat()
}

fn octets<const N: usize>(bytes: &[u8], start: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[start + index])
}

pub fn is_unspecified_family(address: &[u8]) -> bool {
    address.starts_with(&(libc::AF_UNSPEC as u16).to_ne_bytes())
}

pub fn is_tcp(socket: &OwnedFd) -> bool {
    sockopt::socket_protocol(socket) == Ok(Some(rustix::net::ipproto::TCP))
}
