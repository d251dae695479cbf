//! `jail doctor`: tries each mechanism, and says what follows.

use crate::Result;
use crate::output::print;
use jail_launcher::{limits, probe};
use serde::Serialize;

#[derive(Serialize)]
struct Check {
    id: &'static str,
    works: bool,
    detail: String,
    consequence: String,
    remedy: String,
}

impl Check {
    fn new(
        id: &'static str,
        result: std::result::Result<String, String>,
        consequence: &str,
        remedy: &str,
    ) -> Self {
        match result {
            Ok(detail) => {
                Check { id, works: true, detail, consequence: String::new(), remedy: String::new() }
            }
            Err(message) => {
                let (detail, own_remedy) = message.split_once('\n').unwrap_or((&message, remedy));
                Check {
                    id,
                    works: false,
                    detail: detail.into(),
                    consequence: consequence.into(),
                    remedy: own_remedy.into(),
                }
            }
        }
    }
}

const LANDLOCK_MODE: [&str; 5] = [
    "files in the project can't be masked, and `hide` there is refused",
    "there is no UDP, no System V IPC and no unix datagram socket",
    "/tmp is closed: $TMPDIR and $HOME are private folders at other paths",
    "the names of hidden files, and the host's process list, can be seen",
    "servers inside take their ports from the host's loopback, though only published ones answer it",
];

fn setting(name: &str) -> Option<String> {
    std::fs::read_to_string(format!("/proc/sys/{name}")).ok().map(|text| text.trim().to_owned())
}

fn namespace_remedy() -> &'static str {
    let is = |name: &str, value: &str| setting(name).as_deref() == Some(value);
    if ["/.dockerenv", "/run/.containerenv", "/var/run/secrets/kubernetes.io"]
        .iter()
        .any(|path| std::path::Path::new(path).exists())
    {
        "none is needed in a container: landlock mode keeps every guarantee with no added privilege"
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "install jail's .deb, or load its AppArmor profile: sudo apparmor_parser -r /etc/apparmor.d/jail"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "sudo sysctl kernel.unprivileged_userns_clone=1"
    } else if is("user/max_user_namespaces", "0") {
        "sudo sysctl user.max_user_namespaces=15000"
    } else {
        "allow unprivileged user namespaces, and mounting /proc in them"
    }
}

pub fn run(json: bool) -> Result {
    super::require_outside("doctor")?;
    let abi = probe::landlock_abi();
    let from_abi = |wanted: u8| match abi {
        Ok(abi) if abi >= wanted => Ok("Landlock enforces it".into()),
        _ => Err(format!("Landlock has it from ABI {wanted}")),
    };
    let worked = |result: std::result::Result<(), jail_launcher::Error>| {
        result.map(|()| "works".into()).map_err(|error| error.0)
    };
    let cgroup = limits::delegated_cgroup()
        .map(jail_spec::text::printable)
        .ok_or("no cgroup v2 is delegated".into());
    let none = "none is needed";
    let checks = [
        Check::new(
            "landlock",
            abi.as_ref().map(|abi| format!("ABI {abi}")).map_err(|error| error.0.clone()),
            "jail can't run",
            "",
        ),
        Check::new(
            "namespaces",
            worked(probe::namespaces()),
            "`auto` chooses landlock mode",
            namespace_remedy(),
        ),
        Check::new(
            "gate",
            worked(probe::gate()),
            "only mounts mode can run, which is weaker",
            "use --mode mounts; on WSL2, turn mirrored networking off",
        ),
        Check::new(
            "truncation",
            from_abi(3),
            "the gate does every truncation, and openat2 gets ENOSYS",
            none,
        ),
        Check::new("signal-scope", from_abi(6), "the gate keeps signals inside", none),
        Check::new(
            "socket-paths",
            from_abi(9),
            "the gate makes every connection, and a unix datagram socket only talks to its peer",
            none,
        ),
        Check::new(
            "cgroup",
            cgroup,
            "[limits] uses rlimits: memory counts for each process, and root can't be limited in processes",
            "start jail under `systemd-run --user --scope`",
        ),
    ];
    let mode = match (checks[0].works, checks[1].works, checks[2].works) {
        (true, true, true) => Some("namespaces"),
        (true, false, true) => Some("landlock"),
        _ => None,
    };
    let differences = if mode == Some("landlock") { &LANDLOCK_MODE[..] } else { &[] };
    if json {
        let report = serde_json::json!({ "version": 1, "mode": mode, "checks": checks, "differences": differences });
        print(serde_json::to_string_pretty(&report)?);
        return Ok(mode.is_none().into());
    }
    for check in &checks {
        print(format!(
            "{:<4} {:<13} {}",
            if check.works { "ok" } else { "no" },
            check.id,
            check.detail
        ));
        if !check.works {
            print(format!("{:18} so: {}\n{:18} fix: {}", "", check.consequence, "", check.remedy));
        }
    }
    print(mode.map_or("\njail can't run here with every guarantee".into(), |mode| {
        format!("\njail will use {mode} mode")
    }));
    differences.iter().for_each(|difference| print(format!("  - {difference}")));
    Ok(mode.is_none().into())
}
