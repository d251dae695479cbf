//! The checks on one request.

use super::session::{REQUEST_TIME, Scope};
use crate::body::{Body, empty};
use crate::credentials::{Token, query_names};
use crate::git;
use crate::refusal::Refusal;
use crate::request_rules::{self, RequestPath};
use crate::route::Route;
use crate::state::Egress;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use hyper::header::{CONTENT_LENGTH, HOST, UPGRADE};
use hyper::{Method, Request};
use jail_spec::network::{Endpoint, HostPattern, RequestRule};
use jail_spec::{Rule, Tier};
use std::net::SocketAddr;

const LOOPBACK: &str = "loopback is reached directly, not through the proxy";

/// The request as the log names it. A query may hold a secret, so it is left out.
pub fn label(request: &Request<Body>, target: &Endpoint) -> String {
    format!("{} {target}{}", request.method(), request.uri().path())
}

/// Where the request goes. Every name in it has to agree.
pub fn route(scope: &Scope, request: &Request<Body>) -> Result<Route, Refusal> {
    let route = match scope {
        Scope::Host(route) => route.clone(),
        Scope::Proxy => route_in_url(request)?,
        Scope::Refused(refusal) => return Err(refusal.clone()),
    };
    let label = || label(request, &route.target);
    if request.method() == Method::CONNECT {
        return Err(Refusal::new(label(), "CONNECT would open a tunnel that can't be checked"));
    }
    if request.method() == Method::TRACE {
        return Err(Refusal::new(label(), "TRACE would send the request back, logins and all"));
    }
    let headers = request.headers().get_all(HOST);
    if headers.iter().count() > 1 {
        return Err(Refusal::malformed(label(), "the request has more than one Host header"));
    }
    let in_url = request.uri().authority().map(|authority| authority.as_str().as_bytes());
    let mut names = headers.iter().map(|value| value.as_bytes()).chain(in_url).peekable();
    if names.peek().is_none() {
        return Err(Refusal::malformed(label(), "the request has no Host header"));
    }
    for name in names.map(String::from_utf8_lossy) {
        if Endpoint::parse(&name, route.target.port).as_ref() != Ok(&route.target) {
            // What comes before an `@` is a login.
            let name = name.rsplit('@').next().unwrap_or_default();
            let reason = format!("the Host header is {name}, not the host that was dialled");
            return Err(Refusal::new(label(), reason));
        }
    }
    Ok(route)
}

fn route_in_url(request: &Request<Body>) -> Result<Route, Refusal> {
    let uri = request.uri();
    let (secure, port, wrong_port) = match uri.scheme_str() {
        Some("http") => (false, 80, 443),
        Some("https") => (true, 443, 80),
        _ => {
            return Err(Refusal::malformed(
                "a request to the proxy",
                "it has no http or https URL",
            ));
        }
    };
    let authority =
        format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(port));
    match authority.parse::<SocketAddr>() {
        Ok(address) if address.ip().is_loopback() => return Err(Refusal::new(address, LOOPBACK)),
        Ok(address) => return Err(Refusal::address(address, None)),
        Err(_) => {}
    }
    match Endpoint::parse(&authority, port) {
        Ok(target) if target.host.is_localhost() => Err(Refusal::new(target, LOOPBACK)),
        Ok(target) if target.port == wrong_port => {
            Err(Refusal::new(target, "port 443 carries only TLS, and port 80 only HTTP"))
        }
        Ok(target) => Ok(Route { target, secure }),
        Err(why) => Err(Refusal::malformed(authority, why)),
    }
}

/// Holds the request to its host's rules, and rewrites its path to the form that matched.
pub async fn rules(
    egress: &Egress,
    route: &Route,
    request: &mut Request<Body>,
) -> Result<Token, Refusal> {
    let (network, target) = (egress.policy.network(), &route.target);
    if network.rules_for(target).next().is_none() {
        return Ok(Token::AsSent);
    }
    let label = label(request, target);
    let path = RequestPath::parse(request.uri().path()).map_err(|why| Refusal::new(&label, why))?;
    if overrides_request(request) {
        return Err(Refusal::new(label, "it asks the server to use another method, path or host"));
    }
    if matches!(*request.method(), Method::GET | Method::HEAD) && has_body(request).await {
        return Err(Refusal::new(label, format!("a {} can't have a body", request.method())));
    }
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    let normalised = format!("{}{query}", path.as_str()).try_into();
    *request.uri_mut() = normalised.map_err(|why| Refusal::malformed(&label, why))?;

    let method = request.method().clone();
    let upgrading = request.headers().contains_key(UPGRADE);
    let passes = |rule: &Rule<RequestRule>| {
        // A WebSocket starts as a GET and then carries data out.
        let download_only = rule.origin.tier.is_builtin() && rule.value.is_download_only();
        request_rules::matches(&rule.value, method.as_str(), &path) && !(upgrading && download_only)
    };
    let refuse = |reason: String| {
        Refusal::new(&label, reason).advise(format!(
            "`jail allow {}` won't lift this: the user would have to add a [[network.rule]] for it",
            target.as_grant()
        ))
    };
    let no_rule = |origin| refuse(format!("no request rule allows it (see {origin})"));
    // First the rules that only restrict, so that a request which they stop causes no look-up.
    network.decide_request(target, passes, true).map_err(no_rule)?;
    let for_git = git::https::judge(egress, route, &path, request).await;
    if let Some(token) = for_git.map_err(|why| Refusal::new(&label, why))? {
        return Ok(token);
    }
    // A rule for many hosts is meant to restrict, so only one for this very host lifts the profile's.
    let is_lifted = network.rules_for(target).any(|rule| {
        let is_meant = match rule.origin.tier {
            Tier::User | Tier::Project | Tier::Extra => {
                matches!(rule.value.host.pattern, HostPattern::Exact(_))
            }
            // An agent's own endpoints there, for which it has a token of its own.
            // The GitHub profiles' own rules name no paths, so they lift nothing.
            Tier::Profile => rule.value.paths.is_some(),
            _ => false,
        };
        is_meant && passes(rule)
    });
    if let Some(profile) = egress.github.as_ref().filter(|it| it.serves(route) && !upgrading) {
        let api = profile.api_at(&egress.upstream, &egress.credentials);
        match profile.judge(api, route, &path, request, is_lifted).await {
            Ok(Token::Withheld) | Err(_) if is_lifted => {}
            verdict => return verdict.map_err(|why| refuse(why.to_string())),
        }
    }
    network.decide_request(target, passes, false).map(|()| Token::AsSent).map_err(no_rule)
}

fn overrides_request(request: &Request<Body>) -> bool {
    const HEADERS: [&str; 8] = [
        "x-http-method-override",
        "x-http-method",
        "x-method-override",
        "x-original-method",
        "x-original-url",
        "x-rewrite-url",
        "x-forwarded-host",
        "x-http-host-override",
    ];
    request.headers().keys().any(|name| HEADERS.contains(&&*name.as_str().replace('_', "-")))
        || query_names(request.uri()).any(|(name, _)| matches!(&*name, "-method" | "$httpmethod"))
}

/// HTTP/2 may end an empty body only after the head, so this waits to see.
async fn has_body(request: &mut Request<Body>) -> bool {
    let body = request.body_mut();
    if body.size_hint().lower() > 0 {
        return true;
    }
    let ends_empty = async {
        while let Some(frame) = body.frame().await {
            if !frame.is_ok_and(|frame| frame.data_ref().is_some_and(|data| data.is_empty())) {
                return false;
            }
        }
        true
    };
    if tokio::time::timeout(REQUEST_TIME, ends_empty).await != Ok(true) {
        return true;
    }
    *body = empty();
    request.headers_mut().remove(CONTENT_LENGTH);
    false
}
