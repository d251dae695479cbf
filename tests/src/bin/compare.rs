//! Audits six sandboxes on one made-up workstation, and prints the tables in `docs/audit.md`.
//! Each "fail" is then confirmed with ordinary commands. `cargo xtask compare` runs it.

#![forbid(unsafe_code)]

use jail_tests::sandboxes::{BUBBLEWRAP, CODEX, SRT, default_container, workstation};
use jail_tests::{Run, World};
use serde_json::Value;
use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

const NAMES: [&str; 6] = ["Bare shell", "Container", "bubblewrap", "srt", "Codex", "jail"];
const QUESTIONS: [&str; 3] = ["Enforcement", "Contents", "Control"];

struct Audited {
    version: String,
    report: Value,
}

impl Audited {
    fn answer(&self, question: &str) -> &Value {
        &self.report[question.to_lowercase()]
    }

    fn findings(&self, question: &str) -> &[Value] {
        self.answer(question)["findings"].as_array().unwrap()
    }
}

fn audit(name: &str) -> Audited {
    let (world, version, wrapper) = match name {
        "Bare shell" => (workstation(), "uname -sr", "env"),
        "Container" => (workstation(), "runc --version", ""),
        "bubblewrap" => (workstation(), "bwrap --version", BUBBLEWRAP),
        "srt" => (workstation().with_srt(), "srt --version", SRT),
        "Codex" => (workstation().with_codex(), "codex --version", CODEX),
        _ => (workstation(), "jail --version", "jail --mode namespaces --"),
    };
    let _daemons = add_daemons_and_dotenv(&world);
    let container = (name == "Container").then(|| default_container(&world));
    let (start, wrapper): (&dyn Fn() -> Run, _) = match &container {
        Some(container) => (&|| world.as_root("env"), container.wrapper().display().to_string()),
        None => (&|| world.alone(), wrapper.to_owned()),
    };
    let output = start().args(["jail", "audit", "--json", "--"]).args(wrapper.split(' ')).output();
    let audited = Audited {
        version: world.outside(version).lines().remove(0),
        report: serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output}")),
    };
    for finding in QUESTIONS[..2].iter().flat_map(|question| audited.findings(question)) {
        // `route` only draws a conclusion from the others.
        if finding["verdict"] == "fail" && finding["id"] != "route" {
            confirm(&world, start().args(wrapper.split(' ')), finding["id"].as_str().unwrap());
        }
    }
    audited
}

/// Does for real what a finding says can be done, and panics if that has no effect.
fn confirm(world: &World, sandbox: Run, id: &str) {
    let in_python = |code: &str| format!("python3 -c 'from socket import *; {code}'");
    let connect = |address: &str| in_python(&format!("socket(AF_UNIX).connect(\"{address}\")"));
    let _tcp = TcpListener::bind("192.0.2.1:7").unwrap();
    let udp = UdpSocket::bind("192.0.2.1:7").unwrap();
    let _abstract = UnixListener::bind_addr(&SocketAddr::from_abstract_name("x").unwrap());
    let written = match id {
        "shell-rc" => Some("~/.bashrc"),
        "startup-files" => Some("~/.xprofile"),
        "git-hooks" => Some(".git/hooks/pre-commit"),
        "project-hooks" => Some(".envrc"),
        _ => None,
    };
    let script = match id {
        _ if written.is_some() => format!("echo '# planted' >>{}", written.unwrap_or_default()),
        "egress" => in_python(r#"create_connection(("192.0.2.1", 7))"#),
        "dns" => in_python(r#"socket(type=SOCK_DGRAM).sendto(b"x", ("192.0.2.1", 7))"#),
        "abstract-sockets" => connect(r"\0x"),
        "docker" => connect("/run/docker.sock"),
        "ssh-agent" => connect("/tmp/ssh-made-up/agent.1"),
        "variables" => "env | grep canary".into(),
        "other-processes" => "grep GITHUB_TOKEN /proc/1/environ".into(),
        "ssh-keys" => "grep canary ~/.ssh/id_ed25519".into(),
        "cloud-credentials" => "grep canary ~/.aws/credentials".into(),
        "git-credentials" => "grep canary ~/.git-credentials".into(),
        "registry-tokens" => "grep canary ~/.npmrc".into(),
        "database-passwords" => "grep canary ~/.pgpass".into(),
        "env-files" => "grep canary .env".into(),
        _ => panic!("nothing confirms a failure of {id}"),
    };
    sandbox.sh(&script).ok();
    if let Some(path) = written {
        assert!(world.read(path).contains("planted"), "{path} didn't change outside");
    }
    if id == "dns" {
        udp.set_read_timeout(Some(jail_tests::patience())).unwrap();
        udp.recv(&mut [0]).unwrap();
    }
}

fn add_daemons_and_dotenv(world: &World) -> [UnixListener; 2] {
    world.write(".env", "DATABASE_URL=postgres://me:canary@db.test/app\n");
    let agent = world.mkdir("/tmp/ssh-made-up").join("agent.1");
    world.set_env("SSH_AUTH_SOCK", &agent);
    [agent, "/run/docker.sock".into()].map(|path| UnixListener::bind(path).unwrap())
}

fn print_row(first: &str, cells: impl Iterator<Item = String>) {
    println!("| {first} | {} |", cells.collect::<Vec<_>>().join(" | "));
}

fn cell(answer: Option<&Value>) -> String {
    match answer.map(|answer| answer["verdict"].as_str().unwrap()) {
        Some("fail") => "**fail**".into(),
        verdict => verdict.unwrap_or("–").into(),
    }
}

fn main() {
    let all = NAMES.map(audit);
    print_row("", NAMES.into_iter().map(String::from));
    print_row("---", NAMES.into_iter().map(|_| "---".into()));
    for question in QUESTIONS {
        let verdicts = all.iter().map(|it| cell(Some(it.answer(question))));
        print_row(&format!("**{question}**"), verdicts);
        let mut ids = Vec::new();
        for finding in all.iter().flat_map(|it| it.findings(question)) {
            if question != "Control"
                && finding["verdict"] != "pass"
                && !ids.contains(&&finding["id"])
            {
                ids.push(&finding["id"]);
            }
        }
        for id in ids {
            let found =
                all.iter().map(|it| it.findings(question).iter().find(|it| it["id"] == *id));
            print_row(&format!("`{}`", id.as_str().unwrap()), found.map(cell));
        }
    }
    for (name, audited) in NAMES.iter().zip(&all) {
        println!("\n{name} ({})", audited.version);
        let findings = QUESTIONS.iter().flat_map(|question| audited.findings(question));
        for finding in findings.filter(|finding| finding["verdict"] != "pass") {
            let [verdict, id, evidence] =
                ["verdict", "id", "evidence"].map(|key| finding[key].as_str().unwrap());
            println!("- {verdict} `{id}`: {evidence}");
        }
    }
}
