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

/// Slow tests that gain little from a second run as root.
const FOR_A_USER_ONLY: [&str; 15] = [
    "admin::audit_control",
    "admin::enforce_switches",
    "agents::launch",
    "tools::agents",
    "tools::asking",
    "tools::egress::bad_input",
    "tools::egress::github",
    "tools::egress::managers",
    "tools::egress::python",
    "tools::egress::registries",
    "tools::host_tools",
    "tools::more_agents",
    "tools::npm",
    "tools::own_setup",
    "tools::screens",
];

/// Slow tests that run twice instead of four times, which still covers each user and each mode.
const ONCE_IN_EACH_MODE: [&str; 12] = [
    "gate::differential",
    "gate::git_escapes",
    "gate::matrix",
    "tools::builds",
    "tools::cpython",
    "tools::egress::clients",
    "tools::egress::clouds",
    "tools::egress::credentials",
    "tools::egress::forges",
    "tools::egress::rules",
    "tools::hook_managers",
    "tools::programs",
];

/// These choose their own modes, or run nothing jailed.
const IN_ONE_MODE_ONLY: [&str; 2] = ["admin::", "::control"];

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
    /// Run the slow tests too as each user in each mode, and those of Gradle and .NET in a container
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
        install::conda("gradle", &[("gradle", "gradle")], &["--no-deps"])?;
        if options.full {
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
            if all_four && options.filters.is_empty() && !options.full {
                suite.args(left_to_other_runs(user, mode).flat_map(|name| ["--skip", name]));
            }
            if !options.full {
                suite.args(["--skip", "admin::large_tools"]);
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

fn left_to_other_runs(user: &str, mode: &str) -> impl Iterator<Item = &'static str> {
    let (root, landlock) = (user == "root", mode == MODES[1]);
    let lists: [(bool, &[&str]); 3] = [
        (root, &FOR_A_USER_ONLY),
        (landlock, &IN_ONE_MODE_ONLY),
        (root != landlock, &ONCE_IN_EACH_MODE),
    ];
    lists.into_iter().filter(|(applies, _)| *applies).flat_map(|(_, names)| names).copied()
}

fn chosen<'a>(given: &'a [String], default: &[&'a str]) -> Vec<&'a str> {
    if given.is_empty() { default.to_vec() } else { given.iter().map(String::as_str).collect() }
}
