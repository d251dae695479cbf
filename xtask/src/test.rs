//! `cargo xtask test`: the unit tests, then the black-box suite for each user and mode.

use crate::install::{self, Package};
use crate::{Result, shell};
use shell::cargo;

const DEBIAN: &[Package] = &[
    ("bash", "/bin/bash"),
    ("chromium", "/usr/bin/chromium"),
    ("bubblewrap", "/usr/bin/bwrap"),
    ("curl", "/usr/bin/curl"),
    ("default-jdk-headless", "/usr/bin/javac"),
    ("direnv", "/usr/bin/direnv"),
    ("dropbear-bin", "/usr/sbin/dropbear"),
    ("fish", "/usr/bin/fish"),
    ("gcc", "/usr/bin/gcc"),
    ("gh", "/usr/bin/gh"),
    ("git", "/usr/bin/git"),
    ("git-lfs", "/usr/bin/git-lfs"),
    ("gpg", "/usr/bin/gpg"),
    ("gpg-agent", "/usr/bin/gpg-agent"),
    ("iproute2", "/bin/ip"),
    ("less", "/usr/bin/less"),
    ("libc6-dev", "/usr/include/stdio.h"),
    ("make", "/usr/bin/make"),
    ("maven", "/usr/bin/mvn"),
    ("mercurial", "/usr/bin/hg"),
    ("nodejs", "node"),
    ("npm", "npm"),
    ("openssh-client", "/usr/bin/ssh"),
    ("openssh-server", "/usr/sbin/sshd"),
    ("postgresql", "/usr/lib/postgresql"),
    ("pre-commit", "/usr/bin/pre-commit"),
    ("python3", "/usr/bin/python3"),
    ("python3-boto3", "/usr/lib/python3/dist-packages/boto3"),
    ("runc", "/usr/sbin/runc"),
    ("sudo", "/usr/bin/sudo"),
    ("tmux", "/usr/bin/tmux"),
    ("util-linux", "/usr/bin/unshare"),
    ("vim", "/usr/bin/vim"),
    ("zsh", "/usr/bin/zsh"),
];
const NPM: &[&str] = &[
    "@anthropic-ai/claude-code",
    "@openai/codex",
    "@google/gemini-cli",
    "opencode-ai",
    "husky",
    "lefthook",
    "lint-staged",
    "pnpm",
];
const MODES: [&str; 2] = ["namespaces", "landlock"];

/// The slowest tests, which only `--full` runs.
const ONLY_IN_FULL: &[&str] = &[
    "admin::large_tools",
    "tools::agents::opencode_works_on_a_terminal",
    "tools::egress::managers::gradle",
    "tools::screens::gemini",
    "tools::screens::opencode",
];

/// Slow tests that run once, as a user in namespaces mode. The first two choose their own modes.
const ONCE: &[&str] = &[
    "admin::",
    "::control",
    "agents::launch",
    "tools::agents",
    "tools::cpython",
    "tools::egress::bad_input",
    "tools::egress::clouds",
    "tools::egress::forges",
    "tools::egress::github",
    "tools::egress::managers",
    "tools::egress::python",
    "tools::egress::registries",
    "tools::hook_managers",
    "tools::host_tools",
    "tools::more_agents",
    "tools::screens",
];

/// These also run as root in landlock mode, which covers each user and each mode.
const TWICE: &[&str] = &[
    "agents::",
    "asking::",
    "broker::",
    "control::",
    "daily::",
    "gate::beside",
    "gate::checkouts",
    "gate::differential",
    "gate::git_",
    "gate::matrix",
    "gate::unknown_versions",
    "gate::vetted",
    "hooks::",
    "tools::",
    "uploads::",
];

#[derive(clap::Args)]
pub struct Options {
    /// Run only the tests whose names contain one of these
    filters: Vec<String>,
    /// Run the suite as this user [default: both when started as root]
    #[arg(long, value_parser = ["user", "root"])]
    user: Vec<String>,
    /// Run the suite in this mode [default: each]
    #[arg(long, value_parser = ["namespaces", "landlock"])]
    mode: Vec<String>,
    /// Leave out the unit tests
    #[arg(long)]
    suite: bool,
    /// Run every test, the slowest too, as each user in each mode
    #[arg(long)]
    full: bool,
}

pub fn run(options: &Options) -> Result {
    let install = || -> Result {
        install::debian(DEBIAN)?;
        install::python_packages()?;
        install::conda(
            "conda",
            &[("jujutsu", "jj"), ("uv", "uv"), ("go-nocgo", "go"), ("sccache", "sccache")],
            &[],
        )?;
        if options.full {
            install::conda("gradle", &[("gradle", "gradle")], &["--no-deps"])?;
            install::conda("dotnet", &[("dotnet-sdk", "../lib/dotnet/dotnet")], &[])?;
        }
        install::pypi(("aider-chat", "aider"))?;
        install::pypi(("poetry", "poetry"))?;
        install::npm_into("npm-more", &["@github/copilot", "bun", "yarn"])?;
        install::npm_into("npm-berry", &["@yarnpkg/cli-dist"])?;
        install::npm_into("npm-corepack", &["corepack"])?;
        install::npm(NPM)?;
        crate::compare::install_sandboxes()
    };
    // Each command selects the whole workspace, so that they all share one build.
    let mut build = cargo(&["build", "--workspace", "--bins", "--test", "suite"]).spawn()?;
    let installed = install();
    if !build.wait()?.success() {
        return Err("the build failed".into());
    }
    installed?;
    let mut failed = Vec::new();
    if !options.suite {
        let mut unit = cargo(&["test", "--workspace", "--no-fail-fast", "--tests", "--", "-q"]);
        unit.args(&options.filters);
        if shell::run(&mut unit).is_err() {
            failed.push("unit tests".to_owned());
        }
    }
    let users: &[&str] = if shell::is_root() { &["user", "root"] } else { &["user"] };
    let (users, modes) = (chosen(&options.user, users), chosen(&options.mode, &MODES));
    let all_four = users.len() > 1 && modes.len() > 1;
    for mode in modes {
        for &user in &users {
            eprintln!("xtask: the suite as {user}, in {mode} mode");
            let mut suite = cargo(&["test", "-q", "--workspace", "--test", "suite", "--"]);
            suite.args(&options.filters).env("JAIL_TEST_USER", user).env("JAIL_TEST_MODE", mode);
            // Some of the tests mostly wait.
            let threads = std::thread::available_parallelism().map_or(1, usize::from) + 1;
            suite.args(["--test-threads", &threads.to_string()]);
            if !options.full {
                let is_shared = all_four && options.filters.is_empty();
                let elsewhere = if is_shared { left_to_other_runs(user, mode) } else { Vec::new() };
                suite.args(ONLY_IN_FULL.iter().chain(&elsewhere).flat_map(|name| ["--skip", name]));
            }
            if !shell::is_root() {
                eprintln!("xtask: the tests under admin:: need root, and weren't run");
                suite.args(["--skip", "admin::"]);
            }
            if shell::run(&mut suite).is_err() {
                failed.push(format!("the suite as {user} in {mode} mode"));
            }
        }
    }
    match failed.is_empty() {
        true => Ok(()),
        false => Err(format!("failed: {}", failed.join("; ")).into()),
    }
}

fn left_to_other_runs(user: &str, mode: &str) -> Vec<&'static str> {
    match (user, mode) {
        ("user", "namespaces") => Vec::new(),
        ("root", "landlock") => ONCE.to_vec(),
        _ => [ONCE, TWICE].concat(),
    }
}

fn chosen<'a>(given: &'a [String], default: &[&'a str]) -> Vec<&'a str> {
    if given.is_empty() { default.to_vec() } else { given.iter().map(String::as_str).collect() }
}
