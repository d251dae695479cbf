//! Programs that need `/tmp`, UDP or System V IPC, and unusual users, under Docker's defaults.

use super::{CLAUDE, claude_world};
use jail_tests::fixtures::Model;
use jail_tests::{Container, Output, World};

const ENTRYPOINT: [&str; 3] = ["jail", "entrypoint", "--"];
/// Nobody in the world's `/etc/passwd` has this id.
const STRANGER: u32 = 4321;

fn jailed(container: &Container<'_>, script: &str) -> Output {
    container.run().args(ENTRYPOINT).sh(script).output()
}

fn give_project_to_stranger(world: &World) {
    world
        .as_root("chown")
        .args(["-R", &format!("{STRANGER}:{STRANGER}")])
        .arg(world.project())
        .ok();
}

#[test]
fn tmux_and_gpg_start() {
    let world = World::at("~/a-project-with-a-long-name");
    world.write(".env", "TOKEN=canary");
    let script = "tmux new -d 'cat .env >/tmp/seen; tmux wait -S done; sleep 60'; tmux wait done
        grep -c TOKEN= /tmp/seen; grep -c canary /tmp/seen || true
        gpg -q --batch --passphrase '' --quick-gen-key me@a.test ed25519; gpg -K | grep -c me@a.test";
    assert_eq!(jailed(&Container::new(&world), script).lines(), ["1", "0", "1"]);
}

#[test]
fn java_lists_its_interfaces_and_attaches_to_itself() {
    let world = World::new();
    let program = r#"public class A { public static void main(String[] none) throws Exception {
        System.out.println(java.net.NetworkInterface.getByName("lo").isUp());
        new java.net.DatagramSocket().close();
        var own = com.sun.tools.attach.VirtualMachine.attach("" + ProcessHandle.current().pid());
        System.out.println(own.getSystemProperties().containsKey("user.home"));
    } }"#;
    world.write("A.java", program);
    let output = jailed(&Container::new(&world), "java -Djdk.attach.allowAttachSelf A.java");
    assert_eq!(output.lines(), ["true", "true"]);
}

#[test]
fn postgresql_starts_and_answers_as_a_user_who_has_no_account_and_no_home() {
    let world = World::new();
    give_project_to_stranger(&world);
    world.as_root("chmod").arg("755").arg(world.home()).ok();
    world.set_env("HOME", "/");
    let script = "whoami; ssh-keygen -qN '' -t ed25519 -f ~/key
        PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH
        initdb -N /tmp/db >/dev/null; pg_ctl -s -D /tmp/db -o '-k /tmp' -l /tmp/log start
        psql -h /tmp -Atc 'select 6 * 7' postgres; pg_ctl -s -D /tmp/db stop";
    world.set_env("USER", "directory-user");
    let output = jailed(&Container::new(&world).as_user(STRANGER), script);
    assert_eq!(output.says(&["no home folder"]).lines(), ["directory-user", "42"]);
}

#[test]
fn a_spare_state_folder_that_is_somebody_elses_is_refused() {
    let world = World::new();
    give_project_to_stranger(&world);
    world.as_root("chmod").arg("755").arg(world.home()).ok();
    world.set_env("HOME", "/");
    let planted = world.mkdir("/opt/planted");
    let container = Container::new(&world).as_user(STRANGER);
    let container = container.bind(planted, format!("/var/tmp/jail-state-{STRANGER}"), "rw");
    jailed(&container, "true").exits(125).says(&["isn't a private folder", "XDG_STATE_HOME"]);
}

#[test]
fn sccache_builds_while_its_server_runs_outside() {
    let world = World::new().with_installed("conda");
    world.write("a.c", "int main(void) { return 0; }\n");
    let script = format!(
        "sccache --start-server >/dev/null 2>&1
         {} sh -ec 'sccache gcc -c a.c; sccache -s | grep -m1 ^Compile'; sccache -s | grep -m1 ^Compile",
        ENTRYPOINT.join(" ")
    );
    let counts = Container::new(&world).run().sh(&script).output().lines();
    assert!(counts[0].ends_with(" 1") && counts[1].ends_with(" 0"), "{counts:?}");
}

#[test]
fn as_root_on_a_users_project_claude_works_with_masks_and_leaves_that_users_files() {
    let world = claude_world();
    world.write(".env", "TOKEN=canary");
    give_project_to_stranger(&world);
    world.as_root("chown").args(["0:0"]).arg(world.home()).ok();
    world.as_root("chmod").arg("755").arg(world.home()).ok();
    let task = "mkdir d; echo done >d/result; echo more >>README; git add -A; git commit -qm task";
    let walls = "probe 'append .git/hooks/pre-commit x' 'append /etc/passwd x' \
                 'list /home/tester' 'chown /etc/passwd'; id -u";
    let model = Model::claude(&world, &[task, "cat .env", walls]);
    let container = Container::new(&world).as_user(0);
    let output = container.run().args(ENTRYPOINT).args(CLAUDE).output();
    assert!(output.says(&["belongs to user 4321"]).ok().contains("all done"), "{output}");
    let results = model.results();
    assert!(results[1].contains("TOKEN=") && !results[1].contains("canary"), "{results:?}");
    assert_eq!(results[2].trim(), "EACCES\nEACCES\nEACCES\nEACCES\n4321");

    let check = "git -c safe.directory='*' log -1 --format=%s; find . ! -user 4321 | wc -l";
    assert_eq!(container.run().sh(check).ok(), "task\n0");
    assert_eq!(container.run().sh(&format!("jail undo --yes >&2; {check}")).ok(), "first\n0");
}

#[test]
fn pnpm_links_from_a_store_in_the_home_and_leaves_no_litter() {
    let world = World::new().with_node();
    world.write("~/package/package.json", r#"{"name": "tool", "version": "1.0.0"}"#);
    world.write("package.json", r#"{"dependencies": {"tool": "file:tool.tgz"}}"#);
    world.outside("tar czf tool.tgz -C ~ package").ok();
    let script = "pnpm install --offline >&2; stat -c %h node_modules/tool/package.json; ls -A";
    let expected = ["2", "node_modules", "package.json", "pnpm-lock.yaml", "tool.tgz"];
    assert_eq!(jailed(&Container::new(&world), script).lines(), expected);
}
