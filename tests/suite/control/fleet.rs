//! One policy for many machines, and the logs and reports that a fleet or a CI job reads.

use crate::checks::never_started;
use jail_tests::World;
use serde_json::{Value, json};

const TOKEN: &str = "ghp_0123456789abcdefghijklmnopqrstuvwxyz";

fn lines_of(world: &World, file: &str) -> Vec<Value> {
    world.read(file).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn with_file_sink() -> World {
    let world = World::new();
    world.mkdir("/opt/logs");
    world.etc("jail/policy.toml", "[log]\nfile = \"/opt/logs/events.jsonl\"\n");
    world
}

#[test]
fn the_first_event_says_who_ran_what_under_which_policy() {
    let world = with_file_sink();
    world.write("~/.ssh/id_ed25519", "canary");
    world.set_env("MY_PASSWORD", "correct horse");
    let flags = ["--read", "../.ssh", "--accept-risk", "credentials-inside"];
    let script =
        format!("probe 'write .envrc\x1b[2J x' 'write .envrc x'; true {TOKEN} 'correct horse'");
    world.jail(&flags).sh(&script).ok();

    let log = world.log();
    assert_eq!(log, lines_of(&world, "/opt/logs/events.jsonl"));
    let first = &log[0];
    assert_eq!(first["user"], world.outside("id -un").ok());
    assert_eq!(first["host"], world.outside("uname -n").ok());
    assert_eq!(first["project"], "/home/tester/project");
    assert_eq!(first["mode"], world.mode().name());
    assert_eq!(first["risks"], json!(["credentials-inside"]));
    assert!(first["rules"].to_string().contains("filesystem.read = /home/tester/.ssh"));
    assert!(first["command"].as_str().unwrap().starts_with("sh -ec "));
    assert!(first["jail"].is_string() && log.len() > 2);
    assert!(log.iter().all(|line| line["run"] == first["run"] && line["run"].is_string()));
    let text = world.read("/opt/logs/events.jsonl");
    assert!(!text.contains(TOKEN) && !text.contains("horse") && !text.contains("u001b"), "{text}");

    let digest = |flags: &[&str]| {
        world.jail(flags).sh("true").ok();
        world.log()[0]["policy"].clone()
    };
    assert_eq!(digest(&flags), first["policy"]);
    assert_ne!(digest(&[]), first["policy"]);
}

#[test]
fn a_refused_launch_is_logged_and_reported() {
    let world = with_file_sink();
    world.etc("jail/policy.d/bounds.toml", "[ceiling]\nhosts = []\n");
    let refused = world.jail(&["--allow-host", "a.test", "--report", "../report.json"]);
    never_started(&refused.sh("echo started").output(), &["ceiling"]);
    world.policy("not toml");
    never_started(&world.inside("echo started"), &["policy.toml"]);

    let lines = lines_of(&world, "/opt/logs/events.jsonl");
    assert_eq!(lines, lines_of(&world, "~/.local/state/jail/refused.jsonl"));
    assert_eq!((lines.len(), &lines[0]["decision"]), (2, &json!("deny")));
    assert!(lines[0]["rule"].as_str().unwrap().contains("above the ceiling"));
    assert_eq!(lines[0]["rules"], json!(["network.allow = a.test:443"]));
    let report = &lines_of(&world, "~/report.json")[0];
    assert_eq!((&report["status"], &report["started"]), (&json!(125), &json!(false)));
    assert_eq!(report["run"], lines[0]["run"]);
}

#[test]
fn a_log_file_cant_be_one_that_the_host_runs() {
    let world = World::new();
    world.write("~/.bashrc", "");
    world.policy("[log]\nfile = \"~/.bashrc\"\n");
    never_started(&world.inside("echo started"), &["host-persistence"]);
    assert_eq!(world.read("~/.bashrc"), "");
}

#[test]
fn a_report_and_the_status_tell_of_a_refusal() {
    let world = World::new();
    let flags = ["--report", "report.json", "--fail-on-refusal"];
    world.jail(&flags).sh("echo x >made").ok();
    let report = &lines_of(&world, "report.json")[0];
    assert_eq!((&report["refusals"], &report["changed"]), (&json!([]), &json!(["made"])));

    let steps = ["write .envrc x", "write report.json forged", "symlink /etc/passwd report.json"];
    let output = world.jail(&flags).probe(&steps).output();
    assert_eq!((output.status, &*output.stdout), (123, "EACCES\nEACCES\nEACCES\n"));
    let report = &lines_of(&world, "report.json")[0];
    assert_eq!(report["status"], 123);
    assert_eq!(report["refusals"][0]["target"], "/home/tester/project/.envrc");
    // The command's own failure says more, and without the flag nothing changes.
    world.jail(&flags).sh("echo x >.envrc || exit 7").output().exits(7);
    world.jail(&[]).probe(&steps[..1]).ok();
}

#[test]
fn a_report_goes_through_no_link_that_a_run_made() {
    let world = World::new();
    world.write("~/kept/report.json", "mine");
    world.inside("ln -s /home/tester/kept out").ok();
    let refused = world.jail(&["--report", "out/report.json"]).sh("echo started").output();
    never_started(&refused, &["goes through the link"]);
    world.mkdir("~/results");
    world.jail(&["--write", "../results"]).sh("ln -s ../kept/report.json ../results").ok();
    let refused = world.jail(&["--report", "../results/report.json"]).sh("echo started").output();
    never_started(&refused, &["goes through the link"]);
    assert_eq!(world.read("~/kept/report.json"), "mine");
    let missing = world.jail(&["--report", "none/report.json"]).sh("echo started").output();
    never_started(&missing, &["none/report.json"]);
}

#[test]
fn the_administrator_chooses_what_a_machine_may_lack() {
    let world = World::new();
    let managed = |is_optional: bool| {
        let text = format!(
            "filesystem.read = [\"/opt/datasets\"]\n\
             [log]\nfile = \"/opt/missing/events.jsonl\"\noptional = {is_optional}\n\
             [[credential]]\nenv = \"FLEET_TOKEN\"\nfile = \"~/fleet-key\"\nhosts = [\"a.test\"]\n\
             optional = true\n"
        );
        world.etc("jail/policy.toml", &text);
    };
    managed(true);
    let output = world.inside("echo started");
    assert_eq!(output.says(&["isn't logged there", "/opt/datasets"]).ok(), "started");
    managed(false);
    world.policy("[log]\noptional = true\n");
    never_started(&world.inside("echo started"), &["/opt/missing", "/etc/jail/policy.toml"]);
}
