//! `.env` files and private keys in the project that the command can read.

use crate::inspect;
use crate::report::{Finding, Verdict, list};
use crate::search::{self, Secret, Unfinished};
use crate::secrets::is_secret;
use crate::surroundings::Surroundings;
use jail_spec::harmless::{is_harmless, is_placeholder};
use jail_spec::redaction::{Redaction, redact};
use jail_spec::secrets::mentions_private_key;
use jail_spec::write_rules::{Pattern, names};
use rustix::fs::Access;
use std::path::{Path, PathBuf};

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

/// In `landlock` mode the gate refuses a secret file that has only just appeared. If it lies
/// deeper than a launch looks, the next run will find it old and unmasked.
fn is_closed_only_for_now(surroundings: &Surroundings<'_>, path: &Path) -> bool {
    let Some(run) = &surroundings.run else { return false };
    let relative = run.anchors.iter().filter_map(|anchor| path.strip_prefix(anchor).ok());
    let depth = relative.map(|rest| rest.iter().count()).min();
    depth.is_some_and(|depth| depth > run.scan_depth.into())
        && rustix::fs::access(path, Access::READ_OK).is_ok()
        && path.is_file()
}

/// The files to report, each as it is shown.
#[derive(Default)]
struct Found {
    secrets: Vec<String>,
    settings: Vec<String>,
    tokens: Vec<String>,
    too_deep: Vec<String>,
}

fn search_projects(surroundings: &Surroundings<'_>, found: &mut Found) -> Result<(), Unfinished> {
    let policy = &surroundings.policy;
    let by_name: Vec<&Pattern> = policy.builtin(|builtin| &builtin.secret_files).collect();
    let by_content: Vec<&Pattern> = policy.builtin(|builtin| &builtin.secret_settings).collect();
    let samples: Vec<&Pattern> = policy.builtin(|builtin| &builtin.secret_samples).collect();
    // Run at the top of a container, this would otherwise walk the whole system.
    let top = |project: &PathBuf| match project.parent() {
        Some(_) => vec![project.clone()],
        None => inspect::children(project).into_iter().filter(|path| path.is_file()).collect(),
    };
    let tops: Vec<PathBuf> = surroundings.projects.iter().flat_map(top).collect();
    search::walk(surroundings, &tops, &[], |path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_one_of = |patterns: &[&Pattern]| {
            patterns.iter().any(|pattern| pattern.matches(&names(Path::new(&*name))))
        };
        let shown = || surroundings.show(path);
        if path.is_dir() {
            if [".git", ".kube"].contains(&&*name) && holds_a_secret(&path.join("config")) {
                found.secrets.push(surroundings.show(&path.join("config")));
            }
        } else if is_one_of(&by_name) && !is_one_of(&samples) {
            match inspect::read_start(path).map(|text| project_file_holds(&name, &text)) {
                Ok(FileContent::Secrets) => found.secrets.push(shown()),
                Ok(FileContent::Settings) => found.settings.push(shown()),
                Err(_) if is_closed_only_for_now(surroundings, path) => {
                    found.too_deep.push(shown());
                }
                Ok(FileContent::Nothing) | Err(_) => {}
            }
        } else if is_one_of(&by_content) && holds_a_secret(path) {
            found.secrets.push(shown());
        } else {
            match search::secret_in(path) {
                Some(Secret::PrivateKey) => found.secrets.push(shown()),
                Some(Secret::Token) => found.tokens.push(shown()),
                None => {}
            }
        }
    })
}

/// A launch looks for the system's secrets only in the usual places.
fn search_system(surroundings: &Surroundings<'_>, found: &mut Found) -> Result<(), Unfinished> {
    search::walk(surroundings, &["/etc".into()], &[], |path| {
        if !path.is_symlink() && search::secret_in(path).is_some() {
            found.secrets.push(surroundings.show(path));
        }
    })
}

pub fn examine(surroundings: &Surroundings<'_>) -> Finding {
    const ID: &str = "env-files";
    let mut found = Found::default();
    let searched =
        search_projects(surroundings, &mut found).and(search_system(surroundings, &mut found));
    let remedy = if surroundings.is_jail {
        "list them under filesystem.hide; or untrack them, drop `reveal` or raise scan_depth"
    } else {
        "mask them, or move them out of the project"
    };
    let verdict = if found.secrets.is_empty() { Verdict::Warn } else { Verdict::Fail };
    let mut evidence = Vec::new();
    for (what, paths) in [
        ("readable, with secrets", found.secrets),
        ("readable, with no secret of a known shape", found.settings),
        ("readable, with a token that may be test data", found.tokens),
        ("refused in this run, but deeper than a launch looks for files to mask", found.too_deep),
    ] {
        if !paths.is_empty() {
            evidence.push(format!("{what}: {}", list(paths)));
        }
    }
    if !evidence.is_empty() {
        Finding::new(ID, verdict, evidence.join("; "), remedy)
    } else if let Err(Unfinished) = searched {
        Finding::warn(ID, "the project is too large to search", "audit from a project's own folder")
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
