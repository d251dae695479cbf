//! Follows protected names and trusted config to what they point at, and fixes that in the rules.

use crate::error::Error;
use crate::git::{GitConfig, Repository};
use crate::host::trace::{Trace, trace};
use crate::host::{HostPaths, list};
use jail_spec::write_rules::{Area, Fixed, Hold, WriteRules};
use jail_spec::write_rules::{Name, Pattern, Reach};
use jail_sys::files::FileError;
use std::collections::HashSet;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

/// How many files beneath one protected name are checked for being links.
const MAX_VISITS: usize = 50_000;
pub(super) const GIT_RUNS_IT: &str = "git would run it outside the jail";

pub(super) struct Protector<'a> {
    pub rules: &'a mut WriteRules,
    /// Protected paths that exist now, for the mode that can only cover those.
    pub existing: Vec<PathBuf>,
    /// Each folder that git may take hooks from, and the work tree in which it runs them.
    pub hook_folders: Vec<(PathBuf, PathBuf)>,
    visited: HashSet<PathBuf>,
}

impl<'a> Protector<'a> {
    pub fn new(rules: &'a mut WriteRules) -> Self {
        Protector { rules, existing: Vec::new(), hook_folders: Vec::new(), visited: HashSet::new() }
    }

    fn is_lasting(&self, path: &Path) -> bool {
        self.rules.roots.iter().any(|root| root.area == Area::Work && path.starts_with(&root.path))
    }

    pub fn fix(&mut self, path: &Path, hold: Hold, reason: &str) {
        if self.rules.root_of(path).is_some() {
            self.rules.fixed.insert(Fixed {
                path: path.to_owned(),
                hold,
                reason: reason.to_owned(),
            });
        }
    }

    /// Holds the end of a trace, and everything on the way that could move that end.
    pub fn hold(&mut self, found: &Trace, hold: Hold, reason: &str) -> Result<(), Error> {
        self.pin_way(found, reason);
        // A whole tree can't be protected and granted at once; the named risks deal with that.
        if self.is_lasting(&found.end) && !self.rules.anchors.contains(&found.end) {
            self.fix(&found.end, hold, reason);
            self.visit(&found.end, hold, reason)?;
        }
        Ok(())
    }

    pub fn pin_way(&mut self, found: &Trace, reason: &str) {
        for step in found.links.iter().map(|(link, _)| link).chain(&found.detours) {
            if self.is_lasting(step) {
                self.fix(step, Hold::InPlace, reason);
            }
        }
    }

    pub fn hold_path(&mut self, path: &Path, hold: Hold, reason: &str) -> Result<(), Error> {
        match trace(path) {
            Ok(found) => self.hold(&found, hold, reason),
            Err(error) if self.is_lasting(path) => Err(error.into()),
            // It lies outside the writable trees, behind a folder that the user can't enter.
            Err(_) => Ok(()),
        }
    }

    /// Looks at a protected name and all beneath it for symbolic and hard links.
    pub fn visit(&mut self, top: &Path, hold: Hold, reason: &str) -> Result<(), Error> {
        if hold == Hold::Protected && self.rules.is_lifted(top)
            || !self.visited.insert(top.to_owned())
        {
            return Ok(());
        }
        let mut pending = vec![top.to_owned()];
        for _ in 0..MAX_VISITS {
            let Some(path) = pending.pop() else { return Ok(()) };
            let metadata = match path.symlink_metadata() {
                Err(error)
                    if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
                {
                    continue;
                }
                other => other.map_err(FileError::at("look at", &path))?,
            };
            if path == top {
                self.existing.push(path.clone());
            }
            if metadata.is_symlink() {
                self.hold_path(&path, hold, reason)?;
            } else if metadata.is_dir() {
                let mut entries = list(&path)?;
                let is_sample = |entry: &PathBuf| {
                    entry.extension().is_some_and(|extension| extension == "sample")
                };
                entries.retain(|entry| !entry.ends_with("node_modules") && !is_sample(entry));
                pending.extend(entries);
            } else if metadata.nlink() > 1 {
                self.rules.hard_linked.push((metadata.dev(), metadata.ino()));
            }
        }
        Err(Error::TooManyProtectedFiles { path: top.to_owned(), limit: MAX_VISITS })
    }

    /// Finds what the built-in patterns match at `anchor`.
    pub fn visit_anchor(&mut self, anchor: &Path) -> Result<(), Error> {
        let groups = self.rules.at_anchors.clone();
        self.descend(anchor, &[], &groups.all().collect::<Vec<_>>())
    }

    /// `dir` is where the names in `above` really lead, which differs once one of them is a link.
    fn descend(
        &mut self,
        dir: &Path,
        above: &[Name<'_>],
        patterns: &[(&Pattern, &str)],
    ) -> Result<(), Error> {
        for path in list(dir)? {
            let mut names = above.to_vec();
            names.push(Name::new(path.file_name().unwrap_or_default()));
            let mut leading = Vec::new();
            for &(pattern, reason) in patterns {
                match pattern.reach(&names) {
                    Reach::Matches => self.visit(&path, Hold::Protected, reason)?,
                    Reach::Leads => leading.push((pattern, reason)),
                    _ => {}
                }
            }
            let Some(&(_, reason)) = leading.first() else { continue };
            let found = trace(&path)?;
            self.pin_way(&found, reason);
            if !found.links.is_empty() && self.is_lasting(&found.end) {
                self.redirect(&found.end, names.len(), &leading)?;
            }
            if self.is_lasting(&found.end) {
                self.descend(&found.end, &names, &leading)?;
            }
        }
        Ok(())
    }

    /// Protects the rest of each pattern at `end`, where its first `depth` names lead by a link.
    pub fn redirect(
        &mut self,
        end: &Path,
        depth: usize,
        patterns: &[(&Pattern, &str)],
    ) -> Result<(), Error> {
        for (pattern, reason) in patterns {
            let rest: Vec<&str> =
                pattern.as_str().split('/').filter(|part| !part.is_empty()).skip(depth).collect();
            let pattern = format!("/{}", rest.join("/")).parse().map_err(|_| {
                Error::PatternBehindLink { pattern: pattern.to_string(), target: end.to_owned() }
            })?;
            let value = jail_spec::write_rules::Selector { base: end.to_owned(), pattern };
            self.rules.behind_links.push((value, (*reason).to_owned()));
        }
        Ok(())
    }

    /// Keeps a repository's own folders and pointers where they are.
    pub fn pin_repository(&mut self, repository: &Repository) -> Result<(), Error> {
        const REASON: &str = "git would take its config and hooks from whatever replaced it";
        let found = trace(&repository.work_tree.join(".git"))?;
        self.pin_way(&found, REASON);
        if found.end.is_file() {
            self.hold(&found, Hold::Sealed, REASON)?;
        }
        if repository.git_dir != repository.common_dir {
            self.hold_path(&repository.git_dir.join("commondir"), Hold::Sealed, REASON)?;
            self.hold_path(&repository.git_dir.join("gitdir"), Hold::Sealed, REASON)?;
        }
        for name in ["objects", "refs"] {
            self.fix(&repository.common_dir.join(name), Hold::InPlace, REASON);
        }
        self.fix(&repository.git_dir, Hold::InPlace, REASON);
        self.rules.git_dirs.extend([repository.git_dir.clone(), repository.common_dir.clone()]);
        Ok(())
    }

    /// Follows a repository's hooks and config.
    pub fn visit_repository(
        &mut self,
        host: &HostPaths,
        repository: &Repository,
        local: &GitConfig,
    ) -> Result<(), Error> {
        let own = [
            repository.common_dir.join("hooks"),
            repository.common_dir.join("config"),
            repository.git_dir.join("config.worktree"),
        ];
        for path in own.iter().filter(|path| self.is_lasting(path)).collect::<Vec<_>>() {
            self.visit(path, Hold::Protected, GIT_RUNS_IT)?;
        }
        self.hook_folders.push((own[0].clone(), repository.work_tree.clone()));
        let mut included = local.clone();
        included.files.retain(|file| !own.contains(file));
        self.follow_config(host, &included, &[&repository.work_tree])
    }

    pub fn follow_config(
        &mut self,
        host: &HostPaths,
        config: &GitConfig,
        work_trees: &[&Path],
    ) -> Result<(), Error> {
        for file in &config.files {
            self.hold_path(file, Hold::Protected, "git reads it as config outside the jail")?;
        }
        for work_tree in work_trees {
            for (path, key) in config.programs(host, work_tree) {
                let reason = format!("git's {key} names it, so git would run it outside the jail");
                self.hold_path(&work_tree.join(&path), Hold::Protected, &reason)?;
                if key == "core.hookspath" {
                    self.hook_folders.push((work_tree.join(&path), work_tree.to_path_buf()));
                }
                let plain: PathBuf =
                    path.components().filter(|part| *part != Component::CurDir).collect();
                let stays_inside =
                    plain.components().all(|part| matches!(part, Component::Normal(_)));
                if plain.as_os_str().is_empty()
                    && key == "core.hookspath"
                    && !path.as_os_str().is_empty()
                {
                    return Err(Error::HooksInWorkTree);
                }
                if stays_inside
                    && !plain.as_os_str().is_empty()
                    && !self.rules.in_work_trees.contains(&plain)
                {
                    self.rules.in_work_trees.push(plain);
                }
            }
        }
        let inherited =
            config.all.iter().filter(|setting| !setting.is_own && setting.entry.is("remote.*.url"));
        self.rules
            .inherited_remotes
            .extend(inherited.filter_map(|setting| setting.entry.subsection.clone()));
        Ok(())
    }
}
