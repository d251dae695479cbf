//! Chooses what each launch puts in the private home: settings that hold no secret, and links.

use super::git_masks::GitMasks;
use super::places::Places;
use crate::error::Error;
use crate::git::expand_path;
use crate::host::HostPaths;
use crate::host::trace::{overlap, trace};
use crate::workspace::Workspace;
use jail_policy::Policy;
use jail_spec::forge::Remote;
use jail_spec::git_config::Entry;
use jail_spec::secrets::holds_secret;
use jail_spec::text::printable;
use jail_spec::{MountSpec, Notice, Rights, Source};
use jail_sys::files::{self, FileError};
use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The files that every launch brings up to date, as paths within the private home.
pub(super) fn git_files(
    host: &HostPaths,
    policy: &Policy,
    workspace: &Workspace,
    places: &Places,
    masks: &GitMasks,
    remote: Option<&Remote>,
    notices: &mut Vec<Notice>,
) -> Result<Vec<(PathBuf, Vec<u8>)>, Error> {
    let global = &workspace.global_git_config;
    let mut config = b"# Copied from outside the jail at each launch. Settings of your own go in ~/.gitconfig.\n".to_vec();
    let keys: Vec<&String> = policy
        .builtin(|builtin| builtin.git.inert_keys.iter().chain(&builtin.git.imported_keys))
        .collect();
    let is_harmless = |entry: &&Entry| {
        let subsection = String::from_utf8_lossy(entry.subsection.as_deref().unwrap_or_default());
        let text = entry.text().to_string_lossy();
        let mut words =
            text.split(|c: char| c.is_whitespace() || "\"'=".contains(c)).chain([&*subsection]);
        keys.iter().any(|key| entry.is(key))
            && entry.key != "gpgsign"
            && !words.any(|word| holds_secret("", word))
    };
    for entry in global.applying().filter(is_harmless) {
        entry.write(&mut config);
    }
    for entry in global.applying().filter(|entry| entry.is("safe.directory")) {
        if let Some(value) = safe_directory(host, workspace, entry) {
            Entry::new("safe", None, "directory", value.as_os_str().as_encoded_bytes())
                .write(&mut config);
        }
    }
    if let Some(entry) = global.last("core.hookspath") {
        let folder = expand_path(host, entry.text().as_ref(), "".as_ref());
        Entry::new("core", None, "hookspath", folder.as_os_str().as_encoded_bytes())
            .write(&mut config);
    }
    // Only the project's own remote is carried over ssh.
    let uses_ssh = matches!(remote, Some(Remote::Ssh(ssh)) if ssh.host().ends_with("github.com"));
    if policy.builtin(|builtin| &builtin.github).next().is_some() && !uses_ssh {
        config.extend(b"[url \"https://github.com/\"]\n\tinsteadOf = git@github.com:\n\tinsteadOf = ssh://git@github.com/\n");
    }
    let mut imports = vec![(
        ".config/husky/init.sh".into(),
        b"# HUSKY=0 is only meant to stop the installer. In a hook's own jail it is the user's.\n\
          [ -n \"${JAIL_HOOK-}\" ] || unset HUSKY\n"
            .to_vec(),
    )];
    let mut import = |key: &str, name: &str| {
        let path = match global.last(key) {
            Some(entry) => expand_path(host, entry.text().as_ref(), &host.project),
            None => host.config_dir.join("git").join(name),
        };
        let content = read_unless_planted(host, &path).unwrap_or_else(|error| {
            notices.push(Notice::new(format!("didn't import git's {name} file: {error}")));
            None
        });
        if let Some(content) = &content {
            imports.push((Path::new(".config/git").join(name), content.clone()));
        }
        content.unwrap_or_default()
    };
    let (ignore, attributes) =
        (import("core.excludesfile", "ignore"), import("core.attributesfile", "attributes"));
    imports.extend(masks.add_to_config(&mut config, &places.home, &ignore, &attributes)?);
    imports.push((".config/git/config".into(), config));
    Ok(imports)
}

/// The value that has the same effect inside, if the entry is about a folder that is seen there.
fn safe_directory(host: &HostPaths, workspace: &Workspace, entry: &Entry) -> Option<PathBuf> {
    // These stand for no folder, for every folder and for the current one.
    if ["", "*", "."].iter().any(|special| entry.text() == *special) {
        return Some(entry.text().into());
    }
    let path = expand_path(host, entry.text().as_ref(), "".as_ref());
    let takes_all_beneath = path.ends_with("*");
    let folder = if takes_all_beneath { path.parent()? } else { &path };
    // The links on the way may not be there inside.
    let folder = trace(Some(folder).filter(|folder| folder.is_absolute())?).ok()?.end;
    let is_seen = workspace.granted.iter().any(|tree| overlap(tree, &folder));
    is_seen.then(|| if takes_all_beneath { folder.join("*") } else { folder })
}

/// A link in the project could lead to any file. `/dev/null` is the usual way to name none.
fn read_unless_planted(host: &HostPaths, path: &Path) -> Result<Option<Vec<u8>>, FileError> {
    let found = trace(path)?;
    if found.link_within(std::slice::from_ref(&host.project)).is_some() || !found.end.is_file() {
        return Ok(None);
    }
    files::read(&found.end, MAX_FILE_BYTES)
}

/// Where a toolchain doesn't lie at its usual place in `~`, a link leads to it.
pub(super) fn toolchain_links(
    host: &HostPaths,
    policy: &Policy,
    places: &Places,
    mounts: &[MountSpec],
) -> Vec<(PathBuf, PathBuf)> {
    let is_shown = |path: &Path| {
        mounts.iter().any(|mount| {
            mount.source == Source::Host
                && mount.rights == Rights::Read
                && path.starts_with(&mount.path)
        })
    };
    let may_have_moved =
        |entry: &&String| places.home != host.home || entry.starts_with("~/.cache/");
    let entries = policy.builtin(|builtin| &builtin.toolchains).filter(may_have_moved);
    let mut links: Vec<_> = entries.flat_map(|entry| host.matching(entry)).collect();
    links.retain(|(relative, target)| {
        places.home.join(relative) != *target && trace(target).is_ok_and(|it| is_shown(&it.end))
    });
    links
}

/// A tool's own index of what it has installed, which it must be able to change.
pub(super) fn copies(
    host: &HostPaths,
    policy: &Policy,
    notices: &mut Vec<Notice>,
) -> Vec<(PathBuf, Vec<u8>)> {
    let changed = |path: &Path| path.symlink_metadata().and_then(|it| it.modified()).ok();
    let mut copies = Vec::new();
    for (relative, path) in policy.builtin(|it| &it.copied).flat_map(|it| host.matching(it)) {
        if changed(&path) <= changed(&host.private_home().join(&relative)) {
            continue;
        }
        match read_unless_planted(host, &path) {
            Ok(Some(bytes)) if !holds_secret("", &String::from_utf8_lossy(&bytes)) => {
                copies.push((relative, bytes));
            }
            _ => notices.push(Notice::lack(format!(
                "didn't import {}: it holds a login, or can't be read",
                printable(&path)
            ))),
        }
    }
    copies
}
