//! What is harmless comes in, and what stays out can be listed.

use crate::control::jail;
use jail_tests::World;
use serde_json::Value;

#[test]
fn harmless_variables_pass_and_the_rest_are_listed_on_request() {
    let world = World::new();
    let hook = world.write("~/debugger/hook.js", "");
    let passed = [("EDITOR", "vim"), ("CI", "true"), ("NODE_OPTIONS", "--max-old-space-size=4096")];
    for (name, value) in [("MY_SETTING", "x"), ("DEPLOY_TOKEN", "canary")].iter().chain(&passed) {
        world.set_env(name, value);
    }
    let output = world.inside("env");
    assert!(passed.iter().all(|(name, value)| output.stdout.contains(&format!("{name}={value}"))));
    assert!(!output.stdout.contains("MY_SETTING") && output.stderr.is_empty(), "{output}");

    world.set_env("SHLVL", "1");
    let listed = jail(&world, &["doctor", "--", "sh"]).ok();
    assert!(!listed.contains("SHLVL"), "{listed}");
    for words in ["lacks nothing", "MY_SETTING", "--env NAME", "DEPLOY_TOKEN", "[[credential]]"] {
        assert!(listed.contains(words) && !listed.contains("canary"), "{listed}");
    }
    world.set_env("NODE_OPTIONS", format!("--require {}", hook.display()));
    let report: Value =
        serde_json::from_str(&jail(&world, &["doctor", "--json", "--", "sh"]).ok()).unwrap();
    assert_eq!(report["lacks"][0]["remedy"], "to pass it in: --read /home/tester/debugger/hook.js");
    world.jail(&["--quiet"]).arg("true").ok();
    assert_eq!(world.inside("echo -$NODE_OPTIONS-").says(&["NODE_OPTIONS"]).ok(), "--");
    assert_eq!(world.inside("true").stderr, "");
}

#[test]
fn the_users_hooks_for_all_repositories_still_stop_a_commit() {
    let world = World::new().with_git();
    world.script("~/.githooks/pre-commit", "echo scanner-says-no >&2; false");
    world.outside("git config --global core.hooksPath '~/.githooks'").ok();
    world.inside("git commit --allow-empty -m x").exits(1).says(&["scanner-says-no"]);
    assert_ne!(world.probe_inside(&["write /home/tester/.githooks/pre-commit x"]), ["ok"]);
}

#[test]
fn a_git_folder_that_lies_elsewhere_is_named_with_the_grant_that_works() {
    for set_up in [
        "git init -q --separate-git-dir ~/store",
        "git init -q; mv .git ~/store; ln -s ~/store .git",
    ] {
        let world = World::new();
        world.outside(set_up).ok();
        let output = world.inside("git status");
        assert!(!output.fails().says(&["--write /home/tester/store"]).stderr.contains("repair"));
        world.jail(&["--write", "/home/tester/store"]).sh("git commit -q --allow-empty -m x").ok();
        let hook = ["write /home/tester/store/hooks/pre-commit x"];
        crate::checks::refused_with(&world, &["--write", "/home/tester/store"], &["EACCES"], &hook);
    }
}

#[test]
fn a_thread_can_be_given_a_name() {
    let world = World::new();
    assert_eq!(world.inside("echo worker >/proc/self/task/$$/comm; echo done").ok(), "done");
    world.inside("echo 500 >/proc/self/oom_score_adj").fails();
}

#[test]
fn a_caches_entries_are_shared_and_a_run_adds_only_to_its_own() {
    let world = World::new();
    world.write("~/.cache/ms-playwright/chromium-1200/chrome", "browser");
    let script = "cd ~/.cache/ms-playwright; mkdir firefox-1; cat chromium-1200/chrome
                  ! echo x 2>/dev/null >chromium-1200/chrome";
    assert_eq!(world.inside(script).ok(), "browser");
    assert!(!world.exists("~/.cache/ms-playwright/firefox-1"));
}

#[test]
fn a_named_conda_environment_is_there_and_said_to_be_read_only() {
    let world = World::new();
    for (prefix, program) in [("~/conda", "condabin/conda"), ("~/conda/envs/work", "bin/tool")] {
        world.mkdir(format!("{prefix}/conda-meta"));
        let program = world.script(format!("{prefix}/{program}"), "cat ${0%/*}/../lib/name");
        world.write(format!("{prefix}/lib/name"), format!("{prefix}\n"));
        world.prepend_path(program.parent().unwrap());
    }
    world.write("~/conda/.condarc", "canary");
    world.set_env("CONDA_PREFIX", "/home/tester/conda/envs/work");
    world.set_env("CONDA_DEFAULT_ENV", "work");
    let output =
        world.inside("conda; tool; echo $CONDA_DEFAULT_ENV; ! cat /home/tester/conda/.condarc");
    assert_eq!(
        output.says(&["is read-only", "--write"]).lines(),
        ["~/conda", "~/conda/envs/work", "work"]
    );
}

#[test]
fn a_repositorys_worktrees_share_its_caches_and_nothing_else() {
    let world = World::new().with_git();
    world.outside("git worktree add -q ../second").ok();
    world.inside("mkdir -p ~/.npm; echo first >~/.npm/a; echo private >~/.notes").ok();
    let second = world.jail(&[]).cwd(world.path("~/second"));
    let script = "cat ~/.npm/a; mkdir ~/.cache/uv/b; echo second >~/.cache/uv/b/c; ! cat ~/.notes";
    assert_eq!(second.sh(script).ok(), "first");
    assert_eq!(world.inside("cat ~/.cache/uv/b/c").ok(), "second");
}

#[test]
fn what_the_agents_own_sandbox_forbade_stays_forbidden() {
    let world = World::new();
    for file in ["private/notes", "~/shared/plans", "deploy.sh"] {
        world.write(file, "canary");
    }
    let own = r#"{"sandbox": {"filesystem": {"denyRead": ["~/", "~/shared/plans"]},
                  "network": {"deniedDomains": ["paste.test"]}}} // mine"#;
    world.write("~/.claude/settings.json", own);
    let shared =
        r#"{"sandbox": {"filesystem": {"denyRead": ["./private"], "denyWrite": ["deploy.sh"]}}}"#;
    world.write(".claude/settings.json", shared);
    let options = ["--profile", "claude", "--read", "../shared", "--allow-host", "paste.test"];
    let steps =
        ["read ../shared/plans", "write deploy.sh x", "tcp paste.test:443 x", "read private/notes"];
    let output = world.jail(&options).probe(&steps).output();
    let results = output.says(&["denied by"]).lines();
    assert!(!results[0].contains("canary") && results.contains(&"EACCES".into()), "{output}");
    assert!(!output.stdout.contains("canary"), "{output}");
    assert_eq!(world.probe_inside(&steps[3..]), ["ok canary"]);
}

#[test]
fn an_editors_protocol_is_named_as_a_way_out() {
    let world = World::new();
    world.prepend_path(world.script("/opt/agent/gemini", "true").parent().unwrap());
    world.jail(&["--quiet"]).args(["gemini", "--acp"]).output().exits(0).says(&["unjailed"]);
}
