//! Works out what a path that is granted during a run brings with it: all that a launch would.

use super::error::{GrantError, Limit};
use super::trust::Trust;
use crate::Result;
use crate::arguments::{Launch, Options};
use crate::inputs::resolve_policy;
use jail_resolve::{Extras, Layout, ResolvedPolicy, Specs, Workspace};
use jail_spec::forge::ForgeSpec;
use jail_spec::write_rules::{Area, WriteRules};
use jail_spec::{AddedRoot, MountSpec, Notice, Rights, Source};
use jail_sys::files::FileError;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct Folder<'a> {
    pub path: &'a Path,
    pub is_writable: bool,
    /// The trees that have been granted for writing since the launch.
    pub added: &'a [PathBuf],
}

/// The part of a launch's layout that is due to one folder.
pub struct Addition {
    /// The folder's own comes first.
    pub mounts: Vec<MountSpec>,
    /// Those of the mounts that fall off when the host replaces a file.
    pub overmounts: Vec<MountSpec>,
    pub notices: Vec<Notice>,
    /// The gate's part, if the folder is writable.
    pub root: Option<AddedRoot>,
    /// The whole layout that it was taken from.
    pub layout: Layout,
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
        } else if self.is_writable && self.added.len() >= AddedRoot::MAX {
            Some(Limit::TooMany)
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

    /// Whether the command could then change what the broker runs. That process keeps to what was
    /// trusted at launch, and a program that it has started may be reading the folder already.
    pub fn is_used_outside(&self, specs: Specs<'_>, forge: &ForgeSpec) -> bool {
        let names = jail_egress::brokered_programs(forge, &specs.policy.network.credentials);
        if !self.is_writable || names.is_empty() {
            return false;
        }
        let (at_launch, with_it) = (Trust::new(specs, &[]), Trust::new(specs, &[self.path.into()]));
        !at_launch.programs().agrees_with(&with_it.programs(), &names)
    }

    /// The options of a launch that has the run's writable trees as they are now.
    fn options_without(&self, launch: &Launch) -> Options {
        let mut options = launch.options.clone();
        options.write.extend(self.added.iter().filter(|tree| tree.exists()).cloned());
        options
    }

    /// The run's policy with this grant, held to the ceilings and to the accepted risks.
    pub fn resolve(&self, launch: &Launch, specs: Specs<'_>) -> Result<ResolvedPolicy> {
        let mut options = self.options_without(launch);
        let list = if self.is_writable { &mut options.write } else { &mut options.read };
        list.push(self.path.to_owned());
        let policy = resolve_policy(specs.host, &options, &launch.command)?;
        let files = &policy.filesystem;
        if !files.read.iter().chain(&files.write).any(|rule| rule.value == self.path) {
            return Err(GrantError::Moved(self.path.into()).into());
        }
        Ok(policy)
    }

    /// `None` if the path needs another tree too, as a linked worktree does. `rules` are those in force.
    pub fn lay_out(
        &self,
        launch: &Launch,
        specs: Specs<'_>,
        rules: &WriteRules,
    ) -> Result<Option<Addition>> {
        let (workspace, layout) = lay_out_whole(specs, &self.resolve(launch, specs)?)?;
        if layout.hides(self.path) {
            return Err(GrantError::Hidden(self.path.into()).into());
        }
        let is_in_force = |tree: &Path| {
            rules.root_of(tree).is_some_and(|it| it.area == Area::Work)
                || self.added.iter().any(|added| tree.starts_with(added))
        };
        let is_served = |tree: &PathBuf| tree.starts_with(self.path) || is_in_force(tree);
        if self.is_writable && !workspace.writable.iter().all(is_served) {
            return Ok(None);
        }
        let lies_in_it = |mount: &&MountSpec| {
            mount.rights == Rights::Inherited
                && mount.path.parent().is_some_and(|parent| parent.starts_with(self.path))
        };
        let rights = if self.is_writable { Rights::Write } else { Rights::Read };
        let mut mounts = vec![MountSpec::new(self.path, Source::Host, rights)];
        mounts.extend(layout.mounts.iter().filter(lies_in_it).cloned());
        let overmounts = layout.overmounts.iter().filter(lies_in_it).cloned().collect();

        // The other notices are about the rest of the jail, which stays as it was at launch.
        let without = resolve_policy(specs.host, &self.options_without(launch), &launch.command)?;
        let (_, without) = lay_out_whole(specs, &without)?;
        let mut notices = layout.notices.clone();
        notices.retain(|notice| !without.notices.contains(notice));

        let root = self.is_writable.then(|| self.root(specs, &layout)).transpose()?;
        Ok(Some(Addition { mounts, overmounts, notices, root, layout }))
    }

    fn root(&self, specs: Specs<'_>, layout: &Layout) -> Result<AddedRoot> {
        let at_launch = specs.layout.rules.roots.iter().filter(|root| root.area == Area::Work);
        let trees = at_launch.map(|root| &root.path).chain(self.added).map(PathBuf::as_path);
        let lock_ranges =
            jail_state::lock_ranges::of_trees(&specs.host.state_dir, trees.chain([self.path]))?;
        let top = self.path.symlink_metadata().map_err(FileError::at("examine", self.path))?;
        let (id, rules) = ((top.dev(), top.ino()), layout.rules.clone());
        Ok(AddedRoot { path: self.path.into(), id, rules, lock_ranges })
    }
}

fn lay_out_whole(specs: Specs<'_>, policy: &ResolvedPolicy) -> Result<(Workspace, Layout)> {
    let Specs { host, mechanisms, layout: at_launch, .. } = specs;
    let workspace = Workspace::find(host, policy)?;
    let places = at_launch.places.clone();
    let layout = Layout::new(host, policy, &workspace, mechanisms, places, &Extras::default())?;
    Ok((workspace, layout))
}
