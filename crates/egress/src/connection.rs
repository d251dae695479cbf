//! Decides from its destination what becomes of one connection from inside.

use crate::client::Client;
use crate::git::shims;
use crate::http::PendingRefusal;
use crate::proxy;
use crate::state::Egress;
use jail_spec::asking::Request;
use jail_spec::network::Endpoint;
use jail_spec::network::address::{ASK_PORT, DNS_PORT, PROXY_PORT, RESOLVER};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use tokio::net::TcpStream;

enum Handler {
    Dns,
    Proxy,
    Ask,
    Address(SocketAddr),
    Host(Endpoint, Option<PendingRefusal>),
}

/// Decides before it returns, so a refusal is logged even if the run ends before the future starts.
pub fn serve(
    egress: Arc<Egress>,
    stream: TcpStream,
    destination: SocketAddr,
) -> impl Future<Output = ()> {
    let (ip, port) = (destination.ip().to_canonical(), destination.port());
    let name = match ip {
        IpAddr::V4(ip) => egress.dns.name_of(ip),
        IpAddr::V6(_) => None,
    };
    let name = name.or_else(|| egress.known_name(SocketAddr::new(ip, port)));
    let client = Client::new(egress, stream);
    let handler = match name {
        Some(host) => {
            let target = Endpoint { host, port };
            let pending = client.check(&target);
            Handler::Host(target, pending)
        }
        None if port == DNS_PORT => Handler::Dns,
        None if port == PROXY_PORT && ip == RESOLVER => Handler::Proxy,
        None if port == ASK_PORT && ip == RESOLVER => Handler::Ask,
        None => Handler::Address(SocketAddr::new(ip, port)),
    };
    async move {
        match handler {
            Handler::Dns => Box::pin(client.egress.dns.serve_tcp(client.stream)).await,
            Handler::Proxy => Box::pin(proxy::serve(client)).await,
            Handler::Ask => {
                let (egress, stream) = client.into_stream();
                if let Err(error) = Box::pin(serve_request(&egress, stream)).await {
                    tracing::debug!(%error, "a request from inside got no answer");
                }
            }
            Handler::Address(address) => client.reach_address(address).await,
            Handler::Host(target, pending) => client.reach_host(target, pending).await,
        }
    }
}

async fn serve_request(egress: &Egress, mut stream: TcpStream) -> std::io::Result<()> {
    let (_place, request) = egress.asks.receive(&mut stream).await?;
    match request {
        Request::Sign(payload) => shims::sign(egress, stream, payload).await,
        Request::Git(remote, service) => shims::ssh(egress, stream, remote, service).await,
        request => egress.asks.pass_on(&egress.reporter, stream, request).await,
    }
}
