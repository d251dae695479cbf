//! An explicit HTTP proxy, for clients that can't use the DNS stub. The same checks apply.

use crate::body::{MAX_HEAD, MAX_HEADERS};
use crate::client::Client;
use crate::http::{Scope, Session};
use crate::opening::{OPENING_TIME, read_more};
use crate::refusal::Refusal;
use crate::relay::write_all;
use jail_spec::network::{Endpoint, HostError};
use std::net::{Ipv4Addr, SocketAddr};

enum Destination {
    Host(Endpoint),
    Address(SocketAddr),
}

pub async fn serve(mut client: Client) {
    let Ok(head) = tokio::time::timeout(OPENING_TIME, read_connect(&mut client)).await else {
        return;
    };
    let Some((authority, length)) = head else {
        let session = Session::new(&client.egress, Scope::Proxy);
        return client.speak_http(None, session).await;
    };
    let destination = match parse(&authority) {
        Ok(destination) => destination,
        Err(error) => {
            let refusal = Refusal::malformed(authority, error);
            client.egress.reporter.refused(&refusal);
            let session = Session::new(&client.egress, Scope::Refused(refusal));
            return client.speak_http(None, session).await;
        }
    };
    client.seen.drain(..length);
    // Clients hide the body of a refused CONNECT, so a refusal is explained inside the tunnel.
    // The checks run even if the client has gone, so that a refusal is still logged.
    let _ = write_all(&client.stream, b"HTTP/1.1 200 Connection established\r\n\r\n").await;
    match destination {
        Destination::Address(address) => client.reach_address(address).await,
        Destination::Host(target) => {
            let pending = client.check(&target);
            client.reach_host(target, pending).await;
        }
    }
}

/// The target and the length of a CONNECT request. Anything else is for the HTTP server to judge.
async fn read_connect(client: &mut Client) -> Option<(String, usize)> {
    loop {
        let mut headers = vec![httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let status = request.parse(&client.seen).ok()?;
        if request.method.is_some_and(|method| method != "CONNECT") || client.seen.len() > MAX_HEAD
        {
            return None;
        }
        if let httparse::Status::Complete(length) = status {
            return Some((request.path?.to_owned(), length));
        }
        read_more(&client.stream, &mut client.seen).await.ok().filter(|more| *more)?;
    }
}

fn parse(authority: &str) -> Result<Destination, HostError> {
    if let Ok(address) = authority.parse::<SocketAddr>() {
        return Ok(Destination::Address((address.ip().to_canonical(), address.port()).into()));
    }
    let target = Endpoint::parse(authority, 443)?;
    if target.host.is_localhost() {
        return Ok(Destination::Address((Ipv4Addr::LOCALHOST, target.port).into()));
    }
    Ok(Destination::Host(target))
}
