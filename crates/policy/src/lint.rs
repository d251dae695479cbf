//! Finds rules that do nothing, and hosts that let more out than they seem to.

use crate::policy::Policy;
use crate::risk::is_open_to_anyone;
use jail_spec::git_config::GitKey;
use jail_spec::network::{HostPattern, HostRule};
use jail_spec::secrets::{holds_secret, is_secret_name};
use jail_spec::text::printable;
use jail_spec::write_rules::{Selector, names};
use jail_spec::{Explain, Origin, Rule, RuleError};
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
enum Lint {
    #[error("dead rule: {host} is allowed, but denied by {denial}")]
    DeniedHost { host: HostRule, denial: Origin },
    #[error("shadowed rule: {host} is already allowed by {} ({})", wider.value, wider.origin)]
    ShadowedHost { host: HostRule, wider: Rule<HostRule> },
    #[error("broad wildcard: anyone can own a host under {0}, which is open-egress")]
    OpenWildcard(HostPattern),
    #[error("{host} takes in {upload_host}, which accepts uploads from anyone")]
    UploadHost { host: HostRule, upload_host: HostRule },
    #[error("broad wildcard: {0} takes in every service of a whole domain")]
    WholeDomain(HostPattern),
    #[error(
        "dead rule: this {table} is for {host}, which isn't allowed{}",
        if *may_be_registry { ", unless it is a registry's" } else { "" }
    )]
    UnreachableHost { table: &'static str, host: HostRule, may_be_registry: bool },
    #[error("dead rule: {exception} is beaten by `{key}` in {restriction}")]
    BeatenException { exception: Selector, key: &'static str, restriction: Origin },
    #[error("shadowed rule: {} is already granted by {wider}", printable(path))]
    ShadowedPath { path: PathBuf, wider: Origin },
    #[error("{0} is named like a secret, which is credentials-inside")]
    PassedSecret(String),
    #[error("{0} is set to what looks like a secret")]
    LiteralSecret(String),
    #[error("a run could set {0} to code that git runs outside, which is host-persistence")]
    GitKeyRunsCode(GitKey),
}

impl Explain for Lint {
    fn remedy(&self) -> Option<String> {
        Some(match self {
            Lint::DeniedHost { .. } | Lint::BeatenException { .. } => "remove one of them".into(),
            Lint::ShadowedHost { .. } | Lint::ShadowedPath { .. } => "remove it".into(),
            Lint::OpenWildcard(_) | Lint::WholeDomain(_) => "list the hosts".into(),
            Lint::UploadHost { .. } => {
                "add a [[network.rule]] that limits it to GET, or use a built-in profile".into()
            }
            Lint::UnreachableHost { table, .. } => format!("allow the host, or remove the {table}"),
            Lint::PassedSecret(_) | Lint::LiteralSecret(_) => "use a [[credential]]".into(),
            Lint::GitKeyRunsCode(_) => "set it yourself outside, and remove the grant".into(),
        })
    }
}

/// Each finding reads like an error: where, what, and the remedy. Built-in rules aren't judged.
pub fn lint(policy: &Policy) -> Vec<RuleError> {
    let mut findings = Vec::new();
    lint_allowed_hosts(policy, &mut findings);
    lint_unreachable_hosts(policy, &mut findings);
    lint_exceptions(policy, &mut findings);
    lint_readable_paths(policy, &mut findings);
    lint_environment(policy, &mut findings);
    for rule in policy.git_keys.iter().filter(|rule| rule.value.can_name_code()) {
        findings.push(rule.origin.error(Lint::GitKeyRunsCode(rule.value.clone())));
    }
    findings.retain(|finding| !finding.origin.tier.is_builtin());
    findings
}

fn lint_allowed_hosts(policy: &Policy, findings: &mut Vec<RuleError>) {
    let network = &policy.network;
    // A unit test checks that every built-in entry parses.
    let listed = policy.builtin(|builtin| &builtin.upload_hosts);
    let upload_hosts: Vec<HostRule> = listed.filter_map(|host| host.parse().ok()).collect();

    for (index, Rule { value: host, origin }) in network.allow.iter().enumerate() {
        if let Some(denial) = network.deny.iter().find(|denial| denial.value.covers(host)) {
            let denial = denial.origin.clone();
            findings.push(origin.error(Lint::DeniedHost { host: host.clone(), denial }));
            continue;
        }
        // Of two equal rules, only the later one is reported.
        let shadows = |(other_index, other): &(usize, &Rule<HostRule>)| {
            other.value.covers(host) && (other.value != *host || *other_index < index)
        };
        if let Some((_, wider)) = network.allow.iter().enumerate().find(shadows) {
            let lint = Lint::ShadowedHost { host: host.clone(), wider: wider.clone() };
            findings.push(origin.error(lint));
        }
        let has_request_rule = network.rules.iter().any(|rule| rule.value.host.covers(host));
        if is_open_to_anyone(&host.pattern) {
            findings.push(origin.error(Lint::OpenWildcard(host.pattern.clone())));
        } else if !has_request_rule
            && let Some(upload_host) = upload_hosts.iter().find(|known| known.overlaps(host))
        {
            let lint = Lint::UploadHost { host: host.clone(), upload_host: upload_host.clone() };
            findings.push(origin.error(lint));
        } else if is_whole_domain(&host.pattern) {
            findings.push(origin.error(Lint::WholeDomain(host.pattern.clone())));
        }
    }
}

/// Whether this is a wildcard directly beneath a name that can be registered, as `*.example.com` is.
fn is_whole_domain(pattern: &HostPattern) -> bool {
    let HostPattern::Below(parent) = pattern else { return false };
    let name = parent.as_str();
    psl::domain_str(name) == Some(name)
        && psl::suffix(name.as_bytes()).is_some_and(|suffix| suffix.is_known())
}

fn lint_unreachable_hosts(policy: &Policy, findings: &mut Vec<RuleError>) {
    let network = &policy.network;
    // A registry's host is only known at launch, and a rule or a credential may be meant for it.
    let may_be_registry = policy.builtin(|builtin| &builtin.registry).next().is_some();
    let mut check = |table: &'static str, host: &HostRule, origin: &Origin| {
        let is_allowed = network.allow.iter().any(|allowed| allowed.value.overlaps(host));
        let is_denied = network.deny.iter().any(|denial| denial.value.covers(host));
        if !is_allowed || is_denied {
            let host = host.clone();
            findings.push(origin.error(Lint::UnreachableHost { table, host, may_be_registry }));
        }
    };
    for rule in &network.rules {
        check("request rule", &rule.value.host, &rule.origin);
    }
    for credential in &network.credentials {
        for host in &credential.value.hosts {
            check("credential", host, &credential.origin);
        }
    }
}

/// `unprotect` and `reveal` lift built-in rules only, so the user's own restriction beats them.
fn lint_exceptions(policy: &Policy, findings: &mut Vec<RuleError>) {
    let files = &policy.filesystem;
    for (exceptions, restrictions, key) in
        [(&files.unprotect, &files.protect, "protect"), (&files.reveal, &files.hide, "hide")]
    {
        for Rule { value: exception, origin } in exceptions {
            let path = names(exception.pattern.as_str().as_ref());
            let beats = |rule: &&Rule<Selector>| {
                rule.value.base == exception.base && rule.value.pattern.matches(&path)
            };
            if let Some(rule) = restrictions.iter().find(beats) {
                let (exception, restriction) = (exception.clone(), rule.origin.clone());
                findings.push(origin.error(Lint::BeatenException { exception, key, restriction }));
            }
        }
    }
}

fn lint_readable_paths(policy: &Policy, findings: &mut Vec<RuleError>) {
    let files = &policy.filesystem;
    for Rule { value: path, origin } in &files.read {
        let other_reads = files.read.iter().filter(|other| other.value != *path);
        let mut grants = files.write.iter().chain(other_reads);
        if let Some(wider) = grants.find(|grant| path.starts_with(&grant.value)) {
            let lint = Lint::ShadowedPath { path: path.clone(), wider: wider.origin.clone() };
            findings.push(origin.error(lint));
        }
    }
}

fn lint_environment(policy: &Policy, findings: &mut Vec<RuleError>) {
    for Rule { value: name, origin } in &policy.environment.pass {
        if is_secret_name(name) {
            findings.push(origin.error(Lint::PassedSecret(name.clone())));
        }
    }
    for Rule { value: (name, value), origin } in &policy.environment.set {
        if holds_secret(name, value) {
            findings.push(origin.error(Lint::LiteralSecret(name.clone())));
        }
    }
}
