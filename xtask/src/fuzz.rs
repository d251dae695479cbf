//! `cargo xtask fuzz`: runs each cargo-fuzz target in `fuzz/targets`.

use crate::shell::{self, target, workspace};
use crate::{Result, install};
use std::fs;
use std::process::Command;

#[derive(clap::Args)]
pub struct Options {
    /// The targets to run [default: all]
    targets: Vec<String>,
    /// How long each one runs
    #[arg(long, default_value_t = 600)]
    seconds: u32,
}

pub fn run(options: &Options) -> Result {
    install::debian(&[("g++", "c++")])?;
    let (tools, work) = (target().join("tools"), target().join("fuzz"));
    if !tools.join("bin/cargo-fuzz").exists() {
        shell::run(
            shell::cargo(&["install", "--quiet", "--locked", "--debug", "cargo-fuzz", "--root"])
                .arg(&tools),
        )?;
    }
    let (seeds, targets) = (workspace().join("fuzz/seeds"), workspace().join("fuzz/targets"));
    // So that it fuzzes the versions that ship.
    if !targets.join("Cargo.lock").exists() {
        fs::copy(workspace().join("Cargo.lock"), targets.join("Cargo.lock"))?;
    }
    let mut names = options.targets.clone();
    if names.is_empty() {
        names.extend(
            seeds.read_dir()?.flatten().filter_map(|entry| entry.file_name().into_string().ok()),
        );
    }
    for name in names {
        let corpus = work.join("corpus").join(&name);
        fs::create_dir_all(&corpus)?;
        let mut fuzz = Command::new(tools.join("bin/cargo-fuzz"));
        // Sanitizers need a nightly compiler, and no parser here has unsafe code.
        fuzz.args(["run", "--sanitizer", "none", "--codegen-units", "16", "--fuzz-dir"])
            .arg(&targets);
        fuzz.arg("--target-dir").arg(&work).arg(&name).args([corpus, seeds.join(&name)]);
        fuzz.args(["--", "-timeout=10", "-verbosity=0", "-print_final_stats=1"]);
        shell::run(fuzz.arg(format!("-max_total_time={}", options.seconds)))?;
    }
    Ok(())
}
