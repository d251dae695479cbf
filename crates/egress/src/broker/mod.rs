//! The egress process's handle on the broker, which runs the user's programs for it.
//!
//! The egress process can't execute anything once it is confined. So it forks the broker first, and
//! only in a run that needs one. The broker reads nothing from the jail: a [`Job`] holds no word of
//! a command line, and the bytes to sign have been checked by then.

mod job;
mod process;
mod signing;

pub use job::Job;

use jail_spec::EgressSpec;
use jail_spec::Rule;
use jail_spec::forge::{ForgeSpec, Remote};
use jail_spec::network::{Credential, CredentialKind, SecretSource};
use jail_sys::channel::Channel;
use jail_sys::frames;
use jail_sys::process::fork_keeping;
use job::{JobResult, Started};
use secrecy::zeroize::Zeroizing;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};

const MAX_RESULT_BYTES: u64 = 1 << 20;
/// Each job is a process outside the jail, which the jail's limits don't count.
const MAX_JOBS: usize = 16;
/// How long a job waits for one of the others to end.
const TIME_TO_WAIT: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum BrokerError {
    #[error("the broker can't be reached: {0}")]
    Unreachable(#[from] io::Error),
    #[error("{MAX_JOBS} other jobs are still running outside the jail")]
    Busy,
    #[error("{0}")]
    Failed(String),
}

pub struct Broker {
    channel: Option<Arc<Mutex<Channel>>>,
    room: Arc<Semaphore>,
}

/// Dropping it ends the job's program.
pub struct Pending {
    result: UnixStream,
    _place: OwnedSemaphorePermit,
}

fn is_read_again(credential: &Credential) -> bool {
    credential.refresh.is_some() || matches!(credential.kind, CredentialKind::Aws { .. })
}

/// The programs that the broker may run during a run, and the key file that it may give one.
pub fn brokered_programs<'a>(
    forge: &'a ForgeSpec,
    credentials: &'a [Rule<Credential>],
) -> Vec<&'a str> {
    let mut names = Vec::new();
    if matches!(forge.remote, Some(Remote::Ssh(_))) {
        names.extend(["sh", "ssh"]);
    }
    if let Some(signer) = &forge.signer {
        names.extend([signer.program.as_str(), &signer.key]);
    }
    for credential in credentials.iter().map(|rule| &rule.value).filter(|it| is_read_again(it)) {
        if matches!(credential.kind, CredentialKind::Aws { .. }) {
            names.push("aws");
        }
        for source in &credential.sources {
            if let SecretSource::Command(words) = source {
                names.extend(words.first().map(String::as_str));
            }
        }
    }
    names
}

impl Broker {
    /// Call it while this process has one thread, and before it reads a secret.
    pub fn spawn(spec: &EgressSpec) -> io::Result<Broker> {
        let room = Arc::new(Semaphore::new(MAX_JOBS));
        let is_needed = spec.forge.signer.is_some()
            || matches!(spec.forge.remote, Some(Remote::Ssh(_)))
            || spec.network.credentials.iter().any(|rule| is_read_again(&rule.value));
        if !is_needed {
            return Ok(Broker { channel: None, room });
        }
        let (ours, theirs) = Channel::pair()?;
        fork_keeping(&[theirs.as_fd()], || i32::from(process::serve(spec, &theirs).is_err()))?;
        Ok(Broker { channel: Some(Arc::new(Mutex::new(ours))), room })
    }

    /// Also returns the program's standard input and output, for a job that is a conversation.
    pub async fn start(&self, job: Job) -> Result<(Pending, UnixStream), BrokerError> {
        let channel = self.channel.clone().ok_or(io::Error::from(io::ErrorKind::NotConnected))?;
        let place = tokio::time::timeout(TIME_TO_WAIT, self.room.clone().acquire_owned()).await;
        let Ok(Ok(place)) = place else { return Err(BrokerError::Busy) };
        // The channel blocks, so it is used on another thread. That finishes the exchange even if
        // this task is dropped, which keeps the next job from getting this one's sockets.
        let channel = channel.lock_owned().await;
        let exchange = tokio::task::spawn_blocking(move || hand_over(&channel, &job));
        let [result, talk] = exchange.await.map_err(io::Error::other)??;
        Ok((Pending { result: stream_from(result)?, _place: place }, stream_from(talk)?))
    }

    pub async fn run(&self, job: Job) -> Result<Vec<u8>, BrokerError> {
        self.start(job).await?.0.finish().await
    }
}

/// Returns the sockets for the job's result and for its conversation.
fn hand_over(channel: &Channel, job: &Job) -> Result<[OwnedFd; 2], BrokerError> {
    let closed = || io::Error::from(io::ErrorKind::UnexpectedEof);
    channel.send(job)?;
    let (started, result) = channel.receive_with::<Started>()?.ok_or_else(closed)?;
    started.map_err(BrokerError::Failed)?;
    let ((), talk) = channel.receive_with()?.ok_or_else(closed)?;
    // The kernel drops a descriptor for which this process has no room.
    let (result, talk) = result.zip(talk).ok_or(io::Error::from(rustix::io::Errno::MFILE))?;
    Ok([result, talk])
}

fn stream_from(socket: OwnedFd) -> io::Result<UnixStream> {
    rustix::io::ioctl_fionbio(&socket, true)?;
    UnixStream::from_std(socket.into())
}

impl Pending {
    pub async fn finish(self) -> Result<Vec<u8>, BrokerError> {
        let mut bytes = Zeroizing::new(Vec::new());
        self.result.take(MAX_RESULT_BYTES).read_to_end(&mut bytes).await?;
        let result: Option<JobResult> = frames::take(&mut &bytes[..]);
        result.ok_or(io::Error::from(io::ErrorKind::UnexpectedEof))?.map_err(BrokerError::Failed)
    }
}
