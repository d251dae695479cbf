//! Undo and redo lose nothing, whatever has happened to the files or to the store.

use crate::control::jail;
use jail_tests::{Output, World, tree};
use rustix::mount::{MountFlags, mount};
use serde_json::Value;

const RUNS: &str = "~/.local/state/jail/projects/*/runs";

pub fn undo(world: &World) -> Output {
    jail(world, &["undo", "--yes"])
}

pub fn redo(world: &World) -> Output {
    jail(world, &["redo", "--yes"])
}

#[test]
fn a_large_file_that_the_run_compressed_survives() {
    let world = World::new();
    world.outside("echo start > big.log; truncate -s 260M big.log").ok();
    world.inside("head -n 1 big.log > big.log.gz; rm big.log").ok();
    undo(&world).ok();
    assert_eq!(
        world.outside("head -n 1 big.log; du -m --apparent-size *").lines(),
        ["start", "260\tbig.log"]
    );
}

#[test]
fn what_may_be_the_last_of_a_file_that_wasnt_kept_stays() {
    let world = World::new();
    // With a second name it can't be kept by a link, and it is too large to copy.
    world.outside("truncate -s 300M big.log; ln big.log ~/other").ok();
    world.inside("echo packed > big.log.gz; echo x > new; rm big.log").ok();
    undo(&world).exits(1).says(&[
        "left big.log ",
        "too large",
        "left big.log.gz ",
        "all that is left",
    ]);
    assert!(world.exists("big.log.gz") && !world.exists("new"));
}

#[test]
fn redo_brings_back_what_undo_removed_or_overwrote() {
    let world = World::new();
    world.write("build/data", "only copy");
    world.write("a", "first");
    world
        .inside("cp build/data data; rm -r build; echo second > a; mkdir -m 500 d; ln -s a l")
        .ok();
    let after = tree(world.project());
    jail(&world, &["redo"]).ok();
    undo(&world).ok();
    assert!(!world.exists("data"));
    jail(&world, &["diff"]).says(&["undone", "jail redo"]);
    jail(&world, &["redo"]).exits(125).says(&["jail redo --yes"]);
    redo(&world).ok();
    assert_eq!(tree(world.project()), after);
    assert_eq!(redo(&world).ok(), "nothing to redo");

    undo(&world).ok();
    world.write("a", "mine");
    let output = redo(&world);
    output.exits(1).says(&["left a ", "edited after the undo"]);
    let copy = output.stderr.lines().find_map(|line| line.split(" is in ").nth(1)).unwrap();
    assert_eq!(
        [world.read("a"), world.read("data"), world.read(copy)],
        ["mine", "only copy", "second\n"]
    );
}

#[test]
fn edited_since_goes_by_presence_and_content() {
    let world = World::new();
    world.outside("echo first | tee touched removed; mkdir ../real; echo mine > ../real/r").ok();
    world.inside("mkdir out; echo x > out/r; echo second | tee touched removed").ok();
    world.outside("rm -r out removed; mv ../real out; cp touched t; mv t touched").ok();
    undo(&world).exits(1).says(&["left out/r ", "left removed ", "edited after"]);
    assert_eq!([world.read("out/r"), world.read("touched")], ["mine\n", "first\n"]);
    assert!(!world.exists("removed"));
}

#[test]
fn a_databases_log_goes_back_only_with_its_database() {
    for log in ["app.db-wal", "app.db-journal"] {
        let world = World::new();
        world.outside(&format!("echo one > app.db; echo log > {log}")).ok();
        world.inside(&format!("rm {log}")).ok();
        undo(&world).ok();
        assert_eq!(world.read(log), "log\n");
        redo(&world).ok();
        world.write("app.db", "two");
        undo(&world).exits(1).says(&[&format!("left {log} "), "goes with app.db"]);
        assert!(!world.exists(log));

        world.inside(&format!("echo log > {log}")).ok();
        undo(&world).ok();
        world.write("app.db", "three");
        redo(&world).exits(1).says(&["goes with app.db"]);
        assert!(!world.exists(log));
    }
}

#[test]
fn a_database_stays_while_it_has_a_newer_log() {
    let world = World::new();
    world.outside(r"printf 'SQLite format 3\0' > data; truncate -s 4096 data").ok();
    world.inside("truncate -s 8192 data").ok();
    world.write("data-wal", "the user's transaction");
    undo(&world).exits(1).says(&["left data ", "goes with data-wal"]);
}

#[test]
fn two_runs_on_one_file_are_undone_in_turn_and_redone() {
    let world = World::new().with_git();
    let state = "git log --oneline --all; git status --short; ls; cat README";
    let before = world.outside(state).ok();
    world.inside("echo one >> README; mkdir d; echo x > d/f; git add .; git commit -qm one").ok();
    world.inside("echo two >> README; rm -r d; git commit -qam two").ok();
    let after = world.outside(state).ok();
    undo(&world).ok();
    jail(&world, &["undo", "--yes", "--back", "1"]).ok();
    assert_eq!(world.outside(state).ok(), before);
    redo(&world).ok();
    redo(&world).ok();
    assert_eq!(world.outside(state).ok(), after);
}

#[test]
fn a_damaged_copy_is_named_and_its_moved_twin_stays() {
    let world = World::new();
    world.outside("echo first > a; echo other > b").ok();
    world.inside("echo second > a; mv b moved").ok();
    world
        .outside(&format!(
            "for copy in {RUNS}/*/*.kept; do chmod 600 $copy; echo spoil > $copy; done"
        ))
        .ok();
    undo(&world).exits(1).says(&["left a ", "left b ", "damaged", "left moved "]);
    assert_eq!([world.read("a"), world.read("moved")], ["second\n", "other\n"]);
}

#[test]
fn with_a_full_store_undo_names_what_it_cant_do_and_changes_nothing() {
    let world = World::new();
    let state = world.mkdir("~/.local/state");
    mount("tmpfs", &state, "tmpfs", MountFlags::empty(), c"size=1m,mode=777").unwrap();
    let fill = "cat /dev/zero > ~/.local/state/filler || :";
    world.write("a", "first");
    world.inside("echo second > a").ok();
    world.outside(fill).ok();
    undo(&world).exits(1).says(&["left a ", "No space", "try again"]);
    assert_eq!(world.read("a"), "second\n");
    world.outside("rm ~/.local/state/filler").ok();
    undo(&world).ok();
    assert_eq!(world.read("a"), "first");

    let mut run = world.jail(&[]).sh("echo ready; read line; echo x > unrecorded").spawn();
    run.expect("ready");
    world.outside(fill).ok();
    run.send("go\n");
    run.wait();
    undo(&world).exits(1).says(&["too full", "unrecorded"]);
}

#[test]
fn undo_knows_the_project_by_its_inode() {
    let world = World::new();
    world.inside("echo x > a").ok();
    world.outside("cd; mv project original; cp -a original project").ok();
    undo(&world).exits(125).says(&["isn't the folder that the run changed", "move the original"]);
    assert!(world.exists("a"));

    let original = world.path("~/original");
    world.command("jail").args(["undo", "--yes"]).cwd(&original).ok();
    assert!(world.exists("a") && !world.exists("~/original/a"));
}

#[test]
fn a_kill_at_any_point_of_undo_or_redo_loses_nothing() {
    let world = World::new();
    for n in 0..120 {
        world.write(format!("d{}/f{n}", n % 4), format!("file {n}"));
    }
    let before = tree(world.project());
    world.inside("mv d0 moved; rm -r d1; echo x > d1; for f in d2/*; do echo x >> $f; done").ok();
    let after = tree(world.project());
    for witness in ["moved/f0", "moved", "d1/f1", "d0/f4", "d1/f97"] {
        for (command, wanted) in [("undo", &before), ("redo", &after)] {
            let was_there = world.exists(witness);
            let killed = world.command("jail").args([command, "--yes"]).spawn();
            while world.exists(witness) == was_there {
                std::thread::yield_now();
            }
            killed.signal(rustix::process::Signal::KILL);
            killed.wait();
            jail(&world, &[command, "--yes"]).ok();
            assert_eq!(&tree(world.project()), wanted, "{command} killed at {witness}");
        }
    }
}

#[test]
fn a_large_file_is_kept_before_it_changes() {
    let world = World::new();
    world.outside("mkdir d; truncate -s 3M large d/inner").ok();
    let before = tree(world.project());
    world.inside("echo more >> large; mv d e; echo more >> e/inner").ok();
    undo(&world).ok();
    assert!(tree(world.project()) == before);
}

#[test]
fn diff_has_json_and_colour_and_names_an_earlier_run() {
    let world = World::new().with_git();
    world.inside("echo more >> README; git commit -qam second").ok();
    let diff: Value = serde_json::from_str(&jail(&world, &["diff", "--json"]).ok()).unwrap();
    assert_eq!([&diff["files"][0]["path"], &diff["files"][0]["change"]], ["README", "changed"]);
    assert!(diff["files"][0]["patch"].as_str().unwrap().contains("+more\n"), "{diff}");
    assert_eq!(diff["refs"][0]["name"], "refs/heads/main");
    assert!(diff["refs"][0]["added"][0].as_str().unwrap().ends_with(" second"), "{diff}");

    world.set_env("TERM", "xterm");
    assert!(!jail(&world, &["diff"]).ok().contains('\x1b'));
    world.terminal(&["jail", "diff"]).expect("\x1b[32m+more");
    world.terminal(&["env", "NO_COLOR=1", "jail", "diff"]).expect("\n+more");

    world.inside("touch README; git status").ok();
    jail(&world, &["diff"]).says(&["changed nothing", diff["run"].as_str().unwrap(), "--back 1"]);
}
