//! The `github` and `github-push` profiles: the token works on the project's repository alone.

pub(crate) mod graphql;
mod lookup;
pub(crate) mod paths;
pub(crate) mod project;
mod site;

use crate::body::{self, Body};
use crate::credentials::{Credentials, Token};
use crate::request_rules::RequestPath;
use crate::route::Route;
use crate::upstream::Upstream;
use hyper::Request;
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use jail_spec::network::Endpoint;
use jail_spec::{EgressSpec, GitHubAccess, Notice, PushRemote};
use lookup::{Api, Lookup};
use paths::Verdict;
use project::{API, GitHubRefusal, Project, Repository};
use serde_json::Value;
use site::Site;
use std::time::Duration;

const MAX_BODY: usize = 1 << 20;
const BODY_TIME: Duration = Duration::from_secs(30);

pub struct GitHub {
    project: Project,
    lookup: Lookup,
    site: Site,
}

impl GitHub {
    pub fn new(
        spec: &EgressSpec,
        credentials: &Credentials,
        notices: &mut Vec<Notice>,
    ) -> Option<Self> {
        let may_push = spec.github? == GitHubAccess::Push;
        let site = Site::new(spec.forge.enterprise.as_deref());
        let repository = match &spec.push_remote {
            PushRemote::Url(url) => Repository::from_remote(url, &site.web),
            PushRemote::None | PushRemote::AddedByARun => None,
        };
        let has_token = spec.forge.login.is_some()
            || site.api_route().is_some_and(|api| credentials.has_secret_for(&api.target));
        let cannot_push = |why: &str| Notice::new(format!("profile github-push can't push: {why}"));
        if spec.push_remote == PushRemote::AddedByARun {
            let text =
                "the project's remote was added while a jail ran, so it gets no GitHub token";
            let remedy = "if `git remote -v` shows the right one, \
                          run outside: git config --add jail.remote URL";
            notices.push(Notice::new(text).with_remedy(remedy));
        } else if may_push && repository.is_none() {
            notices.push(
                cannot_push("the project has no remote on github.com")
                    .with_remedy("add one, outside the jail"),
            );
        } else if may_push && !has_token {
            notices.push(
                cannot_push("there is no token")
                    .with_remedy("run `gh auth login`, or set GH_TOKEN"),
            );
        }
        let may_merge = spec.forge.branches.is_empty();
        let project = Project { repository, may_push, may_merge, renamed: Default::default() };
        Some(GitHub { project, lookup: Lookup::default(), site })
    }

    pub fn serves(&self, route: &Route) -> bool {
        self.site.serves(route)
    }

    /// It redirects logs, archives and assets to storage. The pages of github.com can redirect anywhere.
    pub fn api(&self) -> Option<Endpoint> {
        self.site.api_route().map(|route| route.target)
    }

    pub fn api_at<'a>(&'a self, upstream: &'a Upstream, credentials: &'a Credentials) -> Api<'a> {
        Api { upstream, credentials, site: &self.site }
    }

    /// Decides a request to a host that this profile serves. An error is the reason to refuse.
    /// Where a rule of the user's lets the request through, its body is left unread.
    pub async fn judge(
        &self,
        api: Api<'_>,
        route: &Route,
        path: &RequestPath,
        request: &mut Request<Body>,
        is_lifted: bool,
    ) -> Result<Token, GitHubRefusal> {
        let (host, mut segments) =
            self.site.as_public(route.target.host.as_str(), &path.segments());
        if let (API, ["repos", owner, name, ..]) = (host, &segments[..])
            && !self.project.is(owner, name)
        {
            self.lookup.learn_new_name(api, &self.project).await;
        }
        // Later pages of a list, and a renamed repository, are addressed by number.
        if let (Some(own), API, ["repositories", number, ..]) =
            (&self.project.repository, host, &segments[..])
            && self.lookup.has_number(api, own, number).await
        {
            segments.splice(..2, ["repos", &own.owner, &own.name]);
        }
        let method = request.method().as_str();
        match paths::judge(&self.project, host, method, &segments, request.uri().query()) {
            Verdict::Allow(token) => Ok(token),
            Verdict::Refuse(what) => Err(self.project.refuse(what)),
            Verdict::LargeFiles(token) if is_lifted => Ok(token),
            Verdict::GraphQl if is_lifted => Ok(Token::AsSent),
            Verdict::LargeFiles(token) => match read_json(request).await?["operation"].as_str() {
                Some("download") => Ok(token),
                _ => Err(self.project.refuse("an LFS upload")),
            },
            Verdict::GraphQl => {
                let claims = graphql::judge(&self.project, &read_json(request).await?)?;
                for claim in claims {
                    self.lookup.verify(api, &self.project, claim).await?;
                }
                Ok(Token::AsSent)
            }
        }
    }
}

/// Reads the body and replaces it with what was read, so that GitHub can't read it differently.
async fn read_json(request: &mut Request<Body>) -> Result<Value, GitHubRefusal> {
    if request.headers().contains_key(CONTENT_ENCODING) || request.uri().query().is_some() {
        return Err(GitHubRefusal::BodyEncoded);
    }
    let reading = body::read_whole(request.body_mut(), MAX_BODY);
    let Ok(Some(body)) = tokio::time::timeout(BODY_TIME, reading).await else {
        return Err(GitHubRefusal::BodyTooLarge);
    };
    let value: Value = serde_json::from_slice(&body).map_err(|_| GitHubRefusal::NotJson)?;
    let text = value.to_string();
    let headers = request.headers_mut();
    headers.insert(CONTENT_LENGTH, text.len().into());
    let large_files = headers
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/vnd.git-lfs+json"));
    let kind = if large_files { "application/vnd.git-lfs+json" } else { "application/json" };
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    *request.body_mut() = body::whole(text);
    Ok(value)
}
