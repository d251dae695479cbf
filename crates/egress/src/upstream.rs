//! Connections to servers, and sending requests over them.

use crate::body::{self, Body, MAX_HEAD, MAX_HEADERS};
use crate::dial::{DIAL_TIME, Dialer, proxy_authorization};
use crate::policy::LivePolicy;
use crate::refusal::Refusal;
use crate::route::Route;
use crate::sync::{lock, within};
use crate::trust::Trust;
use crate::uploads::{Outbound, Uploads};
use hyper::body::{Body as _, Incoming};
use hyper::client::conn::{http1, http2};
use hyper::header::{
    CONTENT_LENGTH, COOKIE, HOST, HeaderValue, PROXY_AUTHORIZATION, TRANSFER_ENCODING, UPGRADE,
    USER_AGENT,
};
use hyper::{Request, Response, StatusCode, Uri, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use jail_spec::network::{Endpoint, Proxy};
use rustls::pki_types::ServerName;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_rustls::{TlsConnector, client::TlsStream};

const MAX_KEPT: usize = 32;
const FETCH_TIME: Duration = Duration::from_secs(20);
const MAX_FETCHED: usize = 32 << 20;

/// All that it takes to reach a server.
pub struct Upstream {
    pub policy: Arc<LivePolicy>,
    pub dialer: Dialer,
    pub trust: Trust,
    pub uploads: Uploads,
}

impl Upstream {
    /// A request of the egress process's own, to a host that the jail may reach.
    ///
    /// `None` after any failure. Callers then refuse the request that prompted this one.
    pub async fn fetch(
        &self,
        route: &Route,
        mut request: Request<Body>,
    ) -> Option<Response<Vec<u8>>> {
        self.policy.admit(&route.target).ok()?;
        request.headers_mut().insert(USER_AGENT, HeaderValue::from_static("jail"));
        let exchange = async {
            let pool = Pool::default();
            let response = match pool.send(self, route, request).await.ok()? {
                Ok(response) => response,
                Err(refusal) => {
                    tracing::debug!("{}", refusal.one_line());
                    return None;
                }
            };
            let (head, incoming) = response.into_parts();
            let bytes = body::read_whole(&mut body::boxed(incoming), MAX_FETCHED).await?;
            Some(Response::from_parts(head, bytes))
        };
        tokio::time::timeout(FETCH_TIME, exchange).await.ok()?
    }
}

enum Link {
    /// With a proxy, the connection ends there and requests name their whole URL.
    Http1(http1::SendRequest<Body>, Option<Proxy>),
    Http2(http2::SendRequest<Body>),
}

/// The upstream connections of one client connection.
#[derive(Default)]
pub struct Pool {
    spare: Mutex<Option<TcpStream>>,
    links: Mutex<Vec<(Route, Link)>>,
    /// Held while dialling, until the server turns out not to multiplex.
    only_http1: tokio::sync::Mutex<bool>,
    upgrades: Mutex<JoinSet<()>>,
}

/// The outer error means that a kept connection had gone stale, which clients know to retry.
pub type Outcome<T> = hyper::Result<Result<T, Refusal>>;

impl Pool {
    pub fn with_spare(server: TcpStream) -> Self {
        Pool { spare: Mutex::new(Some(server)), ..Pool::default() }
    }

    pub fn spawn_upgrade(&self, relay: impl Future<Output = ()> + Send + 'static) {
        lock(&self.upgrades).spawn(relay);
    }

    pub async fn upgrades_ended(&self) {
        let upgrades = std::mem::take(&mut *lock(&self.upgrades));
        upgrades.join_all().await;
    }

    pub async fn send(
        &self,
        upstream: &Upstream,
        route: &Route,
        mut request: Request<Body>,
    ) -> Outcome<Response<Incoming>> {
        let multiplexed = request.version() == Version::HTTP_2;
        let upgrading = request.headers().contains_key(UPGRADE);
        loop {
            let (mut link, kept) = match self.link(upstream, route, multiplexed, upgrading).await {
                Ok(found) => found,
                Err(refusal) => return Ok(Err(refusal)),
            };
            if let Err(error) = address(&mut request, route, &link) {
                return Ok(Err(Refusal::malformed(&route.target, error)));
            }
            let sent = match &mut link {
                Link::Http1(sender, _) => sender.try_send_request(request).await,
                Link::Http2(sender) => sender.try_send_request(request).await,
            };
            let mut error = match sent {
                Ok(response) => {
                    if matches!(link, Link::Http1(..)) && !upgrading {
                        self.keep(route, link);
                    }
                    return Ok(Ok(response));
                }
                Err(error) => error,
            };
            request = match error.take_message() {
                Some(unsent) if kept => unsent,
                _ if kept => return Err(error.into_error()),
                _ => return Ok(Err(Refusal::unreachable(&route.target, error.into_error()))),
            };
        }
    }

    fn keep(&self, route: &Route, link: Link) {
        let mut links = lock(&self.links);
        if links.len() == MAX_KEPT {
            links.remove(0);
        }
        links.push((route.clone(), link));
    }

    /// A client that doesn't multiplex is done with its last response, so any link will be free.
    fn take(&self, route: &Route, multiplexed: bool) -> Option<Link> {
        let mut links = lock(&self.links);
        links.retain(|(_, link)| match link {
            Link::Http1(sender, _) => !sender.is_closed(),
            Link::Http2(sender) => !sender.is_closed(),
        });
        let place = links.iter().position(|(to, link)| {
            to == route && !matches!(link, Link::Http1(s, _) if multiplexed && !s.is_ready())
        })?;
        match &links[place].1 {
            Link::Http2(sender) => Some(Link::Http2(sender.clone())),
            Link::Http1(..) => Some(links.remove(place).1),
        }
    }

    /// Also tells whether the link was used before.
    async fn link(
        &self,
        upstream: &Upstream,
        route: &Route,
        multiplexed: bool,
        upgrading: bool,
    ) -> Result<(Link, bool), Refusal> {
        let mut only_http1 = self.only_http1.lock().await;
        let kept = if upgrading { None } else { self.take(route, multiplexed) };
        match kept {
            Some(Link::Http1(mut sender, proxy)) => {
                let ready = sender.ready().await;
                if ready.is_ok() {
                    return Ok((Link::Http1(sender, proxy), true));
                }
            }
            Some(link) => return Ok((link, true)),
            None => {}
        }
        if *only_http1 || !multiplexed {
            drop(only_http1);
            return Ok((self.dial(upstream, route, false, upgrading).await?, false));
        }
        let link = self.dial(upstream, route, true, upgrading).await?;
        match &link {
            Link::Http2(sender) => self.keep(route, Link::Http2(sender.clone())),
            Link::Http1(..) => *only_http1 = true,
        }
        Ok((link, false))
    }

    async fn dial(
        &self,
        upstream: &Upstream,
        route: &Route,
        http2: bool,
        upgrading: bool,
    ) -> Result<Link, Refusal> {
        let target = &route.target;
        let spare = lock(&self.spare).take().filter(|_| !route.secure);
        let (stream, proxy) = match spare {
            Some(stream) => (stream, None),
            None if route.secure || upgrading => (upstream.dialer.tunnel(target).await?, None),
            // Proxies seldom allow a tunnel to port 80.
            None => upstream.dialer.first_hop(target).await?,
        };
        let _ = stream.set_nodelay(true); // This option only shortens delays.
        let stream = Outbound::new(stream, &upstream.uploads, target);
        let link = if route.secure {
            let tls = secure(upstream, target, stream, http2).await?;
            match tls.get_ref().1.alpn_protocol() {
                Some(b"h2") => start_http2(tls).await,
                _ => start_http1(tls, None).await,
            }
        } else {
            start_http1(stream, proxy.cloned()).await
        };
        link.map_err(|error| Refusal::unreachable(target, error))
    }
}

async fn secure(
    upstream: &Upstream,
    target: &Endpoint,
    stream: Outbound,
    http2: bool,
) -> Result<TlsStream<Outbound>, Refusal> {
    let handshake = async {
        let name = ServerName::try_from(target.host.to_string()).map_err(io::Error::other)?;
        TlsConnector::from(upstream.trust.client(http2)?).connect(name, stream).await
    };
    within(DIAL_TIME, handshake).await.map_err(|error| {
        match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(rustls::Error::InvalidCertificate(why)) => {
                Refusal::new(target, format!("its certificate can't be verified: {why}"))
                    .with_status(StatusCode::BAD_GATEWAY)
                    .advise(
                        "for a company's CA, ask the user to add it to `ca_files` under [network]",
                    )
            }
            _ => Refusal::unreachable(target, error),
        }
    })
}

async fn start_http1<S>(stream: S, proxy: Option<Proxy>) -> hyper::Result<Link>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let (sender, connection) = http1::Builder::new()
        .preserve_header_case(true)
        .max_headers(4 * MAX_HEADERS)
        .handshake(TokioIo::new(stream))
        .await?;
    tokio::spawn(connection.with_upgrades());
    Ok(Link::Http1(sender, proxy))
}

async fn start_http2(stream: TlsStream<Outbound>) -> hyper::Result<Link> {
    let (sender, connection) = http2::Builder::new(TokioExecutor::new())
        .max_header_list_size(4 * MAX_HEAD as u32)
        .handshake(TokioIo::new(stream))
        .await?;
    tokio::spawn(connection);
    Ok(Link::Http2(sender))
}

/// Names the server in the way that `link` needs. The name is the route's, never the client's.
fn address(
    request: &mut Request<Body>,
    route: &Route,
    link: &Link,
) -> Result<(), hyper::http::Error> {
    let authority = route.authority();
    let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
    let mut uri = Uri::builder().path_and_query(path);
    if !matches!(link, Link::Http1(_, None)) {
        uri = uri.scheme(if route.secure { "https" } else { "http" }).authority(&*authority);
    }
    *request.uri_mut() = uri.build()?;
    let streamed = !request.body().is_end_stream() && request.body().size_hint().exact().is_none();
    let headers = request.headers_mut();
    headers.remove(PROXY_AUTHORIZATION);
    let Link::Http1(_, proxy) = link else {
        headers.remove(HOST);
        *request.version_mut() = Version::HTTP_2;
        return Ok(());
    };
    headers.insert(HOST, authority.try_into()?);
    if let Some(login) = proxy.as_ref().and_then(proxy_authorization) {
        headers.insert(PROXY_AUTHORIZATION, login);
    }
    if streamed && !headers.contains_key(CONTENT_LENGTH) {
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    // HTTP/2 may split the one cookie header that HTTP/1 expects.
    let cookies: Vec<&[u8]> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1 {
        let joined = cookies.join(&b"; "[..]).try_into()?;
        headers.insert(COOKIE, joined);
    }
    *request.version_mut() = Version::HTTP_11;
    Ok(())
}
