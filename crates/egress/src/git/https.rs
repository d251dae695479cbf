//! Decides git's requests to the project's remote over HTTPS.

use super::push::{self, PushRefusal, Update};
use crate::body::{self, Body};
use crate::credentials::Token;
use crate::request_rules::RequestPath;
use crate::route::Route;
use crate::state::Egress;
use http_body_util::BodyExt;
use hyper::header::{CONTENT_ENCODING, CONTENT_TYPE};
use hyper::{Method, Request};
use jail_spec::forge::Remote;
use jail_spec::network::RegistryUrl;
use jail_spec::{Event, Kind};

/// Asks for `HEAD` and the branch that it names, in version 2 of the protocol.
const ASK_FOR_HEAD: &str = "0014command=ls-refs\n0001000csymrefs\n0014ref-prefix HEAD\n0000";

#[derive(Debug, thiserror::Error)]
pub enum RemoteRefusal {
    #[error(transparent)]
    Push(#[from] PushRefusal),
    #[error("the server didn't say which its default branch is")]
    UnknownDefault,
}

/// `Some` if this is one of git's own requests to the remote, and may go on.
pub async fn judge(
    egress: &Egress,
    route: &Route,
    path: &RequestPath,
    request: &mut Request<Body>,
) -> Result<Option<Token>, RemoteRefusal> {
    let (forge, segments) = (&egress.forge, path.segments());
    let is_push = request.method() == Method::POST && segments.last() == Some(&"git-receive-pack");
    let own = match &forge.remote {
        Some(Remote::Https(url)) if route.secure && url.endpoint == route.target => {
            service_of(url, path.as_str()).map(|service| (url, service))
        }
        _ => None,
    };
    let Some((url, service)) = own else {
        let is_githubs = egress.github.as_ref().is_some_and(|it| it.serves(route));
        if is_push && is_githubs && !forge.branches.is_empty() {
            read_updates(request)
                .await?
                .iter()
                .try_for_each(|it| push::check_listed(&forge.branches, it))?;
        }
        return Ok(None);
    };
    match (request.method().as_str(), service, request.uri().query()) {
        ("GET", "info/refs", Some("service=git-upload-pack" | "service=git-receive-pack"))
        | ("POST", "git-upload-pack", None) => {}
        ("POST", "git-receive-pack", None) => {
            let updates = read_updates(request).await?;
            let default =
                if updates.is_empty() { None } else { default_branch(egress, route, url).await? };
            updates
                .iter()
                .try_for_each(|it| push::check(&forge.branches, default.as_deref(), it))?;
            for update in updates {
                egress.reporter.report(Event::allow(
                    Kind::Credential,
                    format!("push {}", update.name),
                    "profile git-push",
                ));
            }
        }
        _ => return Ok(None),
    }
    Ok(Some(Token::AddedForGit))
}

/// What follows the repository in `path`. Forges take its name with or without `.git`.
fn service_of<'a>(remote: &RegistryUrl, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(remote.path.trim_end_matches(".git"))?;
    rest.strip_prefix(".git").unwrap_or(rest).strip_prefix('/')
}

/// Reads the start of the body, and puts it back.
async fn read_updates(request: &mut Request<Body>) -> Result<Vec<Update>, PushRefusal> {
    if request.headers().contains_key(CONTENT_ENCODING) {
        return Err(PushRefusal::Malformed);
    }
    let mut start = Vec::new();
    loop {
        let frame =
            request.body_mut().frame().await.and_then(Result::ok).ok_or(PushRefusal::Malformed)?;
        start.extend_from_slice(&frame.into_data().unwrap_or_default());
        if let Some(updates) = push::updates(&start)? {
            *request.body_mut() = body::after(start, std::mem::take(request.body_mut()));
            return Ok(updates);
        }
    }
}

/// The server is asked, because a run can change what the project remembers of it.
async fn default_branch(
    egress: &Egress,
    route: &Route,
    url: &RegistryUrl,
) -> Result<Option<String>, RemoteRefusal> {
    let ask = async {
        let request = Request::post(url.below("git-upload-pack").path)
            .header(CONTENT_TYPE, "application/x-git-upload-pack-request")
            .header("git-protocol", "version=2");
        let mut request = request.body(body::whole(ASK_FOR_HEAD)).ok()?;
        egress.credentials.attach(route, &mut request, Vec::new(), Token::AddedForGit);
        let answer =
            egress.upstream.fetch(route, request).await.filter(|it| it.status().is_success())?;
        Some(push::head_in(push::packet(answer.body()).ok()??.0))
    };
    ask.await.ok_or(RemoteRefusal::UnknownDefault)
}
