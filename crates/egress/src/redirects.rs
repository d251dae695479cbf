//! Lets a client follow a registry's redirect to a storage host, and go nowhere else on that host.

use crate::body::{Body, empty};
use crate::route::Route;
use crate::sync::lock;
use crate::url;
use hyper::header::{ACCEPT, ACCEPT_ENCODING, HOST, LOCATION, RANGE, USER_AGENT};
use hyper::{Method, Request, Response};
use jail_spec::Rule;
use jail_spec::network::{Endpoint, HostRule};
use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

const LIFE: Duration = Duration::from_secs(120);
const MAX_REMEMBERED: usize = 1024;

pub struct Redirects {
    /// Only these may earn a download, since an open redirect would be an exit.
    trusted: Vec<Endpoint>,
    ceilings: Vec<Rule<Vec<HostRule>>>,
    /// Each with its path and query.
    earned: Mutex<VecDeque<(Instant, Endpoint, String)>>,
}

impl Redirects {
    pub fn new(trusted: Vec<Endpoint>, ceilings: Vec<Rule<Vec<HostRule>>>) -> Self {
        Redirects { trusted, ceilings, earned: Mutex::default() }
    }

    pub fn note<B>(&self, from: &Route, response: &Response<B>) {
        if !response.status().is_redirection() || !self.trusted.contains(&from.target) {
            return;
        }
        let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
        let Some(location) = location else { return };
        let Some(to) = url::parse(location).filter(|to| to.secure) else { return };
        // At the same host, the next request is judged like any other and may need the same login.
        if to.endpoint == from.target {
            return;
        }
        let rule = HostRule::from(to.endpoint.clone());
        if !self.ceilings.iter().all(|it| it.value.iter().any(|bound| bound.covers(&rule))) {
            return;
        }
        let address = location.split('#').next().unwrap_or_default();
        let query = address.find('?').map_or("", |at| &address[at..]);
        let mut earned = lock(&self.earned);
        if earned.len() == MAX_REMEMBERED {
            earned.pop_front();
        }
        earned.push_back((Instant::now(), to.endpoint, format!("{}{query}", to.path)));
    }

    /// Whether a redirect has earned this request. It then loses its body and any credential.
    pub fn take(&self, route: &Route, request: &mut Request<Body>) -> bool {
        let wanted = request.uri().path_and_query().map_or("", |it| it.as_str());
        let is_it = |(when, host, path): &(Instant, Endpoint, String)| {
            when.elapsed() < LIFE && *host == route.target && path == wanted
        };
        let is_download = route.secure && matches!(*request.method(), Method::GET | Method::HEAD);
        if !is_download || !lock(&self.earned).iter().any(is_it) {
            return false;
        }
        let sent = std::mem::take(request.headers_mut());
        for name in [HOST, ACCEPT, ACCEPT_ENCODING, RANGE, USER_AGENT] {
            request.headers_mut().extend(sent.get(&name).map(|value| (name, value.clone())));
        }
        *request.body_mut() = empty();
        true
    }
}
