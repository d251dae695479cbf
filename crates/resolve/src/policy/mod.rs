//! Reads the policy, and holds it against this machine.

mod grants;
mod layers;
mod lint;
mod risks;

pub use grants::output_file;
pub use layers::{Loaded, MANAGED_DIR, ProjectFile, Request, load, load_alone, load_what_parses};
pub use lint::lint;

use crate::error::Error;
use crate::host::trace::Trace;
use crate::host::{HostPaths, SensitivePaths};
use jail_policy::{BoundedGrant, Policy, Risk};
use jail_spec::{Notice, Origin, Tier};
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

/// A [`Policy`] whose paths are free of links, within its ceilings, and of accepted risks only.
pub struct ResolvedPolicy {
    policy: Policy,
    pub sensitive: SensitivePaths,
    pub notices: Vec<Notice>,
    /// Every policy file that a later launch would read, whether or not it exists now.
    pub(crate) files: Vec<PathBuf>,
    /// The way to each granted path.
    pub(crate) grants: Vec<Trace>,
}

impl ResolvedPolicy {
    pub fn new(host: &HostPaths, request: Request) -> Result<ResolvedPolicy, Error> {
        let _span = tracing::debug_span!("resolve_policy").entered();
        let Loaded { mut policy, mut files, mut notices } = load(host, request)?;
        let grants = grants::resolve(host, &mut policy, &mut notices)?;
        files.extend(policy.log.files.iter().map(|rule| rule.value.clone()));
        if let Err(above) = policy.check_ceilings(BoundedGrant::Project(host.project.clone()))
            && !is_blank(&host.project)
        {
            return Err(Error::ProjectAboveCeiling(above));
        }
        notices.extend(policy.apply_ceilings()?);
        notices.extend(policy.lift_warnings());
        let sensitive = SensitivePaths::find(host, &policy);
        for taken in risks::find(host, &policy, &sensitive) {
            policy.require_accepted(taken.risk, &taken.grant, &taken.origin)?;
        }
        Ok(ResolvedPolicy { policy, sensitive, notices, files, grants })
    }

    /// Keeps the command from changing a file that `jail` will write.
    pub fn seal(&mut self, file: &Path) {
        self.files.push(file.to_owned());
    }

    /// The risks that granting `path` would take, whether or not they have been accepted.
    pub fn risks_of_grant(&self, host: &HostPaths, path: &Path, is_writable: bool) -> Vec<Risk> {
        let (mut alone, origin) = (self.policy.clone(), Origin::new(Tier::Flag, "the grant"));
        let files = &mut alone.filesystem;
        files.read.clear();
        files.write.clear();
        let rules = if is_writable { &mut files.write } else { &mut files.read };
        rules.push(origin.rule(path.to_owned()));
        let risks = risks::find(host, &alone, &self.sensitive).into_iter();
        risks.filter(|taken| taken.origin == origin).map(|taken| taken.risk).collect()
    }
}

/// Leaves the log files that a launch would accept, for when it has been refused for any reason.
pub fn keep_safe_log_files(host: &HostPaths, policy: &mut Policy) {
    policy
        .log
        .files
        .retain_mut(|rule| output_file(host, &rule.value).map(|end| rule.value = end).is_ok());
    let risky = risks::find(host, policy, &SensitivePaths::find(host, policy));
    let mut files = std::mem::take(&mut policy.log.files);
    files.retain(|rule| {
        rule.origin.tier == Tier::Managed
            || risky.iter().all(|taken| taken.origin != rule.origin)
                && policy.check_ceilings(BoundedGrant::Write(rule.value.clone())).is_ok()
    });
    policy.log.files = files;
}

/// A folder with nothing to read, such as `jail doctor` makes for a trial, may lie anywhere.
fn is_blank(project: &Path) -> bool {
    let is_empty_file = |entry: std::io::Result<std::fs::DirEntry>| {
        entry.and_then(|it| it.metadata()).is_ok_and(|it| it.is_file() && it.len() == 0)
    };
    project.read_dir().is_ok_and(|mut entries| entries.all(is_empty_file))
}

impl Deref for ResolvedPolicy {
    type Target = Policy;

    fn deref(&self) -> &Policy {
        &self.policy
    }
}

/// Logins and registries change the network rules afterwards. A path must never be added this way.
impl DerefMut for ResolvedPolicy {
    fn deref_mut(&mut self) -> &mut Policy {
        &mut self.policy
    }
}
