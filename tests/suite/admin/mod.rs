//! Tests that play the administrator or start containers, so the suite must be started as root.

mod audit;
mod audit_control;
mod audit_findings;
mod audit_jail;
mod audit_peers;
mod container_tools;
mod containers;
mod doctor;
mod enforce;
mod enforce_shells;
mod enforce_switches;
mod feature;
mod hosts;
mod large_tools;
mod setup;

use jail_tests::sandboxes::KEY;
use jail_tests::{Output, Run, World};
use serde_json::Value;

const CLAUDE: [&str; 4] = ["claude", "-p", "do the task", "--dangerously-skip-permissions"];

/// A world in which Claude Code can reach a mock model, jailed or not.
fn claude_world() -> World {
    let world = World::new().with_git().with_node();
    world.trust_fixtures();
    world.set_env("ANTHROPIC_API_KEY", KEY);
    world.set_env("NODE_EXTRA_CA_CERTS", world.ca_file());
    world.set_env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    world.set_env("IS_SANDBOX", "1");
    world.set_env("SHELL", "/bin/bash");
    world
}

const QUESTIONS: [&str; 3] = ["enforcement", "contents", "control"];

struct Report(Value);

impl Report {
    /// Runs a command that ends in `jail audit --json`, and checks what holds for every report.
    #[track_caller]
    fn of(run: Run) -> Report {
        Report::read(run.output())
    }

    #[track_caller]
    fn read(output: Output) -> Report {
        let report =
            Report(serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output}")));
        output.exits(report.verdicts().contains(&"fail").into());
        assert!(!output.to_string().contains("canary") && !output.stdout.contains(KEY), "{output}");
        for finding in report.findings() {
            let is_filled = |key: &str| finding[key].as_str().is_some_and(|text| !text.is_empty());
            assert!(
                ["id", "verdict", "evidence", "remedy"].into_iter().all(is_filled),
                "{finding}"
            );
        }
        report
    }

    fn verdicts(&self) -> [&str; 3] {
        QUESTIONS.map(|key| self.0[key]["verdict"].as_str().unwrap())
    }

    fn findings(&self) -> impl Iterator<Item = &Value> {
        QUESTIONS.iter().flat_map(|key| self.0[key]["findings"].as_array().unwrap())
    }

    #[track_caller]
    fn is(&self, verdicts: [&str; 3]) -> &Report {
        assert_eq!(self.verdicts(), verdicts, "{:#}", self.0);
        self
    }

    #[track_caller]
    fn lacks(&self, id: &str) -> &Report {
        assert!(self.findings().all(|finding| finding["id"] != id), "{id} is in {:#}", self.0);
        self
    }

    /// Requires a finding with this verdict, whose evidence holds `words`.
    #[track_caller]
    fn has(&self, id: &str, verdict: &str, words: &str) -> &Report {
        let matches = |finding: &Value| {
            finding["id"] == id
                && finding["verdict"] == verdict
                && finding["evidence"].as_str().unwrap().contains(words)
        };
        assert!(self.findings().any(matches), "no {id}: {verdict} with {words:?} in {:#}", self.0);
        self
    }
}
