//! Everything that can be learnt from inside a sandbox.

use crate::error::AuditError;
use crate::host::HostFacts;
use crate::kernel::Confinement;
use crate::network::{self, NetworkEvidence};
use crate::report::{Finding, Verdict, worst};
use crate::run_policy::RunPolicy;
use crate::surroundings::Surroundings;
use crate::writable::Writability;
use crate::{mounts, persistence, project_secrets, secrets, sockets};
use jail_spec::text::printable;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Evidence {
    pub is_jail: bool,
    /// This is a jail with no mount namespace of its own.
    pub shares_host_mounts: bool,
    pub is_unconfined: bool,
    /// The entries of a jail's own policy that lift a protection at a risk.
    pub lifted: Option<Vec<String>>,
    kernel: Vec<Finding>,
    filesystem: Vec<Finding>,
    pub network: NetworkEvidence,
    pub contents: Vec<Finding>,
    /// Those of the wrapper's own files that can be changed from inside it.
    pub open_wrapper_files: Vec<String>,
}

impl Evidence {
    /// `host` is given when this process is the probe inside a wrapper.
    pub fn gather(host: Option<&HostFacts>, run: Option<RunPolicy>) -> Result<Self, AuditError> {
        let confinement = Confinement::examine(host.map(|host| &host.namespaces));
        let surroundings = Surroundings::find(host, confinement.is_jail, run)?;
        let shares_host_mounts = surroundings.shares_host_mounts;
        let writes = persistence::examine(&surroundings);

        let mut contents = secrets::examine(&surroundings);
        contents.push(project_secrets::examine(&surroundings));
        contents.extend(sockets::examine(&surroundings));
        contents.push(mounts::examine(&surroundings));

        let mut open_wrapper_files = Vec::new();
        for path in host.iter().flat_map(|host| &host.wrapper_files) {
            if persistence::try_path(&surroundings, path) == Some(Writability::Open) {
                open_wrapper_files.push(printable(path));
            }
        }
        Ok(Evidence {
            is_jail: confinement.is_jail,
            shares_host_mounts,
            is_unconfined: confinement.is_absent() && worst(&writes.findings) == Verdict::Fail,
            lifted: surroundings
                .run
                .as_ref()
                .map(|run| run.lifted.iter().map(ToString::to_string).collect()),
            kernel: confinement.findings(writes.refused_by_rule.as_deref(), shares_host_mounts),
            filesystem: writes.findings,
            network: network::examine(&surroundings),
            contents,
            open_wrapper_files,
        })
    }

    pub fn enforcement(&self) -> Vec<Finding> {
        let network = self.network.findings(self.is_jail);
        let mut findings = [&self.kernel[..], &self.filesystem, &network].concat();
        if let Some(route) = escape_route(worst(&self.filesystem), worst(&network)) {
            findings.push(route);
        }
        findings
    }
}

/// Half a sandbox is none. This says how the open half undoes the other.
fn escape_route(filesystem: Verdict, network: Verdict) -> Option<Finding> {
    let (evidence, remedy) = match (filesystem == Verdict::Fail, network == Verdict::Fail) {
        (true, true) => (
            "both halves are open: the agent can send out what it reads, and plant code that you run later",
            "run the agent as `jail -- COMMAND`",
        ),
        (true, false) => (
            "the filesystem is open: the agent writes one of the files above, your next shell, editor \
             or git command runs it outside, and that code has the network",
            "close the filesystem too; a closed network alone only delays the data",
        ),
        (false, true) => (
            "the network is open: the agent reads the project and whatever else it can see, and sends \
             it to a host of its choice, over a connection or in DNS queries",
            "close the network too; a closed filesystem alone keeps nothing in",
        ),
        (false, false) => return None,
    };
    Some(Finding::fail("route", evidence, remedy))
}
