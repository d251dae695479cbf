//! What all connections share.

use crate::credentials::Credentials;
use crate::dial::Dialer;
use crate::downloads::Downloads;
use crate::github::GitHub;
use crate::names::Names;
use crate::refusal::Refusal;
use crate::relay::{Pipes, Unsent};
use crate::reporter::Reporter;
use crate::trust::Trust;
use crate::{Ready, Settings, lock};
use jail_spec::network::{Endpoint, Network};
use jail_spec::{Event, Kind};
use jail_sys::channel::Channel;
use std::sync::{Arc, Mutex};

pub struct Egress {
    network: Mutex<Arc<Network>>,
    pub names: Mutex<Names>,
    known_hosts: Vec<jail_spec::network::address::KnownHost>,
    pub credentials: Credentials,
    pub dialer: Dialer,
    pub downloads: Downloads,
    pub github: Option<GitHub>,
    pub pipes: Pipes,
    pub reporter: Reporter,
    pub trust: Trust,
    pub unsent: Unsent,
}

impl Egress {
    /// Reads everything that the process will need from outside.
    pub fn new(
        settings: Settings,
        registries: Vec<jail_tools::registries::Source>,
        launcher: Arc<Channel>,
    ) -> Result<(Egress, Ready, crate::trust::WriteFiles), String> {
        let mut ready = Ready::default();
        let credentials = Credentials::read(&settings, &registries, &mut ready)?;
        let (trust, write_files) = Trust::new(&settings, &mut ready)?;
        let dialer = Dialer::new(&settings)?;
        let github = GitHub::new(&settings, &credentials, &mut ready);
        let egress = Egress {
            names: Mutex::new(Names::new(&settings.network)),
            network: Mutex::new(Arc::new(settings.network)),
            downloads: Downloads::new(registries, settings.host_ceilings),
            known_hosts: settings.known_hosts,
            pipes: Pipes::default(),
            unsent: Unsent::default(),
            reporter: Reporter::new(launcher),
            credentials,
            dialer,
            github,
            trust,
        };
        Ok((egress, ready, write_files))
    }

    /// The policy as it stands now.
    pub fn network(&self) -> Arc<Network> {
        lock(&self.network).clone()
    }

    pub fn change_network(&self, change: impl FnOnce(&mut Network)) {
        change(Arc::make_mut(&mut lock(&self.network)));
    }

    /// Checks the host and port. The caller logs a refusal.
    pub fn admit(&self, target: &Endpoint) -> Result<(), Refusal> {
        self.network().decide(target).map(drop).map_err(|why| Refusal::host(target, &why))
    }

    /// The name that `/etc/hosts` has for an address. Of several, one that is allowed.
    pub fn known_name(&self, to: std::net::SocketAddr) -> Option<jail_spec::network::Host> {
        let names = self.known_hosts.iter().filter(|known| known.matches(to));
        let targets = names.map(|known| Endpoint { host: known.host.clone(), port: to.port() });
        targets.min_by_key(|target| self.admit(target).is_err()).map(|target| target.host)
    }

    /// Logs, once, that `target` was reached.
    pub fn reached(&self, target: &Endpoint) {
        if let Ok(origin) = self.network().decide(target) {
            self.reporter.report(Event::allow(Kind::Network, target, origin));
        }
    }

    /// Whether each request to `target` has to be read.
    pub fn inspects(&self, target: &Endpoint) -> bool {
        self.network().rules_for(target).next().is_some() || self.credentials.cover(target)
    }
}
