//! The trees that a run is given, and the repositories in them.

use crate::error::Error;
use crate::git::{GitConfig, Repository};
use crate::host::HostPaths;
use jail_policy::Policy;
use jail_spec::text::{printable, shell_word};
use jail_spec::{Notice, PushRemote};
use jail_state::remotes::{as_chosen, was_added_by_a_run};
use std::path::PathBuf;

pub struct Workspace {
    /// The project, the write grants and any git folder of theirs that lies elsewhere.
    pub writable: Vec<PathBuf>,
    /// The trees that a jailed command can have written to: those, and `jail`'s state.
    pub hostile: Vec<PathBuf>,
    pub notices: Vec<Notice>,
    /// The read grants and the writable trees.
    pub(crate) granted: Vec<PathBuf>,
    /// The repositories at the project and at the write grants whose git folders can be used.
    pub(crate) repositories: Vec<Repository>,
    /// The one of those that is the project's.
    pub(crate) own_repository: Option<Repository>,
    pub(crate) global_git_config: GitConfig,
}

impl Workspace {
    pub fn find(host: &HostPaths, policy: &Policy) -> Result<Workspace, Error> {
        let _span = tracing::debug_span!("find_workspace").entered();
        let mut writable = vec![host.project.clone()];
        writable.extend(policy.filesystem.write.iter().map(|rule| rule.value.clone()));
        let (mut repositories, mut notices) = (Vec::new(), Vec::new());
        for top in writable.clone() {
            let Some(repository) = Repository::at(&top)? else { continue };
            if !writable.iter().any(|tree| repository.common_dir.starts_with(tree)) {
                if !may_be_granted(host, &repository) {
                    notices.push(unseen_repository(&repository));
                    continue;
                }
                writable.push(repository.common_dir.clone());
            }
            repositories.push(repository);
        }
        if let Some(store) = crate::jj::shared_store(&host.project)
            && !writable.iter().any(|tree| store.folder.starts_with(tree))
        {
            let first = store.folder.ancestors().nth(2).unwrap_or(&store.folder);
            if store.points_back && !store.folder.starts_with(&host.state_dir) {
                writable.push(store.folder.clone());
                // Beside git, jj keeps its commits in the first workspace's `.git`.
                let colocated =
                    Repository::at(first)?.filter(|it| it.common_dir == first.join(".git"));
                writable.extend(colocated.iter().map(|it| it.common_dir.clone()));
                repositories.extend(colocated);
            } else {
                let text =
                    format!("jj's repository in {} doesn't list this workspace", printable(first));
                let remedy = format!("if it is the right one, add: --write {}", shell_word(first));
                notices.push(Notice::new(text).with_remedy(remedy));
            }
        }
        let own = repositories.iter().find(|repository| repository.work_tree == host.project);
        let readable = policy.filesystem.read.iter().map(|rule| &rule.value);
        Ok(Workspace {
            hostile: writable.iter().chain([&host.state_dir]).cloned().collect(),
            granted: readable.chain(&writable).cloned().collect(),
            global_git_config: GitConfig::global(host, own)?,
            own_repository: own.cloned(),
            repositories,
            writable,
            notices,
        })
    }

    /// The global config followed by the project's own.
    pub(crate) fn git_config(&self, host: &HostPaths) -> Result<GitConfig, Error> {
        let mut config = self.global_git_config.clone();
        if let Some(repository) = &self.own_repository {
            config.all.extend(GitConfig::local(host, repository)?.all);
        }
        Ok(config)
    }

    /// Where the project's pushes go, unless a jailed command chose that.
    pub fn push_remote(&self, host: &HostPaths) -> Result<PushRemote, Error> {
        let config = self.git_config(host)?;
        let branch = self.own_repository.as_ref().and_then(Repository::branch);
        let urls = [config.push_url(branch.as_deref()), config.usual_url()];
        let state = host.project_state();
        for url in urls.iter().flatten() {
            // The gate lets no run set this key.
            if config.applying().any(|it| it.is("jail.remote") && it.text() == url.as_str()) {
                return Ok(PushRemote::Url(url.clone()));
            }
            if was_added_by_a_run(&state, url.as_ref())? {
                return Ok(PushRemote::AddedByARun);
            }
            if !was_added_by_a_run(&state, &as_chosen(url))? {
                return Ok(PushRemote::Url(url.clone()));
            }
        }
        Ok(if urls[0].is_some() { PushRemote::AddedByARun } else { PushRemote::None })
    }
}

/// Whether a git folder outside every writable tree may become one.
fn may_be_granted(host: &HostPaths, repository: &Repository) -> bool {
    repository.points_back()
        && !repository.common_dir.starts_with(&host.state_dir)
        && !host.home.starts_with(&repository.common_dir)
}

fn unseen_repository(repository: &Repository) -> Notice {
    let (top, common) = (printable(&repository.work_tree), printable(&repository.common_dir));
    let mut remedy =
        format!("if it is the right one, add: --write {}", shell_word(&repository.common_dir));
    if repository.git_dir != repository.common_dir {
        remedy += "; after a move, run `git worktree repair` instead";
    }
    Notice::new(format!("{top}/.git names {common}, which doesn't point back, so git can't see it"))
        .with_remedy(remedy)
}
