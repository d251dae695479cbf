//! The lint findings that depend on this machine: missing paths, ceilings and risky grants.

use super::grants;
use super::risks::{self, RiskyGrant};
use crate::host::trace::trace;
use crate::host::{HostPaths, SensitivePaths};
use jail_policy::{Lifting, Policy, Risk};
use jail_spec::RuleError;

pub fn lint(host: &HostPaths, mut policy: Policy) -> Vec<RuleError> {
    let mut findings = Vec::new();
    if let Err(error) = grants::resolve(host, &mut policy.clone(), &mut Vec::new()) {
        findings.push(error);
    }
    let (files, network) = (&mut policy.filesystem, &mut policy.network);
    for rule in files.read.iter_mut().chain(&mut files.write).chain(&mut network.unix_sockets) {
        // A path that can't be followed is a finding already.
        if let Ok(found) = trace(&rule.value) {
            rule.value = found.end;
        }
    }
    if let Err(error) = policy.clone().apply_ceilings() {
        findings.push(error);
    }
    for taken in risks::find(host, &policy, &SensitivePaths::find(host, &policy)) {
        let RiskyGrant { risk, origin, .. } = &taken;
        if *risk != Risk::OpenEgress && origin.line.is_some() && !origin.tier.is_builtin() {
            findings.push(origin.clone().error(taken));
        }
    }
    for rule in policy.risky_lifts() {
        findings.push(rule.origin.error(Lifting::Risky(rule.value.clone())));
    }
    findings
}
