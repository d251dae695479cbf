//! Finds rules that do nothing, and hosts that let more out than they seem to.

use crate::{Error, HostPattern, HostRule, Policy, Rule};

/// Each finding reads like an error: where, what, and the remedy. Built-in rules aren't judged.
pub fn lint(policy: &Policy) -> Vec<Error> {
    let (network, files) = (&policy.network, &policy.filesystem);
    let mut findings = Vec::new();
    let mut find = |origin: &crate::Origin, message: String| {
        findings.extend((!origin.tier.is_builtin()).then(|| origin.untyped(message)));
    };
    let upload_hosts: Vec<HostRule> =
        policy.builtin(|b| &b.upload_hosts).filter_map(|host| host.parse().ok()).collect();
    for (at, Rule { value: host, origin }) in network.allow.iter().enumerate() {
        let shadows = |(other_at, other): &(usize, &Rule<HostRule>)| {
            other.value.covers(host) && (other.value != *host || *other_at < at)
        };
        if let Some(denial) = network.deny.iter().find(|denial| denial.value.covers(host)) {
            find(
                origin,
                format!(
                    "dead rule: {host} is allowed, but denied by {}\nremove one of them",
                    denial.origin
                ),
            );
            continue;
        } else if let Some((_, other)) = network.allow.iter().enumerate().find(shadows) {
            find(
                origin,
                format!(
                    "shadowed rule: {host} is already allowed by {} ({})\nremove it",
                    other.value, other.origin
                ),
            );
        }
        let is_limited = network.rules.iter().any(|rule| rule.value.host.covers(host));
        if crate::is_open_to_anyone(&host.pattern) {
            find(
                origin,
                format!(
                    "broad wildcard: anyone can own a host under {}, which is open-egress\nlist the hosts",
                    host.pattern
                ),
            );
        } else if let Some(known) =
            upload_hosts.iter().find(|known| known.overlaps(host)).filter(|_| !is_limited)
        {
            let remedy = "add a [[network.rule]] that limits it to GET, or use a built-in profile";
            find(
                origin,
                format!("{host} takes in {known}, which accepts uploads from anyone\n{remedy}"),
            );
        } else if matches!(&host.pattern, HostPattern::Below(parent) if psl::domain_str(parent.as_str()) == Some(parent.as_str()) && psl::suffix(parent.as_str().as_bytes()).is_some_and(|s| s.is_known()))
        {
            find(
                origin,
                format!(
                    "broad wildcard: {} takes in every service of a whole domain\nlist the hosts",
                    host.pattern
                ),
            );
        }
    }
    let is_reachable = |host: &HostRule| {
        network.allow.iter().any(|allowed| allowed.value.overlaps(host))
            && !network.deny.iter().any(|d| d.value.covers(host))
    };
    // A registry's host is only known at launch, and a rule or a credential may be meant for it.
    let has_registries = policy.builtin(|b| &b.registry).next().is_some();
    let rule_hosts =
        network.rules.iter().map(|rule| (&rule.value.host, &rule.origin, "request rule"));
    let credential_hosts = network
        .credentials
        .iter()
        .flat_map(|c| c.value.hosts.iter().map(|host| (host, &c.origin, "credential")));
    for (host, origin, what) in
        rule_hosts.chain(credential_hosts).filter(|(host, ..)| !is_reachable(host))
    {
        let unless = if has_registries { ", unless it is a registry's" } else { "" };
        find(
            origin,
            format!(
                "dead rule: this {what} is for {host}, which isn't allowed{unless}\nallow the host, or remove the {what}"
            ),
        );
    }
    for (grants, restrictions, key) in
        [(&files.unprotect, &files.protect, "protect"), (&files.reveal, &files.hide, "hide")]
    {
        for grant in grants {
            let same = |other: &&Rule<jail_spec::write_rules::Selector>| {
                let path = grant.value.pattern.as_str();
                other.value.base == grant.value.base
                    && other.value.pattern.matches(&crate::names(path.as_ref()))
            };
            if let Some(other) = restrictions.iter().find(same) {
                find(
                    &grant.origin,
                    format!(
                        "dead rule: {} is beaten by `{key}` in {}\nremove one of them",
                        grant.value, other.origin
                    ),
                );
            }
        }
    }
    for read in &files.read {
        let mut wider =
            files.write.iter().chain(files.read.iter().filter(|other| other.value != read.value));
        if let Some(other) = wider.find(|other| read.value.starts_with(&other.value)) {
            let path = crate::text::printable(&read.value);
            find(
                &read.origin,
                format!("shadowed rule: {path} is already granted by {}\nremove it", other.origin),
            );
        }
    }
    for rule in
        policy.environment.pass.iter().filter(|rule| crate::holds_secret(&rule.value, "any value"))
    {
        find(
            &rule.origin,
            format!(
                "{} is named like a secret, which is credentials-inside\nuse a [[credential]]",
                rule.value
            ),
        );
    }
    for rule in policy
        .environment
        .set
        .iter()
        .filter(|rule| crate::holds_secret(&rule.value.0, &rule.value.1))
    {
        find(
            &rule.origin,
            format!("{} is set to what looks like a secret\nuse a [[credential]]", rule.value.0),
        );
    }
    findings
}
