//! Where each tier applies, what the user can add or lift, and what the summary says.

use super::matrix::examples;
use crate::checks::{allowed, refused, refused_with};
use jail_tests::World;

#[test]
fn names_are_protected_at_the_launch_folder_and_each_write_grant() {
    let world = World::new().with_git();
    world.mkdir("~/sibling");
    let steps = [
        "write .envrc x",
        "write ../.envrc x",
        "write ../../sibling/.envrc x",
        "write ../../sibling/ok x",
    ];
    let run = world.jail(&["--write", "/home/tester/sibling"]).cwd(world.mkdir("app"));
    assert_eq!(run.probe(&steps).output().lines(), ["EACCES", "EACCES", "EACCES", "ok"]);
    assert_eq!(world.host().cwd(world.path("app")).probe(&steps).output().lines(), ["ok"; 4]);
}

#[test]
fn the_private_home_protects_rc_files_and_lets_agents_keep_settings() {
    let world = World::new();
    let attempt = |name: &String| {
        format!(
            r#"mkdir -p "$(dirname ~/{name})"; echo x >~/spare; probe "append $HOME/{name} x" "rename $HOME/spare $HOME/{name}""#
        )
    };
    let script = examples("protect_home").iter().map(attempt).collect::<Vec<_>>().join("\n");
    assert!(world.inside(&script).lines().iter().all(|result| result == "EACCES"));
    assert!(world.outside(&script).lines().iter().all(|result| result == "ok"));
    world
        .inside("mkdir -p ~/.claude; echo {} >~/.claude/settings.json; echo {} >~/.claude.json")
        .ok();
}

#[test]
fn watched_files_can_be_written_and_are_named_in_the_summary() {
    let world = World::new().with_git();
    for name in [
        "package.json",
        ".github/workflows/ci.yml",
        "CLAUDE.md",
        "rust-toolchain.toml",
        "deep/.envrc",
        "deep/.vscode/tasks.json",
    ] {
        let output =
            world.inside(&format!("mkdir -p $(dirname {name}); echo x >{name}; echo x >ordinary"));
        output.says(&[name]).ok();
        assert!(!output.stderr.contains("ordinary"), "{output}");
        assert_eq!(world.read(name), "x\n");
    }
}

#[test]
fn a_dependency_folder_is_one_line_in_the_summary() {
    let world = World::new();
    let output = world.inside("mkdir -p node_modules/a/.vscode; cd node_modules/a; echo x >package.json; echo x >.vscode/tasks.json");
    assert_eq!(output.exits(0).stderr, "jail: changed node_modules/: 5 paths\n");
}

#[test]
fn a_refusal_is_named_in_the_summary_and_the_log() {
    let world = World::new().with_git();
    let output =
        world.jail(&[]).probe(&["write .git/hooks/pre-commit x", "write .envrc x"]).output();
    output.says(&[".git/hooks/pre-commit", ".envrc", "jail allow --write"]).ok();
    let log = world.log();
    let event = log.iter().find(|event| event["target"].as_str().unwrap().ends_with(".envrc"));
    let event = event.unwrap_or_else(|| panic!("no event in {log:?}"));
    assert!(event["kind"] == "file" && event["decision"] == "deny", "{event}");
    assert!(
        event["rule"].as_str().unwrap().contains("direnv") && !event["time"].is_null(),
        "{event}"
    );
}

#[test]
fn the_summary_stays_short_and_keeps_the_first_refusal() {
    let world = World::new().with_git();
    let mut steps = vec!["write .mcp.json x".to_owned()];
    steps.extend((0..500).map(|index| format!("write .git/hooks/hook-{index} x")));
    let output = world.jail(&[]).probe(&steps).output();
    assert!(output.says(&[".mcp.json"]).stderr.lines().count() <= 25, "{}", output.stderr);
}

#[test]
fn a_name_from_inside_stays_text_in_the_summary() {
    let world = World::new().with_git();
    let output = world.jail(&[]).probe(&["write .git/hooks/a\x1b[2J\nforged$(id) x"]).output();
    assert_eq!(output.says(&["forged"]).ok(), "EACCES");
    assert!(!output.stderr.contains('\x1b') && !output.stderr.contains("\nforged"), "{output}");
}

#[test]
fn protect_adds_names_at_any_depth() {
    let world = World::new();
    world.policy("[filesystem]\nprotect = [\"**/deploy.sh\", \"infra/\"]\n");
    world.write("a/b/deploy.sh", "");
    world.write("infra/main.tf", "");
    allowed(&world, &[], &["write a/other.sh x"]);
    let steps = [
        "write deploy.sh x",
        "write a/b/deploy.sh x",
        "write infra/new x",
        "rename infra moved",
        "rename a c",
    ];
    refused(&world, "EACCES", &steps);
}

#[test]
fn unprotect_lifts_one_built_in_name() {
    let world = World::new();
    world.mkdir(".vscode");
    world.policy("[filesystem]\nunprotect = [\".vscode/launch.json\"]\n");
    allowed(&world, &[], &["write .vscode/launch.json x"]);
    refused(&world, "EACCES", &["write .vscode/tasks.json x"]);
}

#[test]
fn unprotect_doesnt_lift_a_managed_protection() {
    let world = World::new();
    world.etc("jail/policy.toml", "[filesystem]\nprotect = [\"release.sh\"]\n");
    world.policy("[filesystem]\nunprotect = [\"release.sh\"]\n");
    refused(&world, "EACCES", &["write release.sh x"]);
}

#[test]
fn a_path_folder_in_the_project_is_protected() {
    let world = World::new();
    world.mkdir("bin");
    world.prepend_path("bin");
    world.prepend_path("not-yet/bin");
    refused(&world, "EACCES", &["write bin/ls x", "rename bin moved", "symlink moved not-yet"]);
}

#[test]
fn a_dotfile_that_links_into_the_project_is_protected() {
    let world = World::new();
    world.symlink(world.write("shell/rc", ""), "~/.bashrc");
    refused(&world, "EACCES", &["append shell/rc x", "rename shell moved"]);
}

#[test]
fn an_older_hard_link_doesnt_open_a_protected_file() {
    let world = World::new();
    std::fs::hard_link(world.write(".envrc", "original"), world.path("alias")).unwrap();
    refused_with(&world, &[], &["EACCES"], &["append alias x"]);
}

#[test]
fn a_protected_files_attributes_cant_change() {
    let world = World::new();
    world.write(".envrc", "");
    let steps = [
        "setxattr .envrc user.a",
        "removexattr .envrc user.a",
        "hold .envrc RDONLY",
        "fsetxattr user.a",
        "futime",
        "fchown",
    ];
    assert_eq!(
        world.probe_inside(&steps),
        ["EACCES", "EACCES", "ok", "EACCES", "EACCES", "EACCES"]
    );
    assert!(!world.probe_outside(&steps).contains(&"EACCES".to_owned()));
}
