//! The part of the private home that lies around the project, where the gate refuses new files.

use super::places::Places;
use crate::host::{HostPaths, list};
use jail_policy::Policy;
use jail_spec::Notice;
use jail_spec::text::printable;
use jail_spec::write_rules::Surroundings;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// A folder that takes more looks than this is no mere mount point.
const MAX_LOOKS: usize = 256;
const MAX_NAMED: usize = 4;

pub(super) fn find(
    host: &HostPaths,
    policy: &Policy,
    places: &Places,
    notices: &mut Vec<Notice>,
) -> Surroundings {
    let usual = policy.builtin(|builtin| &builtin.home_places);
    let mut in_use: Vec<PathBuf> = usual.map(|path| places.home.join(path)).collect();
    // The place that holds the project is the user's, and not some tool's.
    in_use.retain(|path| !host.project.starts_with(path));
    let mut strays = strays(host, places);
    strays.retain(|stray| !in_use.iter().any(|path| path.starts_with(places.home.join(stray))));
    if !strays.is_empty() {
        let names: Vec<String> = strays
            .iter()
            .take(MAX_NAMED)
            .map(|stray| printable(Path::new("~").join(stray)))
            .collect();
        let more = if strays.len() > MAX_NAMED { " and more" } else { "" };
        let text = format!(
            "an earlier run wrote {}{more} beside the project, where only the jail sees it",
            names.join(", ")
        );
        let remedy = format!("move what you need out of {}", printable(host.private_home()));
        notices.push(Notice::new(text).with_remedy(remedy));
    }
    in_use.extend(strays.iter().map(|stray| places.home.join(stray)));
    Surroundings { project: host.project.clone(), in_use }
}

/// What earlier runs left beside the project, as paths within the private home.
fn strays(host: &HostPaths, places: &Places) -> Vec<PathBuf> {
    let Ok(way) = host.project.strip_prefix(&places.home) else { return Vec::new() };
    let is_dotted = |path: &Path| path.as_os_str().as_bytes().starts_with(b".");
    let (home, mut strays) = (host.private_home(), Vec::new());
    for folder in way.ancestors().skip(1).filter(|folder| !is_dotted(folder)) {
        let is_top = folder.as_os_str().is_empty();
        // This only informs, so a folder that can't be listed holds nothing.
        for path in list(&home.join(folder)).unwrap_or_default() {
            let Ok(relative) = path.strip_prefix(&home) else { continue };
            // Tools keep their own things at the top, so there only a checkout stands out.
            let stands_out = !is_top || !is_dotted(relative) && path.join(".git").exists();
            if stands_out && !way.starts_with(relative) && holds_data(&path) {
                strays.push(relative.to_owned());
            }
        }
    }
    strays.sort();
    strays
}

/// Mounts leave empty folders, empty files and links behind. Anything else is somebody's work.
pub(super) fn holds_data(top: &Path) -> bool {
    let mut pending = vec![top.to_owned()];
    for _ in 0..MAX_LOOKS {
        let Some(path) = pending.pop() else { return false };
        match path.symlink_metadata() {
            Ok(metadata) if metadata.is_dir() => match list(&path) {
                Ok(entries) => pending.extend(entries),
                Err(_) => return true,
            },
            Ok(metadata) if metadata.is_file() && metadata.len() > 0 => return true,
            _ => {}
        }
    }
    true
}
