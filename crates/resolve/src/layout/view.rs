//! What the gate has to show in place of mounts, in the host's own mount namespace.

use super::places::Places;
use super::scan::Findings;
use jail_policy::Policy;
use jail_spec::view::{LateSecrets, PrivateFolder, PrivateFolders, ViewSpec};
use jail_spec::write_rules::{Selector, WriteRules};
use jail_spec::{MountSpec, Rule};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// `kept` are the paths that keep their own names, and `covers` are the overmounts that can't be made.
pub(super) fn new(
    policy: &Policy,
    places: &Places,
    rules: &WriteRules,
    findings: &Findings,
    kept: &[&Path],
    covers: Vec<MountSpec>,
) -> ViewSpec {
    let must_guard = covers.iter().any(|cover| rules.root_of(&cover.path).is_some());
    ViewSpec {
        private_folders: private_folders(places, kept),
        empty_folder: places.empty_folder().unwrap_or_default(),
        guard: must_guard.then(|| late_secrets(policy, findings, &covers)),
        covers,
    }
}

fn private_folders(places: &Places, kept: &[&Path]) -> PrivateFolders {
    let mut folders = Vec::new();
    for (name, private) in places.private_folders() {
        let paths = kept.iter().copied().chain([places.home_variable.as_path()]);
        let beneath = paths.filter_map(|path| path.strip_prefix(name).ok());
        // A grant of the folder itself has no first name, and leaves the host's folder in sight.
        let kept: Option<BTreeSet<PathBuf>> =
            beneath.map(|rest| rest.iter().next().map(PathBuf::from)).collect();
        if let Some(kept) = kept {
            folders.push(PrivateFolder { name: name.into(), private, kept: Vec::from_iter(kept) });
        }
    }
    PrivateFolders(folders)
}

fn late_secrets(policy: &Policy, findings: &Findings, covers: &[MountSpec]) -> LateSecrets {
    let selectors = |rules: &[Rule<Selector>]| rules.iter().map(|it| it.value.clone()).collect();
    let covered: BTreeSet<&PathBuf> = covers.iter().map(|cover| &cover.path).collect();
    LateSecrets {
        names: policy.builtin(|builtin| &builtin.secret_files).cloned().collect(),
        samples: policy.builtin(|builtin| &builtin.secret_samples).cloned().collect(),
        hide: selectors(&policy.filesystem.hide),
        reveal: selectors(&policy.filesystem.reveal),
        depth: policy.filesystem.scan_depth.as_ref().map_or(0, |rule| rule.value),
        shown: findings.secrets.iter().filter(|path| !covered.contains(path)).cloned().collect(),
    }
}
