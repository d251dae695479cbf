//! Grants during a run, and what a program inside can ask the supervisor for.
//!
//! It connects to [`ASK_PORT`](crate::network::address::ASK_PORT). The egress process reads the
//! request, within limits, and passes it on. A request grants nothing: only the user does.

use crate::forge::{Service, SshRemote};
use crate::git_config::GitKey;
use crate::network::HostRule;
use crate::raw_path;
use crate::text::printable;
use serde::{Deserialize, Deserializer, Serialize, de};
use std::fmt;
use std::path::PathBuf;

pub const MAX_PROPOSED_BYTES: usize = 1 << 20;
pub const MAX_REQUEST_BYTES: usize = MAX_PROPOSED_BYTES + (16 << 10);
/// With a terminal of its own, the command finds `jail` under these names first on its `PATH`.
pub const SHIMS: [&str; 3] = ["xclip", "wl-paste", "xdg-open"];
/// Where they lie in the support folder.
pub const SHIM_FOLDER: &str = "shims";

/// New kinds go at the end, so that a supervisor of an older release still understands the others.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Grant {
    Host(HostRule),
    /// Within a writable tree it lifts a protection. Elsewhere it adds a tree.
    Write(#[serde(with = "raw_path")] PathBuf),
    GitKey(GitKey),
    Read(#[serde(with = "raw_path")] PathBuf),
    HostPort(u16),
    Publish(u16),
    /// One host, which may also resolve to an address that isn't public.
    Private(HostRule),
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Grant::Host(rule) => rule.fmt(f),
            Grant::Write(path) => write!(f, "writing {}", printable(path)),
            Grant::GitKey(key) => write!(f, "setting {key} in git's config"),
            Grant::Read(path) => write!(f, "reading {}", printable(path)),
            Grant::HostPort(port) => write!(f, "reaching port {port} of this machine"),
            Grant::Publish(port) => write!(f, "publishing port {port} at localhost:{port}"),
            Grant::Private(rule) => write!(f, "{rule}, at a private address"),
        }
    }
}

/// What only the user can decide.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wish {
    Grant(#[serde(deserialize_with = "well_formed")] Grant),
    /// New content for a protected file.
    File(#[serde(with = "raw_path")] PathBuf, Vec<u8>),
    /// A page to open in the user's browser.
    Url(String),
}

/// A git key is judged by its parts, but shown and saved as text. So both must name the same key.
fn well_formed<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Grant, D::Error> {
    match Grant::deserialize(deserializer)? {
        Grant::GitKey(key) if key.to_string().parse().as_ref() != Ok(&key) => {
            Err(de::Error::custom("not a git config key"))
        }
        grant => Ok(grant),
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Unless it `waits`, the answer comes at once.
    Ask { wish: Wish, reason: Option<String>, waits: bool },
    /// This run's refusals. The lines of the log follow the answer.
    Log,
    /// Whether the user has just pasted an image.
    HasImage,
    /// That image, which follows the answer and is given once.
    Image,
    /// A signature for this commit or tag, which follows the answer.
    Sign(Vec<u8>),
    /// A conversation with the project's remote. After a grant, git's own bytes go out. What comes
    /// back is pieces, each after its length in four bytes, and after an empty one the last answer.
    Git(SshRemote, Service),
    /// What `jail audit` needs of this run's policy, which follows the answer.
    Policy,
}

/// Each text is printable.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Answer {
    Granted(String),
    Refused(String),
    /// It is in the queue. Without a dialog, only a command outside can grant it.
    Pending {
        text: String,
        has_dialog: bool,
    },
    /// The proposed file isn't protected, so the asker can write it itself.
    Unprotected,
}

/// What the gate has seen the command try. Only the supervisor can tell whether the host has it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Attempt {
    /// A connection to a loopback port that nothing inside has listened on.
    LocalPort(u16),
    /// A connection to a socket file that isn't there inside.
    Socket(#[serde(with = "raw_path")] PathBuf),
    /// With `--learn`, an open for reading outside the project.
    Read(#[serde(with = "raw_path")] PathBuf),
    /// A server has started to listen.
    Listen(u16),
}
