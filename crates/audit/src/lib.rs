//! Three questions for any sandbox: what enforces it, what is inside it, and who can change it.
//!
//! A [`Survey`](survey::Survey) gathers evidence wherever it runs. Given a wrapper, the survey runs
//! through it while this process listens outside.
#![forbid(unsafe_code)]

mod account;
mod control;
mod enforce;
mod files;
mod kernel;
mod mounts;
mod network;
mod persistence;
mod report;
mod secrets;
mod sockets;
mod survey;
mod wrapper;
mod writable;

pub use enforce::{Enforce, enforce};
pub use kernel::is_inside;
pub use wrapper::probe;

use jail_spec::text::printable;
use report::Report;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use survey::Survey;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("can't {action}: {cause}")]
    System { action: &'static str, cause: io::Error },
    #[error(
        "can't {action} {}: {cause}\ncheck its permissions and its filesystem",
        printable(path)
    )]
    File { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("{}: {problem}\ncorrect the file and try again; nothing was changed", printable(path))]
    Settings { path: PathBuf, problem: String },
    #[error(
        "can't start `{}`: {cause}\nput the wrapper's whole command after `--`",
        printable(program)
    )]
    WrapperStart { program: OsString, cause: io::Error },
    #[error(
        "the probe didn't report: the wrapper {ending}{said}\n\
         the wrapper must run the command added after its own arguments, let it see {}, and pass its output on",
        printable(probe)
    )]
    NoReport { ending: String, said: String, probe: PathBuf },
    #[error(
        "these aren't the arguments that this version's audit gives its probe\nrun `jail audit -- WRAPPER`"
    )]
    ProbeArguments,
    #[error("only root can change the machine's agents\nrun it again with sudo, outside any jail")]
    NotRoot,
    #[error(transparent)]
    Policy(#[from] jail_policy::Error),
}

impl Error {
    fn system<E: Into<io::Error>>(action: &'static str) -> impl FnOnce(E) -> Error {
        move |cause| Error::System { action, cause: cause.into() }
    }

    fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
        move |cause| Error::File { action, path: path.to_owned(), cause }
    }
}

/// Examines this process's surroundings, or else what `wrapper` makes. 1 if any verdict is "fail".
pub fn audit(json: bool, wrapper: &[OsString]) -> Result<u8, Error> {
    let survey = if wrapper.is_empty() { Survey::take(None)? } else { wrapper::survey(wrapper)? };
    let control = control::examine(&survey, wrapper);
    let report = Report::new(survey.enforcement(), survey.contents, control);
    print(&if json { report.to_json() } else { report.to_text(report::wants_colour()) })?;
    Ok(report.has_failed().into())
}

/// 0 only inside a jail. It is silent there, because agents show a hook's output to the model.
pub fn verify() -> Result<u8, Error> {
    if is_inside() {
        return Ok(0);
    }
    let message = "jail: this process is not inside a jail\n      start it as: jail -- COMMAND\n";
    // The status is the answer, whether or not anyone reads this.
    let _ = io::stderr().write_all(message.as_bytes());
    Ok(1)
}

fn print(text: &str) -> Result<(), Error> {
    let mut stdout = io::stdout();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.map_err(Error::system("write the output")),
    }
}
