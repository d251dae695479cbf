//! Takes one request through the checks, to its server and back.

use super::check;
use super::session::Session;
use crate::body::{Body, boxed, empty};
use crate::credentials::{Echoes, Token, relay_websocket};
use crate::refusal::Refusal;
use crate::route::Route;
use crate::upstream::Outcome;
use hyper::body::{Body as _, Incoming};
use hyper::header::{self, HeaderMap, HeaderName, HeaderValue};
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Version};
use hyper_util::rt::TokioIo;
use jail_spec::network::{Header, HostRefusal, Network};
use jail_spec::{Event, Kind};
use std::sync::Arc;
use std::sync::atomic::Ordering;

struct Cleared {
    route: Route,
    label: String,
    /// Set where the server knows a secret.
    echoes: Option<Arc<Echoes>>,
    /// To be logged once the credential has really gone out.
    uses: Vec<Event>,
    token: Token,
}

/// A refused request keeps its body, for the caller to drain.
pub async fn forward(session: &Session, request: &mut Request<Body>) -> Outcome<Response<Body>> {
    let cleared = match clear(session, request).await {
        Ok(cleared) => cleared,
        Err(refusal) => return Ok(Err(refusal)),
    };
    let mut request = std::mem::replace(request, Request::new(empty()));
    let upgrade =
        request.headers().contains_key(header::UPGRADE).then(|| hyper::upgrade::on(&mut request));
    let is_head = request.method() == Method::HEAD;
    let sent = session.pool.send(&session.egress.upstream, &cleared.route, request).await?;
    let delivered = sent.and_then(|response| deliver(session, cleared, response, upgrade));
    // Some servers send a body even so, and an HTTP/2 client then gives up on the request.
    Ok(delivered.map(|response| response.map(|body| if is_head { empty() } else { body })))
}

async fn clear(session: &Session, request: &mut Request<Body>) -> Result<Cleared, Refusal> {
    let egress = &session.egress;
    let route = check::route(&session.scope, request)?;
    let label = check::label(request, &route.target);
    let network = egress.policy.network();
    // A redirect lifts no denial and no rule of the administrator's, and costs no host its login.
    let may_be_earned = !matches!(network.decide(&route.target), Err(HostRefusal::Denied(_)))
        && network.decide_request(&route.target, |_| false, true).is_ok()
        && !egress.credentials.adds_login_at(&route.target);
    if may_be_earned && egress.redirects.take(&route, request) {
        set_managed_headers(&network, &route, request);
        session.cancel_pending();
        let uses = vec![Event::allow(Kind::Network, &label, "an allowed host redirected to it")];
        return Ok(Cleared { route, label, echoes: None, uses, token: Token::AsSent });
    }
    egress
        .downloads
        .prepare(
            &egress.upstream,
            &egress.credentials,
            &route,
            request.method(),
            request.headers().clone(),
        )
        .await;
    session.cancel_pending();
    egress.policy.admit(&route.target)?;

    let conflict = session.lengths_conflict.swap(false, Ordering::Relaxed);
    if conflict && request.headers().contains_key(header::TRANSFER_ENCODING) {
        return Err(Refusal::malformed(label, "it has both Content-Length and Transfer-Encoding"));
    }
    if !only_coding(request.headers(), header::TRANSFER_ENCODING, "chunked") {
        return Err(Refusal::malformed(label, "its transfer coding is not plain chunked"));
    }
    let websocket = request.version() == Version::HTTP_11 && is_websocket(request.headers());
    strip_hop_headers(request.headers_mut(), websocket);

    let credentials = &egress.credentials;
    // Before the rules, whose look-ups a request with somebody else's credential must not cause.
    let refuse = |reason| Refusal::new(&label, reason).about_credentials();
    let swaps = credentials.vet(&route, request).map_err(refuse)?;
    let token = check::rules(egress, &route, request).await?;
    let stale =
        |why| Refusal::new(&label, why).about_credentials().with_status(StatusCode::BAD_GATEWAY);
    credentials.refresh(&route.target, &egress.broker).await.map_err(stale)?;
    let mut uses = credentials.attach(&route, request, swaps, token);
    set_managed_headers(&network, &route, request);
    let echoes = credentials
        .echoes(&route.target, egress.upstream.dialer.proxy_login().filter(|_| !route.secure));
    if echoes.is_some() {
        // Each of these would let an echo arrive in a form that can't be recognised.
        let headers = request.headers_mut();
        headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
        // S3's clients join ranges unchecked. AWS is only sent the session token, which is useless alone.
        if !credentials.signs_for(&route.target) {
            headers.remove(header::RANGE);
            headers.remove(header::IF_RANGE);
        }
    }
    let signed = credentials.sign_for_aws(&route, request).await;
    uses.extend(signed.map_err(|why| Refusal::new(&label, why).about_credentials())?);
    Ok(Cleared { route, label, echoes, uses, token })
}

fn set_managed_headers(network: &Network, route: &Route, request: &mut Request<Body>) {
    let wanted =
        network.headers.iter().map(|rule| &rule.value).filter(|it| it.host.matches(&route.target));
    for Header { name, value, .. } in wanted {
        // Some servers take an underscore for a hyphen.
        let is_twin =
            |sent: &&HeaderName| sent.as_str().replace('_', "-") == name.replace('_', "-");
        for twin in Vec::from_iter(request.headers().keys().filter(is_twin).cloned()) {
            request.headers_mut().remove(twin);
        }
        // The policy's reader has checked both.
        request
            .headers_mut()
            .extend(HeaderName::try_from(name).ok().zip(value.parse::<HeaderValue>().ok()));
    }
}

fn deliver(
    session: &Session,
    cleared: Cleared,
    mut response: Response<Incoming>,
    upgrade: Option<OnUpgrade>,
) -> Result<Response<Body>, Refusal> {
    let Cleared { route, label, echoes, uses, token } = cleared;
    // Git would only ask for a user name.
    if token == Token::Withheld
        && response.status() == StatusCode::UNAUTHORIZED
        && session.egress.credentials.has_secret_for(&route.target)
    {
        let reason =
            "it needs a login, and the GitHub token is only for the project's own repository";
        session.egress.reporter.refused(&Refusal::new(&label, reason).about_credentials());
    }
    for event in uses {
        session.egress.reporter.report(event);
    }
    session.egress.redirects.note(&route, &response);
    let refuse = |reason| Refusal::new(&label, reason).with_status(StatusCode::BAD_GATEWAY);
    let headers = response.headers();
    let readable = only_coding(headers, header::TRANSFER_ENCODING, "chunked")
        && (echoes.is_none() || only_coding(headers, header::CONTENT_ENCODING, "identity"));
    if !readable && !response.body().is_end_stream() {
        return Err(refuse("the answer is compressed unasked, and so could hide a secret"));
    }
    let switching = response.status() == StatusCode::SWITCHING_PROTOCOLS;
    if switching {
        let client = upgrade.filter(|_| is_websocket(headers));
        let client = client.ok_or_else(|| refuse("the server switched protocols unasked"))?;
        let server = hyper::upgrade::on(&mut response);
        session.pool.spawn_upgrade(join_upgraded(client, server, echoes.clone()));
    }
    let (mut head, body) = response.into_parts();
    head.version = Version::HTTP_11;
    strip_hop_headers(&mut head.headers, switching);
    if token == Token::AddedForGit
        || session.egress.credentials.refuses_other_credentials_at(&route.target)
    {
        // A session cookie is a credential too, and would be refused when it came back.
        head.headers.remove(header::SET_COOKIE);
    }
    let body = boxed(body);
    let Some(echoes) = echoes else { return Ok(Response::from_parts(head, body)) };
    head.extensions.remove::<hyper::ext::ReasonPhrase>();
    echoes.mask_headers(&mut head.headers);
    Ok(Response::from_parts(head, echoes.mask_body(body)))
}

async fn join_upgraded(client: OnUpgrade, server: OnUpgrade, echoes: Option<Arc<Echoes>>) {
    let Ok((client, server)) = tokio::try_join!(client, server) else { return };
    let (mut client, mut server) = (TokioIo::new(client), TokioIo::new(server));
    // An error closes both ends, which is all that a relay can do about it.
    let _ = match echoes {
        Some(echoes) => relay_websocket(client, server, echoes).await,
        None => tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop),
    };
}

fn only_coding(headers: &HeaderMap, name: header::HeaderName, coding: &str) -> bool {
    headers
        .get_all(name)
        .iter()
        .all(|value| value.as_bytes().eq_ignore_ascii_case(coding.as_bytes()))
}

/// No other upgrade is passed on: `h2c`, for one, would carry requests past the checks.
fn is_websocket(headers: &HeaderMap) -> bool {
    headers.contains_key(header::UPGRADE) && only_coding(headers, header::UPGRADE, "websocket")
}

fn strip_hop_headers(headers: &mut HeaderMap, websocket: bool) {
    const ALWAYS: [&str; 7] = [
        "connection",
        "keep-alive",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "transfer-encoding",
        "upgrade",
    ];
    let trailers = headers.get(header::TE).is_some_and(|value| value == "trailers");
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    let lists = headers.get_all(header::CONNECTION).iter().filter_map(|list| list.to_str().ok());
    let named: Vec<String> =
        lists.flat_map(|list| list.split(',')).map(|name| name.trim().to_owned()).collect();
    for name in named.iter().map(String::as_str).chain(ALWAYS) {
        headers.remove(name);
    }
    if trailers {
        headers.insert(header::TE, HeaderValue::from_static("trailers")); // gRPC requires it.
    }
    if websocket {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    }
}
