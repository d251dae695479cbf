//! Everything that the egress process needs. It holds no secret, apart from a login in git's config.

use crate::Rule;
use crate::forge::ForgeSpec;
use crate::network::{HostRule, KnownHost, Network, RegistrySpec};
use serde::Deserialize;
use std::path::PathBuf;

#[derive(Clone, Debug)]
pub struct EgressSpec {
    /// Resolved, with the ceilings applied and the registries' hosts added.
    pub network: Network,
    /// Each `ceiling.hosts`. A download host that is found during the run must lie within all.
    pub host_ceilings: Vec<Rule<Vec<HostRule>>>,
    pub registries: Vec<RegistrySpec>,
    pub github: Option<GitHubAccess>,
    /// The project's push remote as it stood at launch, unless a jailed command chose it.
    pub push_remote: PushRemote,
    pub forge: ForgeSpec,
    /// `PATH`, less anything that the jail can write.
    pub search_path: Vec<PathBuf>,
    /// The trees that a jailed command can have written to.
    pub distrusted: Vec<PathBuf>,
    /// Where the run's certificates will be readable inside.
    pub support_dir: PathBuf,
    /// They share a variable with the option that names those certificates.
    pub java_options: Vec<String>,
    /// For what is worth keeping from one run to the next.
    pub state_dir: PathBuf,
    /// Names that clients dial by their own addresses, and not by one from the stub.
    pub known_hosts: Vec<KnownHost>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PushRemote {
    None,
    Url(String),
    /// It appeared while a jail ran, so it gets no token.
    AddedByARun,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GitHubAccess {
    Read,
    Push,
}
