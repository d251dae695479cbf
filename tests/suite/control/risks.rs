//! "Locked together": a grant that opens either half needs its risk accepted by name.

use crate::checks::never_started;
use jail_tests::World;
use std::os::unix::net::UnixListener;

#[track_caller]
fn needs(world: &World, risk: &str, options: &[&str]) {
    never_started(&world.jail(options).sh("echo started").output(), &[risk, "--accept-risk"]);
    assert_eq!(
        world.jail(&[options, &["--accept-risk", risk]].concat()).sh("echo started").ok(),
        "started"
    );
}

#[test]
fn wildcards_that_anyone_can_join_are_open_egress() {
    let world = World::new();
    for pattern in ["*", "*.com", "*.github.io", "*.co.uk:22"] {
        needs(&world, "open-egress", &["--allow-host", pattern]);
    }
    world.jail(&["--allow-host", "*.example.com"]).arg("true").ok();
}

#[test]
fn places_that_the_host_runs_are_host_persistence_however_they_are_reached() {
    let world = World::new();
    world.write("~/dotfiles/bashrc", "");
    world.symlink("dotfiles/bashrc", "~/.bashrc");
    world.prepend_path(world.mkdir("~/tools/scripts"));
    world.mkdir("~/.config/autostart");
    world.symlink("/home/tester/.config/autostart", "~/innocent");
    for path in [
        "../.bashrc",
        "../dotfiles",
        "../tools",
        "../tools/scripts",
        "../innocent",
        "../project/../.config",
    ] {
        needs(&world, "host-persistence", &["--write", path]);
    }
    world.mkdir("~/sibling");
    world.jail(&["--write", "../sibling", "--read", "../dotfiles"]).arg("true").ok();
}

#[test]
fn credential_stores_and_secret_variables_are_credentials_inside() {
    let world = World::new();
    world.write("~/.aws/credentials", "canary");
    world.symlink(".aws", "~/cloud");
    world.set_env("DEPLOY_TOKEN", "canary");
    world.set_env("INNOCENT", "postgres://me:canary@db.test/x");
    for options in [
        ["--read", "../.aws"],
        ["--read", "../cloud/credentials"],
        ["--env", "DEPLOY_TOKEN"],
        ["--env", "INNOCENT"],
    ] {
        needs(&world, "credentials-inside", &options);
        assert!(!world.jail(&options).arg("true").output().stderr.contains("canary"));
    }
    let whole_home = ["--read", "..", "--accept-risk", "credentials-inside"];
    assert_eq!(
        world.jail(&whole_home).sh("cat /home/tester/.aws/credentials; touch ~/mine").ok(),
        "canary"
    );
    assert!(!world.exists("~/mine"));
}

#[test]
fn an_npm_token_is_credentials_inside_and_the_name_of_an_npm_variable_is_not() {
    let world = World::new();
    world.set_env("INNOCENT", format!("npm_{}", "canary012".repeat(4)));
    needs(&world, "credentials-inside", &["--env", "INNOCENT"]);
    for value in ["npm_config_registry_something", "npm_package_version_long_name"] {
        world.set_env("INNOCENT", value);
        assert_eq!(world.jail(&["--env", "INNOCENT"]).sh("echo $INNOCENT").ok(), value);
    }
}

#[test]
fn a_daemons_socket_is_host_daemon() {
    let world = World::new();
    let socket = world.mkdir("~/run").join("s");
    let _listener = UnixListener::bind(&socket).unwrap();
    world.policy("[network]\nunix_sockets = [\"~/run/s\"]\n");
    world.jail(&[]).arg("true").ok();
    world.set_env("SSH_AUTH_SOCK", &socket);
    needs(&world, "host-daemon", &[]);
}

#[test]
fn a_grant_is_refused_if_it_passes_through_a_link_that_a_run_could_make() {
    let world = World::new();
    world.write("~/private/file", "canary");
    world.policy("[filesystem]\nread = [\"data\"]\n");
    world.symlink("../private", "data");
    never_started(&world.inside("echo started"), &["policy.toml:2", "link"]);
}
