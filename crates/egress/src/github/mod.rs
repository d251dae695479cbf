//! The `github` and `github-push` profiles: the token works on the project's repository alone.

mod graphql;
mod lookup;
mod paths;

use crate::credentials::Credentials;
use crate::http::{self, Body, Route};
use crate::state::Egress;
use crate::{Ready, Settings};
use hyper::Request;
use hyper::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue};
use jail_spec::GitHubAccess;
use jail_spec::network::{Endpoint, RequestPath};
use lookup::Lookup;
use paths::Verdict;
use serde_json::Value;
use std::fmt;
use std::time::Duration;

const WEB: &str = "github.com";
const API: &str = "api.github.com";
const CONTENT: [&str; 2] = ["codeload.github.com", "raw.githubusercontent.com"];
const MAX_BODY: usize = 1 << 20;
const BODY_TIME: Duration = Duration::from_secs(30);

/// What becomes of the user's token in a request that is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    /// A placeholder is swapped.
    AsSent,
    /// Git has no placeholder to send, so the token is added.
    AddedForGit,
    /// The request goes out anonymously, and so sees only what is public.
    Withheld,
}

/// GitHub ignores case in both names, so they are kept in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Repository {
    owner: String,
    name: String,
}

impl Repository {
    fn new(owner: &str, name: &str) -> Option<Self> {
        let plain = |text: &str| {
            text.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
                && !matches!(text, "" | "." | "..")
        };
        (plain(owner) && plain(name)).then(|| Repository {
            owner: owner.to_ascii_lowercase(),
            name: name.to_ascii_lowercase(),
        })
    }

    fn from_remote(url: &str) -> Option<Self> {
        let (authority, path) = match url.split_once("://") {
            Some((_, rest)) => rest.split_once('/')?,
            None => url.split_once(':')?,
        };
        let host = authority.rsplit('@').next()?.split(':').next()?.to_ascii_lowercase();
        let (owner, name) = path.trim_matches('/').split_once('/')?;
        Repository::new(owner, name.strip_suffix(".git").unwrap_or(name))
            .filter(|_| matches!(&*host, WEB | "www.github.com" | "ssh.github.com"))
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.owner, self.name)
    }
}

pub struct GitHub {
    project: Project,
    lookup: Lookup,
}

struct Project {
    repository: Option<Repository>,
    may_push: bool,
}

impl Project {
    fn is(&self, owner: &str, name: &str) -> bool {
        self.repository.is_some() && self.repository == Repository::new(owner, name)
    }

    /// The reason for refusing a write.
    fn refuse(&self, what: &str) -> String {
        match &self.repository {
            _ if !self.may_push => format!("{what}: the github profile only reads"),
            None => format!("{what}: the project had no GitHub remote at launch"),
            Some(own) => {
                format!("{what}: github-push allows only pushes, pull requests and issues in {own}")
            }
        }
    }
}

pub fn serves(route: &Route) -> bool {
    let host = route.target.host.as_str();
    route.secure
        && route.target.port == 443
        && (host == WEB || host == API || CONTENT.contains(&host))
}

fn api() -> Option<Route> {
    Some(Route { target: Endpoint::parse(API, 443).ok()?, secure: true })
}

impl GitHub {
    pub fn new(settings: &Settings, credentials: &Credentials, ready: &mut Ready) -> Option<Self> {
        let may_push = settings.github? == GitHubAccess::Push;
        let is_added = settings.push_remote == jail_spec::PushRemote::AddedByARun;
        if is_added {
            ready.notices.push(jail_spec::Notice::new("the project's remote was added while a jail ran, so it gets no GitHub token").with_remedy("if `git remote -v` shows the right one, run outside: git config --add jail.remote URL"));
        }
        let repository = match &settings.push_remote {
            jail_spec::PushRemote::Url(url) => Repository::from_remote(url),
            _ => None,
        };
        let has_token = api().is_some_and(|api| credentials.has_secret_for(&api.target));
        let lack = match repository {
            None => Some("the project has no remote on github.com\nadd one, outside the jail"),
            Some(_) if !has_token => {
                Some("there is no token\nrun `gh auth login`, or set GH_TOKEN")
            }
            Some(_) => None,
        };
        let notice = lack.map(|lack| format!("profile github-push can't push: {lack}"));
        ready.notices.extend(notice.filter(|_| may_push && !is_added).map(jail_spec::Notice::new));
        Some(GitHub { project: Project { repository, may_push }, lookup: Lookup::default() })
    }

    /// Decides a request to a host that this profile [`serves`]. An error is the reason to refuse.
    /// Where a rule of the user's lets the request through, its body is left unread.
    pub async fn judge(
        &self,
        egress: &Egress,
        route: &Route,
        path: &RequestPath,
        request: &mut Request<Body>,
        is_lifted: bool,
    ) -> Result<Token, String> {
        let mut segments = path.segments();
        // Later pages of a list, and a renamed repository, are addressed by number.
        if let (Some(own), API, ["repositories", number, ..]) =
            (&self.project.repository, route.target.host.as_str(), &segments[..])
            && self.lookup.has_number(egress, own, number).await
        {
            segments.splice(..2, ["repos", &own.owner, &own.name]);
        }
        let (host, method) = (route.target.host.as_str(), request.method().as_str());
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
                    self.lookup.verify(egress, &self.project, claim).await?;
                }
                Ok(Token::AsSent)
            }
        }
    }
}

/// Reads the body and replaces it with what was read, so that GitHub can't read it differently.
async fn read_json(request: &mut Request<Body>) -> Result<Value, String> {
    if request.headers().contains_key(CONTENT_ENCODING) || request.uri().query().is_some() {
        return Err(
            "a request that is checked by its body can't be compressed or have a query".into()
        );
    }
    let reading = http::read_whole(request.body_mut(), MAX_BODY);
    let Ok(Some(body)) = tokio::time::timeout(BODY_TIME, reading).await else {
        return Err("the body is over 1 MiB, or took over 30 s".into());
    };
    let value: Value = serde_json::from_slice(&body).map_err(|_| "the body isn't JSON")?;
    let text = value.to_string();
    let headers = request.headers_mut();
    headers.insert(CONTENT_LENGTH, text.len().into());
    let large_files = headers
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"application/vnd.git-lfs+json"));
    let kind = if large_files { "application/vnd.git-lfs+json" } else { "application/json" };
    headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    *request.body_mut() = http::whole(text);
    Ok(value)
}

#[cfg(test)]
impl Project {
    fn for_tests(may_push: bool) -> Self {
        Project { repository: Repository::new("me", "app"), may_push }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_spelling_of_a_remote() {
        for url in [
            "git@github.com:Me/App.git",
            "github.com:me/app",
            "ssh://git@ssh.github.com:443/me/app.git",
            "https://user:token@GitHub.com/me/app/",
        ] {
            assert_eq!(Repository::from_remote(url), Repository::new("me", "app"), "{url}");
        }
        for url in [
            "https://github.com.evil.test/me/app",
            "https://github.com@evil.test/me/app",
            "https://github.com/me/app/../other",
            "/srv/github.com:me/app",
        ] {
            assert_eq!(Repository::from_remote(url), None, "{url}");
        }
    }
}
