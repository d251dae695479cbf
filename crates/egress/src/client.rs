//! One connection from inside: it is relayed, read request by request, or refused.

use crate::http::{self, PendingRefusal, Replay, Scope, Session};
use crate::opening::{self, Protocol};
use crate::refusal::Refusal;
use crate::reporter::Reporter;
use crate::route::Route;
use crate::state::Egress;
use crate::uploads::Unsent;
use crate::{dial, relay};
use jail_spec::network::{Endpoint, Host};
use jail_spec::{Event, Kind};
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio::time::timeout;

/// A busy client may open many connections before it uses the first.
const IDLE_TIME: Duration = Duration::from_secs(30);
/// Off the web's ports, a client that is silent for this long is waiting for the server to speak.
const SILENCE: Duration = Duration::from_secs(1);
/// How long the start of what may be a request line is held back from a raw TCP server.
const HESITATION: Duration = Duration::from_millis(100);
/// How long a server gets to accept a connection whose client has ended.
const LAST_DIAL_TIME: Duration = Duration::from_secs(3);

pub struct Client {
    pub egress: Arc<Egress>,
    pub stream: TcpStream,
    /// Read from the stream, and not yet passed on.
    pub seen: Vec<u8>,
    unsent: Unsent,
}

impl Client {
    pub fn new(egress: Arc<Egress>, stream: TcpStream) -> Self {
        Client { unsent: egress.upstream.uploads.begin(), egress, stream, seen: Vec::new() }
    }

    /// For a connection that carries no upload.
    pub fn into_stream(self) -> (Arc<Egress>, TcpStream) {
        (self.egress, self.stream)
    }

    pub fn check(&self, target: &Endpoint) -> Option<PendingRefusal> {
        let refusal = self.egress.policy.admit(target).err()?;
        Some(PendingRefusal::new(self.egress.reporter.clone(), refusal))
    }

    pub async fn reach_address(self, address: SocketAddr) {
        let network = self.egress.policy.network();
        let port = address.port();
        let origin = match network.decide_host_port(port) {
            Ok(origin) if address.ip().is_loopback() => origin,
            decided => {
                let refusal = Refusal::address(address, decided.err());
                return self.refuse(&address.ip().to_string(), port, refusal).await;
            }
        };
        let Ok(server) = dial::host_port(port).await else {
            return crate::linger::reset(&self.stream);
        };
        let event = Event::allow(Kind::Network, format!("localhost:{port}"), origin);
        self.egress.reporter.report(event);
        self.relay(server, &format!("localhost:{port}")).await;
    }

    /// `pending` is what [`Client::check`] said of `target`.
    pub async fn reach_host(mut self, target: Endpoint, pending: Option<PendingRefusal>) {
        let inspected = pending.is_some() || self.egress.inspects(&target);
        if !inspected && !matches!(target.port, 80 | 443) {
            return self.reach_raw(target).await;
        }
        let patience = if pending.is_some() { patience(target.port) } else { IDLE_TIME };
        let protocol = timeout(patience, opening::sniff(&self.stream, &mut self.seen)).await;
        let secure = match protocol {
            Ok(Protocol::Tls) if target.port != 80 => true,
            Ok(Protocol::Http) if target.port != 443 => false,
            // A client that opens a connection and drops it unused has done nothing wrong.
            Ok(_) if pending.is_none() && self.seen.is_empty() => return,
            _ => {
                let refusal = pending.and_then(PendingRefusal::take);
                let refusal = refusal.unwrap_or_else(|| wrong_protocol(&target, protocol.is_err()));
                self.egress.reporter.refused(&refusal);
                return self.explain(target.host.as_str(), protocol.ok(), refusal).await;
            }
        };
        if secure && let Err(refusal) = check_name(&self.stream, &mut self.seen, &target).await {
            let refusal = pending.and_then(PendingRefusal::take).unwrap_or(refusal);
            return self.refuse(target.host.as_str(), target.port, refusal).await;
        }
        if secure && !inspected {
            return match self.egress.upstream.dialer.tunnel(&target).await {
                Ok(server) => {
                    self.relay(server, &target.to_string()).await;
                }
                Err(refusal) => self.refuse(target.host.as_str(), target.port, refusal).await,
            };
        }
        // Each request is decided afresh, so a grant made meanwhile reaches this connection too.
        let name = secure.then(|| target.host.clone());
        let session = Session::new(&self.egress, Scope::Host(Route { target, secure }));
        self.speak_http(name.as_ref().map(Host::as_str), session.with_pending(pending)).await;
    }

    /// Dials first, because the server may be the one to speak.
    async fn reach_raw(mut self, target: Endpoint) {
        let mut first = [0];
        let is_left_behind = async {
            // The client takes itself for connected, so it may send and leave during the dial.
            if !self.seen.is_empty() || matches!(self.stream.peek(&mut first).await, Ok(1)) {
                self.unsent.bound_for(&target);
            }
            self.unsent.outlasts_command(LAST_DIAL_TIME).await;
        };
        let dialled = tokio::select! {
            dialled = self.egress.upstream.dialer.tunnel(&target) => dialled,
            () = is_left_behind => return self.unsent.note_failure(),
        };
        let server = match dialled {
            Ok(server) => server,
            Err(refusal) => return self.refuse(target.host.as_str(), target.port, refusal).await,
        };
        self.unsent.bound_for(&target);
        let client_speaks = async {
            if self.seen.is_empty() {
                // A failed read fails again in the relay, which then resets both ends.
                let _ = opening::read_more(&self.stream, &mut self.seen).await;
            }
            match opening::classify(&self.seen) {
                None if opening::is_like_a_request(&self.seen) => {
                    timeout(HESITATION, opening::sniff(&self.stream, &mut self.seen)).await.ok()
                }
                known => known,
            }
        };
        let protocol = tokio::select! {
            biased;
            protocol = client_speaks => protocol,
            _ = server.peek(&mut first) => None,
        };
        if protocol == Some(Protocol::Http) {
            let route = Route { target, secure: false };
            let session = Session::new(&self.egress, Scope::Host(route)).with_server(server);
            return self.speak_http(None, session).await;
        }
        if protocol == Some(Protocol::Tls) {
            if let Err(refusal) = check_name(&self.stream, &mut self.seen, &target).await {
                drop(server);
                return self.refuse(target.host.as_str(), target.port, refusal).await;
            }
            return self.relay(server, &target.to_string()).await;
        }
        let opening =
            watch_opening(&self.egress.reporter, &self.stream, self.seen, &server, &target);
        relay::join(&self.egress.pipes, (&self.stream, self.unsent), &server, opening).await;
    }

    async fn relay(self, server: TcpStream, target: &str) {
        self.unsent.bound_for(target);
        let opening = relay::write_all(&server, &self.seen);
        relay::join(&self.egress.pipes, (&self.stream, self.unsent), &server, opening).await;
    }

    /// Logs the refusal, and tells the client if it speaks HTTP or HTTPS.
    async fn refuse(mut self, name: &str, port: u16, refusal: Refusal) {
        self.egress.reporter.refused(&refusal);
        let protocol = timeout(patience(port), opening::sniff(&self.stream, &mut self.seen)).await;
        self.explain(name, protocol.ok(), refusal).await;
    }

    async fn explain(mut self, name: &str, protocol: Option<Protocol>, refusal: Refusal) {
        let session = Session::new(&self.egress, Scope::Refused(refusal));
        match protocol {
            Some(Protocol::Http) => self.speak_http(None, session).await,
            Some(Protocol::Tls) => {
                if let Ok(asked) = opening::server_name(&self.stream, &mut self.seen).await {
                    let name = asked.as_ref().map_or(name, Host::as_str);
                    self.speak_http(Some(name), session).await;
                }
            }
            _ => crate::linger::reset(&self.stream),
        }
    }

    /// With `tls_name`, ends the client's TLS here, under a certificate for that name.
    pub async fn speak_http(self, tls_name: Option<&str>, session: Session) {
        let session = session.with_unsent(self.unsent);
        let _ = self.stream.set_nodelay(true); // This option only shortens delays.
        // Boxed, so that a connection that is only relayed doesn't carry the room for this.
        Box::pin(http::serve(Replay::new(self.seen, self.stream), tls_name, session)).await;
    }
}

fn patience(port: u16) -> Duration {
    if matches!(port, 80 | 443) { IDLE_TIME } else { SILENCE }
}

fn wrong_protocol(target: &Endpoint, stalled: bool) -> Refusal {
    let reason = match target.port {
        _ if stalled => "the client sent no request within 30 s",
        443 => "port 443 carries only TLS",
        80 => "port 80 carries only HTTP",
        _ => "a host with a request rule or a credential gets only HTTP and HTTPS",
    };
    Refusal::new(target, reason)
}

async fn check_name(
    stream: &TcpStream,
    seen: &mut Vec<u8>,
    target: &Endpoint,
) -> Result<(), Refusal> {
    let reason = match opening::server_name(stream, seen).await {
        Ok(Some(name)) if name == target.host => return Ok(()),
        Ok(Some(name)) => format!("the TLS server name is {name}, not the host that was dialled"),
        Ok(None) => "the TLS hello has no server name".to_owned(),
        Err(why) => {
            seen.clear(); // There is no handshake to finish, so nothing can be explained.
            // This fails only if the client has gone, and the refusal stands either way.
            let _ = rustix::net::shutdown(stream, rustix::net::Shutdown::Read);
            why.to_string()
        }
    };
    Err(Refusal::new(target, reason))
}

/// Passes a raw client's first bytes on as they come, and stops short of completing a TLS hello for
/// another name, or a request line that was sent slowly in order to go unchecked.
async fn watch_opening(
    reporter: &Reporter,
    client: &TcpStream,
    mut seen: Vec<u8>,
    server: &TcpStream,
    target: &Endpoint,
) -> io::Result<()> {
    let mut sent = 0;
    let verdict = loop {
        match opening::classify(&seen) {
            Some(Protocol::Other) => break Ok(()),
            Some(Protocol::Tls) => break check_name(client, &mut seen, target).await,
            Some(Protocol::Http) => {
                break Err(Refusal::new(target, "an HTTP request line came too late to check"));
            }
            None => relay::write_all(server, &seen[sent..]).await?,
        }
        sent = seen.len();
        if !opening::read_more(client, &mut seen).await? {
            break Ok(());
        }
    };
    if let Err(refusal) = verdict {
        reporter.refused(&refusal);
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    relay::write_all(server, &seen[sent..]).await
}
