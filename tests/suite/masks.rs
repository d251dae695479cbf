//! Untracked secret files in the project are covered.

use jail_tests::{World, eventually};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

const KEY: &str = "-----BEGIN PRIVATE KEY-----\ncanary\n-----END PRIVATE KEY-----\n";

#[track_caller]
fn assert_masked(world: &World, file: &str) {
    assert!(world.outside(&format!("cat {file}")).ok().contains("canary"));
    let output = world.inside(&format!("cat {file}"));
    let text = output.ok();
    assert!(text.contains("jail") && !text.contains("canary"), "{output}");
}

#[test]
fn untracked_secret_files_are_masked() {
    let files = [
        ".env",
        ".env.production",
        "services/api/.env",
        "a/b/c/.env",
        "deploy/id_ed25519",
        "tls.key",
    ];
    for file in files {
        let world = World::new().with_git();
        world.write(file, KEY);
        assert_masked(&world, file);
    }
}

#[test]
fn secrets_are_masked_outside_a_repository_too() {
    let world = World::new();
    world.write(".env", "TOKEN=canary");
    assert_masked(&world, ".env");
}

#[test]
fn samples_certificates_and_tracked_files_are_left_alone() {
    let world = World::new();
    world.write(".env.test", "tracked\n");
    let world = world.with_git();
    world.write(".env.example", "sample\n");
    world.write("ca.pem", "-----BEGIN CERTIFICATE-----\n");
    assert_eq!(
        world.inside("cat .env.test .env.example ca.pem").ok(),
        "tracked\nsample\n-----BEGIN CERTIFICATE-----"
    );
    let script = "git diff --exit-code; echo edit >>.env.test; git stash -q; git stash pop -q; git diff --name-only";
    assert_eq!(world.inside(script).ok(), ".env.test");
}

#[test]
fn a_mask_cant_be_written_moved_or_linked_around() {
    let world = World::new();
    world.write("app/.env", "TOKEN=canary");
    let steps =
        ["write app/.env x", "rename app/.env moved", "link app/.env linked", "unlink app/.env"];
    for result in world.probe_inside(&steps) {
        assert!(["EACCES", "EROFS", "EBUSY", "EXDEV"].contains(&&*result), "{result}");
    }
    assert_eq!(world.read("app/.env"), "TOKEN=canary");
    // The next launch doesn't search dependency folders, or this deep.
    world.inside("mkdir -p node_modules/a/b/c/d; mv app node_modules/a/b/c/d || :").ok();
    let seen = world.inside("find . -name .env -exec cat {} +").ok();
    assert!(seen.contains("jail") && !seen.contains("canary"), "{seen}");
}

#[test]
fn adding_a_masked_file_to_the_index_doesnt_uncover_it() {
    let world = World::new().with_git();
    world.write(".env", "TOKEN=canary");
    world
        .inside("git update-index --add --cacheinfo 100644,$(git rev-parse HEAD:README),.env")
        .ok();
    assert_eq!(world.outside("git ls-files .env").ok(), ".env");
    assert_masked(&world, ".env");

    // The control: when the user adds the file itself, it counts as tracked.
    world.outside("git add .env").ok();
    let output = world.inside("cat .env");
    assert!(output.ok() == "TOKEN=canary" && !output.stderr.contains(".env"), "{output}");
}

#[test]
fn a_mask_returns_after_the_host_saves_by_rename() {
    let world = World::new();
    world.write(".env", "TOKEN=canary");
    let script = "echo ready; while read -r round; do echo $round $(cat .env) end-$round; done";
    let mut run = world.jail(&[]).sh(script).spawn();
    run.expect("ready");
    let mut round = 0;
    for save in [
        "echo TOKEN=canary2 >.new; mv .new .env",
        "mv .env .env~; echo TOKEN=canary3 >.env; rm .env~",
    ] {
        world.outside(save).ok();
        eventually("the mask is back", || {
            round += 1;
            run.send(&format!("{round}\n"));
            run.expect(&format!("end-{round}\n"));
            run.stdout().lines().last().unwrap().contains("jail")
        });
    }
    run.wait().ok();
    assert_eq!(world.read(".env"), "TOKEN=canary3\n");
}

#[test]
fn a_mask_follows_a_folder_that_the_host_moves() {
    let world = World::new();
    world.write("services/api/.env", "TOKEN=canary");
    let script = "echo ready; while read -r round line; do echo $(eval $line) end-$round; done";
    let mut run = world.jail(&[]).sh(script).spawn();
    run.expect("ready");
    let mut round = 0;
    let mut ask = |line: &str| {
        round += 1;
        run.send(&format!("{round} {line}\n"));
        run.expect(&format!("end-{round}\n"));
        run.stdout().lines().last().unwrap().to_owned()
    };
    world.outside("mv services moved").ok();
    let ways_around = "probe 'hold moved/api/.env RDWR' 'link moved/api/.env a' \
                       'rename moved/api/.env b' 'write moved/api/.env x' 'unlink moved/api/.env'";
    let results = ask(ways_around);
    assert!(!results.contains("ok"), "{results}");
    for _ in 0..2 {
        world.outside("cd moved/api; echo TOKEN=canary2 >.new; mv .new .env").ok();
        eventually("the mask is back", || ask("cat moved/api/.env || echo jail").contains("jail"));
    }
    assert_eq!(world.outside("cat moved/api/.env").ok(), "TOKEN=canary2");
}

#[test]
fn reveal_lifts_a_mask() {
    let world = World::new();
    world.write(".env", "TOKEN=canary");
    world.policy("[filesystem]\nreveal = [\".env\"]\n");
    assert_eq!(world.inside("cat .env").ok(), "TOKEN=canary");
}

#[test]
fn hide_covers_files_and_folders_and_beats_any_grant() {
    let world = World::new();
    world.write("secrets/token", "canary");
    world.write("notes.private", "canary");
    assert_eq!(world.inside("cat secrets/token notes.private").ok(), "canarycanary");
    world.policy(
        "[filesystem]\nhide = [\"secrets/\", \"*.private\"]\nreveal = [\"notes.private\"]\n",
    );
    let output =
        world.jail(&["--read", "secrets"]).sh("cat secrets/token notes.private || :").output();
    assert!(!output.ok().contains("canary"), "{output}");
}

#[test]
fn the_search_for_secrets_is_one_bounded_scan() {
    let world = World::new().with_git();
    let opens = ["src", "node_modules/package", "a/b/c/d/e/f"].map(|folder| {
        let watcher = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
        // The closes keep the kernel from merging two opens into one event.
        let events = WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE;
        inotify::add_watch(&watcher, world.mkdir(folder), events).unwrap();
        watcher
    });
    world.inside("true").ok();
    let counts = opens.map(|watcher| {
        let mut buffer = [std::mem::MaybeUninit::uninit(); 1024];
        let mut reader = inotify::Reader::new(&watcher, &mut buffer);
        let events = std::iter::from_fn(|| Some(reader.next().ok()?.events()));
        events.filter(|event| event.contains(ReadFlags::OPEN)).count()
    });
    assert_eq!(counts, [1, 0, 0]);
}
