//! A file that is also linked from outside, as from a package store, never changes there.

use jail_tests::World;
use std::fs;
use std::os::unix::fs::MetadataExt;

const STORED: &str = "~/store/file";

/// Makes the stored file anew, with `node_modules/p/f` as its second name.
fn install(world: &World) {
    let script = "rm -rf ~/store node_modules new; mkdir -p ~/store node_modules/p
        printf stored >~/store/file; chmod 754 ~/store/file; ln ~/store/file node_modules/p/f";
    world.outside(script).ok();
    world.probe_outside(&["setxattr node_modules/p/f user.old"]);
}

/// All that there is to a file, but its count of links and the time at which that last changed.
fn describe(world: &World, path: &str) -> String {
    let (metadata, mut names) = (world.path(path).metadata().unwrap(), [0u8; 256]);
    let length = rustix::fs::listxattr(world.path(path), &mut names).unwrap_or(0);
    let mut names: Vec<_> = names[..length].split(|byte| *byte == 0).collect();
    names.sort();
    let is_backdated = metadata.mtime() == 1_000_000;
    format!("{:?} {:o} {is_backdated} {names:?}", world.read(path), metadata.mode())
}

#[test]
fn each_change_reaches_only_the_projects_copy() {
    const F: &str = "node_modules/p/f";
    let cases: [(&[&str], &str); 13] = [
        (&["append F more"], F),
        (&["write F other"], F),
        (&["open F RDONLY|TRUNC"], F),
        (&["truncate F 2"], F),
        (&["chmod F 600"], F),
        (&["utime F"], F),
        (&["setxattr F user.new", "chmod F 700"], F),
        (&["removexattr F user.old", "chmod F 700"], F),
        (&["hold F RDONLY", "fchmod 700", "futime", "fchown", "fsetxattr user.new"], F),
        (&["hold F PATH", "append /proc/self/fd/$fd 1", "append /proc/self/fd/$fd 2"], F),
        (&["link F new", "append new more"], F),
        (&["link F new", "unlink F", "append new more"], "new"),
        (&["rename node_modules/p new", "chmod new/f 600"], "new/f"),
    ];
    let world = World::new();
    for (steps, changed) in cases {
        let steps: Vec<_> = steps.iter().map(|step| step.replace(" F", &format!(" {F}"))).collect();
        install(&world);
        let before = describe(&world, STORED);
        let outcomes = world.probe_outside(&steps);
        let after = describe(&world, STORED);
        assert_ne!(after, before, "{steps:?}");

        install(&world);
        assert_eq!(world.probe_inside(&steps), outcomes, "{steps:?}");
        assert_eq!(describe(&world, STORED), before, "{steps:?}");
        assert_eq!(describe(&world, changed), after, "{steps:?}");
    }
    assert_eq!(world.outside("find . -name '.jail-*'").ok(), "");
}

#[test]
fn a_descriptor_doesnt_reach_the_store_once_the_name_is_gone() {
    let world = World::new();
    let steps = [
        "hold node_modules/p/f RDONLY",
        "unlink node_modules/p/f",
        "fchmod 600",
        "append /proc/self/fd/$fd more",
        "linkfollow /proc/self/fd/$fd new",
        "append new more",
    ];
    install(&world);
    let before = describe(&world, STORED);
    let output = world.jail(&[]).probe(&steps).output();
    assert_eq!(
        output.says(&["hard link elsewhere"]).lines()[2..],
        ["EACCES", "EACCES", "ok", "ok"]
    );
    assert_eq!(describe(&world, STORED), before);
    install(&world);
    world.probe_outside(&steps);
    assert_eq!(world.read(STORED), "storedmoremore");
}

#[test]
fn links_that_the_run_made_stay_links() {
    let world = World::new();
    world.write("old", "1");
    world.inside("printf 1 >a; ln a b; mv b c; printf 2 >>c; ln old other; printf 2 >>other").ok();
    assert_eq!([world.read("a"), world.read("old")], ["12", "12"]);
}

#[test]
fn reading_linking_and_moving_make_no_copy() {
    let world = World::new();
    install(&world);
    world.inside("cat node_modules/p/f; ln node_modules/p/f node_modules/g; mv node_modules/p node_modules/q").ok();
    assert_eq!(world.path(STORED).metadata().unwrap().nlink(), 3);
}

#[test]
fn a_linked_symbolic_link_is_copied_too() {
    let world = World::new();
    fs::hard_link(world.symlink("target", "~/store/link"), world.path("link")).unwrap();
    let time = |path| world.path(path).symlink_metadata().unwrap().mtime();
    world.inside("touch -h -d @5 link").ok();
    assert!(time("link") == 5 && time("~/store/link") != 5);
    assert_eq!(world.outside("readlink link").ok(), "target");
}

#[test]
fn a_change_is_refused_if_no_copy_can_be_made() {
    let world = World::new();
    install(&world);
    world.outside("chmod 555 node_modules/p").ok();
    let output = world.jail(&[]).probe(&["append node_modules/p/f more"]).output();
    assert_eq!(output.says(&["node_modules/p/f", "can't be copied"]).ok(), "EACCES");
    assert_eq!(world.read(STORED), "stored");
    assert_eq!(world.probe_outside(&["append node_modules/p/f more"]), ["ok"]);
}

#[test]
fn a_file_is_linked_and_moved_between_the_home_and_the_project_under_every_rule() {
    let world = World::new().with_git();
    world.write(".env", "TOKEN=canary");
    world.inside("mkdir -p ~/.cache/d; echo cached >~/.cache/a; echo moved >~/.cache/b").ok();
    let script = r#"cd ~/.cache; cache=$PWD; cd - >/dev/null
        probe "link $cache/a a" "rename $cache/b b" "rename README $cache/readme" \
            "link $cache/a .envrc" "rename $cache/a .git/hooks/pre-commit" "rename $cache/d d"
        probe "link .env $cache/env" "rename .env $cache/env" | grep -c ok || true
        stat -c %h a; cat b"#;
    let expected = ["ok", "ok", "ok", "EACCES", "EACCES", "EXDEV", "0", "2", "moved"];
    assert_eq!(world.inside(script).lines(), expected);
    // To a later run the link is an old one, so a change to one name leaves the other alone.
    assert_eq!(world.inside("echo changed >~/.cache/a; cat a").ok(), "cached");
    world.command("jail").args(["undo", "--yes", "--back", "1"]).ok();
    assert_eq!(world.outside("git status --short").ok(), "?? .env");
}
