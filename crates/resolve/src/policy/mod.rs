//! Reads the policy, and holds it against this machine.

mod grants;
mod layers;
mod lint;
mod risks;

pub use layers::{Loaded, MANAGED_DIR, ProjectFile, Request, load, load_alone};
pub use lint::lint;

use crate::error::Error;
use crate::host::trace::Trace;
use crate::host::{HostPaths, SensitivePaths};
use jail_policy::{Policy, Risk};
use jail_spec::{Notice, Origin};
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
        let Loaded { mut policy, files, mut notices } = load(host, request)?;
        let grants = grants::resolve(host, &mut policy)?;
        notices.extend(policy.apply_ceilings()?);
        notices.extend(policy.lift_warnings());
        let sensitive = SensitivePaths::find(host, &policy);
        for taken in risks::find(host, &policy, &sensitive) {
            policy.require_accepted(taken.risk, &taken.grant, &taken.origin)?;
        }
        Ok(ResolvedPolicy { policy, sensitive, notices, files, grants })
    }

    /// The risk that granting `path` by this flag takes. Any risk here has been accepted.
    pub fn risk_of_grant(&self, host: &HostPaths, path: &Path, flag: &Origin) -> Option<Risk> {
        let mut alone = self.policy.clone();
        for rules in [&mut alone.filesystem.read, &mut alone.filesystem.write] {
            rules.retain(|rule| rule.value == path);
        }
        let mut risks = risks::find(host, &alone, &self.sensitive).into_iter();
        risks.find(|taken| taken.origin == *flag).map(|taken| taken.risk)
    }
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
