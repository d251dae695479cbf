//! `[limits]`: through cgroup v2 where that is delegated, and through rlimits otherwise.

use super::cgroup::{Cgroup, Delegation};
use super::error::Error;
use jail_policy::Limits;
use jail_spec::{LimitSpec, Mechanisms, Notice};
use std::time::Duration;

/// How long the command has to end, once it is past `limits.time`.
const GRACE: Duration = Duration::from_secs(5);
/// Init's main thread and the gate.
const THREADS_OF_INIT: u64 = 1 + jail_gate::THREADS as u64;

pub struct PreparedLimits {
    pub spec: LimitSpec,
    pub cgroup: Option<Cgroup>,
    pub notice: Option<Notice>,
}

#[tracing::instrument(name = "prepare_limits", level = "debug", skip_all)]
pub fn prepare(limits: &Limits, mechanisms: &Mechanisms) -> Result<PreparedLimits, Error> {
    let memory = limits.memory.as_ref().map(|rule| rule.value);
    let processes = limits.processes.as_ref().map(|rule| rule.value);
    let kill_after = limits.time.as_ref().map(|rule| Duration::from_secs(rule.value) + GRACE);
    let mut prepared = PreparedLimits {
        spec: LimitSpec { kill_after, ..LimitSpec::default() },
        cgroup: None,
        notice: None,
    };
    if memory.is_none() && processes.is_none() {
        return Ok(prepared);
    }
    if let Some(delegation) = Delegation::find() {
        let cgroup = Cgroup::create(&delegation, memory, processes)
            .map_err(|source| Error::Cgroup { parent: delegation.path, source })?;
        prepared.spec.has_cgroup = true;
        prepared.cgroup = Some(cgroup);
        return Ok(prepared);
    }
    if let Some(rule) = &limits.processes {
        if is_exempt_from_process_limit() {
            return Err(Error::ProcessLimitUnenforceable(rule.origin.clone()));
        }
        // The kernel counts every thread that the user has in the command's user namespace.
        let others = if mechanisms.pids.is_private() { THREADS_OF_INIT } else { users_threads()? };
        prepared.spec.processes = Some(rule.value.saturating_add(others));
    }
    if memory.is_some() {
        prepared.spec.data_bytes = memory;
        let notice = Notice::weakening(
            "limits.memory counts for each process, and not for all together, as no cgroup v2 is delegated",
        );
        prepared.notice = Some(
            notice.with_remedy("start jail under `systemd-run --user --scope -p Delegate=yes`"),
        );
    }
    Ok(prepared)
}

/// Only the initial namespace's root is exempt, and that is who owns the files in `/proc`.
fn is_exempt_from_process_limit() -> bool {
    let user = rustix::process::getuid().as_raw();
    rustix::fs::stat("/proc/version").map_or(user == 0, |stat| stat.st_uid == user)
}

fn users_threads() -> Result<u64, Error> {
    let user = rustix::process::getuid().as_raw();
    let mut threads = 0;
    for pid in jail_sys::procfs::pids().map_err(Error::at("count the user's processes"))? {
        // A process that has ended meanwhile has no threads to count.
        if let Ok(tasks) = rustix::fs::stat(format!("/proc/{pid}/task"))
            && tasks.st_uid == user
        {
            // The folder has two links of its own, and one for each thread.
            threads += (2..tasks.st_nlink).count() as u64;
        }
    }
    Ok(threads)
}
