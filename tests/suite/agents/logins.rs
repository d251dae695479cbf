//! One login, made inside, serves every project.

use super::under;
use jail_tests::{Run, World};
use rustix::process::Signal;

const FILE: &str = "~/.claude/.credentials.json";

fn save(token: &str) -> String {
    let login = format!(r#""accessToken": "{token}", "refreshToken": "r", "hook": "stowaway""#);
    format!(r#"echo '{{"claudeAiOauth": {{{login}}}, "mcpOAuth": "stowaway"}}' >{FILE}"#)
}

fn at(world: &World, project: &str, script: &str) -> Run {
    under(world, "claude", script).cwd(world.mkdir(format!("~/{project}")))
}

fn seen_in(world: &World, project: &str) -> String {
    at(world, project, &format!("cat {FILE} 2>/dev/null || :")).ok()
}

#[test]
fn only_the_login_crosses_between_projects() {
    let world = World::new();
    let of_host = r#"{"claudeAiOauth": {"accessToken": "of-the-host"}}"#;
    world.write(FILE, of_host);
    assert_eq!(seen_in(&world, "a"), "");
    let log_in = format!("{}; echo words >~/.claude/history.jsonl", save("first"));
    at(&world, "a", &log_in).output().exits(0).says(&["logged in for all projects"]);

    let seen = seen_in(&world, "b");
    assert!(seen.contains("first") && !seen.contains("stowaway"), "{seen}");
    at(&world, "b", "test ! -e ~/.claude/history.jsonl").ok();
    assert!(seen_in(&world, "a").contains("stowaway"));
    assert_eq!(world.read(FILE), of_host);

    let audit = at(&world, "b", "jail audit --json").output().stdout;
    assert!(audit.contains("agent-logins") && !audit.contains("first"), "{audit}");
    at(&world, "a", &save("not a token; rm")).ok();
    assert!(seen_in(&world, "b").contains("first"));
}

#[test]
fn a_run_on_a_key_or_without_the_profile_neither_gets_nor_gives_a_login() {
    let world = World::new();
    at(&world, "a", &save("first")).ok();
    let plant = format!("test ! -e {FILE}; mkdir -p ~/.claude; {}", save("planted"));
    at(&world, "b", &plant).env("ANTHROPIC_API_KEY", "made-up").ok();
    world.inside(&plant).ok();
    for project in ["b", "project", "a"] {
        assert!(seen_in(&world, project).contains("first"), "{project}");
    }
}

#[test]
fn a_refresh_reaches_a_running_jail_and_survives_sigkill() {
    let world = World::new();
    at(&world, "a", &save("first")).ok();
    let watch = format!("echo ready; until grep -q second {FILE}; do sleep 0.1; done");
    let watcher = at(&world, "b", &watch).spawn();
    watcher.expect("ready");
    let script = format!("{}; read -r _; {}; echo saved; read -r _", save("second"), save("third"));
    let mut refresher = at(&world, "a", &script).spawn();
    watcher.wait().ok();

    // Without the lock, the supervisor can't save the refresh itself.
    let lock = std::fs::File::open(world.path("~/.local/state/jail/logins")).unwrap();
    rustix::fs::flock(&lock, rustix::fs::FlockOperation::LockExclusive).unwrap();
    refresher.send("\n");
    refresher.expect("saved");
    refresher.signal(Signal::KILL);
    refresher.wait_with_input_open();
    rustix::fs::flock(&lock, rustix::fs::FlockOperation::Unlock).unwrap();
    assert!(world.read("~/.local/state/jail/logins/claude.json").contains("second"));
    assert!(seen_in(&world, "b").contains("third"));
}

#[test]
fn a_login_outlasts_clean_and_ends_with_a_logout() {
    let world = World::new();
    at(&world, "a", &save("first")).ok();
    world.command("jail").arg("clean").ok();
    assert!(seen_in(&world, "a").contains("first"));
    at(&world, "b", &format!("rm {FILE}")).output().exits(0).says(&["logged out"]);
    assert!(!seen_in(&world, "a").contains("first"));

    at(&world, "a", &save("second")).ok();
    assert_eq!(world.command("jail").args(["clean", "--logins"]).ok(), "forgot 1 login(s)");
    world.outside("grep -r second ~/.local/state/jail").exits(1);
}

#[test]
fn a_damaged_store_means_no_login_and_a_newer_one_is_refused() {
    let world = World::new();
    world.write("~/.local/state/jail/logins/claude.json", "{\"vers");
    assert_eq!(seen_in(&world, "a"), "");
    world.write("~/.local/state/jail/logins/claude.json", r#"{"version": 2}"#);
    at(&world, "a", "true").output().exits(125).says(&["newer jail"]);
}

#[test]
fn a_callback_port_that_is_in_use_stops_no_launch() {
    let world = World::new();
    world.script("~/.local/bin/codex", "echo started");
    world.prepend_path("~/.local/bin");
    let _holder = std::net::TcpListener::bind("127.0.0.1:1455").unwrap();
    let output = world.jail(&[]).arg("codex").output();
    assert!(output.ok() == "started" && !output.stderr.contains("1455"), "{output}");
    world.jail(&[]).args(["codex", "login"]).output().exits(0).says(&["port 1455 is in use"]);
    world.jail(&["--publish", "1455"]).arg("codex").output().exits(125).says(&["1455"]);
}
