//! Decides which files that are named like secrets get a stand-in.

use super::dotenv::{self, Treatment};
use super::settings_masks;
use crate::error::Error;
use crate::git::{Repository, index};
use crate::host::HostPaths;
use crate::host::trace::trace;
use jail_policy::Policy;
use jail_spec::network::Credential;
use jail_spec::redaction::Redaction;
use jail_spec::secrets::{goes_by_content, is_key};
use jail_spec::text::shell_word;
use jail_spec::write_rules::{Pattern, Reach, Selector, names};
use jail_spec::{Notice, Rule};
use jail_state::folders;
use jail_state::own_secrets::OwnSecrets;
use jail_sys::files;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// The stand-ins travel in init's spec.
const MAX_DOTENV_BYTES: u64 = 64 << 10;
const MAX_DOTENV_FILES: usize = 64;

pub(super) fn choose(
    host: &HostPaths,
    policy: &Policy,
    anchors: &[PathBuf],
    named: &[PathBuf],
) -> Result<BTreeSet<PathBuf>, Error> {
    let _span = tracing::debug_span!("choose_masks").entered();
    // A run can turn a subfolder into a repository, and so into a project with no record of its own.
    let mut remembered = BTreeSet::new();
    for project in host.project.ancestors().take_while(|dir| !host.home.starts_with(dir)) {
        let project_state = folders::project_state(&host.state_dir, project);
        remembered.extend(jail_state::masks::recall(&project_state)?);
    }
    let is_revealed = |path: &Path| is_revealed(policy, anchors, path);
    let candidates: BTreeSet<&PathBuf> = named.iter().chain(&remembered).collect();
    let own = OwnSecrets::load(&host.project_state())?;
    let mut by_work_tree: BTreeMap<PathBuf, Vec<PathBuf>> = BTreeMap::new();
    for path in candidates.into_iter().filter(|path| !is_revealed(path)) {
        let end = trace(path)?.end;
        if anchors.iter().any(|anchor| end.starts_with(anchor))
            && !is_revealed(&end)
            && holds_secret(policy, path, &end)
            && !own.holds(&end)
        {
            let work_tree = end.ancestors().skip(1).find(|dir| dir.join(".git").exists());
            by_work_tree.entry(work_tree.unwrap_or("/".as_ref()).into()).or_default().push(end);
        }
    }
    let mut masks = BTreeSet::new();
    for (work_tree, paths) in by_work_tree {
        let wanted = paths.iter().map(|path| name_in(&work_tree, path)).collect();
        let tracked = match Repository::at(&work_tree)? {
            Some(repository) => index::tracked(&repository, &wanted)?,
            None => HashMap::new(),
        };
        for path in paths {
            // The command can put any name into the index. So for a file that was masked before, an
            // entry only counts if it has the content, which the command never saw.
            let is_tracked = tracked
                .get(name_in(&work_tree, &path))
                .is_some_and(|id| !remembered.contains(&path) || has_content(&path, id));
            if !is_tracked {
                masks.insert(path);
            }
        }
    }
    Ok(masks)
}

pub(super) fn is_revealed(policy: &Policy, anchors: &[PathBuf], path: &Path) -> bool {
    policy.filesystem.reveal.iter().any(|rule| rule.value.reach(path, anchors) == Reach::Matches)
}

fn name_in<'a>(work_tree: &Path, path: &'a Path) -> &'a [u8] {
    path.strip_prefix(work_tree).unwrap_or(path).as_os_str().as_bytes()
}

/// A file that can't be read counts as different, and so stays masked.
fn has_content(path: &Path, id: &[u8]) -> bool {
    matches!(files::read(path, MAX_FILE_BYTES), Ok(Some(content)) if index::is_blob(id, &content))
}

fn holds_secret(policy: &Policy, name: &Path, file: &Path) -> bool {
    // The file has been traced, so this fails only where there is none.
    let Ok(metadata) = file.metadata() else { return false };
    if metadata.is_file() && is_settings(policy, name) {
        return settings_masks::examine(file) != Redaction::NoSecret;
    }
    if !metadata.is_file() || !goes_by_content(name) {
        return metadata.is_file();
    }
    if metadata.len() > MAX_FILE_BYTES {
        return false;
    }
    match files::read(file, MAX_FILE_BYTES) {
        Ok(content) => content.is_some_and(|content| is_key(&content)),
        Err(_) => true,
    }
}

fn is_settings(policy: &Policy, path: &Path) -> bool {
    let name = names(path.file_name().unwrap_or_default().as_ref());
    let matches = |pattern: &Pattern| pattern.matches(&name);
    policy.builtin(|it| &it.secret_settings).any(matches)
        && !policy.builtin(|it| &it.secret_files).any(matches)
}

/// The stand-ins that keep a file's keys, with a notice for each that hides something.
pub(super) fn stand_ins(
    host: &HostPaths,
    policy: &Policy,
    anchors: &[PathBuf],
    masks: &BTreeSet<PathBuf>,
    notices: &mut Vec<Notice>,
) -> BTreeMap<PathBuf, Vec<u8>> {
    let is_dotenv = |path: &&PathBuf| {
        let name = path.file_name().unwrap_or_default().as_bytes().to_ascii_lowercase();
        name.starts_with(b".env.") || name.ends_with(b".env") || name.starts_with(b".dev.vars")
    };
    let mut stand_ins = BTreeMap::new();
    for path in masks.iter().filter(is_dotenv).take(MAX_DOTENV_FILES) {
        let name = shell_word(path.strip_prefix(&host.folder).unwrap_or(path));
        let bytes = files::read(path, MAX_DOTENV_BYTES).ok().flatten();
        let text = bytes.and_then(|bytes| String::from_utf8(bytes).ok());
        let treat = |key: &str| treatment(policy, anchors, path, key);
        let why = match text.map(|text| dotenv::stand_in(&text, treat)) {
            Some(Ok(dotenv::StandIn { text, hidden })) => {
                if let Some(first) = hidden.first() {
                    let text = format!("{name} has placeholders for {}", hidden.join(", "));
                    let remedy = format!("to show a value: --reveal {name}:{first}");
                    notices.push(Notice::lack(text).with_remedy(remedy));
                }
                stand_ins.insert(path.clone(), text.into_bytes());
                continue;
            }
            Some(Err(line)) => format!("line {line} isn't KEY=value"),
            None => "it isn't UTF-8 text of at most 64 KiB".into(),
        };
        let notice = Notice::lack(format!("{name} is masked whole, because {why}"));
        notices.push(notice.with_remedy(format!("mend that, or to show it: --reveal {name}")));
    }
    for path in masks.iter().filter(|path| !is_dotenv(path)) {
        let name = shell_word(path.strip_prefix(&host.folder).unwrap_or(path));
        let mut notice = Notice::detail(format!("{name} is masked"));
        if is_settings(policy, path) {
            notice = Notice::lack(format!("{name} holds a secret, so it is masked"));
            if let Redaction::Text(text) = settings_masks::examine(path) {
                notice = Notice::lack(format!(
                    "{name} has placeholders for its secrets, and is read-only"
                ));
                stand_ins.insert(path.clone(), text.into_bytes());
            }
        }
        notices.push(notice.with_remedy(format!("to show it: --reveal {name}")));
    }
    stand_ins
}

/// `reveal` names one value as `FILE:KEY`.
fn treatment(policy: &Policy, anchors: &[PathBuf], file: &Path, key: &str) -> Treatment {
    let mut value = file.as_os_str().to_owned();
    value.push(format!(":{key}"));
    let names_it = |rule: &Rule<Selector>| {
        rule.value.pattern.as_str().contains(':')
            && rule.value.reach(value.as_ref(), anchors) == Reach::Matches
    };
    let is_served = |rule: &Rule<Credential>| {
        rule.value.env == key && (!rule.origin.tier.is_builtin() || std::env::var_os(key).is_some())
    };
    if policy.filesystem.reveal.iter().any(names_it) {
        Treatment::Revealed
    } else if policy.network.credentials.iter().any(is_served) {
        Treatment::LeftOut
    } else {
        Treatment::Placeholder
    }
}

/// `--read` on a masked file looks as if it would show that file.
pub(super) fn useless_grants(
    host: &HostPaths,
    policy: &Policy,
    masks: &BTreeSet<PathBuf>,
) -> Vec<Notice> {
    let notice = |rule: &Rule<PathBuf>| {
        let name = shell_word(rule.value.strip_prefix(&host.folder).unwrap_or(&rule.value));
        Notice::new(format!("{}: {name} stays masked, because it may hold secrets", rule.origin))
            .with_remedy(format!("to show it: --reveal {name}"))
    };
    let grants = policy.filesystem.read.iter().chain(&policy.filesystem.write);
    grants.filter(|rule| masks.contains(&rule.value)).map(notice).collect()
}

/// A mount covers one name. An earlier run may have given the file another, before it held a secret.
pub(super) fn with_other_names(host: &HostPaths, masks: &BTreeSet<PathBuf>) -> Vec<Notice> {
    let notice = |path: &PathBuf| {
        let name = shell_word(path.strip_prefix(&host.folder).unwrap_or(path));
        Notice::weakening(format!("{name} has a hard link, by which the command may read it"))
            .with_remedy(format!("to part them: cp -p {name} {name}.new && mv {name}.new {name}"))
    };
    let is_linked =
        |path: &&PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.nlink() > 1);
    masks.iter().filter(is_linked).map(notice).collect()
}
