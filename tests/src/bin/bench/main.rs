//! Measures `jail` beside a baseline. `cargo xtask bench` builds it and runs it.

#![forbid(unsafe_code)]

mod installs;
mod peers;
mod rows;
mod terminal;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use jail_tests::{Mode, Run, World};
use rows::{ROWS, Row};

const PEER_ROUNDS: usize = 7;

#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// The rows to measure [default: all]
    #[arg(value_parser = PossibleValuesParser::new(ROWS.iter().map(|row| row.name)))]
    rows: Vec<String>,
    /// A mode to measure
    #[arg(long, value_parser = Mode::ALL.map(Mode::name), default_values = ["namespaces", "landlock"])]
    mode: Vec<String>,
    /// Measure other sandboxes too, on the rows that need no network
    #[arg(long)]
    peers: bool,
    /// How many samples make a median [default: suits each row]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: Option<u32>,
}

/// One column of the table: the baseline, `jail` in a mode, or a peer.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub world: &'a World,
    pub mode: Option<&'a str>,
}

impl Side<'_> {
    /// The start of a command line, to which a row adds the command.
    pub fn run(&self) -> Run {
        match self.mode {
            Some(peer) if peers::PEERS.contains(&peer) => peers::run(self.world, peer),
            Some(mode) => {
                self.world.command("/opt/jail/bin/jail").args(["--quiet", "--mode", mode, "--"])
            }
            None => self.world.host(),
        }
    }
}

fn main() {
    let options = Options::parse();
    let kernel = rustix::system::uname();
    let cores = std::thread::available_parallelism().map_or(0, usize::from);
    println!("Linux {}, {cores} cores\n", kernel.release().to_string_lossy());
    let peers = peers::PEERS.into_iter().filter(|_| options.peers);
    let columns: Vec<&str> = options.mode.iter().map(String::as_str).chain(peers).collect();
    println!("| Work | Baseline | {} |", columns.join(" | "));
    println!("|{}", " --- |".repeat(2 + columns.len()));
    for row in ROWS {
        if options.rows.is_empty() || options.rows.iter().any(|name| name == row.name) {
            let has_peers = rows::WITH_PEERS.contains(&row.name);
            let measured = &columns[..if has_peers { columns.len() } else { options.mode.len() }];
            let medians = measure(row, measured, &options);
            let jailed = medians[1..].iter().map(|median| row.unit.compare(*median, medians[0]));
            let jailed = jailed
                .chain(std::iter::repeat(String::new()))
                .take(columns.len())
                .collect::<Vec<_>>()
                .join(" | ");
            println!("| {} | {} | {jailed} |", row.title, row.unit.baseline(medians[0]));
        }
    }
}

/// A figure for each side, the baseline first.
fn measure(row: &Row, columns: &[&str], options: &Options) -> Vec<f64> {
    let world = if rows::WITH_PACKAGE_MANAGERS.contains(&row.name) {
        World::new().with_node().with_installed("conda")
    } else if options.peers {
        peers::world()
    } else {
        World::new()
    };
    let sample = (row.prepare)(&world);
    let modes = [None].into_iter().chain(columns.iter().copied().map(Some));
    let sides: Vec<Side<'_>> = modes.map(|mode| Side { world: &world, mode }).collect();
    // The first round fills caches and makes the private home.
    for side in &sides {
        sample(*side);
    }
    let mut samples = vec![Vec::new(); sides.len()];
    for round in 0..options.rounds.unwrap_or(row.rounds) as usize {
        // The order rotates, so that no side always runs in another's wake.
        // The peers are slow, and a few rounds are enough for them.
        let count = if round < PEER_ROUNDS { sides.len() } else { 1 + options.mode.len() };
        for index in (0..count).map(|offset| (round + offset) % count) {
            samples[index].push(sample(sides[index]));
        }
    }
    samples.into_iter().map(|samples| row.unit.summarize(samples)).collect()
}

pub enum Unit {
    /// Seconds, shown as a ratio to the named baseline.
    Time(&'static str),
    /// Seconds, shown as a difference.
    Delay,
    /// Seconds, of work that has no baseline.
    Seconds,
    Kibibytes,
    BytesEachSecond,
    Losses,
}

impl Unit {
    fn summarize(&self, mut samples: Vec<f64>) -> f64 {
        samples.sort_by(f64::total_cmp);
        match self {
            Unit::Losses => samples.iter().sum(),
            _ => samples[samples.len() / 2],
        }
    }

    fn baseline(&self, value: f64) -> String {
        match self {
            Unit::Time(name) => format!("{name}, {:.2} ms", value * 1e3),
            Unit::Delay => format!("direct, {:.3} ms", value * 1e3),
            Unit::Seconds | Unit::Kibibytes => String::new(),
            Unit::BytesEachSecond => format!("direct, {:.0} MB/s", value / 1e6),
            Unit::Losses => format!("direct, {value} lost"),
        }
    }

    fn compare(&self, value: f64, baseline: f64) -> String {
        match self {
            Unit::Time(_) => format!("{:.2}x", value / baseline),
            Unit::Delay => format!("{:+.3} ms", (value - baseline) * 1e3),
            Unit::Seconds => format!("{value:.1} s"),
            Unit::Kibibytes => format!("{:.1} MiB", value / 1024.0),
            Unit::BytesEachSecond => format!("{:.0} MB/s", value / 1e6),
            Unit::Losses => format!("{value} lost"),
        }
    }
}
