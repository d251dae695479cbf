//! Who can switch the sandbox off. This looks at the user's own powers, so it runs outside the
//! wrapper.

use crate::account::Account;
use crate::enforce::{self, Installed, Piece, Role};
use crate::files;
use crate::report::{Finding, examples, list};
use crate::survey::Survey;
use jail_spec::text::printable;
use rustix::fs::Access;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const INSTALL: &str = "as root: jail enforce install";
const MEND: &str = "work as a user who isn't root, and have root run: jail enforce install";
const ADMIN_GROUPS: [&str; 4] = ["sudo", "wheel", "admin", "root"];
/// A member of one of these can become root.
const ROOT_GROUPS: [&str; 5] = ["docker", "lxd", "incus-admin", "libvirt", "disk"];

struct User {
    account: Account,
    /// The mounts that jail built for this run, which the user seems to own.
    scaffolds: Vec<u64>,
}

impl User {
    fn can_change(&self, path: &Path) -> bool {
        let is_scaffold =
            |step: &Path| files::mount_id(step).is_some_and(|id| self.scaffolds.contains(&id));
        self.account.can_change(path, is_scaffold)
    }

    fn changeable<'a>(&self, paths: impl IntoIterator<Item = &'a PathBuf>) -> String {
        examples(paths.into_iter().filter(|path| self.can_change(path)).map(printable))
    }
}

pub fn examine(survey: &Survey, wrapper: &[OsString]) -> Vec<Finding> {
    let is_remounted = wrapper.is_empty() && survey.is_jail && !survey.is_landlock_mode;
    let scaffolds = ["/", "/tmp"]
        .iter()
        .filter(|_| is_remounted)
        .filter_map(|top| files::mount_id(top.as_ref()));
    let user = User { account: Account::current(), scaffolds: scaffolds.collect() };
    let installed = enforce::inspect();
    let program = match wrapper.first() {
        Some(program) => files::which(program),
        None => std::env::current_exe().ok(),
    };
    let mut findings = Vec::new();
    if !survey.open_wrapper_files.is_empty() && !survey.is_bare {
        let evidence = format!("the agent itself can rewrite {}", list(&survey.open_wrapper_files));
        findings.push(Finding::fail("self-editing", evidence, "make them read-only inside"));
    }
    if survey.is_jail || survey.is_bare && installed.is_some() {
        findings.push(agents(&user, installed.as_ref()));
        findings.push(alias(&user, installed.as_ref()));
        findings.push(policy(&user));
    } else if survey.is_bare {
        let evidence = "no sandbox holds this process, and nothing asks for one";
        let remedy =
            "run agents as `jail -- COMMAND`; to require it, as root: jail enforce install";
        findings.push(Finding::fail("unwrapped", evidence, remedy));
    } else {
        let evidence =
            "whoever starts this sandbox chooses its rules, and can start the agent without it";
        findings.push(Finding::warn(
            "unwrapped",
            evidence,
            "have the agent's managed settings check for the sandbox",
        ));
    }
    if survey.is_jail || !wrapper.is_empty() || installed.is_some() {
        findings.push(binary(
            &user,
            program.into_iter().chain(installed.map(|found| found.binary)).collect(),
        ));
    }
    findings.extend([sudo(&user.account), groups(&user.account)]);
    findings
}

/// The trouble with each piece of one role.
fn faults(user: &User, installed: &Installed, role: Role) -> String {
    let pieces = installed.pieces.iter().filter(|piece| piece.role == role);
    let fault =
        |piece: &Piece| Some(format!("{} {}", printable(&piece.path), piece.fault.as_ref()?));
    let editable = user.changeable(pieces.clone().map(|piece| &piece.path));
    let editable = (!editable.is_empty()).then(|| format!("you can edit {editable}"));
    list(pieces.filter_map(fault).chain(editable))
}

fn agents(user: &User, installed: Option<&Installed>) -> Finding {
    const ID: &str = "unwrapped";
    let Some(installed) = installed else {
        return Finding::warn(
            ID,
            "an agent started without jail works: the jail is only a default",
            INSTALL,
        );
    };
    let faults = faults(user, installed, Role::Hook);
    let is_installed = |name: &&str| {
        let mut folders =
            files::path_folders().into_iter().filter(|folder| folder != Path::new(enforce::SHIMS));
        folders.any(|folder| folder.join(name).is_file())
    };
    let unhooked = list(enforce::commands_without_hooks().filter(is_installed));
    if !faults.is_empty() {
        Finding::warn(ID, faults, MEND)
    } else if !unhooked.is_empty() {
        let evidence =
            format!("these have no managed settings, and run by their full path: {unhooked}");
        Finding::warn(ID, evidence, "uninstall them, or accept the shim as a default")
    } else {
        Finding::pass(ID, "managed settings make agents refuse their tools outside a jail")
    }
}

fn alias(user: &User, installed: Option<&Installed>) -> Finding {
    const ID: &str = "alias";
    match installed.map(|installed| faults(user, installed, Role::Shim)).as_deref() {
        None => Finding::warn(
            ID,
            "you start jail yourself, or by an alias in your own rc files",
            INSTALL,
        ),
        Some("") => Finding::pass(ID, format!("you can't edit the shims in {}", enforce::SHIMS)),
        Some(faults) => Finding::warn(ID, faults, MEND),
    }
}

fn policy(user: &User) -> Finding {
    const ID: &str = "policy";
    const REMEDY: &str = "as root, set `risks = []` under [ceiling] in /etc/jail/policy.toml";
    let paths = enforce::managed_files();
    let ceilings = match enforce::ceilings(&paths) {
        Ok(ceilings) => ceilings,
        Err(path) => {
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
    bounds.for_each(|bound| allowed.retain(|risk| bound.contains(risk)));
    let editable = user.changeable(paths.iter().chain([&PathBuf::from(enforce::DROP_INS)]));
    if !editable.is_empty() {
        Finding::warn(ID, format!("you can edit {editable}"), "work as a user who can't")
    } else if !allowed.is_empty() {
        let allowed = list(allowed.iter().map(ToString::to_string));
        Finding::warn(ID, format!("the ceiling lets you accept {allowed}"), REMEDY)
    } else if ceilings.iter().any(|ceiling| ceiling.hosts.is_some()) {
        Finding::pass(ID, "the ceiling lets you accept no risk, and bounds the hosts")
    } else {
        Finding::pass(ID, "the ceiling lets you accept no risk; you may still add single hosts")
    }
}

fn binary(user: &User, programs: Vec<PathBuf>) -> Finding {
    const ID: &str = "binary";
    const REMEDY: &str = "install it in a folder that only root can write";
    match user.changeable(&programs).as_str() {
        _ if programs.is_empty() => {
            Finding::warn(ID, "the sandbox's program can't be found", REMEDY)
        }
        "" => {
            Finding::pass(ID, format!("you can't replace {}", list(programs.iter().map(printable))))
        }
        open => Finding::warn(ID, format!("you can replace {open}"), REMEDY),
    }
}

/// Running sudo would write logs and may send mail, so this only reads.
fn sudo(account: &Account) -> Finding {
    const ID: &str = "sudo";
    const REMEDY: &str =
        "whoever can become root can remove any control; work from an account that can't";
    if account.uid == 0 {
        return Finding::warn(ID, "you are root", REMEDY);
    }
    let folders = files::path_folders().into_iter().chain(["/usr/bin".into(), "/bin".into()]);
    let mut programs = folders.flat_map(|folder| ["sudo", "doas"].map(|name| folder.join(name)));
    let Some(program) = programs.find(|path| rustix::fs::access(path, Access::EXEC_OK).is_ok())
    else {
        return Finding::pass(ID, "you aren't root, and there is no sudo or doas that you can run");
    };
    let rule_files = ["/etc/sudoers", "/etc/doas.conf"].map(PathBuf::from).into_iter();
    let mut rule_files = rule_files.chain(files::children("/etc/sudoers.d"));
    let frees =
        |path: &PathBuf| files::read(path).is_ok_and(|text| is_passwordless(&text, account));
    let admin = account.groups.iter().find(|group| ADMIN_GROUPS.contains(&group.as_str()));
    if let Some(path) = rule_files.find(frees) {
        Finding::warn(ID, format!("{} gives you passwordless sudo", printable(path)), REMEDY)
    } else if let Some(group) = admin {
        let evidence =
            format!("you are in the group `{group}`, which may use sudo, perhaps with no password");
        Finding::warn(ID, evidence, REMEDY)
    } else {
        let evidence =
            format!("you can run {}, and only root can read all its rules", printable(program));
        Finding::warn(
            ID,
            evidence,
            "check `sudo -l`; to settle it, let only administrators execute it",
        )
    }
}

fn is_passwordless(rules: &str, account: &Account) -> bool {
    let is_me = |word: &str| match word.strip_prefix(['%', ':']) {
        Some(group) => account.groups.iter().any(|mine| mine == group),
        None => {
            word == "ALL"
                || Some(word) == account.name.as_deref()
                || word == format!("#{}", account.uid)
        }
    };
    rules.lines().map(|line| line.split_whitespace().collect::<Vec<&str>>()).any(|words| {
        match &words[..] {
            ["permit", rest @ ..] => {
                rest.contains(&"nopass") && rest.iter().any(|word| is_me(word))
            }
            [who, rest @ ..] => {
                who.split(',').any(is_me) && rest.iter().any(|word| word.contains("NOPASSWD"))
            }
            [] => false,
        }
    })
}

fn groups(account: &Account) -> Finding {
    const ID: &str = "docker-group";
    match list(account.groups.iter().filter(|group| ROOT_GROUPS.contains(&group.as_str()))).as_str()
    {
        "" => Finding::pass(ID, "you are in no group that amounts to root, such as `docker`"),
        groups => Finding::warn(
            ID,
            format!("you are in {groups}, which amounts to root"),
            "leave the group, and use rootless containers",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_a_passwordless_rule_for_this_user_only() {
        let me = Account {
            uid: 7,
            name: Some("me".into()),
            home: None,
            gids: vec![],
            groups: vec!["dev".into()],
        };
        for (rules, expected) in [
            ("me ALL=(ALL) NOPASSWD:ALL", true),
            ("%dev ALL=(ALL) NOPASSWD: ALL", true),
            ("#7 ALL=NOPASSWD: ALL", true),
            ("permit nopass :dev", true),
            ("me ALL=(ALL) ALL", false),
            ("# me ALL=(ALL) NOPASSWD:ALL", false),
            ("meg ALL=(ALL) NOPASSWD:ALL", false),
        ] {
            assert_eq!(is_passwordless(rules, &me), expected, "{rules}");
        }
    }
}
