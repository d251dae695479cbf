//! Load and faults for the relay, the broker, the historian and the gate's reads.

use crate::faults::{Forbidden, has_ended, seeded_numbers};
use crate::load::{MAX_MEBIBYTES, growth, scales};
use jail_tests::{World, eventually, memory_of};
use rustix::process::{Signal, kill_process};
use std::time::{Duration, Instant};

const HELPERS: [&str; 6] = ["init", "egress", "subreaper", "relay", "broker", "historian"];

/// Two branches that differ in a protected file, and a key for the broker to sign with.
fn with_branches_and_a_key(world: &World) {
    let set_up = r#"git init -q; mkdir .vscode
        put() { echo "$1" >.vscode/settings.json; git add .vscode; git commit -qm "$1"; }
        put one; git switch -qc topic; put two; git switch -q main
        ssh-keygen -qN '' -t ed25519 -f ~/key
        git config --global gpg.format ssh; git config --global user.signingkey ~/key"#;
    world.outside(set_up).ok();
    world.policy("include = ['sign']");
}

pub fn reads(world: &World) -> String {
    world.write(".env", "API_KEY=canary\n");
    world.write("plain", "text\n");
    scales(world, |size| {
        format!(
            "cp plain /tmp; yes '.env plain /tmp/plain' | head -n {} | xargs cat | grep canary || :
             for n in $(seq {}); do test -f /tmp/plain; done",
            size * 10_000,
            size * 1000
        )
    })
}

pub fn screen(world: &World) -> String {
    let flood = |megabytes: usize| {
        // The filter drops the clipboard query, so that the test's own screen stays small.
        let script = format!(
            r#"yes "$(printf '\033]52;c;?\007')" | tr -d '\n' | head -c {megabytes}000000
               printf '\007'; echo fin''ished; read line"#
        );
        let start = Instant::now();
        let mut terminal =
            world.terminal(&["jail", "--mode", world.mode().name(), "--", "sh", "-c", &script]);
        terminal.expect("finished");
        let processes = terminal.descendants().into_iter().map(|(pid, _)| pid);
        let mebibytes = processes.chain([terminal.leader()]).map(memory_of).sum::<f64>() / 1024.0;
        assert!(mebibytes < MAX_MEBIBYTES && !terminal.screen().contains("]52;"), "{mebibytes}");
        (start.elapsed().as_secs_f64(), mebibytes)
    };
    let [(usual, _), (tenfold, mebibytes)] = [9, 90].map(flood);
    format!("{}, {mebibytes:.1} MiB", growth(usual, tenfold))
}

pub fn signatures(world: &World) -> String {
    with_branches_and_a_key(world);
    let measured = scales(world, |size| {
        format!("for n in $(seq {}); do git commit -q --allow-empty -m $n; done", size * 30)
    });
    let signed = "git cat-file --batch-all-objects --batch | grep -ac 'BEGIN SSH SIGNATURE'";
    assert_eq!(world.outside(signed).ok(), "330");
    measured
}

pub fn switches(world: &World) -> String {
    with_branches_and_a_key(world);
    let round =
        "git switch -q topic; grep -q two .vscode/*; git switch -q main; grep -q one .vscode/*";
    let measured = scales(world, |size| format!("for n in $(seq {}); do {round}; done", size * 20));
    assert_eq!(world.outside("git status --short").ok(), "");
    measured
}

/// A traced call must neither lose a signal nor a child's status.
pub fn signals(world: &World) -> String {
    let script = r#"cp /bin/sh /tmp/sh; mkdir /tmp/d
        for n in $(seq 500); do
            /tmp/sh -c 'cd /tmp/d; exit 7' & first=$!
            /tmp/sh -c 'while :; do test -d /tmp/d; done' & second=$!
            kill -STOP $second; kill -CONT $second; kill $second
            wait $first; test $? = 7 || echo lost a status
            wait $second; test $? = 143 || echo lost a signal
        done 2>/dev/null"#;
    assert_eq!(world.jail(&[]).args(["bash", "-c", script]).ok(), "");
    "1,000 processes ended as they should".into()
}

pub fn kills(world: &World) -> String {
    with_branches_and_a_key(world);
    let forbidden = Forbidden::new(world);
    let work = "git switch -q topic; git switch -q main; git commit -q --allow-empty -m signed";
    let script =
        format!("echo st''arted; while :; do {work}; cd /tmp; cd -; {}; done", forbidden.attempt());
    let state = "git rev-parse main topic; git symbolic-ref HEAD; cat .vscode/* work";
    let before = world.outside(state).ok();
    let (mut victims, mut spared) = (std::collections::BTreeSet::new(), 0);
    for number in seeded_numbers().take(100) {
        let mode = world.mode().name();
        let mut terminal = world.terminal(&["jail", "--mode", mode, "--", "sh", "-c", &script]);
        terminal.expect("started");
        std::thread::sleep(Duration::from_micros(number % 150_000));
        let processes = terminal.descendants();
        let helpers =
            Vec::from_iter(processes.iter().filter(|(_, name)| HELPERS.contains(&name.as_str())));
        let (victim, name) = helpers[(number >> 20) as usize % helpers.len()];
        victims.insert(name.clone());
        // A helper that serves one request may have ended by itself.
        let _ = kill_process(*victim, Signal::KILL);
        // Without the broker or the historian the run goes on, and is refused their work.
        std::thread::sleep(Duration::from_millis(30));
        forbidden.assert_unseen_in(&terminal.screen());
        drop(terminal);
        for (pid, name) in &processes {
            eventually(&format!("{name} has ended"), || has_ended(*pid));
        }
        let undone = world.command("jail").args(["undo", "--yes"]).output();
        world.outside("find .git -name '*.lock' -delete; git fsck --no-dangling").ok();
        if undone.status != 0 {
            // With the supervisor dead too, nothing marks the run's end, so undo spares the latest files.
            undone.exits(1).says(&["cut short", "left "]);
            world.outside("grep -qx -e one -e two .vscode/settings.json; git reset -q --hard").ok();
            spared += 1;
        }
        assert_eq!(world.outside(state).ok(), before, "{undone}");
    }
    let victims = Vec::from_iter(victims).join(", ");
    format!("100 runs killed by way of {victims}; undo named what it left in {spared}")
}
