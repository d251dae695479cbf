//! `jail policy`.

use crate::Result;
use crate::arguments::{Options, PolicyCommand};
use crate::inputs::Inputs;
use crate::output::{print, print_json, say};
use jail_audit::RunPolicy;
use jail_policy::Policy;
use jail_resolve::{HostPaths, Request};
use jail_spec::Origin;
use serde_json::json;
use std::ffi::OsString;
use std::path::Path;

pub fn run(command: PolicyCommand) -> Result {
    match command {
        PolicyCommand::Show { json, options, command } => show(json, &options, &command),
        PolicyCommand::Check { file } => check(file.as_deref()),
        PolicyCommand::Schema => {
            print_json(&jail_policy::schema())?;
            Ok(0)
        }
    }
}

/// The rules that only the base has, in the form of the others.
fn builtin_entries(policy: &Policy) -> Vec<(&'static str, String, &Origin)> {
    let mut entries = Vec::new();
    for rule in &policy.builtins {
        let builtin = &rule.value;
        let mut add = |key: &'static str, values: Vec<String>| {
            if !values.is_empty() {
                entries.push((key, values.join(" "), &rule.origin));
            }
        };
        let texts = |patterns: &[jail_spec::write_rules::Pattern]| {
            patterns.iter().map(ToString::to_string).collect()
        };
        add(
            "profile",
            Vec::from_iter(Some(builtin.description.clone()).filter(|text| !text.is_empty())),
        );
        add("builtin.system", builtin.system.clone());
        add("builtin.toolchains", builtin.toolchains.clone());
        add("builtin.mask", texts(&builtin.secret_files));
        for group in builtin.protect.iter() {
            add("builtin.protect", texts(&group.patterns));
        }
        for group in builtin.watch.iter() {
            add("builtin.watch", texts(&group.patterns));
        }
    }
    entries
}

fn show(json: bool, options: &Options, command: &[OsString]) -> Result {
    if jail_audit::is_inside() {
        say(
            "this isn't the policy in force: your own policy files can't be seen from inside\n`jail audit` tells what this jail allows",
        );
    }
    let resolved = Inputs::read(options, command)?;
    for notice in &resolved.notices {
        say(notice);
    }
    let entries = [resolved.policy.entries(), builtin_entries(&resolved.policy)].concat();
    let project = jail_spec::text::printable(&resolved.host.project);
    if json {
        let rule = |(key, value, origin): &(&str, String, &Origin)| json!({ "key": key, "value": value, "origin": origin.to_string(), "layer": origin.tier });
        let rules: Vec<_> = entries.iter().map(rule).collect();
        print_json(&json!({ "version": 1, "project": project, "rules": rules }))?;
        return Ok(0);
    }
    print(format!("{:<24} {project}", "project"));
    for (key, value, origin) in entries {
        print(format!("{key:<24} {value:<40}  # {origin}"));
    }
    Ok(0)
}

fn check(file: Option<&Path>) -> Result {
    let host = HostPaths::find_anywhere()?;
    let loaded = match file {
        Some(path) => jail_resolve::load_alone(&host, path)?,
        None => jail_resolve::load(&host, Request { as_if_trusted: true, ..Request::default() })?,
    };
    let mut findings = jail_policy::lint(&loaded.policy);
    findings.extend(jail_resolve::lint(&host, loaded.policy));
    let has_findings = !findings.is_empty();
    for finding in findings {
        print(jail_spec::Failure::from(finding).to_text().replace('\n', "\n    "));
    }
    if !has_findings {
        print("no problems found");
    }
    Ok(has_findings.into())
}

/// For the audit: the policy of the jail around this process. The audit warns if a jail gives none.
pub fn of_this_run() -> Option<RunPolicy> {
    if !jail_audit::is_inside() {
        return None;
    }
    let (_, bytes) = super::inside::send(&jail_spec::asking::Request::Policy).ok()?;
    jail_sys::frames::take(&mut &bytes[..])
}

/// For the audit: each entry of `unprotect` that a launch here would take the risk for.
pub fn risky_lifts() -> Vec<String> {
    let load = |host: HostPaths| jail_resolve::load(&host, Request::default());
    // A policy that can't be read starts no jail, and so lifts nothing.
    let Ok(loaded) = HostPaths::find_anywhere().and_then(load) else { return Vec::new() };
    loaded.policy.risky_lifts().map(|rule| format!("{} ({})", rule.value, rule.origin)).collect()
}
