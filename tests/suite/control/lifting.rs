//! Lifting a built-in protection is the risk `host-persistence`.

use super::jail;
use crate::checks::never_started;
use jail_tests::World;

const LIFT: &str = "[filesystem]\nunprotect = [\".git/hooks\"]\n";
const CEILING: &str = "[ceiling]\nrisks = [\"open-egress\"]\n";

#[test]
fn a_policy_that_lifts_starts_with_a_warning_and_is_reported() {
    let world = World::new().with_git();
    world.policy(LIFT);
    let run = || world.jail(&["--quiet"]).sh("echo x >.git/hooks/pre-commit").output();
    run().says(&["policy.toml:2", "host-persistence"]).ok();
    world.policy(&format!("accept_risks = [\"host-persistence\"]\n{LIFT}"));
    assert_eq!(run().exits(0).stderr, "");
    assert!(jail(&world, &["policy", "check"]).exits(1).stdout.contains("host-persistence"));
    let audit = jail(&world, &["audit", "--json", "--", "jail", "--"]).stdout;
    assert!(audit.contains("host-persistence for .git/hooks"), "{audit}");
}

#[test]
fn a_ceiling_without_the_risk_refuses_all_but_the_administrators_own() {
    let world = World::new().with_git();
    world.etc("jail/policy.toml", CEILING);
    world.policy(LIFT);
    never_started(&world.inside("echo started"), &["policy.toml:2", "host-persistence", "ceiling"]);
    world.policy("[filesystem]\nunprotect = [\".vscode/launch.json\"]\n");
    assert_eq!(world.inside("true").exits(0).stderr, "");
    world.etc("jail/policy.toml", &format!("{LIFT}{CEILING}"));
    world.inside("echo x >.git/hooks/pre-commit").ok();
}

#[test]
fn the_ceiling_holds_for_a_live_grant_and_a_saved_one() {
    let world = World::new();
    world.etc("jail/policy.toml", CEILING);
    let running = world.jail(&[]).probe(&["say ready", "pause", "write .envrc x"]).spawn();
    running.expect("ready");
    for options in [&["allow", "--write", ".envrc"][..], &["allow", "--write", ".envrc", "--save"]]
    {
        jail(&world, options).exits(125).says(&["host-persistence", "ceiling"]);
    }
    assert!(running.wait().stdout.contains("EACCES"));
    assert!(!world.exists("~/.config/jail/policy.toml"));
}
