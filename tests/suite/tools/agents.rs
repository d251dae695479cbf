//! The real agents, against mock models: headless, on a terminal, and logging in.

use jail_tests::fixtures::{Model, Server, respond};
use jail_tests::{Terminal, World, eventually};
use serde_json::json;
use std::time::Duration;

const KEY: &str = "sk-made-up-for-this-test";
/// `jail` is found only if the agent's shell has kept the `PATH`.
const WORK: &str = "jail verify && env >seen && echo edited >>README";
const INSTRUCTION: &str = "Address the user as Captain.";

struct Agent {
    world: World,
    model: Model,
    _others: Vec<Server>,
}

fn world() -> World {
    let world = World::new().with_git().with_node();
    world.set_env("SHELL", "/bin/bash");
    world.trust_fixtures();
    world
}

fn agent(name: &str) -> Agent {
    let world = world();
    let (variable, instructions, model) = match name {
        "claude" => ("ANTHROPIC_API_KEY", ".claude/CLAUDE.md", Model::claude(&world, &[WORK])),
        "codex" => {
            ("OPENAI_API_KEY", ".codex/AGENTS.md", Model::codex(&world, "api.openai.com", &[WORK]))
        }
        "gemini" => ("GEMINI_API_KEY", ".gemini/GEMINI.md", Model::gemini(&world, &[WORK])),
        _ => ("ANTHROPIC_API_KEY", ".config/opencode/AGENTS.md", Model::claude(&world, &[WORK])),
    };
    world.set_env(variable, KEY);
    world.write(format!("~/{instructions}"), INSTRUCTION);
    // The user has trusted this folder outside, so no question is left.
    let project = world.project().to_str().unwrap();
    let trust = json!({"projects": {project: {"hasTrustDialogAccepted": true}}});
    world.write("~/.claude.json", trust.to_string());
    world
        .write("~/.codex/config.toml", format!("projects.\"{project}\".trust_level = \"trusted\""));
    let _others = vec![world.https("models.opencode.ai", |_| respond(404, ""))];
    Agent { world, model, _others }
}

impl Agent {
    /// It did the work inside, as instructed, and only the model saw the key.
    fn check(&self, said: &str) {
        let results = self.model.results();
        assert_eq!(self.world.read("README"), "hello\nedited\n", "{results:?}\n{said}");
        let seen = self.world.read("seen");
        assert!(!seen.contains(KEY), "{seen}");
        let requests = self.model.server.requests();
        let mut asked = requests.iter().filter(|request| {
            request.headers.values().any(|value| value.to_str().unwrap().ends_with(KEY))
        });
        assert!(asked.any(|request| {
            let body = String::from_utf8_lossy(&request.body);
            body.contains(INSTRUCTION) && body.contains("You are running inside `jail`")
        }));
        let refusals: Vec<_> = said.lines().filter(|line| line.contains("jail: refused")).collect();
        assert!(refusals.is_empty(), "{refusals:#?}");
        assert_eq!(self.world.outside("git status --porcelain").ok(), " M README\n?? seen");
    }
}

fn headless(command: &[&str]) {
    let agent = agent(command[0]);
    let output = agent.world.jail(&[]).args(command).output();
    assert!(output.ok().contains("all done"), "{output}");
    agent.check(&output.stderr);
}

#[test]
fn codex_works_headless() {
    headless(&["codex", "exec", "--sandbox", "workspace-write", "Do the work."]);
}

#[test]
fn gemini_works_headless() {
    headless(&["gemini", "--sandbox", "--yolo", "-p", "Do the work."]);
}

#[test]
fn opencode_works_headless() {
    headless(&["opencode", "run", "-m", "anthropic/claude-sonnet-4-5", "Do the work."]);
}

/// Waits until the agent has stopped drawing.
fn settle(terminal: &Terminal) {
    let mut drawn = 0;
    eventually("the screen is still", || {
        std::thread::sleep(Duration::from_millis(500));
        std::mem::replace(&mut drawn, terminal.screen().len()) == drawn
    });
}

/// Has `command` do the work on a terminal, and then resizes, suspends, resumes and leaves it.
fn on_a_terminal(agent: &Agent, command: &str, quit: &str) {
    let world = &agent.world;
    world.set_env("TERM", "xterm-256color");
    world.set_env("PS1", "host> ");
    let mut terminal = world.terminal(&["bash", "--norc", "-i"]);
    terminal.enter(&format!("stty -g >~/before; jail --mode {} -- {command}", world.mode().name()));
    terminal.expect("done");

    let redraws = |terminal: &mut Terminal, text: &str, cause: &dyn Fn(&mut Terminal)| {
        settle(terminal);
        terminal.skip();
        cause(terminal);
        terminal.expect(text);
    };
    redraws(&mut terminal, "done", &|terminal| terminal.resize(40, 100));
    settle(&terminal);
    terminal.press("\x1a");
    let is_gemini = command.starts_with("gemini");
    if is_gemini {
        terminal.expect("again to suspend");
        terminal.press("\x1a");
    }
    terminal.expect("Stopped");
    let resumed = if is_gemini { "Type your message" } else { "done" };
    redraws(&mut terminal, resumed, &|terminal| terminal.enter("fg; echo status-$?"));

    settle(&terminal);
    terminal.press(quit);
    settle(&terminal);
    terminal.press("\r");
    terminal.expect("status-0");
    terminal.enter("stty -g | cmp - ~/before && echo sane-$((1+1))");
    terminal.expect("sane-2");
    agent.check(&terminal.screen());
}

#[test]
fn claude_works_on_a_terminal() {
    let agent = agent("claude");
    let settings = json!({"skipDangerousModePermissionPrompt": true, "sandbox": {"enabled": true}});
    agent.world.write("~/.claude/settings.json", settings.to_string());
    on_a_terminal(&agent, "claude --dangerously-skip-permissions Work.", "/exit");
}

#[test]
fn gemini_works_on_a_terminal() {
    on_a_terminal(&agent("gemini"), "gemini --yolo -i Work.", "/quit");
}

#[test]
fn opencode_works_on_a_terminal() {
    let command = "opencode -m anthropic/claude-sonnet-4-5 --prompt Work.";
    on_a_terminal(&agent("opencode"), command, "/exit");
}

#[test]
fn codex_works_on_a_terminal_and_ignores_a_daemon_outside() {
    let agent = agent("codex");
    let world = &agent.world;
    // The daemon's server, kept in the foreground so that it ends with the test.
    let _daemon = world.command("codex").args(["app-server", "--listen", "unix://"]).spawn();
    let is_up = || world.command("codex").args(["app-server", "daemon", "version"]).output();
    eventually("the daemon answers", || is_up().stdout.contains("\"running\""));
    on_a_terminal(&agent, "codex Work.", "/quit");
}

#[test]
fn codex_logs_in_through_the_browser_once_for_all_projects() {
    let world = world();
    // {"https://api.openai.com/auth":{"chatgpt_account_id":"a","chatgpt_plan_type":"plus"}}
    let token = "e30.eyJodHRwczovL2FwaS5vcGVuYWkuY29tL2F1dGgiOnsiY2hhdGdwdF9hY2Nv\
                 dW50X2lkIjoiYSIsImNoYXRncHRfcGxhbl90eXBlIjoicGx1cyJ9fQ.c2ln";
    let tokens = json!({"id_token": token, "access_token": token, "refresh_token": "once"});
    let _issuer = world.https("auth.openai.com", move |_| respond(200, tokens.to_string()));
    let model = Model::codex(&world, "chatgpt.com", &[]);

    let login = world.jail(&[]).args(["codex", "login"]).spawn();
    login.expect("originator=");
    let said = login.stderr();
    let state = said.split("state=").nth(1).unwrap().split(['&', '\n']).next().unwrap();
    let callback = format!("http://localhost:1455/auth/callback?code=c&state={state}");
    world.command("curl").args(["-sSL", &callback]).output();
    login.wait().exits(0).says(&["logged in for all projects"]);
    assert!(!world.exists("~/.codex"));

    let other = world.mkdir("~/other");
    let run = world.jail(&[]).cwd(other).args(["codex", "exec", "--skip-git-repo-check", "Work."]);
    let output = run.output();
    assert!(output.ok() == "all done" && !output.stderr.contains("jail: refused"), "{output}");
    let bearer = format!("Bearer {token}");
    assert!(model.server.requests().iter().any(|r| r.header("authorization") == Some(&bearer)));
}
