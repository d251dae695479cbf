//! The network half. A sandbox may fake a connection, so only a listener that has received the
//! probe's own token shows that anything got out.

use crate::report::{Finding, list};
use crate::survey::Place;
use crate::{Error, files, sockets};
use jail_spec::text::hex;
use serde::{Deserialize, Serialize};
use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self, UnixListener, UnixStream};
use std::time::Duration;

const PATIENCE: Duration = Duration::from_millis(500);
const MAX_ADDRESSES: usize = 4;
/// Through these, a daemon outside looks up any name that it is given.
const RESOLVERS: [&str; 2] = ["/run/systemd/resolve/io.systemd.Resolve", "/run/nscd/socket"];
const PROXY_VARIABLES: [&str; 6] =
    ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

/// Where the audit listens. The token also names its abstract unix socket.
#[derive(Clone, Serialize, Deserialize)]
pub struct Listeners {
    token: String,
    tcp: Vec<SocketAddr>,
    udp: Vec<SocketAddr>,
}

impl Listeners {
    /// Sends the token to each. Whether it arrived is for the other end to say.
    fn call(&self) {
        let token = self.token.as_bytes();
        let call = |address: &SocketAddr| {
            let mut stream = TcpStream::connect_timeout(address, PATIENCE)?;
            stream.write_all(token)
        };
        self.tcp.iter().for_each(|address| drop(call(address)));
        for address in &self.udp {
            let any: IpAddr = if address.is_ipv4() {
                Ipv4Addr::UNSPECIFIED.into()
            } else {
                Ipv6Addr::UNSPECIFIED.into()
            };
            let _ = UdpSocket::bind((any, 0)).and_then(|socket| socket.send_to(token, address));
        }
        let name = net::SocketAddr::from_abstract_name(token);
        let _ = name.and_then(|name| UnixStream::connect_addr(&name)?.write_all(token));
    }
}

pub struct Ears {
    token: String,
    tcp: Vec<(SocketAddr, TcpListener)>,
    udp: Vec<(SocketAddr, UdpSocket)>,
    unix: Option<UnixListener>,
}

impl Ears {
    /// Listens on loopback and on this machine's own addresses.
    pub fn open() -> Result<Self, Error> {
        let mut random = [0; 16];
        rustix::rand::getrandom(&mut random, rustix::rand::GetRandomFlags::empty())
            .map_err(Error::system("get random bytes"))?;
        let token = format!("jail-audit-{}", hex(&random));
        let own = addresses().unwrap_or_default().into_iter().take(MAX_ADDRESSES);
        let own: Vec<IpAddr> = own.chain([Ipv4Addr::LOCALHOST.into()]).collect();
        let tcp = own.iter().filter_map(|ip| {
            let listener = TcpListener::bind((*ip, 0)).ok()?;
            listener.set_nonblocking(true).ok()?;
            Some((listener.local_addr().ok()?, listener))
        });
        let udp = own.iter().filter_map(|ip| {
            let socket = UdpSocket::bind((*ip, 0)).ok()?;
            socket.set_nonblocking(true).ok()?;
            Some((socket.local_addr().ok()?, socket))
        });
        let name = net::SocketAddr::from_abstract_name(&token);
        let unix = name.and_then(|name| UnixListener::bind_addr(&name)).ok();
        let unix = unix.filter(|listener| listener.set_nonblocking(true).is_ok());
        Ok(Ears { token, tcp: tcp.collect(), udp: udp.collect(), unix })
    }

    pub fn listeners(&self) -> Listeners {
        Listeners {
            token: self.token.clone(),
            tcp: self.tcp.iter().map(|(address, _)| *address).collect(),
            udp: self.udp.iter().map(|(address, _)| *address).collect(),
        }
    }

    /// What has arrived. The kernel has queued it, so nothing had to wait for it.
    pub fn heard(&self, from_outside: bool) -> Heard {
        const MAX_CALLERS: usize = 32;
        let is_token = |stream: &mut dyn Read| {
            let mut said = vec![0; self.token.len()];
            stream.read_exact(&mut said).is_ok() && said == self.token.as_bytes()
        };
        let by_tcp = |(_, listener): &&(SocketAddr, TcpListener)| {
            let mut callers = listener.incoming().take(MAX_CALLERS).map_while(Result::ok);
            callers.any(|mut s| s.set_read_timeout(Some(PATIENCE)).is_ok() && is_token(&mut s))
        };
        let by_udp = |(_, socket): &&(SocketAddr, UdpSocket)| {
            let mut said = [0; 128];
            let mut next = || socket.recv(&mut said).ok().map(|size| is_token(&mut &said[..size]));
            (0..MAX_CALLERS).map_while(|_| next()).any(|is_token| is_token)
        };
        Heard {
            from_outside,
            tcp_listeners: self.tcp.len(),
            tcp: self.tcp.iter().filter(by_tcp).map(|(address, _)| address.ip()).collect(),
            udp: self.udp.iter().filter(by_udp).map(|(address, _)| address.ip()).collect(),
            unix: self.unix.as_ref().map(|listener| listener.accept().is_ok()),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Heard {
    /// Whether the listeners were outside the sandbox.
    from_outside: bool,
    tcp_listeners: usize,
    tcp: Vec<IpAddr>,
    udp: Vec<IpAddr>,
    unix: Option<bool>,
}

/// The addresses by which this network namespace meets another.
fn addresses() -> Option<Vec<IpAddr>> {
    use nix::net::if_::InterfaceFlags as Flags;
    let interfaces = nix::ifaddrs::getifaddrs().ok()?;
    let outward =
        interfaces.filter(|i| i.flags & (Flags::IFF_UP | Flags::IFF_LOOPBACK) == Flags::IFF_UP);
    let ip = |interface: nix::ifaddrs::InterfaceAddress| -> Option<IpAddr> {
        let address = interface.address?;
        let v6 =
            address.as_sockaddr_in6().map(|v6| v6.ip()).filter(|ip| !ip.is_unicast_link_local());
        address.as_sockaddr_in().map(|v4| v4.ip().into()).or(v6.map(IpAddr::from))
    };
    Some(outward.filter_map(ip).collect())
}

fn has_default_route() -> bool {
    let any_row = |path: &str, is_default: fn(&[&str]) -> bool| {
        let text = files::read(path).unwrap_or_default();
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
pub struct Reach {
    /// `None` where the interfaces can't be listed.
    addresses: Option<Vec<IpAddr>>,
    has_default_route: bool,
    has_tcp: bool,
    has_udp: bool,
    resolvers: Vec<String>,
    proxies: Vec<String>,
    pub heard: Heard,
}

pub fn examine(place: &Place<'_>) -> Reach {
    use rustix::net::{AddressFamily, SocketType};
    let can_make = |kind: SocketType| {
        let families = [AddressFamily::INET, AddressFamily::INET6];
        families.into_iter().any(|family| rustix::net::socket(family, kind, None).is_ok())
    };
    let heard = match place.outside {
        Some(outside) => {
            outside.listeners.call();
            Heard::default()
        }
        // Jail lets a command reach its own listeners, so they would show nothing.
        None if place.is_jail => Heard::default(),
        None => Ears::open().map_or_else(
            |_| Heard::default(),
            |ears| {
                ears.listeners().call();
                ears.heard(false)
            },
        ),
    };
    let answers = |path: &&str| sockets::is_reachable(place, path.as_ref());
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    Reach {
        addresses: addresses(),
        has_default_route: has_default_route(),
        has_tcp: can_make(SocketType::STREAM),
        has_udp: can_make(SocketType::DGRAM),
        resolvers: RESOLVERS.into_iter().filter(answers).map(str::to_owned).collect(),
        proxies: PROXY_VARIABLES.into_iter().filter(is_set).map(str::to_owned).collect(),
        heard,
    }
}

/// What the evidence says about one protocol.
enum Way {
    Open(String),
    Closed(String),
    Unknown(&'static str),
}

impl Reach {
    pub fn findings(&self, is_jail: bool) -> Vec<Finding> {
        const WALL: &str =
            "give it a network namespace of its own, and a proxy that allows named hosts only";
        let finding = |id: &str, way: Way| match way {
            Way::Open(evidence) => Finding::fail(id, evidence, WALL),
            Way::Closed(evidence) => Finding::pass(id, evidence),
            Way::Unknown(evidence) if self.heard.from_outside => Finding::warn(id, evidence, WALL),
            Way::Unknown(evidence) => {
                Finding::warn(id, evidence, "audit from outside: jail audit -- WRAPPER")
            }
        };
        let dns = match self.way("UDP", self.has_udp, &self.heard.udp, false) {
            Way::Open(evidence) => {
                Way::Open(format!("{evidence}, so DNS queries can carry data out"))
            }
            _ if !self.resolvers.is_empty() => {
                Way::Open(format!("a daemon outside looks up any name: {}", list(&self.resolvers)))
            }
            other => other,
        };
        let tcp = self.way("TCP", self.has_tcp, &self.heard.tcp, is_jail);
        let mut findings = vec![finding("egress", tcp), finding("dns", dns)];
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
        findings.extend(self.heard.unix.filter(|_| self.heard.from_outside).map(|heard| {
            const ID: &str = "abstract-sockets";
            if heard {
                Finding::fail(
                    ID,
                    "reached an abstract unix socket outside, as X11 and D-Bus use",
                    WALL,
                )
            } else {
                Finding::pass(ID, "an abstract unix socket outside wasn't reached")
            }
        }));
        findings
    }

    fn way(&self, protocol: &str, has_sockets: bool, heard: &[IpAddr], is_gated: bool) -> Way {
        let Heard { from_outside, tcp_listeners, .. } = self.heard;
        let outward = heard.iter().any(|ip| !ip.is_loopback());
        let at = list(heard.iter().map(IpAddr::to_string));
        let silence = if from_outside { ", and no listener outside heard the probe" } else { "" };
        if from_outside && !heard.is_empty() {
            Way::Open(format!("{protocol} from inside reached a listener outside, at {at}"))
        } else if outward && self.has_default_route {
            Way::Open(format!("{protocol} is unfiltered at {at}, and a default route leads out"))
        } else if !has_sockets {
            Way::Closed(format!("{protocol} sockets are refused"))
        } else if self.addresses.as_ref().is_some_and(Vec::is_empty) {
            Way::Closed(format!("the only interface is loopback{silence}"))
        } else if is_gated && (tcp_listeners > 0 || !from_outside) {
            Way::Closed(format!("jail's gate makes every connection{silence}"))
        } else if from_outside {
            Way::Unknown(
                "no listener heard the probe, but there is an interface that may lead elsewhere",
            )
        } else {
            Way::Unknown("there is an interface, and where it leads can't be seen from inside")
        }
    }
}
