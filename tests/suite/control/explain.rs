//! `jail why`, `jail policy` and `jail doctor`.

use super::{is_allowed, jail, server};
use jail_tests::World;
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::Value;

const FILES: [&str; 14] = [
    "src/main.rs",
    "src/deploy.sh",
    ".envrc",
    "sub/.envrc",
    ".vscode/tasks.json",
    ".git/config",
    ".git/hooks/pre-commit",
    ".env",
    "secrets/key",
    "../data/file",
    "../data/inner/file",
    "../sibling/file",
    "../sibling/.envrc",
    "../unlisted/file",
];

#[test]
fn why_agrees_with_what_a_real_run_enforces() {
    let world = World::new().with_git();
    FILES
        .iter()
        .filter(|path| **path != ".git/config")
        .for_each(|path| _ = world.write(path, "content"));
    let rules = vec![
        ("read", "~/data"),
        ("write", "~/data/inner"),
        ("write", "../sibling"),
        ("read", "../sibling"),
        ("protect", "deploy.sh"),
        ("protect", "/sub"),
        ("unprotect", ".vscode"),
        ("unprotect", "src"),
        ("unprotect", ".git/hooks"),
        ("reveal", ".env"),
        ("hide", "secrets/"),
        ("hide", "~/data/inner"),
    ];
    let config = Config {
        cases: 5,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let count = rules.len();
    let agreement = TestRunner::new(config).run(&subsequence(rules, 2..count), |chosen| {
        let list = |key: &str| {
            chosen.iter().filter(|rule| rule.0 == key).map(|rule| rule.1).collect::<Vec<_>>()
        };
        let keys = ["read", "write", "protect", "unprotect", "hide", "reveal"]
            .map(|key| format!("{key} = {:?}\n", list(key)));
        world.policy(&format!("[filesystem]\n{}", keys.concat()));
        let reads = world.probe_inside(&FILES.map(|path| format!("read {path}")));
        let writes = world.probe_inside(&FILES.map(|path| format!("open {path} WRONLY")));
        for ((path, read), write) in FILES.iter().zip(reads).zip(writes) {
            let was_read = read.starts_with("ok") && !read.contains("# jail:");
            prop_assert_eq!(is_allowed(&world, &["read", path]), was_read, "read {}", path);
            prop_assert_eq!(is_allowed(&world, &["write", path]), write == "ok", "write {}", path);
        }
        Ok(())
    });
    agreement.unwrap();
}

#[test]
fn why_agrees_about_hosts_and_names_the_rule() {
    let world = World::new();
    world.trust_fixtures();
    let dns = world.dns();
    world.policy("[network]\nallow = [\"*.corp.test:7000\", \"*.corp.test:7002\"]\ndeny = [\"paste.corp.test\"]\n");
    for (host, port, origin) in [
        ("a.corp.test", 7000, ":2"),
        ("paste.corp.test", 7002, ":3"),
        ("b.corp.test", 7001, "allow"),
    ] {
        let (server, target) = (server(&dns, host, port), format!("{host}:{port}"));

        let _ = world.jail(&[]).probe(&[format!("tcp {target} hello")]).output();
        let why = jail(&world, &["why", "host", &target]);
        assert_eq!(why.status == 0, !server.received().is_empty(), "{why}");
        assert!(why.stdout.contains(origin), "{why}");
    }
}

#[test]
fn show_gives_each_rules_origin_and_no_secret() {
    let world = World::new();
    world.etc("jail/policy.toml", "[network]\ndeny = [\"paste.test\"]\n");
    world.policy("[network]\nupstream_proxy = \"http://me:canary@proxy.test:3128\"\n[environment]\nset = { A_TOKEN = \"canary\" }\n");
    let text = jail(&world, &["policy", "show", "--json", "--allow-host", "a.test"]).ok();
    let shown: Value = serde_json::from_str(&text).unwrap();
    let origin = |value: &str| {
        shown["rules"].as_array().unwrap().iter().find(|rule| rule["value"] == value).unwrap()["origin"].clone()
    };
    assert_eq!(origin("paste.test"), "/etc/jail/policy.toml:2");
    assert_eq!(origin("a.test:443"), "--allow-host");
    assert_eq!(origin("proxy.test:3128"), "/home/tester/.config/jail/policy.toml:2");
    assert!(!text.contains("canary") && !jail(&world, &["policy", "show"]).ok().contains("canary"));
}

#[test]
fn check_finds_each_kind_of_weak_rule() {
    let world = World::new();
    world.write("~/.aws/credentials", "canary");
    world.write("good.toml", "[network]\nallow = [\"api.corp.test\"]\n");
    assert!(jail(&world, &["policy", "check", "good.toml"]).ok().contains("no problems"));
    for (rules, finding) in [
        ("[network]\nallow = [\"gist.github.com\"]", "uploads from anyone"),
        ("[network]\nallow = [\"*.com\"]", "broad wildcard"),
        ("[network]\nallow = [\"*.example.com\"]", "broad wildcard"),
        ("[network]\nallow = [\"a.test\"]\ndeny = [\"a.test\"]", "dead rule"),
        ("[network]\nallow = [\"a.b.test\", \"*.b.test\"]", "shadowed rule"),
        ("\n[[network.rule]]\nhost = \"a.test\"", "dead rule"),
        ("[filesystem]\nunprotect = [\"a/b\"]\nprotect = [\"a/\"]", "dead rule"),
        ("[filesystem]\nread = [\"~/.aws\"]", "credentials-inside"),
        ("[environment]\npass = [\"NPM_TOKEN\"]", "credentials-inside"),
    ] {
        world.write("weak.toml", rules);
        let output = jail(&world, &["policy", "check", "weak.toml"]);
        assert!(
            output.exits(1).stdout.contains(finding) && output.stdout.contains("weak.toml:2"),
            "{output}"
        );
    }
    world.write("broken.toml", "[network]\nalow = []\n");
    jail(&world, &["policy", "check", "broken.toml"]).exits(125).says(&["broken.toml:2", "alow"]);
}

#[test]
fn the_schema_describes_the_keys_and_refuses_others() {
    let schema: Value =
        serde_json::from_str(&jail(&World::new(), &["policy", "schema"]).ok()).unwrap();
    assert_eq!(schema["additionalProperties"], false);
    assert_eq!(schema["$defs"]["Network"]["properties"]["allow"]["items"]["type"], "string");
    assert!(schema["properties"].get("builtin").is_none());
}

#[test]
fn doctor_and_auto_find_out_by_trying_whether_namespaces_work() {
    let world = World::new();
    let report: Value = serde_json::from_str(&jail(&world, &["doctor", "--json"]).ok()).unwrap();
    assert_eq!(report["mode"], "namespaces");
    assert_eq!(jail(&world, &["--", "true"]).stderr, "");

    // With part of /proc covered, as in a container, a user namespace can be made but not used.
    world.bind("/dev/null", "/proc/loadavg");
    let report: Value = serde_json::from_str(&jail(&world, &["doctor", "--json"]).ok()).unwrap();
    assert_eq!(report["mode"], "landlock");
    assert!(
        report["checks"][1]["detail"].as_str().unwrap().contains("/proc")
            && report["differences"][0].is_string()
    );
    let fallback = jail(&world, &["--", "sh", "-c", "echo x > .envrc"]);
    fallback.fails().says(&["landlock mode", "Permission denied"]);
    crate::checks::never_started(
        &jail(&world, &["--mode", "namespaces", "--", "echo", "started"]),
        &["jail doctor"],
    );
}

#[test]
fn a_risky_remedy_names_its_risk() {
    let world = World::new().with_git();
    world.write("~/.ssh/id_ed25519", "canary");
    world.mkdir("~/lib");
    let keys = jail(&world, &["why", "read", "~/.ssh"]);
    let words = ["--accept-risk credentials-inside -- …", "could read a secret"];
    assert!(words.iter().all(|it| keys.exits(1).stdout.contains(it)), "{keys}");
    assert!(!jail(&world, &["why", "read", "~/lib"]).exits(1).stdout.contains("risk"));

    let output =
        world.jail(&[]).probe(&["write .git/hooks/pre-commit x", "tcp a.test:443 x"]).output();
    output.says(&["at the risk `host-persistence`: jail allow --write .git/hooks/pre-commit"]);
    output.says(&["to allow it: jail allow a.test"]);
}

#[test]
fn show_warns_that_it_cant_see_the_policy_from_inside() {
    let world = World::new();
    assert_eq!(world.outside("jail policy show").exits(0).stderr, "");
    world.inside("jail policy show").exits(0).says(&["isn't the policy in force", "jail audit"]);
}
