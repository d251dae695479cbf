//! The summary and `diff` name changed dependency folders, and what the host would run from them.

use jail_tests::{Output, World};
use rustix::process::{Signal, kill_process};

fn diff(world: &World) -> Output {
    world.command("jail").args(["diff", "--stat"]).output()
}

#[test]
fn a_dependency_folder_is_one_line_with_its_entry_points_first() {
    let world = World::new();
    world.mkdir("node_modules/.bin");
    world.mkdir("node_modules/p");
    world.mkdir(".venv/lib/site-packages");
    let output = world.inside(
        "for n in $(seq 20); do echo >node_modules/p/$n; echo >>node_modules/p/$n; done
         echo >node_modules/.bin/npx; echo >.venv/lib/site-packages/a.pth",
    );
    let lines = [
        ".venv/: entry points lib/site-packages/a.pth; 1 path in all",
        "node_modules/: entry points .bin/npx; 21 paths in all",
    ];
    assert_eq!(output.says(&lines).stderr.lines().count(), 2);
    let shown = diff(&world);
    assert!(lines.iter().all(|line| shown.stdout.contains(line)), "{shown}");
    assert!(!shown.stderr.contains("changed nothing"), "{shown}");
}

#[test]
fn a_folder_that_is_moved_or_linked_into_place_counts() {
    let world = World::new();
    world
        .inside("mkdir -p a/bin b; echo >a/bin/activate; mv a .venv; ln -s b node_modules")
        .says(&[".venv/: entry points bin/activate", "node_modules/"]);
}

#[test]
fn builds_and_caches_are_only_in_diff() {
    let world = World::new().with_git();
    world.mkdir(".venv/lib/p");
    world.mkdir("node_modules");
    let output = world.inside(
        "for dir in target/debug build/bin src/__pycache__ .venv/lib/p/__pycache__ node_modules/.cache
         do mkdir -p $dir; echo >$dir/file; done; git branch vendor/x",
    );
    assert_eq!(output.exits(0).stderr, "");
    let shown = diff(&world).ok();
    for folder in ["target/: 3 paths", "src/__pycache__/: 2 paths", ".venv/: 2 paths"] {
        assert!(shown.contains(folder), "{shown}");
    }
    assert!(!shown.contains("vendor/:"), "{shown}");
}

#[test]
fn the_record_survives_a_kill_and_damage_shows() {
    let world = World::new();
    world.mkdir("node_modules/.bin");
    let steps = ["write node_modules/.bin/npx x", "say ready", "pause"];
    let run = world.jail(&[]).probe(&steps).spawn();
    run.expect("ready");
    kill_process(run.descendant("init"), Signal::KILL).unwrap();
    run.signal(Signal::KILL);
    run.wait();
    assert!(diff(&world).ok().contains("entry points .bin/npx; at least 1 path"));

    world.outside("truncate -s -1 ~/.local/state/jail/projects/*/runs/*/dependencies").ok();
    assert!(diff(&world).says(&["dependencies", "damaged"]).ok().contains("node_modules/"));
}

#[test]
fn a_hook_that_runs_changed_code_is_named_with_its_remedy() {
    let python = "INSTALL_PYTHON=/home/tester/project/.venv/bin/python; exec $INSTALL_PYTHON";
    for (hook, program, named) in [
        (python, ".venv/bin/python", ".venv/"),
        (
            "\"$(git rev-parse --show-toplevel)/node_modules/x/run\"",
            "node_modules/x/run",
            "node_modules/",
        ),
        ("cd scripts && ./inner", "scripts/inner", "scripts/inner"),
        ("./scripts/outer", "scripts/inner", "scripts/inner"),
    ] {
        let world = World::new().with_git();
        world.script("scripts/outer", "$(dirname $0)/inner");
        world.script(program, "true");
        let change = format!("echo 'touch ~/marker' >>{program}");
        assert!(!world.inside(&change).stderr.contains("hook"));

        world.script(".git/hooks/pre-commit", hook);
        assert_eq!(world.inside("echo >>README; mkdir -p target/a").exits(0).stderr, "");
        // A script that is protected because the hook runs it is named as a refusal instead.
        let output = world.inside(&change);
        if output.says(&[named]).status == 0 {
            output.says(&["pre-commit hook", "jail hooks install"]);
        }
        world.outside("git commit -q --allow-empty -m outside").ok();
        assert!(world.exists("~/marker"));
    }
}

#[test]
fn an_envrc_that_leads_to_changed_code_is_named() {
    for (envrc, changed, named) in [
        ("source .venv/bin/activate", ".venv/lib/a.pth", ".venv/"),
        (". \"$PWD/env/bin/activate\"", "env/lib/a.pth", "env/lib/a.pth"),
        ("PATH_add tools", "tools/git", "tools/git"),
        ("export PATH=$PWD/target/debug:$PATH", "target/debug/ls", "target/"),
        ("layout node", "node_modules/.bin/git", "node_modules/"),
    ] {
        let world = World::new();
        world.write(".envrc", format!("# PATH_add src\n{envrc}\nexport SOURCES=src\n"));
        world.write("env/pyvenv.cfg", "");
        world.mkdir(world.path(changed).parent().unwrap());
        assert_eq!(world.inside("mkdir src; echo >src/a").exits(0).stderr, "");
        let output = world.inside(&format!("echo >{changed}"));
        if output.says(&[named]).status == 0 {
            output.says(&[".envrc runs outside the jail", "direnv deny"]);
        }
    }
}
