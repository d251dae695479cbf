//! Why a running jail can't take a grant.

use jail_spec::text::printable;
use jail_spec::write_rules::Objection;
use jail_spec::{AddedRoot, Explain, Origin};
use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum GrantError {
    #[error("the ceiling in {0} allows no grant while a jail runs")]
    Forbidden(Origin),
    #[error("mounts mode has no gate to vet git's config, so the whole file stays read-only")]
    NoGate,
    #[error("{} stays protected: {}", printable(path), objection.reason)]
    NotLiftable { path: PathBuf, objection: Objection },
    #[error("{} is masked or hidden, and no grant shows it", printable(.0))]
    Hidden(PathBuf),
    #[error("{} has become a link", printable(.0))]
    Moved(PathBuf),
    #[error("{cause}, so {} can only be read for the rest of this run", printable(path))]
    OnlyMounted { path: PathBuf, cause: String },
    #[error("port {0} can't be both published and a host port")]
    BothWays(u16),
    #[error("can't publish port {port}: {source}")]
    Publish { port: u16, source: io::Error },
    /// `command` starts the run again with the grant, and resumes the agent's conversation.
    #[error("{reason}")]
    NeedsRestart { reason: Limit, command: String },
}

/// Why a grant takes a new run.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Limit {
    #[error("mounts mode can't open a new port while it runs")]
    NoListener,
    #[error("mounts mode can't make a path writable while it runs")]
    NoGate,
    #[error("landlock mode can't add a path to a jail that is running")]
    NoMounts,
    #[error("a running jail can only take a path that lies in your home or in a temporary folder")]
    NoRule,
    #[error("a running jail can't take a path that holds, or needs, another of its trees")]
    Overlap,
    #[error("a running jail can take only {} more paths for writing", AddedRoot::MAX)]
    TooMany,
    #[error(
        "this run uses something there outside the jail, to push, sign or refresh a credential"
    )]
    UsedOutside,
}

impl Explain for GrantError {
    fn remedy(&self) -> Option<String> {
        Some(match self {
            GrantError::Forbidden(_) => "add it to your policy, and start again".into(),
            GrantError::NoGate => "set the key outside the jail".into(),
            GrantError::NotLiftable { .. } => "only built-in protections can be lifted".into(),
            GrantError::Hidden(_) => "a masked file takes a new run with --reveal".into(),
            GrantError::Moved(_) => "find out what made that link".into(),
            GrantError::OnlyMounted { .. } => "to write it, start again with --write".into(),
            GrantError::BothWays(_) => "have the server inside use another port".into(),
            GrantError::Publish { .. } => "free the port, or have the server use another".into(),
            GrantError::NeedsRestart { command, .. } => {
                format!("to start again with it: {command}")
            }
        })
    }
}
