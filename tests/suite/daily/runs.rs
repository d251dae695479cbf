//! Listing and choosing runs, moving a project, and cleaning up.

use jail_tests::{Output, World};
use serde_json::{Value, json};
use std::path::PathBuf;

fn jail(world: &World, arguments: &[&str]) -> Output {
    world.command("jail").args(arguments).output()
}

fn runs(world: &World) -> Vec<Value> {
    let listed: Value = serde_json::from_str(&jail(world, &["runs", "--json"]).ok()).unwrap();
    listed["runs"].as_array().unwrap().clone()
}

/// Runs a script jailed, in another folder than the world's project.
fn inside_at(world: &World, folder: &str, script: &str) -> Output {
    world.jail(&[]).cwd(world.mkdir(folder)).sh(script).output()
}

fn jail_at(world: &World, folder: &str, arguments: &[&str]) -> Output {
    world.command("jail").cwd(world.path(folder)).args(arguments).output()
}

fn state_of(world: &World, name: &str) -> PathBuf {
    world.outside(&format!("ls -d ~/.local/state/jail/projects/{name}-*")).ok().into()
}

#[test]
fn runs_are_listed_and_chosen_by_id() {
    let world = World::new();
    assert!(runs(&world).is_empty());
    world.inside("echo 1 >one; echo 2 >two").ok();
    world.inside("echo 3 >three; exit 7").exits(7);
    let running = world.jail(&[]).probe(&["say ready", "pause"]).spawn();
    running.expect("ready");

    let listed = runs(&world);
    let facts =
        |run: &Value| json!([run["command"], run["running"], run["status"], run["files_changed"]]);
    let expected = json!([["probe", true, null, 0], ["sh", false, 7, 1], ["sh", false, 0, 2]]);
    assert_eq!(Value::from_iter(listed.iter().map(facts)), expected);
    let table = jail(&world, &["runs"]).lines();
    assert!(table[1].contains("running") && table[2].contains("exit 7"), "{table:?}");
    let ps: Value = serde_json::from_str(&jail(&world, &["ps", "--json"]).ok()).unwrap();
    assert_eq!(ps["jails"][0]["id"], listed[0]["id"]);
    assert_eq!(ps["jails"][0]["pid"], running.pid().as_raw_pid());
    running.wait().ok();

    let first = listed[2]["id"].as_str().unwrap();
    let dash = first.rfind('-').unwrap();
    for id in [first, &first[..dash], &first[dash - 2..]] {
        let shown = jail(&world, &["diff", "--stat", "--run", id]).ok();
        assert!(shown.contains("one") && !shown.contains("three"), "{shown}");
    }
    jail(&world, &["log", "--run", "2"]).exits(125).says(&[first, "more of the id"]);
    jail(&world, &["undo", "--yes", "--run", "../x"]).exits(125).says(&["jail runs"]);
    jail(&world, &["log", "--run", first, "--back", "1"]).exits(125).says(&["--back"]);
    jail(&world, &["undo", "--yes", "--run", first]).ok();
    assert!(!world.exists("one") && world.exists("three"));
}

#[test]
fn a_damaged_run_doesnt_hide_the_others() {
    let world = World::new();
    world.inside("true").ok();
    world.inside("true").ok();
    let id = runs(&world)[0]["id"].as_str().unwrap().to_owned();
    world.write(state_of(&world, "project").join("runs").join(id).join("run.json"), "{");
    assert_eq!(jail(&world, &["runs"]).says(&["run.json", "damaged"]).lines().len(), 3);
}

#[test]
fn a_moved_project_keeps_its_home_runs_and_masks() {
    let world = World::new();
    world.write("~/old/.env", "TOKEN=canary");
    world.write("~/old/notes", "before");
    inside_at(&world, "~/old", "echo kept >~/memory; echo after >notes; mkdir -p vendor/a").ok();
    world.outside("cd; mv old middle").ok();
    assert_eq!(jail_at(&world, "~/middle", &["runs"]).says(&["/old"]).lines().len(), 2);
    world.outside("cd; mkdir src; mv middle src/new").ok();

    let output = inside_at(&world, "~/src/new", "cat ~/memory");
    assert_eq!(output.says(&["/middle", "have moved"]).ok(), "kept");
    assert!(!inside_at(&world, "~/src/new", "true").stderr.contains("have moved"));
    let shown = jail_at(&world, "~/src/new", &["diff", "--stat", "--back", "2"]).ok();
    assert!(shown.contains(" notes") && shown.contains(" vendor/: "), "{shown}");
    jail_at(&world, "~/src/new", &["undo", "--yes", "--back", "2", "notes"]).ok();
    assert_eq!(world.read("~/src/new/notes"), "before");
    assert!(!world.exists("~/old"));
}

#[test]
fn a_move_doesnt_uncover_a_file_whose_name_a_run_staged() {
    let world = World::new();
    world.write("~/old/.env", "TOKEN=canary-canary-canary");
    world.outside("git init -q ~/old").ok();
    let stage = "git update-index --add --cacheinfo 100644,$(git hash-object -w /dev/null),.env";
    inside_at(&world, "~/old", stage).ok();
    world.outside("mv ~/old ~/new").ok();
    // Where a mode can't mask a file, it names the file instead.
    let output = inside_at(&world, "~/new", "cat .env");
    assert!(!output.ok().contains("canary") || output.stderr.contains("can read .env"), "{output}");
}

#[test]
fn another_folder_gets_no_state_and_is_told_where_it_is() {
    let world = World::new();
    let has_memory = |folder| inside_at(&world, folder, "test -e ~/memory");
    inside_at(&world, "~/a/app", "touch ~/memory").ok();
    world.outside("cd; cp -a a b").ok();
    assert_eq!(has_memory("~/b/app").exits(1).stderr, "");

    // A move to another filesystem is a copy, and then a removal.
    world.outside("cd; cp -a a c; rm -r a").ok();
    has_memory("~/c/app").exits(1).says(&["/a/app", "jail/projects/app-"]);

    inside_at(&world, "~/first", "touch ~/memory").ok();
    world.outside("mv ~/first ~/second").ok();
    inside_at(&world, "~/first", "true").ok();
    has_memory("~/second").exits(1).says(&["/first", "jail/projects/first-"]);
}

#[test]
fn the_state_of_a_running_jail_stays_where_it_is() {
    let world = World::new();
    world.write("~/old/.env", "TOKEN=canary");
    let running = world.jail(&[]).cwd(world.path("~/old")).probe(&["say ready", "pause"]).spawn();
    running.expect("ready");
    world.outside("mv ~/old ~/new").ok();
    jail_at(&world, "~/new", &["runs"]).says(&["still runs", "jail/projects/old-"]);
    running.wait();
    assert_eq!(jail_at(&world, "~/new", &["runs"]).says(&["have moved"]).lines().len(), 2);
}

#[test]
fn clean_takes_only_what_it_is_asked_to() {
    let world = World::new();
    world.inside("touch ~/memory").ok();
    inside_at(&world, "~/other", "touch ~/memory").ok();
    let state = state_of(&world, "project");
    let kept = ["held/a", "accepted/b"].map(|path| world.write(state.join(path), "work"));

    let planned = jail(&world, &["clean", "--dry-run"]).lines();
    assert_eq!(planned[2], "would remove 2 private home(s) and 2 run(s)");
    assert!(planned[0].contains("/other") && state.join("home/memory").exists());
    jail(&world, &["clean", "--logins", "--dry-run"]).exits(125);

    assert_eq!(
        jail(&world, &["clean", "--project"]).ok(),
        "removed 1 private home(s) and 1 run(s)"
    );
    assert!(!state.join("home").exists() && kept.iter().all(|path| path.exists()));
    inside_at(&world, "~/other", "test -e ~/memory").ok();
}

#[test]
fn on_a_terminal_clean_asks_first() {
    let world = World::new();
    world.inside("true").ok();
    let script = "jail clean; echo declined=$?; jail clean; echo agreed=$?";
    let mut terminal = world.terminal(&["sh", "-c", script]);
    for (answer, outcome, left) in [("", "declined=1", 1), ("y", "agreed=0", 0)] {
        terminal.expect("[y/N]");
        terminal.enter(answer);
        terminal.expect(outcome);
        assert_eq!(runs(&world).len(), left);
    }
    world.inside("true").ok();
    world.terminal(&["jail", "clean", "--yes"]).expect("removed 1 private home(s)");
}
