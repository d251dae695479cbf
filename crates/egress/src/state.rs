//! What all connections share.

use crate::asks::Asks;
use crate::broker::Broker;
use crate::credentials::Credentials;
use crate::dial::Dialer;
use crate::dns::Stub;
use crate::github::GitHub;
use crate::policy::LivePolicy;
use crate::redirects::Redirects;
use crate::registries::Downloads;
use crate::relay::Pipes;
use crate::reporter::Reporter;
use crate::trust::Trust;
use crate::uploads::Uploads;
use crate::upstream::Upstream;
use jail_spec::EgressSpec;
use jail_spec::forge::ForgeSpec;
use jail_spec::network::{Endpoint, Host, KnownHost};
use jail_sys::channel::Channel;
use std::net::SocketAddr;
use std::sync::Arc;

pub struct Egress {
    pub policy: Arc<LivePolicy>,
    pub reporter: Arc<Reporter>,
    pub dns: Arc<Stub>,
    pub upstream: Upstream,
    pub credentials: Credentials,
    pub downloads: Downloads,
    pub redirects: Redirects,
    pub github: Option<GitHub>,
    pub forge: ForgeSpec,
    pub broker: Broker,
    pub pipes: Pipes,
    pub asks: Asks,
    known_hosts: Vec<KnownHost>,
}

impl Egress {
    pub fn new(
        spec: EgressSpec,
        credentials: Credentials,
        trust: Trust,
        github: Option<GitHub>,
        broker: Broker,
        supervisor: Arc<Channel>,
    ) -> Self {
        let policy = Arc::new(LivePolicy::new(spec.network));
        let reporter = Arc::new(Reporter::new(supervisor));
        let dialer = Dialer::new(policy.clone(), reporter.clone());
        let registries = spec.registries.iter().map(|registry| registry.url.endpoint.clone());
        Egress {
            redirects: Redirects::new(
                registries.chain(github.iter().filter_map(GitHub::api)).collect(),
                spec.host_ceilings.clone(),
            ),
            dns: Arc::new(Stub::new(policy.clone())),
            upstream: Upstream {
                policy: policy.clone(),
                dialer,
                trust,
                uploads: Uploads::default(),
            },
            downloads: Downloads::new(spec.registries, spec.host_ceilings, reporter.clone()),
            pipes: Pipes::default(),
            asks: Asks::default(),
            known_hosts: spec.known_hosts,
            policy,
            reporter,
            credentials,
            github,
            forge: spec.forge,
            broker,
        }
    }

    /// The name that `/etc/hosts` has for an address. Of several, one that is allowed.
    pub fn known_name(&self, to: SocketAddr) -> Option<Host> {
        let names = self.known_hosts.iter().filter(|known| known.matches(to));
        let targets = names.map(|known| Endpoint { host: known.host.clone(), port: to.port() });
        targets.min_by_key(|target| self.policy.admit(target).is_err()).map(|target| target.host)
    }

    /// Whether each request to `target` has to be read.
    pub fn inspects(&self, target: &Endpoint) -> bool {
        let network = self.policy.network();
        network.rules_for(target).next().is_some()
            || network.headers.iter().any(|header| header.value.host.matches(target))
            || self.credentials.cover(target)
    }
}
