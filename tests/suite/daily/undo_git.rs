//! Undo treats git as refs and an index, and a nested repository as a whole.

use super::undo_safety::{redo, undo};
use crate::control::jail;
use jail_tests::World;

const COMMIT: &str =
    "echo run >> README; echo new > new; git add README new; git commit -qm theirs";
const USERS_COMMIT: &str = "echo mine > mine; git add mine; git commit -qm mine";
const STATE: &str = "git fsck --no-dangling >&2; git for-each-ref; git status --short --branch";

/// Runs a test for each way of storing refs that this git has.
fn in_each_format(test: impl Fn(&World)) {
    for format in ["", "--ref-format=reftable", "--ref-format=reftable --object-format=sha256"] {
        let world = World::new();
        // Git has had reftables since 2.45.
        if !format.is_empty() && !world.outside("git init -h 2>&1 || :").ok().contains("ref-format")
        {
            continue;
        }
        world
            .outside(&format!(
                "git init -q {format}; echo hello > README; git add .; git commit -qm first"
            ))
            .ok();
        test(&world);
    }
}

fn subjects(world: &World) -> Vec<String> {
    world.outside("git fsck --no-dangling >&2; git log --format=%s").lines()
}

/// Runs the user's script between two parts of one run.
fn interleave(world: &World, first: &str, users: &str, second: &str) {
    let mut run = world.jail(&[]).sh(&format!("{first}; echo ready; read line; {second}")).spawn();
    run.expect("ready");
    world.outside(users).ok();
    run.send("go\n");
    run.wait().ok();
}

#[test]
fn a_commit_goes_back_after_the_users_status_and_gc_and_is_shown() {
    in_each_format(|world| {
        let before = world.outside(STATE).ok();
        world.inside(&format!("git switch -qc build/x; {COMMIT}; git tag -am v1 v1")).ok();
        let after = world.outside(&format!("touch README new; git gc -q; {STATE}")).ok();
        let shown = undo(world).ok();
        assert!(shown.contains("refs/heads/build/x") && shown.contains(" theirs"), "{shown}");
        assert_eq!(world.outside(STATE).ok(), before);
        redo(world).ok();
        assert_eq!(world.outside(STATE).ok(), after);
    });
}

#[test]
fn the_users_commit_after_the_run_stays() {
    in_each_format(|world| {
        world.inside(COMMIT).ok();
        world.outside(&format!("{USERS_COMMIT}; git gc -q")).ok();
        undo(world).exits(1).says(&["left .git/refs/heads/main ", "moved by somebody else"]);
        assert_eq!(subjects(world), ["mine", "theirs", "first"]);
        assert_eq!(world.outside("git diff --cached --name-only").ok(), "");
    });
}

#[test]
fn the_users_commit_during_the_run_stays() {
    in_each_format(|world| {
        interleave(world, COMMIT, USERS_COMMIT, "git commit -qm again --allow-empty");
        undo(world).exits(1).says(&["refs/heads/main"]);
        assert_eq!(subjects(world), ["again", "mine", "theirs", "first"]);
    });
    let world = World::new().with_git();
    interleave(&world, COMMIT, USERS_COMMIT, ":");
    undo(&world).exits(1).says(&["refs/heads/main"]);
    assert_eq!(subjects(&world), ["mine", "theirs", "first"]);
}

#[test]
fn a_commit_on_top_of_the_users_goes_back_to_theirs() {
    let world = World::new().with_git();
    interleave(&world, "touch README; git status", &format!("{USERS_COMMIT}; git gc -q"), COMMIT);
    undo(&world).ok();
    assert_eq!(subjects(&world), ["mine", "first"]);
    assert_eq!(world.outside("git status --short").ok(), "");
}

#[test]
fn what_the_user_staged_before_or_since_stays_staged() {
    for index in ["--no-split-index", "--split-index", "--index-version 4"] {
        let world = World::new().with_git();
        world.outside(&format!("echo a > early; git add early; git update-index {index}")).ok();
        world.inside(COMMIT).ok();
        world.outside("echo b > late; git add late").ok();
        undo(&world).ok();
        assert_eq!(world.outside("git status --short").lines(), ["A  early", "A  late"]);
    }
}

#[test]
fn a_branch_that_the_run_pruned_comes_back_whole() {
    in_each_format(|world| {
        world.outside(&format!("git switch -qc side; {USERS_COMMIT}; git switch -q main")).ok();
        let before = world.outside(STATE).ok();
        world
            .inside(
                "git branch -qD side; git reflog expire --expire=now --all; git gc -q --prune=now",
            )
            .ok();
        undo(world).ok();
        assert_eq!(world.outside(STATE).ok(), before);
        assert_eq!(world.outside("git show side:mine").ok(), "mine");
    });
}

#[test]
fn refs_that_fill_many_blocks_come_back() {
    in_each_format(|world| {
        let each = |command: &str| format!("seq -f '{command}' 300 | git update-ref --stdin");
        world.outside(&(each("create refs/tags/number-%g HEAD") + "; git pack-refs --all")).ok();
        let before = world.outside(STATE).ok();
        world.inside(&each("delete refs/tags/number-%g")).ok();
        undo(world).ok();
        assert_eq!(world.outside(&format!("git pack-refs --all; {STATE}")).ok(), before);
    });
}

#[test]
fn a_ref_isnt_moved_to_objects_that_the_user_has_pruned() {
    let world = World::new().with_git();
    world.outside(&format!("git switch -qc side; {USERS_COMMIT}; git switch -q main")).ok();
    world.inside("git branch -qD side").ok();
    world.outside("git reflog expire --expire=now --all; git gc -q --prune=now").ok();
    undo(&world).exits(1).says(&["refs/heads/side", "no longer in the repository"]);
    world.outside("git fsck; git log --all").ok();
}

#[test]
fn the_stash_and_refs_that_were_written_by_hand_go_back() {
    let world = World::new().with_git();
    world.outside("echo a >> README; git stash -q; echo b >> README; git branch side; git pack-refs --all").ok();
    let state = format!("{STATE}; git stash list");
    let before = world.outside(&state).ok();
    for script in [
        "git stash -q",
        "git stash clear",
        "echo junk > .git/packed-refs",
        "echo ref: refs/heads/side > .git/HEAD",
        "git commit -qam x; mv .git/refs/heads .git/refs/other",
    ] {
        world.inside(script).ok();
        undo(&world).ok();
        assert_eq!(world.outside(&state).ok(), before, "{script}");
    }
}

#[test]
fn a_nested_repository_moves_as_a_whole() {
    let world = World::new().with_git();
    world.outside(&format!("git init -q --template= sub; cd sub; {USERS_COMMIT}")).ok();
    let check = |folder: &str| {
        let script = format!("ls -d sub*; cd {folder}; git fsck; touch mine; git status --short");
        assert_eq!(world.outside(&script).ok(), folder);
    };
    for script in [
        "mv sub sub2; mv sub2 sub; touch x",
        "rm -rf sub",
        "rm -rf sub/.git; git init -q sub",
        "mv sub sub2",
    ] {
        world.inside(script).ok();
        undo(&world).ok();
        check("sub");
        assert_eq!(world.outside("git -C sub log --format=%s").ok(), "mine");
    }
    redo(&world).ok();
    check("sub2");
    world.outside("git -C sub2 commit -qm later --allow-empty").ok();
    undo(&world).exits(1).says(&["goes with sub2/.git/"]);
    check("sub2");
}

#[test]
fn a_tracked_file_is_covered_whatever_its_folder_is_called() {
    let world = World::new().with_git();
    let setup = "mkdir -p build/deep vendor; echo a | tee build/release.sh build/deep/x; git add .
                 git commit -qm build; git switch -qc side; mkdir dist; echo a > dist/side; git add .
                 git commit -qm side; git switch -q main; git init -q vendor/lib; echo a > vendor/lib/f";
    world.outside(setup).ok();
    let before = world.outside(STATE).ok();
    world.inside("echo b >> build/release.sh; echo b > build/out.o; echo b > vendor/lib/f").ok();
    let listed = jail(&world, &["diff", "--stat"]).lines();
    assert_eq!(listed[..2], ["changed  vendor/: 1 path", "changed  build/: 2 paths"]);
    assert_eq!(listed[2..], ["changed  build/release.sh", "changed  vendor/lib/f"]);
    undo(&world).ok();
    world.outside("rm build/out.o").ok();
    for script in ["git rm -qr --cached build; rm -r build", "git switch -q side"] {
        world.inside(script).ok();
        undo(&world).ok();
        assert_eq!(world.outside(STATE).ok(), before, "{script}");
    }
}

#[test]
fn undo_runs_nothing_that_the_repository_names() {
    let world = World::new().with_git();
    let tool = world.script("tool", "echo ran >> /home/tester/ran; exec cat </dev/null");
    world.inside(&format!("{COMMIT}; git replace HEAD HEAD^")).ok();
    let plant = r#"for hook in reference-transaction post-index-change; do ln -s "$0" .git/hooks/$hook; done
                   for key in core.fsmonitor filter.x.clean filter.x.smudge core.pager gpg.program; do
                       git config $key "$0"
                   done
                   echo '* filter=x' > .git/info/attributes; cp "$0" git"#;
    world.host().sh(plant).arg(&tool).ok();
    world.outside("git branch control; rm ~/ran").ok();
    let path = format!("{}:/opt/jail/bin:/usr/bin:/bin", world.project().display());
    for arguments in [&["diff"][..], &["undo", "--yes"], &["redo", "--yes"]] {
        let output = world.command("jail").args(arguments).env("PATH", &path).ok();
        assert!(output.contains(" theirs"), "{output}");
    }
    assert!(!world.exists("~/ran"));
}

#[test]
fn a_lock_that_git_holds_is_respected_and_named() {
    let world = World::new().with_git();
    world.inside(COMMIT).ok();
    world.write(".git/refs/heads/main.lock", "");
    undo(&world).exits(1).says(&["git has locked it", "main.lock"]);
    world.outside("rm .git/refs/heads/main.lock").ok();
    undo(&world).ok();
    assert_eq!(world.outside("git log --format=%s; git status --short").ok(), "first");
}

#[test]
fn a_ref_that_was_moving_when_the_gate_was_killed_goes_back() {
    let world = World::new().with_git();
    world.outside("git branch topic").ok();
    let script = "echo 'ref: refs/heads/topic' >.git/HEAD; echo waiting; read -r line";
    let run = world.jail(&[]).sh(script).spawn();
    run.expect("waiting");
    rustix::process::kill_process(run.descendant("init"), rustix::process::Signal::KILL).unwrap();
    run.wait_with_input_open().exits(125);
    assert_eq!(world.outside("git branch --show-current").ok(), "topic");
    world.command("jail").args(["undo", "--yes"]).ok();
    assert_eq!(world.outside("git branch --show-current").ok(), "main");
}
