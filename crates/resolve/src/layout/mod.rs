//! What a run sees, what it may change, and the environment that it starts with.

pub mod dotenv;
mod environment;
mod git_masks;
mod git_rules;
mod git_variables;
mod hidden;
mod home;
mod installs;
mod known_hosts;
mod masks;
mod mounts;
mod places;
mod rules;
pub(crate) mod scan;
mod settings_masks;
mod shared_caches;
mod surroundings;
mod worktrees;

pub use known_hosts::known_hosts;
pub use mounts::STAND_IN;
pub use places::Places;
pub use shared_caches::SharedCaches;

use crate::error::Error;
use crate::host::HostPaths;
use crate::policy::ResolvedPolicy;
use crate::workspace::Workspace;
use git_masks::GitMasks;
use jail_spec::network::KnownHost;
use jail_spec::write_rules::WriteRules;
use jail_spec::{EnforcedBy, Mechanisms, MountSpec, Notice, Rights, Source};
use jail_state::home::HomeFiles;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// What a launch adds to the policy.
#[derive(Clone, Debug, Default)]
pub struct Extras {
    /// The command's first word. Its program is made visible.
    pub program: Option<OsString>,
    /// Variables that give way to those of the policy.
    pub variables: Vec<(String, String)>,
    pub home_files: Vec<(PathBuf, Vec<u8>)>,
    pub forge: crate::Forge,
    pub gpu: bool,
    /// The command's own pseudo-terminal, if it gets one.
    pub terminal: Option<PathBuf>,
}

pub struct Layout {
    pub places: Places,
    /// Sorted by path, so that a folder comes before what lies beneath it.
    pub mounts: Vec<MountSpec>,
    /// Those of the mounts that lie over a host's file, and fall off when the host replaces it.
    pub overmounts: Vec<MountSpec>,
    /// What is out of sight although it lies in a visible tree.
    pub hidden: BTreeSet<PathBuf>,
    pub rules: WriteRules,
    /// The project's secret files, for `jail_state::masks::remember`.
    pub masks: BTreeSet<PathBuf>,
    /// Whether the command can read a secret file that would otherwise be masked.
    pub shows_secrets: bool,
    pub shared_caches: Option<SharedCaches>,
    pub environment: Vec<(OsString, OsString)>,
    /// For `jail_state::home::write`.
    pub home_files: HomeFiles,
    pub known_hosts: Vec<KnownHost>,
    pub notices: Vec<Notice>,
}

impl Layout {
    pub fn new(
        host: &HostPaths,
        policy: &ResolvedPolicy,
        workspace: &Workspace,
        mechanisms: &Mechanisms,
        places: Places,
        extras: &Extras,
    ) -> Result<Layout, Error> {
        let _span = tracing::debug_span!("lay_out").entered();
        let mut notices = Vec::new();
        let mut table = mounts::system::mounts(policy, mechanisms, extras.gpu)?;
        mounts::system::add_console(&mut table, mechanisms, extras.terminal.clone());
        mounts::add_grants(&mut table, host, policy, workspace, &places)?;
        let program = extras.program.as_deref();
        notices
            .extend(mounts::add_tools(&mut table, host, policy, workspace, mechanisms, program)?);

        let mut rules = rules::by_name(host, policy, workspace, mechanisms, &places);
        let findings = scan::scan(policy, workspace, &rules.anchors, mechanisms)?;
        let mut masks = masks::choose(host, policy, &rules.anchors, &findings.secrets)?;
        let mut hidden = hidden::find(host, policy, workspace, &findings, &table, &rules.anchors)?;
        if mechanisms.mounts.is_shared() {
            masks.extend(hidden::take_profiles_own(policy, workspace, &rules.anchors, &mut hidden));
        }
        let mut of_the_system = settings_masks::of_the_system(host, policy);
        of_the_system.retain(|path, _| {
            table.shows(path) && !workspace.granted.iter().any(|it| path.starts_with(it))
        });
        hidden.extend(of_the_system.keys().cloned());
        let mut of_git = settings_masks::of_git(workspace);
        of_git.retain(|path, _| !masks::is_revealed(policy, &rules.anchors, path));
        notices.extend(masks::useless_grants(host, policy, &masks));
        // Where git's config can't be masked, it stays as writable as ever.
        let masked_configs = of_git.keys().filter(|_| mechanisms.mounts.is_private());
        let is_config_masked = masked_configs.clone().next().is_some();
        let sealed = masks.iter().chain(&hidden).chain(masked_configs);
        let existing =
            rules::add_found(&mut rules, host, policy, workspace, &findings, sealed, &mut notices)?;

        git_rules::add(&mut rules.git, host, workspace)?;
        rules.surroundings = surroundings::find(host, policy, &places, &mut notices);
        let linked = worktrees::find(&mut rules, workspace, &findings.work_trees)?;
        let git_masks =
            GitMasks::new(&(&hidden | &masks), &rules.anchors, mechanisms.mounts.is_private());

        let installs = installs::find(host, policy, &places, &table);
        notices.extend(installs::read_only_environment(&workspace.writable));
        let mut defaults = extras.variables.clone();
        defaults.extend(environment::harmless(policy, &table, &mut notices));
        defaults.extend(installs.variables);
        defaults.extend(extras.forge.variables.clone());
        let shared_caches = SharedCaches::find(host, policy, workspace);
        let mut links = Vec::new();
        if let Some(caches) = &shared_caches {
            links = caches.add(&mut table, &mut rules, &places);
        }

        let (mut mounts, mut overmounts) = if mechanisms.mounts.is_private() {
            let only_masked = &masks - &hidden;
            hidden.extend(masks.iter().chain(&findings.closed).cloned());
            if mechanisms.unix_connect == EnforcedBy::Mounts {
                hidden.extend(hidden::ungranted_sockets(policy, &findings));
            }
            let mut texts =
                masks::stand_ins(host, policy, &rules.anchors, &only_masked, &mut notices);
            texts.extend(of_the_system.into_iter().filter_map(|(path, text)| Some((path, text?))));
            for (path, text) in of_git {
                let name = jail_spec::text::printable(&path);
                let notice = Notice::lack(format!(
                    "{name} holds a login, so inside it has none and is read-only"
                ));
                notices.push(
                    notice.with_remedy(
                        "with --profile git-push or github, the login is added outside",
                    ),
                );
                hidden.insert(path.clone());
                texts.insert(path, text);
            }
            let covered = mounts::Covered {
                hidden: &hidden,
                masks: &only_masked,
                texts,
                protected: &existing,
            };
            mounts::with_overmounts(table, host, mechanisms, &places, &rules, covered)
        } else {
            hidden::require_read_only(workspace, &hidden)?;
            notices.extend(masks::unmasked_notice(
                host,
                &masks.iter().chain(of_git.keys()).cloned().collect(),
            ));
            if table.shows(&host.home) && !places.is_real_home_granted {
                hidden.insert(host.home.clone());
            }
            (mounts::without_overmounts(table, &places, &hidden)?, Vec::new())
        };

        if mechanisms.mounts.is_private() {
            git_masks.imitate_tracked(&masks, &mut mounts, &mut overmounts)?;
            rules.git.stand_in_objects = git_masks.objects(&mounts);
            worktrees::add_stand_ins(&mut mounts, host, &places, &linked);
        }

        let git_config = workspace.git_config(host)?;
        let mut own = environment::own_variables(host, mechanisms, &places);
        own.extend(git_variables::find(
            &git_config,
            &extras.forge,
            &places,
            is_config_masked,
            &mut notices,
        ));
        let has_terminal = extras.terminal.is_some();
        let environment =
            environment::build(policy, own, &defaults, &places, installs.programs, has_terminal)?;
        notices.extend(environment::left_out(policy, &environment));

        let mut files = home::git_files(
            host,
            policy,
            workspace,
            &places,
            &git_masks,
            extras.forge.spec.remote.as_ref(),
            &mut notices,
        )?;
        files.extend(extras.home_files.iter().cloned());
        files.extend(installs.home_files);
        files.extend(home::copies(host, policy, &mut notices));
        links.extend(home::toolchain_links(host, policy, &places, &mounts));
        tracing::debug!(mounts = mounts.len(), masks = masks.len(), "laid out the jail");
        Ok(Layout {
            places,
            mounts,
            overmounts,
            hidden,
            rules,
            shows_secrets: !policy.filesystem.reveal.is_empty()
                || mechanisms.mounts.is_shared() && !masks.is_empty(),
            shared_caches,
            masks,
            environment,
            home_files: HomeFiles { files, links },
            known_hosts: known_hosts(policy, mechanisms)?,
            notices,
        })
    }

    /// Whether the host's file at `path` lies in a tree that is seen inside. It may still be hidden.
    pub fn shows(&self, path: &Path) -> bool {
        self.mount_of(path).is_some_and(|mount| {
            matches!(mount.source, Source::Host | Source::Device(_))
                && !matches!(mount.rights, Rights::List | Rights::Connect)
        })
    }

    pub fn hides(&self, path: &Path) -> bool {
        path.ancestors().any(|dir| self.hidden.contains(dir))
    }

    /// The mount through which a path is seen inside.
    pub fn mount_of(&self, path: &Path) -> Option<&MountSpec> {
        let mut mounts = self.mounts.iter();
        mounts.rfind(|mount| {
            !matches!(mount.source, Source::Link(_)) && path.starts_with(&mount.path)
        })
    }
}
