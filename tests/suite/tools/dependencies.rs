//! The processes that enforce the rules depend on few crates, so that an auditor can read them all.

use std::collections::{BTreeSet, HashMap};

/// Everything that `package` can reach in `Cargo.lock`, less what only its tests use.
fn reachable_from(package: &str) -> BTreeSet<String> {
    let lock: toml::Table = include_str!("../../../Cargo.lock").parse().unwrap();
    let mut edges: HashMap<&str, Vec<&str>> = HashMap::new();
    for package in lock["package"].as_array().unwrap() {
        let listed = package.get("dependencies").and_then(toml::Value::as_array);
        let names = listed.into_iter().flatten().map(|entry| entry.as_str().unwrap());
        let names = names.map(|entry| entry.split(' ').next().unwrap());
        edges.entry(package["name"].as_str().unwrap()).or_default().extend(names);
    }
    let (mut found, mut pending) = (BTreeSet::new(), vec![package]);
    while let Some(name) = pending.pop() {
        if !["proptest", "tempfile"].contains(&name) && found.insert(name.to_owned()) {
            pending.extend(&edges[name]);
        }
    }
    found
}

#[test]
fn init_has_no_parser_of_policies_and_no_tls() {
    let (init, whole) = (reachable_from("jail-launcher"), reachable_from("agent-jail"));
    for name in ["toml", "rustls", "ring", "schemars", "serde_json", "similar"] {
        assert!(whole.contains(name) && !init.contains(name), "{name}");
    }
    let own = |all: BTreeSet<String>| {
        Vec::from_iter(all.into_iter().filter(|name| name.starts_with("jail-")))
    };
    assert_eq!(own(init), ["jail-gate", "jail-launcher", "jail-spec", "jail-sys"]);
    assert_eq!(own(reachable_from("jail-egress")), ["jail-egress", "jail-spec", "jail-sys"]);
}
