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
pub(crate) mod rules;
pub(crate) mod scan;
mod settings_masks;
mod shared_caches;
mod surroundings;
mod view;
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
use jail_spec::view::ViewSpec;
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
    /// What the gate shows in their place, where nothing can be mounted.
    pub view: ViewSpec,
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
        let mut notices = places.notices(host);
        let mut table = mounts::system::mounts(policy, mechanisms, extras.gpu)?;
        mounts::system::add_console(&mut table, mechanisms, extras.terminal.clone());
        mounts::add_grants(&mut table, host, policy, workspace, &places)?;
        let program = extras.program.as_deref();
        notices.extend(mounts::add_tools(&mut table, host, policy, workspace, program)?);

        let mut rules = rules::by_name(host, policy, workspace, mechanisms, &places);
        let findings = scan::scan(policy, workspace, &rules.anchors, mechanisms)?;
        let masks = masks::choose(host, policy, &rules.anchors, &findings.secrets)?;
        let mut hidden = hidden::find(host, policy, workspace, &findings, &table, &rules.anchors)?;
        let mut of_the_system = settings_masks::of_the_system(host, policy);
        of_the_system.retain(|path, _| {
            table.shows(path) && !workspace.granted.iter().any(|it| path.starts_with(it))
        });
        hidden.extend(of_the_system.keys().cloned());
        let mut of_git = settings_masks::of_git(workspace);
        of_git.retain(|path, _| !masks::is_revealed(policy, &rules.anchors, path));
        notices.extend(masks::useless_grants(host, policy, &masks));
        let is_config_masked = !of_git.is_empty();
        let sealed = masks.iter().chain(&hidden).chain(of_git.keys());
        let existing =
            rules::add_found(&mut rules, host, policy, workspace, &findings, sealed, &mut notices)?;

        git_rules::add(&mut rules.git, host, workspace)?;
        rules.surroundings = surroundings::find(host, policy, &places, &mut notices);
        let linked = worktrees::find(&mut rules, workspace, &findings.work_trees)?;
        let git_masks = GitMasks::new(&(&hidden | &masks), &rules.anchors);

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

        let only_masked = &masks - &hidden;
        hidden.extend(masks.iter().chain(&findings.closed).cloned());
        if mechanisms.unix_connect == EnforcedBy::Mounts {
            hidden.extend(hidden::ungranted_sockets(policy, &findings));
        }
        if mechanisms.writes == EnforcedBy::Mounts {
            let fifos = hidden::fifos_in_read_grants(policy, &rules);
            notices.extend(fifos.iter().map(|path| hidden::fifo_notice(path)));
            hidden.extend(fifos);
        }
        if mechanisms.mounts.is_private() {
            notices.extend(masks::with_other_names(host, &masks));
        }
        let mut texts = masks::stand_ins(host, policy, &rules.anchors, &only_masked, &mut notices);
        texts.extend(of_the_system.into_iter().filter_map(|(path, text)| Some((path, text?))));
        for (path, text) in of_git {
            notices.push(settings_masks::git_config_notice(&path));
            hidden.insert(path.clone());
            texts.insert(path, text);
        }
        let covered =
            mounts::Covered { hidden: &hidden, masks: &only_masked, texts, protected: &existing };
        let (mut mounts, mut overmounts, mut view) = (Vec::new(), Vec::new(), ViewSpec::default());
        if mechanisms.mounts.is_private() {
            (mounts, overmounts) =
                mounts::with_overmounts(table, host, mechanisms, &places, &rules, &covered);
            git_masks.imitate_tracked(&masks, &mut mounts, &mut overmounts)?;
            rules.git.stand_in_objects = git_masks.objects(&mounts);
            worktrees::add_stand_ins(&mut mounts, host, &places, &linked);
        } else {
            let inherited =
                mounts::inherited_settings(&mut table, host, policy, workspace, &mut notices);
            let (paths, mut covers) = mounts::without_overmounts(table, host, &places, &covered)?;
            git_masks.imitate_tracked(&masks, &mut covers, &mut [])?;
            rules.git.stand_in_objects = git_masks.objects(&git_masks::with_shortened(&covers));
            covers.extend(inherited);
            // Git takes a worktree that it can't find for one that has been deleted.
            let trees = linked.iter().map(|tree| tree.end.as_path());
            let kept = Vec::from_iter(paths.iter().map(|mount| mount.path.as_path()).chain(trees));
            view = view::new(policy, &places, &rules, &findings, &kept, covers);
            mounts.extend(paths);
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
            view,
            hidden,
            rules,
            shows_secrets: !policy.filesystem.reveal.is_empty(),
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
