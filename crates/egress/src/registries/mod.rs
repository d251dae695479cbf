//! Learns, when it is first needed, the separate host from which a registry serves its files.

mod pages;

use crate::credentials::Credentials;
use crate::policy::LivePolicy;
use crate::reporter::Reporter;
use crate::route::Route;
use crate::upstream::Upstream;
use crate::{body, url};
use hyper::header::{ACCEPT, HeaderMap, LOCATION, USER_AGENT};
use hyper::{Method, Request};
use jail_spec::Rule;
use jail_spec::network::{Endpoint, HostRefusal, HostRule, RegistrySpec, RegistryUrl};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use tokio::sync::Mutex;

const RETRY_AFTER: Duration = Duration::from_secs(5);
const MAX_REDIRECTS: usize = 3;

pub struct Downloads {
    registries: Vec<Watched>,
    ceilings: Vec<Rule<Vec<HostRule>>>,
    reporter: Arc<Reporter>,
}

struct Watched {
    spec: RegistrySpec,
    visited: AtomicBool,
    progress: Mutex<Progress>,
}

enum Progress {
    Untried,
    Failed(Instant),
    Learnt,
}

impl Downloads {
    pub fn new(
        specs: Vec<RegistrySpec>,
        ceilings: Vec<Rule<Vec<HostRule>>>,
        reporter: Arc<Reporter>,
    ) -> Self {
        let new = |spec| Watched {
            spec,
            visited: AtomicBool::new(false),
            progress: Mutex::new(Progress::Untried),
        };
        Downloads { registries: specs.into_iter().map(new).collect(), ceilings, reporter }
    }

    /// Before an unlisted host is refused, asks the registries in use whether it is theirs.
    ///
    /// The question is always the same, and says nothing of the host that prompted it.
    pub async fn prepare(
        &self,
        upstream: &Upstream,
        credentials: &Credentials,
        route: &Route,
        method: &Method,
        headers: HeaderMap,
    ) {
        let agent =
            headers.get(USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or_default();
        for registry in &self.registries {
            if registry.spec.url.endpoint == route.target {
                registry.visited.store(true, Ordering::Relaxed);
            }
            // With a lock file and a warm cache, a tool goes straight to the download host.
            let in_use = registry.visited.load(Ordering::Relaxed)
                || pages::is_client(registry.spec.registry, agent);
            if !in_use
                || !matches!(*method, Method::GET | Method::HEAD)
                || upstream.policy.network().decide(&route.target) != Err(HostRefusal::NotListed)
            {
                continue;
            }
            let mut progress = registry.progress.lock().await;
            match *progress {
                Progress::Learnt => {}
                Progress::Failed(when) if when.elapsed() < RETRY_AFTER => {}
                _ => *progress = self.learn(upstream, credentials, &registry.spec).await,
            }
        }
    }

    async fn learn(
        &self,
        upstream: &Upstream,
        credentials: &Credentials,
        spec: &RegistrySpec,
    ) -> Progress {
        for page in pages::own_pages(spec.registry) {
            if let Some((url, body)) =
                self.read_page(upstream, credentials, spec, spec.url.below(page)).await
            {
                for host in pages::download_hosts(spec.registry, &url, &body) {
                    self.grant(&upstream.policy, spec, host);
                }
                return Progress::Learnt;
            }
        }
        Progress::Failed(Instant::now())
    }

    async fn read_page(
        &self,
        upstream: &Upstream,
        credentials: &Credentials,
        spec: &RegistrySpec,
        mut url: RegistryUrl,
    ) -> Option<(RegistryUrl, String)> {
        for _ in 0..=MAX_REDIRECTS {
            let route = Route { target: url.endpoint.clone(), secure: url.secure };
            let request = Request::get(&url.path).header(ACCEPT, pages::page_format(spec.registry));
            let mut request = request.body(body::whole("")).ok()?;
            let login = credentials.add_login(&route, &mut request);
            let response = upstream.fetch(&route, request).await?;
            if let Some(event) = login {
                self.reporter.report(event);
            }
            if response.status().is_success() {
                return Some((url, String::from_utf8_lossy(response.body()).into_owned()));
            }
            let location = response.headers().get(LOCATION)?.to_str().ok()?;
            url = url::join(&url, location).filter(|_| response.status().is_redirection())?;
            // A mirror may send a package that it lacks to the registry behind it.
            self.grant(&upstream.policy, spec, url.endpoint.clone());
        }
        None
    }

    fn grant(&self, policy: &LivePolicy, spec: &RegistrySpec, host: Endpoint) {
        let rule = HostRule::from(host.clone());
        let within_ceilings = self
            .ceilings
            .iter()
            .all(|ceiling| ceiling.value.iter().any(|bound| bound.covers(&rule)));
        if within_ceilings && policy.network().decide(&host) == Err(HostRefusal::NotListed) {
            policy.change(|network| spec.grant(host, network));
        }
    }
}
