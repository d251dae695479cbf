//! Protection by mounts, for the mode that has no gate.

use crate::views::Views;
use crate::{MountSpec, Rights, Source};
use jail_spec::write_rules::{Area, WriteRules};
use std::path::PathBuf;

/// With no gate, what is protected and exists is mounted read-only over itself.
pub(crate) fn views(
    guard: &WriteRules,
    existing: &[PathBuf],
    hidden: &[PathBuf],
) -> Vec<MountSpec> {
    let in_view = |path: &&PathBuf| guard.root_of(path).is_some_and(|root| root.area == Area::Work);
    let paths =
        existing.iter().filter(in_view).filter(|path| !path.is_symlink() && !hidden.contains(path));
    paths.map(|path| MountSpec::new(path, Source::Host, Rights::Inherited)).collect()
}

/// A mount point can't be renamed, so mounting each parent over itself keeps the covers in place.
pub(crate) fn pin_parents(views: &mut Views, guard: &WriteRules, covers: &[MountSpec]) {
    for cover in covers {
        let Some(root) = guard.root_of(&cover.path).filter(|root| root.area == Area::Work) else {
            continue;
        };
        let parents = cover.path.ancestors().skip(1).take_while(|dir| *dir != root.path);
        for parent in parents.filter(|dir| !covers.iter().any(|other| dir.starts_with(&other.path)))
        {
            views.add(MountSpec {
                read_only: false,
                ..MountSpec::new(parent, Source::Host, Rights::Inherited)
            });
        }
    }
}
