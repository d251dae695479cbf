//! Asks GitHub what an id stands for. Ids are opaque, so nothing else can tell.

use super::graphql::Claim;
use super::project::{GitHubRefusal, Project, Repository};
use super::site::Site;
use crate::body;
use crate::credentials::Credentials;
use crate::sync::lock;
use crate::upstream::Upstream;
use hyper::Request;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION};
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
    pub site: &'a Site,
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
        if let Claim::Public(other) = &claim
            && describe(api, other, false).await.is_none()
        {
            self.learn_new_name(api, project).await;
            let is_own = project.is(&other.owner, &other.name);
            return if is_own { Ok(()) } else { Err(GitHubRefusal::NotPublic(other.clone())) };
        }
        let holds = match (&claim, own) {
            (Claim::Public(_), _) => true,
            (Claim::IsProject(id), Some(own)) => self.id(api, own).await == Some(id),
            (Claim::InProject(id), Some(own)) => self.holds(api, own, id).await == Some(true),
            (_, None) => false,
        };
        if !holds {
            return Err(project.refuse("an id that can't be tied to the repository"));
        }
        let mut confirmed = lock(&self.confirmed);
        if confirmed.len() >= MAX_REMEMBERED {
            confirmed.clear();
        }
        confirmed.insert(claim);
        Ok(())
    }

    /// `gh` uses the name that GitHub answers with, whatever the remote still says.
    pub async fn learn_new_name(&self, api: Api<'_>, project: &Project) {
        if let (Some(own), None) = (&project.repository, project.renamed.get())
            && let Some(found) = describe(api, own, true).await
        {
            let name = found["full_name"].as_str().and_then(|name| name.split_once('/'));
            project
                .renamed
                .get_or_init(|| name.and_then(|(owner, name)| Repository::new(owner, name)));
        }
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
    let mut answer = ask(api, api.site.api_path("/graphql"), Some(body), true).await?;
    answer.get_mut("data").map(Value::take)
}

/// Without the token, only a public repository has a description.
async fn describe(api: Api<'_>, repository: &Repository, with_token: bool) -> Option<Value> {
    let found =
        ask(api, api.site.api_path(&format!("/repos/{repository}")), None, with_token).await;
    found.filter(|found| with_token || found["private"] != true)
}

/// It follows one redirect within the API, which is how a renamed repository answers.
async fn ask(
    api: Api<'_>,
    mut path: String,
    post: Option<String>,
    with_token: bool,
) -> Option<Value> {
    let route = api.site.api_route()?;
    for _ in 0..2 {
        let request = match post {
            Some(_) => Request::post(&path).header(CONTENT_TYPE, "application/json"),
            None => Request::get(&path),
        };
        let mut request = request.body(body::whole(post.clone().unwrap_or_default())).ok()?;
        if with_token {
            request.headers_mut().insert(AUTHORIZATION, api.credentials.bearer_for(&route)?);
        }
        let response = api.upstream.fetch(&route, request).await?;
        if response.status().is_success() {
            return serde_json::from_slice(response.body()).ok();
        }
        let moved = crate::url::parse(response.headers().get(LOCATION)?.to_str().ok()?)?;
        path = Some(moved).filter(|url| url.endpoint == route.target)?.path;
    }
    None
}
