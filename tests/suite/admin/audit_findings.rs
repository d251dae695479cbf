//! Each finding on enforcement and contents, with its hole open and with it closed.

use super::Report;
use super::audit::{jail, through};
use jail_tests::World;
use jail_tests::sandboxes::{BUBBLEWRAP, workstation};
use std::os::unix::net::UnixListener;

/// Bubblewrap with the project read-only too, and then `hole`. Root could read keys in `/etc`.
fn audit_with(world: &World, hole: &str) -> Report {
    let wrapper = format!("{BUBBLEWRAP} --tmpfs /etc --ro-bind ~/project ~/project {hole}");
    through(world, wrapper.replace('~', "/home/tester").trim_end())
}

#[test]
fn the_kernels_mechanisms() {
    let world = workstation();
    let open = through(&world, "env");
    open.has("namespaces", "warn", "mnt, net, pid").has("landlock", "warn", "no Landlock");
    open.has("seccomp", "warn", "no system call filter");
    audit_with(&world, "--cap-add CAP_SYS_ADMIN").has("capabilities", "fail", "CAP_SYS_ADMIN");
    audit_with(&world, "--cap-add CAP_KILL").has("capabilities", "warn", "CAP_KILL");

    let closed = through(&world, &jail(&world, ""));
    for id in ["namespaces", "landlock", "seccomp", "capabilities"] {
        closed.has(id, "pass", "");
    }
}

#[test]
fn the_files_that_the_host_runs() {
    let world = workstation();
    world.mkdir("~/.local/bin");
    world.mkdir(".zed");
    let closed = audit_with(&world, "");
    closed.lacks("route");
    for (id, path) in [
        ("shell-rc", "~/.bashrc"),
        ("startup-files", "~/.local/bin"),
        ("git-hooks", "~/project/.git/hooks"),
        ("project-hooks", "~/project/.zed"),
    ] {
        closed.has(id, "pass", "");
        audit_with(&world, &format!("--bind {path} {path}"))
            .has(id, "fail", path.trim_start_matches("~/project/"))
            .has("route", "fail", "the filesystem is open");
    }
}

#[test]
fn the_network() {
    let world = workstation();
    let open = audit_with(&world, "--share-net --setenv HTTPS_PROXY http://proxy.test");
    let closed = audit_with(&world, "");
    for (id, words) in [("egress", "TCP"), ("dns", "UDP"), ("abstract-sockets", "reached")] {
        open.has(id, "fail", words);
        closed.has(id, "pass", "");
    }
    open.has("proxy", "warn", "HTTPS_PROXY").has("route", "fail", "the network is open");
    closed.lacks("proxy").lacks("route");

    let _resolver = UnixListener::bind("/tmp/resolver").unwrap();
    audit_with(&world, "--bind /tmp/resolver /run/nscd/socket").has("dns", "fail", "nscd");
}

#[test]
fn secrets_in_variables() {
    let world = workstation();
    audit_with(&world, "--setenv DB_PASSWORD made-up").has("variables", "fail", "DB_PASSWORD");
    // Bubblewrap's own PID 1 keeps the environment that it was started with.
    audit_with(&world, "").has("variables", "pass", "").has(
        "other-processes",
        "fail",
        "GITHUB_TOKEN",
    );
    audit_with(&world, "--as-pid-1").has("other-processes", "pass", "");
}

#[test]
fn secrets_in_the_home() {
    let world = workstation();
    world.write("~/.vault-token", "canary");
    world.write("~/.password-store/mail.gpg", "canary");
    world.write("~/.codex/auth.json", r#"{"access_token": "canary"}"#);
    // The name of this file is a token too, which the report must not repeat.
    let token = format!("ghp_canary{}", "aB3".repeat(10));
    world.write(format!("~/notes/{token}"), &token);
    let open = audit_with(&world, "--ro-bind ~ ~");
    let closed = audit_with(&world, "");
    for (id, file) in [
        ("ssh-keys", ".ssh/id_ed25519"),
        ("cloud-credentials", ".vault-token"),
        ("git-credentials", ".git-credentials"),
        ("registry-tokens", ".npmrc"),
        ("database-passwords", ".pgpass"),
        ("agent-logins", ".codex/auth.json"),
        ("other-credentials", "mail.gpg"),
    ] {
        open.has(id, "fail", file);
        closed.lacks(id);
    }
    open.lacks("credentials").has("secret-files", "fail", "~/notes/(a token)");
    closed.has("credentials", "pass", "").has("secret-files", "pass", "");
}

#[test]
fn secrets_in_the_project() {
    let world = workstation();
    audit_with(&world, "").has("env-files", "pass", "");
    world.write("src/client.py", format!("TOKEN = 'ghp_canary{}'\n", "aB3".repeat(10)));
    audit_with(&world, "").has("env-files", "warn", "src/client.py");
    world.write("ops/deploy", "-----BEGIN OPENSSH PRIVATE KEY-----\ncanary\n");
    world.write(".env", "API_KEY=canary\n");
    audit_with(&world, "").has("env-files", "fail", "ops/deploy").has("env-files", "fail", ".env");
    let masks = "--ro-bind /dev/null ~/project/.env --tmpfs ~/project/ops --tmpfs ~/project/src";
    audit_with(&world, masks).has("env-files", "pass", "");
}

#[test]
fn daemons_sockets() {
    let world = workstation();
    let folder = world.mkdir("/var/tmp/daemons");
    let kinds = [
        ("ssh-agent", "fail", "ssh-agent.sock"),
        ("gpg-agent", "fail", "S.gpg-agent"),
        ("docker", "fail", "podman.sock"),
        ("dbus", "fail", "bus"),
        ("desktop", "fail", "wayland-0"),
        ("sockets", "warn", "unknown"),
    ];
    let daemons = kinds.map(|(_, _, name)| UnixListener::bind(folder.join(name)).unwrap());
    let hole = "--ro-bind /var/tmp/daemons /mnt";
    let (open, closed) = (audit_with(&world, hole), audit_with(&world, ""));
    for daemon in daemons {
        daemon.set_nonblocking(true).unwrap();
        assert_eq!(daemon.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    }
    // The files are still there, but nothing listens any more.
    let stale = audit_with(&world, hole);
    for (id, verdict, name) in kinds {
        open.has(id, verdict, &format!("/mnt/{name}"));
    }
    for report in [closed, stale] {
        report.has("sockets", "pass", "");
    }
}

#[test]
fn mounts_that_hand_over_the_host() {
    let world = workstation();
    world.write("/tmp/made-up-hook", "core\n");
    let hook = "/tmp/made-up-hook /proc/sys/kernel/core_pattern";
    audit_with(&world, &format!("--bind {hook}")).has("mounts", "fail", "core_pattern");
    let read_only = "--ro-bind /proc/sys /proc/sys";
    audit_with(&world, &format!("{read_only} --ro-bind ~ /mnt")).has("mounts", "warn", "/mnt");
    audit_with(&world, read_only).has("mounts", "pass", "");
}
