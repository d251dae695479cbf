//! What the requests of one connection share.

use crate::refusal::Refusal;
use crate::reporter::Reporter;
use crate::route::Route;
use crate::state::Egress;
use crate::sync::lock;
use crate::uploads::Unsent;
use crate::upstream::Pool;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::net::TcpStream;

/// For a request's head, and for a body that has to be read whole.
pub const REQUEST_TIME: Duration = Duration::from_secs(30);

/// A refusal that is logged when this is dropped, unless it has been taken out.
pub struct PendingRefusal {
    reporter: Arc<Reporter>,
    refusal: Option<Refusal>,
}

impl PendingRefusal {
    pub fn new(reporter: Arc<Reporter>, refusal: Refusal) -> Self {
        PendingRefusal { reporter, refusal: Some(refusal) }
    }

    pub fn take(mut self) -> Option<Refusal> {
        self.refusal.take()
    }
}

impl Drop for PendingRefusal {
    fn drop(&mut self) {
        if let Some(refusal) = &self.refusal {
            self.reporter.refused(refusal);
        }
    }
}

/// Where a connection's requests may go.
pub enum Scope {
    Host(Route),
    /// Wherever each request's URL says.
    Proxy,
    /// Nowhere, for a reason that is already logged.
    Refused(Refusal),
}

pub struct Session {
    pub(super) egress: Arc<Egress>,
    pub(super) scope: Scope,
    pub(super) pool: Pool,
    pending: Mutex<Option<PendingRefusal>>,
    /// Held until the first request takes it over.
    unsent: Mutex<Option<Unsent>>,
    pub(super) asked: AtomicBool,
    pub(super) lengths_conflict: Arc<AtomicBool>,
}

impl Session {
    pub fn new(egress: &Arc<Egress>, scope: Scope) -> Self {
        Session {
            egress: egress.clone(),
            scope,
            pool: Pool::default(),
            pending: Mutex::default(),
            unsent: Mutex::default(),
            asked: AtomicBool::new(false),
            lengths_conflict: Arc::default(),
        }
    }

    pub fn with_pending(self, pending: Option<PendingRefusal>) -> Self {
        Session { pending: Mutex::new(pending), ..self }
    }

    pub fn with_unsent(self, unsent: Unsent) -> Self {
        Session { unsent: Mutex::new(Some(unsent)), ..self }
    }

    /// Keeps the egress process from leaving before a request has been passed on.
    pub(super) fn begin_request(&self, has_body: bool) -> Unsent {
        let first = lock(&self.unsent).take();
        let unsent = first.unwrap_or_else(|| self.egress.upstream.uploads.begin());
        match &self.scope {
            Scope::Host(route) if has_body => unsent.bound_for(&route.target),
            Scope::Proxy if has_body => unsent.bound_for("a server behind the proxy"),
            _ => {}
        }
        unsent
    }

    /// `server` is a cleartext connection to the session's host.
    pub fn with_server(self, server: TcpStream) -> Self {
        Session { pool: Pool::with_spare(server), ..self }
    }

    /// The host is about to be decided again for a request, so the first refusal needn't be logged.
    pub(super) fn cancel_pending(&self) {
        if let Some(pending) = lock(&self.pending).take() {
            pending.take();
        }
    }

    pub(super) fn log_bad_client(&self, reason: impl ToString) {
        let target = match &self.scope {
            Scope::Host(route) if lock(&self.pending).is_none() => route.target.to_string(),
            Scope::Proxy => "a request to the proxy".to_owned(),
            _ => return,
        };
        self.egress.reporter.refused(&Refusal::malformed(target, reason));
    }
}
