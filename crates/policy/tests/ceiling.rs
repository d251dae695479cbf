//! No policy that the schema allows gains anything past a ceiling that sets every key.

use jail_policy::{Dirs, Layer, Policy};
use jail_spec::{Origin, Tier};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use serde_json::Value;
use std::collections::BTreeSet;

const CEILING: &str = r#"[ceiling]
hosts = ["in.test"]
read = ["/in"]
write = ["/in/w"]
env = ["IN_*"]
risks = []
modes = ["namespaces"]
host_ports = [1]
private = ["10.1.0.0/16"]
git_keys = ["alias.in"]
unprotect = [".vscode/in.json"]
reveal = ["in.env"]
credentials = ["IN_TOKEN"]
projects = ["/p"]
profiles = ["go"]
publish = [1]
ca_files = ["/in"]
gpu = false
shared_terminal = false
live_grants = false
"#;

/// Each key, with values that stay within the ceiling and values that go past it.
#[rustfmt::skip]
const KEYS: &[(&str, &[&str], &[&str])] = &[
    ("version", &["1"], &[]),
    ("include", &[r#"["go"]"#], &[r#"["sign"]"#, r#"["go", "github-push"]"#]),
    ("accept_risks", &["[]"], &[r#"["open-egress"]"#, r#"["host-daemon"]"#]),
    ("filesystem.read", &[r#"["/in/a"]"#], &[r#"["/out"]"#, r#"["/inner"]"#]),
    ("filesystem.write", &[r#"["/in/w/a"]"#], &[r#"["/in"]"#, r#"["~/out"]"#]),
    ("filesystem.hide", &[r#"["**"]"#], &[]),
    ("filesystem.protect", &[r#"["**"]"#], &[]),
    ("filesystem.unprotect", &[r#"[".vscode/in.json"]"#], &[r#"["**"]"#, r#"[".vscode/*.json"]"#, r#"[".vscode"]"#]),
    ("filesystem.reveal", &[r#"["in.env"]"#, r#"["in.env:KEY"]"#, r#"["a/in.env"]"#], &[r#"["**"]"#, r#"["*.env"]"#, r#"["*:in.env"]"#]),
    ("filesystem.scan_depth", &["1"], &[]),
    ("network.allow", &[r#"["in.test:22"]"#], &[r#"["*"]"#, r#"["*.in.test"]"#]),
    ("network.deny", &[r#"["out.test"]"#], &[]),
    ("network.private", &[r#"["10.1.2.0/24"]"#, r#"["in.test"]"#], &[r#"["10.0.0.0/8"]"#]),
    ("network.host_ports", &["[1]"], &["[1, 2]"]),
    ("network.publish", &["[1]"], &["[2]"]),
    ("network.unix_sockets", &[r#"["/in/w/s"]"#], &[r#"["/in/s"]"#]),
    ("network.ca_files", &[r#"["/in/ca.pem"]"#], &[r#"["/out/ca.pem"]"#]),
    ("network.upstream_proxy", &[r#""http://in.test:3128""#], &[r#""http://out.test:3128""#]),
    ("network.no_proxy", &[r#"["out.test"]"#], &[]),
    ("network.rule", &[r#"[{ host = "out.test" }]"#], &[]),
    ("network.header", &[], &[r#"[{ host = "in.test", name = "a", value = "b" }]"#]),
    ("credential", &[r#"[{ env = "IN_TOKEN", file = "/in/key", hosts = ["in.test"] }]"#], &[
        r#"[{ env = "OUT_TOKEN", hosts = ["in.test"] }]"#,
        r#"[{ env = "IN_TOKEN", file = "/out/key", hosts = ["in.test"] }]"#,
        r#"[{ kind = "aws", services = ["s3"], regions = ["a"], hosts = ["in.test"] }]"#,
    ]),
    ("environment.pass", &[r#"["IN_A"]"#, r#"["IN_*"]"#], &[r#"["OUT"]"#, r#"["I*"]"#]),
    ("environment.set", &[r#"{ CI = "1" }"#], &[r#"{ IN_TOKEN = "ghp_0123456789abcdefghijklmnopqrstuvwxyz" }"#]),
    ("git.keys", &[r#"["alias.in"]"#], &[r#"["alias.*"]"#]),
    ("git.push_branches", &[r#"["a/*"]"#], &[]),
    ("terminal.key", &[r#""ctrl-]""#], &[]),
    ("limits.memory", &[r#""1G""#], &[]),
    ("limits.processes", &["9"], &[]),
    ("limits.time", &[r#""1h""#], &[]),
    ("log.syslog", &["true"], &[]),
    ("log.file", &[r#""/in/w/log""#], &[r#""/out/log""#]),
    ("log.optional", &["true"], &[]),
    ("ceiling", &[], &["{}"]),
];

fn keys_of(table: &Value) -> impl Iterator<Item = (&String, &Value)> {
    table["properties"].as_object().unwrap().iter()
}

#[test]
fn the_draws_cover_the_schema_and_the_ceiling_sets_every_key() {
    let schema = jail_policy::schema().to_value();
    let mut in_schema = BTreeSet::new();
    for (name, key) in keys_of(&schema) {
        match key["$ref"].as_str().and_then(|to| schema.pointer(&to[1..])) {
            Some(table) => in_schema.extend(keys_of(table).map(|(key, _)| format!("{name}.{key}"))),
            None => _ = in_schema.insert(name.clone()),
        }
    }
    assert_eq!(in_schema, KEYS.iter().map(|(key, ..)| key.to_string()).collect());
    for (key, _) in keys_of(&schema["$defs"]["Ceiling"]) {
        assert!(CEILING.contains(&format!("\n{key} = ")), "{key}");
    }
}

/// One line of a policy, and whether it goes past the ceiling.
fn line(
    (key, within, past): (&'static str, &'static [&'static str], &'static [&'static str]),
) -> impl Strategy<Value = (String, bool)> {
    // Most draws stay within, so that one line that doesn't is seldom hidden by another.
    let within = within.iter().cycle().take(within.len() * 6).map(|value| (value, false));
    let values = Vec::from_iter(within.chain(past.iter().map(|value| (value, true))));
    select(values).prop_map(move |(value, is_past)| (format!("{key} = {value}\n"), is_past))
}

fn launches(text: &str, tier: Tier, ceiling: &str) -> bool {
    let dirs = Dirs { home: "/home/u".into(), project: "/p".into() };
    let managed = Layer::parse(ceiling.as_bytes(), Origin::new(Tier::Managed, "m"), &dirs).unwrap();
    let Ok(own) = Layer::parse(text.as_bytes(), Origin::new(tier, "own"), &dirs) else {
        return false;
    };
    Policy::merge(vec![managed, own], &dirs).unwrap().apply_ceilings().is_ok()
}

#[test]
fn each_value_past_the_ceiling_is_refused_for_that_reason_alone() {
    for (key, _, past) in KEYS {
        for text in past.iter().map(|value| format!("{key} = {value}")) {
            assert!(!launches(&text, Tier::User, CEILING), "{text}");
            let is_managed_only = ["network.header", "ceiling"].contains(key);
            assert_eq!(launches(&text, Tier::User, ""), !is_managed_only, "{text}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 256, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_policy_starts_only_if_every_line_is_within(
        lines in subsequence(KEYS, 1..8).prop_flat_map(|keys| Vec::from_iter(keys.into_iter().map(line))),
        tier in select(vec![Tier::User, Tier::Project, Tier::Extra]),
    ) {
        let text: String = lines.iter().map(|(line, _)| line.as_str()).collect();
        let is_within = lines.iter().all(|(_, is_past)| !is_past);
        prop_assert_eq!(launches(&text, tier, CEILING), is_within, "{}", text);
    }
}
