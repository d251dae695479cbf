//! The synthetic address that stands for each name.

use jail_spec::network::address::{SYNTHETIC_BASE, synthetic};
use jail_spec::network::{FIXED_OFFSETS, FixedAddresses, Host, HostPattern, Network};
use std::collections::{HashMap, VecDeque};
use std::net::Ipv4Addr;
use std::ops::Range;

// These are offsets into the synthetic range.
const LISTED: Range<u32> = 0x100..0x4000;
const MATCHED: Range<u32> = 0x4000..0x1_0000;
const REFUSED: Range<u32> = 0x1_0000..0x1_ff00;
/// How many names each pool remembers.
const CAPACITY: usize = 8192;

/// Each kind of name has a pool of its own, so a flood of one kind evicts no other.
pub struct Names {
    fixed: FixedAddresses,
    listed: Pool,
    matched: Pool,
    refused: Pool,
}

struct Pool {
    offsets: Range<u32>,
    /// The oldest name's place in `offsets`, which is used as a ring.
    first: usize,
    names: VecDeque<Host>,
    index: HashMap<Host, u32>,
}

impl Pool {
    fn new(offsets: Range<u32>) -> Self {
        Pool { offsets, first: 0, names: VecDeque::new(), index: HashMap::new() }
    }

    fn assign(&mut self, host: &Host) -> u32 {
        if let Some(offset) = self.index.get(host) {
            return *offset;
        }
        if self.names.len() == CAPACITY
            && let Some(oldest) = self.names.pop_front()
        {
            self.index.remove(&oldest);
            self.first = (self.first + 1) % self.offsets.len();
        }
        let place = (self.first + self.names.len()) % self.offsets.len();
        let offset = self.offsets.start + place as u32;
        self.names.push_back(host.clone());
        self.index.insert(host.clone(), offset);
        offset
    }

    fn name(&self, offset: u32) -> Option<&Host> {
        if !self.offsets.contains(&offset) {
            return None;
        }
        let place = (offset - self.offsets.start) as usize;
        self.names.get((place + self.offsets.len() - self.first) % self.offsets.len())
    }
}

impl Names {
    pub fn new(network: &Network) -> Self {
        Names {
            fixed: FixedAddresses::new(network),
            listed: Pool::new(LISTED),
            matched: Pool::new(MATCHED),
            refused: Pool::new(REFUSED),
        }
    }

    pub fn address_of(&mut self, host: &Host, network: &Network) -> Ipv4Addr {
        if let Some(address) = self.fixed.address_of(host) {
            return address;
        }
        let grants = network.allow.iter().map(|rule| &rule.value.pattern);
        let exact = grants
            .filter(|pattern| pattern.matches(host))
            .map(|pattern| matches!(pattern, HostPattern::Exact(_)));
        let pool = match exact.max() {
            Some(true) => &mut self.listed,
            Some(false) => &mut self.matched,
            None => &mut self.refused,
        };
        synthetic(pool.assign(host))
    }

    pub fn name_of(&self, address: Ipv4Addr) -> Option<&Host> {
        let offset = address.to_bits().checked_sub(SYNTHETIC_BASE.to_bits())?;
        if FIXED_OFFSETS.contains(&offset) {
            return self.fixed.name_at(offset);
        }
        [&self.listed, &self.matched, &self.refused].iter().find_map(|pool| pool.name(offset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use jail_spec::network::{HostRule, listen_addresses};
    use jail_spec::{Origin, Tier};

    fn network(grants: &[&str]) -> Network {
        let origin = Origin::new(Tier::Flag, "test");
        let allow = grants.iter().map(|text| origin.rule(HostRule::parse_grant(text).unwrap()));
        Network { allow: allow.collect(), ..Network::default() }
    }

    #[test]
    fn a_flood_evicts_only_its_own_kind() {
        let network = network(&["api.test", "*.corp.test"]);
        let mut names = Names::new(&network);
        let mut assign = |name: &str| names.address_of(&name.parse().unwrap(), &network);
        let kept = ["api.test", "a.corp.test"].map(|name| (name, assign(name)));
        let flood: Vec<_> = (0..70_000).map(|n| assign(&format!("n{n}.test"))).collect();
        for (name, address) in kept.into_iter().chain([("n69999.test", flood[69_999])]) {
            assert_eq!(names.name_of(address).unwrap().as_str(), name);
        }
        assert_eq!(names.name_of(flood[30_000]), None);
        assert!(
            flood
                .iter()
                .all(|address| jail_spec::network::address::SYNTHETIC.contains((*address).into()))
        );
        assert_eq!(names.refused.index.len(), CAPACITY);
    }

    #[test]
    fn a_high_port_is_bound_where_its_name_points() {
        let network = network(&["db.test:5432", "git.test:22", "*.w.test:8443", "x.test:8443"]);
        let listed: Vec<String> =
            listen_addresses(&network).iter().map(|a| a.to_string()).collect();
        let any = ["0.0.0.0:22", "0.0.0.0:80", "0.0.0.0:443", "0.0.0.0:8443"];
        assert_eq!(
            listed,
            [&any[..], &["198.18.0.1:53", "198.18.0.1:3129", "198.18.0.2:5432"]].concat()
        );
        let address = Names::new(&network).address_of(&"db.test".parse().unwrap(), &network);
        assert_eq!(address, Ipv4Addr::new(198, 18, 0, 2));
    }
}
