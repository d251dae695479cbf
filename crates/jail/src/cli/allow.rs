//! `jail allow`.

use super::error::{CommandError, require_outside};
use crate::Result;
use crate::arguments::Options;
use crate::control::{self, Answer, Grant};
use crate::inputs::resolve_policy;
use crate::output::{print, say};
use crate::policy_file;
use jail_resolve::HostPaths;
use jail_resolve::trace::trace;
use jail_spec::Rule;
use jail_spec::network::HostRule;
use jail_spec::text::printable;
use jail_spec::write_rules::Selector;
use jail_state::runs::Run;
use std::path::{Path, PathBuf};

pub fn run(
    target: Option<&str>,
    write: Option<&Path>,
    git_key: Option<&str>,
    save: bool,
) -> Result {
    require_outside("allow")?;
    let host = HostPaths::find()?;
    let grant = match (target, git_key) {
        (Some(target), _) => Grant::Host(HostRule::parse_grant(target)?),
        (_, Some(key)) => Grant::GitKey(key.parse()?),
        (None, None) => Grant::Write(resolve(&host, write.unwrap_or("".as_ref()))?),
    };
    let mut running = Run::all(&host.project_state())?;
    running.retain(Run::is_running);
    if save {
        self::save(&host, &grant)?;
        print(format!("saved in {}: {grant}", printable(host.user_policy())));
    } else if running.is_empty() {
        return Err(CommandError::NothingRunning.into());
    }
    let mut status = 0;
    for run in &running {
        match control::ask(run, &grant)? {
            Answer::Granted => print(format!("allowed for the rest of this run: {grant}")),
            Answer::Refused(refusal) => {
                say(refusal);
                status = if save { 0 } else { jail_spec::EXIT_REFUSED };
            }
        }
    }
    Ok(status)
}

/// The command could turn the name that it asked for into a link to something else.
fn resolve(host: &HostPaths, path: &Path) -> Result<PathBuf> {
    let found = trace(&host.folder.join(path))?;
    match found.link_within(std::slice::from_ref(&host.project)) {
        Some(link) => {
            Err(CommandError::PlantedLink { link: link.into(), end: found.end.clone() }.into())
        }
        None => Ok(found.end),
    }
}

/// What is saved has to leave a policy that can still launch.
fn save(host: &HostPaths, grant: &Grant) -> Result<()> {
    let policy = resolve_policy(host, &Options::default(), &[])?;
    match grant {
        Grant::Host(rule) => {
            control::check_host(&policy, rule)?;
            let is_usual_port = rule.port == Some(443);
            let text = if is_usual_port { rule.pattern.to_string() } else { rule.to_string() };
            policy_file::append(host, "network", "allow", &text)
        }
        Grant::GitKey(key) => {
            control::check_git_key(&policy, key)?;
            policy_file::append(host, "git", "keys", &key.to_string())
        }
        Grant::Write(path) => {
            let is_granted = |rule: &Rule<PathBuf>| path.starts_with(&rule.value);
            if path.starts_with(&host.project) || policy.filesystem.write.iter().any(is_granted) {
                let rule = control::origin().rule(Selector::exactly(path)?);
                policy.check_lift(&rule).map_err(|error| error.problem)?;
                let pattern = policy_file::pattern_for(path)?;
                return policy_file::append(host, "filesystem", "unprotect", &pattern);
            }
            resolve_policy(
                host,
                &Options { write: vec![path.clone()], ..Options::default() },
                &[],
            )?;
            policy_file::append(host, "filesystem", "write", policy_file::as_text(path)?)
        }
    }
}
