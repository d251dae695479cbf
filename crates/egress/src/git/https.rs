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
            service_of(url, path.as_str())
        }
        _ => None,
    };
    let Some(service) = own else {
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
            let repository = path.as_str().trim_end_matches(service);
            let default = if updates.is_empty() {
                None
            } else {
                default_branch(egress, route, repository).await?
            };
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

/// The server is asked, because a run can change what the project remembers of it. `repository` is
/// its path, which ends in a slash.
async fn default_branch(
    egress: &Egress,
    route: &Route,
    repository: &str,
) -> Result<Option<String>, RemoteRefusal> {
    let ask = async |request: Option<Request<Body>>| {
        let mut request = request?;
        egress.credentials.attach(route, &mut request, Vec::new(), Token::AddedForGit);
        let answer = egress.upstream.fetch(route, request).await?;
        default_in(Some(answer).filter(|it| it.status().is_success())?.body())
    };
    let for_head = Request::post(format!("{repository}git-upload-pack"))
        .header(CONTENT_TYPE, "application/x-git-upload-pack-request")
        .header("git-protocol", "version=2");
    if let Some(default) = ask(for_head.body(body::whole(ASK_FOR_HEAD)).ok()).await {
        return Ok(default);
    }
    // An older server, or a SHA-256 repository, only answers with all of its refs.
    let for_all = Request::get(format!("{repository}info/refs?service=git-upload-pack"));
    ask(for_all.body(Body::default()).ok()).await.ok_or(RemoteRefusal::UnknownDefault)
}

/// `None` unless `answer` is a list of refs. Such a list may name no default.
fn default_in(answer: &[u8]) -> Option<Option<String>> {
    let (mut first, rest) = push::packet(answer).ok()??;
    if first.starts_with(b"# service=") {
        let (_flush, rest) = push::packet(rest).ok()??;
        first = push::packet(rest).ok()??.0;
    }
    let starts_with_id = first.get(..40).is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit));
    (first.is_empty() || starts_with_id).then(|| push::head_in(first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_list_of_refs_says_what_the_default_is() {
        let packet = |text: &str| format!("{:04x}{text}", text.len() + 4);
        let id = "a".repeat(40);
        let new = packet(&format!("{id} HEAD symref-target:refs/heads/dev\n"));
        let old = packet("# service=git-upload-pack\n")
            + "0000"
            + &packet(&format!("{id} HEAD\0symref=HEAD:refs/heads/dev\n"));
        for answer in [new, old] {
            assert_eq!(default_in(answer.as_bytes()), Some(Some("dev".into())));
        }
        assert_eq!(default_in(b"0000"), Some(None));
        for answer in [packet("ERR no"), packet("NAK\n"), String::new()] {
            assert_eq!(default_in(answer.as_bytes()), None);
        }
    }
}
