//! The last step: what init and the egress process are told.

use crate::error::Error;
use crate::host::HostPaths;
use crate::layout::Layout;
use crate::policy::ResolvedPolicy;
use crate::workspace::Workspace;
use jail_spec::forge::ForgeSpec;
use jail_spec::network::{RegistrySpec, listen_addresses};
use jail_spec::write_rules::Area;
use jail_spec::{
    CommandSpec, EgressSpec, GateSpec, LimitSpec, Mechanisms, OvermountSpec, PushRemote, Rule,
    SandboxSpec, SignalState,
};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::net::{Ipv6Addr, SocketAddr};
use std::path::Path;

/// The results of all the earlier steps.
#[derive(Clone, Copy)]
pub struct Specs<'a> {
    pub host: &'a HostPaths,
    pub policy: &'a ResolvedPolicy,
    pub workspace: &'a Workspace,
    pub mechanisms: &'a Mechanisms,
    pub layout: &'a Layout,
}

/// How the command is started, which no policy says.
pub struct Start {
    pub arguments: Vec<OsString>,
    pub signals: SignalState,
    pub limits: LimitSpec,
    /// See [`SandboxSpec::terminal`].
    pub terminal: Option<[bool; 3]>,
    /// See [`GateSpec::reports_reads`].
    pub reports_reads: bool,
}

impl Specs<'_> {
    pub fn sandbox(&self, start: Start, run_dir: &Path) -> Result<SandboxSpec, Error> {
        let Start { arguments, signals, limits, terminal, reports_reads } = start;
        let Specs { host, layout, mechanisms, .. } = *self;
        let environment = layout.environment.clone();
        Ok(SandboxSpec {
            mechanisms: *mechanisms,
            mounts: layout.mounts.clone(),
            command: CommandSpec { arguments, environment, folder: host.folder.clone(), signals },
            limits,
            support_dir: layout.places.support_dir.clone(),
            temporary_dir: layout.places.temporary_dir.clone(),
            listeners: self.listeners(),
            gate: mechanisms.has_gate().then(|| self.gate(run_dir, reports_reads)).transpose()?,
            owner: layout.places.owner,
            terminal,
        })
    }

    fn gate(&self, run_dir: &Path, reports_reads: bool) -> Result<GateSpec, Error> {
        let network = &self.policy.network;
        // Only this project's runs write to its home, and no other run to its temporary folders.
        let trees = self.layout.rules.roots.iter().filter(|root| root.area == Area::Work);
        Ok(GateSpec {
            rules: self.layout.rules.clone(),
            run_dir: run_dir.to_owned(),
            lock_file: jail_state::folders::gate_lock(&self.host.state_dir),
            lock_ranges: jail_state::lock_ranges::of_trees(
                &self.host.state_dir,
                trees.map(|root| &*root.path),
            )?,
            view: self.layout.view.clone(),
            known_hosts: self.layout.known_hosts.clone(),
            host_ports: values(&network.host_ports),
            publish: values(&network.publish),
            unix_sockets: values(&network.unix_sockets),
            reports_reads,
        })
    }

    /// The gate leads each connection to the egress process. Without it, listeners have to.
    fn listeners(&self) -> Vec<SocketAddr> {
        if self.mechanisms.has_gate() {
            return Vec::new();
        }
        let network = &self.policy.network;
        let ipv4 = listen_addresses(network).into_iter().map(SocketAddr::V4);
        let ipv6 = network.host_ports.iter().map(|rule| (Ipv6Addr::LOCALHOST, rule.value).into());
        BTreeSet::from_iter(ipv4.chain(ipv6)).into_iter().collect()
    }

    pub fn overmounts(&self) -> OvermountSpec {
        OvermountSpec {
            overmounts: self.layout.overmounts.clone(),
            support_dir: self.layout.places.support_dir.clone(),
        }
    }

    pub fn egress(
        &self,
        registries: Vec<RegistrySpec>,
        forge: ForgeSpec,
    ) -> Result<EgressSpec, Error> {
        let Specs { host, policy, workspace, layout, .. } = *self;
        let mut network = policy.network.clone();
        if self.mechanisms.network.is_shared() {
            // On the host's own network, a published port is simply the server's.
            network.publish.clear();
        }
        let mut host_ceilings = Vec::new();
        for ceiling in &policy.ceilings {
            if let Some(hosts) = &ceiling.value.hosts {
                host_ceilings.push(ceiling.origin.rule(hosts.clone()));
            }
        }
        let github = policy.builtin(|builtin| &builtin.github).copied().max();
        Ok(EgressSpec {
            network,
            host_ceilings,
            registries,
            github,
            forge,
            push_remote: match github {
                Some(_) => workspace.push_remote(host)?,
                None => PushRemote::None,
            },
            search_path: policy.sensitive.safe_search_path(&workspace.hostile),
            distrusted: workspace.hostile.clone(),
            support_dir: layout.places.support_dir.clone(),
            java_options: self.java_options(),
            state_dir: host.state_dir.clone(),
            known_hosts: layout.known_hosts.clone(),
        })
    }

    /// Java heeds neither `HOME` nor `TMPDIR`, and with the host's mounts the private ones lie elsewhere.
    fn java_options(&self) -> Vec<String> {
        let mut options = Vec::new();
        if self.mechanisms.mounts.is_private() {
            return options;
        }
        for (property, variable) in [("user.home", "HOME"), ("java.io.tmpdir", "TMPDIR")] {
            let found = self.layout.environment.iter().find(|(name, _)| name == variable);
            if let Some(value) = found.and_then(|(_, value)| value.to_str()) {
                options.push(format!("-D{property}={value}"));
            }
        }
        options
    }
}

fn values<T: Clone>(rules: &[Rule<T>]) -> Vec<T> {
    rules.iter().map(|rule| rule.value.clone()).collect()
}
