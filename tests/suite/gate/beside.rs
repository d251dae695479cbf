//! What lies beside the project: other worktrees stay whole, and no write lands there unseen.

use jail_tests::{Mode, World};

const PRUNE: &str = "git worktree prune; git -c gc.worktreePruneExpire=now gc -q --prune=now";

/// Adds a worktree with a staged file, whose content only that worktree's index knows of.
fn add_worktree(world: &World, path: &str) {
    let script = format!("git worktree add -q {path}; cd {path}; echo {path} >new; git add new");
    world.outside(&script).ok();
}

#[track_caller]
fn assert_whole(world: &World, path: &str) {
    let script = format!("cd {path}; git fsck --no-dangling; git status --short; git show :new");
    assert_eq!(world.outside(&script).ok(), format!("A  new\n{path}"));
}

#[test]
fn unseen_worktrees_are_never_pruned() {
    for init in ["git init -q", "git init -q --ref-format=reftable"] {
        let world = World::at("~/src/app");
        world.outside(&format!("{init}; git commit -q --allow-empty -m first")).ok();
        let trees = ["../b", "../b/inner", "/tmp/c", "/home/tester/.trees/d"];
        for path in trees {
            add_worktree(&world, path);
        }
        world
            .outside("echo inner >.git/info/exclude; git worktree add -q ../gone; rm -r ../gone")
            .ok();
        let output = world.inside(&format!("{PRUNE}; git worktree list"));
        assert_eq!(output.stderr, "", "{output}");
        assert_eq!(output.ok(), world.outside("git worktree list").ok());
        assert!(!world.exists(".git/worktrees/gone"));

        world.inside("git worktree remove --force ../b").fails();
        world.inside("cat ../b/new").fails();
        for path in trees {
            assert_whole(&world, path);
        }
    }
}

#[test]
fn a_run_in_a_linked_worktree_prunes_neither_its_siblings_nor_its_parent() {
    let world = World::new().with_git();
    world.outside("echo inner >.git/info/exclude").ok();
    for path in ["../a", "../b", "../b/inner"] {
        add_worktree(&world, path);
    }
    let output = world.jail(&[]).cwd(world.path("~/b/inner")).sh(PRUNE).output();
    assert_eq!(output.exits(0).stderr, "", "{output}");
    assert_whole(&world, "../a");
    assert_whole(&world, "../b");
}

#[test]
fn a_worktree_that_is_added_during_the_run_is_kept() {
    let world = World::new().with_git();
    let script = format!("echo waiting; read -r line; {PRUNE}; ! rm -r .git/worktrees/late");
    let mut run = world.jail(&[]).sh(&script).spawn();
    run.expect("waiting");
    add_worktree(&world, "../late");
    run.send("\n");
    run.wait().says(&["/home/tester/late, which lies outside the jail"]).ok();
    assert_whole(&world, "../late");
    world.outside("rm -r .git/worktrees/late").ok();
}

#[test]
fn a_worktree_in_the_temporary_folder_can_be_removed() {
    let world = World::new().with_git();
    world.inside("t=$(mktemp -d)/t; git worktree add -q $t; git worktree remove $t").ok();
    assert!(!world.exists(".git/worktrees"));
}

#[test]
fn a_write_beside_the_project_is_refused_with_its_remedy() {
    for project in ["~/app", "~/src/app", "/tmp/app"] {
        let world = World::at(project).with_git();
        let new = world.project().with_file_name("new");
        let new = new.to_str().unwrap();
        for script in [
            "git worktree add -q --detach ../new",
            "git clone -q . ../new",
            "mkdir ../new",
            "mkdir -p ../new/deeper",
            "echo x >../new",
            "cp README $PWD/../new",
        ] {
            world.inside(script).fails().says(&["refused to write", &format!("--write {new}")]);
            world.outside(&format!("{script}; rm -r ../new; git worktree prune")).ok();
        }
        world.mkdir(new);
        world.jail(&["--write", new]).sh("git worktree add -q ../new").ok();
        assert_eq!(world.outside("git -C ../new log --format=%s").ok(), "first");

        // The grant has left its mount point behind, which is no place for files either.
        world.inside("echo x >../new/file").fails().says(&[&format!("--write {new}")]);
        world.inside("cd ..; mkdir other").exits(i32::from(project != "/tmp/app"));
    }
}

#[test]
fn tools_keep_their_places_in_the_home_folder() {
    for project in ["~/app", "~/go/src/app"] {
        let world = World::at(project);
        let script =
            "mkdir -p ~/.cache/a ~/go/pkg/mod ~/go/bin ~/venv; echo x >~/note; cd; mkdir .tool";
        assert_eq!(world.inside(script).exits(0).stderr, "");
    }
}

#[test]
fn what_an_earlier_release_left_beside_the_project_is_kept_and_named() {
    let world = World::at("~/src/app").in_mode(Mode::Namespaces);
    world.inside("true").ok();
    let home = world.outside("echo ~/.local/state/jail/projects/app-*/home").ok();
    world.write(format!("{home}/src/fix/work"), "unsaved\n");
    let output = world.inside("cp ../fix/work ../fix/copy; cat ../fix/copy");
    assert_eq!(output.says(&["~/src/fix", &home]).ok(), "unsaved");
}

#[test]
fn the_record_of_an_outside_worktree_cant_be_moved_away_with_its_folder() {
    let world = World::new().with_git();
    add_worktree(&world, "../out");
    let script = "mv .git/worktrees elsewhere";
    world.inside(script).fails().says(&["/home/tester/out, which lies outside the jail"]);
    assert_whole(&world, "../out");
    world.outside(script).ok();
}
