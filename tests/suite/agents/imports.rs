//! Instructions, skills and settings go into the private home, and secrets don't.

use super::under;
use jail_tests::World;
use serde_json::{Value, json};

fn settings(world: &World) -> Value {
    serde_json::from_str(&under(world, "claude", "cat ~/.claude/settings.json").ok()).unwrap()
}

#[test]
fn everything_arrives_but_the_secrets() {
    let world = World::new();
    world.set_env("ANTHROPIC_API_KEY", "canary-of-no-known-shape");
    let server = json!({"command": "kept", "args": ["--token", "canary"], "env": {"A": "canary"}});
    let remote = json!({"url": "https://a.test/mcp?key=canary", "headers": {"X": "canary"}});
    let servers = json!({"local": server, "remote": remote});
    let files = [
        ("claude", ".claude/CLAUDE.md", "kept canary-of-no-known-shape".into()),
        ("claude", ".claude/skills/a/SKILL.md", "kept ghp_canary01234567890123456789".into()),
        (
            "claude",
            ".claude/settings.json",
            json!({"model": "kept", "env": {"A": "canary"}}).to_string(),
        ),
        ("claude", ".claude.json", json!({"mcpServers": servers, "userID": "canary"}).to_string()),
        (
            "codex",
            ".codex/config.toml",
            "model = 'kept' # canary\n[mcp_servers.a.env]\nA = 'canary'".into(),
        ),
        ("gemini", ".gemini/settings.json", json!({"mcpServers": servers}).to_string()),
        (
            "opencode",
            ".config/opencode/opencode.jsonc",
            r#"{"model": "kept", /**/ "p": {"apiKey": "canary"},}"#.into(),
        ),
        ("cursor", ".cursor/mcp.json", json!({"mcpServers": servers}).to_string()),
        ("copilot", ".copilot/mcp-config.json", json!({"mcpServers": servers}).to_string()),
    ];
    for (_, file, text) in &files {
        world.write(format!("~/{file}"), text);
    }
    world.write("~/.claude/skills/a/.env", "A=canary");
    world.write("~/.claude/skills/a/deploy", "-----BEGIN PRIVATE KEY-----\ncanary");
    world.write("~/.claude/projects/other/transcript", "canary");
    for login in [".claude/.credentials.json", ".codex/auth.json", ".gemini/oauth_creds.json"] {
        world.write(format!("~/{login}"), r#"{"access_token": "canary"}"#);
    }
    for (profile, file, _) in &files {
        let output = under(&world, profile, &format!("cat ~/{file}")).output();
        assert!(output.ok().contains("kept") && !output.to_string().contains("canary"), "{output}");
    }
    assert_eq!(world.outside("grep -rl canary ~/.local/state/jail").exits(1).stdout, "");
}

#[test]
fn the_users_changes_arrive_and_the_agents_stay_inside() {
    let world = World::new();
    world.write("~/.claude/settings.json", r#"{"model": "a", "theme": "a", "gone": 1}"#);
    world.write("~/.claude/CLAUDE.md", "user\n");
    world.script("~/.claude/skills/old/run", "echo ran");
    let edit = r#"cd ~/.claude; skills/old/run; echo agent >>CLAUDE.md
        sed -i 's/"a"/"agent"/; s/false/true/' settings.json"#;
    assert_eq!(under(&world, "claude", edit).ok(), "ran");
    assert_eq!(world.read("~/.claude/CLAUDE.md"), "user\n");

    world.write("~/.claude/settings.json", r#"{"model": "a", "theme": "b"}"#);
    world.outside("rm -r ~/.claude/skills").ok();
    let merged = json!({"model": "agent", "theme": "b", "sandbox": {"enabled": false}});
    assert_eq!(settings(&world), merged);
    let look = "cat ~/.claude/CLAUDE.md; ls ~/.claude/skills/old";
    assert_eq!(under(&world, "claude", look).ok(), "user\nagent");
    world.write("~/.claude/CLAUDE.md", "changed\n");
    let output =
        under(&world, "claude", "cat ~/.claude/CLAUDE.md ~/.claude/CLAUDE.md.displaced-*").output();
    assert_eq!(output.ok(), "changed\nuser\nagent");
    output.says(&["CLAUDE.md.displaced-"]);

    world.command("jail").arg("clean").ok();
    assert_eq!(settings(&world)["model"], "a");
    assert_eq!(under(&world, "claude", "cat ~/.claude/CLAUDE.md").ok(), "changed");
}

#[test]
fn dotfile_links_resolve_and_links_that_a_jail_could_make_do_not() {
    let world = World::new();
    let diary = world.write("~/diary", "canary");
    world.write("~/.aws/credentials", "canary");
    world.write("~/dotfiles/claude/CLAUDE.md", "kept");
    world.symlink("dotfiles/claude", "~/.claude");
    world.symlink(".", "~/.claude/skills/loop");
    world.symlink("../../../.aws", "~/.claude/skills/store");
    world.symlink(world.mkdir("shared"), "~/.claude/skills/of-this-project");
    world.symlink(&diary, "shared/planted");
    world.symlink(world.mkdir("~/other/shared"), "~/.claude/skills/of-another");
    let plant = format!("ln -s {} shared/planted", diary.display());
    world.jail(&[]).cwd(world.path("~/other")).sh(&plant).ok();
    assert_eq!(world.outside("cat ~/.claude/skills/of-*/planted").ok(), "canarycanary");

    let look = "find ~/.claude/CLAUDE.md ~/.claude/skills -type f -exec cat {} + 2>/dev/null || :";
    let output = under(&world, "claude", look).output();
    assert_eq!(output.says(&["didn't import", "link", "of-another/planted"]).ok(), "kept");
    assert!(!under(&world, "claude", "true").output().stderr.contains("import"));
}

#[test]
fn nothing_is_written_or_removed_through_a_link_in_the_private_home() {
    let world = World::new();
    world.write("~/.claude/skills/a/old", "skill");
    let victim = world.write("~/victim/a/old", "precious");
    let plant = "cd ~/.claude; rm -r skills settings.json ../.claude.json -f; mkfifo settings.json
        ln -s /home/tester/victim skills; ln -s /home/tester/victim/a/old CLAUDE.md";
    under(&world, "claude", plant).ok();
    world.outside("rm ~/.claude/skills/a/old").ok();
    world.write("~/.claude/CLAUDE.md", "new");
    assert_eq!(under(&world, "claude", "cat ~/.claude/CLAUDE.md").ok(), "new");
    assert_eq!(settings(&world)["sandbox"]["enabled"], false);
    assert_eq!(world.read(victim), "precious");
}

#[test]
fn what_is_broken_or_too_big_is_named_and_the_agent_starts() {
    let world = World::new();
    world.set_env("CLAUDE_CONFIG_DIR", world.path("~/moved"));
    world.write("~/moved/settings.json", r#"{"model": "a"}"#);
    assert_eq!(settings(&world)["model"], "a");
    world.write("~/moved/settings.json", r#"{"model": [canary"#);
    let output = under(&world, "claude", "cat ~/.claude/settings.json").output();
    assert!(output.says(&["settings.json"]).ok().contains("\"a\""), "{output}");
    assert!(!output.stderr.contains("canary"));
    world.write("~/moved/CLAUDE.md", vec![b'a'; 5 << 20]);
    under(&world, "claude", "test ! -e ~/.claude/CLAUDE.md").output().exits(0).says(&["4 MiB"]);
}

#[test]
fn what_only_looks_like_a_secret_arrives_whole() {
    let world = World::new();
    let settings = json!({
        "statusLine": {"command": "bash /home/tester/scripts/status.sh"},
        "autoMode": {"environment": ["Staging is safe to use.", "Credentials: never print them"]},
        "env": {"AWS_REGION": "eu-west-1"},
    });
    world.write("~/.claude/settings.json", settings.to_string());
    world.write("~/scripts/status.sh", "echo status-line");
    world.write("~/scripts/other.sh", "canary");
    world.write("~/.claude/projects/-home-tester-project/memory/MEMORY.md", "remembered\n");
    let inside = self::settings(&world);
    assert_eq!([&inside["autoMode"], &inside["env"]], [&settings["autoMode"], &settings["env"]]);
    let status = inside["statusLine"]["command"].as_str().unwrap();
    let script = format!("{status}; cat ~/.claude/projects/*/memory/*; ls ~/scripts");
    assert_eq!(under(&world, "claude", &script).ok(), "status-line\nremembered\nstatus.sh");
}

#[test]
fn a_left_out_secret_names_the_credential_that_would_serve_it() {
    let world = World::new();
    let headers = json!({"Authorization": "Bearer canary", "X-Region": "eu"});
    let servers = json!({"docs": {"url": "https://mcp.test/v1", "headers": headers}});
    world.write("~/.claude.json", json!({"mcpServers": servers}).to_string());
    let words = [
        "mcpServers.docs.headers.Authorization",
        r#"env = "DOCS_TOKEN", hosts = ["mcp.test"]"#,
        "jail allow mcp.test",
    ];
    let listed = crate::control::jail(&world, &["doctor", "--", "claude"]).ok();
    assert!(words.iter().all(|word| listed.contains(word)), "{listed}");
    let output = under(&world, "claude", "cat ~/.claude.json").output();
    assert!(
        output.says(&words).ok().contains("X-Region") && !output.to_string().contains("canary")
    );
    assert_eq!(under(&world, "claude", "true").output().stderr, "");
}
