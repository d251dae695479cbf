//! Laws that hold for any set of layers.

use jail_policy::{Dirs, Layer, Policy};
use jail_spec::network::Endpoint;
use jail_spec::write_rules::{Area, Root, Verdict, WriteRules};
use jail_spec::{Origin, Tier};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use std::collections::BTreeSet;
use std::path::Path;

/// One rule, as a policy file of its own.
type Line = (Tier, String);

const HOSTS: [&str; 6] = ["a.test", "a.test:22", "x.a.test", "*.a.test", "*.a.test:22", "b.test"];
const TARGETS: [&str; 5] = ["a.test", "a.test:22", "x.a.test", "x.a.test:22", "b.test"];
const PATTERNS: [&str; 5] = [".envrc", "/.vscode", "*.sh", "src/", "/src/a.sh"];
const FOLDERS: [&str; 3] = ["/data", "/data/inner", "/other"];
const FILES: [&str; 6] =
    ["/p/.envrc", "/p/.vscode/x", "/p/src/a.sh", "/p/b.sh", "/data/inner/.envrc", "/other/x"];

fn line(keys: Vec<(&'static str, &'static [&'static str])>) -> impl Strategy<Value = String> {
    (select(keys), any::<Index>())
        .prop_map(|((key, values), at)| format!("{key} = [{:?}]", at.get(values)))
}

fn tier() -> impl Strategy<Value = Tier> {
    select(vec![Tier::Managed, Tier::User, Tier::Project, Tier::Untrusted, Tier::Extra])
}

fn grant() -> impl Strategy<Value = Line> {
    let keys = vec![
        ("network.allow", &HOSTS[..]),
        ("network.allow", &HOSTS),
        ("filesystem.read", &FOLDERS),
        ("filesystem.write", &FOLDERS),
        ("filesystem.unprotect", &PATTERNS),
        ("environment.pass", &["A", "B"]),
    ];
    (tier(), line(keys))
}

fn restriction() -> impl Strategy<Value = Line> {
    (tier(), line(vec![("network.deny", &HOSTS), ("filesystem.protect", &PATTERNS)]))
}

fn request_rule() -> impl Strategy<Value = String> {
    (select(&HOSTS[..]), select(vec!["GET", "POST"])).prop_map(|(host, method)| {
        format!("[[network.rule]]\nhost = {host:?}\nmethods = [{method:?}]")
    })
}

fn lines() -> impl Strategy<Value = Vec<Line>> {
    proptest::collection::vec(
        prop_oneof![4 => grant(), 1 => restriction(), 1 => (tier(), request_rule())],
        0..10,
    )
}

fn merge(lines: &[Line]) -> Policy {
    let dirs = Dirs { home: "/home/u".into(), project: "/p".into() };
    let layer = |(tier, text): &Line| {
        let layer = Layer::parse(text.as_bytes(), Origin::new(*tier, "test"), &dirs).unwrap();
        if *tier == Tier::Untrusted { layer.restrictions() } else { layer }
    };
    Policy::merge(lines.iter().map(layer).collect(), &dirs).unwrap()
}

/// All that a policy lets through, out of a small universe.
fn access(policy: &Policy) -> BTreeSet<String> {
    let mut access = BTreeSet::new();
    for target in TARGETS.map(|text| Endpoint::parse(text, 443).unwrap()) {
        for method in ["GET", "POST"].into_iter().filter(|_| policy.network.decide(&target).is_ok())
        {
            let passes = policy
                .network
                .decide_request(
                    &target,
                    |rule| {
                        rule.value
                            .methods
                            .as_ref()
                            .is_none_or(|all| all.iter().any(|m| m == method))
                    },
                    false,
                )
                .is_ok();
            if passes {
                access.insert(format!("{method} {target}"));
            }
        }
    }
    let files = &policy.filesystem;
    let writable: Vec<_> =
        files.write.iter().map(|rule| rule.value.clone()).chain(["/p".into()]).collect();
    let roots = writable.iter().map(|path| Root { path: path.clone(), area: Area::Work }).collect();
    let write_rules = WriteRules {
        roots,
        anchors: vec!["/p".into(), "/data/inner".into()],
        ..policy.write_rules()
    };
    for file in FILES.map(Path::new) {
        let root = write_rules.root_of(file);
        let is_readable =
            root.is_some() || files.read.iter().any(|rule| file.starts_with(&rule.value));
        let is_writable = root
            .is_some_and(|root| !matches!(write_rules.judge(root, file), Verdict::Protected(_)));
        if is_readable {
            access.insert(format!("read {}", file.display()));
        }
        if is_writable {
            access.insert(format!("write {}", file.display()));
        }
    }
    let passed = policy.environment.pass.iter().filter(|rule| rule.origin.tier != Tier::Base);
    access.extend(passed.map(|rule| format!("env {}", rule.value)));
    access
}

fn with(lines: &[Line], at: Index, line: Line) -> Vec<Line> {
    let mut lines = lines.to_vec();
    lines.insert(at.index(lines.len() + 1), line);
    lines
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_order_of_layers_does_not_matter((lines, shuffled) in lines().prop_flat_map(|l| (Just(l.clone()), Just(l).prop_shuffle()))) {
        prop_assert_eq!(access(&merge(&lines)), access(&merge(&shuffled)));
    }

    #[test]
    fn adding_a_restriction_never_adds_access(lines in lines(), at: Index, added in restriction()) {
        prop_assert!(access(&merge(&with(&lines, at, added))).is_subset(&access(&merge(&lines))));
    }

    #[test]
    fn removing_a_grant_never_adds_access(lines in lines(), at: Index, removed in grant()) {
        prop_assert!(access(&merge(&lines)).is_subset(&access(&merge(&with(&lines, at, removed)))));
    }

    #[test]
    fn an_untrusted_file_never_adds_access(lines in lines(), at: Index, text in prop_oneof![request_rule(), grant().prop_map(|g| g.1)]) {
        let lines: Vec<Line> = lines.into_iter().filter(|(tier, _)| *tier != Tier::Untrusted).collect();
        prop_assert!(access(&merge(&with(&lines, at, (Tier::Untrusted, text)))).is_subset(&access(&merge(&lines))));
    }

    #[test]
    fn nothing_exceeds_the_ceiling(lines in proptest::collection::vec(grant(), 0..3), is_profile: bool) {
        let tier = if is_profile { Tier::Profile } else { Tier::User };
        let ceiling = "[ceiling]\nhosts = [\"*.a.test:443\"]\nread = [\"/data\"]\nwrite = [\"/data/inner\"]\nenv = [\"A\"]";
        let mut layers: Vec<Line> = lines.into_iter().map(|(_, text)| (tier, text)).collect();
        layers.push((Tier::Managed, ceiling.into()));
        let mut policy = merge(&layers);
        let is_within = |item: &String| {
            item.ends_with(" x.a.test:443") || item.contains(" /p/") || item.contains(" /data/inner/") || item == "env A"
        };
        match policy.apply_ceilings() {
            Ok(_) => prop_assert!(access(&policy).iter().all(is_within), "{:?}", access(&policy)),
            Err(error) => prop_assert!(!is_profile && error.problem.cause.contains("ceiling")),
        }
    }
}
