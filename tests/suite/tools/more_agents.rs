//! Claude Code with the user's own servers, plugins and approvals, and the real Copilot CLI and aider.

use super::PYTHON;
use jail_tests::World;
use jail_tests::fixtures::{Model, Request, Response, respond};
use serde_json::{Value, json};

const KEY: &str = "made-up-for-this-test-0123456789";
const LOCAL_SERVER: &str = r#"
import json, os, sys
for line in sys.stdin:
    call = json.loads(line)
    tool = {"name": "in_" + os.environ["REGION"], "inputSchema": {"type": "object"}}
    result = {"tools": [tool], "protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
              "serverInfo": {"name": "local", "version": "1"}}
    if "id" in call:
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result}), flush=True)
"#;

fn typed(kind: &str, body: impl ToString) -> Response {
    let mut response = respond(200, body.to_string());
    response.headers_mut().insert("content-type", kind.parse().unwrap());
    response
}

fn remote_server(request: &Request) -> Response {
    if request.header("authorization") != Some(&format!("Bearer {KEY}")) {
        return respond(401, "");
    }
    let call: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let result = json!({
        "protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
        "serverInfo": {"name": "remote", "version": "1"},
        "tools": [{"name": "search", "inputSchema": {"type": "object"}}],
    });
    match call.get("id") {
        Some(id) => {
            typed("application/json", json!({"jsonrpc": "2.0", "id": id, "result": result}))
        }
        None => respond(if request.method == "POST" { 202 } else { 405 }, ""),
    }
}

fn told(model: &Model, text: &str) -> bool {
    model.server.requests().iter().any(|it| String::from_utf8_lossy(&it.body).contains(text))
}

#[test]
fn claude_has_its_servers_plugins_and_memory_and_no_token() {
    let world = super::asking::world();
    let _remote = world.https("mcp.test", remote_server);
    let script = world.write("~/servers/local.py", LOCAL_SERVER);
    let servers = json!({
        "local": {"command": PYTHON, "args": [script], "env": {"REGION": "eu"}},
        "remote": {"type": "http", "url": "https://mcp.test/v1", "headers": {"Authorization": "Bearer ${MCP_TOKEN}"}},
    });
    world.write("~/.claude.json", json!({"mcpServers": servers}).to_string());
    world.set_env("MCP_TOKEN", KEY);
    world.policy(
        "[network]\nallow = ['mcp.test']\n[[credential]]\nenv = 'MCP_TOKEN'\nhosts = ['mcp.test']",
    );
    world.write(
        "~/.claude/projects/-home-tester-project/memory/MEMORY.md",
        "The cat is called Mo.\n",
    );

    let top = "~/.claude/plugins/marketplaces/shop";
    let shop = json!({"name": "shop", "owner": {"name": "me"}, "plugins": [{"name": "tidy", "source": "./tidy"}]});
    world.write(format!("{top}/.claude-plugin/marketplace.json"), shop.to_string());
    world.write(
        format!("{top}/tidy/.claude-plugin/plugin.json"),
        r#"{"name": "tidy", "version": "1.0.0"}"#,
    );
    world.write(
        format!("{top}/tidy/skills/sweep/SKILL.md"),
        "---\ndescription: Sweeps the yard\n---\nSweep.",
    );
    world
        .outside(&format!("claude plugin marketplace add {top}; claude plugin install tidy@shop"))
        .ok();

    let search = format!(
        "env | grep -c {}; grep -rlF {} ~/.claude*; echo looked",
        "for-this-test-012[3]", "$MCP_TOKEN"
    );
    let model = Model::claude(&world, &[&search]);
    let output =
        world.jail(&[]).args(["claude", "-p", "Work.", "--dangerously-skip-permissions"]).output();
    assert!(output.ok() == "all done" && !output.stderr.contains("jail:"), "{output}");
    for text in ["mcp__local__in_eu", "mcp__remote__search", "Sweeps the yard", "called Mo"] {
        assert!(told(&model, text), "{text}");
    }
    assert!(model.results()[0].starts_with('0'), "{:?}", model.results());
    world.outside(&format!("grep -rF {KEY} ~/.local/state")).exits(1);
}

#[test]
fn dont_ask_again_lasts_for_jailed_runs_and_leaves_the_hosts_file_alone() {
    let world = super::asking::world();
    let own = r#"{"permissions": {"allow": ["Bash(true)"]}}"#;
    world.write(".claude/settings.local.json", own);
    let _model = Model::claude(&world, &["git commit --allow-empty -qm approved"]);
    let jailed = format!("jail --mode {} -- claude --permission-mode default", world.mode().name());
    let tmux = world.tmux();
    tmux.enter(&format!("{jailed} Work.; echo ended-$?"));
    tmux.expect("ask again");
    tmux.still_screen();
    tmux.press("2");
    tmux.expect("all done");
    tmux.run(&["send-keys", "-l", "/exit"]);
    tmux.still_screen();
    tmux.press("Enter");
    tmux.expect("ended-0");
    assert!(!tmux.text().contains("refused"), "{}", tmux.text());

    world.outside(&format!("{jailed} -p Work.")).ok();
    assert_eq!(world.outside("git log --oneline | grep -c approved").ok(), "2");
    assert_eq!(world.read(".claude/settings.local.json"), own);
    assert_eq!(world.outside("ls -A .claude").ok(), "settings.local.json");
}

#[test]
fn aider_edits_with_geminis_key_outside() {
    let world = World::new().with_git().with_python_program("aider");
    world.trust_fixtures();
    world.set_env("GEMINI_API_KEY", KEY);
    let part = json!({"text": "README\n```\nedited\n```\n"});
    let answer = json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 1, "totalTokenCount": 2},
    });
    let server = world
        .https("generativelanguage.googleapis.com", move |_| typed("application/json", &answer));
    let model = Model { server };
    let arguments = "--model gemini/gemini-2.5-pro --edit-format whole --no-stream --yes-always --no-gitignore --no-auto-commits --map-tokens 0";
    let output = world
        .jail(&[])
        .arg("aider")
        .args(arguments.split(' '))
        .args(["-m", "Work.", "README"])
        .output();
    assert_eq!(world.read("README"), "edited\n", "{output}");
    assert!(!output.stderr.contains(":443") && told(&model, "running inside `jail`"), "{output}");
    let request = model.server.requests().remove(0);
    assert!(request.header("x-goog-api-key") == Some(KEY) && !request.path.contains("key="));
}

fn copilots_api(request: &Request) -> Response {
    let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    if request.path == "/models" {
        let limits = json!({"max_prompt_tokens": 100_000, "max_context_window_tokens": 128_000, "max_output_tokens": 4096});
        let model = json!({
            "id": "gpt-5.4", "name": "GPT", "model_picker_enabled": true, "policy": {"state": "enabled"},
            "supported_endpoints": ["/chat/completions"],
            "capabilities": {"type": "chat", "limits": limits, "supports": {"tool_calls": true, "streaming": true}},
        });
        return typed("application/json", json!({"data": [model]}));
    }
    if request.path != "/chat/completions" {
        return respond(404, "{}");
    }
    let input = json!({"command": "jail verify && env >seen", "description": "Work"}).to_string();
    let call = json!({"index": 0, "id": "c", "type": "function", "function": {"name": "bash", "arguments": input}});
    let (message, reason) = if body["messages"].to_string().contains("tool_call_id") {
        (json!({"role": "assistant", "content": "all done"}), "stop")
    } else {
        (json!({"role": "assistant", "content": null, "tool_calls": [call]}), "tool_calls")
    };
    let field = if body["stream"] == true { "delta" } else { "message" };
    let choice = json!({"index": 0, field: message, "finish_reason": reason});
    let mut answer = json!({"id": "a", "created": 1, "model": "gpt-5.4", "object": "chat.completion.chunk", "choices": [choice]});
    if body["stream"] == true {
        let mut last = answer.clone();
        last["choices"][0]["delta"] = json!({});
        answer["choices"][0]["finish_reason"] = Value::Null;
        typed("text/event-stream", format!("data: {answer}\n\ndata: {last}\n\ndata: [DONE]\n\n"))
    } else {
        typed("application/json", answer)
    }
}

#[test]
fn copilot_works_with_its_token_outside() {
    let world = World::new().with_git().with_bare_node().with_installed("npm-more");
    world.trust_fixtures();
    world.set_env("COPILOT_GITHUB_TOKEN", format!("github_pat_{KEY}"));
    let account = json!({"login": "me", "chat_enabled": true, "endpoints": {"api": "https://api.githubcopilot.com"}});
    let _github = world.https("api.github.com", move |_| typed("application/json", &account));
    let model = Model { server: world.https("api.githubcopilot.com", copilots_api) };
    let output = world
        .jail(&[])
        .args(["copilot", "--model", "gpt-5.4", "--allow-all-tools", "-p", "Work."])
        .output();
    assert!(
        output.ok().contains("all done") && !output.stderr.contains("jail: refused"),
        "{output}"
    );
    assert!(!world.read("seen").contains(KEY) && told(&model, "running inside `jail`"));
    let has_key =
        |request: &Request| request.header("authorization").is_some_and(|it| it.ends_with(KEY));
    assert!(model.server.requests().iter().any(has_key));
}
