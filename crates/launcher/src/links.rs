//! The descriptors that tie init to the other processes.

use crate::error::{Context, Error, Peer};
use jail_spec::messages::{EgressFd, InitReport, JailHandle};
use jail_sys::channel::Channel;
use serde::de::DeserializeOwned;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

pub struct Links {
    pub supervisor: Arc<Channel>,
    pub egress: Arc<Channel>,
    /// Init writes a byte here when a stopped command runs again.
    pub wake: OwnedFd,
}

impl Links {
    pub fn new([supervisor, egress, wake]: [OwnedFd; 3]) -> Self {
        Links { supervisor: Arc::new(supervisor.into()), egress: Arc::new(egress.into()), wake }
    }

    pub fn descriptors(&self) -> [BorrowedFd<'_>; 3] {
        [self.supervisor.as_fd(), self.egress.as_fd(), self.wake.as_fd()]
    }

    pub fn report(&self, report: &InitReport) -> Result<(), Error> {
        self.supervisor.send(report).step("reach the supervisor")
    }

    pub fn send_handle(&self, handle: JailHandle, fd: BorrowedFd<'_>) -> Result<(), Error> {
        self.supervisor
            .send_with(&InitReport::Handle(handle), Some(fd))
            .step("reach the supervisor")
    }

    pub fn send_to_egress(&self, kind: EgressFd, fd: impl AsFd) -> Result<(), Error> {
        self.egress.send_with(&kind, Some(fd.as_fd())).step("reach the egress process")
    }
}

/// The next message from `peer`, which must still be there.
pub fn receive<T: DeserializeOwned>(
    channel: &Channel,
    peer: Peer,
) -> Result<(T, Option<OwnedFd>), Error> {
    channel.receive_with().step("read another process's message")?.ok_or(Error::Died(peer))
}
