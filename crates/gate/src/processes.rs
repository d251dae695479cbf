//! Keeps signals and scheduling calls inside, where no pid namespace or Landlock scope does.
//!
//! The process that a call names is in a register, where no other thread can change it.

use crate::descriptors::kind_of;
use crate::paths::Caller;
use crate::reply::{DONE, Outcome, Reply};
use crate::reporter::Reporter;
use jail_spec::{Event, Kind, Remedy};
use jail_sys::procfs::{self, Process};
use rustix::io::Errno;

/// As the first argument of `kill`, these mean the caller's own group, and every process.
const OWN_GROUP: i32 = 0;
const EVERY_PROCESS: i32 = -1;

#[derive(Debug)]
pub enum ProcessCall {
    Kill(i32, i32),
    /// Any other call that acts on this thread or process.
    Touch(i32),
    /// `TIOCSPGRP`, with the terminal and the address of the group's id.
    Foreground(i32, u64),
    /// `PR_GET_NO_NEW_PRIVS`, which sudo asks when it finds that it isn't root.
    AskPrivileges,
}

pub fn perform(reporter: &Reporter, caller: &Caller, call: &ProcessCall) -> Outcome {
    match *call {
        ProcessCall::AskPrivileges => {
            if caller.is_named("sudo") {
                let refusal =
                    Event::deny(Kind::Run, "sudo", "nothing in the jail can gain privileges");
                reporter.report(refusal.with_remedy(Some(Remedy::Outside)));
            }
            Ok(Reply::Kernel)
        }
        // A shell that started in a group led from outside knows it as 0, and complains when it
        // can't hand the terminal back on leaving. The supervisor does that instead.
        ProcessCall::Foreground(fd, address)
            if is_device(caller, fd)
                && caller.read(address, size_of::<libc::pid_t>())? == 0i32.to_ne_bytes() =>
        {
            DONE
        }
        ProcessCall::Foreground(..) | ProcessCall::Touch(0) => Ok(Reply::Kernel),
        ProcessCall::Kill(pid @ 1.., _) | ProcessCall::Touch(pid @ 1..) => {
            allow_if_inside(caller, pid)
        }
        ProcessCall::Touch(_) => Err(Errno::PERM.into()),
        ProcessCall::Kill(which, signal) => kill_many(caller, which, signal),
    }
}

/// Init adopts orphans, so whatever is inside has it for an ancestor.
fn allow_if_inside(caller: &Caller, pid: i32) -> Outcome {
    if pid == caller.process
        || pid == caller.thread
        || Process::find(pid).ok_or(Errno::SRCH)?.is_descendant()
    {
        return Ok(Reply::Kernel);
    }
    Err(Errno::PERM.into())
}

/// A group may take in the supervisor and the rest of its pipeline, so the gate picks the members.
fn kill_many(caller: &Caller, which: i32, signal: i32) -> Outcome {
    let mut members = procfs::descendants()?;
    match which {
        EVERY_PROCESS => members.retain(|member| member.pid != caller.process),
        OWN_GROUP => {
            let group = Process::find(caller.process).ok_or(Errno::SRCH)?.group;
            members.retain(|member| member.group == group);
        }
        _ => members.retain(|member| member.group == which.wrapping_neg()),
    }
    members.sort_by_key(|member| member.pid == caller.process);
    // As in the kernel, the call succeeds if any member got the signal.
    let mut result = Err(Errno::SRCH);
    for member in members {
        result = result.or(jail_sys::signal::kill(member.pid, signal));
    }
    result?;
    DONE
}

fn is_device(caller: &Caller, fd: i32) -> bool {
    let stat = caller.open_fd(fd).and_then(rustix::fs::fstat);
    stat.is_ok_and(|stat| kind_of(&stat).is_char_device())
}
