//! On a kernel that can't enforce a rule, the command doesn't start. A seccomp filter plays that kernel.

use super::syscalls::raw;
use crate::checks::never_started;
use jail_tests::{Mode, Output, Run, World};

/// `jail` on the kernel that `raw.py` makes of these arguments.
fn jail_on(world: &World, kernel: &[&str]) -> Run {
    let python = raw(world.host()).env("SYS_SECCOMP", libc::SYS_seccomp.to_string());
    python.args(kernel).arg("jail")
}

fn launch(world: &World, kernel: &[&str], mode: &str) -> Output {
    jail_on(world, kernel).args(["--mode", mode, "--", "echo", "started"]).output()
}

#[test]
fn without_landlock() {
    let world = World::new();
    let number = libc::SYS_landlock_create_ruleset.to_string();
    for errno in ["ENOSYS", "EOPNOTSUPP"] {
        for mode in [world.mode().name(), "auto", "mounts"] {
            never_started(&launch(&world, &["fail", &number, errno], mode), &["Landlock"]);
        }
    }
}

#[test]
fn when_any_one_step_of_the_lockdown_fails() {
    let world = World::new();
    let unused = libc::SYS_acct.to_string();
    assert_eq!(launch(&world, &["fail", &unused, "EPERM"], "namespaces").ok(), "started");
    for number in [
        libc::SYS_seccomp,
        libc::SYS_landlock_add_rule,
        libc::SYS_landlock_restrict_self,
        libc::SYS_pivot_root,
    ] {
        let output = launch(&world, &["fail", &number.to_string(), "EPERM"], "namespaces");
        assert_eq!(output.exits(125).says(&["jail: "]).stdout, "");
    }
}

#[test]
fn when_the_seccomp_listener_is_taken() {
    let world = World::new();
    let taken = ["listen", &libc::SYS_acct.to_string()];
    for mode in [world.mode().name(), "auto"] {
        never_started(&launch(&world, &taken, mode), &["seccomp", "--mode mounts"]);
    }
    assert_eq!(launch(&world, &taken, "mounts").ok(), "started");
}

#[test]
fn inits_failure_is_the_one_named_when_the_egress_process_is_slow() {
    let world = World::new();
    world.policy(
        "[network]\nallow = ['api.test']\n[[credential]]\nenv = 'KEY'\nhosts = ['api.test']\n\
         command = ['sh', '-c', 'sleep 0.5; echo made-up-secret']",
    );
    let taken = ["listen", &libc::SYS_acct.to_string()];
    never_started(&launch(&world, &taken, world.mode().name()), &["seccomp", "--mode mounts"]);
}

#[test]
fn falling_back_is_stated_even_when_quiet() {
    let world = World::new();
    world.write(".env", "TOKEN=canary");
    let cat = ["--quiet", "--", "cat", ".env"];
    let with_namespaces = world.command("jail").args(cat).output();
    assert!(!with_namespaces.ok().contains("canary") && with_namespaces.stderr.is_empty());

    let forbidden = ["fail", &libc::SYS_unshare.to_string(), "EPERM"];
    let output = jail_on(&world, &forbidden).args(cat).output();
    output.exits(0).says(&["using landlock mode"]);
    assert_eq!(output.stdout, with_namespaces.stdout);
}

#[test]
fn only_a_lack_of_permission_falls_back() {
    let world = World::new();
    let new_user =
        format!("{}={}", libc::SYS_clone, libc::CLONE_NEWUSER | libc::CLONE_NEWPID | libc::SIGCHLD);
    for call in [new_user, libc::SYS_unshare.to_string(), libc::SYS_fsmount.to_string()] {
        let forbidden = launch(&world, &["fail", &call, "EPERM"], "auto");
        assert_eq!(forbidden.says(&["using landlock mode"]).ok(), "started");
        for errno in ["ENOMEM", "ENOSPC", "EINVAL"] {
            let output = launch(&world, &["fail", &call, errno], "auto");
            never_started(&output, &["namespaces mode doesn't work here", "--mode landlock"]);
        }
    }
}

#[test]
fn the_command_never_starts_if_the_gate_cant() {
    let world = World::new();
    let new_thread = libc::CLONE_VM
        | libc::CLONE_FS
        | libc::CLONE_FILES
        | libc::CLONE_SIGHAND
        | libc::CLONE_THREAD
        | libc::CLONE_SYSVSEM
        | libc::CLONE_SETTLS
        | libc::CLONE_PARENT_SETTID
        | libc::CLONE_CHILD_CLEARTID;
    let no_threads = ["fail", &format!("{}={new_thread}", libc::SYS_clone), "EAGAIN"];
    assert_eq!(launch(&world, &no_threads, "mounts").ok(), "started");
    never_started(&launch(&world, &no_threads, world.mode().name()), &["start the write gate"]);
}

#[test]
fn the_command_never_starts_if_its_limits_cant_be_set() {
    let world = World::new();
    world.policy("[limits]\nmemory = '1G'\n");
    assert_eq!(world.inside("echo started").ok(), "started");
    let call = format!("{}=0={}", libc::SYS_prlimit64, libc::RLIMIT_DATA);
    let output = launch(&world, &["fail", &call, "EPERM"], world.mode().name());
    never_started(&output, &["set the limits"]);
}

#[test]
fn the_run_ends_if_a_mask_cant_be_laid_again() {
    let world = World::new().in_mode(Mode::Namespaces);
    for (call, status) in [(libc::SYS_acct, 0), (libc::SYS_setns, 125)] {
        world.write(".env", "TOKEN=canary");
        let wait_for_mask =
            "echo ready; read -r line; until grep -q jail .env; do sleep 0.02; done";
        let jail = jail_on(&world, &["fail", &call.to_string(), "EPERM"]);
        let mut run = jail.args(["--mode", "namespaces", "--"]).sh(wait_for_mask).spawn();
        run.expect("ready");
        world.outside("echo TOKEN=canary2 >new; mv new .env").ok();
        run.send("\n");
        let output = run.wait();
        assert_eq!(
            output.exits(status).stderr.contains("lay a mask again"),
            status != 0,
            "{output}"
        );
    }
}

#[test]
fn a_filesystem_on_which_a_rule_grants_nothing_is_named() {
    let world = World::new();
    let ignores_rules = ["fail", &libc::SYS_landlock_add_rule.to_string(), "NOTHING"];
    let output = launch(&world, &ignores_rules, world.mode().name());
    never_started(&output, &["can't grant /home/tester/project", "filesystem (type 0x", "volume"]);
}
