//! Puts `jail` under load and faults, and panics if it doesn't hold. `cargo xtask stress` runs it.

#![forbid(unsafe_code)]

mod faults;
mod helpers;
mod load;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use jail_tests::{Mode, World};

/// Returns what it measured.
type Trial = fn(&World) -> String;

const TRIALS: [(&str, Trial); 15] = [
    ("files", load::files),
    ("operations", load::operations),
    ("requests", load::requests),
    ("connections", load::connections),
    ("jails", load::jails),
    ("flood", load::flood),
    ("reads", helpers::reads),
    ("screen", helpers::screen),
    ("signatures", helpers::signatures),
    ("switches", helpers::switches),
    ("signals", helpers::signals),
    ("kills", faults::kills),
    ("helper-kills", helpers::kills),
    ("disk", faults::disk),
    ("descriptors", faults::descriptors),
];

#[derive(Parser)]
#[command(bin_name = "cargo xtask stress")]
struct Options {
    /// The trials to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(TRIALS.map(|(name, _)| name)))]
    trials: Vec<String>,
}

fn main() {
    let wanted = Options::parse().trials;
    for (name, trial) in TRIALS {
        for mode in [Mode::Namespaces, Mode::Landlock] {
            if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
                println!("{name}, {}: {}", mode.name(), trial(&World::new().in_mode(mode)));
            }
        }
    }
}
