//! `jail why`. It reads the same layout that a run would enforce.

use super::error::require_outside;
use crate::Result;
use crate::arguments::{About, Options, Question};
use crate::inputs::Inputs;
use crate::output::print;
use jail_policy::{Dirs, Policy};
use jail_resolve::trace::trace;
use jail_resolve::{Extras, HostPaths, Layout, Places, ResolvedPolicy};
use jail_spec::network::{Endpoint, Host, HostRefusal};
use jail_spec::text::{printable, shell_word};
use jail_spec::write_rules::{Reach, Selector, Verdict};
use jail_spec::{Rights, Rule, Source};
use std::net::SocketAddr;
use std::path::Path;

/// The decision, with its reason in words.
enum Answer {
    Allowed(String),
    Refused(String),
}

#[derive(Clone, Copy)]
enum Access {
    Read,
    Write,
}

impl Access {
    /// The lines that say how to grant this access to `path`, and what that risks.
    fn remedy(self, host: &HostPaths, policy: &ResolvedPolicy, path: &Path) -> String {
        let (verb, flag) = match self {
            Access::Read => ("show", "--read"),
            Access::Write => ("allow", "--write"),
        };
        let (mut flags, mut warnings) = (format!("{flag} {}", shell_word(path)), String::new());
        for risk in policy.risks_of_grant(host, path, matches!(self, Access::Write)) {
            flags += &format!(" --accept-risk {risk}");
            warnings += &format!("\n  that is the risk `{risk}`: {}", risk.consequence());
        }
        format!("to {verb} it: jail {flags} -- …{warnings}")
    }
}

pub fn run(question: &Question, options: &Options) -> Result {
    require_outside("why")?;
    let resolved = Inputs::read(options, &[])?;
    let (host, policy, workspace) = (&resolved.host, &resolved.policy, &resolved.workspace);
    if question.about == About::Host {
        let text = question.target.to_string_lossy();
        let target = match text.parse::<SocketAddr>() {
            Ok(address) if address.ip().is_loopback() => {
                Endpoint { host: Host::localhost(), port: address.port() }
            }
            _ => Endpoint::parse(&text, 443)?,
        };
        return Ok(report(&target.to_string(), connect(policy, &target)));
    }
    let mechanisms = crate::supervisor::mode::predict(options.mode, policy)?;
    let places = Places::new(host, workspace, &mechanisms)?;
    let extras = Extras { gpu: options.gpu, ..Extras::default() };
    let layout = Layout::new(host, policy, workspace, &mechanisms, places, &extras)?;
    let dirs = Dirs { project: host.folder.clone(), ..host.dirs() };
    let path = trace(&dirs.expand(question.target.as_ref()))?.end;
    let (verb, answer) = match question.about {
        About::Write => ("writing", write(host, policy, &layout, &path)),
        _ => ("reading", see(host, policy, &layout, &path, Access::Read)),
    };
    Ok(report(&format!("{verb} {}", printable(&path)), answer))
}

/// Prints the answer, and returns the exit status.
fn report(subject: &str, answer: Answer) -> u8 {
    let (word, reason, status) = match answer {
        Answer::Allowed(reason) => ("allowed", reason, 0),
        Answer::Refused(reason) => ("refused", reason, 1),
    };
    print(format!("{word} {subject}: {reason}"));
    status
}

fn connect_to_host_port(policy: &Policy, port: u16) -> Answer {
    match policy.network.decide_host_port(port) {
        Ok(origin) => Answer::Allowed(format!("a port of this machine, listed in {origin}")),
        Err(HostRefusal::NotListed) => Answer::Refused(format!(
            "not in network.host_ports, so only a server inside the jail answers\n  to allow it: jail allow --host-port {port} --save"
        )),
        Err(refusal) => Answer::Refused(refusal.to_string()),
    }
}

fn connect(policy: &Policy, target: &Endpoint) -> Answer {
    if target.host.is_localhost() {
        return connect_to_host_port(policy, target.port);
    }
    match policy.network.decide(target) {
        Ok(origin) => {
            let mut reason = format!("listed in {origin}");
            for rule in policy.network.rules_for(target) {
                reason += &format!("\n  only by rule: {} ({})", rule.value, rule.origin);
            }
            Answer::Allowed(reason)
        }
        Err(refusal @ HostRefusal::NotListed) => {
            let grant = target.as_grant();
            Answer::Refused(format!("{refusal}\n  to allow it: jail allow {grant} --save"))
        }
        Err(refusal) => Answer::Refused(refusal.to_string()),
    }
}

fn matching<'a>(
    rules: &'a [Rule<Selector>],
    layout: &Layout,
    path: &Path,
) -> Option<&'a Rule<Selector>> {
    rules.iter().find(|rule| rule.value.reach(path, &layout.rules.anchors) == Reach::Matches)
}

/// Whether the path can be seen inside. If it can't, the remedy is for the `wanted` access.
fn see(
    host: &HostPaths,
    policy: &ResolvedPolicy,
    layout: &Layout,
    path: &Path,
    wanted: Access,
) -> Answer {
    let files = &policy.filesystem;
    if layout.hides(path) {
        return Answer::Refused(match matching(&files.hide, layout, path) {
            Some(rule) => format!("hidden by {}", rule.origin),
            None if layout.masks.contains(path) => format!(
                "masked by the base policy, because it may hold secrets\n  to show it: jail --reveal {} -- …",
                shell_word(path)
            ),
            None => "masked by the base policy, because it may hold secrets".into(),
        });
    }
    let unseen = format!("nothing grants it\n  {}", wanted.remedy(host, policy, path));
    let Some(mount) = layout.mount_of(path) else { return Answer::Refused(unseen) };
    match (&mount.source, mount.rights) {
        (Source::Private(_), _) if mount.path == host.home => {
            Answer::Refused(format!("`~` inside is a private home, and {unseen}"))
        }
        (Source::Memory, Rights::Write) if path == mount.path || !path.exists() => {
            Answer::Allowed("it lies in the run's own temporary folder (base policy)".into())
        }
        (Source::Memory, _) | (_, Rights::Connect) => Answer::Refused(unseen),
        (_, Rights::List) if !path.is_dir() => Answer::Refused(unseen),
        _ if path.starts_with(&host.project) => Answer::Allowed("it is in the project".into()),
        _ => {
            let mut grants = files.write.iter().chain(&files.read);
            Answer::Allowed(match grants.find(|rule| path.starts_with(&rule.value)) {
                Some(rule) => format!("granted by {}", rule.origin),
                None => "it is part of the system or a toolchain (base policy)".into(),
            })
        }
    }
}

fn write(host: &HostPaths, policy: &ResolvedPolicy, layout: &Layout, path: &Path) -> Answer {
    let seen = see(host, policy, layout, path, Access::Write);
    let (Answer::Allowed(_), Some(mount)) = (&seen, layout.mount_of(path)) else { return seen };
    if mount.rights == Rights::Device {
        return seen;
    }
    let rules = &layout.rules;
    let Some(root) = rules.root_of(path) else {
        let remedy = Access::Write.remedy(host, policy, path);
        return Answer::Refused(format!("it is read-only\n  {remedy}"));
    };
    if let Verdict::Protected(objection) = rules.judge(root, path) {
        let source = if objection.liftable { " (base policy)" } else { "" };
        return Answer::Refused(format!("{}{source}", objection.reason));
    }
    if let Some(reason) = jail_gate::git_objection(rules, root, path) {
        return Answer::Refused(format!("{reason} (base policy)"));
    }
    if mount.read_only {
        return Answer::Refused("it is read-only".into());
    }
    match matching(&policy.filesystem.unprotect, layout, path) {
        Some(rule) => Answer::Allowed(format!("unprotected by {}", rule.origin)),
        None => seen,
    }
}
