//! No key of a user's policy, and no flag, gets past the administrator's ceiling.

use crate::checks::never_started;
use jail_tests::{Output, World};

const MANAGED: &str = "/etc/jail/policy.toml";
const TOKEN: &str = "ghp_0123456789abcdefghijklmnopqrstuvwxyz";

fn start(world: &World, flags: &[&str]) -> Output {
    world.jail(flags).sh("echo started").output()
}

#[test]
fn each_grant_starts_without_its_bound_and_is_refused_with_it() {
    let set_token = format!("environment.set = {{ GITHUB_TOKEN = \"{TOKEN}\" }}");
    let from_file =
        "[[credential]]\nenv = \"A_TOKEN\"\nfile = \"~/private/key\"\nhosts = [\"a.test\"]";
    let cases: [(&str, &str, &[&str], &str); 13] = [
        ("risks = []", "filesystem.unprotect = [\"**\"]", &[], "lifting"),
        (
            "unprotect = [\".vscode/launch.json\"]",
            "filesystem.unprotect = [\".vscode\"]",
            &[],
            "lifting",
        ),
        ("reveal = []", "filesystem.reveal = [\"**\"]", &[], "revealing"),
        ("reveal = [\".env:PORT\"]", "", &["--reveal", ".env"], "revealing"),
        ("risks = []", &set_token, &[], "setting GITHUB_TOKEN"),
        ("env = []", &set_token, &[], "setting GITHUB_TOKEN"),
        ("credentials = [\"GITLAB_TOKEN\"]", from_file, &[], "the credential A_TOKEN"),
        ("read = [\"~/src\"]", from_file, &[], "the credential A_TOKEN"),
        ("projects = [\"~/src\"]", "", &[], "the project"),
        ("profiles = [\"claude\"]", "", &["--profile", "go"], "the profile go"),
        ("publish = [3000]", "", &["--publish", "3001"], "publishing port 3001"),
        ("shared_terminal = false", "", &["--terminal", "shared"], "sharing the terminal"),
        ("write = []", "log.file = \"~/private/log\"", &[], "writing"),
    ];
    let world = World::new();
    world.write("~/private/key", "canary-0123456789");
    world.write(".env", "PORT=1\n");
    for (bound, policy, flags, word) in cases {
        world.policy(policy);
        world.etc("jail/policy.toml", "");
        assert_eq!(start(&world, flags).ok(), "started");
        world.etc("jail/policy.toml", &format!("[ceiling]\n{bound}\n"));
        let refused = start(&world, flags);
        never_started(&refused, &[word, "ceiling", MANAGED]);
        assert!(!refused.stderr.contains(TOKEN));
    }
}

#[test]
fn what_lies_within_the_bounds_starts() {
    let world = World::at("~/src/app");
    world.write(".env", "API_KEY=canary\n");
    let ceiling = "[ceiling]\nrisks = []\nenv = []\nunprotect = [\".vscode\"]\nreveal = [\".env\"]\n\
                   projects = [\"~/src\"]\nprofiles = [\"go\"]\ngpu = false\n";
    world.etc("jail/policy.toml", ceiling);
    world.policy(
        "filesystem.unprotect = [\".vscode/launch.json\"]\nenvironment.set = { CI = \"1\" }",
    );
    let flags = ["--reveal", ".env:API_KEY", "--profile", "go"];
    assert!(world.jail(&flags).sh("cat .env").ok().contains("canary"));
    never_started(&start(&world, &["--gpu"]), &["the GPU", MANAGED]);
    // A trial's folder lies elsewhere, and holds nothing.
    assert!(!world.command("jail").arg("doctor").output().stdout.contains("ceiling"));
}

#[test]
fn a_risk_that_the_administrator_accepts_covers_only_their_own_grants() {
    let world = World::new();
    world.write("~/.ssh/id_ed25519", "canary");
    world.set_env("FLEET_TOKEN", TOKEN);
    let managed = "accept_risks = [\"credentials-inside\"]\nenvironment.pass = [\"FLEET_TOKEN\"]\n\
                   [ceiling]\nrisks = []\n";
    world.etc("jail/policy.toml", managed);
    assert_eq!(world.jail(&["--env", "FLEET_TOKEN"]).sh("echo $FLEET_TOKEN").ok(), TOKEN);
    never_started(&start(&world, &["--read", "../.ssh"]), &["credentials-inside", MANAGED]);
}

#[test]
fn a_managed_secret_goes_to_no_other_host() {
    let world = World::new();
    let key = world.etc("fleet-key", "canary-0123456789");
    let credential = |env: &str, host: &str| {
        format!("[[credential]]\nenv = {env:?}\nfile = {key:?}\nhosts = [{host:?}]\n")
    };
    world.policy(&credential("MY_TOKEN", "elsewhere.test"));
    assert_eq!(start(&world, &[]).ok(), "started");
    world.etc("jail/policy.toml", &credential("FLEET_TOKEN", "a.test"));
    never_started(&start(&world, &[]), &["secret of FLEET_TOKEN", MANAGED]);
}

#[test]
fn a_link_at_a_toolchains_place_shows_nothing_above_the_ceiling() {
    let world = World::new();
    world.symlink(world.write("~/private/plans", "canary").parent().unwrap(), "~/sdk");
    let read = ["read /home/tester/private/plans"];
    assert_eq!(world.probe_inside(&read), ["ok canary"]);
    world.etc("jail/policy.toml", "[ceiling]\nread = [\"~/src\"]\n");
    let output = world.jail(&[]).probe(&read).output();
    assert_eq!(output.says(&["sdk", "ceiling"]).lines(), [world.mode().hidden()]);
}

#[test]
fn writing_beside_a_ci_runners_files_is_a_risk() {
    let world = World::new();
    let file = world.write("~/runner/commands/set_env", "");
    let flags = ["--write", "../runner"];
    assert_eq!(start(&world, &flags).ok(), "started");
    world.set_env("GITHUB_ENV", file);
    never_started(&start(&world, &flags), &["host-persistence", "set_env"]);
}
