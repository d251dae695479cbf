//! The order in which the walls go up.

use super::gate::{GateFiles, RunningGate};
use super::{filesystem, namespaces, network};
use crate::command::WaitingCommand;
use crate::error::{Context, Error, Peer};
use crate::links::{Links, receive};
use crate::mounts::NewRoot;
use crate::{landlock, seccomp};
use jail_spec::{Failure, SandboxSpec};
use jail_sys::channel::Channel;
use jail_sys::privileges;
use std::os::fd::OwnedFd;

/// What makes sure that nothing outlives init.
pub enum Isolation {
    /// The kernel ends a pid namespace together with its first process.
    Namespaces(NewRoot),
    /// The channel to init's parent, which ends whatever init leaves behind.
    Subreaper(Channel),
}

/// A finished jail. Nothing of the user's has run in it yet.
pub struct Jail {
    pub command: WaitingCommand,
    pub gate: Option<RunningGate>,
}

#[tracing::instrument(level = "debug", skip_all)]
pub fn lock_down(
    spec: &SandboxSpec,
    cgroup: Option<OwnedFd>,
    isolation: &Isolation,
    links: &Links,
) -> Result<Jail, Error> {
    // 1. Open what the gate writes to, while the host's paths can still be named.
    let gate_files =
        spec.gate.as_ref().map(|gate| GateFiles::open(gate, &spec.mounts)).transpose()?;

    // 2. Give each path its mount and its Landlock rule, both from one descriptor. Then hand out
    //    the jail's sockets to the egress process, and its namespaces to the supervisor.
    let rules = match isolation {
        Isolation::Namespaces(root) => {
            let rules = filesystem::mount_all(spec, root, links)?;
            network::open_sockets(spec, links)?;
            namespaces::send_handles(root, links)?;
            // 3. Leave the host's files behind. This comes before Landlock, which forbids it.
            root.pivot()?;
            rules
        }
        Isolation::Subreaper(subreaper) => {
            // With no namespaces there is no step 3. First have the subreaper confine itself.
            wait_for_subreaper(subreaper, spec)?;
            filesystem::rules_for_host_paths(spec, links)?
        }
    };
    let (init_rules, command_rules) = rules.finish(gate_files.as_ref().map(GateFiles::run_dir))?;

    // 4. Drop every capability, for init and for all that it starts.
    privileges::drop_all_as(spec.owner).step("drop the capabilities")?;

    // 5. Put init in its Landlock domain, which may write the writable trees.
    let trees = landlock::readable_trees(spec);
    landlock::restrict(init_rules)?;
    landlock::check_trees(&trees)?;

    // 6. Fork the command. It takes a stricter domain and its seccomp filter, and then waits.
    let command = WaitingCommand::fork(spec, command_rules, cgroup)?;

    // 7. Filter init's own calls meanwhile. This follows the fork, because the filter forbids `execve`.
    privileges::raise_descriptor_limit();
    seccomp::filter_init(&spec.mechanisms)?;
    let listener = command.wait_until_confined(spec)?;

    // 8. Start the gate. Its threads inherit all of init's confinement.
    let gate = match gate_files.zip(listener) {
        Some((files, listener)) => Some(files.start(spec.mechanisms, listener, links)?),
        None => None,
    };
    Ok(Jail { command, gate })
}

fn wait_for_subreaper(subreaper: &Channel, spec: &SandboxSpec) -> Result<(), Error> {
    let temporary_dir = spec.temporary_dir.as_ref().map(|path| path.as_os_str());
    subreaper.send(&(temporary_dir, spec.owner)).step("reach the subreaper")?;
    let (answer, _): (Result<(), Failure>, _) = receive(subreaper, Peer::Subreaper)?;
    answer.map_err(Error::Reported)
}
