//! With no gate, a protected name that didn't exist at launch can be created. This finds such names.

use crate::error::Error;
use crate::host::list;
use crate::layout::{Layout, scan};
use crate::workspace::Workspace;
use jail_policy::Policy;
use jail_spec::Mechanisms;
use jail_spec::git_config::{Config, MAX_CONFIG_BYTES, Remotes, Vetter};
use jail_spec::write_rules::{Verdict, WriteRules};
use jail_sys::files::{self, FileError};
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

/// Each protected path that exists, and what it says if it is a link.
pub struct ProtectedNames(BTreeSet<(PathBuf, Option<PathBuf>)>);

impl ProtectedNames {
    /// `open_up` is called for a folder that can't be listed, which is then tried once more.
    pub fn find(
        policy: &Policy,
        workspace: &Workspace,
        mechanisms: &Mechanisms,
        layout: &Layout,
        open_up: fn(&Path),
    ) -> Result<Self, Error> {
        let _span = tracing::debug_span!("find_protected_names").entered();
        let rules = &layout.rules;
        let findings = scan::scan(policy, workspace, &rules.anchors, mechanisms)?;
        let mut paths = at_anchors(rules, open_up)?;
        let nested = findings.work_trees.iter().map(|tree| tree.join(".git"));
        for git_dir in nested.chain(rules.git_dirs.iter().cloned()) {
            paths.extend(in_git_dir(rules, git_dir, open_up)?);
        }
        let mut names = BTreeSet::new();
        for path in paths {
            if !rules.is_lifted(&path) && !layout.hidden.contains(&path) {
                // Anything but a link has no target.
                let target = path.read_link().ok();
                names.insert((path, target));
            }
        }
        Ok(ProtectedNames(names))
    }

    /// The names that weren't there `before`, for `jail_state::quarantine::move_all`.
    pub fn planted_since(&self, before: &ProtectedNames, layout: &Layout) -> Vec<PathBuf> {
        // What was mounted read-only can only have been changed from outside.
        let read_only = layout.mounts.iter().filter(|mount| mount.read_only);
        let read_only: HashSet<&PathBuf> = read_only.map(|mount| &mount.path).collect();
        let new = self.0.difference(&before.0).map(|(path, _)| path);
        new.filter(|path| !read_only.contains(path)).cloned().collect()
    }
}

fn at_anchors(rules: &WriteRules, open_up: fn(&Path)) -> Result<Vec<PathBuf>, FileError> {
    let mut paths = Vec::new();
    let mut pending: Vec<PathBuf> =
        rules.anchors.iter().filter(|anchor| anchor.is_dir()).cloned().collect();
    while let Some(dir) = pending.pop() {
        for path in entries(&dir, open_up)? {
            match rules.root_of(&path).map(|root| rules.judge(root, &path)) {
                None | Some(Verdict::Free) => {}
                Some(Verdict::Protected(_)) => paths.push(path),
                Some(Verdict::Leads(_) | Verdict::Pinned(_)) if path.is_symlink() => {
                    paths.push(path)
                }
                Some(_) if path.is_symlink() => {}
                Some(_) => pending.push(path),
            }
        }
    }
    Ok(paths)
}

fn entries(dir: &Path, open_up: fn(&Path)) -> Result<Vec<PathBuf>, FileError> {
    list(dir).or_else(|_| {
        open_up(dir);
        list(dir)
    })
}

/// What git would run, or take unvetted config from, in a git folder.
fn in_git_dir(
    rules: &WriteRules,
    git_dir: PathBuf,
    open_up: fn(&Path),
) -> Result<Vec<PathBuf>, FileError> {
    if git_dir.is_symlink() {
        return Ok(vec![git_dir]);
    }
    let hooks = git_dir.join("hooks");
    let mut paths = if hooks.is_symlink() { vec![hooks] } else { entries(&hooks, open_up)? };
    paths.retain(|hook| hook.extension().is_none_or(|extension| extension != "sample"));
    let remotes = Remotes::default();
    let vetter = Vetter {
        is_new: true,
        may_be_bare: rules.may_be_bare(true),
        ..Vetter::new(&rules.git, &remotes)
    };
    for name in ["config", "config.worktree", "commondir"] {
        let path = git_dir.join(name);
        let is_inert = match files::read(&path, MAX_CONFIG_BYTES) {
            Ok(None) => true,
            Ok(Some(text)) => name != "commondir" && vetter.vet(&Config::default(), &text).is_ok(),
            Err(_) => false,
        };
        if !is_inert {
            paths.push(path);
        }
    }
    Ok(paths)
}
