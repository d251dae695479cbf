//! Settings files are masked by what they hold.

use jail_tests::World;

const KEY: &str = "-----BEGIN PRIVATE KEY-----\ncanary\n-----END PRIVATE KEY-----\n";

#[test]
fn a_secret_in_an_ordinary_settings_file_is_hidden_and_the_rest_stays() {
    let world = World::new().with_git();
    let files = [
        (".npmrc", "\u{feff}fund=false\r\n//r.test/:_authToken=canary\r\n", "fund=false"),
        (".envrc", "export PORT=80\nexport API_TOKEN='canary'\n", "PORT=80"),
        (".netrc", "machine a.test login me password canary\n", ""),
        ("infra/terraform.tfstate", r#"{"outputs": {"a": {"value": "canary"}}}"#, ""),
        ("infra/prod.tfvars", "region = \"eu\"\ndb_password = \"canary\"\n", "region = \"eu\""),
        ("kubeconfig", "users:\n- name: me\n  user:\n    token: canary\n", "name: me"),
        ("service-account.json", &serde_json::json!({"private_key": KEY}).to_string(), ""),
        ("prod.env", "PORT=80\nAPI_KEY=canary\n", "PORT=80"),
        (".dev.vars", "API_KEY=canary\n", "API_KEY="),
        (
            ".claude/settings.local.json",
            r#"{"env": {"API_KEY": "canary"}, "model": "a"}"#,
            r#""model": "a"}"#,
        ),
    ];
    for (name, text, _) in files {
        world.write(name, text);
    }
    world.write("web/.npmrc", "//r.test/:_authToken=${NPM_TOKEN}\n");
    world.inside("echo fund=false >>web/.npmrc").ok();
    for (name, text, kept) in files {
        let output = world.inside(&format!("cat {name}"));
        assert!(output.ok().contains(kept) && !output.stdout.contains("canary"), "{output}");
        assert_eq!(world.read(name), text);
    }
}

#[test]
fn the_audit_names_what_lies_beyond_a_launchs_search() {
    let world = World::new();
    world.write(".npmrc", "_authToken=canary\n");
    let finding = || world.jail(&[]).args(["jail", "audit"]).output().stdout;
    assert!(finding().contains("pass  env-files"), "{}", finding());
    world.write("a/b/c/d/e/f/.env", "API_KEY=canary\n");
    world.write("odd-name.json", serde_json::json!({"private_key": KEY}).to_string());
    world.etc("own-app/tls", KEY);
    let report = finding();
    // In `landlock` mode the gate refuses so new a file, and the audit says that the next run won't.
    for name in ["FAIL  env-files", "f/.env", "odd-name.json", "/etc/own-app/tls"] {
        assert!(report.contains(name) && !report.contains("canary"), "{report}");
    }
}

#[test]
fn the_systems_own_settings_lose_their_secrets() {
    let world = World::new();
    let files = [
        ("environment", "LANG=\"C\"\nANTHROPIC_API_KEY=\"canary\"\n"),
        ("pip.conf", "[global]\nindex-url = https://me:canary@index.test/simple\n"),
        ("ssl/server.key", KEY),
    ];
    for (name, text) in files {
        let script = format!("cat {}", world.etc(name, text).display());
        assert!(world.outside(&script).ok().contains("canary"));
        let output = world.inside(&script);
        assert!(!output.stdout.contains("canary"), "{output}");
        assert!(output.ok().contains("jail"), "{output}");
    }
}
