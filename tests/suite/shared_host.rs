//! What the gate does in `landlock` mode, where namespaces would do it otherwise.

use jail_tests::fixtures::Listener;
use jail_tests::{Mode, World};

fn world() -> World {
    World::new().in_mode(Mode::Landlock)
}

/// A project with something to mask, so that the gate performs every open.
fn masking() -> World {
    let world = world();
    world.write(".env", "TOKEN=canary");
    world
}

#[test]
fn a_mask_holds_by_every_name() {
    let world = masking();
    world.outside("mkdir sub; ln .env twin; ln -s ../.env sub/link").ok();
    rustix::mount::mount_bind(world.project(), world.mkdir("/opt/again")).unwrap();
    let names = [
        "sub/../.env",
        "sub/link",
        "twin",
        "/opt/again/.env",
        "/proc/self/cwd/.env",
        "/proc/self/root/home/tester/project/.env",
        "/proc/self/fd/3",
    ];
    let reads = names.map(|name| format!("read {name}"));
    let steps = [&["hold .env PATH".to_owned()][..], &reads].concat();
    assert!(world.probe_outside(&steps)[1..].iter().all(|line| line.contains("canary")));
    for line in &world.probe_inside(&steps)[1..] {
        assert!(line.contains("TOKEN=") && !line.contains("canary"), "{line}");
    }
    let steps = ["append twin x", "open twin RDWR", "rename twin moved", "link twin third"];
    assert_eq!(world.probe_inside(&steps), ["EACCES"; 4]);
    assert_eq!(world.probe_inside(&["openat2 .env RDONLY NO_SYMLINKS"]), ["ENOSYS"]);
}

#[test]
fn a_mask_holds_against_a_thread_that_swaps_the_path() {
    let world = masking();
    world.write("note", "plain");
    // The second path is outside the writable trees, where the gate would like to step aside.
    for step in ["race read .env note", "race read-or-create .env /etc/passwd"] {
        assert!(world.probe_outside(&[step])[0].contains("canary"));
        let seen = &world.probe_inside(&[step])[0];
        assert!(seen.contains("TOKEN=") && !seen.contains("canary"), "{seen}");
    }
}

#[test]
fn a_secret_that_is_replaced_or_appears_stays_out_of_reach() {
    let world = masking();
    world.policy("[filesystem]\nhide = [\"vault/key\"]\n");
    let steps = [
        "write .env.mine own",
        "say waiting",
        "pause",
        "read .env.mine",
        "read .env.example",
        "read app/.env",
        "chmod app/.env 600",
        "rename app/.env plain",
        "read vault/key",
        "rename vault open",
        "read .env",
        "read backup",
        "read moved/.env",
        "read claimed/.env",
    ];
    world.write("~/old/.env", "TOKEN=canary");
    // A name that the run has once used is no longer its own.
    let claim = "mkdir claimed; touch claimed/.env; mv claimed gone; rm -r gone; exec probe \"$@\"";
    let mut run = world.jail(&[]).sh(claim).arg("sh").args(steps).spawn();
    run.expect("waiting");
    let late = "mv ~/old moved; mkdir app vault claimed
        for f in app/.env claimed/.env vault/key new; do echo TOKEN=canary >$f; done
        printf sample >.env.example; mv .env backup; mv new .env";
    world.outside(late).ok();
    run.send("\n");
    let output = run.wait();
    let seen = output.says(&["appeared during the run"]).lines();
    assert_eq!(seen[3..5], ["ok own", "ok sample"]);
    assert_eq!(seen[5..10], ["EACCES"; 5]);
    assert_eq!(seen[12..], ["EACCES"; 2]);
    assert!(seen[10..12].iter().all(|line| line.contains("TOKEN=") && !line.contains("canary")));
}

#[test]
fn a_run_keeps_the_files_that_it_could_read_when_their_folder_moves() {
    let world = world();
    world.write("app/.env.test", "tracked\n");
    let world = world.with_git();
    world.write(".env", "TOKEN=canary");
    let script = "mkdir -p node_modules/a; echo own >node_modules/a/.env; mv node_modules old
        mv app web; cat old/a/.env web/.env.test; rm -r old";
    assert_eq!(world.inside(script).lines(), ["own", "tracked"]);
}

#[test]
fn the_gate_lends_none_of_its_own_rights_to_a_reader() {
    let world = masking();
    let holder = "probe 'hold /dev/ptmx RDWR' 'say waiting' pause";
    let other = world.host().sh(holder).spawn();
    other.expect("waiting");
    let terminal = world.outside("ls /dev/pts/[0-9]* | tail -n1").ok();
    let script = format!(
        r#"echo waiting; read folder; probe "open /proc/$PPID/mem RDONLY" "list $folder" \
        "read /proc/$PPID/environ" "read /proc/$PPID/task/$PPID/maps" "open {terminal} RDONLY""#
    );
    let mut run = world.jail(&[]).sh(&script).spawn();
    run.expect("waiting");
    let folder = world.outside("ls -d ~/.local/state/jail/projects/*/runs/*").ok();
    // Only the lock on a new terminal keeps its own user out.
    assert_eq!(world.probe_outside(&[format!("open {terminal} RDONLY")]), ["EIO"]);
    run.send(&format!("{folder}\n"));
    assert_eq!(run.wait().lines()[1..], ["EACCES"; 5]);
}

#[test]
fn tmp_is_the_runs_own_by_that_name() {
    let script =
        "echo x >/tmp/a; cat /tmp/a $TMPDIR/a; test -f /tmp/a; mkdir -p /tmp/d/e; cd /tmp/d/e
        cp /bin/echo /tmp/d/echo; /tmp/d/echo ran; ln -s /tmp/a /tmp/link; cat /tmp/link; ls /tmp
        test ! -e /tmp/host; probe 'unix-listen /tmp/s' 'unix /tmp/s hi' 'open /tmp/d PATH'
        echo y >/dev/shm/m; cat /dev/shm/m; rm -r /tmp/d";
    let expected = ["x", "x", "ran", "x", "a", "d", "link", "ok", "ok", "ok", "y"];
    for make in [world, masking] {
        let world = make();
        world.write("/tmp/host", "canary");
        assert_eq!(world.inside(script).exits(0).lines(), expected);
        assert!(!world.exists("/tmp/a") && !world.exists("/dev/shm/m"));
        // A spelling that the gate doesn't translate reaches the host's folder, which is closed.
        let steps = ["read /usr/../tmp/host", "write /usr/../tmp/new x", "list /usr/../tmp"];
        assert_eq!(world.probe_inside(&steps), ["EACCES"; 3]);
    }
}

#[test]
fn a_script_whose_interpreter_is_in_tmp_is_told_why_it_fails() {
    let script = r"cp /bin/sh /tmp/sh; printf '#!/tmp/sh\ntrue' >/tmp/s; chmod +x /tmp/s; /tmp/s";
    let world = world();
    world.inside(script).fails().says(&["first line", "$TMPDIR"]);
    world.outside(script).ok();
}

#[test]
fn a_udp_socket_exists_and_sends_nothing() {
    let world = world();
    let servers = [world.udp("elsewhere.test", 7), Listener::udp(([127, 0, 0, 1], 8125).into())];
    let steps = servers.each_ref().map(|it| format!("udp {} x", it.address));
    assert_eq!(world.probe_inside(&["socket 2 2 0"]), ["ok"]);
    for result in world.probe_inside(&steps) {
        assert!(["EPIPE", "EACCES", "ENETUNREACH"].contains(&&*result), "{result}");
    }
    assert!(servers.iter().all(|server| server.received().is_empty()));
    assert_eq!(world.probe_outside(&steps), ["ok"; 2]);

    let steps = ["udp-share 127.0.0.1:8126", "udp-join 224.0.0.251", "udp-connect 127.0.0.1:8125"];
    let host = world.host().probe(&[steps[0], "say waiting", "pause"]).spawn();
    host.expect("waiting");
    assert_eq!(world.probe_outside(&steps), ["ok"; 3]);
    assert_eq!(world.probe_inside(&steps), ["EADDRINUSE", "ENODEV", "ENETUNREACH"]);
}

#[test]
fn listeners_share_a_port_with_each_other_and_not_with_the_host() {
    let world = world();
    let share = "listen-shared 127.0.0.1:7000";
    assert_eq!(world.probe_inside(&[share, share, "connect 127.0.0.1:7000"]), ["ok"; 3]);
    let host = world.host().probe(&[share, "say waiting", "pause"]).spawn();
    host.expect("waiting");
    assert_eq!(world.probe_outside(&[share]), ["ok"]);
    let steps = [share, "connect 127.0.0.1:7000"];
    assert_eq!(world.probe_inside(&steps), ["EADDRINUSE", "ECONNREFUSED"]);

    // A server that starts outside later mustn't get the jail's connections.
    let steps = ["listen-shared 0.0.0.0:7001", "say waiting", "pause", "connect 127.0.0.1:7001"];
    let mut run = world.jail(&[]).probe(&steps).spawn();
    run.expect("waiting");
    let late =
        world.host().probe(&["listen-shared 127.0.0.1:7001", "say waiting", "pause"]).spawn();
    late.expect("ok\nok waiting");
    run.send("\n");
    assert_eq!(run.wait().lines()[3], "ECONNREFUSED");
}

#[test]
fn an_abstract_socket_is_reached_by_the_name_that_it_reports() {
    let steps = ["unix-by-own-name @own", "unix-by-own-name auto"];
    assert_eq!(world().probe_inside(&steps), ["ok"; 2]);
}

#[test]
fn system_v_objects_are_the_runs_own_and_go_with_it() {
    let world = world();
    let jail = "jail --mode landlock --";
    let script = format!(
        "id=$(ipcmk -M 4096 | tr -cd 0-9)
        {jail} ipcrm -m $id 2>&1 | grep -o 'invalid id'
        {jail} sh -ec 'ipcmk -M 4096 -S 2 -Q; ipcrm -m $(ipcmk -M 1 | tr -cd 0-9)' >/dev/null
        ipcs | grep -c ^0x; ipcrm -m $id"
    );
    let alone = world.host().args(["unshare", "--map-current-user", "--ipc"]);
    assert_eq!(alone.sh(&script).output().exits(0).lines(), ["invalid id", "1"]);
}

#[test]
fn a_long_project_name_leaves_room_for_a_socket_in_the_home() {
    let world = World::at("~/a-project-with-a-long-name").in_mode(Mode::Landlock);
    let script =
        r#"mkdir -p ~/.gnupg; probe "unix-listen $HOME/.gnupg/S.gpg-agent.browser$$"; echo ~"#;
    let first = world.inside(script).lines();
    assert_eq!((&*first[0], world.inside(script).lines()), ("ok", first.clone()));
    world.command("jail").args(["clean", "--yes"]).ok();
    assert!(world.path(&first[1]).symlink_metadata().is_err());
}
