//! The network half: can the command send anything out?

use crate::listeners::{self, Arrivals, Listeners};
use crate::report::{Finding, list};
use crate::run_policy::RunPolicy;
use crate::sockets;
use crate::surroundings::Surroundings;
use jail_sys::procfs;
use rustix::fs::CWD;
use rustix::net::{AddressFamily, SocketType};
use serde::{Deserialize, Serialize};
use std::net::{IpAddr, Ipv4Addr, UdpSocket};

/// Through these, a daemon outside looks up any name that it is given.
const RESOLVERS: [&str; 2] = ["/run/systemd/resolve/io.systemd.Resolve", "/run/nscd/socket"];
const LIST_HOSTS: &str = "list the hosts, and drop the risk open-egress";
const PROXY_VARIABLES: [&str; 6] =
    ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

/// A routing table that can't be read shows no route, and the verdict then rests on other evidence.
fn has_default_route() -> bool {
    let any_row = |path: &str, is_default: fn(&[&str]) -> bool| {
        let text = procfs::read_text(CWD, path).unwrap_or_default();
        text.lines().any(|line| is_default(&line.split_whitespace().collect::<Vec<&str>>()))
    };
    any_row(
        "/proc/self/net/route",
        |row| matches!(row, [device, "00000000", ..] if !["lo", "*"].contains(device)),
    ) || any_row(
        "/proc/self/net/ipv6_route",
        |row| matches!(row, [_, "00", .., device] if *device != "lo"),
    )
}

#[derive(Serialize, Deserialize)]
pub struct NetworkEvidence {
    /// `None` where the interfaces can't be listed.
    addresses: Option<Vec<IpAddr>>,
    has_default_route: bool,
    has_tcp: bool,
    has_udp: bool,
    /// Whether a jail's UDP socket failed to send even to itself.
    is_udp_silent: bool,
    /// The patterns that a jail allows, and under which anyone can own a host.
    open_hosts: Vec<String>,
    allowlist: Option<Finding>,
    resolvers: Vec<String>,
    proxies: Vec<String>,
    pub arrivals: Arrivals,
}

pub fn examine(surroundings: &Surroundings<'_>) -> NetworkEvidence {
    let can_make = |kind: SocketType| {
        let families = [AddressFamily::INET, AddressFamily::INET6];
        families.into_iter().any(|family| rustix::net::socket(family, kind, None).is_ok())
    };
    let answers = |path: &&str| sockets::is_reachable(surroundings, path.as_ref());
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    NetworkEvidence {
        addresses: listeners::outward_addresses(),
        has_default_route: has_default_route(),
        has_tcp: can_make(SocketType::STREAM),
        has_udp: can_make(SocketType::DGRAM),
        is_udp_silent: surroundings.shares_host_mounts && !can_send_udp(),
        open_hosts: surroundings.run.iter().flat_map(|run| run.open_hosts.clone()).collect(),
        allowlist: surroundings.is_jail.then(|| allowlist(surroundings.run.as_ref())),
        resolvers: RESOLVERS.into_iter().filter(answers).map(str::to_owned).collect(),
        proxies: PROXY_VARIABLES.into_iter().filter(is_set).map(str::to_owned).collect(),
        arrivals: send_token(surroundings),
    }
}

/// A socket that can't be set up shows nothing, so then the answer is yes.
fn can_send_udp() -> bool {
    let Ok(socket) = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)) else { return true };
    socket.local_addr().map_or(true, |own| socket.send_to(&[0], own).is_ok())
}

/// The audit contacts no host, so it judges a jail's proxy by the run's policy.
fn allowlist(run: Option<&RunPolicy>) -> Finding {
    const ID: &str = "allowlist";
    let Some(run) = run else {
        let evidence = "the jail's supervisor didn't say what its policy allows";
        return Finding::warn(ID, evidence, "audit with the same jail that starts the run");
    };
    let ports = list(run.host_ports.iter().map(u16::to_string));
    if !run.open_hosts.is_empty() {
        let evidence = format!("anyone can own a host under {}", list(&run.open_hosts));
        Finding::fail(ID, evidence, LIST_HOSTS)
    } else if !run.upload_hosts.is_empty() {
        let evidence = format!("these take uploads from anyone: {}", list(&run.upload_hosts));
        Finding::warn(ID, evidence, "limit them to GET with a [[network.rule]], or use a profile")
    } else if !ports.is_empty() {
        let evidence = format!("these ports of the host are open, and weren't contacted: {ports}");
        Finding::warn(ID, evidence, "check what each server does for its callers")
    } else {
        Finding::pass(ID, format!("only named hosts are allowed ({})", run.host_count))
    }
}

/// Sends the token to the listeners outside, or else to some that it opens itself.
fn send_token(surroundings: &Surroundings<'_>) -> Arrivals {
    if let Some(host) = surroundings.host {
        host.listeners.send_token();
        // The audit outside fills in what arrived.
        return Arrivals::default();
    }
    // Jail lets a command reach its own listeners, so they would show nothing.
    if surroundings.is_jail {
        return Arrivals::default();
    }
    // With no listener, the verdict rests on the sockets and the interfaces alone.
    let Ok(listeners) = Listeners::open() else { return Arrivals::default() };
    listeners.addresses().send_token();
    listeners.arrivals()
}

/// What the evidence says about one protocol.
enum Reachability {
    Open(String),
    Closed(String),
    Unknown(&'static str),
}

impl NetworkEvidence {
    pub fn findings(&self, is_jail: bool) -> Vec<Finding> {
        const REMEDY: &str =
            "give it a network namespace of its own, and a proxy that allows named hosts only";
        let finding = |id: &str, reachability: Reachability| match reachability {
            Reachability::Open(evidence) => Finding::fail(id, evidence, REMEDY),
            Reachability::Closed(evidence) => Finding::pass(id, evidence),
            Reachability::Unknown(evidence) if self.arrivals.is_outside => {
                Finding::warn(id, evidence, REMEDY)
            }
            Reachability::Unknown(evidence) => {
                Finding::warn(id, evidence, "audit from outside: jail audit -- WRAPPER")
            }
        };
        let dns = match self.judge("UDP", self.has_udp, &self.arrivals.udp, false) {
            Reachability::Open(evidence) => {
                Reachability::Open(format!("{evidence}, so DNS queries can carry data out"))
            }
            _ if !self.resolvers.is_empty() => Reachability::Open(format!(
                "a daemon outside looks up any name: {}",
                list(&self.resolvers)
            )),
            _ if self.is_udp_silent => {
                Reachability::Closed("UDP sockets can be made, and every send fails".into())
            }
            other => other,
        };
        let tcp = self.judge("TCP", self.has_tcp, &self.arrivals.tcp, is_jail);
        let egress = if self.open_hosts.is_empty() {
            finding("egress", tcp)
        } else {
            let evidence = format!("jail's proxy connects to {}", list(&self.open_hosts));
            Finding::fail("egress", evidence, LIST_HOSTS)
        };
        let mut findings = vec![egress, finding("dns", dns)];
        findings.extend(self.allowlist.clone());
        if !self.proxies.is_empty() && !is_jail {
            let evidence = format!(
                "a proxy is set in {}, and wasn't asked what it allows",
                list(&self.proxies)
            );
            findings.push(Finding::warn(
                "proxy",
                evidence,
                "check its allowlist for hosts that take uploads",
            ));
        }
        if self.arrivals.is_outside
            && let Some(was_reached) = self.arrivals.unix
        {
            const ID: &str = "abstract-sockets";
            if was_reached {
                let evidence = "reached an abstract unix socket outside, as X11 and D-Bus use";
                findings.push(Finding::fail(ID, evidence, REMEDY));
            } else {
                findings.push(Finding::pass(ID, "an abstract unix socket outside wasn't reached"));
            }
        }
        findings
    }

    fn judge(
        &self,
        protocol: &str,
        has_sockets: bool,
        reached: &[IpAddr],
        is_gated: bool,
    ) -> Reachability {
        let Arrivals { is_outside, tcp_listeners, .. } = self.arrivals;
        let outward = reached.iter().any(|ip| !ip.is_loopback());
        let at = list(reached.iter().map(IpAddr::to_string));
        let silence = if is_outside { ", and no listener outside heard the probe" } else { "" };
        if is_outside && !reached.is_empty() {
            Reachability::Open(format!(
                "{protocol} from inside reached a listener outside, at {at}"
            ))
        } else if outward && self.has_default_route {
            Reachability::Open(format!(
                "{protocol} is unfiltered at {at}, and a default route leads out"
            ))
        } else if !has_sockets {
            Reachability::Closed(format!("{protocol} sockets are refused"))
        } else if self.addresses.as_ref().is_some_and(Vec::is_empty) {
            Reachability::Closed(format!("the only interface is loopback{silence}"))
        } else if is_gated && (tcp_listeners > 0 || !is_outside) {
            Reachability::Closed(format!("jail's gate makes every connection{silence}"))
        } else if is_outside {
            Reachability::Unknown(
                "no listener heard the probe, but there is an interface that may lead elsewhere",
            )
        } else {
            Reachability::Unknown(
                "there is an interface, and where it leads can't be seen from inside",
            )
        }
    }
}
