//! Seeded sequences of runs, the user's own work, undo and redo.

use super::undo_safety::redo;
use crate::control::jail;
use jail_tests::{World, tree};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

const PATHS: [&str; 4] = ["a", "b", "d/a", "build/t"];
/// Fewer than the runs that a project keeps, or their copies would be pruned.
const MAX_RUNS: usize = 9;

#[derive(Clone, Debug)]
enum Step {
    Run(Vec<String>),
    Edit(&'static str),
    Commit,
    Git(&'static str),
    Undo { back: usize, then_redo: bool },
    Redo,
}

fn step() -> impl Strategy<Value = Step> {
    let actions = select(vec![
        "mkdir -p d; echo run $(date +%N) >> {}",
        "rm -f {}",
        "mv {} b",
        "rm -r d",
        "git add -A",
        "git add -A; git commit -qm run",
        "git add -A; git commit -qm run",
        "git switch -qc side || git switch -q side",
        "git switch -q main",
        "git reset -q --hard",
        "git log -1 --format=%s | grep -q run && git reset -q --hard HEAD^",
        "git stash -q",
        "git gc -q --prune=now",
    ]);
    let action =
        (actions, select(&PATHS[..])).prop_map(|(action, path)| action.replace("{}", path));
    prop_oneof![
        4 => proptest::collection::vec(action, 1..5).prop_map(Step::Run),
        2 => select(&PATHS[..]).prop_map(Step::Edit),
        1 => Just(Step::Commit),
        1 => select(vec!["status", "gc -q", "add -A"]).prop_map(Step::Git),
        4 => (0..4usize, any::<bool>()).prop_map(|(back, then_redo)| Step::Undo { back: back / 3, then_redo }),
        1 => Just(Step::Redo),
    ]
}

/// The files, the refs and the index.
fn snapshot(world: &World) -> (BTreeMap<PathBuf, String>, String) {
    let mut files = tree(world.project());
    files.retain(|path, _| !path.starts_with(".git"));
    let git = "git fsck --no-dangling >&2; git for-each-ref; cat .git/HEAD; git ls-files --stage";
    (files, world.outside(git).ok())
}

fn reachable(world: &World, commits: &BTreeSet<String>) -> BTreeSet<String> {
    world
        .outside("git rev-list --all")
        .lines()
        .into_iter()
        .filter(|id| commits.contains(id))
        .collect()
}

fn play(steps: &[Step]) {
    let world = World::new();
    world.mkdir("~/.local");
    for path in PATHS {
        world.write(path, "first\n");
    }
    world.outside("git init -q --template=; git add .; git commit -qm first").ok();
    let (mut runs, mut edits, mut commits) = (0, Vec::new(), BTreeSet::new());
    for (number, step) in steps.iter().enumerate() {
        match step {
            Step::Run(actions) if runs < MAX_RUNS => {
                runs += 1;
                world.inside(&format!("set +e; {}; exit 0", actions.join("; "))).ok();
            }
            // The user only adds lines, and so destroys nothing.
            Step::Edit(path) => {
                edits.push(format!("user-{number}-"));
                world.outside(&format!("mkdir -p d build; echo user-{number}- >> {path}")).ok();
            }
            Step::Commit => {
                let script = format!(
                    "git add -A; git commit -qm user-{number} --allow-empty; git rev-parse HEAD"
                );
                commits.insert(world.outside(&script).ok());
            }
            Step::Git(command) => _ = world.outside(&format!("git {command}")).ok(),
            Step::Undo { back, then_redo } if *back < runs => {
                let (before, had) = (snapshot(&world), reachable(&world, &commits));
                let output = jail(&world, &["undo", "--yes", "--back", &back.to_string()]);
                let undone = snapshot(&world);
                assert!(reachable(&world, &commits).is_superset(&had), "{output}");
                if *then_redo && undone != before {
                    redo(&world).ok();
                    assert_eq!(snapshot(&world), before, "{output}");
                }
            }
            Step::Redo => {
                redo(&world);
                snapshot(&world);
            }
            Step::Run(_) | Step::Undo { .. } => {}
        }
        let everything = "find . ~/.local -type f -exec cat {} + | tr -cd '[:print:]'
                          git log -p --all";
        let stored = world.outside(everything).ok();
        for edit in &edits {
            assert!(stored.contains(edit), "{edit} is lost after step {number}");
        }
    }
}

#[test]
fn no_sequence_loses_the_users_work_or_breaks_the_repository() {
    let config = Config {
        cases: 5,
        rng_seed: RngSeed::Fixed(12),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let result = TestRunner::new(config).run(&proptest::collection::vec(step(), 18), |steps| {
        play(&steps);
        Ok(())
    });
    result.unwrap();
}
