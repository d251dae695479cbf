//! What `jail`'s processes tell each other, and the pure decisions that they share.
//!
//! The supervisor makes a [`SandboxSpec`] for init and an [`EgressSpec`] for the egress process. Each
//! is complete when it is made and never changes; a later grant is a message. This crate makes no
//! system call and depends on serde alone, because every process links it.

#![forbid(unsafe_code)]

pub mod asking;
pub mod command_line;
pub mod dependencies;
mod egress;
mod error;
mod event;
pub mod forge;
pub mod git_config;
pub mod harmless;
mod mechanisms;
pub mod messages;
pub mod network;
mod origin;
pub mod paths;
pub mod raw_path;
pub mod redaction;
pub mod reftable;
mod sandbox;
pub mod secrets;
pub mod text;
pub mod undo;
pub mod versions;
pub mod view;
pub mod write_rules;

pub use egress::{EgressSpec, GitHubAccess, PushRemote};
pub use error::{Explain, Failure, Notice, When};
pub use event::{Decision, Event, Kind, Remedy};
pub use mechanisms::{EnforcedBy, KernelSupport, Mechanisms, Mode, Namespace, SocketAccess};
pub use network::Registry;
pub use origin::{Origin, Rule, RuleError, Tier};
pub use sandbox::{
    AddedRoot, CommandSpec, GateSpec, LimitSpec, LockRange, MountSpec, OvermountSpec, Owner,
    Rights, SandboxSpec, SignalState, Source,
};

/// The exit status when `jail` itself refuses or fails.
pub const EXIT_REFUSED: u8 = 125;
