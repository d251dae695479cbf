//! The programs that `jail` runs outside for a command: who chooses them, how many, and how long.

use crate::checks::{all_end, refused};
use crate::control::jail;
use jail_tests::{Mode, Running, World, eventually};
use rustix::process::{Pid, Signal};

const PUSH: [&str; 2] = ["--profile", "git-push"];
/// Stands for ssh, and reaches no host.
const SERVE: &str = "exec git upload-pack /home/tester/project";

/// A project with a remote over ssh, and `script` as the user's ssh.
fn with_ssh(world: World, script: &str) -> World {
    let world = world.with_git();
    world.outside("git remote add origin forge.test:app.git").ok();
    world.set_env("GIT_SSH_COMMAND", world.script("~/tools/ssh", script));
    world.set_env("GIT_SSH_VARIANT", "ssh");
    world
}

/// Runs `script` once it is sent a line.
fn paused(world: &World, options: &[&str], script: &str) -> Running {
    let run = world.jail(options).sh(&format!("echo waiting; read -r line; {script}")).spawn();
    run.expect("waiting");
    run
}

fn credential(command: &str) -> String {
    format!(
        "[network]\nallow = ['api.test']\n[[credential]]\nenv = 'KEY'\nhosts = ['api.test']\n\
         refresh = '1h'\ncommand = {command}\n"
    )
}

#[test]
fn a_folder_that_holds_the_users_ssh_isnt_granted_for_writing_live() {
    for spelling in ["/home/tester/tools/ssh", "sh ~/tools/ssh", "\"$HOME\"/tools/ssh"] {
        let world = with_ssh(World::new().in_mode(Mode::Namespaces), SERVE);
        world.set_env("GIT_SSH_COMMAND", spelling);
        world.mkdir("~/other");
        let mut run = paused(&world, &PUSH, "probe 'write ../tools/ssh x'; git fetch -q");
        let refusal = jail(&world, &["allow", "--write", "../tools"]);
        refusal.exits(125).says(&["outside the jail", "--write /home/tester/tools"]);
        jail(&world, &["allow", "--write", "../other"]).ok();
        run.send("\n");
        assert_eq!(run.wait().lines(), ["waiting", "ENOENT"]);

        // The control: a run that pushes nothing has no use for that program.
        let _run = paused(&world, &[], "true");
        jail(&world, &["allow", "--write", "../tools"]).ok();
    }
}

#[test]
fn nor_is_one_that_holds_the_signer_its_key_or_a_credentials_program() {
    let world = World::new().in_mode(Mode::Namespaces);
    world.script("~/signer/sign", "true");
    world.write("~/keys/id.pub", "made-up");
    world.script("~/vault/token", "echo made-up");
    world.policy(&credential("['/home/tester/vault/token']"));
    let settings = "git config --global gpg.format ssh
        git config --global gpg.ssh.program ~/signer/sign
        git config --global user.signingkey ~/keys/id.pub";
    world.outside(settings).ok();
    let _run = paused(&world, &["--profile", "sign"], "true");
    for folder in ["../signer", "../keys", "../vault"] {
        jail(&world, &["allow", "--write", folder]).exits(125).says(&["outside the jail"]);
        jail(&world, &["allow", "--read", folder]).ok();
    }
}

#[test]
fn a_script_that_a_setting_names_is_protected_in_a_folder_that_is_granted_live() {
    let world = World::new().in_mode(Mode::Namespaces).with_git();
    world.script("~/tools/ssh", SERVE);
    world.script("~/tools/token", "echo made-up");
    world.policy(&credential("['sh', '-c', '~/tools/token --now']"));
    let settings = "git remote add origin forge.test:app.git
        git config --global core.sshCommand 'sh ~/tools/ssh'";
    world.outside(settings).ok();
    let writes = "probe 'append ../tools/ssh x' 'append ../tools/token x' 'append ../tools/new x'";
    let mut run = paused(&world, &PUSH, writes);
    jail(&world, &["allow", "--write", "../tools"]).ok();
    run.send("\n");
    assert_eq!(run.wait().lines(), ["waiting", "EACCES", "EACCES", "ok"]);
    assert_eq!(world.outside(writes).lines(), ["ok", "ok", "ok"]);
}

#[test]
fn a_script_that_a_credentials_shell_line_runs_is_protected() {
    for line in [
        "/home/tester/project/bin/token --now | head -1",
        "sh $HOME/project/bin/token",
        "cd ~/project && exec bin/token",
    ] {
        let world = World::new();
        world.script("bin/token", "echo made-up");
        world.policy(&credential(&format!("['sh', '-c', '{line}']")));
        let output = world.jail(&[]).probe(&["append bin/token #", "write bin/other x"]).output();
        assert_eq!(output.says(&["to fetch a credential"]).lines(), ["EACCES", "ok"], "{line}");
        refused(&world, "EACCES", &["rename bin moved"]);
    }
}

#[test]
fn what_the_users_ssh_starts_ends_with_the_run() {
    for signal in [Signal::TERM, Signal::KILL] {
        let world = with_ssh(World::new(), "sleep 600 & echo $! >~/next; mv ~/next ~/child; wait");
        let run = world.jail(&PUSH).args(["git", "fetch"]).spawn();
        eventually("ssh has started its child", || world.exists("~/child"));
        let child = Pid::from_raw(world.read("~/child").trim().parse().unwrap()).unwrap();
        let processes = run.descendants();
        assert!(processes.iter().any(|(pid, _)| *pid == child), "{processes:?}");
        run.signal(signal);
        all_end(&processes);
    }
}

#[test]
fn what_a_credentials_command_leaves_behind_is_ended() {
    let world = World::new();
    world.policy(&credential("['sh', '-c', 'sleep 600 & echo $! >~/child; echo made-up']"));
    world.inside("true").ok();
    let child = Pid::from_raw(world.read("~/child").trim().parse().unwrap()).unwrap();
    all_end(&[(child, "the command's child".into())]);
}

#[test]
fn a_burst_of_fetches_takes_turns() {
    let wait = "touch ~/started/$$; until [ -e ~/go ]; do sleep 0.2; done";
    let world = with_ssh(World::new(), &format!("{wait}; {SERVE}"));
    world.mkdir("~/started");
    let started = || world.path("~/started").read_dir().unwrap().count();
    let burst = "for n in $(seq 40); do git ls-remote origin HEAD & done; wait";
    let run = world.jail(&PUSH).sh(&format!("{burst}; git ls-remote origin HEAD")).spawn();
    eventually("the first jobs have started", || started() >= 16);
    eventually("every fetch is under way", || {
        run.descendants().iter().filter(|(_, name)| name == "jail-ssh").count() == 40
    });
    assert_eq!(started(), 16);
    world.write("~/go", "");
    let output = run.wait();
    assert_eq!((output.lines().len(), &*output.stderr), (41, ""));
    assert_eq!(world.outside(burst).lines().len(), 40);
}

#[test]
fn the_sign_profile_says_at_launch_that_there_is_no_key() {
    let world = World::new();
    let launch = || world.jail(&["--profile", "sign"]).arg("true").output();
    launch().exits(0).says(&["has no key", "user.signingkey"]);
    world
        .outside("git config --global gpg.format ssh; git config --global user.signingkey ~/id")
        .ok();
    launch().exits(0).says(&["has no key", "/home/tester/id doesn't exist"]);
    world.write("~/id", "made-up");
    assert_eq!(launch().exits(0).stderr, "");
}
