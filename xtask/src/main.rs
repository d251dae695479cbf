//! `cargo xtask`: the project's chores.

#![forbid(unsafe_code)]

mod arch;
mod archive;
mod bench;
mod compare;
mod components;
mod demo;
mod dist;
mod fuzz;
mod install;
mod kernels;
mod shell;
mod test;

use clap::Parser;
use std::process::ExitCode;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install what is missing, then run the unit tests and the black-box suite
    Test(test::Options),
    /// Re-enact the nx attack, unjailed and jailed
    Demo,
    /// Audit other sandboxes and jail on one made-up workstation
    Compare,
    /// Run the enforcement tests on Linux 6.1 and 6.12, under QEMU
    Kernels(kernels::Options),
    /// Build the static binary, the Debian package and the dev container files
    Dist(dist::Options),
    /// Fuzz each parser that a jailed command can reach
    Fuzz(fuzz::Options),
    /// Put a release build under load and faults
    Stress {
        /// The trials to run [default: all]
        trials: Vec<String>,
    },
    /// Measure a release build beside its baselines
    #[command(disable_help_flag = true)]
    Bench {
        #[arg(allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
}

fn main() -> ExitCode {
    let result = match Task::parse() {
        Task::Test(options) => test::run(&options),
        Task::Demo => demo::run(),
        Task::Compare => compare::run(),
        Task::Kernels(options) => kernels::run(&options),
        Task::Dist(options) => dist::run(&options),
        Task::Fuzz(options) => fuzz::run(&options),
        Task::Stress { trials } => bench::stress(&trials),
        Task::Bench { arguments } => bench::run(&arguments),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error}");
            ExitCode::FAILURE
        }
    }
}
