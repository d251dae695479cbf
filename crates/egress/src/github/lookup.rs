//! Asks GitHub what an id stands for. Ids are opaque, so nothing else can tell.

use super::graphql::Claim;
use super::project::{API, GitHubRefusal, Project, Repository};
use crate::body::{self, Body};
use crate::credentials::Credentials;
use crate::route::Route;
use crate::sync::lock;
use crate::upstream::Upstream;
use hyper::Request;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE};
use jail_spec::network::Endpoint;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::sync::{Mutex, OnceLock};

const MAX_REMEMBERED: usize = 4096;
const REPOSITORY: &str = "query RepositoryInfo($owner: String!, $name: String!) \
    { repository(owner: $owner, name: $name) { id } }";
const NODE_KINDS: [&str; 6] = [
    "Issue",
    "PullRequest",
    "IssueComment",
    "PullRequestReview",
    "PullRequestReviewComment",
    "PullRequestReviewThread",
];

/// What it takes to ask GitHub.
#[derive(Clone, Copy)]
pub struct Api<'a> {
    pub upstream: &'a Upstream,
    pub credentials: &'a Credentials,
}

pub fn api_route() -> Option<Route> {
    Some(Route { target: Endpoint::parse(API, 443).ok()?, secure: true })
}

#[derive(Default)]
pub struct Lookup {
    id: OnceLock<String>,
    number: OnceLock<u64>,
    confirmed: Mutex<HashSet<Claim>>,
}

impl Lookup {
    /// A claim that can't be confirmed, for whatever reason, is false.
    pub async fn verify(
        &self,
        api: Api<'_>,
        project: &Project,
        claim: Claim,
    ) -> Result<(), GitHubRefusal> {
        if lock(&self.confirmed).contains(&claim) {
            return Ok(());
        }
        let own = project.repository.as_ref();
        let holds = match (&claim, own) {
            (Claim::Public(other), _) => describe(api, other, false).await.is_some(),
            (Claim::IsProject(id), Some(own)) => self.id(api, own).await == Some(id),
            (Claim::InProject(id), Some(own)) => self.holds(api, own, id).await == Some(true),
            (_, None) => false,
        };
        if !holds {
            return Err(match claim {
                Claim::Public(other) => GitHubRefusal::NotPublic(other),
                _ => project.refuse("an id that can't be tied to the repository"),
            });
        }
        let mut confirmed = lock(&self.confirmed);
        if confirmed.len() >= MAX_REMEMBERED {
            confirmed.clear();
        }
        confirmed.insert(claim);
        Ok(())
    }

    pub async fn has_number(&self, api: Api<'_>, own: &Repository, number: &str) -> bool {
        if self.number.get().is_none()
            && let Some(found) =
                describe(api, own, true).await.and_then(|answer| answer["id"].as_u64())
        {
            self.number.get_or_init(|| found);
        }
        self.number.get().is_some_and(|own| own.to_string() == number)
    }

    async fn id(&self, api: Api<'_>, own: &Repository) -> Option<&String> {
        if self.id.get().is_none() {
            let data =
                query(api, REPOSITORY, json!({ "owner": own.owner, "name": own.name })).await?;
            let id = data["repository"]["id"].as_str()?;
            self.id.get_or_init(|| id.to_owned());
        }
        self.id.get()
    }

    async fn holds(&self, api: Api<'_>, own: &Repository, id: &str) -> Option<bool> {
        let own = self.id(api, own).await?;
        if own == id {
            return Some(true);
        }
        let kinds =
            NODE_KINDS.map(|kind| format!("... on {kind} {{ repository {{ id }} }}")).join(" ");
        let text = format!("query NodeRepository($id: ID!) {{ node(id: $id) {{ {kinds} }} }}");
        let data = query(api, &text, json!({ "id": id })).await?;
        Some(data["node"]["repository"]["id"] == **own)
    }
}

async fn query(api: Api<'_>, query: &str, variables: Value) -> Option<Value> {
    let body = json!({ "query": query, "variables": variables }).to_string();
    let request = Request::post("/graphql").header(CONTENT_TYPE, "application/json");
    let mut answer = ask(api, request.body(body::whole(body)).ok()?, true).await?;
    answer.get_mut("data").map(Value::take)
}

/// Without the token, only a public repository has a description.
async fn describe(api: Api<'_>, repository: &Repository, with_token: bool) -> Option<Value> {
    let request = Request::get(format!("/repos/{repository}")).body(body::whole("")).ok()?;
    ask(api, request, with_token).await.filter(|found| with_token || found["private"] != true)
}

async fn ask(api: Api<'_>, mut request: Request<Body>, with_token: bool) -> Option<Value> {
    let route = api_route()?;
    if with_token {
        request.headers_mut().insert(AUTHORIZATION, api.credentials.bearer_for(&route)?);
    }
    let response =
        api.upstream.fetch(&route, request).await.filter(|answer| answer.status().is_success())?;
    serde_json::from_slice(response.body()).ok()
}
