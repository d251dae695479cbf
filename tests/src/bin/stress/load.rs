//! The usual size and then ten times that: time grows with the work, and nothing else does.

use jail_tests::fixtures::respond;
use jail_tests::{Run, World, memory_of};
use std::fmt;
use std::time::Instant;

/// Half as much again is left for noise.
const MAX_GROWTH: f64 = 15.0;
pub const MAX_MEBIBYTES: f64 = 48.0;
const MAX_DESCRIPTORS: usize = 400;
const MAX_LOG_BYTES: usize = 4 << 20;

/// What the supervisor and its helpers hold once some work is done.
struct Held {
    mebibytes: f64,
    descriptors: usize,
    seconds: f64,
    summary: String,
}

impl fmt::Display for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1} MiB, {} descriptors", self.mebibytes, self.descriptors)
    }
}

fn after(world: &World, script: &str) -> Held {
    let start = Instant::now();
    let run = world.jail(&[]).sh(&format!("{script}\necho finished; read line || :")).spawn();
    run.expect("finished");
    let (seconds, helpers) = (start.elapsed().as_secs_f64(), run.helpers());
    let count = |pid: &rustix::process::Pid| {
        std::fs::read_dir(format!("/proc/{}/fd", pid.as_raw_nonzero())).unwrap().count()
    };
    let mebibytes = helpers.iter().copied().map(memory_of).sum::<f64>() / 1024.0;
    let descriptors = helpers.iter().map(count).sum();
    let output = run.wait();
    assert_eq!(output.ok(), "finished", "{output}");
    let held = Held { mebibytes, descriptors, seconds, summary: output.stderr };
    assert!(mebibytes < MAX_MEBIBYTES && descriptors < MAX_DESCRIPTORS, "{held}");
    assert!(world.command("jail").args(["log", "--json"]).ok().len() < MAX_LOG_BYTES);
    held
}

pub fn growth(usual: f64, tenfold: f64) -> String {
    assert!(tenfold / usual < MAX_GROWTH, "{usual:.3} s, and then {tenfold:.3} s");
    format!("{:.1}x the time", tenfold / usual)
}

/// `script` is given 1 and then 10.
pub fn scales(world: &World, script: impl Fn(usize) -> String) -> String {
    let [usual, tenfold] = [1, 10].map(|size| after(world, &script(size)));
    format!("{}, {tenfold}", growth(usual.seconds, tenfold.seconds))
}

/// Keeps quiet unless a step fails.
fn quietly(steps: &str) -> String {
    format!("probe {steps} | grep -v ^ok || :")
}

fn seconds(run: impl Fn() -> Run) -> f64 {
    let time = |_| {
        let start = Instant::now();
        run().ok();
        start.elapsed().as_secs_f64()
    };
    (0..5).map(time).fold(f64::INFINITY, f64::min)
}

pub fn files(world: &World) -> String {
    let fill = |folders: std::ops::Range<usize>| {
        for folder in folders {
            let first = world.write(format!("src/{}/{folder}/0.c", folder / 100), "");
            // Links, which are quicker to make and to remove, and the same to a launch.
            (1..1000).for_each(|name| {
                std::fs::hard_link(&first, first.with_file_name(format!("{name}.c"))).unwrap()
            });
        }
        seconds(|| world.jail(&[]).arg("true"))
    };
    format!("{}, {}", growth(fill(0..100), fill(100..1000)), after(world, ":"))
}

pub fn operations(world: &World) -> String {
    let round = quietly("'churn 1000'");
    scales(world, |size| {
        format!("for n in $(seq {}); do mkdir {size}-$n; (cd {size}-$n; {round}); done", size * 50)
    })
}

pub fn requests(world: &World) -> String {
    world.trust_fixtures();
    world.set_env("API_KEY", "made-up");
    world.policy(
        "[network]\nallow = ['api.test']\n[[credential]]\nenv = 'API_KEY'\nhosts = ['api.test']",
    );
    let server = world.https("api.test", |_| respond(200, ""));
    let curl = r#"curl -fsS --fail-early -H "Authorization: Bearer $API_KEY" "https://api.test"#;
    let measured = scales(world, |size| format!("{curl}/[1-{}]\"", size * 10_000));
    assert_eq!(server.requests().len(), 110_000);
    measured
}

pub fn connections(world: &World) -> String {
    world.trust_fixtures();
    world.policy("[network]\nallow = ['echo.test:7']");
    let _server = world.tcp("echo.test", 7);
    scales(world, |size| quietly(&format!("'in-turn echo.test:7 {}'", size * 1000)))
}

pub fn jails(world: &World) -> String {
    world.trust_fixtures();
    world.policy("[network]\nallow = ['echo.test:7']");
    let _server = world.tcp("echo.test", 7);
    let at_once = |count: usize, round: usize| {
        let start = |number: usize| {
            let folder = world.mkdir(format!("{round}-{count}-{number}"));
            let enter = format!("chdir {}", folder.display());
            let steps = [
                "say ready",
                "pause",
                &enter,
                "churn 1000",
                "write a x",
                "rename a b",
                "in-turn echo.test:7 50",
            ];
            world.jail(&[]).probe(&steps).spawn()
        };
        let began = Instant::now();
        let mut runs: Vec<_> = (0..count).map(start).collect();
        runs.iter().for_each(|run| run.expect("ready"));
        runs.iter_mut().for_each(|run| run.send("\n"));
        for lines in runs.into_iter().map(|run| run.wait().lines()) {
            assert!(lines.iter().all(|line| line.starts_with("ok")), "{lines:?}");
        }
        began.elapsed().as_secs_f64()
    };
    let fastest = |count| (0..3).map(|round| at_once(count, round)).fold(f64::INFINITY, f64::min);
    growth(fastest(5), fastest(50))
}

pub fn flood(world: &World) -> String {
    let script = "probe 'write .envrc x' 'tcp first.test:22 x' >/dev/null
        seq -f 'write .envrc.%g x' 100000 | xargs -d '\n' probe | grep -v EACCES || :
        seq -f 'connect %g.flood.test:22' 100000 | xargs -d '\n' probe >/dev/null";
    let held = after(world, script);
    let log = world.command("jail").arg("log").ok();
    for first in [".envrc", "first.test:22"] {
        assert!(
            held.summary.contains(&format!("{first}:")) && log.contains(&format!("{first} (")),
            "{}",
            held.summary
        );
    }
    format!("{held}, a log of {} KiB", log.len() >> 10)
}
