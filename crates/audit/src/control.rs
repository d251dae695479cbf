//! Who can switch the sandbox off. This looks at the user's own powers, so it runs outside the
//! wrapper.

use crate::account::Account;
use crate::enforce::installation::{AgentVerdict, Installation};
use crate::enforce::managed_policy::{self, UnreadablePolicy};
use crate::enforce::shells::{self, SHIMS};
use crate::enforce::{Role, installed_agents};
use crate::evidence::Evidence;
use crate::report::{Finding, examples, list};
use crate::{inspect, root_access};
use jail_spec::text::printable;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

const INSTALL: &str = "as root: jail enforce install";
const MEND: &str =
    "work as a user who isn't root; have root mend these, and run: jail enforce install";

struct User {
    account: Account,
    /// The mounts that jail built for this run, which the user seems to own.
    jail_mounts: Vec<u64>,
}

impl User {
    fn can_change(&self, path: &Path) -> bool {
        let is_made_by_jail =
            |step: &Path| inspect::mount_id(step).is_some_and(|id| self.jail_mounts.contains(&id));
        self.account.can_change(path, is_made_by_jail)
    }

    fn changeable<'a>(&self, paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
        examples(paths.into_iter().filter(|path| self.can_change(path)).map(printable))
    }
}

/// `wrapper` is the program through which the evidence was gathered, if there was one.
pub fn examine(evidence: &Evidence, wrapper: Option<&OsStr>) -> Vec<Finding> {
    let mut user = User { account: Account::current(), jail_mounts: Vec::new() };
    if wrapper.is_none() && evidence.is_jail && !evidence.shares_host_mounts {
        user.jail_mounts
            .extend(["/", "/tmp"].iter().filter_map(|top| inspect::mount_id(top.as_ref())));
    }
    let installed = Installation::find();
    let mut findings = Vec::new();
    if !evidence.open_wrapper_files.is_empty() && !evidence.is_unconfined {
        let text = format!("the agent itself can rewrite {}", list(&evidence.open_wrapper_files));
        findings.push(Finding::fail("self-editing", text, "make them read-only inside"));
    }
    if evidence.is_jail || (evidence.is_unconfined && installed.is_some()) {
        findings.push(agents(&user, installed.as_ref()));
        findings.push(alias(&user, installed.as_ref()));
        findings.push(policy(&user));
    } else if evidence.is_unconfined {
        let text = "no sandbox holds this process, and nothing asks for one";
        let remedy =
            "run agents as `jail -- COMMAND`; to require it, as root: jail enforce install";
        findings.push(Finding::fail("unwrapped", text, remedy));
    } else {
        let text =
            "whoever starts this sandbox chooses its rules, and can start the agent without it";
        let remedy = "have the agent's managed settings check for the sandbox";
        findings.push(Finding::warn("unwrapped", text, remedy));
    }
    if evidence.is_jail || wrapper.is_some() || installed.is_some() {
        // `binary` warns if no program is found.
        let mut programs = Vec::from_iter(match wrapper {
            Some(program) => inspect::find_program(program),
            None => std::env::current_exe().ok(),
        });
        if let Some(installed) = installed {
            programs.push(installed.binary);
        }
        findings.push(binary(&user, &programs));
    }
    findings.push(root_access::sudo(&user.account));
    findings.push(root_access::groups(&user.account));
    findings
}

pub fn lifted_protections(lifted: &[String]) -> Option<Finding> {
    let evidence = format!("the policy takes the risk host-persistence for {}", list(lifted));
    let remedy = "remove these from filesystem.unprotect";
    (!lifted.is_empty()).then(|| Finding::warn("unprotected", evidence, remedy))
}

/// What is wrong with the files in these roles. The text is empty if nothing is.
fn faults(user: &User, installed: &Installation, has_role: fn(Role) -> bool) -> String {
    let mut faults = Vec::new();
    let mut sound = Vec::new();
    for file in installed.files.iter().filter(|file| has_role(file.role)) {
        match &file.fault {
            Some(fault) => faults.push(format!("{} {fault}", printable(&file.path))),
            None => sound.push(&file.path),
        }
    }
    let editable = user.changeable(sound);
    if !editable.is_empty() {
        faults.push(format!("you can edit {editable}"));
    }
    faults.join("; ")
}

fn agents(user: &User, installed: Option<&Installation>) -> Finding {
    const ID: &str = "unwrapped";
    let Some(installed) = installed else {
        return Finding::warn(
            ID,
            "an agent started without jail works: the jail is only a default",
            INSTALL,
        );
    };
    let faults = faults(user, installed, |role| matches!(role, Role::Agent(_) | Role::AllAgents));
    let mut open = Vec::new();
    for agent in installed_agents() {
        if let AgentVerdict::Open(switch) = installed.verdict(agent) {
            open.push(format!("{}: {switch}", agent.command()));
        }
    }
    if !faults.is_empty() {
        open.insert(0, faults);
        Finding::warn(ID, open.join("; "), MEND)
    } else if !open.is_empty() {
        let remedy = "see `jail enforce status` outside a jail; uninstall an agent that stays open, \
                      or accept its shim as a default";
        Finding::warn(ID, open.join("; "), remedy)
    } else {
        Finding::pass(ID, "no known switch lets an installed agent work outside a jail")
    }
}

fn alias(user: &User, installed: Option<&Installation>) -> Finding {
    const ID: &str = "alias";
    let Some(installed) = installed else {
        let evidence = "you start jail yourself, or by an alias in your own rc files";
        return Finding::warn(ID, evidence, INSTALL);
    };
    let faults = faults(user, installed, |role| role == Role::Shim);
    let mut losses = Vec::new();
    for program in shells::ahead_of_shims() {
        losses.push(format!("this PATH finds {} before any shim", printable(program)));
    }
    for path in shells::aliasing_rc_files(&user.account.dirs().home) {
        losses.push(format!("an alias in {} goes past a shim", printable(path)));
    }
    if !losses.is_empty() {
        if !faults.is_empty() {
            losses.push(faults);
        }
        let remedy = format!(
            "remove any such alias, and put {SHIMS} first on PATH, as a new shell outside a jail does"
        );
        Finding::warn(ID, losses.join("; "), &remedy)
    } else if !faults.is_empty() {
        Finding::warn(ID, faults, MEND)
    } else {
        Finding::pass(
            ID,
            format!("no agent comes before the shims in {SHIMS}, and you can't edit them"),
        )
    }
}

fn policy(user: &User) -> Finding {
    const ID: &str = "policy";
    const REMEDY: &str = "as root, set `risks = []` under [ceiling] in /etc/jail/policy.toml";
    let paths = managed_policy::files();
    let ceilings = match managed_policy::ceilings(&paths) {
        Ok(ceilings) => ceilings,
        Err(UnreadablePolicy(path)) => {
            return Finding::warn(
                ID,
                format!("{} can't be read as a policy", printable(path)),
                "run `jail policy check` on it",
            );
        }
    };
    let mut bounds = ceilings.iter().filter_map(|ceiling| ceiling.risks.clone());
    let Some(mut allowed) = bounds.next() else {
        return Finding::warn(
            ID,
            "no ceiling limits the risks that your own policy and flags accept",
            REMEDY,
        );
    };
    for bound in bounds {
        allowed.retain(|risk| bound.contains(risk));
    }
    let editable = user.changeable(paths.iter().chain([&PathBuf::from(managed_policy::DROP_INS)]));
    if !editable.is_empty() {
        Finding::warn(ID, format!("you can edit {editable}"), "work as a user who can't")
    } else if !allowed.is_empty() {
        let allowed = list(allowed.iter().map(ToString::to_string));
        Finding::warn(ID, format!("the ceiling lets you accept {allowed}"), REMEDY)
    } else {
        let is_open = |is_set: fn(&jail_policy::Ceiling) -> bool| !ceilings.iter().any(is_set);
        let keys = [
            ("hosts", is_open(|it| it.hosts.is_some())),
            ("host_ports", is_open(|it| it.host_ports.is_some())),
            ("read", is_open(|it| it.read.is_some())),
            ("write", is_open(|it| it.write.is_some())),
            ("reveal", is_open(|it| it.reveal.is_some())),
            ("credentials", is_open(|it| it.credentials.is_some())),
            ("profiles", is_open(|it| it.profiles.is_some())),
        ];
        let open = list(keys.iter().filter(|(_, is_open)| *is_open).map(|(key, _)| key));
        let rest =
            if open.is_empty() { String::new() } else { format!("; it sets no bound on {open}") };
        Finding::pass(ID, format!("the ceiling lets you accept no risk{rest}"))
    }
}

fn binary(user: &User, programs: &[PathBuf]) -> Finding {
    const ID: &str = "binary";
    const REMEDY: &str = "install it in a folder that only root can write";
    let replaceable = user.changeable(programs);
    if programs.is_empty() {
        Finding::warn(ID, "the sandbox's program can't be found", REMEDY)
    } else if replaceable.is_empty() {
        Finding::pass(ID, format!("you can't replace {}", list(programs.iter().map(printable))))
    } else {
        Finding::warn(ID, format!("you can replace {replaceable}"), REMEDY)
    }
}
