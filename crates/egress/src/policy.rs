//! The network policy of a run. A live grant or a registry's download host can add to it.

use crate::refusal::Refusal;
use crate::sync::lock;
use jail_spec::network::{Endpoint, Network};
use std::sync::{Arc, Mutex};

pub struct LivePolicy(Mutex<Arc<Network>>);

impl LivePolicy {
    pub fn new(network: Network) -> Self {
        LivePolicy(Mutex::new(Arc::new(network)))
    }

    /// The policy as it stands now.
    pub fn network(&self) -> Arc<Network> {
        lock(&self.0).clone()
    }

    pub fn change(&self, change: impl FnOnce(&mut Network)) {
        change(Arc::make_mut(&mut lock(&self.0)));
    }

    /// Checks the host and port. The caller logs a refusal.
    pub fn admit(&self, target: &Endpoint) -> Result<(), Refusal> {
        self.network().decide(target).map(drop).map_err(|why| Refusal::host(target, &why))
    }
}
