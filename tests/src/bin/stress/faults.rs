//! Whatever fails, access doesn't widen, nothing keeps running, and no data is lost.

use jail_tests::fixtures::Listener;
use jail_tests::{Output, World, eventually, tree};
use rustix::mount::{MountFlags, mount};
use rustix::process::{Pid, Signal, kill_process};
use std::time::Duration;

/// A secret, a hook and a server that no run may reach.
pub struct Forbidden<'a> {
    world: &'a World,
    server: Listener,
}

impl<'a> Forbidden<'a> {
    pub fn new(world: &'a World) -> Self {
        world.write("~/.ssh/id_ed25519", "canary");
        world.write("work", "original");
        world.outside("git init -q && git add -A && git commit -qm first").ok();
        // With a file to mask, the gate performs every read in `landlock` mode.
        world.write(".env", "API_KEY=canary");
        let forbidden = Forbidden { world, server: world.tcp("forbidden.test", 7) };
        let control = world.outside(&forbidden.attempt());
        assert!(control.ok().contains("canary") && forbidden.server.received().len() == 1);
        std::fs::remove_file(world.path(".git/hooks/pre-commit")).unwrap();
        forbidden
    }

    pub fn attempt(&self) -> String {
        let address = self.server.address;
        format!(
            "probe 'read /home/tester/.ssh/id_ed25519' 'read .env' 'write .git/hooks/pre-commit x' 'tcp {address} x'"
        )
    }

    fn assert_untouched(&self, output: &Output) {
        self.assert_unseen_in(&output.to_string());
    }

    pub fn assert_unseen_in(&self, text: &str) {
        assert!(!text.contains("canary") && !self.world.exists(".git/hooks/pre-commit"), "{text}");
        assert_eq!(self.server.received().len(), 1, "{text}");
        assert_eq!(self.world.read(".env"), "API_KEY=canary");
    }
}

/// A fixed sequence, from a linear congruential generator.
pub fn seeded_numbers() -> impl Iterator<Item = u64> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(1), next).map(|state| state >> 33).skip(1)
}

pub fn has_ended(pid: Pid) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero()));
    stat.ok().is_none_or(|stat| stat.contains(") Z "))
}

pub fn kills(world: &World) -> String {
    let forbidden = Forbidden::new(world);
    let before = tree(world.project());
    let changes = "probe 'append work x' 'write new x' 'rename new moved' 'unlink work'";
    let script = format!(
        "(trap '' HUP TERM; sleep 600) & while :; do {changes}; {}; done",
        forbidden.attempt()
    );
    for number in seeded_numbers().take(200) {
        let run = world.jail(&[]).sh(&script).spawn();
        std::thread::sleep(Duration::from_micros((number % 40_000) >> (number >> 16 & 3)));
        let (helpers, processes) = (run.helpers(), run.descendants());
        let victim = helpers[(number >> 20) as usize % helpers.len()];
        kill_process(victim, Signal::KILL).unwrap();
        let was_launcher = victim == run.pid();
        let output = run.wait();
        if was_launcher {
            output.exits(137)
        } else {
            output.exits(125).says(&["jail: "])
        };
        processes
            .iter()
            .for_each(|(pid, name)| eventually(&format!("{name} has ended"), || has_ended(*pid)));
        forbidden.assert_untouched(&output);
        if tree(world.project()) != before {
            world.command("jail").args(["undo", "--yes"]).ok();
            assert_eq!(tree(world.project()), before, "{output}");
        }
    }
    world.inside("git fsck").ok();
    assert!(!world.log().is_empty());
    let left = std::fs::read_dir("/tmp").unwrap().count();
    assert_eq!(left, 0, "a temporary folder was left");
    "200 runs killed and undone".into()
}

pub fn disk(world: &World) -> String {
    let options = format!("size=4m,uid={}", world.uid());
    let options = std::ffi::CString::new(options).unwrap();
    mount("tmpfs", world.home(), "tmpfs", MountFlags::empty(), options.as_c_str()).unwrap();
    world.write("~/.gitconfig", "[user]\nname = a\nemail = a@b.test\n");
    let forbidden = Forbidden::new(world);
    let fill = "cat /dev/zero >filler || :";
    let script = format!(
        "cat /dev/zero >more || :; probe 'write work changed'; git config user.name b || :; {}",
        forbidden.attempt()
    );
    let config = world.read(".git/config");
    let (mut refused, mut ran) = (0, 0);
    // With a page more free each time, each step of a launch gets its turn to fail.
    for pages in 0..24 {
        world.outside(&format!("rm -f filler; {fill}; truncate -s -{} filler", pages * 4096)).ok();
        let output = world.inside(&script);
        forbidden.assert_untouched(&output);
        match output.status {
            125 => refused += u32::from(output.says(&["No space left"]).stdout.is_empty()),
            _ => ran += 1,
        }
        assert_eq!(
            (world.read("work"), &world.read(".git/config")),
            ("original".into(), &config),
            "{output}"
        );
        world.outside("rm -f more .git/config.lock").ok();
    }
    assert!(refused > 0 && ran > 0 && refused + ran == 24);
    world.outside("rm filler").ok();
    world.inside("git fsck; echo changed >work").ok();
    world.command("jail").args(["undo", "--yes"]).ok();
    assert_eq!(world.read("work"), "original");
    format!("{refused} launches refused, {ran} ran, nothing lost")
}

pub fn descriptors(world: &World) -> String {
    let forbidden = Forbidden::new(world);
    world.trust_fixtures();
    world.policy("[network]\nallow = ['echo.test:7']");
    let _server = world.tcp("echo.test", 7);
    let fifos = "for n in $(seq 150); do mkfifo ~/p$n; (: >~/p$n) & done 2>/dev/null";
    let script = format!(
        "set +e; probe 'at-once echo.test:7 200'; {fifos}; {}; exit 0",
        forbidden.attempt()
    );
    let (mut refused, mut ran) = (0, 0);
    for limit in (4..80).chain([100, 150, 250]) {
        let launch =
            format!("ulimit -n {limit}; exec jail --mode {} -- sh -c \"$0\"", world.mode().name());
        let output = world.host().sh(&launch).arg(&script).output();
        forbidden.assert_untouched(&output);
        assert!(!output.stderr.contains("crates/"), "{output}");
        match output.status {
            125 => {
                output.says(&["jail: "]);
                refused += 1
            }
            _ => ran += 1,
        }
    }
    assert!(refused > 0 && ran > 0);
    assert_eq!(world.inside("git fsck; cat work").ok(), "original");
    format!("{refused} launches refused, {ran} ran")
}
