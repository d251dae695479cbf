//! Decides which files that are named like secrets get a stand-in.

use crate::git::{Repository, index};
use crate::trace::trace;
use crate::{Error, Site, files};
use jail_policy::Policy;
use jail_spec::text::printable;
use jail_spec::write_rules::Reach;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// Comments, so that whatever loads a `.env` file finds it empty and not broken.
pub const STAND_IN: &str = "# jail: this file is hidden from the sandbox, because it may hold secrets.\n\
                            # jail: to show it, the user can list it under filesystem.reveal in their policy.\n";
const MEMORY: &str = "masks.json";
const MAX_FILE: u64 = 1 << 20;

/// What earlier launches masked. The command can put any name into the index, so an entry there
/// only counts if it was there before, or if it has the content that the command never saw.
#[derive(Serialize, Deserialize)]
struct Memory {
    version: u32,
    paths: Vec<Vec<u8>>,
}

pub(crate) fn choose(
    site: &Site,
    policy: &Policy,
    anchors: &[PathBuf],
    named: &[PathBuf],
) -> Result<BTreeSet<PathBuf>, Error> {
    // A run can turn a subfolder into a repository, and so into a project with no record of its own.
    let mut remembered = BTreeSet::new();
    for project in site.project.ancestors().take_while(|dir| !site.home.starts_with(dir)) {
        remembered.extend(recall(&site.state_of(project))?);
    }
    let revealed = |path: &Path| {
        policy.filesystem.reveal.iter().any(|r| r.value.reach(path, anchors) == Reach::Matches)
    };
    let mut by_work_tree: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
    for path in named.iter().chain(&remembered).filter(|path| !revealed(path)) {
        let end = trace(path)?.end;
        if anchors.iter().any(|anchor| end.starts_with(anchor))
            && !revealed(&end)
            && holds_secret(path, &end)
        {
            let work_tree = end
                .ancestors()
                .skip(1)
                .find(|dir| dir.join(".git").exists())
                .unwrap_or("/".as_ref());
            by_work_tree.entry(work_tree.to_owned()).or_default().push(end);
        }
    }
    let mut masks = BTreeSet::new();
    for (work_tree, paths) in by_work_tree {
        let relative = |path: &'_ PathBuf| {
            path.strip_prefix(&work_tree).unwrap_or(path).as_os_str().as_bytes().to_vec()
        };
        let names: Vec<Vec<u8>> = paths.iter().map(relative).collect();
        let wanted: Vec<&[u8]> = names.iter().map(Vec::as_slice).collect();
        let tracked = Repository::at(&work_tree)?
            .map(|repo| index::tracked(&repo, &wanted))
            .unwrap_or_default();
        for (path, name) in paths.into_iter().zip(&names) {
            let has_content = |id: &[u8]| matches!(files::read(&path, MAX_FILE), Ok(Some(c)) if index::is_blob(id, &c));
            if !tracked.get(name).is_some_and(|id| !remembered.contains(&path) || has_content(id)) {
                masks.insert(path);
            }
        }
    }
    Ok(masks)
}

/// `.pem` and `.key` are also the endings of certificates and of slide shows.
fn holds_secret(name: &Path, file: &Path) -> bool {
    let by_content = name
        .extension()
        .is_some_and(|e| e.eq_ignore_ascii_case("pem") || e.eq_ignore_ascii_case("key"));
    let is_key = |content: Vec<u8>| {
        let is_one_token =
            content.trim_ascii().iter().all(u8::is_ascii_graphic) && content.len() >= 16;
        is_one_token || content.windows(16).any(|window| window == b"PRIVATE KEY-----")
    };
    file.metadata()
        .is_ok_and(|metadata| metadata.is_file() && (!by_content || metadata.len() <= MAX_FILE))
        && (!by_content
            || files::read(file, MAX_FILE).map_or(true, |content| content.is_some_and(is_key)))
}

fn recall(state: &Path) -> Result<BTreeSet<PathBuf>, Error> {
    let path = state.join(MEMORY);
    let Some(text) = files::read(&path, 64 << 20)? else { return Ok(BTreeSet::new()) };
    match serde_json::from_slice(&text) {
        Ok(Memory { version: 1, paths }) => {
            Ok(paths.into_iter().map(|path| OsString::from_vec(path).into()).collect())
        }
        _ => Err(Error::Refused(format!(
            "{} is damaged, or comes from a newer jail\n\
             check that `git ls-files` shows no secret file, then delete it",
            printable(path)
        ))),
    }
}

/// Adds to the record. A name stays in it even while the file is gone or revealed.
pub(crate) fn remember(site: &Site, masks: &BTreeSet<PathBuf>) -> Result<(), Error> {
    let known = if masks.is_empty() { BTreeSet::new() } else { recall(&site.project_state())? };
    if masks.is_subset(&known) {
        return Ok(());
    }
    let paths = known.union(masks).map(|path| path.as_os_str().as_bytes().to_vec()).collect();
    let state = site.project_state();
    let text =
        serde_json::to_vec(&Memory { version: 1, paths }).map_err(Error::io("write", &state))?;
    Ok(files::write(&state, MEMORY.as_ref(), &text, 0o600)?)
}
