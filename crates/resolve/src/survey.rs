//! Holds a policy against this machine and this project. It changes nothing.

use crate::git::{Repository, Settings};
use crate::grants::{self, Sensitive};
use crate::trace::Trace;
use crate::{Error, Loaded, Site};
use jail_policy::Policy;
use jail_spec::text::printable;
use std::path::PathBuf;

/// A policy, held against this machine and this project.
pub struct Survey {
    pub site: Site,
    /// With its paths resolved and its ceilings applied.
    pub policy: Policy,
    pub notices: Vec<String>,
    pub(crate) policy_files: Vec<PathBuf>,
    pub(crate) grants: Vec<Trace>,
    pub(crate) sensitive: Sensitive,
    /// The repositories at the project and at the write grants whose git folders can be used.
    pub(crate) repositories: Vec<Repository>,
    pub(crate) global: Settings,
    /// The project, the write grants and any git folder of theirs that lies elsewhere.
    pub(crate) writable: Vec<PathBuf>,
    /// The agents that run on a subscription login.
    pub(crate) logins: Vec<String>,
}

impl Survey {
    pub fn new(site: Site, loaded: Loaded) -> Result<Survey, Error> {
        let Loaded { mut policy, files: policy_files, mut notices } = loaded;
        let grants = grants::resolve(&site, &mut policy)?;
        notices.extend(policy.apply_ceilings()?);
        let sensitive = Sensitive::find(&site, &policy);
        for (risk, grant, origin) in sensitive.risks(&site, &policy) {
            policy.require_accepted(risk, &grant, &origin)?;
        }

        let mut writable = vec![site.project.clone()];
        writable.extend(policy.filesystem.write.iter().map(|rule| rule.value.clone()));
        let mut repositories = Vec::new();
        for top in writable.clone() {
            let Some(repository) = Repository::at(&top)? else { continue };
            let common = &repository.common_dir;
            if !writable.iter().any(|tree| common.starts_with(tree)) {
                if !repository.points_back()
                    || common.starts_with(&site.state_dir)
                    || site.home.starts_with(common)
                {
                    let (top, common) = (printable(top), printable(common));
                    notices.push(format!(
                        "{top}/.git names {common}, which doesn't point back, so git can't see it\n\
                         if it is the right one, run `git worktree repair` or add --write for it"
                    ));
                    continue;
                }
                writable.push(common.clone());
            }
            repositories.push(repository);
        }
        let own = repositories.iter().find(|repository| repository.work_tree == site.project);
        let global = Settings::global(&site, own)?;
        Ok(Survey {
            site,
            policy,
            notices,
            policy_files,
            grants,
            sensitive,
            repositories,
            global,
            writable,
            logins: Vec::new(),
        })
    }

    /// The trees that a jailed command can have written to.
    pub fn hostile(&self) -> Vec<PathBuf> {
        self.writable.iter().chain([&self.site.state_dir]).cloned().collect()
    }

    /// The entries of `PATH` that lie in none of those.
    pub fn safe_search_path(&self) -> Vec<PathBuf> {
        let hostile = self.hostile();
        let is_safe = |found: &&Trace| {
            found.link_within(&hostile).is_none()
                && !hostile.iter().any(|tree| found.end.starts_with(tree))
        };
        self.sensitive.path_folders.iter().filter(is_safe).map(|found| found.end.clone()).collect()
    }

    /// The global settings followed by the project's own.
    pub(crate) fn project_settings(&self) -> Result<(Settings, Option<&Repository>), Error> {
        let mut settings = self.global.clone();
        let own = self.own_repository();
        if let Some(repository) = own {
            settings.all.extend(Settings::local(&self.site, repository)?.all);
        }
        Ok((settings, own))
    }

    pub(crate) fn own_repository(&self) -> Option<&Repository> {
        self.repositories.iter().find(|repository| repository.work_tree == self.site.project)
    }

    pub(crate) fn granted(&self) -> impl Iterator<Item = &PathBuf> {
        self.policy.filesystem.read.iter().map(|rule| &rule.value).chain(&self.writable)
    }
}

pub(crate) fn own_binary() -> Result<PathBuf, Error> {
    std::env::current_exe().map_err(Error::io("find", "jail's own binary".as_ref()))
}
