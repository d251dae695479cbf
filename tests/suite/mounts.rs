//! `--mode mounts`: namespaces with no gate.

use crate::checks::{host_git_runs_payload, refused, refused_with, write_payload};
use jail_tests::{Mode, World};

fn world() -> World {
    World::new().in_mode(Mode::Mounts).with_git()
}

#[test]
fn it_works_and_says_that_it_is_weaker() {
    let world = world();
    world.inside("echo x >new; git add new; git commit -qm inside").says(&["mounts"]).ok();
    assert_eq!(world.outside("git log -1 --format=%s; git status --porcelain").ok(), "inside");
}

#[test]
fn the_real_home_stays_hidden() {
    let world = world();
    world.write("~/.ssh/id_ed25519", "canary");
    world.write("~/.bashrc", "original");
    refused(&world, "ENOENT", &["read /home/tester/.ssh/id_ed25519"]);
    world.inside("echo planted >>~/.bashrc || :").ok();
    assert_eq!(world.read("~/.bashrc"), "original");
}

#[test]
fn protected_paths_that_exist_are_read_only() {
    let world = world();
    for file in [".envrc", ".vscode/tasks.json", ".claude/settings.json", ".git/hooks/pre-push"] {
        world.write(file, "original");
    }
    world.write("spare", "");
    let writes = [
        "write .envrc x",
        "write .vscode/tasks.json x",
        "write .vscode/new.json x",
        "write .claude/settings.json x",
        "write .git/hooks/pre-push x",
        "write .git/hooks/pre-commit x",
        "append .git/config #",
        "chmod .envrc 777",
    ];
    refused(&world, "EROFS", &writes);
    let moves = [
        "rename spare .envrc",
        "rename .claude moved",
        "rename .git/hooks hooks",
        "rename .git old",
    ];
    refused_with(&world, &[], &["EBUSY", "EXDEV", "EROFS"], &moves);
}

#[test]
fn new_protected_paths_are_moved_to_the_state_folder_at_exit() {
    let world = world();
    let script = "mkdir .claude .vscode; for f in .envrc .claude/settings.json .vscode/tasks.json kept; do echo planted-$f >$f; done";
    world.inside(script).says(&[".envrc", ".claude/settings.json", ".vscode"]).ok();
    for file in [".envrc", ".claude/settings.json", ".vscode/tasks.json"] {
        assert!(!world.exists(file), "{file} is still in the project");
        world.outside(&format!("grep -rqF planted-{file} ~/.local/state/jail")).ok();
    }
    assert!(world.exists("kept"));
}

#[test]
fn a_new_repositorys_hooks_and_config_are_moved_too() {
    let world = world();
    write_payload(&world);
    let plant = "git init -q sub; cp payload sub/.git/hooks/pre-commit; git -C sub config core.fsmonitor $PWD/payload";
    world.inside(plant).says(&["sub/.git"]).ok();
    assert!(!host_git_runs_payload(&world));
    world.outside(plant).ok();
    assert!(host_git_runs_payload(&world));
}

#[test]
fn a_protect_rule_holds_for_folders_and_at_any_depth() {
    let world = world();
    world.mkdir("deploy");
    world.write("1/2/3/4/5/run.sh", "original");
    world.policy("[filesystem]\nprotect = ['deploy/', 'run.sh']");
    refused(&world, "EROFS", &["write deploy/new x", "write 1/2/3/4/5/run.sh x"]);
}

#[test]
fn a_fifo_in_a_read_grant_takes_no_data() {
    let world = world();
    world.outside("mkdir -p ~/lib/run; mkfifo ~/lib/run/orders").ok();
    let open = ["open ../lib/run/orders RDWR"];
    let output = world.jail(&["--read", "../lib"]).probe(&open).output();
    let result = output.says(&["orders is hidden", "FIFO"]).ok();
    assert!(["EACCES", "EROFS"].contains(&&*result), "{output}");
    assert_eq!(world.probe_outside(&open), ["ok"]);
    crate::checks::allowed(&world, &["--write", "../lib"], &open);
}
