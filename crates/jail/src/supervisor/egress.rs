//! The egress process, as the supervisor sees it.

use super::error::Error;
use crate::Result;
use jail_spec::messages::{EgressCommand, EgressEnvironment, EgressReport};
use jail_spec::{EXIT_REFUSED, EgressSpec};
use jail_sys::channel::Channel;
use jail_sys::process::{Child, fork_keeping};
use rustix::process::{Signal, set_parent_process_death_signal, setsid};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

/// Dropping it ends the process.
pub struct Egress {
    _process: Child,
    channel: Channel,
}

impl Egress {
    /// This helper is forked and not executed afresh, because it must read the user's variables.
    /// It reads every other secret itself, after the fork.
    #[tracing::instrument(name = "spawn_egress", level = "debug", skip_all)]
    pub fn spawn(spec: EgressSpec, to_init: Channel) -> Result<Egress, Error> {
        const STEP: &str = "start the egress process";
        let (channel, to_supervisor) = Channel::pair().map_err(Error::at(STEP))?;
        let links = [to_supervisor.as_fd(), to_init.as_fd()];
        let body = || match detach(links) {
            Ok([to_supervisor, to_init]) => jail_egress::run(spec, to_supervisor, to_init),
            Err(_) => EXIT_REFUSED.into(),
        };
        let pid = fork_keeping(&links, body).map_err(Error::at(STEP))?;
        Ok(Egress { _process: Child::new(pid), channel })
    }

    /// Waits until it has read the secrets, written the certificates and confined itself.
    #[tracing::instrument(name = "wait_for_egress", level = "debug", skip_all)]
    pub fn wait_until_ready(&self) -> Result<EgressEnvironment> {
        match (self.receive()?, self.receive()?) {
            (EgressReport::Prepared(environment), EgressReport::Ready) => Ok(environment),
            _ => Err(Error::OutOfTurn("the egress process").into()),
        }
    }

    pub fn send(&self, command: &EgressCommand, fd: Option<BorrowedFd<'_>>) -> Result<(), Error> {
        self.channel.send_with(command, fd).map_err(Error::at("reach the egress process"))
    }

    /// The next report. The process's failure and its end are errors.
    pub fn receive(&self) -> Result<EgressReport> {
        self.receive_until_end()?.ok_or_else(|| Error::EgressDied.into())
    }

    /// The same, but its end is `None`.
    pub fn receive_until_end(&self) -> Result<Option<EgressReport>> {
        match self.channel.receive().map_err(Error::at("hear from the egress process"))? {
            Some(EgressReport::Failed(failure)) => Err(failure),
            report => Ok(report),
        }
    }
}

impl AsFd for Egress {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.channel.as_fd()
    }
}

/// The child's first step. It returns channels of its own.
fn detach([to_supervisor, to_init]: [BorrowedFd<'_>; 2]) -> io::Result<[Channel; 2]> {
    // In a session of its own, Ctrl-C and Ctrl-Z don't reach it.
    setsid()?;
    set_parent_process_death_signal(Some(Signal::KILL))?;
    rustix::thread::set_name(c"egress")?;
    Ok([to_supervisor.try_clone_to_owned()?.into(), to_init.try_clone_to_owned()?.into()])
}
