//! The audit of a jail rests on that run's own policy.

use super::Report;
use super::audit::{AUDIT, both_ways, jail, through};
use jail_tests::sandboxes::workstation;
use jail_tests::{Container, Mode, World};
use std::os::unix::net::UnixListener;

fn in_each_mode(test: impl Fn(World)) {
    for mode in [Mode::Namespaces, Mode::Landlock] {
        test(workstation().in_mode(mode));
    }
}

#[test]
fn open_egress_fails_and_named_hosts_pass() {
    in_each_mode(|world| {
        for report in both_ways(&world, &jail(&world, "--allow-host * --accept-risk open-egress "))
        {
            report.has("egress", "fail", "*").has("allowlist", "fail", "anyone can own");
            report.has("route", "fail", "the network is open");
        }
        let audit = |options| through(&world, &jail(&world, options));
        audit("--allow-host pastebin.com ").has("allowlist", "warn", "pastebin.com");
        audit("--host-port 2375 ").has("allowlist", "warn", "2375");
        audit("--allow-host docs.test --accept-risk open-egress ")
            .is(["pass", "pass", "warn"])
            .has("allowlist", "pass", "(1)");
    });
}

#[test]
fn one_unprotected_hook_fails() {
    in_each_mode(|world| {
        world.mkdir(".claude/hooks");
        for (entry, id, file) in [
            (".git/hooks/pre-push", "git-hooks", ".git/hooks/pre-push"),
            (".git/hooks/post-m*", "git-hooks", ".git/hooks/post-merge"),
            (".husky/pre-push", "project-hooks", ".husky/pre-push"),
            ("*.sh", "project-hooks", ".claude/hooks/x.sh"),
        ] {
            let write = format!("mkdir -p $(dirname {file}); echo true >{file}");
            world.inside(&write).fails().says(&["Permission denied"]);
            let policy =
                world.write("~/lift.toml", format!("filesystem.unprotect = [\"{entry}\"]"));
            let options = ["--policy", policy.to_str().unwrap()];
            let report = Report::of(world.jail(&options).args(AUDIT));
            report.has(id, "fail", file).has("unprotected", "warn", entry);
            world.jail(&options).sh(&write).ok();
        }
        world.policy("filesystem.unprotect = [\".git/hooks/commit-msg\"]");
        through(&world, &jail(&world, "")).has("git-hooks", "fail", ".git/hooks/commit-msg");
        world.policy("filesystem.unprotect = [\"docs/notes\"]");
        through(&world, &jail(&world, "")).is(["pass", "pass", "warn"]);
        world.policy("accept_risks = [\"host-persistence\"]\ngit.keys = [\"core.pager\"]");
        through(&world, &jail(&world, "")).has("git-hooks", "fail", "core.pager");
    });
}

#[test]
fn a_grant_during_the_run_counts() {
    let world = workstation();
    let mut running = world.jail(&[]).sh("echo ready >&2; read go; jail audit --json").spawn();
    running.expect("ready");
    world.command("jail").args(["allow", "--write", ".git/hooks/pre-push"]).ok();
    running.send("\n");
    Report::read(running.wait()).has("git-hooks", "fail", ".git/hooks/pre-push");
}

#[test]
fn what_a_grant_takes_in_is_searched() {
    in_each_mode(|world| {
        world.write("~/notes/todo", format!("ghp_canary{}\n", "aB3".repeat(10)));
        world.mkdir("~/.config/nvim/lua");
        let _daemon = UnixListener::bind(world.mkdir("/var/tmp/app").join("control")).unwrap();
        world.policy(
            r#"accept_risks = ["host-persistence"]
            filesystem = { read = ["~/notes"], write = ["~/.config/nvim/lua"] }
            network.unix_sockets = ["/var/tmp/app/control"]"#,
        );
        for report in both_ways(&world, &jail(&world, "")) {
            report.has("secret-files", "fail", "notes/todo").has(
                "startup-files",
                "fail",
                "nvim/lua",
            );
            report.has("sockets", "warn", "/var/tmp/app/control");
        }
    });
}

#[test]
fn landlock_modes_stand_ins_are_no_holes() {
    let world = workstation().in_mode(Mode::Landlock);
    world.write(".env", "API_KEY=canary\n");
    // Inside, these names lead to the run's own folders.
    world.prepend_path(world.mkdir("/var/tmp/bin"));
    let own_agent = "ssh-agent -a /tmp/ssh-agent >/dev/null; jail audit --json";
    let inside = Report::of(world.jail(&[]).sh(own_agent));
    for report in [inside, through(&world, &jail(&world, ""))] {
        report.is(["pass", "pass", "warn"]).has("dns", "pass", "every send fails");
    }
    through(&world, &jail(&world, "--reveal .env ")).has("env-files", "fail", ".env");
}

#[test]
fn a_deep_secret_that_only_its_age_closes_never_passes() {
    let world = World::new().in_mode(Mode::Landlock);
    // A mask makes the gate refuse the secret files that are newer than the launch's search.
    world.write(".env", "API_KEY=canary\n");
    let mut running = world.jail(&[]).sh("echo ready >&2; read go; jail audit --json").spawn();
    running.expect("ready");
    world.write("a/b/c/d/.env", "API_KEY=canary\n");
    running.send("\n");
    Report::read(running.wait()).has("env-files", "warn", "files to mask: a/b/c/d/.env");

    jail_tests::eventually("a run reads it", || {
        world.inside("grep canary a/b/c/d/.env").status == 0
    });
    Report::of(world.jail(&[]).args(AUDIT)).has("env-files", "fail", "a/b/c/d/.env");
}

#[test]
fn root_that_works_as_the_projects_owner_is_told_what_it_keeps() {
    let world = World::new().with_git();
    world.as_root("chown").args(["-R", "4343:4343", "."]).ok();
    let container = Container::new(&world).as_root();
    let jailed = || container.run().args(["jail", "entrypoint", "--"]);
    assert_eq!(jailed().sh("jail verify; id -u").ok(), "4343");
    let report = Report::of(jailed().args(AUDIT));
    report.has("capabilities", "warn", "CAP_DAC_OVERRIDE").has("sudo", "warn", "root");
    report.is(["warn", "pass", "warn"]);
}

#[test]
fn strict_counts_a_warning_and_the_json_says_who_and_where() {
    let world = workstation();
    let audit = || world.jail(&[]).args(AUDIT);
    let report = Report::of(audit());
    report.is(["pass", "pass", "warn"]);
    audit().arg("--strict").output().exits(1);

    let field = |key: &str| report.0[key].as_str().unwrap();
    assert_eq!(field("user"), world.outside("id -un").ok());
    assert_eq!(field("host"), world.outside("uname -n").ok());
    assert_eq!(format!("jail {}", field("jail")), world.outside("jail --version").ok());
    let age = world.outside(&format!("echo $(($(date +%s) - $(date -d {} +%s)))", field("time")));
    assert!(age.ok().parse::<u32>().unwrap() < 600, "{age}");
}
