//! The messages that pass between the processes, once each has its spec.

use crate::git_config::GitKey;
use crate::network::HostRule;
use crate::versions::{Settled, StagedChange};
use crate::write_rules::Selector;
use crate::{Event, Failure, Notice, Rule};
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
    Start { variables: Vec<(String, String)> },
    /// The supervisor got this signal.
    Signal(i32),
    /// A live grant, which lifts the built-in protections from some paths.
    Unprotect(Rule<Selector>),
    /// A live grant, which lets git config gain or lose one key.
    AllowGitKey(GitKey),
}

/// From init to the supervisor.
#[derive(Debug, Serialize, Deserialize)]
pub enum InitReport {
    /// Init has the namespaces that it was started for, if any, and waits for its spec.
    Alive,
    /// The system doesn't let this user have namespaces. Init is ending.
    NamespacesNotPermitted(Failure),
    /// Comes with a descriptor that the supervisor needs in order to keep the overmounts in place.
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
    /// The oldest unanswered [`InitCommand::Unprotect`] or [`InitCommand::AllowGitKey`] is in force.
    Unprotected,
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
    UserNamespace,
    MountNamespace,
    Root,
}

/// From the supervisor to the egress process.
#[derive(Debug, Serialize, Deserialize)]
pub enum EgressCommand {
    Allow(Rule<HostRule>),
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
    /// The oldest unanswered [`EgressCommand::Allow`] is in force.
    Granted,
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
