//! Chooses what each launch puts in the private home: settings that hold no secret, and links.

use super::places::Places;
use crate::git::{GitConfig, expand_path};
use crate::host::HostPaths;
use crate::host::trace::trace;
use jail_policy::Policy;
use jail_spec::git_config::Entry;
use jail_spec::secrets::holds_secret;
use jail_spec::{MountSpec, Notice, Rights, Source};
use jail_sys::files::{self, FileError};
use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: u64 = 1 << 20;

/// The files that every launch brings up to date, as paths within the private home.
pub(super) fn git_files(
    host: &HostPaths,
    policy: &Policy,
    global: &GitConfig,
    notices: &mut Vec<Notice>,
) -> Vec<(PathBuf, Vec<u8>)> {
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
    if policy.builtin(|builtin| &builtin.github).next().is_some() {
        config.extend(b"[url \"https://github.com/\"]\n\tinsteadOf = git@github.com:\n\tinsteadOf = ssh://git@github.com/\n");
    }
    let mut imports = vec![
        (".config/git/config".into(), config),
        (
            ".config/husky/init.sh".into(),
            b"# HUSKY=0 is only meant to stop the installer.\nunset HUSKY\n".to_vec(),
        ),
    ];
    for (key, name) in [("core.excludesfile", "ignore"), ("core.attributesfile", "attributes")] {
        let path = match global.last(key) {
            Some(entry) => expand_path(host, entry.text().as_ref(), &host.project),
            None => host.config_dir.join("git").join(name),
        };
        match read_unless_planted(host, &path) {
            Ok(Some(content)) => imports.push((Path::new(".config/git").join(name), content)),
            Ok(None) => {}
            Err(error) => {
                notices.push(Notice::new(format!("didn't import git's {name} file: {error}")))
            }
        }
    }
    imports
}

/// A link in the project could lead to any file. `/dev/null` is the usual way to name none.
fn read_unless_planted(host: &HostPaths, path: &Path) -> Result<Option<Vec<u8>>, FileError> {
    let found = trace(path)?;
    if found.link_within(std::slice::from_ref(&host.project)).is_some() || !found.end.is_file() {
        return Ok(None);
    }
    files::read(&found.end, MAX_FILE_BYTES)
}

/// Where `~` is not the real home's path, links stand in for the toolchains' mounts.
pub(super) fn toolchain_links(
    host: &HostPaths,
    policy: &Policy,
    places: &Places,
    mounts: &[MountSpec],
) -> Vec<(PathBuf, PathBuf)> {
    let mut links = Vec::new();
    if places.home == host.home {
        return links;
    }
    let is_shown = |path: &Path| {
        mounts.iter().any(|mount| {
            mount.source == Source::Host
                && mount.rights == Rights::Read
                && path.starts_with(&mount.path)
        })
    };
    for path in policy.builtin(|builtin| &builtin.toolchains) {
        let Some(relative) = path.strip_prefix("~/") else { continue };
        let target = host.home.join(relative);
        if trace(&target).is_ok_and(|found| found.exists && is_shown(&found.end)) {
            links.push((relative.into(), target));
        }
    }
    links
}
