//! `jail setup`, on a made-up Ubuntu. Its kernel settings are plain files, and its parser is a mock.

use jail_tests::{Output, World};
use std::os::unix::fs::MetadataExt;

const PROFILE: &str = include_str!("../../../packaging/apparmor/jail");
const PROFILE_FILE: &str = "/etc/apparmor.d/jail";
const INSTALLED: &str = "/usr/local/bin/jail";
const FROM_CARGO: &str = "/home/tester/.cargo/bin/jail";

/// Covering a part of `/proc` denies namespaces to users, so this mock lifts the denial by uncovering it.
const PARSER: &str = r#"echo "$*" >>/var/tmp/parser-calls
case $1 in
--replace) [ -e /var/tmp/load-does-nothing ] || umount /proc/sys/kernel ;;
*) [ ! -e /var/tmp/refuse ] || { echo syntax error >&2; exit 1; }; cat >/var/tmp/parsed ;;
esac"#;

fn as_root(world: &World, script: &str) {
    world.as_root("env").sh(script).ok();
}

/// A machine with a `/usr` of its own, whose user has run `cargo install`.
fn machine() -> World {
    let binary = jail_tests::binary("jail");
    let world = World::new();
    as_root(
        &world,
        "cd /var/tmp; mkdir upper work
        mount -t overlay -o lowerdir=/usr,upperdir=$PWD/upper,workdir=$PWD/work overlay /usr
        mount -t tmpfs -o mode=755 local /usr/local; mkdir /usr/local/bin
        mount -t tmpfs -o mode=755 kernel /sys/kernel
        rm -rf /usr/bin/jail /usr/sbin/apparmor_parser /etc/apparmor.d",
    );
    world.bind(binary, FROM_CARGO);
    world.prepend_path("~/.cargo/bin");
    world
}

fn restrict(world: &World) {
    as_root(
        world,
        "mkdir -p /sys/kernel/security/apparmor; mount -t tmpfs -o mode=755 kernel /proc/sys/kernel
        echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns",
    );
}

fn ubuntu() -> World {
    let world = machine();
    world.etc("apparmor.d/abi/4.0", "");
    let parser = world.script("/var/tmp/parser", PARSER);
    world.as_root("install").arg(parser).arg("/usr/sbin/apparmor_parser").ok();
    restrict(&world);
    world
}

fn setup(world: &World) -> Output {
    world.as_root(FROM_CARGO).arg("setup").env("SUDO_UID", "4321").output()
}

/// The binary that supervises a run which the user starts as `jail`.
fn supervisor(world: &World) -> String {
    let running = world.jail(&[]).sh("echo ready; read line").spawn();
    running.expect("ready");
    let link = format!("/proc/{}/exe", running.pid().as_raw_nonzero());
    world.as_root("readlink").arg(link).ok()
}

#[test]
fn the_fallback_names_the_one_step_that_gives_namespaces_mode() {
    let world = ubuntu();
    let command = format!("sudo {FROM_CARGO} setup");
    let launch = || world.command("jail").args(["--quiet", "--", "true"]).output();
    launch().exits(0).says(&["using landlock mode", "AppArmor", &command]);
    assert!(world.command("jail").arg("doctor").ok().contains(&format!("fix: {command}")));

    assert!(setup(&world).ok().contains("namespaces mode works (tried as uid 4321)"));
    for (path, mode) in [(INSTALLED, 0o100755), (PROFILE_FILE, 0o100644)] {
        let file = std::fs::symlink_metadata(path).unwrap();
        assert_eq!((file.uid(), file.mode()), (0, mode), "{path}");
    }
    assert_eq!([world.read(PROFILE_FILE), world.read("/var/tmp/parsed")], [PROFILE; 2]);
    assert_eq!(
        world.read("/var/tmp/parser-calls"),
        format!("--skip-kernel-load --skip-cache\n--replace --write-cache {PROFILE_FILE}\n")
    );
    assert_eq!(launch().exits(0).stderr, "");
}

#[test]
fn a_container_on_ubuntu_isnt_sent_to_setup() {
    let world = ubuntu();
    as_root(&world, "rmdir /sys/kernel/security/apparmor");
    let output = world.command("jail").args(["--", "true"]).output();
    assert!(!output.exits(0).says(&["using landlock mode"]).stderr.contains("setup"));
}

#[test]
fn cargos_binary_starts_the_installed_copy_only_while_that_is_the_same_and_roots() {
    let world = ubuntu().in_mode(jail_tests::Mode::Landlock);
    assert_eq!(supervisor(&world), FROM_CARGO);
    as_root(&world, &format!("install {FROM_CARGO} {INSTALLED}"));
    assert_eq!(supervisor(&world), INSTALLED);
    as_root(&world, "chmod o+w /usr/local/bin");
    assert_eq!(supervisor(&world), FROM_CARGO);
    as_root(&world, &format!("chmod o-w /usr/local/bin; echo >>{INSTALLED}"));
    assert_eq!(supervisor(&world), FROM_CARGO);
}

#[test]
fn setup_changes_nothing_where_the_profile_would_be_unsafe_or_broken() {
    let world = ubuntu();
    for (spoil, mend, words) in [
        ("chmod g+w /usr/local/bin", "chmod g-w /usr/local/bin", "chmod go-w /usr/local/bin"),
        ("chown 4321 /usr/local", "chown 0 /usr/local", "other than root can change /usr/local,"),
        ("install -o 4321 /dev/null /usr/bin/jail", "rm /usr/bin/jail", "change /usr/bin/jail"),
        ("mv bin real; ln -s real bin", "rm bin; mv real bin", "/usr/local/bin is a link"),
        ("touch /var/tmp/refuse", "rm /var/tmp/refuse", "refused the profile: syntax error"),
        ("mv /etc/apparmor.d/abi .", "mv abi /etc/apparmor.d", "abi/4.0 is missing"),
        ("echo x >/etc/apparmor.d/jail", "rm /etc/apparmor.d/jail", "isn't jail's own profile"),
    ] {
        as_root(&world, &format!("cd /usr/local; {spoil}"));
        setup(&world).exits(125).says(&[words]);
        as_root(&world, &format!("cd /usr/local; {mend}"));
        assert!(!world.exists(INSTALLED) && !world.exists(PROFILE_FILE), "{spoil}");
    }
    let as_user = ["--reuid=4321", "/opt/jail/bin/jail", "setup"];
    let output = world.as_root("setpriv").args(as_user).output();
    output.exits(125).says(&["only root", "sudo /opt/jail/bin/jail setup"]);
    setup(&world).ok();
}

#[test]
fn setup_fails_if_a_user_still_has_no_namespaces() {
    let world = ubuntu();
    world.write("/var/tmp/load-does-nothing", "");
    let output = setup(&world);
    assert!(output.exits(1).stdout.contains("uid 4321 still has no namespaces mode"), "{output}");
}

#[test]
fn without_apparmor_setup_installs_the_binary_in_place_of_a_link_and_is_safe_to_repeat() {
    let world = machine();
    as_root(&world, &format!("ln -s {FROM_CARGO} {INSTALLED}"));
    assert!(setup(&world).ok().contains("needs no profile"));
    assert!(std::fs::symlink_metadata(INSTALLED).unwrap().is_file());
    assert!(!setup(&world).ok().contains("wrote") && !world.exists(PROFILE_FILE));
}
