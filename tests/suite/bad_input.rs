//! Whatever is wrong with a launch, it ends with status 125, a cause and a remedy, and no command.

use crate::checks::never_started;
use jail_tests::{Output, World};

fn launch(world: &World, options: &[&str]) -> Output {
    world.jail(options).args(["echo", "started"]).output()
}

/// The second line of `policy` is at fault, in whichever layer it stands.
fn rejected_at_line_two(policy: &str, word: &str) {
    let world = rejected_in_the_users_layers(policy, word);
    never_started(&launch(&world, &[]), &["/etc/jail/policy.toml:2", word]);
}

/// Returns a world in which `policy` is the managed one.
fn rejected_in_the_users_layers(policy: &str, word: &str) -> World {
    let world = World::new();
    assert_eq!(launch(&world, &[]).ok(), "started");
    world.write("~/extra.toml", policy);
    never_started(&launch(&world, &["--policy", "../extra.toml"]), &["extra.toml:2", word]);
    world.policy(policy);
    never_started(&launch(&world, &[]), &[".config/jail/policy.toml:2", word]);
    world.policy("");
    world.etc("jail/policy.toml", policy);
    world
}

#[test]
fn malformed_toml() {
    rejected_at_line_two("[network]\nallow = = 1\n", "");
}

#[test]
fn an_unknown_key() {
    rejected_at_line_two("[network]\nalow = [\"example.test\"]\n", "alow");
}

#[test]
fn an_unknown_table() {
    rejected_at_line_two("version = 1\n[filesystems]\n", "filesystems");
}

#[test]
fn a_value_of_the_wrong_type() {
    rejected_at_line_two("[filesystem]\nread = \"/usr\"\n", "");
}

#[test]
fn an_unknown_version() {
    rejected_at_line_two("# later\nversion = 99\n", "version");
}

#[test]
fn an_unknown_profile() {
    rejected_at_line_two("version = 1\ninclude = [\"nonesuch\"]\n", "nonesuch");
    never_started(&launch(&World::new(), &["--profile", "nonesuch"]), &["nonesuch"]);
}

#[test]
fn a_bad_host_name() {
    rejected_at_line_two("[network]\nallow = [\"bad host.test\"]\n", "bad host.test");
    let world = World::new();
    for host in ["https://example.test/", "a..test", "example.test:0", "example.test:99999"] {
        never_started(&launch(&world, &["--allow-host", host]), &["test"]);
    }
}

#[test]
fn a_missing_grant_path() {
    let world = rejected_in_the_users_layers("[filesystem]\nread = [\"~/nowhere\"]\n", "nowhere");
    // One managed policy serves many machines, so there the grant is left out, with a notice.
    launch(&world, &[]).exits(0).says(&["/etc/jail/policy.toml:2", "nowhere", "left out"]);
    for flag in ["--read", "--write"] {
        never_started(&launch(&world, &[flag, "../nowhere"]), &["nowhere"]);
    }
    assert!(!world.exists("~/nowhere"));
}

#[test]
fn a_policy_file_that_cant_be_read() {
    let world = World::new();
    never_started(&launch(&world, &["--policy", "missing.toml"]), &["missing.toml"]);
    world.mkdir("~/folder.toml");
    never_started(&launch(&world, &["--policy", "../folder.toml"]), &["folder.toml"]);
    world.write("~/binary.toml", b"\xff\xfe\x00");
    never_started(&launch(&world, &["--policy", "../binary.toml"]), &["binary.toml"]);
    never_started(&launch(&world, &["--policy", "/dev/zero"]), &["/dev/zero"]);
}

#[test]
fn a_dangling_link_is_not_the_same_as_no_policy() {
    let world = World::new();
    world.symlink("gone.toml", "~/.config/jail/policy.toml");
    never_started(&launch(&world, &[]), &["policy.toml"]);
}

#[test]
fn a_launch_from_the_home_folder_or_above() {
    let world = World::new();
    for folder in ["/home/tester", "/home", "/"] {
        let output = world.jail(&[]).args(["echo", "started"]).cwd(folder).output();
        never_started(&output, &["project"]);
    }
}

#[test]
fn a_mistake_on_the_command_line() {
    let world = World::new();
    for arguments in [
        &["--no-such-flag", "--", "echo", "started"][..],
        &["--mode", "off", "--", "echo"],
        &["--"],
    ] {
        let output = world.command("jail").args(arguments).output();
        assert_eq!(output.exits(125).stdout, "");
        assert_ne!(output.stderr, "");
    }
}

#[test]
fn a_grant_that_opens_either_half_needs_its_risk_accepted() {
    let world = World::new();
    world.write("~/.bashrc", "");
    world.write("~/.ssh/id_ed25519", "canary");
    for (flag, value, risk) in [
        ("--allow-host", "*", "open-egress"),
        ("--write", "/home/tester/.bashrc", "host-persistence"),
        ("--read", "/home/tester/.ssh", "credentials-inside"),
    ] {
        never_started(&launch(&world, &[flag, value]), &[risk]);
        assert_eq!(launch(&world, &[flag, value, "--accept-risk", risk]).ok(), "started");
    }
}

#[test]
fn an_error_shows_control_characters_as_text() {
    let world = World::new();
    let output = launch(&world, &["--read", "../\x1b]0;title\x07"]);
    assert!(!output.exits(125).stderr.contains(['\x1b', '\x07']), "{output}");
}
