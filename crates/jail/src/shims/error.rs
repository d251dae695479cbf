//! Why `jail hooks` refuses or fails.

use jail_spec::Explain;
use jail_spec::git_config::ParseError;
use jail_spec::text::printable;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("`jail hooks` has no effect from inside a jail")]
    InsideJail,
    #[error("{} is not a git repository, or its git folder doesn't point back", printable(.0))]
    NoRepository(PathBuf),
    #[error("{} lies in the repository, where a run could replace it", printable(.0))]
    ProgramInRepository(PathBuf),
    #[error("{} exists, so another program is changing git's config", printable(.0))]
    ConfigLocked(PathBuf),
    #[error("can't understand {}: {cause}", printable(path))]
    ConfigDamaged { path: PathBuf, cause: ParseError },
    #[error("the last line of {} is continued, so nothing can follow it", printable(.0))]
    ConfigUnfinished(PathBuf),
    #[error("{} is missing or damaged", printable(.0))]
    SettingsDamaged(PathBuf),
    #[error("{} was written by a newer jail", printable(.0))]
    SettingsTooNew(PathBuf),
    #[error(
        "the shim {} doesn't belong to a repository at {}",
        printable(shim),
        printable(project)
    )]
    ForeignShim { shim: PathBuf, project: PathBuf },
    #[error("the hook is gone, but git takes its shim for it")]
    StaleShim,
    #[error("the hook uses Git LFS, but git-lfs isn't on the PATH outside the project")]
    NoLfs,
    #[error("Git LFS's settings changed while the pre-push hook ran, so nothing was uploaded")]
    LfsChanged,
    #[error("some hooks still don't run in a jail")]
    NotInForce,
}

impl Explain for Error {
    fn remedy(&self) -> Option<String> {
        let remedy = match self {
            Error::InsideJail => "run it in a terminal outside",
            Error::NoRepository(_) => {
                "run it in a work tree, after `git worktree repair` if need be"
            }
            Error::ProgramInRepository(_) => "install jail elsewhere, and use that one",
            Error::ConfigLocked(_) => "try again; if no git is running, remove that file",
            Error::ConfigDamaged { .. } | Error::ConfigUnfinished(_) => "correct it, and try again",
            Error::SettingsDamaged(_) | Error::StaleShim => "to mend it: jail hooks install",
            Error::SettingsTooNew(_) => "upgrade jail, or run: jail hooks remove",
            Error::ForeignShim { .. } => "run git in that repository's work tree",
            Error::NoLfs => "install git-lfs",
            Error::LfsChanged => "read .lfsconfig and `git lfs env` before you push again",
            Error::NotInForce => "remove the settings that are named above",
        };
        Some(remedy.to_owned())
    }
}
