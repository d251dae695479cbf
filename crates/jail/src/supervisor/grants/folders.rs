//! Works out what a path that is granted during a run brings with it: all that a launch would.

use super::error::{GrantError, Limit};
use crate::Result;
use crate::arguments::Launch;
use crate::inputs::resolve_policy;
use jail_policy::Risk;
use jail_resolve::{Extras, Layout, ResolvedPolicy, Specs, Workspace};
use jail_spec::write_rules::{Area, WriteRules};
use jail_spec::{AddedRoot, MountSpec, Origin, Rights, Source, Tier};
use jail_sys::files::FileError;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub struct Folder<'a> {
    pub path: &'a Path,
    pub is_writable: bool,
}

impl Folder<'_> {
    /// Why the running jail can't take it. This looks at none of the host's files.
    pub fn limit(&self, specs: Specs<'_>, mounts: &[MountSpec]) -> Option<Limit> {
        // Landlock looks for a rule in every mount on the way up.
        let has_rule = |mount: &MountSpec| {
            self.path.starts_with(&mount.path)
                && mount.rights == Rights::Write
                && matches!(&mount.source, Source::Memory | Source::Private(_))
        };
        if specs.mechanisms.mounts.is_shared() {
            Some(Limit::NoMounts)
        } else if self.is_writable && !specs.mechanisms.has_gate() {
            Some(Limit::NoGate)
        } else if !mounts.iter().any(has_rule) {
            Some(Limit::NoRule)
        } else {
            // A grant for writing may lie over one for reading, since it brings its own masks.
            let is_covered = |mount: &MountSpec| {
                mount.path.starts_with(self.path)
                    && !matches!(mount.source, Source::Link(_))
                    && !(mount.path == self.path && mount.source == Source::Host && mount.read_only)
            };
            mounts.iter().any(is_covered).then_some(Limit::Overlap)
        }
    }

    /// The run's policy with this grant, held to the ceilings. Also the risk that it takes, if that
    /// has been accepted.
    pub fn resolve(
        &self,
        launch: &Launch,
        specs: Specs<'_>,
    ) -> Result<(ResolvedPolicy, Option<Risk>)> {
        let mut options = launch.options.clone();
        let (flag, list) = if self.is_writable {
            ("--write", &mut options.write)
        } else {
            ("--read", &mut options.read)
        };
        list.push(self.path.to_owned());
        let policy = resolve_policy(specs.host, &options, &launch.command)?;
        let files = &policy.filesystem;
        if !files.read.iter().chain(&files.write).any(|rule| rule.value == self.path) {
            return Err(GrantError::Moved(self.path.into()).into());
        }
        let risk = policy.risk_of_grant(specs.host, self.path, &Origin::new(Tier::Flag, flag));
        Ok((policy, risk))
    }

    /// The mounts to add, with the path's own first, and the gate's part. `None` if the path needs
    /// another tree too, as a linked worktree does. `rules` are those in force.
    pub fn lay_out(
        &self,
        policy: &ResolvedPolicy,
        specs: Specs<'_>,
        rules: &WriteRules,
    ) -> Result<Option<(Vec<MountSpec>, Option<AddedRoot>)>> {
        let Specs { host, mechanisms, layout: at_launch, .. } = specs;
        let workspace = Workspace::find(host, policy)?;
        let places = at_launch.places.clone();
        let layout = Layout::new(host, policy, &workspace, mechanisms, places, &Extras::default())?;
        if layout.hides(self.path) {
            return Err(GrantError::Hidden(self.path.into()).into());
        }
        let rights = if self.is_writable { Rights::Write } else { Rights::Read };
        let mut mounts = vec![MountSpec::new(self.path, Source::Host, rights)];
        mounts
            .extend(layout.overmounts.iter().filter(|it| it.path.starts_with(self.path)).cloned());
        if !self.is_writable {
            return Ok(Some((mounts, None)));
        }
        let is_in_force = |tree: &Path| rules.root_of(tree).is_some_and(|it| it.area == Area::Work);
        if !workspace.writable.iter().all(|tree| tree.starts_with(self.path) || is_in_force(tree)) {
            return Ok(None);
        }
        jail_state::masks::remember(&host.project_state(), &layout.masks)?;
        let trees =
            rules.roots.iter().filter(|root| root.area == Area::Work).map(|root| &*root.path);
        let lock_ranges =
            jail_state::lock_ranges::of_trees(&host.state_dir, trees.chain([self.path]))?;
        let top = self.path.symlink_metadata().map_err(FileError::at("examine", self.path))?;
        let id = (top.dev(), top.ino());
        let root = AddedRoot { path: self.path.into(), id, rules: layout.rules, lock_ranges };
        Ok(Some((mounts, Some(root))))
    }
}
