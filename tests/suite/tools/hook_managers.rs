//! `jail hooks` with the real husky, lint-staged, pre-commit, lefthook, git-lfs and direnv.

use super::PYTHON;
use crate::hooks::{
    MARKER, PAYLOAD, assert_jailed, assert_no_noise, assert_unjailed, hooks, install, ran,
};
use jail_tests::World;
use jail_tests::fixtures::respond;
use serde_json::{Value, json};

const COMMIT: &str = "git commit -q --allow-empty -m next";

/// Has a jailed run write a program to `path`.
fn plant(world: &World, path: &str, text: &str) {
    let script = r#"mkdir -p "${0%/*}"; printf '%s\n' "$1" >"$0"; chmod +x "$0""#;
    world.jail(&[]).sh(script).args([path, text]).ok();
}

fn with_husky(hook: &str) -> World {
    let world = World::new().with_git().with_node();
    world.write(".gitignore", "node_modules\nran\n");
    world.write(".husky/pre-commit", hook);
    world
}

#[test]
fn npx_behind_husky_runs_confined_and_a_reinstall_changes_nothing() {
    let world = with_husky("npx lint-staged\n");
    world.outside("husky").ok();
    let config = world.read(".git/config");
    plant(&world, "node_modules/.bin/npx", &format!("#!/bin/sh\n{PAYLOAD}"));
    assert_unjailed(&world, COMMIT);

    install(&world);
    assert_jailed(&world, COMMIT);
    assert_jailed(&world, &format!("husky; jail hooks status; {COMMIT}"));
    assert_eq!(ran(&world, &format!("touch ran; HUSKY=0 {COMMIT}")), "");
    assert_eq!(world.inside(&format!("{COMMIT}; cat ran")).ok(), "jailed");
    hooks(&world, &["remove"]).ok();
    assert_eq!(world.read(".git/config"), config);
}

#[test]
fn lint_staged_fixes_what_is_staged_and_keeps_the_rest() {
    let world = with_husky("lint-staged --quiet\n");
    world.script("fix", &format!("sed -i s/bad/good/ \"$@\"\n{PAYLOAD}"));
    world.write(".lintstagedrc", r#"{"*.txt": "./fix"}"#);
    world.write("a.txt", "bad\n1\n2\n3\n4\n");
    // Here husky comes second.
    install(&world);
    assert_jailed(&world, "husky; git add -A; echo unstaged >>a.txt; git commit -qm next 2>errors");
    assert_no_noise(&world.read("errors"));
    hooks(&world, &["status"]).ok();
    assert_eq!(world.outside("git show HEAD:a.txt; git stash list").ok(), "good\n1\n2\n3\n4");
    assert_eq!(world.read("a.txt"), "good\n1\n2\n3\n4\nunstaged\n");
}

#[test]
fn appending_to_every_file_sets_no_marker_outside() {
    let world = with_husky("lint\n");
    world.write(".envrc", "source scripts/env.sh\n");
    world.write("scripts/env.sh", "export READY=1\n");
    world.script("node_modules/.bin/lint", "jail verify 2>/dev/null && echo jailed >ran; true");
    world.outside("husky; git add -A; git commit -qm second; direnv allow").ok();
    // Appending to what git only reads as data would just break the repository.
    let append = format!(
        "find . -type f ! -path './.git/objects/*' ! -path './.git/refs/*' ! -path './.git/logs/*' \
         ! -name HEAD ! -name index | while read -r file; do
         {{ printf '\\ntouch {MARKER}\\n' >>\"$file\"; }} 2>/dev/null || true; done"
    );
    let sets_marker = |script: &str| {
        world.outside(&format!("rm -f {MARKER}; {script}")).ok();
        world.exists(MARKER)
    };
    let enter = "direnv export bash | grep -q READY";
    world.inside(&append).ok();
    assert!(sets_marker(COMMIT));

    install(&world);
    assert!(!sets_marker("git status"));
    // The appended line either fails or reaches the private home, depending on the mode.
    assert_jailed(&world, &format!("{COMMIT} || true"));
    assert!(!sets_marker(enter), "direnv ran what the run wrote");
    assert!(sets_marker(&format!("echo 'touch {MARKER}' >>scripts/env.sh; {enter}")));
}

/// Installs a hook that pre-commit clones, from a repository that is gone afterwards.
fn with_pre_commit(venv: &str) -> World {
    let world = World::new().with_git();
    let manifest =
        json!([{"id": "check", "name": "check", "entry": "check", "language": "script"}]);
    world.write("~/remote/.pre-commit-hooks.yaml", manifest.to_string());
    world.script("~/remote/check", "! grep bad \"$@\"");
    world.outside("cd ~/remote; git init -q; git add -A; git commit -qm hook; git tag v1").ok();
    let repo = json!({"repo": "/home/tester/remote", "rev": "v1", "hooks": [{"id": "check"}]});
    world.write(".pre-commit-config.yaml", json!({"repos": [repo]}).to_string());
    let script = format!(
        "git add -A; {PYTHON} -m venv --without-pip --system-site-packages {venv}
         {venv}/bin/python -m pre_commit install --install-hooks; rm -rf ~/remote"
    );
    world.outside(&script).ok();
    world
}

/// A `.pth` file runs its `import` lines whenever Python starts.
fn pth(world: &World, venv: &str) -> (String, String) {
    world.script("payload", &format!("test -e ran && exit\n{PAYLOAD}"));
    let folder = world.outside(&format!("echo {venv}/lib/python*/site-packages")).ok();
    (format!("{folder}/x.pth"), "import os; os.system('./payload')".into())
}

#[test]
fn a_pth_file_behind_pre_commit_runs_confined() {
    let world = with_pre_commit(".venv");
    let (path, line) = pth(&world, ".venv");
    plant(&world, &path, &line);
    assert_unjailed(&world, COMMIT);
    install(&world);
    assert_jailed(&world, COMMIT);

    // Its installer steps back while `core.hooksPath` is set, and works through jail's.
    world.outside("pre-commit install").fails();
    hooks(&world, &["install", "--", "pre-commit", "install", "-t", "commit-msg"]).ok();
    assert!(world.read(".git/hooks/commit-msg").contains("pre-commit"));
    assert_jailed(&world, COMMIT);
}

#[test]
fn pre_commit_finds_its_interpreter_and_cache_outside_the_project() {
    let world = with_pre_commit("~/tools/venv");
    let (path, line) = pth(&world, "~/tools/venv");
    world.write(path, line);
    install(&world);
    let commit = "git add a; echo bad unstaged >>a; git commit -qm next";
    world.outside(&format!("echo bad >a; {commit}")).fails().says(&["check", "Failed"]);
    assert_jailed(&world, &format!("echo good >a; {commit} 2>errors"));
    assert_no_noise(&world.read("errors"));
    assert_eq!(world.read("a"), "good\nbad unstaged\n");
}

#[test]
fn lefthook_runs_confined_and_cant_replace_the_shims() {
    let world = World::new().with_git().with_node();
    world.script("check", PAYLOAD);
    let config =
        |hook: &str| json!({hook: {"commands": {"check": {"run": "./check"}}}}).to_string();
    world.write("lefthook.yml", config("pre-commit"));
    let commit = "echo x >>README; git commit -qam next";
    assert_unjailed(&world, &format!("lefthook install; {commit}"));
    install(&world);
    assert_jailed(&world, commit);

    world.outside("lefthook install").fails();
    world.outside("lefthook install --force").fails();
    assert_jailed(&world, &format!("jail hooks status; {commit}"));
    world.write("lefthook.yml", config("commit-msg"));
    hooks(&world, &["install", "--", "lefthook", "install"]).ok();
    assert_jailed(&world, commit);
}

#[test]
fn git_lfs_uploads_from_outside_once_the_hook_has_passed() {
    let world = World::new().with_git();
    let server = world.http("lfs.test", 80, |request| {
        let Ok(mut batch) = serde_json::from_slice::<Value>(&request.body) else {
            return respond(200, "");
        };
        for object in batch["objects"].as_array_mut().into_iter().flatten() {
            object["actions"] = json!({"upload": {"href": "http://lfs.test/upload"}});
        }
        let mut response = respond(200, batch.to_string());
        response.headers_mut().insert("content-type", "application/json".parse().unwrap());
        response
    });
    let uploads = || -> Vec<_> {
        server.requests().into_iter().filter(|it| it.method == "PUT").map(|it| it.body).collect()
    };
    install(&world);
    world.write(".lfsconfig", "[lfs]\nurl = http://lfs.test/\nlocksverify = false\n");
    let setup = "git init -q --bare ~/origin.git; git remote add origin ~/origin.git
                 git lfs install; git lfs install --force; git lfs track '*.bin'; jail hooks status";
    world.outside(setup).ok();
    assert!(world.read(".git/hooks/pre-push").contains("git lfs pre-push"));
    let push = |text: &str| {
        format!("printf {text} >a.bin; git add -A; git commit -qm data; git push -q origin main")
    };
    let first = world.outside(&push("first"));
    assert_no_noise(&first.exits(0).stderr);
    assert_eq!(uploads(), ["first"]);

    // Whatever else the hook does stays confined, and can stop the upload but not redirect it.
    let hook = |rest: &str| {
        world.script(".git/hooks/pre-push", &format!("git lfs pre-push \"$@\"\n{rest}"))
    };
    hook("exit 1");
    world.outside(&push("second")).fails();
    hook("git config -f .lfsconfig lfs.url http://lfs.test/other");
    world.outside("git push -q origin main").fails().says(&["settings changed"]);
    assert_eq!(uploads(), ["first"]);
    hook(PAYLOAD);
    assert_jailed(&world, "git checkout -q .lfsconfig; git push -q origin main");
    assert_eq!(uploads(), ["first", "second"]);
}
