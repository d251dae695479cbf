//! `jail policy`.

use crate::Result;
use crate::arguments::{Options, PolicyCommand};
use crate::output::{print, say};
use jail_policy::Policy;
use jail_resolve::{Request, Site};
use jail_spec::Origin;
use serde_json::json;
use std::ffi::OsString;
use std::path::Path;

pub fn run(command: PolicyCommand) -> Result {
    match command {
        PolicyCommand::Show { json, options, command } => show(json, &options, &command),
        PolicyCommand::Check { file } => check(file.as_deref()),
        PolicyCommand::Schema => {
            print(serde_json::to_string_pretty(&jail_policy::schema())?);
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
            entries.extend((!values.is_empty()).then(|| (key, values.join(" "), &rule.origin)));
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
        builtin.protect.iter().for_each(|group| add("builtin.protect", texts(&group.patterns)));
        builtin.watch.iter().for_each(|group| add("builtin.watch", texts(&group.patterns)));
    }
    entries
}

fn show(json: bool, options: &Options, command: &[OsString]) -> Result {
    let (survey, _) = crate::run::prepare(options, command)?;
    survey.notices.iter().for_each(say);
    let entries = [survey.policy.entries(), builtin_entries(&survey.policy)].concat();
    let project = jail_spec::text::printable(&survey.site.project);
    if json {
        let rule = |(key, value, origin): &(&str, String, &Origin)| json!({ "key": key, "value": value, "origin": origin.to_string(), "layer": origin.tier });
        let rules: Vec<_> = entries.iter().map(rule).collect();
        print(serde_json::to_string_pretty(
            &json!({ "version": 1, "project": project, "rules": rules }),
        )?);
        return Ok(0);
    }
    print(format!("{:<24} {project}", "project"));
    for (key, value, origin) in entries {
        print(format!("{key:<24} {value:<40}  # {origin}"));
    }
    Ok(0)
}

fn check(file: Option<&Path>) -> Result {
    let site = Site::find_anywhere()?;
    let loaded = match file {
        Some(path) => jail_resolve::load_alone(&site, path)?,
        None => jail_resolve::load(&site, Request { as_if_trusted: true, ..Request::default() })?,
    };
    let mut findings = jail_policy::lint(&loaded.policy);
    findings.extend(jail_resolve::lint(&site, loaded.policy));
    for finding in &findings {
        print(finding.to_string().replace('\n', "\n    "));
    }
    if findings.is_empty() {
        print("no problems found");
    }
    Ok((!findings.is_empty()).into())
}
