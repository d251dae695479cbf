//! Looks at the machine and the project, and turns a policy into a [`Plan`].
//!
//! Whatever an earlier run could write is hostile here. Nothing in this crate runs a program, and a
//! link that lies in a writable tree never earns a grant.
#![forbid(unsafe_code)]

mod aftermath;
mod agent;
mod assemble;
mod environment;
pub mod files;
mod git;
mod grants;
mod guarding;
mod hiding;
mod home;
mod layers;
mod masks;
mod plan;
mod protect;
mod quarantine;
mod read_only;
mod scan;
mod site;
mod survey;
mod system;
mod tools;
pub mod trace;
pub mod trust;
mod views;

pub use agent::{Loan, collect_logins, forget_logins};
pub use assemble::{Extras, Launch};
pub use grants::lint;
use jail_spec::{MountSpec, Rights, Source};
pub use layers::{Loaded, MANAGED_DIR, ProjectFile, Request, load, load_alone};
pub use masks::STAND_IN;
pub use plan::{Command, Outline, Plan};
pub use site::Site;
pub use survey::Survey;

use jail_spec::text::printable;
use std::path::Path;

/// Why a run can't start: the cause and then, on a new line, the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Policy(#[from] jail_policy::Error),
    #[error("{0}\ncheck the path, its permissions and the free space")]
    File(#[from] jail_sys::files::FileError),
    #[error("{0}")]
    Refused(String),
    #[error("can't {action} {path}: {source}\ncheck the path, its permissions and the free space")]
    Io { action: &'static str, path: String, source: std::io::Error },
}

impl Error {
    /// For `map_err`.
    pub fn io<E: Into<std::io::Error>>(
        action: &'static str,
        path: &Path,
    ) -> impl FnOnce(E) -> Error {
        move |source| Error::Io { action, path: printable(path), source: source.into() }
    }
}
