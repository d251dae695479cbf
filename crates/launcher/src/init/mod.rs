//! Init: the first process inside. It builds the jail, runs the gate, and stays until the end.

mod filesystem;
mod gate;
mod lock_down;
mod namespaces;
mod network;
mod supervise;
mod terminal;

use crate::error::{Context, Error, Peer};
use crate::links::{Links, receive};

use crate::role::Role;
use jail_spec::SandboxSpec;
use jail_spec::messages::{InitCommand, InitReport};

pub(crate) use lock_down::Isolation;
use lock_down::lock_down;
use supervise::Supervision;
use terminal::Terminal;

/// The `main` of PID 1, which starts in a new user namespace and a new pid namespace.
pub(crate) fn run_in_namespaces() -> Result<(), Error> {
    let links = Links::new(Role::Init.assume()?);
    let (ids, _) = receive(&links.supervisor, Peer::Supervisor)?;
    match namespaces::enter(ids).map_err(Error::into_namespace_error) {
        Ok(root) => run(&links, Isolation::Namespaces(root)),
        Err(Error::NamespacesNotPermitted(failure)) => {
            links.report(&InitReport::NamespacesNotPermitted(failure))
        }
        Err(error) => links.report(&InitReport::Failed(error.into())),
    }
}

/// Runs the jail, and tells the supervisor how that ended.
pub(crate) fn run(links: &Links, isolation: Isolation) -> Result<(), Error> {
    let last_report =
        run_command(links, isolation).unwrap_or_else(|error| InitReport::Failed(error.into()));
    // Whoever reads the command's output should see it end now. Init's exit would close it too.
    let _ = jail_sys::process::release_standard_streams();
    links.report(&last_report)?;
    rustix::net::shutdown(&*links.egress, rustix::net::Shutdown::Both)
        .step("let the egress process go")
}

fn run_command(links: &Links, isolation: Isolation) -> Result<InitReport, Error> {
    jail_sys::privileges::hide_memory().step("make init non-dumpable")?;
    links.report(&InitReport::Alive)?;
    let (spec, cgroup): (SandboxSpec, _) = receive(&links.supervisor, Peer::Supervisor)?;
    // This comes before the Landlock rules, which take in the standard streams.
    let terminal = spec.terminal.map(|streams| take_terminal(links, streams)).transpose()?;
    let jail = lock_down(&spec, cgroup, &isolation, links)?;
    links.report(&InitReport::Ready)?;

    let (InitCommand::Start { variables, is_in_foreground }, _) =
        receive(&links.supervisor, Peer::Supervisor)?
    else {
        return Err(Error::OutOfTurn(Peer::Supervisor));
    };
    if let Some(terminal) = &terminal {
        terminal.set_foreground(jail.command.pid, is_in_foreground);
    }
    jail.command.start(&variables)?;
    let subreaper = match &isolation {
        Isolation::Subreaper(channel) => Some(channel),
        Isolation::Namespaces(_) => None,
    };
    let supervision = Supervision {
        links,
        subreaper,
        command: jail.command.pid,
        gate: jail.gate.as_ref(),
        terminal,
    };
    let status = supervision.until_command_ends(spec.limits.kill_after);

    // However the run has ended, nothing may go on running, and the gate must finish its records.
    crate::reaping::end_everything_inside(&spec.mechanisms)?;
    if let Some(gate) = jail.gate {
        gate.close()?;
    }
    let status = status?;
    if let Some(failure) = jail.command.why_not_executed()? {
        links.report(&InitReport::NotExecuted(failure))?;
    }
    let signal = status.terminating_signal();
    let status = signal.map(|signal| 128 + signal).or(status.exit_status());
    Ok(InitReport::Exited {
        status: status.map_or(jail_spec::EXIT_REFUSED, |status| status as u8),
        signal,
    })
}

fn take_terminal(links: &Links, streams: [bool; 3]) -> Result<Terminal, Error> {
    let ((), slave) = receive(&links.supervisor, Peer::Supervisor)?;
    Terminal::take(slave.ok_or(Error::DescriptorLost("the terminal"))?, streams)
}
