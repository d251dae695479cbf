//! Why a run can't start, or can't be checked when it is over.

use jail_spec::text::{printable, shell_word};
use jail_spec::{Explain, RuleError};
use jail_state::record::RecordError;
use jail_sys::files::FileError;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Policy(#[from] RuleError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Record(#[from] RecordError),
    #[error("there is no home folder")]
    NoHome,
    #[error("{} {reason}, so it can't be the project", printable(path))]
    Project { path: PathBuf, reason: UnfitProject },
    #[error("{} is managed policy, but isn't owned by root and writable by root alone", printable(.0))]
    ManagedPolicyOwner(PathBuf),
    #[error("{}:{line}: this isn't git config", printable(path))]
    GitConfig { path: PathBuf, line: usize },
    #[error("{} has too many keys, or too long a section name", printable(.0))]
    GitConfigTooLarge(PathBuf),
    #[error("git reads {} as config, but it isn't a regular file", printable(.0))]
    GitConfigNotAFile(PathBuf),
    #[error(
        "`hide` covers more than {limit} tracked files in {}, which git would take for deleted",
        printable(path)
    )]
    TooManyHiddenFiles { path: PathBuf, limit: usize },
    #[error(
        "{} takes git's config past {limit} includes, so jail can't tell what git would run",
        printable(path)
    )]
    TooManyIncludes { path: PathBuf, limit: usize },
    #[error(
        "{} nests git's includes more than {limit} deep, so jail can't tell what git would run",
        printable(path)
    )]
    IncludesTooDeep { path: PathBuf, limit: usize },
    #[error("can't read git's index {}: {damage}", printable(path))]
    Index { path: PathBuf, damage: IndexDamage },
    #[error("git's refs in {} are damaged, or too many to read", printable(.0))]
    Refs(PathBuf),
    #[error("git's core.hooksPath is the work tree itself, so any new file could be a hook")]
    HooksInWorkTree,
    #[error(
        "{} is protected, and holds more than {limit} files to check for links",
        printable(path)
    )]
    TooManyProtectedFiles { path: PathBuf, limit: usize },
    #[error("can't protect {pattern} behind the link to {}", printable(target))]
    PatternBehindLink { pattern: String, target: PathBuf },
    #[error("{} is hidden, and holds the current folder", printable(.0))]
    CurrentFolderHidden(PathBuf),
    #[error("{} holds the private home, so landlock mode can't hide it in a writable folder", printable(.0))]
    StateIsWritable(PathBuf),
    #[error("{} isn't a private folder of this user's, who has no home folder to use instead", printable(.0))]
    ForeignState(PathBuf),
    #[error(transparent)]
    ProjectAboveCeiling(jail_policy::AboveCeiling),
    #[error("--gpu: this machine has no GPU device")]
    NoGpu,
}

impl Explain for Error {
    fn remedy(&self) -> Option<String> {
        let remedy = match self {
            Error::Policy(error) => return error.remedy(),
            Error::File(error) => return error.remedy(),
            Error::Record(error) => return error.remedy(),
            Error::NoHome => "set HOME to an absolute path",
            Error::Project { .. } => "cd into a project's folder first",
            Error::ManagedPolicyOwner(path) => {
                &format!("as root: chown root {0} && chmod go-w {0}", shell_word(path))
            }
            Error::GitConfig { .. } => "mend it, as git needs that too",
            Error::GitConfigTooLarge(_) => "remove the sections that you don't need",
            Error::GitConfigNotAFile(_) => "replace it with one, or remove it",
            Error::TooManyHiddenFiles { .. } => {
                "narrow `hide`; git's history shows a tracked file in any case"
            }
            Error::TooManyIncludes { .. } => "merge some of the included files, or drop some",
            Error::IncludesTooDeep { .. } => {
                "look for a file that includes itself, as git needs that too"
            }
            // A run can damage the index, so each way out must work without starting a jail.
            Error::Index { .. } => {
                "if a run did this, `jail undo` puts it back; or move the file aside and run \
                 `git reset` in that repository, which rebuilds it and keeps your files"
            }
            Error::Refs(_) => {
                "if a run did this, `jail undo` puts them back; `git fsck` says what is wrong"
            }
            Error::HooksInWorkTree => "keep the hooks in a folder of their own",
            Error::TooManyProtectedFiles { .. } => {
                "move what is bulky elsewhere, or list it under filesystem.unprotect"
            }
            Error::PatternBehindLink { .. } => "replace the link with a real folder",
            Error::CurrentFolderHidden(_) => "narrow `hide`",
            Error::StateIsWritable(_) | Error::ForeignState(_) => {
                "set XDG_STATE_HOME to a folder of your own, outside the project and the write grants"
            }
            Error::ProjectAboveCeiling(_) => {
                "work in a folder that it lists, or ask your administrator"
            }
            Error::NoGpu => "install its driver, or drop --gpu",
        };
        Some(remedy.to_owned())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum UnfitProject {
    #[error("is or holds the home folder")]
    HoldsHome,
    #[error("is jail's own")]
    InStateFolder,
    #[error("is shared with the whole machine")]
    Shared,
}

#[derive(Debug, thiserror::Error)]
pub enum IndexDamage {
    #[error(transparent)]
    Unreadable(std::io::Error),
    #[error("it doesn't start as an index does")]
    Signature,
    #[error("it has version {0}, and jail reads 2 to 4")]
    Version(u32),
    #[error("it is cut short")]
    Truncated,
    #[error("it holds a path that can't be decoded")]
    Path,
    #[error("the shared index that it names is missing")]
    SharedIndexMissing,
    #[error("it doesn't fit the shared index that it names")]
    SharedIndexMismatch,
}
