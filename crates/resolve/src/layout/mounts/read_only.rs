//! Protection by mounts, for the mode that has no gate.

use super::table::MountTable;
use jail_spec::write_rules::{Area, WriteRules};
use jail_spec::{MountSpec, Rights, Source};
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

/// With no gate, what is protected and exists is mounted read-only over itself.
pub(super) fn overmounts(
    rules: &WriteRules,
    protected: &[PathBuf],
    hidden: &BTreeSet<PathBuf>,
) -> Vec<MountSpec> {
    let mut overmounts = Vec::new();
    for path in protected {
        let is_in_work_tree = rules.root_of(path).is_some_and(|root| root.area == Area::Work);
        if is_in_work_tree && !path.is_symlink() && !hidden.contains(path) {
            overmounts.push(MountSpec::new(path, Source::Host, Rights::Inherited));
        }
    }
    overmounts
}

/// A mount point can't be renamed, so mounting each parent over itself keeps an overmount in place.
pub(super) fn pin_parents(table: &mut MountTable, rules: &WriteRules, overmounts: &[MountSpec]) {
    let covered: HashSet<&Path> = overmounts.iter().map(|mount| mount.path.as_path()).collect();
    for overmount in overmounts {
        let Some(root) = rules.root_of(&overmount.path).filter(|root| root.area == Area::Work)
        else {
            continue;
        };
        for parent in overmount.path.ancestors().skip(1).take_while(|dir| *dir != root.path) {
            if !parent.ancestors().any(|dir| covered.contains(dir)) {
                let pin = MountSpec::new(parent, Source::Host, Rights::Inherited);
                table.add(MountSpec { read_only: false, ..pin });
            }
        }
    }
}
