//! The socket through which `jail allow` reaches a running supervisor. It lies in the run's folder,
//! which nothing inside can see.

use jail_spec::Explain;
use jail_spec::asking::Grant;
use jail_state::runs::Run;
use jail_sys::channel::Channel;
use serde::{Deserialize, Serialize};
use std::io;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Duration;

const TIME_TO_ANSWER: Duration = Duration::from_secs(15);
const TIME_TO_ASK: Duration = Duration::from_secs(1);

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Granted,
    /// The cause and the remedy, already in words, since the two ends may be different releases.
    Refused(String),
}

#[derive(Debug, thiserror::Error)]
pub enum ControlError {
    #[error("can't reach the running jail: {0}")]
    Unreachable(#[from] io::Error),
    #[error("the jail hasn't answered")]
    NoAnswer,
}

impl Explain for ControlError {
    fn remedy(&self) -> Option<String> {
        let remedy = match self {
            ControlError::Unreachable(_) => "`jail ps` shows whether it still runs",
            ControlError::NoAnswer => "if it is suspended, the grant takes effect when it resumes",
        };
        Some(remedy.into())
    }
}

pub fn ask(run: &Run, grant: &Grant) -> Result<Answer, ControlError> {
    let stream = UnixStream::connect(run.control_socket())?;
    stream.set_read_timeout(Some(TIME_TO_ANSWER))?;
    let channel = Channel::from(stream);
    channel.send(grant)?;
    channel.receive().ok().flatten().ok_or(ControlError::NoAnswer)
}

/// `None` for a caller who is somebody else, or says nothing that can be read. That grants nothing.
pub fn accept(listener: &UnixListener) -> Option<(Channel, Grant)> {
    let (stream, _) = listener.accept().ok()?;
    let peer = rustix::net::sockopt::socket_peercred(&stream).ok()?;
    if peer.uid != rustix::process::getuid() && !peer.uid.is_root() {
        return None;
    }
    stream.set_read_timeout(Some(TIME_TO_ASK)).ok()?;
    let channel = Channel::from(stream);
    let grant = channel.receive().ok()??;
    Some((channel, grant))
}
