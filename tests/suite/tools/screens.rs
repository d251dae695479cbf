//! Full-screen programs look the same jailed and unjailed, before and after a dialog.

use jail_tests::fixtures::{Model, respond};
use jail_tests::{Tmux, World};

/// Leaves a request waiting, and prints nothing, jailed or not.
const ASK: &str = "jail ask other.test --wait 0 >/dev/null 2>&1; true";

/// The screen once `ready` shows. A dialog has to leave it as it was.
fn screen(world: &World, is_jailed: bool, command: &str, ready: &str) -> String {
    let tmux = world.tmux();
    let wrapper =
        if is_jailed { format!("jail --mode {} --", world.mode().name()) } else { "".into() };
    // The emulator's socket stays outside the jail, so neither side may ask it for its settings.
    world.script("~/start", &format!("clear; unset TMUX TMUX_PANE; exec {wrapper} {command}"));
    tmux.enter("~/start");
    tmux.expect(ready);
    let before = tmux.still_screen();
    if is_jailed {
        let (before, after) = around_a_dialog(&tmux);
        assert_same(&before, &after);
    }
    before
}

#[track_caller]
fn assert_same(first: &str, second: &str) {
    let differing = first.lines().zip(second.lines()).filter(|(one, other)| one != other).take(4);
    assert!(first == second, "{:#?}", Vec::from_iter(differing));
}

fn around_a_dialog(tmux: &Tmux<'_>) -> (String, String) {
    let before = tmux.still_screen();
    tmux.press("C-]");
    tmux.expect("connect to other.test");
    tmux.press("Escape");
    (before, tmux.still_screen())
}

fn viewer(command: &str) {
    let [unjailed, jailed] = [false, true].map(|is_jailed| {
        let world = World::new();
        let line = |number| format!("int f{number}(void) {{ return 1; }} /* é 漢字 ✳ */\t// tab\n");
        world.write("main.c", (0..200).map(line).collect::<String>());
        world.script("view", &format!("{ASK}; sleep 0.2; clear; exec {command}"));
        screen(&world, is_jailed, "./view", "f100(")
    });
    assert_same(&unjailed, &jailed);
}

#[test]
fn vim_looks_the_same() {
    viewer(
        "vim -u DEFAULTS -i NONE -n -c 'set number cursorline hlsearch' -c /f100 -c vsplit main.c",
    );
}

#[test]
fn less_looks_the_same() {
    viewer("less -N -p f100 main.c");
}

/// `varies` are words of the lines that differ between any two runs, such as timings and warnings.
fn agent(command: &str, varies: &[&str]) {
    let [unjailed, jailed] = [false, true].map(|is_jailed| {
        // Agents shorten a path beneath `$HOME`, which lies elsewhere in `landlock` mode.
        let world = super::asking::prepared(World::at("/tmp/work/project"));
        let key = "sk-ant-api03-made-up-for-this-test";
        let _model = match command.split(' ').next() {
            Some("codex") => Model::codex(&world, "api.openai.com", &[ASK]),
            Some("gemini") => Model::gemini(&world, &[ASK]),
            _ => Model::claude(&world, &[ASK]),
        };
        let _list = world.https("models.opencode.ai", |_| respond(404, ""));
        for name in ["OPENAI_API_KEY", "GEMINI_API_KEY"] {
            world.set_env(name, key);
        }
        for name in ["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"] {
            world.set_env(name, world.ca_file());
        }
        world.set_env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
        past_the_first_questions(&world, key);
        let screen = screen(&world, is_jailed, command, "all done");
        let lines = screen.lines().filter(|line| !varies.iter().any(|word| line.contains(word)));
        lines.collect::<Vec<_>>().join("\n")
    });
    assert_same(&unjailed, &jailed);
}

/// The state of a user who has started each agent in this project before.
fn past_the_first_questions(world: &World, key: &str) {
    let project = world.project().to_str().unwrap();
    let claude = serde_json::json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": {"approved": [key[key.len() - 20..]]},
        "projects": {project: {"hasTrustDialogAccepted": true}},
    });
    world.write("~/.claude.json", claude.to_string());
    world
        .write("~/.codex/config.toml", format!("projects.\"{project}\".trust_level = \"trusted\""));
    world.write("~/.codex/auth.json", format!(r#"{{"OPENAI_API_KEY": "{key}"}}"#));
    let gemini = r#"{"security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": false}}}"#;
    world.write("~/.gemini/settings.json", gemini);
    // Gemini CLI counts its instruction files on the screen, and the briefing would be the first.
    world.write("~/.gemini/GEMINI.md", "Be brief.\n");
}

#[test]
fn claude_looks_the_same() {
    agent("claude --dangerously-skip-permissions Work.", &["✻"]);
}

#[test]
fn codex_looks_the_same() {
    // With a setting of its own it starts no daemon, which would outlast the unjailed run.
    agent("codex -c sandbox_mode=danger-full-access Work.", &["Worked", "/project<", "shortcuts"]);
}

#[test]
fn gemini_looks_the_same() {
    agent("gemini --yolo -i Work.", &[]);
}

#[test]
fn opencode_looks_the_same() {
    agent("opencode -m anthropic/claude-sonnet-4-5 --prompt Work.", &["▣"]);
}
