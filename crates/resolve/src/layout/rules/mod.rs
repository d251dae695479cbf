//! Makes the write rules: the names that the policy gives, and the paths that turn out to matter.

mod conditions;
mod protector;
mod scripts;
pub(crate) mod shell;
pub(crate) mod uses;
pub(crate) mod values;

use super::mounts::system::SCRATCH;
use super::places::Places;
use super::scan::Findings;
use crate::error::Error;
use crate::git::{GitConfig, Repository, files_named_by_words};
use crate::host::trace::{Trace, trace};
use crate::host::{HostPaths, SensitivePaths, own_binary};
use crate::policy::ResolvedPolicy;
use crate::workspace::Workspace;
use jail_spec::network::SecretSource;
use jail_spec::write_rules::{Area, Hold, Name, Root, Shadows, WriteRules, is_in_folder_named};
use jail_spec::{Mechanisms, Notice};
use protector::{GIT_RUNS_IT, Protector};
use scripts::Scripts;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

const ON_PATH: &str = "it is on PATH outside the jail";

/// The rules that need no look at the project.
pub(super) fn by_name(
    host: &HostPaths,
    policy: &ResolvedPolicy,
    workspace: &Workspace,
    mechanisms: &Mechanisms,
    places: &Places,
) -> WriteRules {
    let mut roots = Vec::new();
    for path in &workspace.writable {
        if !workspace.writable.iter().any(|other| path.starts_with(other) && path != other) {
            roots.push(Root { path: path.clone(), area: Area::Work });
        }
    }
    roots.push(Root { path: places.home.clone(), area: Area::Home });
    if mechanisms.mounts.is_private() {
        for path in SCRATCH.map(PathBuf::from) {
            if !workspace.granted.contains(&path) {
                roots.push(Root { path, area: Area::Scratch });
            }
        }
    }
    for (_, path) in places.private_folders() {
        roots.push(Root { path, area: Area::Exposed });
    }
    roots.sort_by(|one, other| one.path.cmp(&other.path));
    roots.dedup_by(|one, other| one.path == other.path);
    let grants = policy.filesystem.write.iter().map(|rule| &rule.value);
    let anchors: BTreeSet<&PathBuf> = grants.chain([&host.project, &host.folder]).collect();
    let mut rules = policy.write_rules();
    rules.roots = roots;
    rules.anchors = anchors.into_iter().cloned().collect();
    for approvals in policy.builtin(|builtin| &builtin.agent).flat_map(|agent| &agent.approvals) {
        rules.diverted.extend([&host.project, &host.folder].map(|top| top.join(&approvals.file)));
    }
    rules.shadows = shadows(host, policy, mechanisms);
    rules
}

/// The folders of installed packages that are on `PATH`. Only the gate can judge each new name there.
fn shadows(host: &HostPaths, policy: &ResolvedPolicy, mechanisms: &Mechanisms) -> Shadows {
    let dependencies: Vec<String> = policy.builtin(|it| &it.dependency_folders).cloned().collect();
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].map(|name| {
        Path::new(&std::env::var_os(name)?).canonicalize().ok().map(|top| top.join("bin"))
    });
    let holds_packages = |folder: &&PathBuf| {
        folder.strip_prefix(&host.project).is_ok_and(|relative| {
            is_in_folder_named(relative, &dependencies)
                || active.iter().flatten().any(|it| it == *folder)
        })
    };
    let on_path = policy.sensitive.path_folders.iter().map(|found| &found.end);
    let (folders, others): (Vec<_>, Vec<_>) = on_path.partition(holds_packages);
    if folders.is_empty() || !mechanisms.has_gate() {
        return Shadows::default();
    }
    let entries =
        others.iter().flat_map(|folder| folder.read_dir().into_iter().flatten().flatten());
    let commands = entries.map(|entry| Name::new(&entry.file_name()).as_str().to_owned()).collect();
    Shadows { folders: folders.into_iter().cloned().collect(), commands }
}

/// Completes the rules, and returns the protected paths that exist.
pub(super) fn add_found<'a>(
    rules: &mut WriteRules,
    host: &HostPaths,
    policy: &ResolvedPolicy,
    workspace: &Workspace,
    findings: &Findings,
    hidden: impl Iterator<Item = &'a PathBuf>,
    notices: &mut Vec<Notice>,
) -> Result<Vec<PathBuf>, Error> {
    let _span = tracing::debug_span!("protect").entered();
    let granted_tops = findings.granted_tops.iter().filter(|top| !top.starts_with(&host.project));
    let granted_tops: BTreeSet<&PathBuf> = granted_tops.collect();
    for top in &granted_tops {
        if !rules.anchors.contains(top) {
            rules.anchors.push(top.to_path_buf());
        }
    }
    let (anchors, roots) = (rules.anchors.clone(), rules.roots.clone());
    let mut protector = Protector::new(rules);
    for path in anchors.iter().chain(roots.iter().map(|root| &root.path)).chain(&workspace.granted)
    {
        protector.fix(path, Hold::InPlace, "the jail's rules are tied to where it is");
    }
    for path in hidden {
        protector.fix(path, Hold::Sealed, "it is hidden, or masked as a secret");
    }
    for path in &findings.closed {
        protector.fix(
            path,
            Hold::Protected,
            "jail hasn't looked into it for what needs protecting",
        );
    }
    protector.existing.extend(findings.protected_folders.iter().cloned());
    protect_policy(&mut protector, policy, &anchors)?;
    protect_credential_commands(&mut protector, host, policy)?;
    protect_host_programs(&mut protector, host, &policy.sensitive)?;
    protect_relative_path_entries(&mut protector, &anchors)?;
    for anchor in &anchors {
        protector.visit_anchor(anchor)?;
    }
    for path in &findings.protected {
        protector.visit(path, Hold::Sealed, "a `protect` rule matches it, or a link to it")?;
    }
    for top in granted_tops {
        if let Some(repository) = Repository::at(top)? {
            protector.pin_repository(&repository)?;
        }
    }
    protect_git(&mut protector, host, workspace, findings, &anchors)?;
    for link in &findings.links {
        conditions::follow_link(&mut protector, link)?;
    }
    notices.extend(protect_what_scripts_run(&mut protector, host)?);
    Ok(protector.existing)
}

fn protect_what_scripts_run(
    protector: &mut Protector<'_>,
    host: &HostPaths,
) -> Result<Vec<Notice>, Error> {
    let hook_folders = std::mem::take(&mut protector.hook_folders);
    let mut scripts = Scripts::new(protector, host);
    scripts.follow_at_anchors()?;
    for (folder, work_tree) in &hook_folders {
        scripts.follow_hooks(folder, work_tree)?;
    }
    let Scripts { under_prek, notices, .. } = scripts;
    conditions::apply(protector.rules, &under_prek)?;
    Ok(notices)
}

/// Holds what decides the next launch: `jail`, its policy, and the paths that the policy names.
fn protect_policy(
    protector: &mut Protector<'_>,
    policy: &ResolvedPolicy,
    anchors: &[PathBuf],
) -> Result<(), Error> {
    for found in &policy.grants {
        protector.pin_way(found, "the policy grants a path through it");
    }
    let mut paths = policy.files.clone();
    paths.extend(anchors.iter().map(|anchor| anchor.join(".jail.toml")));
    paths.extend(policy.network.ca_files.iter().map(|rule| rule.value.clone()));
    paths.push(own_binary()?);
    for path in paths {
        protector.hold_path(
            &path,
            Hold::Sealed,
            "it is jail itself, or decides what jail allows",
        )?;
    }
    Ok(())
}

fn protect_credential_commands(
    protector: &mut Protector<'_>,
    host: &HostPaths,
    policy: &ResolvedPolicy,
) -> Result<(), Error> {
    for source in policy.network.credentials.iter().flat_map(|rule| &rule.value.sources) {
        let SecretSource::Command(words) = source else { continue };
        // The command starts in `/`, so only a word with a slash can lead into a writable tree.
        if !words.iter().any(|word| word.contains('/')) {
            continue;
        }
        let whole_words = words.iter().filter(|word| word.starts_with('/')).map(PathBuf::from);
        for path in whole_words.chain(files_named_by_words(words, host)) {
            let reason = "jail runs it outside, to fetch a credential";
            protector.hold_path(&path, Hold::Sealed, reason)?;
        }
    }
    Ok(())
}

/// Holds what the host runs from the project. Anything else that overlaps a grant was accepted as
/// a risk, and has to be writable.
fn protect_host_programs(
    protector: &mut Protector<'_>,
    host: &HostPaths,
    sensitive: &SensitivePaths,
) -> Result<(), Error> {
    let reaches_project = |found: &&Trace| !found.avoids(std::slice::from_ref(&host.project));
    for found in sensitive.host_runs.iter().filter(reaches_project) {
        protector.hold(
            found,
            Hold::Protected,
            "a link in the home folder makes the host run it",
        )?;
    }
    for found in sensitive.path_folders.iter().filter(reaches_project) {
        protector.pin_way(found, ON_PATH);
        let is_judged_by_name = protector.rules.shadows.folders.contains(&found.end);
        if found.end.starts_with(&host.project) && found.end != host.project && !is_judged_by_name {
            protector.fix(&found.end, Hold::Protected, ON_PATH);
            if found.exists {
                protector.existing.push(found.end.clone());
            }
        }
    }
    Ok(())
}

/// A relative entry of `PATH` starts wherever the user's shell stands.
fn protect_relative_path_entries(
    protector: &mut Protector<'_>,
    anchors: &[PathBuf],
) -> Result<(), Error> {
    let Some(path) = std::env::var_os("PATH") else { return Ok(()) };
    for entry in std::env::split_paths(&path).filter(|entry| entry.is_relative()) {
        for anchor in anchors.iter().filter(|anchor| anchor.is_dir()) {
            let found = trace(&anchor.join(&entry))?;
            protector.pin_way(&found, ON_PATH);
            if found.end.starts_with(anchor) && found.end != *anchor {
                protector.fix(&found.end, Hold::Protected, ON_PATH);
            }
        }
    }
    Ok(())
}

fn protect_git(
    protector: &mut Protector<'_>,
    host: &HostPaths,
    workspace: &Workspace,
    findings: &Findings,
    anchors: &[PathBuf],
) -> Result<(), Error> {
    for repository in &workspace.repositories {
        protector.pin_repository(repository)?;
    }
    let mut tops: BTreeSet<&Path> =
        findings.work_trees.iter().chain([&host.project]).map(AsRef::as_ref).collect();
    for work_tree in &tops {
        if let Some(repository) = Repository::at(work_tree)? {
            protector.visit_repository(host, &repository, &GitConfig::local(host, &repository)?)?;
        }
    }
    // Any anchor may become a work tree during the run.
    tops.extend(anchors.iter().map(PathBuf::as_path));
    protector.follow_config(host, &workspace.global_git_config, &Vec::from_iter(tops))?;
    for program in protector.rules.in_work_trees.clone() {
        for anchor in anchors.iter().filter(|anchor| anchor.is_dir()) {
            protector.hold_path(&anchor.join(&program), Hold::Protected, GIT_RUNS_IT)?;
        }
    }
    Ok(())
}
