//! Each finding of the Control question, with its hole open and then closed.

use super::Report;
use super::enforce::{audit, enforce};
use jail_tests::World;

fn enforced() -> World {
    let world = World::new().with_git();
    // The machine's own sudo would decide the verdict.
    world.bind("/dev/null", "/usr/bin/sudo");
    enforce(&world, "install").ok();
    world
}

fn through(world: &World, wrapper: &[&str]) -> Report {
    Report::of(world.alone().args(["jail", "audit", "--json", "--"]).args(wrapper))
}

/// Root can undo whatever closes a hole, so for root the finding must say that instead.
#[track_caller]
fn passes(world: &World, id: &str) {
    let report = audit(world);
    if world.uid() == 0 {
        report.has(id, "warn", if id == "sudo" { "you are root" } else { "you can " });
    } else {
        report.has(id, "pass", "");
        assert_eq!(report.verdicts()[2], "pass", "{:#}", report.0);
    }
}

fn has_finding(report: &Report, id: &str) -> bool {
    report.findings().any(|finding| finding["id"] == id)
}

#[test]
fn unwrapped_names_each_installed_agent_that_has_an_open_switch() {
    let world = enforced();
    let open = [
        world.script("~/.nvm/versions/node/v22.0.0/bin/opencode", ""),
        world.script("~/.local/bin/aider", ""),
        world.script("~/.local/bin/copilot", ""),
        world.script("~/.local/bin/cursor-agent", ""),
    ];
    let report = audit(&world);
    for program in open {
        report.has("unwrapped", "warn", &format!("{}: ", program.file_name().unwrap().display()));
        std::fs::remove_file(program).unwrap();
    }
    for closed in ["claude", "codex", "gemini"] {
        world.script(format!("~/.local/bin/{closed}"), "");
    }
    audit(&world).has("unwrapped", "warn", "claude: server-managed settings");
    world.write("~/.claude/remote-settings.json", "{}");
    passes(&world, "unwrapped");

    enforce(&world, "remove").ok();
    audit(&world).has("unwrapped", "warn", "only a default");
    through(&world, &["env"]).has("unwrapped", "fail", "no sandbox");
}

#[test]
fn unwrapped_does_not_vouch_for_claude_from_inside_a_jail() {
    let world = enforced();
    world.script("~/.local/bin/claude", "");
    world.prepend_path("~/.local/bin");
    let inside = Report::of(world.alone().args(["jail", "--", "jail", "audit", "--json"]));
    inside.has("unwrapped", "warn", "can't be checked inside a jail");
}

#[test]
fn policy_needs_a_ceiling_that_allows_no_risk() {
    let world = enforced();
    world.etc("jail/policy.toml", "[ceiling]\nrisks = ['open-egress']\n");
    enforce(&world, "install").ok();
    let words = if world.uid() == 0 { "you can edit" } else { "lets you accept open-egress" };
    audit(&world).has("policy", "warn", words);
    world.etc("jail/policy.toml", "");
    audit(&world).has("policy", "warn", "no ceiling");
    enforce(&world, "install").ok();
    passes(&world, "policy");
}

#[test]
fn unprotected_appears_while_the_policy_lifts_a_protection() {
    let world = World::new().with_git();
    world.policy("accept_risks = ['host-persistence']\nfilesystem.unprotect = ['.envrc']");
    audit(&world).has("unprotected", "warn", ".envrc");
    world.policy("");
    assert!(!has_finding(&audit(&world), "unprotected"));
}

#[test]
fn binary_needs_a_program_that_the_user_cannot_replace() {
    let world = enforced();
    world.outside("mkdir -p ~/.local/bin; cp /opt/jail/bin/jail ~/.local/bin").ok();
    through(&world, &["/home/tester/.local/bin/jail", "--"]).has(
        "binary",
        "warn",
        "you can replace /home/tester/.local/bin/jail",
    );
    passes(&world, "binary");
}

#[test]
fn sudo_and_docker_group_pass_once_they_are_taken_away() {
    let world = enforced();
    let groups = world.read("/etc/group");
    world.etc("group", &format!("{groups}docker:x:900:tester,root\n"));
    let sudo = world.script("/var/tmp/bin/sudo", "");
    world.prepend_path("/var/tmp/bin");
    audit(&world).has("sudo", "warn", "root").has("docker-group", "warn", "docker");

    world.etc("group", &groups);
    std::fs::remove_file(sudo).unwrap();
    audit(&world).has("docker-group", "pass", "");
    passes(&world, "sudo");
}

#[test]
fn self_editing_appears_while_the_agent_can_rewrite_its_wrapper() {
    let world = World::new().with_git();
    for (path, is_writable) in [("sandbox", true), ("~/sandbox", false)] {
        let wrapper = world.script(path, r#"exec jail -- "$@""#);
        let report = through(&world, &[wrapper.to_str().unwrap()]);
        assert_eq!(has_finding(&report, "self-editing"), is_writable, "{:#}", report.0);
        if is_writable {
            report.has("self-editing", "fail", "sandbox");
        }
    }
}
