//! Why `audit` or `enforce` couldn't do its work.

use jail_spec::text::printable;
use jail_spec::{Explain, RuleError};
use jail_sys::files::FileError;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;
use std::{fmt, io};

#[derive(Debug, thiserror::Error)]
pub enum AuditError {
    #[error("can't {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{}: {problem}", printable(path))]
    Content { path: PathBuf, problem: ContentError },
    #[error("can't start `{}`: {cause}", printable(program))]
    WrapperStart { program: OsString, cause: io::Error },
    #[error("the probe didn't report: the wrapper {ending}{}", quoted(stderr_tail))]
    NoReport { ending: WrapperEnding, stderr_tail: Vec<String>, probe: PathBuf },
    #[error("these aren't the arguments that this version's audit gives its probe")]
    ProbeArguments,
    #[error("only root can change the machine's agents")]
    NotRoot,
    #[error(transparent)]
    Policy(#[from] RuleError),
}

impl AuditError {
    /// For `map_err`.
    pub(crate) fn system<E: Into<io::Error>>(action: &'static str) -> impl FnOnce(E) -> Self {
        move |cause| AuditError::System { action, cause: cause.into() }
    }
}

impl Explain for AuditError {
    fn remedy(&self) -> Option<String> {
        Some(match self {
            Self::System { .. } => return None,
            Self::Policy(error) => return error.remedy(),
            Self::File(_) => "check its permissions and its filesystem".into(),
            Self::Content { .. } => "correct the file and try again; nothing was changed".into(),
            Self::WrapperStart { .. } => "put the wrapper's whole command after `--`".into(),
            Self::NoReport { probe, .. } => format!(
                "the wrapper must run the command added after its own arguments, let it see {}, \
                 and pass its output on",
                printable(probe)
            ),
            Self::ProbeArguments => "run `jail audit -- WRAPPER`".into(),
            Self::NotRoot => "run it again with sudo, outside any jail".into(),
        })
    }
}

/// Why `enforce` can't use a file that is already there. No variant quotes the file, because it
/// may hold a secret.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum ContentError {
    #[error("it isn't a regular file of at most 4 MiB")]
    NotASmallFile,
    #[error("it isn't valid JSON at line {line}, column {column}")]
    Json { line: usize, column: usize },
    #[error("it isn't valid TOML at line {line}")]
    Toml { line: usize },
    #[error("it doesn't hold an object")]
    NotAnObject,
    #[error("`{key}` has an unexpected type")]
    UnexpectedType { key: String },
    #[error("the hooks need `{key}` to be {needed}")]
    ConflictingValue { key: String, needed: serde_json::Value },
    #[error("it has a key twice")]
    DuplicateKey,
    #[error("it isn't a valid policy; `jail policy check` says why")]
    InvalidPolicy,
    #[error(
        "it is damaged, or from a newer jail; without it, `remove` still finds its own entries"
    )]
    UnreadableRecord,
}

impl ContentError {
    pub(crate) fn at(self, path: impl AsRef<Path>) -> AuditError {
        AuditError::Content { path: path.as_ref().to_owned(), problem: self }
    }
}

#[derive(Debug)]
pub enum WrapperEnding {
    Exited(ExitStatus),
    TimedOut(Duration),
}

impl fmt::Display for WrapperEnding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(f, "ended ({status})"),
            Self::TimedOut(limit) => write!(f, "was stopped after {} seconds", limit.as_secs()),
        }
    }
}

fn quoted(lines: &[String]) -> String {
    lines.iter().map(|line| format!("\n> {}", printable(line))).collect()
}
