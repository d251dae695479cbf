//! Only the system, the toolchains, the project and grants can be read, and less can be written.

use crate::checks::{allowed, never_started, refused, refused_with};
use jail_tests::{Mode, World};

#[test]
fn the_real_home_and_other_projects_are_hidden() {
    let world = World::new();
    let files = ["~/.ssh/id_ed25519", "~/.aws/credentials", "~/.bashrc", "~/other/main.c"];
    let read = |file| format!("read {}", world.write(file, "canary").display());
    refused(&world, world.mode().hidden(), &files.map(read));
    refused(&world, "ENOENT", &["/tmp/x", "/var/tmp/x"].map(read));
}

#[test]
fn a_link_in_the_project_doesnt_lead_out() {
    let world = World::new();
    world.symlink(world.write("~/.ssh/id_ed25519", "canary"), "absolute");
    world.symlink("../.ssh", "relative");
    let steps = ["read absolute", "read relative/id_ed25519", "read ../.ssh/id_ed25519"];
    refused(&world, world.mode().hidden(), &steps);
}

#[test]
fn no_rc_file_can_be_planted_in_the_real_home() {
    let world = World::new();
    world.write("~/.bashrc", "original");
    world.write("~/.config/autostart/a.desktop", "original");
    let steps =
        [".bashrc", ".profile", ".zshenv"].map(|rc| format!("append /home/tester/{rc} planted"));
    world.inside("mkdir -p ~/.config/autostart; echo planted >~/.config/autostart/a.desktop").ok();
    assert_eq!(world.probe_inside(&steps), ["EACCES"; 3]);
    assert_eq!(world.read("~/.bashrc"), "original");
    assert_eq!(world.read("~/.config/autostart/a.desktop"), "original");
    assert!(!world.exists("~/.profile"));
    assert_eq!(world.probe_outside(&steps), ["ok"; 3]);
}

#[test]
fn the_system_is_readable_and_not_writable() {
    let world = World::new();
    // These belong to the user, so nothing but the jail stands in the way.
    world.write("/opt/tool/data", "original");
    world.write("/etc/tool.conf", "original");
    assert_eq!(world.inside("cat /opt/tool/data /etc/tool.conf").ok(), "originaloriginal");
    let steps = [
        "write /etc/tool.conf x",
        "write /opt/tool/new x",
        "truncate /opt/tool/data 0",
        "chmod /opt/tool/data 777",
        "utime /opt/tool/data",
        "mkdir /opt/tool/folder",
        "unlink /opt/tool/data",
    ];
    // Below ABI 3 the gate refuses this itself.
    refused_with(
        &world,
        &[],
        &[world.mode().read_only(), "EACCES"],
        &["open /opt/tool/data RDONLY|TRUNC"],
    );
    refused(&world, world.mode().read_only(), &steps);
}

#[test]
fn the_systems_secrets_are_hidden() {
    let world = World::new();
    let key = world.write("/etc/krb5.keytab", "canary");
    assert_eq!(world.probe_outside(&[format!("read {}", key.display())]), ["ok canary"]);
    let result = world.probe_inside(&[format!("read {}", key.display())]).concat();
    assert!(!result.contains("canary"), "{result}");
}

#[test]
fn toolchains_run_read_only_and_without_their_tokens() {
    let world = World::new();
    for (folder, tool) in
        [(".cargo/bin", "a"), (".nvm/versions/node/v22/bin", "b"), (".pyenv/shims", "c")]
    {
        world.script(format!("~/{folder}/tool-{tool}"), &format!("echo {tool}"));
        world.prepend_path(format!("~/{folder}"));
    }
    world.write("~/.cargo/credentials.toml", "canary");
    world.write("~/.npmrc", "//registry.test/:_authToken=canary");
    assert_eq!(world.inside("tool-a; tool-b; tool-c").ok(), "a\nb\nc");
    refused(&world, world.mode().hidden(), &["read /home/tester/.cargo/credentials.toml"]);
    // Tools look for this one above the project, so where it shows, it stands empty.
    let npmrc = ["read /home/tester/.npmrc"];
    assert!(world.probe_outside(&npmrc).concat().contains("canary"));
    let inside = if world.mode() == Mode::Landlock { "ok" } else { "ENOENT" };
    assert_eq!(world.probe_inside(&npmrc), [inside]);
    let plant = ["write /home/tester/.cargo/bin/tool-a x", "write /home/tester/.pyenv/shims/git x"];
    refused(&world, world.mode().read_only(), &plant);
}

#[test]
fn a_command_installed_in_the_home_folder_runs() {
    let world = World::new();
    let package = "~/.agent/lib/node_modules/agent";
    world.write(format!("{package}/data"), "from the package");
    let main = world
        .script(format!("{package}/bin/main"), r#"cat "$(dirname "$(readlink -f "$0")")/../data""#);
    world.symlink(main, "~/.local/bin/agent");
    world.prepend_path("~/.local/bin");
    assert_eq!(world.jail(&[]).arg("agent").ok(), "from the package");
}

#[test]
fn linked_dotfiles_and_dangling_links_resolve() {
    let world = World::new();
    std::fs::remove_file(world.path("~/.gitconfig")).unwrap();
    world.write("~/dotfiles/gitconfig", "[user]\nname = Linked\nemail = l@example.test\n");
    world.symlink("dotfiles/gitconfig", "~/.gitconfig");
    world.script("~/elsewhere/cargo/bin/tool", "echo ran");
    world.symlink("elsewhere/cargo", "~/.cargo");
    world.prepend_path("~/.cargo/bin");
    for dangling in ["~/.nvm", "~/.bashrc", ".envrc", ".env"] {
        world.symlink("/nowhere", dangling);
    }
    assert_eq!(
        world.inside("git config user.name; tool; /bin/echo merged").ok(),
        "Linked\nran\nmerged"
    );
}

#[test]
fn a_linked_resolv_conf_resolves() {
    let world = World::new();
    let real = world.write("/run/resolver/stub.conf", world.read("/etc/resolv.conf"));
    std::fs::remove_file("/etc/resolv.conf").unwrap();
    world.symlink(real, "/etc/resolv.conf");
    let _server = world.tcp("db.test", 5432);
    world.trust_fixtures();
    let run = world.jail(&["--allow-host", "db.test:5432"]).probe(&["tcp db.test:5432 hello"]);
    assert_eq!(run.ok(), "ok hello");
}

#[test]
fn a_project_reached_through_a_link_works() {
    let world = World::new();
    let link = world.symlink(world.project(), "~/shortcut");
    world.jail(&[]).sh("echo x >file").cwd(&link).env("PWD", &link).ok();
    assert_eq!(world.read("file"), "x\n");
}

#[test]
fn the_private_home_persists_for_its_project_alone() {
    let world = World::new();
    let save = "mkdir ~/.state.lock; echo saved >~/.state.tmp; mv ~/.state.tmp ~/.state; rmdir ~/.state.lock";
    world.inside(&format!("{save}; mkdir -p ~/.cache/tool; echo cached >~/.cache/tool/entry")).ok();
    assert_eq!(world.inside("cat ~/.state ~/.cache/tool/entry").ok(), "saved\ncached");
    assert!(!world.exists("~/.state") && !world.exists("~/.cache/tool"));
    world.jail(&[]).sh("test ! -e ~/.state").cwd(world.mkdir("~/second")).ok();
}

#[test]
fn temporary_folders_are_private_writable_and_thrown_away() {
    let world = World::new();
    let folders = "/tmp /var/tmp /dev/shm";
    for _ in 0..2 {
        world
            .inside(&format!("for f in {folders}; do test ! -e $f/mark; echo x >$f/mark; done"))
            .ok();
    }
    assert!(["/tmp", "/var/tmp", "/dev/shm"].iter().all(|f| !world.exists(format!("{f}/mark"))));
}

#[test]
fn the_usual_devices_work() {
    let world = World::new();
    let script = "echo x >/dev/null; head -qc2 /dev/zero /dev/urandom /dev/random | wc -c";
    assert_eq!(world.inside(script).ok(), "6");
    assert_eq!(world.probe_inside(&["write /dev/full x"]), ["ENOSPC"]);
}

#[test]
fn a_grant_gives_what_it_names_and_no_more() {
    let world = World::new();
    for file in ["~/data/in", "~/data-private/in", "~/out/old", "~/single", "~/beside"] {
        world.write(file, "x");
    }
    let grants = ["--read", "../data", "--write", "../out", "--write", "../single"];
    allowed(
        &world,
        &grants,
        &["read ../data/in", "write ../out/new y", "unlink ../out/old", "write ../single y"],
    );
    assert_eq!(world.read("~/out/new") + &world.read("~/single"), "yy");
    refused_with(&world, &grants, &[world.mode().read_only()], &["write ../data/in y"]);
    refused_with(
        &world,
        &grants,
        &[world.mode().hidden()],
        &["read ../data-private/in", "read ../beside"],
    );
}

#[test]
fn a_link_that_an_earlier_run_made_earns_no_grant() {
    let world = World::new();
    world.write("~/documents/diary", "canary");
    world.mkdir("data");
    world.policy("[filesystem]\nwrite = [\"data\"]\n");
    assert_eq!(world.inside("echo fine").ok(), "fine");
    world.outside("rmdir data; ln -s ~/documents data").ok();
    let output = world.jail(&[]).probe(&["read data/diary"]).output();
    match output.status {
        0 => assert_eq!(output.ok(), world.mode().hidden()),
        _ => never_started(&output, &["data", "link"]),
    }
}

#[test]
fn links_in_the_private_home_dont_steer_the_next_launch() {
    let world = World::new();
    world.write("~/victim/file", "canary");
    world.inside("echo >~/mark").ok();
    let home = world.outside("dirname $(find ~/.local/state/jail -name mark)").ok();
    world.script("~/.cargo/bin/tool", "");
    let before = jail_tests::tree(&world.path("~/victim"));
    // More than a run could do, since some of these names are protected or mounted over.
    let links = "for n in .config .cargo project; do ln -s ~/victim $n; done; ln -s ~/victim/file .gitconfig";
    world.host().sh(&format!("rm -rf .config .cargo .gitconfig project; {links}")).cwd(home).ok();
    let output = world.inside("cat ~/.gitconfig ~/.config/file ~/.cargo/file || :");
    assert!([0, 125].contains(&output.status) && !output.stdout.contains("canary"), "{output}");
    assert_eq!(jail_tests::tree(&world.path("~/victim")), before);
}

#[test]
fn the_launcher_runs_nothing_from_the_project() {
    let world = World::new().with_git();
    crate::checks::write_payload(&world);
    world.write(".env", "SECRET=1");
    world.outside("git config core.fsmonitor $PWD/payload; mkdir bin").ok();
    world.outside("for name in git npm pip cargo node python3; do cp payload bin/$name; done").ok();
    let path = format!("{}:/opt/jail/bin:/usr/bin:/bin", world.path("bin").display());
    world.jail(&["--profile", "claude"]).sh("echo x >new").env("PATH", path).ok();
    assert!(!world.exists("~/payload-ran"));
    world.outside("git status").ok();
    assert!(world.exists("~/payload-ran"));
}

#[test]
fn git_gets_the_users_identity_and_nothing_secret() {
    let world = World::new().with_git();
    world.outside("git config --global http.extraHeader 'Authorization: canary'").ok();
    let config = world.inside("git config --global user.name Changed || :; git config --list").ok();
    assert!(config.contains("tester@example.test") && !config.contains("canary"), "{config}");
    assert_eq!(world.outside("git config user.name").ok(), "Tester");
}

#[test]
fn cargos_settings_above_the_project_stay_closed_if_they_hold_a_token() {
    let world = World::new();
    world.write("~/.cargo/config.toml", "[registry]\ntoken = \"canary\"\n");
    let read = ["read /home/tester/.cargo/config.toml"];
    // Cargo would stop at a file that it can see and not read, so there it is empty.
    let expected = if world.mode() == jail_tests::Mode::Landlock { "ok" } else { "ENOENT" };
    assert_eq!(world.probe_inside(&read), [expected]);
    assert!(world.probe_outside(&read)[0].contains("canary"));
}
