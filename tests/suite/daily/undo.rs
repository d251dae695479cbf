//! `jail diff` and `jail undo`.

use crate::control::jail;
use jail_tests::{World, tree};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use rustix::process::Signal;

fn project() -> World {
    let world = World::new();
    for path in ["a", "b", "d/a", "d/e/a"] {
        world.write(path, format!("first {path}\n"));
    }
    world.symlink("a", "link");
    world
}

#[test]
fn undo_takes_back_any_sequence_of_changes() {
    let world = project();
    let before = tree(world.project());
    let path =
        || select(vec!["a", "b", "c", "d", "d/a", "d/e", "d/e/a", "link", "n", "n/a", "n/e/a"]);
    let on_one = select(vec![
        "write {} x",
        "append {} y",
        "unlink {}",
        "mkdir {}",
        "rmdir {}",
        "chmod {} 700",
        "truncate {} 1",
        "symlink d {}",
    ]);
    let on_two = select(vec!["rename", "rename", "exchange", "link"]);
    let step = prop_oneof![
        (on_one, path()).prop_map(|(step, path)| step.replace("{}", path)),
        (on_two, path(), path()).prop_map(|(step, from, to)| format!("{step} {from} {to}")),
    ];
    let config = Config {
        cases: 25,
        rng_seed: RngSeed::Fixed(3),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&proptest::collection::vec(step, 30), |steps| {
        world.probe_inside(&steps);
        jail(&world, &["undo", "--yes"]).ok();
        prop_assert_eq!(&tree(world.project()), &before);
        Ok(())
    });
    result.unwrap();
}

#[test]
fn undo_brings_back_uncommitted_work_and_drops_the_runs_commits() {
    let world = World::new().with_git();
    world.outside("echo one > tracked; git add tracked; git commit -qm one; echo two >> tracked; echo mine > untracked").ok();
    let state = "git log --oneline --all; git status --short; cat tracked untracked";
    let before = world.outside(state).ok();
    world.inside("git reset -q --hard; git clean -qf; git switch -qc other; echo x > new; git add new; git commit -qm new").ok();
    assert_ne!(world.outside("git log --oneline --all").ok(), before);
    jail(&world, &["undo", "--yes"]).ok();
    assert_eq!(world.outside(state).ok(), before);
}

#[test]
fn diff_shows_watched_files_first_as_text_and_says_what_is_not_covered() {
    let world = project();
    world.inside(r"printf 'second\033[2J\n' >> a; rm b; echo {} > package.json; mkdir node_modules; touch node_modules/x scratch; rm scratch").ok();
    let listed = jail(&world, &["diff", "--stat"]);
    listed.says(&["not covered", "dependency"]);
    let words: Vec<String> = listed
        .lines()
        .iter()
        .map(|line| line.split_whitespace().take(2).collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(words[0], "changed node_modules/:");
    assert_eq!(words[1..], ["added package.json", "changed a", "deleted b", "added node_modules/"]);
    let patch = jail(&world, &["diff"]).ok();
    assert!(
        patch.contains("+second\\x1b[2J") && patch.contains("-first b") && !patch.contains('\x1b'),
        "{patch}"
    );
}

#[test]
fn undo_needs_a_yes_keeps_later_edits_and_can_take_single_paths() {
    let world = project();
    world.inside("for file in a b d/a new; do echo theirs > $file; done; rm -r d/e").ok();
    world.outside("echo mine > a; echo mine > new").ok();
    jail(&world, &["undo"]).exits(125).says(&["--yes"]);
    jail(&world, &["undo", "--yes", "d/e/a"]).ok();
    assert_eq!([world.read("d/e/a"), world.read("b")], ["first d/e/a\n", "theirs\n"]);
    jail(&world, &["undo", "--yes"]).exits(1).says(&["left a ", "left new ", "edited after"]);
    assert_eq!(
        ["a", "new", "b", "d/a"].map(|path| world.read(path)),
        ["mine\n", "mine\n", "first b\n", "first d/a\n"]
    );
}

#[test]
fn undo_follows_no_link_that_the_run_made() {
    let world = project();
    world.write("~/outside/a", "precious");
    let before = tree(world.project());
    world.inside("rm -r d b; ln -s /home/tester/outside d; ln -s /home/tester/outside/a b").ok();
    assert!(!jail(&world, &["diff"]).ok().contains("precious"));
    jail(&world, &["undo", "--yes"]).ok();
    assert_eq!((tree(world.project()), world.read("~/outside/a")), (before, "precious".into()));
}

#[test]
fn a_kept_file_cannot_be_spoilt_through_a_descriptor() {
    let world = project();
    world
        .inside("exec 3< a; rm a; echo spoilt > /proc/self/fd/3")
        .fails()
        .says(&["Permission denied"]);
    jail(&world, &["undo", "--yes"]).ok();
    assert_eq!(world.read("a"), "first a\n");
}

#[test]
fn a_killed_run_can_be_undone_but_a_running_one_cannot() {
    let world = project();
    let before = tree(world.project());
    let run = world.jail(&[]).probe(&["write a x", "unlink b", "say waiting", "pause"]).spawn();
    run.expect("waiting");
    jail(&world, &["undo", "--yes"]).exits(125).says(&["still running"]);
    let inside = run.descendants();
    run.signal(Signal::KILL);
    crate::checks::all_end(&inside);
    drop(run);
    jail(&world, &["undo", "--yes"]).ok();
    assert_eq!(tree(world.project()), before);
}

#[test]
fn a_run_is_undone_whole_if_it_is_killed_while_it_is_being_refused() {
    let world = project();
    let before = tree(world.project());
    let script = "exec 3>>a; echo waiting; while :; do echo x >&3; echo >.envrc || :; done";
    for _ in 0..5 {
        let run = world.jail(&[]).args(["bash", "-c", script]).spawn();
        run.expect("waiting");
        let inside = run.descendants();
        run.signal(Signal::KILL);
        crate::checks::all_end(&inside);
        drop(run);
        jail(&world, &["undo", "--yes"]).ok();
        assert_eq!(tree(world.project()), before);
    }
}

#[test]
fn a_killed_undo_carries_on_when_run_again() {
    let world = World::new();
    (0..600).for_each(|n| _ = world.write(format!("d{}/f{n}", n % 20), format!("file {n}")));
    let before = tree(world.project());
    world.inside("rm -r d*").ok();
    let undo = world.command("jail").args(["undo", "--yes"]).spawn();
    while !world.exists("d1/f1") {
        std::thread::yield_now();
    }
    drop(undo);
    jail(&world, &["undo", "--yes"]).ok();
    assert_eq!(tree(world.project()), before);
}

#[test]
fn a_damaged_record_is_named_and_loses_no_project_data() {
    let world = project();
    world.inside("echo theirs > a; echo theirs > b; echo theirs > d/a").ok();
    world
        .outside("cd ~/.local/state/jail/projects/*/runs/*; rm -f 1.kept; truncate -s -3 changes")
        .ok();
    jail(&world, &["undo", "--yes"]).exits(1).says(&["record is damaged", "left b "]);
    assert_eq!(
        ["a", "b", "d/a"].map(|path| world.read(path)),
        ["first a\n", "theirs\n", "theirs\n"]
    );
}

#[test]
fn with_a_full_disk_a_change_that_cannot_be_kept_is_refused() {
    let world = project();
    world.write("big", vec![b'x'; 2 << 20]);
    let state = world.mkdir("~/.local/state");
    rustix::mount::mount(
        "tmpfs",
        &state,
        "tmpfs",
        rustix::mount::MountFlags::empty(),
        c"size=1m,mode=777",
    )
    .unwrap();
    let output = world.jail(&[]).probe(&["write big gone", "write a small"]).output();
    assert_eq!(output.says(&["big", "undo", "jail clean"]).lines(), ["ENOSPC", "ok"]);
    assert_eq!(world.read("big").len(), 2 << 20);
}

#[test]
fn old_runs_go_but_idle_ones_do_not_push_out_a_change() {
    let world = project();
    world.inside("echo theirs > a; echo kept > ~/state").ok();
    (0..30).for_each(|_| _ = world.inside("true").ok());
    assert_eq!(world.outside("ls ~/.local/state/jail/projects/*/runs | wc -l").ok(), "11");
    jail(&world, &["undo", "--yes", "--back", "10"]).ok();
    assert_eq!(world.read("a"), "first a\n");

    world.inside("mkdir -p ~/cache/x; chmod 0 ~/cache/x ~/cache").ok();
    jail(&world, &["clean", "--runs-only"]).ok();
    jail(&world, &["log"]).exits(125).says(&["no run"]);
    assert_eq!(world.inside("cat ~/state").ok(), "kept");
    jail(&world, &["clean"]).ok();
    world.inside("cat ~/state").fails().says(&["No such file"]);
}

#[test]
fn undo_never_removes_the_only_copy_of_a_file() {
    let world = project();
    for path in ["vendor/lib/moved", "build/linked", "build/twice"] {
        world.write(path, path);
    }
    world.outside("truncate -s 300M large").ok();
    let script = "mv vendor/lib kept; ln build/linked linked; rm build/linked; mv build/twice once; mv once a
                  mv large d; sleep 0.05; echo new >build/new; mv build/new new";
    world.inside(script).ok();
    jail(&world, &["undo", "--yes"]).exits(1).says(&["no copy"]);
    assert_eq!(
        ["kept/moved", "linked", "a"].map(|path| world.read(path)),
        ["vendor/lib/moved", "build/linked", "build/twice"]
    );
    assert!(world.exists("d/large") && !world.exists("new"));
}

#[test]
fn the_commands_umask_doesnt_close_the_record() {
    let world = project();
    world.inside("umask 777; echo theirs >a").ok();
    jail(&world, &["undo", "--yes"]).ok();
    assert_eq!(world.read("a"), "first a\n");
}

#[test]
fn two_runs_in_one_project_are_undone_one_by_one() {
    let world = project();
    let first = world.jail(&[]).sh("echo first >a; echo ready; read line || :").spawn();
    first.expect("ready");
    world.inside("echo second >b").ok();
    first.wait().ok();
    jail(&world, &["undo", "--yes"]).ok();
    assert_eq!([world.read("a"), world.read("b")], ["first\n", "first b\n"]);
    jail(&world, &["undo", "--yes", "--back", "1"]).ok();
    assert_eq!(world.read("a"), "first a\n");
}
