//! `jail allow`, `jail ps`, `jail log` and `--learn`.

use crate::control::{is_allowed, jail, server};
use jail_tests::{World, eventually};
use rustix::process::Signal;
use std::os::unix::net::{UnixDatagram, UnixListener};

#[test]
fn a_host_is_allowed_at_once_from_another_terminal() {
    let world = World::new();
    world.trust_fixtures();
    let dns = world.dns();
    let server = server(&dns, "db.test", 7000);
    let mut run = world
        .jail(&[])
        .probe(&["tcp db.test:7000 first", "say waiting", "pause", "tcp db.test:7000 second"])
        .spawn();
    run.expect("waiting");
    let listed = jail(&world, &["ps"]).ok();
    assert!(
        listed.contains(&run.pid().as_raw_nonzero().to_string())
            && listed.contains("/home/tester/project"),
        "{listed}"
    );
    jail(&world, &["allow", "db.test:7000"]).ok();
    run.send("\n");
    assert_eq!(run.wait().stderr, "", "a refusal that was lifted is only in the log");
    assert_eq!(server.received(), ["second"]);

    assert!(!jail(&world, &["ps"]).ok().contains("project"));
    assert!(!is_allowed(&world, &["host", "db.test:7000"]), "it was for that run alone");
    jail(&world, &["allow", "db.test:7000"]).exits(125).says(&["--save"]);
}

#[test]
fn a_live_grant_stays_within_the_ceiling_the_denials_and_the_risks() {
    let world = World::new();
    world.policy(
        "[network]\ndeny = [\"paste.corp.test\"]\n[filesystem]\nprotect = [\"deploy.sh\"]\n",
    );
    world.etc("jail/policy.toml", "[ceiling]\nhosts = [\"*.corp.test\", \"*.com\"]\n");
    world.symlink(".git/hooks", "innocent");
    let run = world.jail(&[]).probe(&["say waiting", "pause"]).spawn();
    run.expect("waiting");
    for (arguments, word) in [
        (&["other.test"][..], "/etc/jail/policy.toml"),
        (&["other.test", "--save"], "/etc/jail/policy.toml"),
        (&["paste.corp.test"], "denied"),
        (&["*.com"], "open-egress"),
        (&["--write", "deploy.sh"], "stays protected"),
        (&["--write", ".jail.toml"], "stays protected"),
        (&["--write", "innocent"], "link"),
        (&["--write", "../elsewhere"], "doesn't exist"),
    ] {
        jail(&world, &[&["allow"], arguments].concat()).exits(125).says(&[word]);
    }
    jail(&world, &["allow", "git.corp.test"]).ok();
}

#[test]
fn a_protected_file_is_allowed_for_the_run_or_saved() {
    let world = World::new().with_git();
    let steps = [
        "write .git/hooks/pre-commit x",
        "say waiting",
        "pause",
        "write .git/hooks/pre-commit x",
        "write .git/hooks/pre-push x",
    ];
    let mut run = world.jail(&[]).probe(&steps).spawn();
    run.expect("waiting");
    jail(&world, &["allow", "--write", ".git/hooks/pre-commit"]).ok();
    run.send("\n");
    assert_eq!(run.wait().lines(), ["EACCES", "ok waiting", "ok", "ok", "EACCES"]);

    world.policy("# mine\n[network]\nallow = [\"a.test\"] # kept\n");
    jail(&world, &["allow", "--write", ".vscode/[x].json", "--save"]).ok();
    jail(&world, &["allow", "b.test", "--save"]).ok();
    world.mkdir(".vscode");
    assert_eq!(
        world.probe_inside(&["write .vscode/[x].json x", "write .vscode/x.json x"]),
        ["ok", "EACCES"]
    );
    let saved = world.read("~/.config/jail/policy.toml");
    assert!(
        saved.starts_with("# mine\n") && saved.contains("[\"a.test\", \"b.test\"] # kept"),
        "{saved}"
    );
}

#[test]
fn learn_proposes_a_policy_that_works_and_grants_nothing() {
    let world = World::new();
    world.trust_fixtures();
    let dns = world.dns();
    let server = server(&dns, "db.test", 7000);
    let steps = ["tcp db.test:7000 hello", "write .envrc x"];
    let learnt = world.jail(&["--learn"]).probe(&steps).output();
    assert!(
        server.received().is_empty()
            && !world.exists(".envrc")
            && !world.exists("~/.config/jail/policy.toml")
    );
    world.policy(&learnt.stderr[learnt.stderr.find("\n[network]").unwrap()..]);
    crate::checks::allowed(&world, &[], &steps);
    assert_eq!(server.received(), ["hello"]);
}

#[test]
fn the_log_can_be_followed_and_survives_a_crash_and_damage() {
    let world = World::new();
    let mut run =
        world.jail(&[]).probe(&["say waiting", "pause", "write .envrc x", "pause"]).spawn();
    run.expect("waiting");
    let follower = world.command("jail").args(["log", "--follow"]).spawn();
    run.send("\n");
    follower.expect(".envrc");
    run.signal(Signal::KILL);
    follower.wait().ok();
    let event = world.log().into_iter().find(|event| event["decision"] == "deny").unwrap();
    assert_eq!(
        (&event["kind"], &event["target"]),
        (&"file".into(), &"/home/tester/project/.envrc".into())
    );
    assert!(event["time"].is_string() && event["rule"].is_string());

    world
        .outside(r#"sed -i '1s/^/\x01damage/' ~/.local/state/jail/projects/*/runs/*/log.jsonl"#)
        .ok();
    let damaged = jail(&world, &["log"]);
    assert!(damaged.says(&["1 damaged"]).ok().contains(".envrc"));
}

#[test]
fn events_can_go_to_syslog_too() {
    let world = World::new();
    world.etc("jail/policy.toml", "[log]\nsyslog = true\n");
    // /dev is the machine's, so the fixture's socket needs one of the test's own.
    let socket = world.mkdir("/opt/dev").join("log");
    let syslog = UnixDatagram::bind(&socket).unwrap();
    std::fs::set_permissions(&socket, std::os::unix::fs::PermissionsExt::from_mode(0o666)).unwrap();
    rustix::mount::mount_bind("/dev/null", world.write("/opt/dev/null", "")).unwrap();
    rustix::mount::mount_bind_recursive("/opt/dev", "/dev").unwrap();
    assert_eq!(world.probe_inside(&["write .envrc x"]), ["EACCES"]);
    syslog.set_nonblocking(true).unwrap();
    eventually("the refusal has reached syslog", || {
        let mut line = [0; 2048];
        let length = syslog.recv(&mut line).unwrap_or(0);
        line.starts_with(b"<12>jail[")
            && String::from_utf8_lossy(&line[..length]).contains(".envrc")
    });
    std::fs::remove_file(&socket).unwrap();
    crate::checks::never_started(
        &world.inside("echo started"),
        &["/dev/log", "/etc/jail/policy.toml:2"],
    );
}

#[test]
fn a_granted_unix_socket_is_reachable_and_its_neighbour_is_not() {
    let world = World::new();
    let folder = world.mkdir("~/sockets");
    let _listeners = ["db", "other"].map(|name| UnixListener::bind(folder.join(name)).unwrap());
    for name in ["db", "other"] {
        std::fs::set_permissions(
            folder.join(name),
            std::os::unix::fs::PermissionsExt::from_mode(0o777),
        )
        .unwrap();
    }
    world.policy("[network]\nunix_sockets = [\"~/sockets/db\"]\n");
    let steps = ["unix /home/tester/sockets/db", "unix /home/tester/sockets/other"];
    assert_eq!(world.probe_inside(&steps), ["ok", world.mode().hidden()]);
    assert_eq!(world.probe_outside(&steps), ["ok", "ok"]);
}
