//! `cargo xtask compare`: runs the program in `tests/src/bin/compare.rs`.

use crate::install::{self, Package};
use crate::{Result, shell};
use std::process::Command;

const DEBIAN: &[Package] = &[
    ("bubblewrap", "/usr/bin/bwrap"),
    ("git", "/usr/bin/git"),
    ("iproute2", "/bin/ip"),
    ("nodejs", "node"),
    ("npm", "npm"),
    ("python3", "/usr/bin/python3"),
    ("ripgrep", "/usr/bin/rg"),
    ("runc", "/usr/sbin/runc"),
    ("socat", "/usr/bin/socat"),
    ("sudo", "/usr/bin/sudo"),
    ("util-linux", "/usr/bin/unshare"),
];

/// Installs the other sandboxes, which the audit's tests need too.
pub fn install_sandboxes() -> Result {
    install::debian(DEBIAN)?;
    install::npm(&["@openai/codex"])?;
    install::npm_into("npm-srt", &["@anthropic-ai/sandbox-runtime"])
}

pub fn run() -> Result {
    if !shell::is_root() {
        return Err("the comparison starts a container\nrun it as root".into());
    }
    install_sandboxes()?;
    // These are the targets of `cargo xtask test`, so that the two share one build.
    shell::run(&mut shell::cargo(&["build", "--workspace", "--bins", "--test", "suite"]))?;
    let target = shell::target();
    shell::run(Command::new(target.join("debug/compare")).env("JAIL_TEST_NPM", target.join("npm")))
}
