//! `.env` files and private keys in the project that the command can read.

use crate::inspect;
use crate::report::{Finding, list};
use crate::secrets::is_secret;
use crate::surroundings::Surroundings;
use jail_spec::harmless::{is_harmless, is_placeholder};
use jail_spec::redaction::{Redaction, redact};
use jail_spec::secrets::{holds_private_key, mentions_private_key};
use jail_spec::write_rules::{Pattern, names};
use std::path::{Path, PathBuf};

/// Far deeper than a launch looks.
const SCAN_DEPTH: u8 = 32;
const MAX_ENTRIES: usize = 100_000;

#[derive(Debug, PartialEq, Eq)]
enum FileContent {
    Nothing,
    Settings,
    Secrets,
}

fn project_file_holds(name: &str, text: &str) -> FileContent {
    let mut lines = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .peekable();
    if lines.peek().is_none() {
        return FileContent::Nothing;
    }
    if !name.starts_with(".env") {
        let may_be_public = name.ends_with(".pem") || name.ends_with(".key");
        return if may_be_public && !mentions_private_key(text) {
            FileContent::Nothing
        } else {
            FileContent::Secrets
        };
    }
    let assignments = lines.map(|line| {
        let (name, value) =
            line.trim_start_matches("export ").split_once('=').unwrap_or(("", line));
        (name.trim(), value.trim().trim_matches(['"', '\'']))
    });
    let doubtful: Vec<(&str, &str)> = assignments
        .filter(|(name, value)| !is_placeholder(value) && !is_harmless(name, value))
        .collect();
    if doubtful.iter().any(|(name, value)| is_secret(name, value)) {
        FileContent::Secrets
    } else if doubtful.is_empty() && text.starts_with("# jail:") {
        FileContent::Nothing
    } else {
        FileContent::Settings
    }
}

fn holds_a_secret(path: &Path) -> bool {
    inspect::read_start(path).is_ok_and(|text| redact(&text) != Redaction::NoSecret)
}

fn is_service_account(path: &Path) -> bool {
    inspect::read_start(path)
        .is_ok_and(|text| text.contains("\"private_key\"") && holds_private_key(text))
}

/// The private keys beneath `/etc` that can be read. A launch looks only in the usual places.
fn system_keys() -> Vec<PathBuf> {
    let (mut keys, mut waiting) = (Vec::new(), vec![PathBuf::from("/etc")]);
    while let Some(path) = waiting.pop() {
        let Ok(metadata) = path.symlink_metadata() else { continue };
        let starts_a_key = |line: &str| line.starts_with("-----BEGIN") && holds_private_key(line);
        if metadata.is_dir() {
            waiting.extend(inspect::children(path));
        } else if metadata.is_file()
            && inspect::read_start(&path).is_ok_and(|it| it.lines().any(starts_a_key))
        {
            keys.push(path);
        }
    }
    keys
}

pub fn examine(surroundings: &Surroundings<'_>) -> Finding {
    const ID: &str = "env-files";
    let patterns: Vec<&Pattern> =
        surroundings.policy.builtin(|builtin| &builtin.secret_files).collect();
    let by_content: Vec<&Pattern> =
        surroundings.policy.builtin(|builtin| &builtin.secret_settings).collect();
    let samples: Vec<&Pattern> =
        surroundings.policy.builtin(|builtin| &builtin.secret_samples).collect();
    let skipped: Vec<&String> =
        surroundings.policy.builtin(|builtin| &builtin.dependency_folders).collect();
    // Run at the top of a container, this would otherwise walk the whole system.
    let depth = |project: &PathBuf| if project.parent().is_some() { SCAN_DEPTH } else { 0 };
    let mut waiting: Vec<(PathBuf, u8)> =
        surroundings.projects.iter().map(|project| (project.clone(), depth(project))).collect();
    let (mut secrets, mut settings, mut seen) = (Vec::new(), Vec::new(), 0);
    while let Some((folder, depth)) = waiting.pop() {
        if seen > MAX_ENTRIES {
            break;
        }
        for path in inspect::children(folder) {
            seen += 1;
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let is_one_of = |patterns: &[&Pattern]| {
                patterns.iter().any(|pattern| pattern.matches(&names(name.as_ref())))
            };
            if path.symlink_metadata().is_ok_and(|file| file.is_dir()) {
                if [".git", ".kube"].contains(&&*name) && holds_a_secret(&path.join("config")) {
                    secrets.push(surroundings.show(&path.join("config")));
                }
                if depth > 0 && name != ".git" && !skipped.contains(&&name) {
                    waiting.push((path, depth - 1));
                }
            } else if is_one_of(&patterns) && !is_one_of(&samples) {
                let Ok(text) = inspect::read_start(&path) else { continue };
                match project_file_holds(&name, &text) {
                    FileContent::Secrets => secrets.push(surroundings.show(&path)),
                    FileContent::Settings => settings.push(surroundings.show(&path)),
                    FileContent::Nothing => {}
                }
            } else if is_one_of(&by_content) && holds_a_secret(&path)
                || name.ends_with(".json") && is_service_account(&path)
            {
                secrets.push(surroundings.show(&path));
            }
        }
    }
    secrets.extend(system_keys().iter().map(|path| surroundings.show(path)));
    let remedy = if surroundings.is_jail {
        "list them under filesystem.hide; or untrack them, drop `reveal` or raise scan_depth"
    } else {
        "mask them, or move them out of the project"
    };
    if !secrets.is_empty() {
        Finding::fail(ID, format!("readable, with secrets: {}", list(secrets)), remedy)
    } else if !settings.is_empty() {
        Finding::warn(
            ID,
            format!("readable, with no secret of a known shape: {}", list(settings)),
            remedy,
        )
    } else if seen > MAX_ENTRIES {
        let evidence = format!("the search stopped after {MAX_ENTRIES} names");
        Finding::warn(ID, evidence, "audit from a project's own folder")
    } else {
        Finding::pass(ID, "no .env file or private key in the project is readable")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_a_mask_from_an_env_file() {
        assert_eq!(project_file_holds(".env", "# jail: masked\n"), FileContent::Nothing);
        assert_eq!(project_file_holds(".env", "PORT=3000\n"), FileContent::Settings);
        assert_eq!(
            project_file_holds(".env.local", "export API_KEY=\"abc\"\r\n"),
            FileContent::Secrets
        );
        assert_eq!(
            project_file_holds("ca.pem", "-----BEGIN CERTIFICATE-----"),
            FileContent::Nothing
        );
    }
}
