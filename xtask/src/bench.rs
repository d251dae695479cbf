//! `cargo xtask bench` and `stress`: build for release, and run the programs in `tests/src/bin`.

use crate::install::{self, Package};
use crate::{Result, shell};
use std::process::Command;

const DEBIAN: &[Package] = &[("git", "/usr/bin/git")];
const DEBIAN_FOR_BENCH: &[Package] = &[
    ("bubblewrap", "/usr/bin/bwrap"),
    ("curl", "/usr/bin/curl"),
    ("firejail", "/usr/bin/firejail"),
    ("make", "/usr/bin/make"),
    ("nodejs", "node"),
    ("npm", "npm"),
    ("ripgrep", "/usr/bin/rg"),
    ("socat", "/usr/bin/socat"),
];

pub fn run(arguments: &[String]) -> Result {
    install::debian(DEBIAN_FOR_BENCH)?;
    install::npm(&["@anthropic-ai/sandbox-runtime", "@openai/codex", "pnpm"])?;
    install::conda("conda", &[("uv", "uv")], &[])?;
    run_beside_a_release("bench", arguments)
}

pub fn stress(trials: &[String]) -> Result {
    run_beside_a_release("stress", trials)
}

fn run_beside_a_release(program: &str, arguments: &[String]) -> Result {
    install::debian(DEBIAN)?;
    // Built alone, so that it has only the features that it ships with.
    shell::run(&mut shell::cargo(&["build", "--release", "--package", "agent-jail"]))?;
    let mut build = shell::cargo(&["build", "--profile", "workloads", "--package", "jail-tests"]);
    shell::run(build.args(["--bin", "probe", "--bin", program]))?;
    let (target, folder) = (shell::target(), shell::target().join("workloads"));
    let _ = std::fs::remove_file(folder.join("jail"));
    std::fs::copy(target.join("release/jail"), folder.join("jail"))?;
    let mut command = Command::new(folder.join(program));
    shell::run(
        command
            .args(arguments)
            .env("JAIL_TEST_TIMEOUT", "900")
            .env("JAIL_TEST_NPM", target.join("npm")),
    )
}
