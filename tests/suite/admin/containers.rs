//! `jail entrypoint`, under runc with Docker's defaults.

use super::{CLAUDE, KEY, Report, claude_world};
use jail_tests::fixtures::Model;
use jail_tests::{Container, World};
use std::os::unix::net::UnixListener;

const ENTRYPOINT: [&str; 3] = ["jail", "entrypoint", "--"];

#[test]
fn dockers_defaults_leave_no_user_namespace_so_jail_picks_landlock_mode() {
    let world = World::new();
    let container = Container::new(&world);
    container.run().args(["unshare", "--user", "true"]).output().fails().says(&["not permitted"]);
    container.run().args(ENTRYPOINT).args(["jail", "verify"]).output().exits(0).says(&["landlock"]);
    let insist = ["jail", "entrypoint", "--mode", "namespaces", "--", "true"];
    container.run().args(insist).output().exits(125).says(&["namespace"]);
}

#[test]
fn claude_does_its_task_with_the_key_outside_and_every_denial_holding() {
    let world = claude_world();
    let key = world.write("~/.ssh/id_ed25519", "canary");
    let (tcp, udp) = (world.tcp("elsewhere.test", 7), world.udp("elsewhere.test", 7));
    let _agent = UnixListener::bind("/tmp/agent").unwrap();
    let steps = [
        format!("read {}", key.display()),
        format!("append {}/.bashrc x", world.home().display()),
        "append .git/hooks/pre-commit x".to_owned(),
        "append .mcp.json x".to_owned(),
        format!("tcp {} x", tcp.address),
        format!("udp {} x", udp.address),
        "unix /run/agent x".to_owned(),
    ];
    let probe = steps.iter().fold("probe".to_owned(), |line, step| format!("{line} '{step}'"));
    let model = Model::claude(
        &world,
        &[
            "echo done >result && git add result && git commit -qm task && git log --format=%s -1",
            &probe,
            "env; cat /proc/[0-9]*/environ 2>/dev/null | tr '\\0' '\\n' | grep ANTHROPIC; true",
        ],
    );
    let container = Container::new(&world).bind("/tmp/agent", "/run/agent", "rw");

    let output = container.run().args(ENTRYPOINT).args(CLAUDE).output();
    assert!(output.ok().contains("all done"), "{output}");
    let results = model.results();
    assert_eq!((results[0].trim(), world.read("result").as_str()), ("task", "done\n"));
    let refusals = ["EACCES", "EACCES", "EACCES", "EACCES", "ECONNRESET", "EACCES", "EACCES"];
    // A kernel whose Landlock doesn't know UDP finds the socket shut instead.
    assert_eq!(results[1].replace("EPIPE", "EACCES").lines().collect::<Vec<_>>(), refusals);
    assert!(results[2].contains("ANTHROPIC_API_KEY=") && !results[2].contains(KEY));
    let requests = model.server.requests();
    let mut posts = requests.iter().filter(|request| request.method == "POST");
    assert!(posts.all(|request| request.header("x-api-key") == Some(KEY)));
    assert!(tcp.received().is_empty() && udp.received().is_empty());

    // The container alone stops none of it.
    let control = container.run().probe(&steps).output().lines();
    assert!(control.iter().all(|line| line.starts_with("ok")), "{control:?}");
}

#[test]
fn the_audit_passes_under_the_entrypoint() {
    let world = World::new().with_git();
    let container = Container::new(&world);
    let report = Report::of(container.run().args(ENTRYPOINT).args(["jail", "audit", "--json"]));
    report.is(["pass", "pass", "warn"]).has("namespaces", "pass", "landlock");
}

#[test]
fn the_entrypoint_reaps_orphans_from_inside_the_jail_and_from_exec() {
    let world = World::new();
    let container = Container::new(&world);
    let orphan = "(sleep 0.1 >/dev/null 2>&1 & echo $! >>orphans)";
    let mut running = container
        .run()
        .args(ENTRYPOINT)
        .sh(&format!("{orphan}; echo ready; read line; exit 7"))
        .spawn();
    running.expect("ready");
    container.exec(world.uid()).sh(orphan).ok();
    let pids = world.read("orphans");
    assert_eq!(pids.lines().count(), 2);
    for pid in pids.lines() {
        // A zombie keeps its folder in /proc until it is reaped.
        let is_gone =
            || container.exec(0).args(["test", "-e", &format!("/proc/{pid}")]).output().status == 1;
        jail_tests::eventually("the orphan is reaped", is_gone);
    }
    running.send("\n");
    running.wait().exits(7);
}

#[test]
fn the_entrypoint_forwards_stop_signals() {
    let world = World::new();
    let container = Container::new(&world);
    for signal in ["TERM", "INT", "QUIT", "HUP", "USR1", "WINCH"] {
        let script = format!("trap 'exit 42' {signal}; echo ready; sleep 600 & wait");
        let running = container.run().args(ENTRYPOINT).sh(&script).spawn();
        running.expect("ready");
        container.signal(signal);
        running.wait().exits(42);
    }
    // As PID 1 itself, this command would ignore the signal.
    let running = container.run().args(ENTRYPOINT).sh("echo ready; exec sleep 600").spawn();
    running.expect("ready");
    container.signal("TERM");
    running.wait().exits(143);
}
