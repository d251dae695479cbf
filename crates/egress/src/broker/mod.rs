//! The egress process's handle on the broker, which runs the user's programs for it.
//!
//! The egress process can't execute anything once it is confined. So it forks the broker first, and
//! only in a run that needs one. The broker reads nothing from the jail: a [`Job`] holds no word of
//! a command line, and the bytes to sign have been checked by then.

mod job;
mod process;
mod signing;

pub use job::Job;

use crate::sync::lock;
use jail_spec::EgressSpec;
use jail_spec::forge::Remote;
use jail_spec::network::CredentialKind;
use jail_sys::channel::Channel;
use jail_sys::frames;
use jail_sys::process::fork_keeping;
use job::JobResult;
use secrecy::zeroize::Zeroizing;
use std::io;
use std::os::fd::AsFd;
use std::sync::Mutex;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;

const MAX_RESULT_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum BrokerError {
    #[error("the broker can't be reached: {0}")]
    Unreachable(#[from] io::Error),
    #[error("{0}")]
    Failed(String),
}

pub struct Broker(Option<Mutex<Channel>>);

/// Dropping it ends the job's program.
pub struct Pending(UnixStream);

impl Broker {
    /// Call it while this process has one thread, and before it reads a secret.
    pub fn spawn(spec: &EgressSpec) -> io::Result<Broker> {
        let mut credentials = spec.network.credentials.iter().map(|rule| &rule.value);
        let is_needed = spec.forge.signer.is_some()
            || matches!(spec.forge.remote, Some(Remote::Ssh(_)))
            || credentials
                .any(|it| it.refresh.is_some() || matches!(it.kind, CredentialKind::Aws { .. }));
        if !is_needed {
            return Ok(Broker(None));
        }
        let (ours, theirs) = Channel::pair()?;
        fork_keeping(&[theirs.as_fd()], || i32::from(process::serve(spec, &theirs).is_err()))?;
        Ok(Broker(Some(Mutex::new(ours))))
    }

    /// Also returns the program's standard input and output, for a job that is a conversation.
    pub fn start(&self, job: &Job) -> io::Result<(Pending, UnixStream)> {
        let channel = lock(self.0.as_ref().ok_or(io::ErrorKind::NotConnected)?);
        channel.send(job)?;
        let socket = || {
            let (_, fd) = channel.receive_with::<()>()?.ok_or(io::ErrorKind::UnexpectedEof)?;
            let socket =
                std::os::unix::net::UnixStream::from(fd.ok_or(io::ErrorKind::InvalidData)?);
            socket.set_nonblocking(true)?;
            UnixStream::from_std(socket)
        };
        Ok((Pending(socket()?), socket()?))
    }

    pub async fn run(&self, job: &Job) -> Result<Vec<u8>, BrokerError> {
        self.start(job)?.0.finish().await
    }
}

impl Pending {
    pub async fn finish(self) -> Result<Vec<u8>, BrokerError> {
        let mut bytes = Zeroizing::new(Vec::new());
        self.0.take(MAX_RESULT_BYTES).read_to_end(&mut bytes).await?;
        let result: Option<JobResult> = frames::take(&mut &bytes[..]);
        result.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?.map_err(BrokerError::Failed)
    }
}
