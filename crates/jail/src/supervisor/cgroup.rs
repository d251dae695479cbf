//! The command's cgroup. It always lies beneath the caller's, so the caller's own limits still hold.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

const CONTROLLERS: [&str; 2] = ["memory", "pids"];
const PREFIX: &str = "jail-";

/// The caller's cgroup, in which `jail` may make others that have the memory and pids controllers.
pub struct Delegation {
    pub path: PathBuf,
    /// A cgroup that holds processes can't pass controllers on, so `jail`'s must first move down.
    must_vacate: bool,
}

impl Delegation {
    pub fn find() -> Option<Delegation> {
        let own = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = own.lines().find_map(|line| line.strip_prefix("0::/"))?;
        let path = Path::new("/sys/fs/cgroup").join(own);
        let is_writable =
            |name: &str| rustix::fs::access(path.join(name), rustix::fs::Access::WRITE_OK).is_ok();
        if !is_writable("cgroup.procs") {
            return None;
        }
        if lists_controllers(&path.join("cgroup.subtree_control")) {
            return Some(Delegation { path, must_vacate: false });
        }
        let can_enable = lists_controllers(&path.join("cgroup.controllers"))
            && is_writable("cgroup.subtree_control")
            && members(&path).is_ok_and(|pids| pids.into_iter().all(is_ours));
        can_enable.then_some(Delegation { path, must_vacate: true })
    }
}

/// Dropping it removes the cgroup, and puts the caller's back as it was.
pub struct Cgroup {
    procs: File,
    _made: Made,
}

/// Exists before the cgroups do, so that it also cleans up after a failure half-way.
struct Made {
    parent: PathBuf,
    for_command: PathBuf,
    for_helpers: Option<PathBuf>,
}

impl Cgroup {
    pub fn create(
        delegation: &Delegation,
        memory: Option<u64>,
        processes: Option<u64>,
    ) -> io::Result<Cgroup> {
        let (parent, pid) = (&delegation.path, std::process::id());
        remove_abandoned(parent)?;
        let mut made = Made {
            parent: parent.clone(),
            for_command: parent.join(format!("{PREFIX}{pid}")),
            for_helpers: None,
        };
        if delegation.must_vacate {
            let for_helpers =
                made.for_helpers.insert(parent.join(format!("{PREFIX}{pid}.helpers")));
            fs::create_dir(&*for_helpers)?;
            move_members(parent, for_helpers)?;
            switch_controllers(parent, '+')?;
        }
        let path = &made.for_command;
        fs::create_dir(path)?;
        let procs = File::options().write(true).open(path.join("cgroup.procs"))?;
        if let Some(bytes) = memory {
            fs::write(path.join("memory.max"), bytes.to_string())?;
            // A kernel that doesn't account for swap has no such file.
            if path.join("memory.swap.max").exists() {
                fs::write(path.join("memory.swap.max"), "0")?;
            }
        }
        if let Some(count) = processes {
            fs::write(path.join("pids.max"), count.to_string())?;
        }
        Ok(Cgroup { procs, _made: made })
    }

    /// The file through which the command joins.
    pub fn procs(&self) -> BorrowedFd<'_> {
        self.procs.as_fd()
    }
}

impl Drop for Made {
    /// This is all clean-up. Whatever stays is removed by the next launch, or with the caller's cgroup.
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.for_command);
        if let Some(for_helpers) = &self.for_helpers {
            let _ = switch_controllers(&self.parent, '-');
            let _ = move_members(for_helpers, &self.parent);
            let _ = fs::remove_dir(for_helpers);
        }
    }
}

fn lists_controllers(file: &Path) -> bool {
    let Ok(listed) = fs::read_to_string(file) else { return false };
    CONTROLLERS.iter().all(|wanted| listed.split_whitespace().any(|name| name == *wanted))
}

fn switch_controllers(cgroup: &Path, sign: char) -> io::Result<()> {
    let words = CONTROLLERS.map(|name| format!("{sign}{name}"));
    fs::write(cgroup.join("cgroup.subtree_control"), words.join(" "))
}

fn members(cgroup: &Path) -> io::Result<Vec<i32>> {
    let list = fs::read_to_string(cgroup.join("cgroup.procs"))?;
    list.lines().map(|line| line.parse().map_err(io::Error::other)).collect()
}

fn move_members(from: &Path, to: &Path) -> io::Result<()> {
    for pid in members(from)? {
        fs::write(to.join("cgroup.procs"), pid.to_string())?;
    }
    Ok(())
}

fn is_ours(pid: i32) -> bool {
    pid == std::process::id() as i32
        || jail_sys::procfs::Process::find(pid).is_some_and(|process| process.is_descendant())
}

/// Removes the cgroups of supervisors that were killed.
fn remove_abandoned(parent: &Path) -> io::Result<()> {
    for entry in fs::read_dir(parent)? {
        let path = entry?.path();
        let owner = path.file_stem().and_then(|name| name.to_str()?.strip_prefix(PREFIX));
        if owner.is_some_and(|pid| !Path::new("/proc").join(pid).exists()) {
            // The kernel refuses while the cgroup still holds a process, and it can then wait.
            let _ = fs::remove_dir(&path);
        }
    }
    Ok(())
}
