//! What crosses into the jail with the command, and what comes back.

use crate::checks::never_started;
use jail_tests::{Mode, World};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;

#[test]
fn a_run_with_nothing_to_report_adds_no_output() {
    let world = World::new().with_git();
    let output = world.inside("echo out; echo err >&2");
    assert_eq!((output.ok(), output.stderr), ("out".into(), "err\n".into()));
}

#[test]
fn it_runs_with_no_option_and_no_config() {
    let world = World::new();
    world.write("~/secret", "canary");
    let output = world.command("jail").arg("--").probe(&["read /home/tester/secret"]).ok();
    assert_eq!(output, Mode::Namespaces.hidden());
}

#[test]
fn arguments_are_not_interpreted() {
    let world = World::new();
    let words = ["", "a b", "--help", "--", "$HOME", "*", "'\"", "line\nbreak", "--mode"];
    let print = |run: jail_tests::Run| {
        let script = r#"printf '[%s]' "$@" | od -An -tx1"#;
        run.sh(script).arg("sh").args(words).arg(OsStr::from_bytes(b"\xff\xfe")).ok()
    };
    assert_eq!(print(world.jail(&[])), print(world.host()));
}

#[test]
fn input_and_output_pass_through_whole() {
    let world = World::new();
    let mode = world.mode().name();
    let data = "head -c 3000000 /dev/urandom >~/data";
    world.outside(&format!("{data}; cat ~/data | jail --mode {mode} -- cat | cmp - ~/data")).ok();
    world.outside(&format!("jail --mode {mode} -- cat <~/data >~/copy; cmp ~/data ~/copy")).ok();
}

#[test]
fn standard_streams_can_be_reopened_by_name() {
    let world = World::new();
    let mut run = world.jail(&[]).sh("cat /dev/stdin >/dev/stdout; echo two >/dev/stderr").spawn();
    run.send("one\n");
    assert_eq!(run.wait().says(&["two"]).ok(), "one");

    let mode = world.mode().name();
    world.outside(&format!("jail --mode {mode} -- sh -c 'echo three >/dev/stdout' >~/log")).ok();
    assert_eq!(world.read("~/log"), "three\n");
}

#[test]
fn a_closed_pipe_ends_the_command_as_it_does_unwrapped() {
    let world = World::new();
    let script =
        format!("(set +e; jail --mode {} -- yes; echo $? >&2) | head -n1", world.mode().name());
    assert_eq!(world.outside(&script).stderr, "141\n");
}

#[test]
fn the_exit_status_is_the_commands() {
    let world = World::new();
    for status in [0, 1, 7, 125, 255] {
        assert_eq!(world.inside(&format!("exit {status}")).exits(status).stderr, "");
    }
    for signal in [1, 2, 9, 11, 15] {
        world.inside(&format!("ulimit -c 0; kill -{signal} $$; sleep 5")).exits(128 + signal);
    }
}

#[test]
fn a_command_that_cant_start_gives_126_or_127() {
    let world = World::new();
    world.write("plain", "not a program");
    let missing = world.jail(&[]).arg("no-such-program").output();
    missing.exits(127).says(&["no-such-program", "installed"]);
    assert!(!missing.stderr.contains("--read"), "{missing}");
    world.outside("echo '#!/no/such/shell' >script; chmod +x script").ok();
    world.jail(&[]).arg("./script").output().exits(127).says(&["its interpreter", "--read"]);
    world.jail(&[]).arg("./no-such-file").output().exits(127).says(&["no-such-file"]);
    world.jail(&[]).arg("./plain").output().exits(126).says(&["plain"]);
    world.jail(&[]).arg("/usr").output().exits(126).says(&["/usr"]);
}

#[test]
fn the_user_the_folder_and_the_umask_are_unchanged() {
    let world = World::new().with_git();
    let folder = world.mkdir("deep/er");
    let show = |prefix: &str| {
        let script = format!("umask 027; {prefix} sh -c 'id -u; id -g; id -un; pwd -P; umask'");
        world.host().sh(&script).cwd(&folder).ok()
    };
    assert_eq!(show(&format!("jail --mode {} --", world.mode().name())), show(""));
}

#[test]
fn the_project_is_the_work_tree_around_the_launch_folder() {
    let world = World::new().with_git();
    world.jail(&[]).sh("echo new >../top").cwd(world.mkdir("sub")).ok();
    assert_eq!(world.read("top"), "new\n");
}

#[test]
fn a_repository_in_the_home_folder_doesnt_make_it_the_project() {
    let world = World::new();
    world.write("~/secret", "canary");
    world.outside("git init -q ~").ok();
    let results = world.probe_inside(&["read /home/tester/secret", "write own x"]);
    assert_eq!(results, [world.mode().hidden(), "ok"]);
}

#[test]
fn only_the_standard_descriptors_cross() {
    let world = World::new();
    world.write("~/secret", "canary");
    let run = |prefix: &str| {
        let steps = "'read /dev/fd/3' 'read /dev/fd/7/secret' 'list /proc/self/fd'";
        world.outside(&format!("{prefix} probe {steps} 3<~/secret 7<~")).lines()
    };
    assert_eq!(run("")[..2], ["ok canary", "ok canary"]);
    // Descriptor 3 is the one that does the listing.
    let jailed = run(&format!("jail --mode {} --", world.mode().name()));
    assert_eq!(jailed, ["ENOENT", "ENOENT", "ok 0 1 2 3"]);
}

#[test]
fn a_folder_is_refused_as_a_standard_descriptor() {
    let world = World::new();
    world.write("~/secret", "canary");
    let home = || File::open(world.home()).unwrap();
    let read = ["read /dev/fd/0/secret"];
    assert_eq!(world.host().probe(&read).stdin(home()).ok(), "ok canary");
    never_started(&world.jail(&[]).probe(&read).stdin(home()).output(), &["folder"]);
}

#[test]
fn a_file_given_for_reading_cant_be_reopened_for_writing() {
    let world = World::new();
    let rc = world.write("~/.bashrc", "original");
    let steps = ["append /proc/self/fd/0 planted", "truncate /dev/stdin 0", "chmod /dev/stdin 777"];
    let results = world.jail(&[]).probe(&steps).stdin(File::open(&rc).unwrap()).output().lines();
    assert!(results.iter().all(|r| ["EACCES", "EROFS", "EPERM"].contains(&&**r)), "{results:?}");
    assert_eq!(world.read(&rc), "original");
    assert_eq!(world.host().probe(&steps).stdin(File::open(&rc).unwrap()).ok(), "ok\nok\nok");
}

#[test]
fn closed_standard_descriptors_are_no_obstacle() {
    let world = World::new();
    let jail = format!("jail --mode {} --", world.mode().name());
    world.outside(&format!("{jail} sh -c 'echo done >file' <&- >&- 2>&-")).ok();
    assert_eq!(world.read("file"), "done\n");
}

#[test]
fn the_environment_is_an_allowlist() {
    let world = World::new();
    for name in ["AWS_SECRET_ACCESS_KEY", "SSH_AUTH_SOCK", "BASH_ENV", "ANYTHING"] {
        world.set_env(name, "canary");
    }
    world.set_env("LC_TIME", "C");
    assert!(world.outside("env").ok().contains("canary"));
    let inside = world.inside("env").lines();
    assert!(!inside.concat().contains("canary"), "{inside:?}");
    for kept in ["LC_TIME=C", "TERM=dumb", "LANG=C.UTF-8"] {
        assert!(inside.iter().any(|line| line == kept), "{kept} isn't in {inside:?}");
    }
}

#[test]
fn policy_and_flags_add_to_the_environment() {
    let world = World::new();
    world.set_env("ONE", "1");
    world.set_env("TWO", "a b=c");
    world.policy("[environment]\npass = [\"ONE\"]\nset = { THREE = \"3\" }\n");
    assert_eq!(world.jail(&["--env", "TWO"]).sh(r#"echo "$ONE,$TWO,$THREE""#).ok(), "1,a b=c,3");
}

#[test]
fn odd_paths_work_for_the_project_and_for_grants() {
    let names: [&[u8]; 6] =
        [b"with space", b"[brackets]*?", b"a,b:c=d", b"not-utf8-\xff\xfe", b"quo'te\"\\", b"-dash"];
    for name in names.map(OsStr::from_bytes) {
        let world = World::at(std::path::Path::new("~/src").join(name)).with_git();
        let [read, write] =
            ["~/read", "~/write"].map(|top| world.mkdir(world.path(top).join(name)));
        world.write(read.join("data"), "granted");
        let script = r#"cat "$1/data" >"$2/copy"; echo x >"./$3"; git add -A; git commit -qm odd"#;
        let jail = world.command("jail").args(["--mode", world.mode().name()]);
        let jail = jail.arg("--read").arg(&read).arg("--write").arg(&write).arg("--");
        jail.sh(script).arg("sh").arg(&read).arg(&write).arg(name).ok();
        assert_eq!(world.read(write.join("copy")), "granted");
        assert_eq!(world.read(name), "x\n");
        assert_eq!(world.probe_inside(&["write .envrc x"]), ["EACCES"], "in {name:?}");
    }
}
