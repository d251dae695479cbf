//! Follows each granted path to the place that it leads to.

use crate::host::trace::{Trace, trace};
use crate::host::{HostPaths, is_kernel};
use jail_policy::{Ceiling, Policy};
use jail_spec::network::SecretSource;
use jail_spec::text::printable;
use jail_spec::{Explain, Notice, Origin, Rule, RuleError, Tier};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum GrantError {
    #[error(transparent)]
    File(#[from] jail_sys::files::FileError),
    #[error("{} doesn't exist", printable(.0))]
    Missing(PathBuf),
    #[error(
        "{} goes through the link {}, which a jailed command could have made",
        printable(path),
        printable(link)
    )]
    ThroughLink { path: PathBuf, link: PathBuf, end: PathBuf },
    #[error("{} is jail's own state", printable(.0))]
    OwnState(PathBuf),
    #[error("{} can't be granted", printable(.0))]
    Special(PathBuf),
    #[error("{} is not a socket", printable(.0))]
    NotASocket(PathBuf),
}

impl Explain for GrantError {
    fn remedy(&self) -> Option<String> {
        Some(match self {
            GrantError::File(error) => return error.remedy(),
            GrantError::Missing(_) => "create it, or remove the grant".into(),
            GrantError::ThroughLink { end, .. } => {
                format!("if {} is what you mean, grant that", printable(end))
            }
            GrantError::OwnState(_) => "remove the grant".into(),
            GrantError::Special(_) => "grant an ordinary file or folder".into(),
            GrantError::NotASocket(_) => "name the socket itself".into(),
        })
    }
}

/// Replaces each granted path by the place that it leads to, and returns the links on the way.
pub(super) fn resolve(
    host: &HostPaths,
    policy: &mut Policy,
    notices: &mut Vec<Notice>,
) -> Result<Vec<Trace>, RuleError> {
    let mut writable = vec![host.project.clone(), host.state_dir.clone()];
    for rule in &policy.filesystem.write {
        writable.push(trace(&rule.value).map_err(|error| rule.origin.error(error))?.end);
    }
    let mut traces = Vec::new();
    let (files, network) = (&mut policy.filesystem, &mut policy.network);
    for rules in
        [&mut files.read, &mut files.write, &mut network.unix_sockets, &mut network.ca_files]
    {
        for rule in std::mem::take(rules) {
            // One managed policy serves many machines, and a grant that is left out allows less.
            if rule.origin.tier == Tier::Managed && rule.value.try_exists().is_ok_and(|it| !it) {
                let missing = GrantError::Missing(rule.value);
                notices
                    .push(Notice::lack(format!("{}: {missing}, so it is left out", rule.origin)));
            } else if let Some(found) = follow(host, &writable, &rule.value, &rule.origin)? {
                rules.push(rule.origin.rule(found.end.clone()));
                traces.push(found);
            }
        }
    }
    for credential in &mut network.credentials {
        let is_optional = credential.value.is_optional;
        for source in &mut credential.value.sources {
            if let SecretSource::File(path) = source
                && (!is_optional || path.exists())
                && let Some(found) = follow(host, &writable, path, &credential.origin)?
            {
                path.clone_from(&found.end);
                traces.push(found);
            }
        }
    }
    for rule in &mut policy.log.files {
        rule.value = output_file(host, &rule.value).map_err(|error| rule.origin.error(error))?;
    }
    resolve_ceilings(policy);
    check_kinds(policy)?;
    Ok(traces)
}

/// Any earlier run, under any policy, may have made a link. So one is the user's for certain only if
/// it lies in or above the home folder, or is root's alone.
fn is_beyond_runs(host: &HostPaths, link: &Path) -> bool {
    let is_roots = || link.symlink_metadata().is_ok_and(|metadata| metadata.uid() == 0);
    link.parent().is_some_and(|folder| host.home.starts_with(folder))
        || !rustix::process::getuid().is_root() && is_roots()
}

/// Where a file that `jail` itself writes lies.
pub fn output_file(host: &HostPaths, path: &Path) -> Result<PathBuf, GrantError> {
    let found = trace(path)?;
    match found.links.into_iter().find(|(link, _)| !is_beyond_runs(host, link)) {
        Some((link, _)) => Err(GrantError::ThroughLink { path: path.into(), link, end: found.end }),
        None => Ok(found.end),
    }
}

/// Returns `None` for a built-in grant of something that this machine doesn't have.
fn follow(
    host: &HostPaths,
    writable: &[PathBuf],
    path: &Path,
    origin: &Origin,
) -> Result<Option<Trace>, RuleError> {
    let found = trace(path).map_err(|error| origin.error(error))?;
    if !found.exists && origin.tier.is_builtin() {
        return Ok(None);
    }
    if !found.exists {
        return Err(origin.error(GrantError::Missing(path.into())));
    }
    let stays_with_project =
        writable.iter().any(|tree| found.end.starts_with(tree) && host.project.starts_with(tree));
    if let Some(link) = found.link_within(writable)
        && !stays_with_project
    {
        let (path, link, end) = (path.into(), link.into(), found.end.clone());
        return Err(origin.error(GrantError::ThroughLink { path, link, end }));
    }
    if found.end.starts_with(&host.state_dir) {
        return Err(origin.error(GrantError::OwnState(path.into())));
    }
    Ok(Some(found))
}

/// A bound that the user could turn into a link would be no bound, so only root's links count.
/// Any other bound stays as it is written, which can only allow less.
fn resolve_ceilings(policy: &mut Policy) {
    let is_roots = |link: &Path| link.symlink_metadata().is_ok_and(|metadata| metadata.uid() == 0);
    for ceiling in &mut policy.ceilings {
        let Ceiling { read, write, projects, ca_files, .. } = &mut ceiling.value;
        for path in [read, write, projects, ca_files].into_iter().flatten().flatten() {
            if let Ok(found) = trace(path)
                && found.links.iter().all(|(link, _)| is_roots(link))
            {
                *path = found.end;
            }
        }
    }
}

fn check_kinds(policy: &Policy) -> Result<(), RuleError> {
    for Rule { value: path, origin } in
        policy.filesystem.read.iter().chain(&policy.filesystem.write)
    {
        if is_kernel(path) && !path.starts_with("/sys") || path == Path::new("/") {
            return Err(origin.error(GrantError::Special(path.clone())));
        }
    }
    for Rule { value: path, origin } in &policy.network.unix_sockets {
        if !path.metadata().is_ok_and(|metadata| metadata.file_type().is_socket()) {
            return Err(origin.error(GrantError::NotASocket(path.clone())));
        }
    }
    Ok(())
}
