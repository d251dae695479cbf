//! What `jail allow` and the supervisor share about a grant: its bounds in the policy, and saving it.

use crate::Result;
use crate::arguments::{Access, Options};
use crate::inputs::resolve_policy;
use crate::policy_file;
use jail_policy::{BoundedGrant, Policy, Risk};
use jail_resolve::{HostPaths, ResolvedPolicy};
use jail_spec::asking::Grant;
use jail_spec::network::{HostPattern, HostRefusal, HostRule};
use jail_spec::write_rules::Selector;
use jail_spec::{Explain, Origin, Rule, Tier};
use jail_state::remedies::host_text;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
enum BoundError {
    #[error("{what} is denied by {denial}")]
    Denied { what: String, denial: Origin },
    #[error("only one name at a time can be allowed a private address")]
    PrivateWildcard,
}

impl Explain for BoundError {
    fn remedy(&self) -> Option<String> {
        let remedy = match self {
            BoundError::Denied { .. } => "a denial beats a grant, so remove that first",
            BoundError::PrivateWildcard => "name the host, or list its range under network.private",
        };
        Some(remedy.into())
    }
}

pub fn origin() -> Origin {
    Origin::new(Tier::Flag, "jail allow")
}

/// `resolve` makes a path absolute.
pub fn named_by(access: &Access, resolve: impl Fn(&Path) -> Result<PathBuf>) -> Result<Grant> {
    Ok(match access {
        Access { read: Some(path), .. } => Grant::Read(resolve(path)?),
        Access { write: Some(path), .. } => Grant::Write(resolve(path)?),
        Access { host_port: Some(port), .. } => Grant::HostPort(*port),
        Access { publish: Some(port), .. } => Grant::Publish(*port),
        Access { git_key: Some(key), .. } => Grant::GitKey(key.parse()?),
        Access { host, private, .. } => {
            let rule = HostRule::parse_grant(host.as_deref().unwrap_or_default())?;
            if *private { Grant::Private(rule) } else { Grant::Host(rule) }
        }
    })
}

/// Whether making the first grant also makes the second.
pub fn covers(made: &Grant, wanted: &Grant) -> bool {
    match (made, wanted) {
        (Grant::Host(made) | Grant::Private(made), Grant::Host(wanted)) => made.covers(wanted),
        (Grant::Read(made) | Grant::Write(made), Grant::Read(wanted)) => wanted.starts_with(made),
        (Grant::GitKey(made), Grant::GitKey(wanted)) => made.covers(wanted),
        _ => made == wanted,
    }
}

/// The named risk of a grant that answers a refusal. One for writing then lifts a protection.
pub fn risk_of_remedy(host: &HostPaths, policy: &ResolvedPolicy, grant: &Grant) -> Option<Risk> {
    match grant {
        Grant::Host(rule) => {
            jail_policy::is_open_to_anyone(&rule.pattern).then_some(Risk::OpenEgress)
        }
        Grant::GitKey(key) => key.can_name_code().then_some(Risk::HostPersistence),
        Grant::Read(path) => policy.risks_of_grant(host, path, false).first().copied(),
        Grant::Write(path) => {
            let is_safe = Selector::exactly(path).is_ok_and(|it| !policy.is_risky_lift(&it));
            (!is_safe).then_some(Risk::HostPersistence)
        }
        Grant::Private(_) | Grant::HostPort(_) | Grant::Publish(_) => None,
    }
}

/// Holds a grant to the same denials, ceilings and risks as one made at launch. A path is held to
/// them when the policy is resolved with it.
pub fn check_bounds(policy: &Policy, grant: &Grant) -> Result<()> {
    match grant {
        Grant::Private(rule) => {
            if !matches!(rule.pattern, HostPattern::Exact(_)) {
                return Err(BoundError::PrivateWildcard.into());
            }
            policy.check_ceilings(BoundedGrant::PrivateName)?;
            check_bounds(policy, &Grant::Host(rule.clone()))?;
        }
        Grant::Host(rule) => {
            policy.check_ceilings(BoundedGrant::Host(rule.clone()))?;
            if let Some(denial) = policy.network.deny.iter().find(|it| it.value.covers(rule)) {
                let (what, denial) = (rule.to_string(), denial.origin.clone());
                return Err(BoundError::Denied { what, denial }.into());
            }
            if jail_policy::is_open_to_anyone(&rule.pattern) {
                let grant = format!("allowing {}", rule.pattern);
                let accepted = policy.require_accepted(Risk::OpenEgress, &grant, &origin());
                accepted.map_err(|error| error.problem)?;
            }
        }
        Grant::HostPort(port) => {
            policy.check_ceilings(BoundedGrant::HostPort(*port))?;
            if let Err(HostRefusal::Denied(denial)) = policy.network.decide_host_port(*port) {
                return Err(BoundError::Denied { what: format!("localhost:{port}"), denial }.into());
            }
        }
        Grant::GitKey(key) => policy.check_ceilings(BoundedGrant::GitKey(key.clone()))?,
        Grant::Publish(port) => policy.check_ceilings(BoundedGrant::Publish(*port))?,
        Grant::Read(_) | Grant::Write(_) => {}
    }
    Ok(())
}

/// Adds a grant to the user's policy file. That has to leave a policy which can still launch.
pub fn save(host: &HostPaths, grant: &Grant) -> Result<()> {
    let policy = resolve_policy(host, &Options::default(), &[])?;
    check_bounds(&policy, grant)?;
    let can_launch = |options: Options| resolve_policy(host, &options, &[]).map(drop);
    match grant {
        Grant::Host(rule) => policy_file::append(host, "network", "allow", host_text(rule)),
        Grant::Private(rule) => {
            policy_file::append(host, "network", "allow", host_text(rule))?;
            policy_file::append(host, "network", "private", rule.pattern.to_string())
        }
        Grant::HostPort(port) => {
            policy_file::append(host, "network", "host_ports", i64::from(*port))
        }
        Grant::Publish(port) => policy_file::append(host, "network", "publish", i64::from(*port)),
        Grant::GitKey(key) => policy_file::append(host, "git", "keys", key.to_string()),
        Grant::Read(path) => {
            can_launch(Options { read: vec![path.clone()], ..Options::default() })?;
            policy_file::append(host, "filesystem", "read", policy_file::as_text(path)?)
        }
        Grant::Write(path) => {
            let is_granted =
                |rule: &Rule<PathBuf>| path.starts_with(&rule.value) && *path != rule.value;
            if path.starts_with(&host.project) || policy.filesystem.write.iter().any(is_granted) {
                let rule = origin().rule(Selector::exactly(path)?);
                policy.check_lift(&rule).map_err(|error| error.problem)?;
                return policy_file::append(
                    host,
                    "filesystem",
                    "unprotect",
                    policy_file::pattern_for(path)?,
                );
            }
            can_launch(Options { write: vec![path.clone()], ..Options::default() })?;
            policy_file::append(host, "filesystem", "write", policy_file::as_text(path)?)
        }
    }
}
