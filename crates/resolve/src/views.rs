//! Collects what is to be visible, and puts it in mounting order.

use crate::trace::Trace;
use crate::{Error, MountSpec, Rights, Source};
use std::path::{Path, PathBuf};

#[derive(Debug, Default)]
pub(crate) struct Views(Vec<MountSpec>);

impl Views {
    pub fn add(&mut self, view: MountSpec) {
        self.0.push(view);
    }

    /// Shows a host path under its own name and under the links by which it was reached.
    pub fn expose(&mut self, found: &Trace, rights: Rights) {
        self.add_links(found);
        self.add(MountSpec::new(&found.end, Source::Host, rights));
    }

    pub fn add_links(&mut self, found: &Trace) {
        for (link, target) in &found.links {
            self.add(MountSpec::new(link, Source::Link(target.clone()), Rights::Inherited));
        }
    }

    /// Whether the host's file at `path` can be seen inside.
    pub fn shows(&self, path: &Path) -> bool {
        innermost(&self.0, path).is_some_and(|view| view.source == Source::Host)
    }

    /// Sorts the views, and drops those that an enclosing one makes needless.
    pub fn finish(mut self) -> Vec<MountSpec> {
        // For one path, the more generous grant comes first and a cover comes last.
        self.0.sort_by(|a, b| (&a.path, rank(a)).cmp(&(&b.path, rank(b))));
        let mut kept: Vec<MountSpec> = Vec::new();
        for view in self.0 {
            let outer = innermost(&kept, &view.path);
            let same = outer.filter(|outer| outer.path == view.path);
            let hidden = outer.is_some_and(|outer| {
                outer.source == Source::Memory && outer.rights == Rights::Inherited
            });
            let host = outer.filter(|outer| outer.source == Source::Host);
            let needless = match (&view.source, view.rights) {
                (Source::Private(_), _) => false,
                // A restriction beats a grant.
                _ if hidden => true,
                (Source::Link(_), _) => host.is_some() || same.is_some(),
                (Source::Host, Rights::Read) => host.is_some(),
                (Source::Host, Rights::Write) => {
                    host.is_some_and(|outer| outer.rights == Rights::Write)
                }
                _ => same.is_some_and(|same| {
                    same.source == view.source && same.read_only == view.read_only
                }),
            };
            if !needless {
                kept.push(view);
            }
        }
        kept
    }
}

fn rank(view: &MountSpec) -> u8 {
    match (&view.source, view.rights) {
        (Source::Memory, Rights::Write) | (Source::Private(_), _) => 0,
        (Source::Host, Rights::Write) => 1,
        (Source::Host, Rights::Read) => 2,
        (Source::Host, _) => 3,
        _ => 4,
    }
}

/// The view through which `path` is seen.
pub(crate) fn innermost<'a>(views: &'a [MountSpec], path: &Path) -> Option<&'a MountSpec> {
    let around = views
        .iter()
        .filter(|view| !matches!(view.source, Source::Link(_)) && path.starts_with(&view.path));
    around.max_by_key(|view| view.path.as_os_str().len())
}

/// Without mounts a path can't be covered. So a read-only tree that holds a hidden path gets one
/// rule for each thing beside it, in place of one rule for the whole.
pub(crate) fn carve(views: Vec<MountSpec>, hidden: &[PathBuf]) -> Result<Vec<MountSpec>, Error> {
    let (mut pending, mut carved) = (views, Vec::new());
    while let Some(view) = pending.pop() {
        if view.rights != Rights::Read || !hidden.iter().any(|path| path.starts_with(&view.path)) {
            carved.push(view);
        } else if !hidden.contains(&view.path) {
            for entry in view.path.read_dir().map_err(Error::io("list", &view.path))? {
                let entry = entry.map_err(Error::io("list", &view.path))?;
                if entry.file_type().is_ok_and(|kind| !kind.is_symlink()) {
                    pending.push(MountSpec::new(entry.path(), Source::Host, Rights::Read));
                }
            }
            carved.push(MountSpec { rights: Rights::List, ..view });
        }
    }
    carved.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(carved)
}
