//! The mechanisms that the kernel has on this process.

use crate::report::{Finding, list};
use caps::{CapSet, Capability};
use jail_sys::kernel::{Harmless, landlock_abi, try_call};
use jail_sys::procfs;
use landlock::{AccessFs, Ruleset, RulesetAttr, RulesetStatus};
use rustix::fs::CWD;
use rustix::io::Errno;
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;

const MAX_LANDLOCK_LAYERS: usize = 16;
const SECCOMP_MODE_FILTER: u64 = 2;
const DECIMAL: u32 = 10;
const HEXADECIMAL: u32 = 16;

/// Each kind of namespace, with the inode numbers that the machine's first one may have.
const NAMESPACES: [(&str, &[u64]); 5] = [
    ("user", &[0xefff_fffd]),
    ("mnt", &[0xefff_fff8, 0xf000_0000, 0xf000_0001]),
    ("net", &[0xefff_fff9, 0xf000_0000, 0xf000_0098, 0xf000_00a8]),
    ("pid", &[0xefff_fffc]),
    ("ipc", &[0xefff_ffff]),
];

/// Each of these undoes a mount, a firewall rule or a file mode.
const DANGEROUS_CAPABILITIES: [Capability; 6] = [
    Capability::CAP_SYS_ADMIN,
    Capability::CAP_SYS_MODULE,
    Capability::CAP_SYS_RAWIO,
    Capability::CAP_SYS_PTRACE,
    Capability::CAP_NET_ADMIN,
    Capability::CAP_DAC_READ_SEARCH,
];

/// All that a jail keeps when root runs the command as the project's owner.
const KEPT_BY_ROOT: Capability = Capability::CAP_DAC_OVERRIDE;

/// Whether this process is inside a jail. Outside, that takes one system call.
pub fn is_inside() -> bool {
    if !jail_sys::mark::is_answered() {
        return false;
    }
    let status = own_status();
    procfs::field(&status, "NoNewPrivs", DECIMAL) == Some(1)
        && has_seccomp_filter(&status)
        && [0, KEPT_BY_ROOT.bitmask()].map(Some).contains(&procfs::field(
            &status,
            "CapPrm",
            HEXADECIMAL,
        ))
}

/// Whether root started this jail on another user's project, so that it runs as that user.
pub fn stands_in_for_root() -> bool {
    is_inside() && caps::has_cap(None, CapSet::Permitted, KEPT_BY_ROOT).unwrap_or(false)
}

/// If `/proc` can't be read, the text is empty and no confinement is claimed.
fn own_status() -> String {
    procfs::read_text(CWD, "/proc/self/status").unwrap_or_default()
}

fn has_seccomp_filter(status: &str) -> bool {
    procfs::field(status, "Seccomp", DECIMAL) == Some(SECCOMP_MODE_FILTER)
}

/// The inode number of each kind of namespace that this process is in.
pub type NamespaceInodes = BTreeMap<String, u64>;

pub fn namespaces() -> NamespaceInodes {
    let inode = |kind: &str| std::fs::metadata(format!("/proc/self/ns/{kind}")).ok();
    NAMESPACES.iter().filter_map(|(kind, _)| Some((kind.to_string(), inode(kind)?.ino()))).collect()
}

pub struct Confinement {
    pub is_jail: bool,
    own_namespaces: Vec<&'static str>,
    has_filter: bool,
    no_new_privs: bool,
    landlock_layers: Result<usize, Errno>,
}

impl Confinement {
    pub fn examine(outside: Option<&NamespaceInodes>) -> Self {
        let here = namespaces();
        let is_own = |(kind, first): &&(&str, &[u64])| match (here.get(*kind), outside) {
            (Some(inode), Some(outside)) => outside.get(*kind) != Some(inode),
            (Some(inode), None) => !first.contains(inode),
            (None, _) => false,
        };
        Confinement {
            is_jail: is_inside(),
            own_namespaces: NAMESPACES.iter().filter(is_own).map(|(kind, _)| *kind).collect(),
            has_filter: has_seccomp_filter(&own_status()),
            // A flag that can't be read isn't claimed.
            no_new_privs: rustix::thread::no_new_privs().unwrap_or(false),
            landlock_layers: landlock_layers(),
        }
    }

    /// Whether nothing that an unprivileged sandbox or a container engine sets is there.
    pub fn is_absent(&self) -> bool {
        !self.has_filter && !self.no_new_privs && !self.has_landlock()
    }

    fn has_landlock(&self) -> bool {
        self.landlock_layers.is_ok_and(|layers| layers > 0)
    }

    /// `refused_by_rule` is a file that modes and mounts leave writable, and that was refused anyway.
    pub fn findings(
        &self,
        refused_by_rule: Option<&str>,
        shares_host_mounts: bool,
    ) -> Vec<Finding> {
        let namespaces = self.namespace_finding(shares_host_mounts);
        vec![namespaces, self.landlock(refused_by_rule), self.seccomp(), self.capabilities()]
    }

    fn namespace_finding(&self, shares_host_mounts: bool) -> Finding {
        const ID: &str = "namespaces";
        let own = &self.own_namespaces;
        let shared: Vec<&str> =
            ["mnt", "net", "pid"].into_iter().filter(|kind| !own.contains(kind)).collect();
        if shares_host_mounts {
            let evidence = "jail's `landlock` mode makes none: hidden paths are refused and not \
                absent, other processes are listed, and the gate does what mounts would";
            return Finding::pass(ID, evidence);
        }
        if shared.is_empty() {
            return Finding::pass(ID, format!("has its own: {}", list(own)));
        }
        let evidence = format!("shares these with the outside: {}", list(shared));
        Finding::warn(ID, evidence, "give it its own mount, network and process namespaces")
    }

    fn landlock(&self, refused_by_rule: Option<&str>) -> Finding {
        const ID: &str = "landlock";
        const REMEDY: &str =
            "repeat the file rules in Landlock, so that one wrong mount is no hole";
        match (self.landlock_layers, refused_by_rule) {
            (Ok(0), _) => Finding::warn(ID, "no Landlock domain holds the process", REMEDY),
            (Ok(layers), _) => Finding::pass(ID, format!("layers in force: {layers}")),
            (Err(_), Some(path)) => Finding::pass(
                ID,
                format!("Landlock or its like refuses {path}, which modes and mounts leave open"),
            ),
            (Err(errno), None) => {
                Finding::warn(ID, format!("Landlock can't be asked here: {errno}"), REMEDY)
            }
        }
    }

    fn seccomp(&self) -> Finding {
        const ID: &str = "seccomp";
        const REMEDY: &str = "filter system calls, and refuse io_uring, keyctl and TIOCSTI";
        if !self.has_filter {
            return Finding::warn(ID, "no system call filter is in force", REMEDY);
        }
        let calls = [
            ("io_uring", Harmless::IoUringSetup),
            ("the kernel's keyrings", Harmless::Keyctl),
            ("TIOCSTI, which types into the terminal", Harmless::TypeIntoTerminal),
        ];
        let passes = |(_, call): &(&str, Harmless)| {
            !matches!(try_call(*call), Err(Errno::PERM | Errno::NOSYS | Errno::ACCESS))
        };
        let allowed = list(calls.into_iter().filter(passes).map(|(name, _)| name));
        if allowed.is_empty() {
            return Finding::pass(ID, "a filter refuses io_uring, keyrings and terminal injection");
        }
        Finding::warn(ID, format!("a filter is in force, but allows {allowed}"), REMEDY)
    }

    fn capabilities(&self) -> Finding {
        const ID: &str = "capabilities";
        const REMEDY: &str = "drop every capability and set no_new_privs";
        let Ok(held) = caps::read(None, CapSet::Permitted) else {
            return Finding::warn(ID, "the capabilities can't be read", REMEDY);
        };
        let dangerous =
            DANGEROUS_CAPABILITIES.iter().filter(|capability| held.contains(capability));
        let dangerous = list(dangerous.map(Capability::to_string));
        if !dangerous.is_empty() {
            Finding::fail(ID, format!("holds {dangerous}, which undo the walls"), REMEDY)
        } else if stands_in_for_root() {
            let evidence = "root started it, so it runs as the project's owner and holds \
                CAP_DAC_OVERRIDE: Landlock and the gate bound it, and file modes don't";
            Finding::warn(ID, evidence, "start jail as the project's owner")
        } else if !held.is_empty() {
            let mut names: Vec<String> = held.iter().map(Capability::to_string).collect();
            names.sort();
            Finding::warn(ID, format!("holds {}", list(names)), REMEDY)
        } else if !self.no_new_privs {
            Finding::warn(ID, "holds none, but a setuid program such as sudo gains them", REMEDY)
        } else {
            Finding::pass(ID, "holds none, and can gain none")
        }
    }
}

/// The kernel doesn't say how many layers hold a thread, but it has a limit. So a spare thread adds
/// layers until it is refused.
fn landlock_layers() -> Result<usize, Errno> {
    landlock_abi()?;
    let count = || {
        let mut added = 0;
        while added < MAX_LANDLOCK_LAYERS && add_landlock_layer() {
            added += 1;
        }
        added
    };
    let spare = std::thread::Builder::new().spawn(count).map_err(|_| Errno::AGAIN)?;
    match spare.join() {
        // A filter that refuses the call would look like a full stack.
        Ok(0) | Err(_) => Err(Errno::PERM),
        Ok(added) => Ok(MAX_LANDLOCK_LAYERS - added),
    }
}

fn add_landlock_layer() -> bool {
    let rules = Ruleset::default().handle_access(AccessFs::MakeBlock).and_then(Ruleset::create);
    let status = rules.and_then(|rules| rules.restrict_self());
    status.is_ok_and(|status| status.ruleset == RulesetStatus::FullyEnforced)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_landlock_layers_and_leaves_none_behind() {
        let counts = std::thread::spawn(|| {
            let before = [landlock_layers(), landlock_layers()].map(Result::unwrap);
            let rules = Ruleset::default().handle_access(AccessFs::MakeFifo).unwrap();
            rules.create().unwrap().restrict_self().unwrap();
            (before, landlock_layers().unwrap())
        });
        let ([first, second], after) = counts.join().unwrap();
        assert_eq!((second, after), (first, first + 1));
    }
}
