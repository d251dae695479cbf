//! Finds what must be out of sight, whether or not git tracks it.

use super::mounts::{MountTable, system};
use super::scan::Findings;
use crate::error::Error;
use crate::host::HostPaths;
use crate::host::trace::trace;
use crate::policy::ResolvedPolicy;
use crate::workspace::Workspace;
use jail_policy::Policy;
use jail_spec::network::SecretSource;
use jail_spec::text::printable;
use jail_spec::write_rules::{Area, Reach, Selector, WriteRules};
use jail_spec::{Notice, Rule};
use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

pub(super) fn find(
    host: &HostPaths,
    policy: &ResolvedPolicy,
    workspace: &Workspace,
    findings: &Findings,
    mounts: &MountTable,
    anchors: &[PathBuf],
) -> Result<BTreeSet<PathBuf>, Error> {
    let matches = |rules: &[Rule<Selector>], path: &Path| {
        rules.iter().any(|rule| rule.value.reach(path, anchors) == Reach::Matches)
    };
    let mut hidden = system::secrets(policy)?;
    hidden.retain(|secret| !workspace.granted.iter().any(|granted| granted.starts_with(secret)));
    hidden.insert(host.state_dir.clone());
    for path in &findings.hidden {
        let found = trace(path)?;
        if found.exists {
            hidden.insert(found.end);
        }
    }
    for source in policy.network.credentials.iter().flat_map(|rule| &rule.value.sources) {
        if let SecretSource::File(path) = source {
            hidden.insert(path.clone());
        }
    }
    for store in policy.sensitive.credential_stores.iter().map(|found| &found.end) {
        let is_in_project = store.starts_with(&host.project) && *store != host.project;
        if is_in_project && !matches(&policy.filesystem.reveal, store) {
            hidden.insert(store.clone());
        }
    }
    for path in &workspace.granted {
        if matches(&policy.filesystem.hide, path) {
            hidden.insert(path.clone());
        }
    }
    hidden.retain(|path| mounts.shows(path));
    if let Some(path) = hidden.iter().find(|path| host.folder.starts_with(path)) {
        return Err(Error::CurrentFolderHidden(path.clone()));
    }
    Ok(hidden)
}

/// The sockets in the writable trees that the command may not connect to.
pub(super) fn ungranted_sockets(policy: &Policy, findings: &Findings) -> Vec<PathBuf> {
    let granted = &policy.network.unix_sockets;
    let mut sockets = findings.sockets.clone();
    sockets.retain(|path| granted.iter().all(|rule| rule.value != *path));
    sockets
}

/// The FIFOs that the command could write although their folder is granted for reading. A read-only
/// mount doesn't stop that, and with no gate Landlock lets it write all beneath its home and `/tmp`.
pub(super) fn fifos_in_read_grants(policy: &Policy, rules: &WriteRules) -> Vec<PathBuf> {
    let depth = policy.filesystem.scan_depth.as_ref().map_or(0, |rule| rule.value);
    let grants = policy.filesystem.read.iter();
    let mut pending = Vec::from_iter(grants.map(|rule| (rule.value.clone(), depth)));
    let mut fifos = Vec::new();
    while let Some((dir, depth)) = pending.pop() {
        if depth == 0 || rules.root_of(&dir).is_none_or(|root| root.area == Area::Work) {
            continue;
        }
        // The mount is read-only, so the command can't open up a folder that can't be listed.
        for entry in dir.read_dir().into_iter().flatten().flatten() {
            match entry.file_type() {
                Ok(kind) if kind.is_fifo() => fifos.push(entry.path()),
                Ok(kind) if kind.is_dir() => pending.push((entry.path(), depth - 1)),
                _ => {}
            }
        }
    }
    fifos
}

pub(super) fn fifo_notice(path: &Path) -> Notice {
    let text =
        format!("{} is hidden, since mounts mode can't make a FIFO read-only", printable(path));
    Notice::lack(text).with_remedy("to use it, grant its folder with --write")
}
