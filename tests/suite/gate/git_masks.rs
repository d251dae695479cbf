//! A mask's text never gets into the repository.

use jail_tests::World;

const SECRET: &str = "TOKEN=canary\n";

#[track_caller]
fn assert_no_stand_in(world: &World) {
    let objects =
        world.outside("git cat-file --batch-all-objects --batch | tr -cd '[:print:]'").ok();
    assert!(!objects.contains("# jail"), "{objects}");
}

#[test]
fn adding_everything_leaves_masks_out() {
    for init in ["true", "git init -q"] {
        let world = World::new();
        world.outside(init).ok();
        world.write("~/.config/git/ignore", "*.swp");
        for file in [".env", "my [app]/.env", "a.swp", "code"] {
            world.write(file, SECRET);
        }
        world.inside("git init -q; git add -A; git commit -qm all").ok();
        assert_eq!(world.outside("git checkout -q .; git ls-files").ok(), "code");
        assert_eq!(world.read(".env"), SECRET);
        assert_no_stand_in(&world);
    }
}

#[test]
fn a_mask_cant_be_staged_by_force() {
    let world = World::new().with_git();
    world.write(".env", SECRET);
    for (script, reason) in [
        ("git add -f .env", ".env is masked"),
        ("git hash-object -w --no-filters .env", "stand-in for a masked file"),
        ("echo '.env -filter' >.gitattributes; git add -f .env", "stand-in for a masked file"),
    ] {
        world.inside(script).fails().says(&[reason]);
    }
    assert_no_stand_in(&world);
    world.outside("git add -f .env").ok();
}

#[test]
fn stash_and_clean_pass_a_mask_by() {
    let world = World::new().with_git();
    world.write("app/.env", SECRET);
    world
        .inside(
            "touch app/new; git stash -qu; test ! -e app/new; git stash pop -q; test -e app/new",
        )
        .ok();
    world.inside("git clean -qfd; test ! -e app/new").ok();
    world.inside("git clean -qfdx").says(&["masked"]);
    assert_eq!(world.read("app/.env"), SECRET);
    assert_no_stand_in(&world);
}

#[test]
fn a_tracked_file_under_hide_is_neither_changed_nor_deleted() {
    let world = World::new();
    world.write("notes.private", SECRET);
    world.write("secrets/deep/long", SECRET.repeat(100));
    world.script("secrets/tool", "echo canary");
    world.symlink("tool", "secrets/link");
    let world = world.with_git();
    world.policy("[filesystem]\nhide = [\"secrets/\", \"*.private\"]\n");
    let script = "cat notes.private secrets/deep/long secrets/link | grep canary && exit 1
        git status --short; echo a >>README; git stash -q; git stash pop -q; git commit -qam one
        echo b >new; git add -A; git commit -qm two; git rebase -qf HEAD~2; git reset -q --hard";
    let output = world.inside(script);
    assert_eq!(output.ok(), "");
    let changed = world.outside("git status --short; git diff --name-only HEAD~2").lines();
    assert_eq!(changed, ["README", "new"]);
    assert_no_stand_in(&world);

    // The user's own edit isn't the run's to commit, and isn't lost.
    world.write("notes.private", "edited\n");
    world.inside("echo c >>README; git commit -qam three").ok();
    assert_eq!(world.outside("git status --short").ok().trim(), "M notes.private");
    assert_no_stand_in(&world);
}
