//! Finds the host's files that may be imported.

use jail_policy::agent::Agent;
use jail_resolve::trace::{Trace, trace};
use jail_resolve::{HostPaths, ResolvedPolicy, Workspace, is_kernel};
use jail_spec::Notice;
use jail_spec::network::SecretSource;
use jail_spec::text::printable;
use jail_spec::write_rules::Reach;
use jail_state::folders;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

const MAX_ENTRIES: usize = 5000;
const MAX_DEPTH: usize = 12;
const MAX_TOTAL_BYTES: u64 = 64 << 20;
pub const MAX_FILE_BYTES: u64 = 4 << 20;
const SKIPPED: [&str; 5] = [".git", "node_modules", ".venv", "venv", "__pycache__"];

pub struct Source {
    /// Where it goes, within the private home.
    pub relative: PathBuf,
    /// Free of links.
    pub path: PathBuf,
    pub metadata: Metadata,
}

pub struct Sources<'a> {
    host: &'a HostPaths,
    policy: &'a ResolvedPolicy,
    workspace: &'a Workspace,
    agent: &'a Agent,
    entries: usize,
    bytes: u64,
    pub files: Vec<Source>,
    /// What was left out, and why.
    pub omitted: Vec<Notice>,
}

impl<'a> Sources<'a> {
    pub fn new(
        host: &'a HostPaths,
        policy: &'a ResolvedPolicy,
        workspace: &'a Workspace,
        agent: &'a Agent,
    ) -> Self {
        Sources {
            host,
            policy,
            workspace,
            agent,
            entries: 0,
            bytes: 0,
            files: Vec::new(),
            omitted: Vec::new(),
        }
    }

    pub fn omit(&mut self, relative: &Path, reason: &str) {
        self.omitted
            .push(Notice::lack(format!("didn't import ~/{}: {reason}", printable(relative))));
    }

    /// A settings file. It may be a credential store itself, since only chosen keys are taken.
    pub fn settings(&mut self, relative: &Path) -> Option<PathBuf> {
        // If the usual place can't be followed, nothing is exempt.
        let own_place = trace(&self.host.home.join(relative)).ok().map(|found| found.end);
        self.resolve(&on_host(self.host, self.agent, relative), relative, own_place.as_deref())
    }

    /// Each call has the limits to itself, so that large plugins don't keep rules and skills out.
    pub fn add(&mut self, relative: &Path) {
        (self.entries, self.bytes) = (0, 0);
        if let Some(path) = self.resolve(&on_host(self.host, self.agent, relative), relative, None)
        {
            self.visit(path, relative.to_owned(), &mut Vec::new());
        }
    }

    fn resolve(&mut self, path: &Path, relative: &Path, exempt: Option<&Path>) -> Option<PathBuf> {
        let Ok(found) = trace(path) else {
            self.omit(relative, "it can't be read");
            return None;
        };
        if !found.exists {
            return None;
        }
        let reason = if self.may_be_planted(&found) {
            "it lies behind a link that a jailed command could have made"
        } else if self.is_off_limits(&found.end, exempt) {
            "it is hidden, or a place for secrets"
        } else {
            return Some(found.end);
        };
        self.omit(relative, reason);
        None
    }

    /// A link in the project of an earlier run counts too, if it leads out of that project.
    fn may_be_planted(&self, found: &Trace) -> bool {
        let host = self.host;
        let was_project = |dir: &Path| folders::project_state(&host.state_dir, dir).exists();
        found.link_within(&self.workspace.writable).is_some()
            || found.link_within(std::slice::from_ref(&host.state_dir)).is_some()
            || found.links.iter().any(|(link, _)| {
                link.ancestors()
                    .skip(1)
                    .take_while(|dir| !found.end.starts_with(dir))
                    .any(was_project)
            })
    }

    fn is_off_limits(&self, path: &Path, exempt: Option<&Path>) -> bool {
        let (host, policy, writable) = (self.host, self.policy, &self.workspace.writable);
        let name = jail_spec::write_rules::names(path.file_name().unwrap_or_default().as_ref());
        let is_named = |pattern: &jail_spec::write_rules::Pattern| pattern.matches(&name);
        let mut stores = policy.sensitive.credential_stores.iter().map(|store| store.end.as_path());
        let mut key_files = policy.network.credentials.iter().flat_map(|rule| &rule.value.sources);
        path.starts_with(&host.state_dir)
            || host.home.starts_with(path)
            || is_kernel(path)
            || stores.any(|store| path.starts_with(store) && Some(store) != exempt)
            || policy
                .builtin(|builtin| &builtin.system_secrets)
                .any(|secret| path.starts_with(secret))
            || key_files.any(|source| matches!(source, SecretSource::File(file) if file == path))
            || policy
                .filesystem
                .hide
                .iter()
                .any(|rule| rule.value.reach(path, writable) == Reach::Matches)
            || policy.builtin(|builtin| &builtin.secret_files).any(is_named)
                && !policy.builtin(|builtin| &builtin.secret_samples).any(is_named)
    }

    /// `above` holds the folders on the way here, so that a loop of links ends.
    fn visit(&mut self, path: PathBuf, relative: PathBuf, above: &mut Vec<PathBuf>) {
        let Ok(metadata) = path.symlink_metadata() else {
            return self.omit(&relative, "it can't be read");
        };
        if metadata.is_file() {
            if metadata.len() > MAX_FILE_BYTES || self.bytes + metadata.len() > MAX_TOTAL_BYTES {
                return self.omit(&relative, "the limit is 4 MiB a file and 64 MiB a folder");
            }
            self.bytes += metadata.len();
            return self.files.push(Source { relative, path, metadata });
        }
        if !metadata.is_dir() || above.contains(&path) {
            return;
        }
        let room = MAX_ENTRIES - self.entries;
        let listed = path
            .read_dir()
            .and_then(|entries| entries.take(room + 1).collect::<Result<Vec<_>, _>>());
        let Ok(mut entries) = listed else { return self.omit(&relative, "it can't be read") };
        if entries.len() > room || above.len() == MAX_DEPTH {
            return self.omit(&relative, "the limit is 5,000 files, 12 folders deep");
        }
        self.entries += entries.len();
        entries.retain(|entry| !SKIPPED.iter().any(|name| entry.file_name() == *name));
        entries.sort_by_key(std::fs::DirEntry::file_name);
        above.push(path);
        for entry in entries {
            let (path, relative) = (entry.path(), relative.join(entry.file_name()));
            let is_plain = entry.file_type().is_ok_and(|kind| !kind.is_symlink())
                && !self.is_off_limits(&path, None);
            let path = if is_plain { Some(path) } else { self.resolve(&path, &relative, None) };
            if let Some(path) = path {
                self.visit(path, relative, above);
            }
        }
        above.pop();
    }
}

/// Where the agent keeps `relative` outside the jail.
pub fn on_host(host: &HostPaths, agent: &Agent, relative: &Path) -> PathBuf {
    let moved = agent.moved_by.iter().find_map(|(variable, moves)| {
        let top = PathBuf::from(std::env::var_os(variable)?);
        let (rest, to) =
            moves.iter().find_map(|(from, to)| Some((relative.strip_prefix(from).ok()?, to)))?;
        top.is_absolute().then(|| top.join(to).join(rest).components().collect())
    });
    let in_config = relative.strip_prefix(".config").ok().map(|rest| host.config_dir.join(rest));
    moved.or(in_config).unwrap_or_else(|| host.home.join(relative))
}
