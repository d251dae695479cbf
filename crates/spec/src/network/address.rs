//! Which addresses an allowed name may resolve to.

use super::host::Host;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// The range from which the DNS stub answers. It is reserved for benchmarks, so no real host is there.
pub const SYNTHETIC: AddressRange = AddressRange { base: IpAddr::V4(SYNTHETIC_BASE), prefix: 15 };
pub const SYNTHETIC_BASE: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 0);
pub const SYNTHETIC_NETMASK: Ipv4Addr = Ipv4Addr::from_bits(u32::MAX << (32 - SYNTHETIC.prefix));
/// Where the DNS stub listens, inside the jail.
pub const RESOLVER: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 1);

/// The DNS stub's port, over UDP and TCP.
pub const DNS_PORT: u16 = 53;
/// The port on the resolver's address that speaks HTTP proxy, for clients that can't use the stub.
pub const PROXY_PORT: u16 = 3128;
/// The port on the resolver's address at which `jail ask` reaches the supervisor.
pub const ASK_PORT: u16 = 3129;

/// The address at `offset` in the synthetic range.
pub fn synthetic(offset: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(SYNTHETIC_BASE.to_bits() + offset)
}

const NON_PUBLIC_V4: [AddressRange; 16] = [
    v4([0, 0, 0, 0], 8),
    v4([10, 0, 0, 0], 8),
    v4([100, 64, 0, 0], 10),
    v4([127, 0, 0, 0], 8),
    v4([168, 63, 129, 16], 32), // Azure's host agent, which only looks public.
    v4([169, 254, 0, 0], 16),
    v4([172, 16, 0, 0], 12),
    v4([192, 0, 0, 0], 24),
    v4([192, 0, 2, 0], 24),
    v4([192, 88, 99, 0], 24),
    v4([192, 168, 0, 0], 16),
    SYNTHETIC,
    v4([198, 51, 100, 0], 24),
    v4([203, 0, 113, 0], 24),
    v4([224, 0, 0, 0], 4),
    v4([240, 0, 0, 0], 4),
];
const GLOBAL_V6: AddressRange = v6(0x2000, 0, 3);
/// Protocol assignments (Teredo among them), documentation and 6to4.
const NON_PUBLIC_V6: [AddressRange; 4] =
    [v6(0x2001, 0, 23), v6(0x2001, 0xdb8, 32), v6(0x2002, 0, 16), v6(0x3fff, 0, 20)];
const NAT64: AddressRange = v6(0x64, 0xff9b, 96);

/// All addresses that share their first `prefix` bits with `base`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AddressRange {
    pub base: IpAddr,
    pub prefix: u8,
}

impl AddressRange {
    pub fn contains(&self, address: IpAddr) -> bool {
        let shared_bits = match (self.base, address) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            _ => return false,
        };
        shared_bits >= self.prefix.into()
    }

    pub fn covers(&self, other: &AddressRange) -> bool {
        self.prefix <= other.prefix && self.contains(other.base)
    }
}

impl fmt::Display for AddressRange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.base, self.prefix)
    }
}

const fn v4([a, b, c, d]: [u8; 4], prefix: u8) -> AddressRange {
    AddressRange { base: IpAddr::V4(Ipv4Addr::new(a, b, c, d)), prefix }
}

const fn v6(a: u16, b: u16, prefix: u8) -> AddressRange {
    AddressRange { base: IpAddr::V6(Ipv6Addr::new(a, b, 0, 0, 0, 0, 0, 0)), prefix }
}

/// The IPv4 address that an IPv4-mapped or NAT64 address stands for, or else the address itself.
pub fn effective(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(v6) if NAT64.contains(v6.into()) => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        other => other.to_canonical(),
    }
}

pub fn is_public(address: IpAddr) -> bool {
    match effective(address) {
        IpAddr::V4(v4) => !NON_PUBLIC_V4.iter().any(|net| net.contains(v4.into())),
        IpAddr::V6(v6) => {
            GLOBAL_V6.contains(v6.into())
                && !NON_PUBLIC_V6.iter().any(|net| net.contains(v6.into()))
        }
    }
}

/// Whether a host that the user has named may lie here. Link-local addresses and the others at
/// which clouds hand out credentials never count.
pub fn is_ordinary_private(address: IpAddr) -> bool {
    const ORDINARY: [AddressRange; 11] = [
        v4([10, 0, 0, 0], 8),
        v4([100, 64, 0, 0], 10),
        v4([172, 16, 0, 0], 12),
        v4([192, 168, 0, 0], 16),
        // Some VPNs answer every name from this range.
        SYNTHETIC,
        // These are reserved, and so caches and clusters take them for their own.
        v4([192, 0, 2, 0], 24),
        v4([198, 51, 100, 0], 24),
        v4([203, 0, 113, 0], 24),
        v4([240, 0, 0, 0], 4),
        v6(0x2001, 0xdb8, 32),
        v6(0xfc00, 0, 7),
    ];
    // The metadata services of Alibaba, of AWS and of Google that lie within those.
    const METADATA: [AddressRange; 3] =
        [v4([100, 100, 100, 200], 32), v6(0xfd00, 0xec2, 32), v6(0xfd20, 0xce, 32)];
    let is_in = |ranges: &[AddressRange]| ranges.iter().any(|net| net.contains(effective(address)));
    is_in(&ORDINARY) && !is_in(&METADATA)
}

/// A line of `/etc/hosts`: connections to this address are taken to be for this name.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct KnownHost {
    pub address: IpAddr,
    /// Any port, if `None`.
    pub port: Option<u16>,
    pub host: Host,
}

impl KnownHost {
    pub fn matches(&self, to: std::net::SocketAddr) -> bool {
        self.address == to.ip() && self.port.is_none_or(|port| port == to.port())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_and_metadata_addresses_are_not_public_in_any_spelling() {
        for text in [
            "0.0.0.0",
            "127.0.0.1",
            "10.1.2.3",
            "172.31.0.1",
            "192.168.1.1",
            "169.254.169.254",
            "100.100.100.200",
            "168.63.129.16",
            "192.0.0.192",
            "198.19.0.1",
            "224.0.0.1",
            "255.255.255.255",
            "::",
            "::1",
            "fe80::1",
            "fd00:ec2::254",
            "ff02::1",
            "::ffff:10.0.0.1",
            "::ffff:169.254.169.254",
            "::10.0.0.1",
            "64:ff9b::a9fe:a9fe",
            "64:ff9b:1::1",
            "2002:a00:1::",
            "2001::1",
            "2001:db8::1",
        ] {
            assert!(!is_public(text.parse().unwrap()), "{text}");
        }
        for text in ["1.1.1.1", "172.32.0.1", "::ffff:1.1.1.1", "64:ff9b::101:101", "2606:4700::1"]
        {
            assert!(is_public(text.parse().unwrap()), "{text}");
        }
    }
}
