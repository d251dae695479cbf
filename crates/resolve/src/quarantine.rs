//! With no gate, a protected name that didn't exist at launch can be created. This finds such names
//! when the run is over, and moves them out of the project.

use crate::{Error, Launch, Survey, files};
use jail_spec::git_config::{Config, MAX_CONFIG_BYTES, Remotes, Vetter};
use jail_spec::write_rules::{Verdict, WriteRules};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Each path, and what it says if it is a link.
pub type Protected = BTreeSet<(PathBuf, Option<PathBuf>)>;

impl Survey {
    pub fn protected_now(&self, launch: &Launch) -> Result<Protected, Error> {
        let guard = &launch.guard;
        let findings = self.scan(guard, launch.plan.mode)?;
        let mut paths = Vec::new();
        let mut pending: Vec<PathBuf> =
            guard.anchors.iter().filter(|anchor| anchor.is_dir()).cloned().collect();
        while let Some(dir) = pending.pop() {
            for path in entries(&dir)? {
                let is_folder = path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir());
                match guard.root_of(&path).map(|root| guard.judge(root, &path)) {
                    None | Some(Verdict::Free) => {}
                    Some(Verdict::Protected(_)) => paths.push(path),
                    Some(Verdict::Leads(_) | Verdict::Pinned(_)) if path.is_symlink() => {
                        paths.push(path)
                    }
                    Some(_) => pending.extend(is_folder.then_some(path)),
                }
            }
        }
        for git_dir in findings
            .work_trees
            .iter()
            .map(|tree| tree.join(".git"))
            .chain(guard.git_dirs.iter().cloned())
        {
            paths.extend(git_files(guard, git_dir)?);
        }
        paths.retain(|path| !guard.is_lifted(path) && !launch.hidden.contains(path));
        Ok(paths.into_iter().map(|path| (path.clone(), path.read_link().ok())).collect())
    }

    /// Moves what is protected, and wasn't there `before`, into `folder`.
    pub fn quarantine(
        &self,
        launch: &Launch,
        before: &Protected,
        folder: &Path,
    ) -> Result<Vec<PathBuf>, Error> {
        let mut moved = Vec::new();
        // What was mounted read-only can only have been changed from outside.
        let was_mounted =
            |path: &Path| launch.plan.views.iter().any(|view| view.path == path && view.read_only);
        for (path, _) in
            self.protected_now(launch)?.difference(before).filter(|(path, _)| !was_mounted(path))
        {
            let (parent, name) =
                (path.parent().unwrap_or(path), path.file_name().unwrap_or_default());
            let destination = folder.join(parent.strip_prefix("/").unwrap_or(parent));
            files::make_private_dir(&destination)?;
            open_up(parent);
            // On another filesystem it can't be moved there, but a new name disarms it as well.
            let aside =
                || parent.join(format!("quarantined-{}", name.to_string_lossy().replace('.', "-")));
            let renamed =
                fs::rename(path, destination.join(name)).or_else(|_| fs::rename(path, aside()));
            renamed.map_err(Error::io("quarantine", path))?;
            moved.push(path.clone());
        }
        Ok(moved)
    }
}

/// The command may have closed a folder to keep its contents in place.
fn open_up(dir: &Path) {
    use std::os::unix::fs::PermissionsExt;
    if let Some(mode) = dir
        .symlink_metadata()
        .ok()
        .map(|metadata| metadata.permissions().mode())
        .filter(|m| m & 0o700 != 0o700)
    {
        let _ = fs::set_permissions(dir, fs::Permissions::from_mode(mode | 0o700));
    }
}

fn entries(dir: &Path) -> Result<Vec<PathBuf>, Error> {
    crate::protect::list(dir).or_else(|_| {
        open_up(dir);
        crate::protect::list(dir)
    })
}

/// What git would run, or take unvetted config from, in a git folder.
fn git_files(guard: &WriteRules, git_dir: PathBuf) -> Result<Vec<PathBuf>, Error> {
    if git_dir.is_symlink() {
        return Ok(vec![git_dir]);
    }
    let hooks = git_dir.join("hooks");
    let mut paths = if hooks.is_symlink() { vec![hooks] } else { entries(&hooks)? };
    paths.retain(|hook| hook.extension().is_none_or(|extension| extension != "sample"));
    let vetter = Vetter {
        inert_keys: &guard.inert_git_keys,
        remotes: &Remotes::default(),
        is_submodule: false,
    };
    let is_inert = |path: &PathBuf| match files::read(path, MAX_CONFIG_BYTES) {
        Ok(Some(text)) => {
            !path.ends_with("commondir") && vetter.vet(&Config::default(), &text).is_ok()
        }
        other => other.is_ok(),
    };
    paths.extend(
        ["config", "config.worktree", "commondir"]
            .map(|name| git_dir.join(name))
            .into_iter()
            .filter(|p| !is_inert(p)),
    );
    Ok(paths)
}
