//! What `jail` can't read or set up stops the launch, and is never taken for harmless.

use jail_tests::World;

fn include(world: &World, count: usize) {
    let config = world.read(".git/config");
    let lines: String = (0..count).map(|number| format!("\tpath = part{number}\n")).collect();
    world.write(".git/config", format!("{config}[include]\n{lines}"));
}

#[test]
fn too_many_git_includes_are_refused() {
    let world = World::new().with_git();
    include(&world, 256);
    assert_eq!(world.inside("echo ran").ok(), "ran");
    include(&world, 1);
    world.outside("git status").ok();
    world.inside("touch ran").exits(125).says(&[".git/config", "256 includes", "merge some"]);
    assert!(!world.exists("ran"));
}

#[test]
fn git_includes_may_nest_only_as_deep_as_git_allows() {
    let world = World::new().with_git();
    include(&world, 1);
    for level in 0..9 {
        world.write(format!(".git/part{level}"), format!("[include]\npath = part{}\n", level + 1));
    }
    assert_eq!(world.inside("echo ran").ok(), "ran");
    world.write(".git/part9", "[include]\npath = part0\n");
    world.outside("git status").fails().says(&["include depth"]);
    world.inside("touch ran").exits(125).says(&["part9", "more than 10 deep"]);
    assert!(!world.exists("ran"));
}

#[test]
fn a_loop_of_includes_that_git_doesnt_follow_is_no_fault() {
    let world = World::new().with_git();
    include(&world, 1);
    world.write(".git/part0", "[includeIf \"gitdir:/nowhere/\"]\npath = part0\n");
    world.inside("git status").ok();
}

#[test]
fn an_unreadable_index_is_refused_with_a_remedy_that_works() {
    for (damage, cause) in [
        ("echo junk-junk-junk >.git/index", "doesn't start as an index"),
        ("truncate -s 40 .git/index", "cut short"),
        ("rm .git/index; mkfifo .git/index", "regular file"),
    ] {
        let world = World::new().with_git();
        world.outside(damage).ok();
        world.inside("touch ran").exits(125).says(&[".git/index", cause, "git reset"]);
        assert!(!world.exists("ran"));
        world.outside("mv .git/index .git/index.damaged; git reset -q").ok();
        assert_eq!(world.inside("echo ran").ok(), "ran");
    }
}

#[test]
fn a_run_that_damages_the_index_is_reported_and_cant_lock_the_user_out() {
    let world = World::new().with_git();
    let output = world.jail(&["--quiet"]).sh("echo junk-junk-junk >.git/index").output();
    output.says(&["can't tell whether the run staged", ".git/index", "jail undo"]);
    world.inside("true").exits(125).says(&[".git/index"]);
    world.command("jail").args(["undo", "--yes"]).ok();
    assert_eq!(world.inside("git ls-files").ok(), "README");
}

#[test]
fn every_one_of_many_secret_files_is_masked() {
    let world = World::new().with_git();
    for number in 0..300 {
        world.write(format!("app{number}/.env"), "TOKEN=canary\n");
    }
    let count = "cat */.env | grep canary | wc -l";
    assert_eq!(world.outside(count).ok(), "300");
    let output = world.jail(&["--quiet"]).sh(count).output();
    assert_eq!(output.ok(), "0");
}

#[test]
fn a_launch_that_never_started_is_not_the_latest_run() {
    let world = World::new();
    world.inside("echo made >file").ok();
    let state = "cd ~/.local/state/jail/projects/*";
    world.outside(&format!("{state}; echo '{{\"version\":2}}' >imported-claude.json")).ok();
    world.jail(&["--profile", "claude"]).sh("true").output().exits(125).says(&["newer jail"]);
    assert_eq!(world.outside(&format!("{state}; ls runs | wc -l")).ok(), "1");
    // A launch that is killed leaves a folder like this one.
    world.outside(&format!("{state}; mkdir runs/99990101T000000.000000-1")).ok();
    assert!(world.command("jail").args(["diff", "--stat"]).ok().contains("file"));
}
