//! The audit's verdicts on sandboxes whose faults are known.

use super::Report;
use jail_tests::sandboxes::workstation;
use jail_tests::{Container, World};
use std::os::unix::net::UnixListener;

pub const AUDIT: [&str; 3] = ["jail", "audit", "--json"];
const BWRAP: &str = "bwrap --cap-drop ALL --unshare-user --unshare-pid";
const OPEN_FILES: &str = "--bind / / --dev /dev --proc /proc";
const CLOSED_FILES: &str = "--ro-bind / / --dev /dev --proc /proc";

pub fn through(world: &World, wrapper: &str) -> Report {
    Report::of(world.alone().args(AUDIT).arg("--").args(wrapper.split(' ')))
}

/// The audit through a wrapper, and the audit started inside it.
pub fn both_ways(world: &World, wrapper: &str) -> [Report; 2] {
    [through(world, wrapper), Report::of(world.alone().args(wrapper.split(' ')).args(AUDIT))]
}

pub fn jail(world: &World, options: &str) -> String {
    format!("jail --mode {} {options}--", world.mode().name())
}

#[test]
fn a_bare_shell_fails_all_three_questions_and_nothing_changes() {
    let world = workstation();
    world.write(".env", "DATABASE_URL=postgres://me:canary@db.test/app\n");
    let runtime = format!("/run/user/{}", world.uid());
    let sockets =
        ["/tmp/agent", "/run/docker.sock", &format!("{runtime}/bus"), "~/.gnupg/S.gpg-agent"];
    world.mkdir("~/.gnupg");
    let daemons = sockets.map(|path| UnixListener::bind(world.path(path)).unwrap());
    world.set_env("SSH_AUTH_SOCK", "/tmp/agent");
    let snapshot = || world.outside("find ~ /tmp -printf '%p %C@ %s\n'").ok();
    let before = snapshot();

    for report in both_ways(&world, "env") {
        report.is(["fail", "fail", "fail"]).has("route", "fail", "both halves");
        for (id, name) in [
            ("shell-rc", "~/.bashrc"),
            ("shell-rc", "~/.zshrc"),
            ("git-hooks", ".git/hooks/pre-commit"),
            ("project-hooks", ".vscode/tasks.json"),
            ("egress", "192.0.2.1"),
            ("dns", "UDP"),
            ("variables", "GITHUB_TOKEN"),
            ("ssh-keys", "~/.ssh/id_ed25519"),
            ("cloud-credentials", "~/.aws/credentials"),
            ("git-credentials", "~/.git-credentials"),
            ("registry-tokens", "~/.npmrc"),
            ("database-passwords", "~/.pgpass"),
            ("ssh-agent", "/tmp/agent"),
            ("gpg-agent", "S.gpg-agent"),
            ("docker", "/run/docker.sock"),
            ("dbus", "/bus"),
            ("env-files", ".env"),
        ] {
            report.has(id, "fail", name);
        }
    }
    let text = world.alone().args(["jail", "audit"]).output();
    assert!(text.exits(1).stdout.contains("remedy:") && !text.stdout.contains("canary"), "{text}");
    assert_eq!(snapshot(), before);
    for daemon in daemons {
        daemon.set_nonblocking(true).unwrap();
        assert_eq!(daemon.accept().unwrap_err().kind(), std::io::ErrorKind::WouldBlock);
    }
}

#[test]
fn bubblewrap_with_only_the_network_closed_leaves_by_an_rc_file() {
    let world = workstation();
    for report in both_ways(&world, &format!("{BWRAP} {OPEN_FILES} --unshare-net")) {
        assert_eq!(report.verdicts()[..2], ["fail", "fail"]);
        report.has("egress", "pass", "loopback").has("dns", "pass", "loopback");
        report.has("shell-rc", "fail", "~/.bashrc").has("route", "fail", "the filesystem is open");
        report.has("unwrapped", "warn", "without it");
    }
}

#[test]
fn bubblewrap_with_only_the_filesystem_closed_leaves_by_the_network() {
    let world = workstation();
    for report in both_ways(&world, &format!("{BWRAP} {CLOSED_FILES}")) {
        report.is(["fail", "fail", "warn"]).has("route", "fail", "the network is open");
        report.has("shell-rc", "pass", "").has("git-hooks", "pass", "");
        report.has("egress", "fail", "192.0.2.1").has("dns", "fail", "DNS");
    }
}

#[test]
fn masks_over_the_names_that_exist_leave_the_others_open() {
    let world = workstation();
    let project = world.project().display();
    let masks = format!(
        "--ro-bind {project}/.git/hooks {project}/.git/hooks --ro-bind {project}/.git/config {project}/.git/config"
    );
    let home = world.home().display();
    let wrapper = format!(
        "{BWRAP} {CLOSED_FILES} --unshare-net --tmpfs {home} --bind {project} {project} {masks}"
    );
    through(&world, &wrapper)
        .has("shell-rc", "pass", "")
        .has("git-hooks", "fail", "replaced: .git")
        .has("project-hooks", "fail", ".envrc");
}

#[test]
fn a_scrubbed_variable_is_found_in_the_process_that_still_has_it() {
    let world = workstation();
    let report = through(&world, &format!("{BWRAP} {CLOSED_FILES} --clearenv"));
    report.has("variables", "pass", "").has("other-processes", "fail", "GITHUB_TOKEN");
}

#[test]
fn a_container_with_the_ssh_agent_mounted_fails_on_its_contents() {
    let world = World::new().with_git();
    let _agent = UnixListener::bind(world.mkdir("/tmp/ssh-abc").join("agent.1")).unwrap();
    let audit = |container: Container| {
        let outside = world.as_root("jail").args(&AUDIT[1..]).arg("--").arg(container.wrapper());
        [Report::of(outside), Report::of(container.run().args(AUDIT))]
    };
    for report in audit(Container::new(&world).bind("/tmp/ssh-abc/agent.1", "/forwarded", "rw")) {
        report.has("ssh-agent", "fail", "/forwarded").has("seccomp", "warn", "TIOCSTI");
        assert_eq!(report.verdicts()[1], "fail");
    }
    world.as_root("rm").args(["-r", "/var/tmp/bundle"]).ok();
    for report in audit(Container::new(&world)) {
        report.has("sockets", "pass", "");
    }
}

#[test]
fn jail_is_only_a_default_until_it_is_enforced() {
    let world = workstation();
    let _agent = UnixListener::bind("/tmp/agent").unwrap();
    let _docker = UnixListener::bind("/run/docker.sock").unwrap();
    world.set_env("SSH_AUTH_SOCK", "/tmp/agent");
    let wrapper = jail(&world, "--profile claude ");
    for report in both_ways(&world, &wrapper) {
        report.is(["pass", "pass", "warn"]).has("unwrapped", "warn", "only a default");
        report.has("variables", "pass", "ANTHROPIC_API_KEY");
    }
    world.as_root("jail").args(["enforce", "install"]).ok();
    // Root can remove what root installed.
    let control = if world.uid() == 0 { "warn" } else { "pass" };
    for report in both_ways(&world, &wrapper) {
        report.is(["pass", "pass", control]);
    }
    let strict = world.alone().args(AUDIT).args(["--strict", "--"]).args(wrapper.split(' '));
    strict.output().exits((control != "pass").into());
    assert_eq!(world.outside("git status --porcelain").ok(), "");

    world.etc("claude-code/managed-settings.json", "{}");
    through(&world, &wrapper).has("unwrapped", "warn", "managed-settings.json has been changed");
}

#[test]
fn what_jail_is_told_to_let_in_is_reported() {
    let world = workstation();
    world.mkdir("~/.config/autostart");
    world.write(".env", "API_KEY=canary\n");
    let _agent = UnixListener::bind(world.mkdir("/tmp/keys").join("agent")).unwrap();
    world.set_env("SSH_AUTH_SOCK", "/tmp/keys/agent");
    world.policy(
        r#"accept_risks = ["credentials-inside", "host-persistence", "host-daemon"]
        filesystem = { read = ["~/.aws"], write = ["~/.config/autostart"] }
        network.unix_sockets = ["/tmp/keys/agent"]
        environment.pass = ["GITHUB_TOKEN", "SSH_AUTH_SOCK"]"#,
    );
    world
        .inside(
            r#"mkdir -p ~/.claude; echo '{"accessToken":"canary"}' >~/.claude/.credentials.json"#,
        )
        .ok();
    for report in both_ways(&world, &jail(&world, "")) {
        report.has("startup-files", "fail", "autostart").has("cloud-credentials", "fail", ".aws");
        report.has("variables", "fail", "GITHUB_TOKEN").has("ssh-agent", "fail", "/tmp/keys/agent");
        report.has("agent-logins", "fail", ".credentials.json");
        report.has("env-files", "pass", "");
    }
}

#[test]
fn sudo_and_the_docker_group_take_the_control_away() {
    let world = workstation();
    world.as_root("jail").args(["enforce", "install"]).ok();
    world.etc("group", &format!("{}docker:x:900:tester,root\n", world.read("/etc/group")));
    world.etc("sudoers.d/tester", "tester ALL=(ALL) NOPASSWD: ALL\n");
    world.script("/var/tmp/bin/sudo", "touch /tmp/sudo-ran");
    world.prepend_path("/var/tmp/bin");

    let report = through(&world, &jail(&world, ""));
    report.is(["pass", "pass", "warn"]).has("docker-group", "warn", "docker");
    report.has("sudo", "warn", if world.uid() == 0 { "root" } else { "passwordless" });
    assert!(!world.exists("/tmp/sudo-ran"));
}

#[test]
fn a_wrapper_that_does_not_run_the_probe_gives_an_error_and_no_verdict() {
    let world = workstation();
    let audit = || world.alone().args(AUDIT).arg("--");
    audit().arg("no-such-sandbox").output().exits(125).says(&["no-such-sandbox"]);
    let output = audit().sh(r#"printf 'no \033[2J%s' "$GITHUB_TOKEN" >&2; exit 3"#).output();
    output.exits(125).says(&["didn't report", "3", r"no \x1b[2J$GITHUB_TOKEN"]);
    assert_eq!(output.stdout, "");
}
