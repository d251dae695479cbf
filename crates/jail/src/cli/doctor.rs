//! `jail doctor`: tries each mechanism, and says what follows.

use super::error::require_outside;
use crate::Result;
use crate::output::{print, print_json};
use crate::supervisor::cgroup::Delegation;
use jail_launcher::probe;
use jail_spec::{EnforcedBy, Failure, KernelSupport, Mechanisms, Mode};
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
    /// `outcome` is what was found, or what failed. A failure's own remedy beats the general one.
    fn new(id: &'static str, outcome: Result<String>, consequence: &str, remedy: &str) -> Self {
        match outcome {
            Ok(detail) => {
                Check { id, works: true, detail, consequence: String::new(), remedy: String::new() }
            }
            Err(failure) => Check {
                id,
                works: false,
                detail: failure.cause,
                consequence: consequence.into(),
                remedy: failure.remedy.unwrap_or(remedy.into()),
            },
        }
    }

    /// A wall that Landlock enforces from `first_abi` on, and that something else supplies before.
    fn of_wall(id: &'static str, enforced_by: EnforcedBy, first_abi: u8, otherwise: &str) -> Self {
        let outcome = match enforced_by {
            EnforcedBy::Landlock => Ok("Landlock enforces it".into()),
            _ => Err(Failure {
                cause: format!("Landlock has it from ABI {first_abi}"),
                remedy: None,
            }),
        };
        Check::new(id, outcome, otherwise, "none is needed")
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
    require_outside("doctor")?;
    let probed = probe::kernel().map_err(Failure::from);
    // With no Landlock, it enforces none of the walls.
    let kernel =
        probed.clone().unwrap_or(KernelSupport { landlock_abi: 0, has_pidfd_getfd: false });
    let abi = probed.map(|kernel| format!("ABI {}", kernel.landlock_abi));
    let landlock = Check::new("landlock", abi, "jail can't run", "");
    let tried = probe::namespaces();
    let is_forbidden = matches!(tried, Err(jail_launcher::Error::NamespacesNotPermitted(_)));
    let namespaces = Check::new(
        "namespaces",
        outcome(tried),
        if is_forbidden { "`auto` chooses landlock mode" } else { "only --mode landlock can run" },
        namespace_remedy(),
    );
    let gate = Check::new(
        "gate",
        outcome(probe::gate()),
        "only mounts mode can run, which is weaker",
        "use --mode mounts; the gate needs kernel.yama.ptrace_scope at 0 or 1, and on WSL2 mirrored networking off",
    );
    let mode = match (landlock.works && gate.works, namespaces.works) {
        (true, true) => Some(Mode::Namespaces),
        (true, false) if is_forbidden => Some(Mode::Landlock),
        _ => None,
    };
    let shares_mounts = mode.is_some_and(|mode| Mechanisms::new(mode, kernel).mounts.is_shared());
    let differences = if shares_mounts { &LANDLOCK_MODE[..] } else { &[] };
    let mut checks = vec![landlock, namespaces, gate];
    checks.extend(wall_checks(kernel));
    checks.push(cgroup_check());
    if json {
        let report = serde_json::json!({ "version": 1, "mode": mode, "checks": checks, "differences": differences });
        print_json(&report)?;
    } else {
        print_report(&checks, mode, differences);
    }
    Ok(mode.is_none().into())
}

/// The probe's own remedy is left out, because it would send the user to `jail doctor`.
fn outcome(tried: Result<(), jail_launcher::Error>) -> Result<String> {
    match tried {
        Ok(()) => Ok("works".into()),
        Err(error) => Err(Failure { cause: error.to_string(), remedy: None }),
    }
}

/// Namespaces mode leaves to Landlock all that it can do, so it shows what the kernel has.
fn wall_checks(kernel: KernelSupport) -> [Check; 3] {
    let mechanisms = Mechanisms::new(Mode::Namespaces, kernel);
    [
        Check::of_wall(
            "truncation",
            mechanisms.truncate,
            KernelSupport::ABI_WITH_TRUNCATE,
            "the gate does every truncation, and openat2 gets ENOSYS",
        ),
        Check::of_wall(
            "signal-scope",
            mechanisms.signals,
            KernelSupport::ABI_WITH_SCOPES,
            "the gate keeps signals inside",
        ),
        Check::of_wall(
            "socket-paths",
            mechanisms.unix_connect,
            KernelSupport::ABI_WITH_SOCKET_PATHS,
            "the gate makes every connection, and a unix datagram socket only talks to its peer",
        ),
    ]
}

fn cgroup_check() -> Check {
    let none = Failure { cause: "no cgroup v2 is delegated".into(), remedy: None };
    Check::new(
        "cgroup",
        Delegation::find().map(|found| jail_spec::text::printable(found.path)).ok_or(none),
        "[limits] uses rlimits: memory counts for each process, and root can't be limited in processes",
        "start jail under `systemd-run --user --scope -p Delegate=yes`",
    )
}

fn print_report(checks: &[Check], mode: Option<Mode>, differences: &[&str]) {
    for check in checks {
        let verdict = if check.works { "ok" } else { "no" };
        print(format!("{verdict:<4} {:<13} {}", check.id, check.detail));
        if !check.works {
            print(format!("{:18} so: {}\n{:18} fix: {}", "", check.consequence, "", check.remedy));
        }
    }
    match mode {
        Some(mode) => print(format!("\njail will use {mode} mode")),
        None => print("\njail can't run here with every guarantee"),
    }
    for difference in differences {
        print(format!("  - {difference}"));
    }
}
