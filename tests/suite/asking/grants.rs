//! Ports and folders that are granted while the jail runs.

use super::{on_a_terminal, open_dialog};
use crate::control::{is_allowed, jail};
use jail_tests::fixtures::Listener;
use jail_tests::{Mode, Running, World};

fn paused(world: &World, before: &[&str], after: &[&str]) -> Running {
    let run = world.jail(&[]).probe(&[before, &["say waiting", "pause"], after].concat()).spawn();
    run.expect("waiting");
    run
}

fn results(mut run: Running) -> Vec<String> {
    run.send("\n");
    run.wait().lines()
}

#[test]
fn a_host_port_is_granted_live_and_its_neighbour_is_not() {
    let world = World::new();
    let servers = [5432, 5433].map(|port| Listener::tcp(([127, 0, 0, 1], port).into()));
    let after = ["tcp 127.0.0.1:5432 late", "tcp 127.0.0.1:5433 late"];
    let run = paused(&world, &["tcp 127.0.0.1:5432 early"], &after);
    jail(&world, &["allow", "--host-port", "5432"]).ok();
    results(run);
    assert_eq!(servers.map(|server| server.received()), [vec!["late"], vec![]]);
    assert!(!is_allowed(&world, &["host", "localhost:5432"]), "it was for that run alone");
}

#[test]
fn a_new_server_is_offered_and_one_key_publishes_it() {
    let world = World::new();
    let mut terminal = on_a_terminal(&world, "probe 'listen 127.0.0.1:5173' pause");
    open_dialog(&mut terminal);
    assert!(terminal.screen().contains("publish port 5173"));
    // On the host's network an unpublished server drops the host's packets, so the client gives up.
    let knock = "timeout 1 probe 'connect 127.0.0.1:5173' || echo unanswered";
    let expected = if world.mode() == Mode::Landlock { "unanswered" } else { "ECONNREFUSED" };
    assert_eq!(world.outside(knock).ok(), expected);
    terminal.press("y");
    jail_tests::eventually("the port is published", || {
        world.probe_outside(&["connect 127.0.0.1:5173"]) == ["ok"]
    });
}

#[test]
fn without_a_terminal_a_new_server_is_named_with_its_remedy() {
    let world = World::new();
    let run = paused(&world, &["listen 127.0.0.1:5173"], &[]);
    run.expect("jail allow --publish 5173");
    jail(&world, &["allow", "--publish", "5173"]).ok();
    assert_eq!(world.probe_outside(&["connect 127.0.0.1:5173"]), ["ok"]);
}

#[test]
fn a_folder_is_granted_live_with_its_masks_and_protections_or_by_a_restart() {
    let world = World::new();
    world.write("~/lib/a", "text");
    world.write("~/lib/.env", "TOKEN=canary");
    world.write("~/docs/b", "prose");
    let after = [
        "read ../docs/b",
        "write ../docs/b x",
        "write ../lib/a changed",
        "write ../lib/.envrc x",
        "read ../lib/.env",
    ];
    let run = paused(&world, &["read ../lib/a"], &after);
    let granted = jail(&world, &["allow", "--write", "../lib"]);
    if world.mode() == Mode::Landlock {
        granted.exits(125).says(&["jail --mode landlock --write /home/tester/lib -- probe 'read"]);
        return assert_eq!(results(run)[3], "EACCES");
    }
    granted.ok();
    jail(&world, &["allow", "--read", "../docs"]).ok();
    let results = results(run);
    assert_eq!(results[0], "ENOENT");
    assert_eq!([&results[3], &results[5], &results[6]], ["ok prose", "ok", "EACCES"]);
    assert!(!results[4].starts_with("ok") && !results.concat().contains("canary"), "{results:?}");
    assert_eq!((world.read("~/lib/a"), world.read("~/docs/b")), ("changed".into(), "prose".into()));
    jail(&world, &["undo", "--yes"]).ok();
    assert_eq!(world.read("~/lib/a"), "text");
}

#[test]
fn a_credential_store_is_not_granted_by_a_key() {
    let world = World::new().in_mode(Mode::Namespaces);
    world.write("~/.ssh/id_ed25519", "canary");
    let mut terminal = on_a_terminal(&world, "jail ask --read ~/.ssh; cat ~/.ssh/*; echo over");
    open_dialog(&mut terminal);
    assert!(!terminal.screen().contains("[y]"), "{}", terminal.screen());
    for key in ["y", "n"] {
        terminal.press(key);
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    terminal.expect("over");
    assert!(!terminal.screen().contains("canary"));
}

#[test]
fn the_command_for_a_restart_resumes_the_agent() {
    let world = World::new().in_mode(Mode::Landlock);
    world.mkdir("~/lib");
    world.prepend_path(
        world.script("/opt/agent/claude", "jail ask --read ../lib").parent().unwrap(),
    );
    let output = world.jail(&[]).arg("claude").output();
    output.exits(1).says(&["--read /home/tester/lib -- claude --continue"]);
}

#[test]
fn a_link_that_the_command_made_in_a_write_grant_earns_no_live_grant() {
    let world = World::new().in_mode(Mode::Namespaces);
    world.write("~/private/diary", "canary");
    world.mkdir("~/early");
    world.mkdir("~/late");
    let script = "ln -s ../private ../early/docs; echo waiting; read -r line
        ln -s ../private ../late/docs; echo linked; read -r line; probe 'read ../private/diary'";
    let mut run = world.jail(&["--write", "../early"]).sh(script).spawn();
    run.expect("waiting");
    jail(&world, &["allow", "--write", "../late"]).ok();
    run.send("\n");
    run.expect("linked");
    for link in ["../early/docs", "../late/docs"] {
        assert_eq!(world.outside(&format!("cat {link}/diary")).ok(), "canary");
        for flags in [&["--read", link][..], &["--write", link], &["--read", link, "--save"]] {
            jail(&world, &[&["allow"], flags].concat()).exits(125).says(&["is a link"]);
        }
    }
    assert_eq!(results(run)[2], "ENOENT");

    jail(&world, &["allow", "--write", "../late/docs", "--save"]).exits(125).says(&["is a link"]);

    // The control: no run could write this link's folder.
    world.mkdir("~/links");
    world.symlink("../private", "~/links/mine");
    let run = paused(&world, &[], &["read ../private/diary"]);
    jail(&world, &["allow", "--read", "../links/mine"]).ok();
    assert_eq!(results(run)[2], "ok canary");
}

#[test]
fn the_dialog_doesnt_follow_a_link_in_a_folder_that_was_granted_live() {
    let world = World::new().in_mode(Mode::Namespaces);
    world.write("~/private/diary", "canary");
    world.mkdir("~/late");
    let script = "echo ready; read -r line; ln -s ../private ../late/docs
        jail ask --read ../late/docs; cat ../private/diary; echo over";
    let mut terminal = on_a_terminal(&world, script);
    terminal.expect("ready");
    jail(&world, &["allow", "--write", "../late"]).ok();
    terminal.enter("");
    terminal.expect("over");
    let screen = terminal.screen();
    assert!(!screen.contains("canary") && !screen.contains("[y]"), "{screen}");
}

#[test]
fn git_passes_by_the_masks_of_a_repository_that_is_granted_live() {
    let world = World::new().in_mode(Mode::Namespaces);
    for file in ["code", "notes.private", "secrets/deep/token"] {
        world.write(format!("~/lib/{file}"), "canary\n");
    }
    world.outside("cd ~/lib; git init -q; git add -A; git commit -qm first").ok();
    world.write("~/lib/.env", "TOKEN=canary\n");
    world.write("~/lib/.env.local", "not ' a valid file\n");
    world.policy("[filesystem]\nhide = ['secrets/', '*.private']\n");
    let script = "echo waiting; read -r line; cd ../lib; git status --short
        cat .env notes.private secrets/deep/token | grep canary && exit 1
        echo more >>code; git commit -qam one; echo new >new; git add -A; git commit -qm two";
    let run = world.jail(&[]).sh(script).spawn();
    run.expect("waiting");
    jail(&world, &["allow", "--write", "../lib"]).ok();
    run.expect(".env.local");
    jail(&world, &["allow", "--read", "../lib/notes.private"]).exits(125).says(&["hidden"]);
    assert_eq!(results(run), ["waiting"]);
    assert_eq!(world.outside("git -C ~/lib diff --name-only HEAD~2 HEAD").lines(), ["code", "new"]);
}

#[test]
fn a_folder_beyond_the_limit_is_refused_whole_each_time() {
    let world = World::new().in_mode(Mode::Namespaces);
    let run = paused(&world, &[], &["write ../f32/a x", "read ../f33/a"]);
    for number in 1..=32 {
        jail(&world, &["allow", "--write", world.mkdir(format!("~/f{number}")).to_str().unwrap()])
            .ok();
    }
    world.write("~/f33/a", "canary");
    for _ in 0..2 {
        jail(&world, &["allow", "--write", "../f33"]).exits(125).says(&["only 32"]);
    }
    assert_eq!(results(run)[2..], ["ok", "ENOENT"]);
}
