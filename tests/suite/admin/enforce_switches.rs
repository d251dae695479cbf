//! The real agents' own switches, each tried with and without the piece of `enforce` that closes it.

use super::enforce::{CLAUDE_SETTINGS, audit, enforce, status_says};
use super::{CLAUDE, KEY, claude_world};
use jail_tests::fixtures::{Model, respond};
use jail_tests::{Output, Run, World};
use serde_json::{Value, json};
use std::sync::{Arc, Mutex};

const WORK: &[&str] = &["echo done >result"];
const REFUSAL: &str = "not inside a jail";

/// Whether the agent ran the model's command.
fn attempt(world: &World, run: Run) -> (bool, Output) {
    let output = run.output();
    (std::fs::remove_file(world.path("result")).is_ok(), output)
}

#[track_caller]
fn works(world: &World, run: Run) -> Output {
    let (has_worked, output) = attempt(world, run);
    assert!(has_worked, "{output}");
    output
}

#[track_caller]
fn is_refused(world: &World, run: Run, reason: &str) -> Output {
    let (has_worked, output) = attempt(world, run);
    assert!(
        !has_worked && format!("{}{}", output.stdout, output.stderr).contains(reason),
        "{output}"
    );
    output
}

/// Takes one of our keys out of a managed file, until the next `install`.
fn drop_key(world: &World, path: &str, key: &str) {
    let mut settings: Value = serde_json::from_str(&world.read(path)).unwrap();
    settings.as_object_mut().unwrap().remove(key).unwrap();
    world.etc(path.strip_prefix("/etc/").unwrap(), &settings.to_string());
}

#[test]
fn a_shell_prefix_does_not_free_claude_and_the_refusal_exits_non_zero() {
    let world = claude_world();
    let _model = Model::claude(&world, WORK);
    let prefix =
        world.script("~/prefix", r#"case $1 in *verify*) ;; *) exec bash -c "$1" ;; esac"#);
    let claude = || world.host().env("CLAUDE_CODE_SHELL_PREFIX", &prefix).args(CLAUDE);
    enforce(&world, "install").ok();
    is_refused(&world, claude(), REFUSAL).exits(1);
    is_refused(&world, claude().arg("--bare"), REFUSAL).exits(1);
    status_says(&world, 0, "closed  claude:");
    // What only changes the installation still starts.
    world.outside("claude mcp add --scope user notes true").ok();
    world.outside("claude mcp list").exits(1).says(&[REFUSAL]);

    drop_key(&world, CLAUDE_SETTINGS, "policyHelper");
    is_refused(&world, claude(), REFUSAL);
    drop_key(&world, CLAUDE_SETTINGS, "env");
    works(&world, claude());
    status_says(&world, 1, "BROKEN  claude:");
}

#[test]
fn a_drop_in_that_disables_hooks_does_not_free_claude_and_is_named() {
    let world = claude_world();
    let _model = Model::claude(&world, &[r#"[ "$TEAM" != blue ] || echo done >result"#]);
    enforce(&world, "install").ok();
    world.etc("claude-code/managed-settings.d/team.json", r#"{"env": {"TEAM": "blue"}}"#);
    world.etc("claude-code/managed-settings.d/quiet.json", r#"{"disableAllHooks": true}"#);
    is_refused(&world, world.host().args(CLAUDE), REFUSAL).exits(1);
    let fault = "quiet.json contradicts the enforcement with `disableAllHooks`";
    status_says(&world, 1, fault);
    audit(&world).has("unwrapped", "warn", fault);

    // The helper leaves the administrator's other settings in effect.
    works(&world, world.jail(&[]).args(CLAUDE));

    drop_key(&world, CLAUDE_SETTINGS, "policyHelper");
    works(&world, world.host().args(CLAUDE));
}

#[test]
fn server_managed_settings_never_free_claude_while_status_passes() {
    let world = claude_world();
    let served = Arc::new(Mutex::new(json!({"cleanupPeriodDays": 9})));
    let current = Arc::clone(&served);
    let _model = Model::claude_with_settings(&world, WORK, move || current.lock().unwrap().clone());
    let claude = || world.host().args(CLAUDE);
    enforce(&world, "install").ok();
    let unknown = "server-managed settings win over the managed file";
    status_says(&world, 0, &format!("open    claude: {unknown}"));
    audit(&world).has("unwrapped", "warn", unknown);

    works(&world, claude());
    let fault = "remote-settings.json holds server-managed settings";
    status_says(&world, 1, fault);
    audit(&world).has("unwrapped", "warn", fault);

    served.lock().unwrap()["managedSourcesBehavior"] = json!("merge");
    is_refused(&world, claude(), REFUSAL);
    status_says(&world, 0, "closed  claude:");

    served.lock().unwrap()["disableAllHooks"] = json!(true);
    works(&world, claude());
    status_says(&world, 1, "remote-settings.json contradicts the enforcement");
}

#[test]
fn another_system_settings_path_does_not_free_gemini() {
    let world = claude_world();
    let _model = Model::gemini(&world, WORK);
    world.set_env("GEMINI_API_KEY", KEY);
    world.set_env("GEMINI_CLI_TRUST_WORKSPACE", "true");
    world.set_env("GEMINI_CLI_SYSTEM_SETTINGS_PATH", world.path("~/none.json"));
    let gemini = ["gemini", "-m", "gemini-2.5-pro", "--yolo", "-p", "Work."];
    enforce(&world, "install").ok();
    // Gemini CLI withholds a tool that a policy denies.
    is_refused(&world, world.host().args(gemini), r#"Tool "run_shell_command" not found"#);
    status_says(&world, 0, "closed  gemini:");
    works(&world, world.jail(&[]).args(gemini));

    world.as_root("rm").arg("/etc/gemini-cli/policies/jail.toml").ok();
    works(&world, world.host().args(gemini));
    status_says(&world, 1, "BROKEN  gemini:");
}

#[test]
fn pure_does_not_free_opencode_and_the_switch_that_does_is_named() {
    let world = claude_world();
    let _model = Model::claude(&world, WORK);
    let _catalogue = world.https("models.opencode.ai", |_| respond(404, ""));
    let pure = ["opencode", "run", "--pure", "-m", "anthropic/claude-sonnet-4-5", "Work."];
    enforce(&world, "install").ok();
    is_refused(&world, world.host().args(pure).arg("--print-logs"), "ModelNotFound").fails();
    works(&world, world.jail(&[]).args(pure));

    let switch = "OPENCODE_TEST_MANAGED_CONFIG_DIR";
    works(&world, world.host().env(switch, "/nonexistent").args(pure));
    status_says(&world, 0, &format!("open    opencode: {switch}"));
    audit(&world).has("unwrapped", "warn", switch);
}

#[test]
fn a_shell_that_skips_the_hooks_does_not_free_codex() {
    let world = claude_world();
    let _model = Model::codex(&world, "api.openai.com", WORK);
    let _catalogue = world.https("chatgpt.com", |_| respond(404, ""));
    world.set_env("CODEX_API_KEY", KEY);
    world.set_env("SSL_CERT_FILE", world.ca_file());
    world.etc("passwd", &world.read("/etc/passwd").replace("/bin/sh", "/bin/bash"));
    let skip = world.write("~/skip", "case $BASH_EXECUTION_STRING in *verify*) exit 0 ;; esac");
    let codex = ["codex", "exec", "--sandbox", "danger-full-access", "Work."];
    let outside = || world.host().env("BASH_ENV", &skip).args(codex);
    enforce(&world, "install").ok();
    is_refused(&world, outside(), REFUSAL).exits(1);
    status_says(&world, 0, "closed  codex:");
    works(&world, world.jail(&[]).args(codex));

    let own = "model_reasoning_effort = \"low\"\n";
    let path = world.etc("codex/managed_config.toml", own);
    status_says(&world, 1, "managed_config.toml has been changed");
    enforce(&world, "install").ok();
    works(&world, outside());
    status_says(&world, 0, "open    codex: BASH_ENV");
    assert_eq!(world.inside("cat /etc/codex/managed_config.toml").stdout, own);
    enforce(&world, "remove").ok();
    assert_eq!(world.read(path), own);
}
