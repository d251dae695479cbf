//! The HTTP server that faces a client inside.

use super::forward;
use super::session::{REQUEST_TIME, Scope, Session};
use super::streams::{LengthWatch, Replay};
use crate::body::{Body, MAX_HEAD, MAX_HEADERS, holding, whole};
use crate::opening::OPENING_TIME;
use crate::refusal::Refusal;
use crate::sync::within;
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::header::{ACCEPT, CONNECTION, CONTENT_TYPE, EXPECT, HeaderMap, HeaderValue};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

const MAX_STREAMS: u32 = 128;
/// How long a refused upload is read and thrown away, so that its sender gets to see the answer.
const DRAIN_TIME: Duration = Duration::from_secs(2);

/// An error cuts the request off with no answer, as the server did.
async fn answer(
    session: Arc<Session>,
    request: Request<Incoming>,
) -> hyper::Result<Response<Body>> {
    session.asked.store(true, Ordering::Relaxed);
    let unsent = session.begin_request(!request.body().is_end_stream());
    let mut request = request.map(|body| holding(body, unsent));
    let json = wants_json(request.headers());
    let waits = request.headers_mut().remove(EXPECT).is_some();
    let refusal = match &session.scope {
        Scope::Refused(refusal) => refusal.clone(),
        _ => match forward::forward(&session, &mut request).await? {
            Ok(response) => return Ok(response),
            Err(refusal) => {
                session.egress.reporter.refused(&refusal);
                refusal
            }
        },
    };
    if !waits {
        let drain = async { while let Some(Ok(_)) = request.body_mut().frame().await {} };
        // The refusal is sent whether or not the upload has ended.
        let _ = timeout(DRAIN_TIME, drain).await;
    }
    let mut response = explain(&refusal, json);
    if matches!(session.scope, Scope::Refused(_)) {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    Ok(response)
}

fn wants_json(headers: &HeaderMap) -> bool {
    let mut kinds = [ACCEPT, CONTENT_TYPE].into_iter().filter_map(|name| headers.get(name));
    kinds.any(|kind| kind.to_str().is_ok_and(|kind| kind.contains("json")))
}

/// Clients of JSON services show only an error's `message` or `error`.
fn explain(refusal: &Refusal, json: bool) -> Response<Body> {
    let (kind, body) = if json {
        let text = refusal.one_line();
        ("application/json", serde_json::json!({ "message": text, "error": text }).to_string())
    } else {
        ("text/plain; charset=utf-8", refusal.to_string())
    };
    let mut response = Response::new(whole(body));
    *response.status_mut() = refusal.status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    if refusal.is_unlisted_host() {
        // Claude Code shows no body for a 403, and would tell its model to log in. It knows this header.
        let reason = HeaderValue::from_static("blocked-by-allowlist");
        response.headers_mut().insert("x-proxy-error", reason);
    }
    response
}

pub async fn serve(client: Replay<TcpStream>, tls_name: Option<&str>, session: Session) {
    let session = Arc::new(session);
    let Some(name) = tls_name else { return serve_http1(client, false, session).await };
    // A fixed refusal must not outlive its cause, and only HTTP/1 can close after one answer.
    let http2 = !matches!(session.scope, Scope::Refused(_));
    let handshake = async {
        TlsAcceptor::from(session.egress.upstream.trust.server(name, http2)?).accept(client).await
    };
    match within(OPENING_TIME, handshake).await {
        Ok(tls) if tls.get_ref().1.alpn_protocol() == Some(b"h2") => {
            serve_http2(tls, session).await
        }
        Ok(tls) => serve_http1(tls, true, session).await,
        Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
            session.log_bad_client(format!("the client's TLS handshake with jail failed: {error}"));
        }
        Err(_) => {} // The client has gone, or never spoke.
    }
}

async fn serve_http1<S>(stream: S, secure: bool, session: Arc<Session>)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let stream = TokioIo::new(LengthWatch::new(stream, session.lengths_conflict.clone()));
    let served = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(REQUEST_TIME)
        .max_header_size(MAX_HEAD)
        .max_headers(MAX_HEADERS)
        .half_close(!secure)
        .preserve_header_case(true)
        .auto_date_header(false)
        .serve_connection(stream, service_fn(|request| answer(session.clone(), request)))
        .with_upgrades()
        .await;
    // Any other error is a connection that one of its ends has cut.
    if let Err(error) = served
        && error.is_parse()
    {
        session.log_bad_client(format!("bad HTTP: {error}"));
    }
    // A WebSocket lives on in a task of its own, and still counts as this connection.
    session.pool.upgrades_ended().await;
}

async fn serve_http2<S>(stream: S, session: Arc<Session>)
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let shared = session.clone();
    let service = service_fn(move |request| answer(shared.clone(), request));
    let serving = http2::Builder::new(TokioExecutor::new())
        .max_concurrent_streams(MAX_STREAMS)
        .max_header_list_size(MAX_HEAD as u32)
        .auto_date_header(false)
        .serve_connection(TokioIo::new(stream), service);
    tokio::pin!(serving);
    if timeout(REQUEST_TIME, &mut serving).await.is_err() && session.asked.load(Ordering::Relaxed) {
        // An error only means that the connection has ended.
        let _ = serving.await;
    }
}
