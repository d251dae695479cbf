//! What the supervisor and the historian tell each other.

use jail_spec::raw_path;
use jail_spec::versions::{Content, GitState, ObjectName, StagedChange, Version};
use jail_spec::write_rules::WriteRules;
use jail_state::versions::Marks;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::PathBuf;

#[derive(Clone, Serialize, Deserialize)]
pub struct HistorianSpec {
    pub rules: WriteRules,
    pub marks: Marks,
    pub repositories: Vec<RepositorySpec>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct RepositorySpec {
    #[serde(with = "raw_path")]
    pub work_tree: PathBuf,
    #[serde(with = "raw_path")]
    pub common_dir: PathBuf,
    pub is_sha256: bool,
    /// The commits whose history the user had before any run that hasn't been looked over.
    pub trusted_tips: Vec<ObjectName>,
    pub trusted_index: BTreeSet<Version>,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Question {
    /// It comes with the socket on which the gate waits for its `Judgement`.
    Judge(StagedChange),
    /// The new tips and index entries of the spec's first repository. The answer is a [`Survey`].
    Survey(GitState),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Survey {
    /// The changes that the user should see.
    pub findings: Vec<Finding>,
    /// Every version in the new commits and index entries that isn't a known one.
    pub unknown: BTreeSet<Version>,
    /// The objects that are missing, forged, damaged or past a limit. They could hold anything.
    pub unread: BTreeSet<ObjectName>,
    /// Whether any of those is more than the edge of a shallow clone.
    pub is_incomplete: bool,
    /// The objects that hold other content than their names stand for. Git would check that out.
    pub forged: BTreeSet<ObjectName>,
}

#[derive(Serialize, Deserialize)]
pub struct Finding {
    pub version: Version,
    /// The printable name of a ref that leads to it, or "the index".
    pub place: String,
    pub commit: Option<ObjectName>,
    pub content: Option<Content>,
}
