//! The addresses on which init and the egress process have to agree before the run starts.

use super::address::{ASK_PORT, DNS_PORT, RESOLVER, synthetic};
use super::host::{Host, HostPattern};
use super::rules::Network;
use std::collections::BTreeSet;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::Range;

const FIRST_HIGH_PORT: u16 = 1024;
/// The part of the synthetic range that [`FixedAddresses`] uses.
pub const FIXED_OFFSETS: Range<u32> = 2..255;

/// The hosts that are granted by name on a high port. Each keeps one address for the whole run.
pub struct FixedAddresses(Vec<Host>);

impl FixedAddresses {
    pub fn new(network: &Network) -> Self {
        let exact = network.allow.iter().filter_map(|rule| match &rule.value.pattern {
            HostPattern::Exact(host) if rule.value.port >= Some(FIRST_HIGH_PORT) => Some(host),
            _ => None,
        });
        Self(BTreeSet::from_iter(exact).into_iter().take(FIXED_OFFSETS.len()).cloned().collect())
    }

    pub fn address_of(&self, host: &Host) -> Option<Ipv4Addr> {
        let place = self.0.binary_search(host).ok()?;
        Some(synthetic(FIXED_OFFSETS.start + place as u32))
    }

    pub fn name_at(&self, offset: u32) -> Option<&Host> {
        self.0.get(offset.checked_sub(FIXED_OFFSETS.start)? as usize)
    }
}

/// Where init listens for TCP when there is no gate to hand connections over: for allowed hosts,
/// for host ports, for DNS and for `jail ask`.
///
/// A high port is bound on its host's own address, so that a dev server can still have that port.
pub fn listen_addresses(network: &Network) -> Vec<SocketAddrV4> {
    let fixed = FixedAddresses::new(network);
    let grants = network.allow.iter().map(|rule| {
        let port = rule.value.port.unwrap_or(443);
        let own = match &rule.value.pattern {
            HostPattern::Exact(host) if port >= FIRST_HIGH_PORT => fixed.address_of(host),
            _ => None,
        };
        (own.unwrap_or(Ipv4Addr::UNSPECIFIED), port)
    });
    let host_ports = network.host_ports.iter().map(|rule| (Ipv4Addr::LOCALHOST, rule.value));
    let always = [
        (Ipv4Addr::UNSPECIFIED, 80),
        (Ipv4Addr::UNSPECIFIED, 443),
        (RESOLVER, DNS_PORT),
        (RESOLVER, ASK_PORT),
    ];
    let all: BTreeSet<_> = grants.chain(host_ports).chain(always).collect();
    all.iter()
        .filter(|(ip, port)| ip.is_unspecified() || !all.contains(&(Ipv4Addr::UNSPECIFIED, *port)))
        .map(|(ip, port)| SocketAddrV4::new(*ip, *port))
        .collect()
}
