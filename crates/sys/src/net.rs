//! The jail's loopback device, and sockets addressed with a caller's own bytes.

use crate::check;
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use std::ffi::CStr;
use std::net::Ipv4Addr;
use std::os::fd::{AsRawFd, BorrowedFd};

/// Brings `lo` up, and makes all of `address`'s network local to it.
pub fn raise_loopback(address: Ipv4Addr, netmask: Ipv4Addr) -> Result<(), Errno> {
    let socket = socket_with(AddressFamily::INET, SocketType::DGRAM, SocketFlags::CLOEXEC, None)?;
    let configure = |request: libc::c_ulong, name: &CStr, value: &[u8]| {
        // An `ifreq` is a name of 16 bytes and then the value.
        let mut ifreq = [0u8; size_of::<libc::ifreq>()];
        ifreq[..name.count_bytes()].copy_from_slice(name.to_bytes());
        ifreq[libc::IFNAMSIZ..][..value.len()].copy_from_slice(value);
        // SAFETY: each request used below reads one `ifreq`.
        check(unsafe { libc::ioctl(socket.as_raw_fd(), request as libc::Ioctl, ifreq.as_ptr()) })
            .map(drop)
    };
    let inet =
        |ip: Ipv4Addr| [&(libc::AF_INET as u16).to_ne_bytes()[..], &[0, 0], &ip.octets()].concat();
    configure(libc::SIOCSIFADDR, c"lo:jail", &inet(address))?;
    configure(libc::SIOCSIFNETMASK, c"lo:jail", &inet(netmask))?;
    configure(libc::SIOCSIFFLAGS, c"lo", &(libc::IFF_UP as i16).to_ne_bytes())
}

/// `bind`, with the kernel as the only judge of the address.
pub fn bind(socket: BorrowedFd<'_>, address: &[u8]) -> Result<(), Errno> {
    // SAFETY: the kernel copies no more than the stated length.
    check(unsafe { libc::bind(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32) })
        .map(drop)
}

/// `connect`, likewise.
pub fn connect(socket: BorrowedFd<'_>, address: &[u8]) -> Result<(), Errno> {
    // SAFETY: the kernel copies no more than the stated length.
    check(unsafe {
        libc::connect(socket.as_raw_fd(), address.as_ptr().cast(), address.len() as u32)
    })
    .map(drop)
}

/// `setsockopt`, for options whose value is plain bytes and holds no pointer.
pub fn set_option(socket: BorrowedFd<'_>, option: SocketOption) -> Result<(), Errno> {
    let (level, name, value) = match option {
        SocketOption::LoopbackOnly => (libc::SOL_SOCKET, libc::SO_BINDTODEVICE, *b"lo\0\0"),
        SocketOption::LockFilter => (libc::SOL_SOCKET, libc::SO_LOCK_FILTER, 1i32.to_ne_bytes()),
        SocketOption::MinimumTtl(ttl) => {
            (libc::IPPROTO_IP, libc::IP_MINTTL, i32::from(ttl).to_ne_bytes())
        }
        SocketOption::MinimumHops(hops) => {
            (libc::IPPROTO_IPV6, libc::IPV6_MINHOPCOUNT, i32::from(hops).to_ne_bytes())
        }
    };
    // SAFETY: the value is as long as stated.
    check(unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, value.as_ptr().cast(), 4) })
        .map(drop)
}

/// Has the kernel drop every packet that comes for this socket, for good.
pub fn drop_all_packets(socket: BorrowedFd<'_>) -> Result<(), Errno> {
    let keep_no_bytes = (libc::BPF_RET | libc::BPF_K) as u16;
    let mut filter = libc::sock_filter { code: keep_no_bytes, jt: 0, jf: 0, k: 0 };
    let program = libc::sock_fprog { len: 1, filter: &raw mut filter };
    let (value, length) = ((&raw const program).cast(), size_of_val(&program) as u32);
    // SAFETY: the kernel copies the program, and the one instruction that it points to.
    check(unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_ATTACH_FILTER,
            value,
            length,
        )
    })?;
    set_option(socket, SocketOption::LockFilter)
}

#[derive(Clone, Copy, Debug)]
pub enum SocketOption {
    LockFilter,
    /// Undoing this takes `CAP_NET_RAW`.
    LoopbackOnly,
    MinimumTtl(u8),
    MinimumHops(u8),
}
