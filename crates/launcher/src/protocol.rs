//! The messages between the launcher and init.

use crate::limits::Rlimits;
use jail_resolve::{Outline, Plan};
use jail_spec::Event;
use jail_spec::Rule;
use jail_spec::write_rules::{Selector, WriteRules};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// Make a start, while the launcher is still planning.
    Prepare(Outline),
    /// Build the rest of the jail.
    Build(Box<Plan>),
    /// Run the command. Comes with the `cgroup.procs` to join, if any.
    Start(Start),
    /// The gate's rules. They follow `Start`, so that init reads them while the command loads.
    WriteRules(Box<WriteRules>),
    /// The launcher got this signal.
    Signal(i32),
    Unprotect(Rule<Selector>),
}

/// What only becomes known while the jail is being built.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Start {
    /// Variables that the plan doesn't set already.
    pub variables: Vec<(String, String)>,
    pub rlimits: Rlimits,
    /// A descriptor is lost without a word if its receiver has no room for it.
    pub has_cgroup: bool,
    /// When to kill the command. Init sees to that, since the command can stall the launcher's terminal.
    pub time_limit: Option<std::time::Duration>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// The namespaces work.
    Usable,
    /// Comes with the user namespace, and then again with the mount namespace.
    Namespace,
    Unused,
    Unused2,
    /// The cause and the remedy. Init is ending.
    Failed(String),
    Event(Event),
    Stopped(i32),
    Continued,
    /// One `Order::Signal` is dealt with, and a continuation that it caused has been reported.
    Signalled,
    Unprotected,
    /// The command has ended with this status, and nothing that it started is left.
    Exited {
        status: u8,
        signal: Option<i32>,
    },
}
