//! What is measured. Each row prepares a world, and returns the function that takes one sample.

use crate::{Side, Unit, installs, terminal};
use jail_tests::fixtures::respond_in_parts;
use jail_tests::{Run, Terminal, World, memory_of};
use rustix::time::{ClockId, clock_gettime};
use std::io::Write;
use std::net::TcpListener;
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

pub type Sample = Box<dyn Fn(Side<'_>) -> f64>;

pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    pub unit: Unit,
    pub rounds: u32,
    pub prepare: fn(&World) -> Sample,
}

const fn row(
    name: &'static str,
    title: &'static str,
    unit: Unit,
    rounds: u32,
    prepare: fn(&World) -> Sample,
) -> Row {
    Row { name, title, unit, rounds, prepare }
}

const UNJAILED: Unit = Unit::Time("unjailed");
const DIRECT: Unit = Unit::Time("direct");

pub const ROWS: &[Row] = &[
    row("start", "Start `true`", Unit::Time("bubblewrap"), 301, start),
    row(
        "start-large",
        "Start among 100,000 files",
        Unit::Time("`find -maxdepth 4`"),
        21,
        start_large,
    ),
    row("memory", "Idle memory of all helpers, with a terminal (PSS)", Unit::Kibibytes, 5, memory),
    row("status", "`git status`, 10,000 files", UNJAILED, 41, status),
    row("grep", "`grep -r`, 10,000 files", UNJAILED, 21, grep),
    row("build", "Parallel C build", UNJAILED, 7, build),
    row("grep-masked", "`grep -r`, with a file to mask", UNJAILED, 21, |world| {
        grep(masking(world))
    }),
    row("build-masked", "Parallel C build, with a file to mask", UNJAILED, 7, |world| {
        build(masking(world))
    }),
    row("uv", "`uv pip install`, warm cache, 6,000 files", UNJAILED, 11, installs::uv),
    row("pnpm", "`pnpm install`, warm store, 20,000 files", UNJAILED, 7, installs::pnpm),
    row("npm", "`npm ci`, 20,000 files", UNJAILED, 5, installs::npm),
    row("remove", "`rm -r node_modules`, of 20,000 hard links", UNJAILED, 7, installs::remove),
    row("clone", "`git clone` of a real source tree", UNJAILED, 9, installs::clone),
    row("checkout", "Checkout of 10,000 files of 0.8 KB", UNJAILED, 9, |world| {
        checkout(world, tiny)
    }),
    row("checkout-large", "Checkout of 10,000 files of 12 KB", UNJAILED, 9, |world| {
        checkout(world, ordinary)
    }),
    row("churn", "Create and delete 20,000 files", UNJAILED, 9, churn),
    row("diff", "`jail diff --stat`, 100,000 changed paths", Unit::Seconds, 3, |world| {
        after_many_changes(world, &["diff", "--stat"])
    }),
    row("undo", "`jail undo`, 100,000 changed paths", Unit::Seconds, 3, |world| {
        after_many_changes(world, &["undo", "--yes"])
    }),
    row("download", "1 GB download, passed through", DIRECT, 7, download),
    row("connections", "500 new connections in turn", DIRECT, 15, connections),
    row("burst", "1,000 connections at once", Unit::Losses, 3, burst),
    row("stream", "Each streamed event, through TLS termination", Unit::Delay, 5, stream),
    row("echo", "Each echoed key", Unit::Delay, 7, |_| Box::new(terminal::echo)),
    row("output", "Output to the terminal", Unit::BytesEachSecond, 5, |world| {
        terminal::write_log(world);
        Box::new(terminal::throughput)
    }),
];

pub const WITH_PACKAGE_MANAGERS: [&str; 4] = ["uv", "pnpm", "npm", "remove"];
pub const WITH_PEERS: [&str; 5] = ["start", "start-large", "memory", "status", "grep"];

const BUBBLEWRAP: &str = "--unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp";

/// The seconds from spawning a command to reaping it.
fn wall_time(run: Run) -> f64 {
    let mut command = run.into_command();
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::inherit());
    let start = Instant::now();
    assert!(command.status().unwrap().success(), "{command:?} failed");
    start.elapsed().as_secs_f64()
}

/// The number that the probe prints.
fn figure(run: Run) -> f64 {
    let output = run.output();
    let number = output.ok().strip_prefix("ok ").and_then(|number| number.parse().ok());
    number.unwrap_or_else(|| panic!("{output}"))
}

pub fn timed(side: Side<'_>, step: &str) -> f64 {
    figure(side.run().probe(&[format!("time {step}")]))
}

/// Keeps `server` running for as long as samples are taken.
fn keeping(server: impl Sized + 'static, sample: fn(Side<'_>) -> f64) -> Sample {
    Box::new(move |side| {
        let _running = &server;
        sample(side)
    })
}

fn allow(world: &World, host: &str) {
    world.trust_fixtures();
    world.policy(&format!("[network]\nallow = [\"{host}\"]\n"));
}

/// The text of the file with a given number.
type Content = fn(usize) -> String;

fn tiny(number: usize) -> String {
    format!("int value{number} = {number};\n").repeat(40)
}

/// Its lines differ, so that it compresses about as source code does.
fn ordinary(number: usize) -> String {
    let line = |line: usize| {
        let hash = (number * 300 + line).wrapping_mul(0x9e37_79b9) >> 7;
        format!("    value{} = compute(field{}, {});\n", hash % 997, hash % 8191, hash % 65_521)
    };
    (0..300).map(line).collect()
}

/// Commits `count` files, a hundred to a folder, three folders deep.
fn repository(world: &World, count: usize, content: Content) {
    world.outside("git init -q; git config gc.auto 0; git commit -q --allow-empty -m empty; git branch empty").ok();
    fill(world, count, content);
    // Git rereads any file that is no older than the index.
    world
        .outside("sleep 1; git add -A; git commit -qm full; git repack -qad --window=0; sync -f .")
        .ok();
}

fn fill(world: &World, count: usize, content: Content) {
    for index in 0..count {
        let path = format!("src/{}/{}/file{index}.c", index / 1000, index / 100 % 10);
        world.write(path, content(index));
    }
}

fn masking(world: &World) -> &World {
    world.write(".env", "API_KEY=made-up\n");
    world
}

fn start(world: &World) -> Sample {
    allow(world, "example.test");
    repository(world, 10, tiny);
    Box::new(|side| {
        let bubblewrap = side.world.command("/usr/bin/bwrap").args(BUBBLEWRAP.split(' '));
        wall_time(if side.mode.is_some() { side.run() } else { bubblewrap }.arg("/bin/true"))
    })
}

fn start_large(world: &World) -> Sample {
    allow(world, "example.test");
    fill(world, 100_000, tiny);
    Box::new(|side| match side.mode {
        Some(_) => wall_time(side.run().arg("/bin/true")),
        None => wall_time(side.world.command("/usr/bin/find").args(["-maxdepth", "4"])),
    })
}

fn memory(world: &World) -> Sample {
    allow(world, "example.test");
    Box::new(|side| {
        let leader = side.world.command("probe").arg("--lead-session");
        let wrapper = side.run().into_command();
        let run = leader.arg(wrapper.get_program()).args(wrapper.get_args());
        let mut terminal = Terminal::start(run.probe(&["say ready", "pause"]));
        terminal.expect("ok ready");
        thread::sleep(Duration::from_millis(200));
        let helpers = terminal.descendants().into_iter().filter(|process| process.1 != "probe");
        helpers.map(|process| process.0).chain([terminal.leader()]).map(memory_of).sum()
    })
}

fn status(world: &World) -> Sample {
    repository(world, 10_000, tiny);
    Box::new(|side| {
        // Untimed, because git refreshes its index when it finds that owners or devices look new.
        let run = side.run().sh("git status >/dev/null; exec probe 'time run git status'");
        figure(run)
    })
}

fn grep(world: &World) -> Sample {
    fill(world, 10_000, tiny);
    Box::new(|side| timed(side, "run grep -rc -e value9999 -e absent src"))
}

fn build(world: &World) -> Sample {
    for unit in 0..40 {
        let function = |n| {
            format!(
                "int f{unit}_{n}(int x) {{ while (x % {n}) x += printf(\"%d\", x); return x; }}\n"
            )
        };
        world.write(
            format!("unit{unit}.c"),
            "#include <stdio.h>\n".to_owned() + &(2..30).map(function).collect::<String>(),
        );
    }
    world.write("main.c", "int main(void) { return 0; }\n");
    world.write("Makefile", "CFLAGS = -O2\nmain: $(patsubst %.c,%.o,$(wildcard *.c))\n");
    let jobs = thread::available_parallelism().unwrap();
    Box::new(move |side| {
        side.world.outside("rm -f main *.o").ok();
        timed(side, &format!("run make -j{jobs}"))
    })
}

fn checkout(world: &World, content: Content) -> Sample {
    repository(world, 10_000, content);
    Box::new(|side| {
        side.world.outside("git checkout -q empty; sync -f .").ok();
        timed(side, "run git checkout -q main")
    })
}

fn churn(_: &World) -> Sample {
    Box::new(|side| {
        side.world.outside("sync -f .").ok();
        timed(side, "churn 20000")
    })
}

/// Times a subcommand after a run that edited 40,000 files, removed 30,000 and added 30,000.
fn after_many_changes(_: &World, arguments: &'static [&'static str]) -> Sample {
    const CHANGE: &str = "find src/[0-9] src/[1-3]? -type f -exec truncate -s 500 {} +
                          mv src/[4-6]? new";
    Box::new(move |side| {
        if side.mode.is_none() {
            return 0.0;
        }
        side.world.outside("rm -rf src new; mkdir new; jail clean --runs-only").ok();
        fill(side.world, 70_000, tiny);
        wall_time(side.run().sh(CHANGE));
        side.world.outside("sync -f .").ok();
        wall_time(side.world.command("jail").args(arguments))
    })
}

fn download(world: &World) -> Sample {
    allow(world, "files.test:9000");
    let listener = TcpListener::bind((world.name("files.test"), 9000)).unwrap();
    thread::spawn(move || {
        let megabyte = vec![b'x'; 1_000_000];
        for mut stream in listener.incoming().map(Result::unwrap) {
            (0..1000).try_for_each(|_| stream.write_all(&megabyte)).unwrap();
        }
    });
    Box::new(|side| timed(side, "download files.test:9000 1000000000"))
}

fn connections(world: &World) -> Sample {
    allow(world, "echo.test:7");
    let server = world.tcp("echo.test", 7);
    keeping(server, |side| timed(side, "in-turn echo.test:7 500"))
}

fn burst(world: &World) -> Sample {
    let mut limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    limit.current = limit.maximum;
    rustix::process::setrlimit(rustix::process::Resource::Nofile, limit).unwrap();
    allow(world, "echo.test:7");
    let server = world.tcp("echo.test", 7);
    keeping(server, |side| figure(side.run().probe(&["at-once echo.test:7 1000"])))
}

fn stream(world: &World) -> Sample {
    world.trust_fixtures();
    // A request rule makes the egress process terminate TLS.
    let rule = "[[network.rule]]\nhost = \"model.test\"\nmethods = [\"GET\"]\npaths = [\"/**\"]\n";
    world.policy(&format!("[network]\nallow = [\"model.test\"]\n{rule}"));
    world.set_env("SSL_CERT_FILE", world.ca_file());
    let server = world.https("model.test", |_| {
        let (events, response) = respond_in_parts();
        thread::spawn(move || {
            for _ in 0..200 {
                thread::sleep(Duration::from_millis(5));
                let now = clock_gettime(ClockId::Monotonic);
                events.send(format!("{}.{:09}\n", now.tv_sec, now.tv_nsec).into()).unwrap();
            }
        });
        response
    });
    keeping(server, |side| figure(side.run().sh("curl -sSN https://model.test/ | probe delay")))
}
