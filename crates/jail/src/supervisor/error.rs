//! The supervisor's own reasons for refusing or ending a run.

use jail_spec::text::printable;
use jail_spec::{Explain, Failure, Mode, Origin};
use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this is already inside a jail, and jails don't nest")]
    Nested,
    #[error("standard {stream} is {what}, which would lead out of the jail")]
    UnsafeStream { stream: &'static str, what: &'static str },
    #[error("{mode} mode is above the ceiling in {ceiling}")]
    ModeAboveCeiling { mode: Mode, ceiling: Origin },
    #[error("{}; and landlock mode is above the ceiling in {ceiling}", .no_namespaces.cause)]
    NoModeLeft { no_namespaces: Failure, ceiling: Origin },
    #[error("{mode} mode doesn't work here: {source}")]
    ModeFailed { mode: Mode, source: jail_launcher::Error },
    #[error(
        "{0}: limits.processes can't be enforced: root is exempt from the rlimit, and no cgroup v2 is delegated"
    )]
    ProcessLimitUnenforceable(Origin),
    #[error("[limits] can't be enforced: can't make a cgroup in {}: {source}", printable(parent))]
    Cgroup { parent: PathBuf, source: io::Error },
    #[error("can't publish port {port}: {source}")]
    Publish { port: u16, source: io::Error },
    #[error("{origin}: can't reach {}: {source}", printable(sink))]
    Sink { origin: Origin, sink: PathBuf, source: io::Error },
    #[error("THE PROJECT MAY HOLD PLANTED FILES: the check at exit failed: {}", .0.cause)]
    NotQuarantined(Failure),
    #[error("a path that the hook needs now leads to {}", printable(.0))]
    GrantMoved(PathBuf),
    #[error("the egress process died, so the run was ended")]
    EgressDied,
    #[error("{0} sent a message out of turn, so the run was ended")]
    OutOfTurn(&'static str),
    #[error("can't {step}: {source}")]
    Step { step: &'static str, source: io::Error },
}

impl Error {
    /// For `map_err`.
    pub fn at<E: Into<io::Error>>(step: &'static str) -> impl FnOnce(E) -> Error {
        move |source| Error::Step { step, source: source.into() }
    }
}

impl Explain for Error {
    fn remedy(&self) -> Option<String> {
        let remedy = match self {
            Error::Nested => "run the command without `jail --`: this jail confines it too",
            Error::UnsafeStream { .. } => "use a file, a pipe or a terminal",
            Error::ModeAboveCeiling { .. } | Error::NoModeLeft { .. } => {
                "use a mode that it lists, or ask your administrator"
            }
            Error::ModeFailed { mode: Mode::Landlock, .. } => "`jail doctor` says how to mend that",
            Error::ModeFailed { .. } => {
                "`jail doctor` says how to mend that; --mode landlock is weaker, but needs no namespaces"
            }
            Error::ProcessLimitUnenforceable(_) => {
                "run as another user, or under `systemd-run --scope -p Delegate=yes`, or remove the limit"
            }
            Error::Cgroup { .. } => "mend the cgroup's delegation, or remove the limits",
            Error::GrantMoved(_) => "find out what made that link; `jail ps` lists running jails",
            Error::Publish { .. } => "free the port, or choose another",
            Error::Sink { .. } => {
                "start syslog or journald, or make the file writable; or set `log.optional = true` there"
            }
            Error::NotQuarantined(_) => {
                "look for new hooks and settings files before you run anything in it"
            }
            Error::EgressDied | Error::OutOfTurn(_) | Error::Step { .. } => {
                "start again; --verbose shows each step"
            }
        };
        Some(remedy.into())
    }
}
