//! What one run leaves behind gives the next run, or the user's git, nothing more.

use crate::checks::refused;
use jail_tests::{Mode, World};

#[test]
fn a_closed_folder_hides_no_hook_from_the_next_run() {
    let world = World::new();
    world.inside("mkdir -p d/objects d/hooks; echo 'ref: refs/heads/a' >d/HEAD; echo x >d/hooks/pre-commit; chmod 100 d/hooks").ok();
    let inside = world.probe_inside(&["mkdir d/refs", "rename d .git"]);
    assert!(inside.iter().all(|result| result == "EACCES" || result == "EXDEV"), "{inside:?}");
    assert_eq!(world.probe_outside(&["mkdir d/refs"]), ["ok"]);
}

#[test]
fn a_sticky_project_doesnt_widen_to_the_repository_around_it() {
    let world = World::new().with_git();
    let inner = world.mkdir("inner");
    world.outside("git init -q inner").ok();
    world.jail(&[]).cwd(&inner).sh("chmod 1777 .").ok();
    let read = ["read ../README"];
    assert_eq!(world.jail(&[]).cwd(&inner).probe(&read).ok(), world.mode().hidden());
    assert_eq!(world.host().cwd(&inner).probe(&read).ok(), "ok hello");
}

#[test]
fn a_new_repository_around_a_masked_file_doesnt_uncover_it() {
    let world = World::new().in_mode(Mode::Namespaces).with_git();
    world.write("sub/.env", "canary");
    // The mask can't be staged, but the name can.
    let stage =
        "git update-index --add --cacheinfo 100644,$(echo x | git hash-object -w --stdin),.env";
    world.inside(&format!("cd sub; git init -q; {stage}")).ok();
    assert!(
        world
            .jail(&[])
            .cwd(world.path("sub"))
            .sh("cat .env")
            .ok()
            .contains("hidden from the sandbox")
    );
}

#[test]
fn content_that_is_staged_for_a_protected_file_is_named_at_exit() {
    let world = World::new().with_git();
    world.write(".envrc", "mine");
    assert_eq!(
        world.jail(&[]).sh("git add .envrc; git commit -qm mine").output().exits(0).stderr,
        ""
    );
    let stage = "git update-index --add --cacheinfo 100644,$(echo x | git hash-object -w --stdin),.mcp.json";
    world
        .inside(&format!("{stage}; git commit -qm x"))
        .exits(0)
        .says(&["other content for protected files: .mcp.json"]);
    assert_eq!(world.inside("echo x >new; git add new").exits(0).stderr, "");
}

#[test]
fn a_submodules_git_folder_cant_be_moved_to_aim_it_elsewhere() {
    let world = World::new().with_git();
    world
        .outside(
            "git clone -q . ~/lib; git -c protocol.file.allow=always submodule -q add ~/lib lib",
        )
        .ok();
    refused(&world, "EACCES", &["rename .git/modules/lib moved"]);
}

#[test]
fn in_a_bare_repository_that_holds_its_work_trees_only_one_is_the_project() {
    let world = World::new().with_git();
    world.outside("git clone -q --bare . ~/bare; cd ~/bare; git worktree add -q a main; git worktree add -q b").ok();
    let inside =
        |steps: &[&str]| world.jail(&[]).cwd(world.path("~/bare/a")).probe(steps).output().lines();
    assert_eq!(
        inside(&["symlink README link", "run git commit -q --allow-empty -m a"]),
        ["ok", "ok"]
    );
    let steps = ["write ../b/.envrc x", "symlink /etc ../refs/link"];
    assert!(inside(&steps).iter().all(|result| result == "EACCES" || result == "EROFS"));
    assert_eq!(
        world.host().cwd(world.path("~/bare/a")).probe(&steps).output().lines(),
        ["ok", "ok"]
    );
}
