//! Whether the user can become root, and so remove any control.

use crate::account::Account;
use crate::inspect;
use crate::report::{Finding, list};
use jail_spec::text::printable;
use jail_sys::search_path;
use rustix::fs::Access;
use std::path::PathBuf;

const ADMIN_GROUPS: [&str; 4] = ["sudo", "wheel", "admin", "root"];
/// A member of one of these can become root.
const ROOT_GROUPS: [&str; 5] = ["docker", "lxd", "incus-admin", "libvirt", "disk"];

/// Running sudo would write logs and may send mail, so this only reads.
pub fn sudo(account: &Account) -> Finding {
    const ID: &str = "sudo";
    const REMEDY: &str =
        "whoever can become root can remove any control; work from an account that can't";
    if account.uid == 0 {
        return Finding::warn(ID, "you are root", REMEDY);
    }
    let mut folders = search_path::absolute_folders();
    folders.extend(["/usr/bin", "/bin"].map(PathBuf::from));
    let mut programs =
        ["sudo", "doas"].iter().flat_map(|name| search_path::candidates(name.as_ref(), &folders));
    let Some(program) = programs.find(|path| rustix::fs::access(path, Access::EXEC_OK).is_ok())
    else {
        return Finding::pass(ID, "you aren't root, and there is no sudo or doas that you can run");
    };
    let rule_files = ["/etc/sudoers", "/etc/doas.conf"].map(PathBuf::from).into_iter();
    let mut rule_files = rule_files.chain(inspect::children("/etc/sudoers.d"));
    let needs_no_password = |path: &PathBuf| {
        inspect::read_start(path).is_ok_and(|text| is_passwordless(&text, account))
    };
    let admin = account.groups.iter().find(|group| ADMIN_GROUPS.contains(&group.as_str()));
    if let Some(path) = rule_files.find(needs_no_password) {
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

pub fn groups(account: &Account) -> Finding {
    const ID: &str = "docker-group";
    let groups = list(account.groups.iter().filter(|group| ROOT_GROUPS.contains(&group.as_str())));
    if groups.is_empty() {
        return Finding::pass(ID, "you are in no group that amounts to root, such as `docker`");
    }
    let evidence = format!("you are in {groups}, which amounts to root");
    Finding::warn(ID, evidence, "leave the group, and use rootless containers")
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
