//! `jail doctor`: tries each mechanism and each mode, and says what follows.

use super::error::require_outside;
use super::trial;
use crate::arguments::ModeChoice;
use crate::output::{print, print_json};
use crate::supervisor::cgroup::Delegation;
use crate::supervisor::mode::predict;
use crate::{Result, apparmor};
use jail_launcher::probe;
use jail_resolve::{HostPaths, Request};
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

/// What a whole launch in one mode showed.
#[derive(Serialize)]
struct Trial {
    mode: Mode,
    works: bool,
    detail: String,
    remedy: String,
    differences: &'static [&'static str],
}

impl Trial {
    fn run(mode: Mode) -> Self {
        let (works, detail, remedy) = match trial::run(mode) {
            Ok(()) => (true, "a command ran, and the walls held".into(), String::new()),
            Err(failure) => (false, failure.cause, failure.remedy.unwrap_or_default()),
        };
        Trial { mode, works, detail, remedy, differences: differences(mode) }
    }
}

/// How `mode` differs from namespaces mode.
fn differences(mode: Mode) -> &'static [&'static str] {
    match mode {
        Mode::Namespaces => &[],
        Mode::Landlock => &[
            "the host's processes are listed, with their arguments",
            "a hidden path gives EACCES, and its name can be seen",
            "a script's first line can't name an interpreter in /tmp: use $TMPDIR",
            "a UDP socket can be made, but carries nothing",
            "a folder can't be granted to a running jail",
            "servers inside take their ports from the host's loopback, though only published ones answer it",
        ],
        Mode::Mounts => &[
            "new protected files are only caught at exit",
            "git can't save its config, and there is no `jail diff` or `jail undo`",
        ],
    }
}

fn setting(name: &str) -> Option<String> {
    std::fs::read_to_string(format!("/proc/sys/{name}")).ok().map(|text| text.trim().to_owned())
}

fn namespace_remedy() -> String {
    let is = |name: &str, value: &str| setting(name).as_deref() == Some(value);
    if apparmor::needs_setup() {
        return apparmor::setup_command();
    }
    let container_marks = ["/.dockerenv", "/run/.containerenv", "/var/run/secrets/kubernetes.io"];
    let remedy = if container_marks.iter().any(|path| std::path::Path::new(path).exists()) {
        "none is needed in a container: landlock mode works with no added privilege"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "sudo sysctl kernel.unprivileged_userns_clone=1"
    } else if is("user/max_user_namespaces", "0") {
        "sudo sysctl user.max_user_namespaces=15000"
    } else {
        "allow unprivileged user namespaces, and mounting /proc in them"
    };
    remedy.into()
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
        &namespace_remedy(),
    );
    let gate = Check::new(
        "gate",
        outcome(probe::gate()),
        "only mounts mode can run, which is weaker",
        "use --mode mounts; the gate needs kernel.yama.ptrace_scope at 0 or 1, and on WSL2 mirrored networking off",
    );
    let mut trials = Mode::ALL.map(Trial::run);
    for trial in &mut trials {
        // The launch's own remedy would send the user back here.
        if !trial.works && trial.mode != Mode::Landlock && !namespaces.works {
            trial.remedy.clone_from(&namespaces.remedy);
        }
    }
    let mode =
        auto_mode().filter(|mode| trials.iter().any(|trial| trial.mode == *mode && trial.works));
    let mut checks = vec![landlock, namespaces, gate];
    checks.extend(wall_checks(kernel));
    checks.push(cgroup_check());
    if json {
        let differences = mode.map_or(&[][..], differences);
        print_json(&serde_json::json!({
            "version": 1, "mode": mode, "checks": checks, "modes": trials, "differences": differences,
        }))?;
    } else {
        print_report(&checks, &trials, mode);
    }
    Ok(mode.is_none().into())
}

/// The mode that a launch would choose, which a ceiling can narrow.
fn auto_mode() -> Option<Mode> {
    let load = |host: HostPaths| jail_resolve::load(&host, Request::default());
    // The report is about the machine, so it is given even where the policy can't be read.
    let policy = HostPaths::find_anywhere().and_then(load).map(|it| it.policy).unwrap_or_default();
    predict(ModeChoice::Auto, &policy).ok().map(|mechanisms| mechanisms.mode)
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

fn print_report(checks: &[Check], trials: &[Trial], mode: Option<Mode>) {
    let verdict = |works| if works { "ok" } else { "no" };
    for check in checks {
        print(format!("{:<4} {:<13} {}", verdict(check.works), check.id, check.detail));
        if !check.works {
            print(format!("{:18} so: {}\n{:18} fix: {}", "", check.consequence, "", check.remedy));
        }
    }
    print("\nA trial launch in each mode:");
    for trial in trials {
        print(format!(
            "{:<4} {:<13} {}",
            verdict(trial.works),
            trial.mode.to_string(),
            trial.detail
        ));
        if !trial.remedy.is_empty() {
            print(format!("{:18} fix: {}", "", trial.remedy));
        }
    }
    let Some(mode) = mode else { return print("\njail can't run here with every guarantee") };
    print(format!("\njail will use {mode} mode"));
    for difference in differences(mode) {
        print(format!("  - {difference}"));
    }
}
