//! Connects to allowed hosts: directly, to an address that was checked, or through a company proxy.

use crate::policy::LivePolicy;
use crate::refusal::Refusal;
use crate::reporter::Reporter;
use crate::sync::{lock, within};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::HeaderValue;
use ipnet::IpNet;
use jail_spec::network::{Endpoint, HostRule, Network, Proxy, address};
use jail_spec::{Event, Kind, Remedy, Tier};
use rustix::net::sockopt;
use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use tokio::time::timeout;

pub const DIAL_TIME: Duration = Duration::from_secs(30);
/// Behind a proxy, outside names often don't resolve, and may take long to say so.
const PROXIED_LOOKUP_TIME: Duration = Duration::from_secs(2);
/// How long one address gets before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);
const CACHE_TIME: Duration = Duration::from_secs(30);
const KEEPALIVE: Duration = Duration::from_secs(60);
const MAX_CACHED: usize = 1024;
const MAX_PROXY_ANSWER: usize = 16 << 10;

type Lookup = Arc<OnceCell<Result<Vec<IpAddr>, Arc<io::Error>>>>;

pub struct Dialer {
    policy: Arc<LivePolicy>,
    reporter: Arc<Reporter>,
    proxy: Option<Proxy>,
    no_proxy: NoProxy,
    lookups: Mutex<HashMap<String, (Instant, Lookup)>>,
}

/// What `network.no_proxy` and `NO_PROXY` exempt.
#[derive(Default)]
struct NoProxy {
    hosts: Vec<HostRule>,
    ranges: Vec<IpNet>,
}

fn no_proxy_variable() -> String {
    let mut values = ["NO_PROXY", "no_proxy"].into_iter().filter_map(|it| std::env::var(it).ok());
    values.find(|list| !list.is_empty()).unwrap_or_default()
}

impl NoProxy {
    /// An entry that is neither an address nor a name exempts nothing, as in other programs.
    fn parse(list: &str) -> Self {
        let mut exempt = NoProxy::default();
        for entry in list.split([',', ' ']) {
            if let Ok(range) =
                entry.parse::<IpNet>().or_else(|_| entry.parse::<IpAddr>().map(IpNet::from))
            {
                exempt.ranges.push(range);
            }
            let name = entry.trim_start_matches("*.").trim_start_matches('.');
            for pattern in [name, &format!("*.{name}")] {
                if let Ok(rule) = pattern.parse() {
                    exempt.hosts.push(rule);
                }
            }
        }
        exempt
    }
}

impl Dialer {
    pub fn new(policy: Arc<LivePolicy>, reporter: Arc<Reporter>) -> Self {
        let configured = policy.network().upstream_proxy.clone();
        let is_managed = configured.as_ref().is_some_and(|rule| rule.origin.tier == Tier::Managed);
        // Only the administrator can exempt a host from the administrator's proxy.
        let mut exempt = if is_managed { String::new() } else { no_proxy_variable() };
        for rule in &policy.network().no_proxy {
            if !is_managed || rule.origin.tier == Tier::Managed {
                exempt += &format!(",{}", rule.value);
            }
        }
        let no_proxy = NoProxy::parse(&exempt);
        let proxy = configured.map(|rule| rule.value);
        Dialer { policy, reporter, proxy, no_proxy, lookups: Mutex::default() }
    }

    pub fn proxy_login(&self) -> Option<HeaderValue> {
        proxy_authorization(self.proxy.as_ref()?)
    }

    /// A byte stream to `target`, which the caller has found to be allowed.
    pub async fn tunnel(&self, target: &Endpoint) -> Result<TcpStream, Refusal> {
        let (mut stream, proxy) = self.first_hop(target).await?;
        if let Some(proxy) = proxy {
            let failed = |why| Refusal::unreachable(target, format!("the proxy {proxy}: {why}"));
            within(DIAL_TIME, ask_for_tunnel(&mut stream, proxy, target)).await.map_err(failed)?;
        }
        Ok(stream)
    }

    /// A connection to `target` itself, or else to the proxy that is returned with it.
    pub async fn first_hop(
        &self,

        target: &Endpoint,
    ) -> Result<(TcpStream, Option<&Proxy>), Refusal> {
        let exempt = self.no_proxy.hosts.iter().any(|rule| rule.matches(target));
        let proxy = self.proxy.as_ref().filter(|_| !exempt);
        let found = self.resolve(target.host.as_str(), proxy.is_some()).await;
        let is_direct = |ip: &IpAddr| self.no_proxy.ranges.iter().any(|range| range.contains(ip));
        let proxy = proxy.filter(|_| !found.iter().flatten().any(is_direct));
        let network = self.policy.network();
        let stream = if let Some(proxy) = proxy {
            // The proxy picks the address, so all that can be seen from here have to pass.
            for address in found.iter().flatten() {
                permitted(&network, target, &[*address])?;
            }
            let failed = |why| Refusal::unreachable(target, format!("the proxy {proxy}: {why}"));
            let addresses = self.resolve(&proxy.host, false).await.map_err(failed)?;
            connect(&addresses, proxy.port).await.map_err(|error| failed(error.into()))?
        } else {
            let found = found.map_err(|why| Refusal::unreachable(target, why))?;
            let addresses = permitted(&network, target, &found)?;
            connect(&addresses, target.port)
                .await
                .map_err(|error| Refusal::unreachable(target, error))?
        };
        // The client's own keepalives end here, and a NAT or a suspend can cut a connection unseen.
        // Without these options the connection still works.
        let _ = sockopt::set_socket_keepalive(&stream, true)
            .and_then(|()| sockopt::set_tcp_keepidle(&stream, KEEPALIVE))
            .and_then(|()| sockopt::set_tcp_keepintvl(&stream, KEEPALIVE / 6));
        if let Ok(origin) = self.policy.network().decide(target) {
            self.reporter.report(Event::allow(Kind::Network, target, origin));
        }
        Ok((stream, proxy))
    }

    /// Connections that start together share one lookup.
    async fn resolve(&self, name: &str, proxied: bool) -> Result<Vec<IpAddr>, Arc<io::Error>> {
        let lookup = {
            let mut lookups = lock(&self.lookups);
            if lookups.len() >= MAX_CACHED {
                lookups.clear();
            }
            let fresh = || (Instant::now(), Lookup::default());
            let entry = lookups.entry(name.to_owned()).or_insert_with(fresh);
            let failed = !proxied && entry.1.get().is_some_and(Result::is_err);
            if failed || entry.0.elapsed() > CACHE_TIME {
                *entry = fresh();
            }
            entry.1.clone()
        };
        let ask = || async move {
            let limit = if proxied { PROXIED_LOOKUP_TIME } else { DIAL_TIME };
            let found = within(limit, tokio::net::lookup_host((name, 0))).await;
            found.map(|found| found.map(|address| address.ip()).collect()).map_err(Arc::new)
        };
        lookup.get_or_init(ask).await.clone()
    }
}

/// Those of `found` that may be dialled, of which there is at least one.
fn permitted(
    network: &Network,
    target: &Endpoint,
    found: &[IpAddr],
) -> Result<Vec<IpAddr>, Refusal> {
    let may_dial = |ip: &IpAddr| network.may_dial_as(&target.host, *ip);
    let allowed: Vec<IpAddr> = found.iter().copied().filter(may_dial).collect();
    match found.first().map(|first| address::effective(*first)) {
        Some(ip) if allowed.is_empty() => {
            let reason = format!("it resolves to {ip}, which is not public or in network.private");
            let (refusal, grant) = (Refusal::new(target, reason), target.as_grant());
            if !network.may_be_named_private(ip) {
                return Err(refusal.advise("only its range under network.private can allow that"));
            }
            let advice = format!(
                "to ask the user: jail ask {grant}; or they can run, outside: jail allow {grant} --private"
            );
            Err(refusal.advise(advice).mended_by(Remedy::Private(grant)))
        }
        _ => Ok(allowed),
    }
}

/// The host's own loopback.
pub async fn host_port(port: u16) -> io::Result<TcpStream> {
    match TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await {
        Err(_) => TcpStream::connect((Ipv6Addr::LOCALHOST, port)).await,
        connected => connected,
    }
}

async fn connect(addresses: &[IpAddr], port: u16) -> io::Result<TcpStream> {
    if let [only] = addresses {
        return within(DIAL_TIME, TcpStream::connect((*only, port))).await;
    }
    // Take the families in turn, so that one that is broken costs a single head start.
    let mut waiting = Vec::new();
    for (place, ip) in addresses.iter().enumerate() {
        let turn =
            addresses[..place].iter().filter(|earlier| earlier.is_ipv4() == ip.is_ipv4()).count();
        waiting.push((turn, *ip));
    }
    waiting.sort_by_key(|(turn, _)| *turn);
    let mut waiting = waiting.into_iter();
    let mut attempts = JoinSet::new();
    let mut failure = io::Error::other("the name has no address");
    loop {
        if let Some((_, ip)) = waiting.next() {
            attempts.spawn(within(DIAL_TIME, TcpStream::connect((ip, port))));
        }
        match timeout(HEAD_START, attempts.join_next()).await {
            Ok(Some(Ok(Ok(stream)))) => return Ok(stream),
            Ok(Some(Ok(Err(error)))) => failure = error,
            Ok(None) => return Err(failure),
            _ => {}
        }
    }
}

pub fn proxy_authorization(proxy: &Proxy) -> Option<HeaderValue> {
    format!("Basic {}", BASE64_STANDARD.encode(proxy.login.as_ref()?)).try_into().ok()
}

async fn ask_for_tunnel(
    stream: &mut TcpStream,
    proxy: &Proxy,
    target: &Endpoint,
) -> io::Result<()> {
    let mut request = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n").into_bytes();
    if let Some(login) = proxy_authorization(proxy) {
        request.extend([b"Proxy-Authorization: ", login.as_bytes(), b"\r\n"].concat());
    }
    request.extend(b"\r\n");
    stream.write_all(&request).await?;
    // A byte at a time, because whatever follows the head belongs to the tunnel.
    let mut head = Vec::new();
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") && head.len() < MAX_PROXY_ANSWER {
        head.push(stream.read_u8().await?);
    }
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut response = httparse::Response::new(&mut headers);
    match (response.parse(&head), response.code) {
        (Ok(httparse::Status::Complete(_)), Some(200..300)) => Ok(()),
        (Ok(_), Some(code)) => Err(io::Error::other(format!("it answered {code}"))),
        _ => Err(io::Error::other("its answer is not HTTP")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use jail_spec::Origin;

    #[test]
    fn only_public_or_listed_addresses_are_dialled() {
        let range = Origin::new(Tier::User, "test").rule(
            "10.20.0.0/16"
                .parse::<IpNet>()
                .map(|net| address::AddressRange { base: net.addr(), prefix: net.prefix_len() })
                .unwrap(),
        );
        let network = Network { private: vec![range], ..Network::default() };
        let target = Endpoint::parse("a.test", 443).unwrap();
        let parse = |list: &[&str]| list.iter().map(|a| a.parse().unwrap()).collect::<Vec<_>>();
        let mixed = parse(&["127.0.0.1", "1.1.1.1", "10.21.0.1", "10.20.0.1"]);
        assert_eq!(permitted(&network, &target, &mixed).unwrap(), parse(&["1.1.1.1", "10.20.0.1"]));
        for address in ["169.254.169.254", "::ffff:169.254.169.254", "fd00:ec2::254", "0.0.0.0"] {
            let refusal = permitted(&network, &target, &parse(&[address])).unwrap_err();
            assert!(refusal.reason.contains("not public"), "{address}");
        }
    }

    #[test]
    fn a_private_name_reaches_no_metadata_address_and_stays_within_the_ceiling() {
        let target = Endpoint::parse("a.test", 443).unwrap();
        let named = |tier| Network {
            private_names: vec![Origin::new(tier, "test").rule(target.host.clone())],
            ..Network::default()
        };
        let passes = |network: &Network, ip: &str| {
            permitted(network, &target, &[ip.parse().unwrap()]).is_ok()
        };
        let mut network = named(Tier::User);
        assert!(passes(&network, "10.1.2.3") && passes(&network, "127.0.0.1"));
        assert!(passes(&named(Tier::Profile), "10.1.2.3") && !passes(&named(Tier::Profile), "::1"));
        for ip in
            ["169.254.169.254", "100.100.100.200", "fd00:ec2::254", "168.63.129.16", "0.0.0.0"]
        {
            assert!(!passes(&network, ip), "{ip}");
        }
        let other = Endpoint::parse("b.test", 443).unwrap();
        assert!(permitted(&network, &other, &["10.1.2.3".parse().unwrap()]).is_err());
        network.private_ceilings.push(Vec::new());
        assert!(!passes(&network, "10.1.2.3"));
    }

    #[test]
    fn the_users_registry_may_be_private_but_not_local() {
        use jail_spec::network::{RegistrySpec, RegistryUrl};
        let url = RegistryUrl::new("https", "registry.test", "/").unwrap();
        let (target, mut network) = (url.endpoint.clone(), Network::default());
        let (login_id, token_variable, registry) = (None, None, jail_spec::Registry::Npm);
        let (variables, settings) = (Vec::new(), Vec::new());
        RegistrySpec { registry, url, login_id, token_variable, variables, settings }
            .grant_own(&mut network);
        let passes = |network: &Network, ip: &str| {
            permitted(network, &target, &[ip.parse().unwrap()]).is_ok()
        };
        let verdicts = ["10.1.2.3", "127.0.0.1", "169.254.169.254"].map(|ip| passes(&network, ip));
        assert_eq!(verdicts, [true, false, false]);
        network.private_ceilings.push(Vec::new());
        assert!(!passes(&network, "10.1.2.3"));
    }

    #[test]
    fn no_proxy_matches_whole_labels() {
        let exempt = NoProxy::parse("corp.test, .lab.test:8443,10.0.0.0/8,,");
        let direct = |text: &str| {
            exempt.hosts.iter().any(|r| r.matches(&Endpoint::parse(text, 443).unwrap()))
        };
        assert!(direct("corp.test") && direct("a.corp.test") && direct("a.lab.test:8443"));
        assert!(!direct("evilcorp.test") && !direct("a.lab.test"));
        assert_eq!(exempt.ranges.len(), 1);
    }
}
