//! Masks settings files by what they hold: the project's, git's own, and the system's.

use crate::host::HostPaths;
use crate::workspace::Workspace;
use jail_policy::Policy;
use jail_spec::git_config::{Config, Entry, MAX_CONFIG_BYTES};
use jail_spec::network::split_login;
use jail_spec::redaction::{Redaction, redact};
use jail_spec::secrets::holds_secret;
use jail_sys::files;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const MAX_MODULE_FOLDERS: usize = 1000;
const MAX_BYTES: u64 = 1 << 20;
/// The stand-ins travel in init's spec.
const MAX_STAND_IN_BYTES: usize = 64 << 10;

/// A file that is too large to search, or can't be read, counts as a secret throughout.
pub(super) fn examine(path: &Path) -> Redaction {
    match files::read(path, MAX_BYTES) {
        Ok(Some(bytes)) => match redact(&String::from_utf8_lossy(&bytes)) {
            Redaction::Text(text) if text.len() > MAX_STAND_IN_BYTES => Redaction::Whole,
            other => other,
        },
        Ok(None) => Redaction::NoSecret,
        Err(_) => Redaction::Whole,
    }
}

/// The system's files that hold a secret, each with its stand-in if only part of it has to go.
pub(super) fn of_the_system(
    host: &HostPaths,
    policy: &Policy,
) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let entries = policy.builtin(|builtin| &builtin.system_settings);
    let paths =
        entries.flat_map(|entry| host.matching(entry)).filter_map(|(_, it)| it.canonicalize().ok());
    // What the user can't read, the command can't either.
    let is_readable = |path: &PathBuf| {
        path.is_file() && rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok()
    };
    let masked = |path: PathBuf| match examine(&path) {
        Redaction::NoSecret => None,
        Redaction::Text(text) => Some((path, Some(text.into_bytes()))),
        Redaction::Whole => Some((path, None)),
    };
    paths.filter(is_readable).filter_map(masked).collect()
}

/// The config of each repository that holds a login, as a CI checkout's does, and its text without it.
pub(super) fn of_git(workspace: &Workspace) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut stand_ins = BTreeMap::new();
    for git_dir in workspace.repositories.iter().flat_map(|it| with_submodules(&it.common_dir)) {
        let path = git_dir.join("config");
        // Git's config is read in earnest later, and any fault in it is named then.
        let Ok(Some(bytes)) = files::read(&path, MAX_CONFIG_BYTES) else { continue };
        let Ok(config) = Config::parse(&bytes) else { continue };
        let clean: Vec<Entry> = config.entries.iter().filter_map(without_login).collect();
        if clean != config.entries {
            let mut text =
                b"# jail: a login is left out of this copy, which is read-only.\n".to_vec();
            clean.iter().for_each(|entry| entry.write(&mut text));
            stand_ins.insert(path, text);
        }
    }
    stand_ins
}

/// A git folder, and those of its submodules. A submodule's name may hold slashes.
fn with_submodules(top: &Path) -> Vec<PathBuf> {
    let (mut found, mut waiting) = (vec![top.to_owned()], vec![top.join("modules")]);
    for _ in 0..MAX_MODULE_FOLDERS {
        let Some(folder) = waiting.pop() else { break };
        let entries = folder.read_dir().into_iter().flatten().flatten();
        for entry in entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())) {
            let is_git_dir = entry.path().join("HEAD").is_file();
            found.extend(is_git_dir.then(|| entry.path()));
            waiting.push(if is_git_dir { entry.path().join("modules") } else { entry.path() });
        }
    }
    found
}

fn without_login(entry: &Entry) -> Option<Entry> {
    let has_login =
        |url: &str| split_login(url).0.is_some_and(|it| it.contains(':') || holds_secret("", it));
    let value = entry.text().to_string_lossy();
    let is_secret_header = entry.key == "extraheader" && redact(&value) != Redaction::NoSecret;
    if is_secret_header
        || has_login(&String::from_utf8_lossy(entry.subsection.as_deref().unwrap_or_default()))
    {
        return None;
    }
    let mut entry = entry.clone();
    if has_login(&value) {
        entry.value = Some(split_login(&value).1.into_bytes());
    }
    Some(entry)
}

pub(super) fn git_config_notice(path: &Path) -> jail_spec::Notice {
    let name = jail_spec::text::printable(path);
    jail_spec::Notice::lack(format!("{name} holds a login, so inside it has none and is read-only"))
        .with_remedy("with --profile git-push or github, the login is added outside")
}
