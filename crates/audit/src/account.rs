//! The user who runs the audit, as the local account files have it. Asking the name service would
//! contact its daemons.

use crate::inspect::{self, STICKY};
use crate::kernel;
use jail_policy::Dirs;
use rustix::fs::Access;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// How a user namespace shows an id that it doesn't map.
pub const UNMAPPED_ID: u32 = 65534;
const GROUP_WRITE: u32 = 0o020;
const OTHERS_WRITE: u32 = 0o002;

pub struct Account {
    pub uid: u32,
    pub name: Option<String>,
    pub home: Option<PathBuf>,
    pub gids: Vec<u32>,
    pub groups: Vec<String>,
}

impl Account {
    pub fn current() -> Self {
        let uid = if kernel::stands_in_for_root() { 0 } else { rustix::process::getuid().as_raw() };
        let mut account =
            Account { uid, name: None, home: None, gids: Vec::new(), groups: Vec::new() };
        for row in read_table("/etc/passwd") {
            if let [name, _password, id, _gid, rest @ ..] = &row[..]
                && id.parse() == Ok(uid)
            {
                account.name = Some(name.clone());
                if let [_comment, home, ..] = rest {
                    account.home = Some(home.into());
                }
                break;
            }
        }
        account.gids.push(rustix::process::getgid().as_raw());
        // If a filter refuses this call, /etc/group below still gives the local groups.
        if let Ok(gids) = rustix::process::getgroups() {
            account.gids.extend(gids.iter().map(|gid| gid.as_raw()));
        }
        for row in read_table("/etc/group") {
            let [group, _password, gid, members, ..] = &row[..] else { continue };
            let Ok(gid) = gid.parse() else { continue };
            let is_listed =
                members.split(',').any(|member| Some(member) == account.name.as_deref());
            if is_listed || account.gids.contains(&gid) {
                account.gids.push(gid);
                account.groups.push(group.clone());
            }
        }
        account
    }

    /// The home and the project. A sandbox may have neither, and the audit runs there too.
    pub fn dirs(&self) -> Dirs {
        let variable = std::env::var_os("HOME").filter(|home| !home.is_empty());
        let home = match variable.map(PathBuf::from).or(self.home.clone()) {
            Some(home) if home.is_absolute() => home,
            _ => "/nonexistent".into(),
        };
        let folder = std::env::current_dir().unwrap_or_else(|_| "/".into());
        let mut below_home = folder.ancestors().take_while(|folder| !home.starts_with(folder));
        let project =
            below_home.find(|folder| folder.join(".git").exists()).unwrap_or(&folder).into();
        Dirs { home, project }
    }

    /// Whether the user could edit or replace this file, or make it, from outside any sandbox.
    /// Folders for which `is_made_by_jail` holds say nothing about the host, and are skipped.
    pub fn can_change(&self, path: &Path, is_made_by_jail: impl Fn(&Path) -> bool) -> bool {
        let existing = inspect::nearest_existing(path);
        let can_change_step = |step: &Path| {
            let Ok(file) = step.metadata() else { return false };
            if file.uid() == self.uid {
                return true;
            }
            if file.is_dir() && file.mode() & STICKY != 0 && step != existing {
                return false;
            }
            // `access` also sees a right that comes from an access control list.
            self.modes_allow(&file) || rustix::fs::access(step, Access::WRITE_OK).is_ok()
        };
        let steps = inspect::steps_to(path);
        self.uid == 0 || steps.iter().any(|step| !is_made_by_jail(step) && can_change_step(step))
    }

    fn modes_allow(&self, file: &Metadata) -> bool {
        let may_be_member = self.gids.contains(&file.gid()) || file.gid() == UNMAPPED_ID;
        file.mode() & OTHERS_WRITE != 0 || (file.mode() & GROUP_WRITE != 0 && may_be_member)
    }
}

/// The fields of each line. A sandbox may have no such file, and then it has no rows.
fn read_table(path: &str) -> Vec<Vec<String>> {
    let text = inspect::read_start(path).unwrap_or_default();
    text.lines().map(|line| line.split(':').map(str::to_owned).collect()).collect()
}
