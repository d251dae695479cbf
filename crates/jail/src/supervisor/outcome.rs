//! What a program needs to know of a run: `--report`, and the status for `--fail-on-refusal`.

use crate::Result;
use crate::arguments::Launch;
use jail_resolve::HostPaths;
use jail_spec::text::printable;
use jail_spec::{EXIT_REFUSED, Event, Kind};
use jail_state::Launched;
use jail_state::remedies::remedy_line;
use jail_sys::files::{self, FileError};
use rustix::fs::{Access, AtFlags, accessat};
use serde::Serialize;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

/// The command exited 0, and something was refused.
pub const EXIT_SOMETHING_REFUSED: u8 = 123;
const VERSION: u32 = 1;

/// It fills up as the launch goes on.
#[derive(Default, Serialize)]
pub struct Outcome {
    pub run: Option<String>,
    #[serde(flatten)]
    pub launched: Option<Launched>,
    /// Whether the command was started.
    pub started: bool,
    pub refusals: Vec<Refusal>,
    /// The lines of the exit summary, and those that didn't fit there.
    pub notices: Vec<String>,
    pub changed: Vec<String>,
}

#[derive(Serialize)]
pub struct Refusal {
    kind: Kind,
    target: String,
    rule: String,
    remedy: Option<String>,
}

impl From<&Event> for Refusal {
    fn from(event: &Event) -> Refusal {
        let remedy = event.remedy.as_ref().map(|it| remedy_line(it, "".as_ref(), true));
        Refusal { kind: event.kind, target: event.target.clone(), rule: event.rule.clone(), remedy }
    }
}

/// Where `--report` goes. It is opened before the command starts, so a bad path costs no run.
pub enum ReportFile {
    /// Such as `/dev/stderr`, or a pipe.
    Stream(File),
    Regular {
        folder: File,
        path: PathBuf,
    },
}

impl ReportFile {
    pub fn open(launch: &Launch) -> Result<Option<ReportFile>> {
        let Some(given) = &launch.report else { return Ok(None) };
        let failed = || FileError::at("write the report to", given);
        if given.starts_with("/dev") && !given.starts_with("/dev/shm") {
            let stream = File::options().append(true).open(given).map_err(failed())?;
            return Ok(Some(ReportFile::Stream(stream)));
        }
        let host = HostPaths::find_anywhere()?;
        let path = jail_resolve::output_file(&host, &host.folder.join(given))?;
        let folder = File::open(path.parent().unwrap_or(&path)).map_err(failed())?;
        // If `jail` is killed, an earlier run's report mustn't pass for this one's.
        if path.symlink_metadata().is_ok() {
            std::fs::remove_file(&path).map_err(failed())?;
        }
        accessat(&folder, ".", Access::WRITE_OK, AtFlags::EACCESS)
            .map_err(FileError::at("write the report to", given))?;
        Ok(Some(ReportFile::Regular { folder, path }))
    }

    /// The path that the command mustn't write.
    pub fn path(&self) -> Option<&Path> {
        match self {
            ReportFile::Stream(_) => None,
            ReportFile::Regular { path, .. } => Some(path),
        }
    }

    pub fn write(self, outcome: &Outcome, ended: &Result) -> Result<(), FileError> {
        #[derive(Serialize)]
        struct Report<'a> {
            version: u32,
            status: u8,
            error: Option<String>,
            #[serde(flatten)]
            outcome: &'a Outcome,
        }
        let status = *ended.as_ref().unwrap_or(&EXIT_REFUSED);
        let error = ended.as_ref().err().map(|failure| printable(&failure.cause));
        let report = Report { version: VERSION, status, error, outcome };
        let fill =
            |file: &mut File| file.write_all((serde_json::to_string(&report)? + "\n").as_bytes());
        match self {
            ReportFile::Stream(mut file) => {
                fill(&mut file).map_err(FileError::at("write", "the report".as_ref()))
            }
            ReportFile::Regular { folder, path } => {
                let _owner = crate::protected_file::write_as_owner(&path)?;
                files::replace_at(folder, path.file_name().unwrap_or_default(), 0o644, fill)
                    .map_err(FileError::at("write the report to", &path))
            }
        }
    }
}
