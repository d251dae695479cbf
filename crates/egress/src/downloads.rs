//! Learns, when it is first needed, the separate host from which a registry serves its files.

use crate::http::{self, Route};
use crate::state::Egress;
use hyper::header::{ACCEPT, HeaderMap, LOCATION, USER_AGENT};
use hyper::{Method, Request};
use jail_spec::Rule;
use jail_spec::network::{Endpoint, HostRule, Refusal};
use jail_tools::registries::{Source, Url};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use tokio::sync::Mutex;

const RETRY_AFTER: Duration = Duration::from_secs(5);
const MAX_REDIRECTS: usize = 3;

pub struct Downloads {
    registries: Vec<Registry>,
    ceilings: Vec<Rule<Vec<HostRule>>>,
}

struct Registry {
    source: Source,
    visited: AtomicBool,
    progress: Mutex<Progress>,
}

enum Progress {
    Untried,
    Failed(Instant),
    Learnt,
}

impl Downloads {
    pub fn new(sources: Vec<Source>, ceilings: Vec<Rule<Vec<HostRule>>>) -> Self {
        let new = |source| Registry {
            source,
            visited: AtomicBool::new(false),
            progress: Mutex::new(Progress::Untried),
        };
        Downloads { registries: sources.into_iter().map(new).collect(), ceilings }
    }

    /// Before an unlisted host is refused, asks the registries in use whether it is theirs.
    ///
    /// The question is always the same, and says nothing of the host that prompted it.
    pub async fn prepare(
        &self,
        egress: &Egress,
        route: &Route,
        method: &Method,
        headers: HeaderMap,
    ) {
        let agent =
            headers.get(USER_AGENT).and_then(|agent| agent.to_str().ok()).unwrap_or_default();
        for registry in &self.registries {
            if registry.source.url.endpoint == route.target {
                registry.visited.store(true, Ordering::Relaxed);
            }
            // With a lock file and a warm cache, a tool goes straight to the download host.
            let in_use =
                registry.visited.load(Ordering::Relaxed) || registry.source.is_client(agent);
            if !in_use
                || !matches!(*method, Method::GET | Method::HEAD)
                || egress.network().decide(&route.target) != Err(Refusal::NotListed)
            {
                continue;
            }
            let mut progress = registry.progress.lock().await;
            match *progress {
                Progress::Learnt => {}
                Progress::Failed(when) if when.elapsed() < RETRY_AFTER => {}
                _ => *progress = self.learn(egress, &registry.source).await,
            }
        }
    }

    async fn learn(&self, egress: &Egress, source: &Source) -> Progress {
        for page in source.own_pages() {
            if let Some((url, body)) = self.read_page(egress, source, page).await {
                source.download_hosts(&url, &body).into_iter().for_each(|host| {
                    self.grant(egress, source, host);
                });
                return Progress::Learnt;
            }
        }
        Progress::Failed(Instant::now())
    }

    async fn read_page(
        &self,
        egress: &Egress,
        source: &Source,
        mut url: Url,
    ) -> Option<(Url, String)> {
        for _ in 0..=MAX_REDIRECTS {
            let route = Route { target: url.endpoint.clone(), secure: url.secure };
            let request = Request::get(&url.path).header(ACCEPT, source.page_format());
            let mut request = request.body(http::whole("")).ok()?;
            let login = egress.credentials.add_login(&route, &mut request);
            let response = http::fetch(egress, &route, request).await?;
            login.into_iter().for_each(|event| egress.reporter.report(event));
            if response.status().is_success() {
                return Some((url, String::from_utf8_lossy(response.body()).into_owned()));
            }
            let location = response.headers().get(LOCATION)?.to_str().ok()?;
            url = url.join(location).filter(|_| response.status().is_redirection())?;
            // A mirror may send a package that it lacks to the registry behind it.
            self.grant(egress, source, url.endpoint.clone());
        }
        None
    }

    fn grant(&self, egress: &Egress, source: &Source, host: Endpoint) {
        let rule = HostRule::from(host.clone());
        let within_ceilings = self
            .ceilings
            .iter()
            .all(|ceiling| ceiling.value.iter().any(|bound| bound.covers(&rule)));
        if within_ceilings && egress.network().decide(&host) == Err(Refusal::NotListed) {
            egress.change_network(|network| source.grant(host, network));
        }
    }
}
