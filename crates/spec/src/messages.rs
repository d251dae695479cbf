//! The messages that pass between the processes, once each has its spec.

use crate::asking::{Answer, Attempt, Request};
use crate::git_config::GitKey;
use crate::network::{Host, HostRule};
use crate::versions::{Settled, StagedChange};
use crate::write_rules::Selector;
use crate::{AddedRoot, Event, Failure, Notice, Rule};
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;

/// The first message to an init that has namespaces: whom to map into its user namespace.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct UserIds {
    pub user: u32,
    pub group: u32,
}

/// From the supervisor to init.
#[derive(Debug, Serialize, Deserialize)]
pub enum InitCommand {
    /// Every process is ready, so the command may run. The variables are those of
    /// [`EgressEnvironment`], which only the process that has read the secrets can make.
    Start {
        variables: Vec<(String, String)>,
        is_in_foreground: bool,
    },
    /// The supervisor got this signal.
    Signal(i32),
    /// The same for the command's whole process group, on a terminal of its own.
    SignalGroup(i32),
    /// Whether the command is in the foreground of its own terminal.
    Foreground(bool),
    Grant(GateGrant),
}

/// A live grant that the gate has a part in.
#[derive(Debug, Serialize, Deserialize)]
pub enum GateGrant {
    /// Lifts the built-in protections from some paths.
    Unprotect(Rule<Selector>),
    /// Lets git config gain or lose one key.
    GitKey(GitKey),
    HostPort(u16),
    /// Only on the host's network. Elsewhere the egress process publishes.
    Publish(u16),
    Root(Box<AddedRoot>),
}

/// From init to the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum InitReport {
    /// Init has the namespaces that it was started for, if any, and waits for its spec.
    Alive,
    /// The system doesn't let this user have namespaces. Init is ending.
    NamespacesNotPermitted(Failure),
    /// Comes with a descriptor that the supervisor needs in order to add to the jail.
    Handle(JailHandle),
    /// Every wall is up, and the command waits for [`InitCommand::Start`].
    Ready,
    /// The run can't start, or can't go on. Init is ending.
    Failed(Failure),
    Event(Event),
    Stopped(i32),
    Continued,
    /// One [`InitCommand::Signal`] is dealt with, and a continuation that it caused is reported.
    Signalled,
    /// The answer to the oldest unanswered [`InitCommand::Grant`].
    Granted(Result<(), Failure>),
    Attempt(Attempt),
    /// Comes with a socket, on which the gate waits for a `Judgement`.
    Staged(StagedChange),
    Settled(Settled),
    /// The command couldn't be executed. [`InitReport::Exited`] follows, with a shell's status.
    NotExecuted(Failure),
    /// The command has ended with this status, and nothing that it started is left.
    Exited {
        status: u8,
        signal: Option<i32>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum JailHandle {
    /// The support folder, where it can be written.
    SupportDir,
    UserNamespace,
    MountNamespace,
    Root,
}

/// From the supervisor to the egress process.
#[derive(Debug, Serialize, Deserialize)]
pub enum EgressCommand {
    /// With a name, that may also resolve to a private address.
    Allow(Rule<HostRule>, Option<Host>),
    HostPort(Rule<u16>),
    /// Comes with a listener on the host's loopback.
    Publish,
    /// The answer to [`EgressReport::Asked`]. It may come with a file, whose bytes follow it.
    Answer(u64, Answer),
}

/// From the egress process to the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum EgressReport {
    /// The secrets are read. The process now waits for [`EgressFd::SupportDir`].
    Prepared(EgressEnvironment),
    /// The certificates are written, and the process has confined itself.
    Ready,
    /// The run can't start, or can't go on.
    Failed(Failure),
    Event(Event),
    /// The oldest unanswered grant is in force.
    Granted,
    /// A request from inside, and the number by which to answer it.
    Asked(u64, Request),
    /// That asker has stopped waiting.
    Abandoned(u64),
    /// The command has ended, and its bytes are still on their way to these servers.
    Uploading {
        targets: Vec<String>,
        /// Whether any have left since the last such report.
        has_moved: bool,
    },
    /// The connection to this server broke before the ended command's last bytes had left.
    UploadFailed(String),
    /// No upload is left.
    Drained,
}

/// What the command needs in order to use the network. It holds no secret.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct EgressEnvironment {
    pub variables: Vec<(String, String)>,
    pub notices: Vec<Notice>,
}

/// From init or the gate to the egress process. Each comes with one descriptor.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum EgressFd {
    /// The support folder, for the run's certificates. It comes first.
    SupportDir,
    /// The bound UDP socket of the DNS stub.
    Dns,
    /// A TCP listener. Each connection's local address is the destination that its client dialled.
    Listener,
    /// The far end of a TCP connection that a client dialled to this destination.
    Connection(SocketAddr),
    /// A new TCP socket on the jail's network, in answer to [`WantSocket`]. Answers keep their order.
    Socket,
}

/// From the egress process to init: a published port needs a socket to dial the server inside.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct WantSocket {
    pub ipv6: bool,
}
