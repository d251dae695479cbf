//! The real Claude Code under tmux meets a refusal, asks, and gets what it needs for two keys.

use super::PYTHON;
use jail_tests::fixtures::{Model, respond};
use jail_tests::{Tmux, World, eventually};
use serde_json::json;

pub fn world() -> World {
    prepared(World::new())
}

pub fn prepared(world: World) -> World {
    let world = world.with_git().with_node();
    world.set_env("ANTHROPIC_API_KEY", "sk-ant-api03-made-up-for-this-test");
    world.set_env("SHELL", "/bin/bash");
    world.trust_fixtures();
    let project = world.project().to_str().unwrap();
    let trust = json!({"projects": {project: {"hasTrustDialogAccepted": true}}});
    world.write("~/.claude.json", trust.to_string());
    world.write("~/.claude/settings.json", r#"{"skipDangerousModePermissionPrompt": true}"#);
    world
}

fn allow(world: &World, tmux: &Tmux<'_>, request: &str, shown: &str) {
    eventually(request, || {
        let log = world.command("jail").arg("log").output();
        log.stdout.contains(&format!("asking to {request}"))
    });
    tmux.press("C-]");
    tmux.expect("[y]");
    let text = tmux.text();
    assert!(text.contains(&format!("> {request}")) && text.contains(shown), "{text}");
    tmux.press("y");
}

#[test]
fn claude_asks_for_a_host_a_skill_and_a_port() {
    let world = world();
    let _docs = world.https("docs.test", |_| respond(200, "the manual"));
    let (fetch, skill) = ("curl -ksS https://docs.test/", ".claude/skills/tidy/SKILL.md");
    let commands = [
        fetch,
        &format!("jail ask docs.test --reason 'to read the manual' && {fetch}"),
        &format!("echo 'Tidy up.' | jail ask --file {skill} --reason 'a new skill'"),
        &format!(
            "{PYTHON} -m http.server -b 127.0.0.1 5173 >/dev/null 2>&1 & jail ask --publish 5173"
        ),
    ];
    let model = Model::claude(&world, &commands);
    let tmux = world.tmux();
    let mode = world.mode().name();
    tmux.enter(&format!(
        "jail --mode {mode} -- claude --dangerously-skip-permissions 'Do the work.'"
    ));
    allow(&world, &tmux, "connect to docs.test", "to read the manual");
    allow(&world, &tmux, "install new content for", "+Tidy up.");
    allow(&world, &tmux, "publish port 5173", "could then reach that server");
    tmux.expect("all done");

    let results = model.results();
    assert!(results[0].contains("jail ask docs.test"), "{results:?}");
    assert!(results[1].contains("the manual"), "{results:?}");
    assert_eq!(world.read(skill), "Tidy up.\n");
    eventually("the server answers", || {
        world.outside("curl -s http://localhost:5173/README").stdout == "hello\n"
    });
    let text = tmux.text();
    assert_eq!(
        text.matches("Do the work.").count() - text.matches("host> jail").count(),
        1,
        "{text}"
    );
    assert!(!text.contains("[esc] leave") && text.contains("bypass permissions"), "{text}");
    let briefed = |request: &jail_tests::fixtures::Request| {
        String::from_utf8_lossy(&request.body).contains("You are running inside `jail`")
    };
    assert!(model.server.requests().iter().any(briefed));
    assert_eq!(world.outside("git status --porcelain").ok(), "?? .claude/");
}

#[test]
fn a_refused_web_fetch_is_known_to_the_model_and_the_user_at_once() {
    let world = world();
    let docs = world.https("docs.test", |_| respond(200, "the manual"));
    let input = json!({"url": "https://docs.test/", "prompt": "Read it."});
    let model = Model::claude_calling(&world, "WebFetch", input);
    let jail = ["jail", "--mode", world.mode().name(), "--"];
    let claude = ["claude", "--dangerously-skip-permissions", "Do the work."];
    let mut terminal = world.terminal(&[&jail[..], &claude].concat());
    terminal.expect("\x07\x1b]9;jail: the command wants to connect to docs.test");
    eventually("the model has its result", || !model.results().is_empty());
    let result = model.results().remove(0);
    assert!(result.contains("blocked") && !result.contains("authenticat"), "{result}");
    assert_eq!(docs.connections(), 0);
}

#[test]
fn sudo_is_logged_with_its_remedy() {
    let world = World::new();
    let output = world.inside("sudo -n true");
    assert_ne!(output.status, 0);
    output.says(&["sudo", "gain privileges", "outside the jail"]);
}
