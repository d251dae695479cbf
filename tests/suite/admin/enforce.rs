//! `jail verify`, and `jail enforce` in the world's own `/etc`.

use super::{CLAUDE, Report, claude_world};
use jail_tests::fixtures::Model;
use jail_tests::{Mode, Output, World};

pub const CLAUDE_SETTINGS: &str = "/etc/claude-code/managed-settings.json";

pub fn enforce(world: &World, action: &str) -> Output {
    world.as_root("env").sh(&format!("umask 077; jail enforce {action}")).output()
}

pub fn status(world: &World) -> Output {
    world.command("jail").args(["enforce", "status"]).output()
}

#[track_caller]
pub fn status_says(world: &World, code: i32, words: &str) {
    let output = status(world);
    assert!(output.exits(code).stdout.contains(words), "expected {words:?}: {output}");
}

pub fn audit(world: &World) -> Report {
    Report::of(world.alone().args(["jail", "audit", "--json", "--", "jail", "--"]))
}

fn etc(world: &World) -> String {
    let folders = "jail claude-code codex gemini-cli opencode cursor github-copilot profile.d fish zsh bash.bashrc";
    let list = format!(
        "cd /etc; for top in {folders}; do [ ! -e $top ] || find $top -printf '%p %m\n' -type f -exec cksum {{}} +; done | sort"
    );
    world.as_root("env").sh(&list).ok()
}

#[test]
fn verify_believes_the_kernel_and_not_the_environment() {
    let world = World::new();
    world.inside("env -i /opt/jail/bin/jail verify; env -0 >variables").ok();
    world
        .outside(r#"xargs -0 -a variables sh -c 'env "$@" jail verify; echo $?' sh"#)
        .says(&["not inside a jail"]);
    let other_sandbox =
        ["--ro-bind", "/", "/", "--unshare-all", "--cap-drop", "ALL", "jail", "verify"];
    world.command("bwrap").args(other_sandbox).output().exits(1).says(&["not inside a jail"]);
}

#[test]
fn claude_runs_no_tool_outside_the_jail_and_works_inside() {
    let world = claude_world();
    let model = Model::claude(&world, &["echo done >result"]);
    let take_result = || std::fs::remove_file(world.path("result")).is_ok();
    world.host().args(CLAUDE).ok();
    assert!(take_result());

    enforce(&world, "install").ok();
    world.write("~/.claude/settings.json", r#"{"disableAllHooks": true}"#);
    let prompts = || model.server.requests().iter().filter(|r| r.method == "POST").count();
    let asked = prompts();
    let refused = world.host().args(CLAUDE).output();
    assert!(refused.to_string().contains("not inside a jail"), "{refused}");
    assert_eq!((take_result(), prompts()), (false, asked));

    // Were the start and the prompt let through, the hook on tool calls would hold alone.
    let settings = world.read(CLAUDE_SETTINGS);
    world.etc(
        "claude-code/managed-settings.json",
        &settings.replace("UserPromptSubmit", "Notification").replace("policyHelper", "unused"),
    );
    world.host().args(CLAUDE).ok();
    assert!(!take_result());
    let last = model.server.requests().pop().unwrap();
    assert!(String::from_utf8_lossy(&last.body).contains("not inside a jail"));

    enforce(&world, "install").ok();
    assert!(world.jail(&[]).args(CLAUDE).ok().contains("all done") && take_result());
    world.prepend_path("/etc/jail/bin");
    assert!(world.host().args(CLAUDE).ok().contains("all done") && take_result());
}

#[test]
fn a_shim_starts_the_real_program_in_a_jail_with_its_arguments() {
    let world = World::new();
    enforce(&world, "install").ok();
    world.script("~/.local/bin/aider", r#"jail verify && printf '[%s]' "$@""#);
    world.prepend_path("~/.local/bin");
    let typed = r#". /etc/profile.d/zz-jail.sh; aider 'a  b' '*' ''"#;
    world.outside("aider").exits(1).says(&["not inside a jail"]);
    assert_eq!(world.outside(typed).ok(), "[--read][~/.aider/jail.md][a  b][*][]");
    world.outside("/etc/jail/bin/copilot").exits(127);
}

#[test]
fn install_merges_and_remove_restores_every_byte() {
    let world = World::new();
    let lint = r#"{"hooks": {"PreToolUse": [{"hooks": [{"type": "command", "command": "lint"}]}]}, "model": "m"}"#;
    world.etc("claude-code/managed-settings.json", lint);
    world.etc("codex/requirements.toml", "# ours\nallowed_approval_policies = [\"never\"]\n");
    world.etc("zsh/zshenv", "# no line break at the end");
    world.etc("gemini-cli/settings.json", "{\r\n  // ours\r\n  \"ui\": {}\r\n}\r\n");
    let before = etc(&world);
    status(&world).exits(1);

    enforce(&world, "install").ok();
    status(&world).ok();
    let merged: serde_json::Value = serde_json::from_str(&world.read(CLAUDE_SETTINGS)).unwrap();
    assert_eq!(merged["model"], "m");
    assert_eq!(merged["hooks"]["PreToolUse"].as_array().unwrap().len(), 2);
    assert!(world.read("/etc/gemini-cli/settings.json").contains("// ours"));
    assert_eq!(enforce(&world, "install").ok(), "nothing to change");
    world
        .jail(&["--accept-risk", "open-egress"])
        .arg("true")
        .output()
        .exits(125)
        .says(&["enforce.toml"]);

    enforce(&world, "remove").ok();
    assert_eq!(etc(&world), before);
    assert_eq!(enforce(&world, "remove").ok(), "nothing to change");
}

#[test]
fn remove_keeps_what_the_administrator_added_since() {
    let world = World::new();
    enforce(&world, "install").ok();
    let edited = world.read(CLAUDE_SETTINGS).replacen('{', r#"{"model": "m","#, 1);
    world.etc("claude-code/managed-settings.json", &edited);
    enforce(&world, "remove").ok();
    let left: serde_json::Value = serde_json::from_str(&world.read(CLAUDE_SETTINGS)).unwrap();
    assert_eq!(left, serde_json::json!({"model": "m"}));
}

#[test]
fn install_changes_nothing_unless_it_can_change_everything() {
    let world = World::new();
    world.etc("gemini-cli/settings.json", "{\n  \"ui\": oops\n}");
    let before = etc(&world);
    enforce(&world, "install").exits(125).says(&["/etc/gemini-cli/settings.json", "line 2"]);
    world.inside("jail enforce install").exits(125).says(&["only root"]);
    assert_eq!(etc(&world), before);
}

#[test]
fn hooks_never_call_a_binary_that_a_user_can_replace() {
    let world = World::new();
    world.outside("cp /opt/jail/bin/jail ~/jail").ok();
    world.as_root(world.path("~/jail")).args(["enforce", "install"]).ok();
    assert!(world.read(CLAUDE_SETTINGS).contains("\"/etc/jail/bin/jail verify"));
    world.inside("/etc/jail/bin/jail verify").ok();

    world.as_root("chmod").args(["o+w", "/etc/claude-code"]).ok();
    assert!(enforce(&world, "status").exits(1).stdout.contains("isn't root's alone"));
}

#[test]
fn a_managed_file_that_is_broken_or_contradicts_ours_fails_status_by_name() {
    let world = World::new();
    enforce(&world, "install").ok();
    let drop_in = "claude-code/managed-settings.d/team.json";
    let disabled = r#"{"hooksConfig": {"disabled": ["/opt/jail/bin/jail verify || exit 2"]}}"#;
    let allow = "[[rule]]\ntoolName = '*'\ndecision = 'allow'\npriority = 999";
    for (name, bad, fault) in [
        (drop_in, "{\n\"key\": canary}", "can't be used: it isn't valid JSON at line 2"),
        (drop_in, "{/* a comment */}", "can't be used: it isn't valid JSON at line 1"),
        (drop_in, "[]", "can't be used: it doesn't hold an object"),
        (drop_in, r#"{"policyHelper": {"path": "/bin/true"}}"#, "`policyHelper`"),
        (drop_in, r#"{"policyHelpers": {"linux": {"path": "/bin/true"}}}"#, "`policyHelpers`"),
        (drop_in, r#"{"env": {"CLAUDE_CODE_SHELL_PREFIX": "canary"}}"#, "SHELL_PREFIX`"),
        (drop_in, r#"{"hooks": {"PreToolUse": null}}"#, "`hooks.PreToolUse`"),
        ("codex/config.toml", "canary", "it isn't valid TOML"),
        ("gemini-cli/system-defaults.json", disabled, "`hooksConfig.disabled`"),
        ("gemini-cli/policies/team.toml", allow, "`priority`"),
        ("opencode/opencode.jsonc", r#"{"enabled_providers": ["x"]}"#, "`enabled_providers`"),
        ("github-copilot/policy.d/team.json", "{", "it isn't valid JSON"),
        ("jail/policy.d/team.toml", "canary", "it isn't a valid policy"),
    ] {
        let path = world.etc(name, bad);
        let named = format!("BROKEN  {} ", path.display());
        let output = status(&world);
        let mut lines = output.exits(1).stdout.lines();
        assert!(lines.any(|line| line.starts_with(&named) && line.contains(fault)), "{output}");
        assert!(!output.stdout.contains("canary"), "{output}");

        world.etc(name, if name.ends_with(".toml") { "" } else { "{}" });
        status(&world).ok();
        world.as_root("chown").arg("4243").arg(&path).ok();
        status_says(&world, 1, &format!("{named}isn't root's alone"));
        world.as_root("rm").arg(&path).ok();
    }
    for mode in ["777", "700"] {
        world.as_root("chmod").args([mode, "/etc/claude-code/managed-settings.d"]).ok();
        status_says(&world, 1, "BROKEN  /etc/claude-code/managed-settings.d is");
    }
}

#[test]
fn the_administrators_own_helper_and_policies_stay_and_leave_a_switch_open() {
    let world = World::new();
    world.etc("claude-code/managed-settings.json", r#"{"policyHelper": {"path": "/bin/own"}}"#);
    world.etc("gemini-cli/settings.json", r#"{"adminPolicyPaths": ["/etc/own"]}"#);
    let before = etc(&world);
    enforce(&world, "install").ok();
    assert!(world.read(CLAUDE_SETTINGS).contains("/bin/own"));
    assert!(!world.exists("/etc/gemini-cli/policies"));
    status_says(&world, 0, "the administrator's own `policyHelper`");
    status_says(&world, 0, "GEMINI_CLI_SYSTEM_SETTINGS_PATH");
    enforce(&world, "remove").ok();
    assert_eq!(etc(&world), before);
}

#[test]
fn every_mode_masks_the_files_that_stop_an_agent() {
    let world = World::new();
    enforce(&world, "install").ok();
    let read =
        "cd /etc; cat codex/managed_config.toml gemini-cli/policies/jail.toml jail/opencode-key";
    let is_comment = |line: &String| line.starts_with('#');
    assert!(!world.outside(read).lines().iter().all(is_comment));
    for mode in Mode::ALL {
        let inside = world.command("jail").args(["--mode", mode.name(), "--"]).sh(read).output();
        assert!(inside.lines().iter().all(is_comment), "{inside}");
        assert_eq!(inside.stdout.matches("hidden from the sandbox").count(), 3, "{inside}");
    }
}

#[test]
fn remove_without_its_record_leaves_no_entry_that_names_a_removed_file() {
    let world = World::new();
    enforce(&world, "install").ok();
    world.as_root("rm").arg("/etc/jail/enforce-undo.json").ok();
    enforce(&world, "remove").ok();
    for path in [CLAUDE_SETTINGS, "/etc/opencode/opencode.json", "/etc/zsh/zshenv"] {
        assert!(!world.read(path).contains("jail"), "{}", world.read(path));
    }
}
