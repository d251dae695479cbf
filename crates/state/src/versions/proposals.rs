//! The changes to protected files that wait for `jail review`.

use super::marks::{self, digest_of};
use crate::digest::sha256_hex;
use crate::folders;
use crate::record::{self, Record, RecordError};
use jail_spec::raw_path;
use jail_spec::versions::{Content, HoldReason};
use jail_sys::files::{self, FileError};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// One change to one protected file: either held, or put into git by a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Proposal {
    /// It starts at the project if it lies there, so that the project can be moved.
    #[serde(with = "raw_path")]
    path: PathBuf,
    /// The id of the run that made it.
    pub run: String,
    pub source: Source,
    /// `None` if git's object for it is missing or too large, or is a submodule's commit.
    pub content: Option<Content>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// Git tried to write it. A path has only its latest such change.
    Held(HoldReason),
    /// It is in a commit or in the index, and the file is untouched.
    InGit {
        /// The printable name of a ref, or "the index".
        place: String,
        commit: Option<String>,
        /// The name of its mark as an unaccepted version.
        mark: String,
    },
}

impl Record for Proposal {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = 64 << 20;
    const IF_DAMAGED: &'static str =
        "delete it; `git status` shows which file differs from the commit";
}

/// What `jail review` last showed for one path.
#[derive(Serialize, Deserialize)]
struct Shown {
    digests: BTreeSet<String>,
}

impl Record for Shown {
    const VERSION: u64 = 1;
    const MAX_BYTES: u64 = 16 << 20;
}

/// The proposals of one project.
pub struct Proposals {
    folder: PathBuf,
    project: PathBuf,
}

impl Proposal {
    pub fn is_held(&self) -> bool {
        matches!(self.source, Source::Held(_))
    }

    /// Whether it came from `jail ask --file` or a refused write, and not from git.
    pub fn is_the_agents(&self) -> bool {
        matches!(self.source, Source::Held(HoldReason::Proposed | HoldReason::NamesCode))
    }

    /// Stands for all that `jail review` shows of it.
    fn digest(&self) -> String {
        let content = self.content.as_ref().map(|content| digest_of(&self.path, content));
        sha256_hex(format!("{:?} {content:?}", self.source).as_bytes())
    }

    fn file_name(&self) -> String {
        match &self.source {
            Source::Held(_) => name_for("held", &self.path),
            Source::InGit { mark, .. } => name_for("git", &self.path.join(mark)),
        }
    }
}

fn name_for(kind: &str, path: &Path) -> String {
    format!("{kind}-{}.json", sha256_hex(path.as_os_str().as_bytes()))
}

impl Proposals {
    pub fn of(project_state: &Path, project: &Path) -> Self {
        Proposals { folder: project_state.join("held"), project: project.to_owned() }
    }

    pub fn path_of(&self, proposal: &Proposal) -> PathBuf {
        self.project.join(&proposal.path)
    }

    fn shorten<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.project).unwrap_or(path)
    }

    /// Tells whether the proposal is new.
    pub fn add(
        &self,
        path: &Path,
        run: &str,
        source: Source,
        content: Option<Content>,
    ) -> Result<bool, FileError> {
        let proposal =
            Proposal { path: self.shorten(path).into(), run: run.into(), source, content };
        let is_new = !self.folder.join(proposal.file_name()).exists();
        files::make_private_dir(&self.folder)?;
        record::save(&self.folder, proposal.file_name(), &proposal)?;
        Ok(is_new)
    }

    pub fn remove(&self, proposal: &Proposal) -> Result<(), FileError> {
        marks::remove(&self.folder.join(name_for("shown", &proposal.path)))?;
        marks::remove(&self.folder.join(proposal.file_name()))
    }

    pub fn held_at(&self, path: &Path) -> Result<Option<Proposal>, RecordError> {
        record::load(&self.folder.join(name_for("held", self.shorten(path))))
    }

    /// Takes the held change to `path` off the list. Returns where its content is kept, if it had any
    /// that the file doesn't have by now.
    pub fn set_held_aside(&self, path: &Path) -> Result<Option<PathBuf>, RecordError> {
        let file = self.folder.join(name_for("held", self.shorten(path)));
        let Some(held) = record::load::<Proposal>(&file)? else { return Ok(None) };
        let mut copy = None;
        if let Some(content) = held.content.as_ref().filter(|it| **it != Content::Absent)
            && !self.is_in_place(&held)
        {
            copy = Some(self.keep_replaced(path, content)?);
        }
        // The record of what was shown stays, or the next change could be accepted unseen.
        marks::remove(&file)?;
        Ok(copy)
    }

    /// The held changes, less those that the file has by now.
    pub fn held(&self) -> Result<Vec<Result<Proposal, RecordError>>, FileError> {
        self.load("held-")
    }

    /// The same for what runs put into git.
    pub fn in_git(&self) -> Result<Vec<Result<Proposal, RecordError>>, FileError> {
        self.load("git-")
    }

    fn load(&self, prefix: &str) -> Result<Vec<Result<Proposal, RecordError>>, FileError> {
        let mut found = Vec::new();
        for file in folders::list(&self.folder)? {
            if !file.file_name().unwrap_or_default().as_bytes().starts_with(prefix.as_bytes()) {
                continue;
            }
            match record::load::<Proposal>(&file) {
                Ok(Some(proposal)) if !self.is_in_place(&proposal) => found.push(Ok(proposal)),
                // The user has checked it out, and it mustn't come back when the file next changes.
                Ok(Some(proposal)) if proposal.is_held() => self.remove(&proposal)?,
                Ok(_) => {}
                Err(error) => found.push(Err(error)),
            }
        }
        Ok(found)
    }

    fn is_in_place(&self, proposal: &Proposal) -> bool {
        let current = jail_sys::content::read(&self.path_of(proposal));
        current.is_ok_and(|current| Some(current) == proposal.content)
    }

    /// Notes that the user has seen these proposals, which all have one path.
    pub fn note_shown(&self, proposals: &[Proposal]) -> Result<(), FileError> {
        let Some(first) = proposals.first() else { return Ok(()) };
        let shown = Shown { digests: proposals.iter().map(Proposal::digest).collect() };
        record::save(&self.folder, name_for("shown", &first.path), &shown)
    }

    /// Whether the user saw this very change when its path was last shown. `None` if it never was.
    pub fn was_shown(&self, proposal: &Proposal) -> Result<Option<bool>, RecordError> {
        let shown: Option<Shown> =
            record::load(&self.folder.join(name_for("shown", &proposal.path)))?;
        Ok(shown.map(|shown| shown.digests.contains(&proposal.digest())))
    }

    /// Keeps a copy of what an accepted change replaces, and returns where that is.
    pub fn keep_replaced(&self, path: &Path, content: &Content) -> Result<PathBuf, FileError> {
        let folder = self.folder.join("replaced").join(&digest_of(path, content)[..12]);
        let name = path.file_name().unwrap_or_default();
        files::make_private_dir(&folder)?;
        files::write(&folder, name.as_ref(), content.bytes(), 0o600)?;
        Ok(folder.join(name))
    }
}
