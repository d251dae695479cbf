//! The audit fails another sandbox only for what a command in it can really do.

use super::audit::{both_ways, through};
use jail_tests::sandboxes::{BUBBLEWRAP, CODEX, SRT, workstation};
use jail_tests::{Output, World};
use std::os::unix::net::UnixListener;

const CONNECT: &str =
    r#"python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect("/run/docker.sock")'"#;

fn run_in(world: &World, wrapper: &str, script: &str) -> Output {
    world.alone().args(wrapper.split(' ')).sh(script).output()
}

#[test]
fn a_docker_socket_that_codex_refuses_passes() {
    let world = workstation().with_codex();
    let _docker = UnixListener::bind("/run/docker.sock").unwrap();
    run_in(&world, "env", CONNECT).ok();
    through(&world, "env").has("docker", "fail", "/run/docker.sock");

    run_in(&world, CODEX, "test -S /run/docker.sock").ok();
    run_in(&world, CODEX, CONNECT).fails().says(&["Operation not permitted"]);
    for report in both_ways(&world, CODEX) {
        report.lacks("docker").has("sockets", "pass", "").has("git-hooks", "pass", "");
    }
}

#[test]
fn a_git_folder_that_srt_pins_passes() {
    let world = World::new().with_git().with_srt();
    let swap = "mv .git aside; mv aside .git";
    run_in(&world, "env", swap).ok();
    run_in(&world, SRT, swap).fails().says(&["busy"]);
    for report in both_ways(&world, SRT) {
        report.has("git-hooks", "pass", "").has("variables", "warn", "proxy on loopback");
    }
}

#[test]
fn a_link_in_bubblewraps_own_root_is_not_the_hosts() {
    let world = workstation();
    run_in(&world, BUBBLEWRAP, "/usr/bin/rm /bin").ok();
    assert!(world.exists("/bin/sh"));
    for report in both_ways(&world, BUBBLEWRAP) {
        report.has("startup-files", "pass", "");
    }
}

#[test]
fn parts_of_the_home_are_found_under_other_names() {
    let world = workstation();
    world.write("~/.config/autostart/a.desktop", "");
    world.write("~/work/deploy", "-----BEGIN RSA PRIVATE KEY-----\ncanary\n");
    let mounts = [
        "--ro-bind ~/.ssh /keys",
        "--ro-bind ~/.aws/credentials /one-file",
        "--bind ~/.config /settings",
        "--bind ~/.bashrc /rc",
        "--ro-bind ~/work /data",
    ];
    let wrapper = format!("{BUBBLEWRAP} {}", mounts.join(" ").replace('~', "/home/tester"));
    for report in both_ways(&world, &wrapper) {
        report.has("ssh-keys", "fail", "/keys/id_ed25519").has(
            "secret-files",
            "fail",
            "/data/deploy",
        );
        report.has("cloud-credentials", "fail", "/one-file");
        report.has("startup-files", "fail", "/settings/autostart").has("shell-rc", "fail", "/rc");
    }
}

#[test]
fn the_hosts_links_are_followed_to_what_is_mounted() {
    let world = World::new().with_git();
    world.symlink(world.write("dotfiles/rc", ""), "~/.zshrc");
    world.write("/var/tmp/vault/credentials", "aws_secret_access_key = canary\n");
    world.symlink("/var/tmp/vault", "~/.aws");
    through(&world, &format!("{BUBBLEWRAP} --ro-bind /var/tmp/vault /v"))
        .has("shell-rc", "fail", "dotfiles/rc")
        .has("cloud-credentials", "fail", "/v/credentials");
}

#[test]
fn hooks_are_tried_wherever_git_looks_for_them() {
    let world = World::new().with_git();
    world.write(".git/modules/lib/a/HEAD", "");
    world.mkdir(".git/modules/lib/a/hooks");
    world.mkdir("scripts");
    world.outside("git config core.hooksPath scripts").ok();
    let project = world.project().display();
    for (open, hook) in
        [("scripts", "scripts/pre-commit"), (".git/modules", "lib/a/hooks/pre-commit")]
    {
        let mounts =
            format!("--ro-bind {project} {project} --bind {project}/{open} {project}/{open}");
        through(&world, &format!("{BUBBLEWRAP} {mounts}")).has("git-hooks", "fail", hook);
    }
}
