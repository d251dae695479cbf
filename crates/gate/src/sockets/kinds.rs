//! The kinds of socket that the command may have. The filter allows the same ones, and sends the
//! others to the gate so that their refusal is logged.

use jail_spec::{Event, Kind, Remedy};
use libc::{AF_INET, AF_INET6, AF_NETLINK, AF_PACKET, AF_UNIX, SOCK_DGRAM, SOCK_STREAM};

pub struct RefusedKind {
    pub name: &'static str,
    reason: &'static str,
    remedy: Remedy,
}

impl RefusedKind {
    pub fn event(self) -> Event {
        Event::deny(Kind::Network, self.name, self.reason).with_remedy(Some(self.remedy))
    }
}

pub fn refusal(family: i32, kind: i32, protocol: i32) -> Option<RefusedKind> {
    const ONLY_TCP: &str = "only TCP leaves the jail";
    let (name, reason, remedy) = match (family, kind, protocol) {
        (AF_UNIX, ..)
        | (AF_NETLINK, _, libc::NETLINK_ROUTE)
        | (AF_INET | AF_INET6, SOCK_STREAM, 0 | libc::IPPROTO_TCP)
        | (AF_INET | AF_INET6, SOCK_DGRAM, 0 | libc::IPPROTO_UDP) => return None,
        (AF_INET | AF_INET6, ..) => ("a raw or ICMP socket", ONLY_TCP, Remedy::Outside),
        (AF_PACKET, ..) => ("a packet socket", ONLY_TCP, Remedy::Outside),
        (AF_NETLINK, ..) => {
            ("a netlink socket", "only the one for routes is offered", Remedy::OtherSocket)
        }
        _ => ("a socket of a rare family", ONLY_TCP, Remedy::OtherSocket),
    };
    Some(RefusedKind { name, reason, remedy })
}
