//! The last steps, from init's child to the command.

use crate::{Error, Start, Step};
use jail_resolve::Plan;
use jail_spec::text::printable;
use jail_sys::channel::Channel;
use jail_sys::signal::Inherited;
use landlock::RulesetCreated;
use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{DumpableBehavior, Pid, set_dumpable_behavior};
use seccompiler::sock_filter;
use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::io::{IoSliceMut, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const HEAD_START: Timespec = Timespec { tv_sec: 0, tv_nsec: 2_000_000 };

pub struct Launch<'a> {
    pub plan: &'a Plan,
    pub signals: Inherited,
    pub filter: &'a [sock_filter],
}

/// The process that becomes the command. It confines itself while the launcher finishes its own
/// preparations, and exits if this is dropped first.
pub struct Waiting {
    pub pid: Pid,
    channel: Channel,
}

impl Waiting {
    /// Waits until it is confined, and returns the listener for its calls, if there is a gate.
    pub fn confined(&self, has_gate: bool) -> Result<Option<OwnedFd>, Error> {
        let listener = self.hear()?;
        if has_gate {
            listener.as_ref().ok_or("no descriptor is free").step("take the seccomp listener")?;
            check_memory_is_readable(self.pid)?;
        }
        Ok(listener)
    }

    pub fn start(self, start: &Start, cgroup: Option<OwnedFd>) -> Result<Pid, Error> {
        let sent = self.channel.send_with(start, cgroup.as_ref().map(AsFd::as_fd));
        sent.step("start the command")?;
        self.hear()?;
        // The two may share a core until the exec, which closes the channel, so let it go first.
        let _ = poll(&mut [PollFd::new(&self.channel, PollFlags::IN)], Some(&HEAD_START));
        Ok(self.pid)
    }

    /// How its latest step went.
    fn hear(&self) -> Result<Option<OwnedFd>, Error> {
        let heard = self.channel.receive_with::<Result<(), String>>();
        let (result, fd) = heard
            .step("hear from the command")?
            .ok_or_else(|| Error("the command was killed as it started".into()))?;
        result.map(|()| fd).map_err(Error)
    }
}

impl Launch<'_> {
    pub fn spawn(self, ruleset: RulesetCreated) -> Result<Waiting, Error> {
        let (ours, theirs) = Channel::pair().step("make a socket pair")?;
        let mut ours = Some(ours);
        let body = || {
            ours = None;
            let report = |step: Result<Option<OwnedFd>, Error>| {
                let result = step.as_ref().map(drop).map_err(|error| &error.0);
                theirs.send_with(&result, step.iter().flatten().next().map(AsFd::as_fd)).ok()?;
                result.ok()
            };
            let run = || {
                report(self.confine(ruleset))?;
                let (start, cgroup) = theirs.receive_with().ok()??;
                report(limit(&start, cgroup).map(|()| None))?;
                Some(self.execute(&start))
            };
            run().unwrap_or(125)
        };
        // Everything that init opened closes on exec, and init began with nothing but 0, 1 and 2.
        let pid = jail_sys::process::fork(body).step("start the command")?;
        Ok(Waiting { pid, channel: ours.ok_or("it has no channel").step("start the command")? })
    }

    fn confine(&self, ruleset: RulesetCreated) -> Result<Option<OwnedFd>, Error> {
        let folder = &self.plan.command.folder;
        rustix::process::chdir(folder).step(format!("enter {}", printable(folder)))?;
        set_dumpable_behavior(DumpableBehavior::Dumpable).step("let the gate read the command")?;
        crate::landlock::restrict(ruleset)?;
        // Last, so that the filter need not allow our own set-up.
        if !self.plan.mode.has_gate() {
            return jail_sys::seccomp::load(self.filter)
                .map(|()| None)
                .step("load the seccomp filter");
        }
        match jail_sys::seccomp::load_with_listener(self.filter) {
            Err(rustix::io::Errno::BUSY) => Err(Error(
                "the write gate needs a seccomp listener, and something outside has taken the only one (EBUSY)\n\
                 WSL2's mirrored networking and some container runtimes do that; --mode mounts is weaker, but works without"
                    .into(),
            )),
            other => other.map(Some).step("load the seccomp filter"),
        }
    }

    /// Returns only if the command can't be run, with the status that a shell would give.
    fn execute(&self, start: &Start) -> i32 {
        let command = &self.plan.command;
        let mut variables: BTreeMap<&OsStr, &OsStr> =
            start.variables.iter().map(|(n, v)| (n.as_ref(), v.as_ref())).collect();
        variables.extend(
            command.environment.iter().map(|(name, value)| (name.as_os_str(), value.as_os_str())),
        );
        let c_string = |text: &OsStr| CString::new(text.as_bytes()).unwrap_or_default();
        let assign =
            |(name, value): (&&OsStr, &&OsStr)| c_string(&[*name, *value].join("=".as_ref()));
        let environment: Vec<CString> = variables.iter().map(assign).collect();
        let arguments: Vec<CString> =
            command.arguments.iter().map(|argument| c_string(argument)).collect();
        let name = command.arguments.first().map_or(OsStr::new(""), OsString::as_os_str);
        let candidates: Vec<PathBuf> = match variables.get(OsStr::new("PATH")) {
            Some(path) if !name.is_empty() && !name.as_bytes().contains(&b'/') => {
                std::env::split_paths(path).map(|dir| dir.join(name)).collect()
            }
            _ => vec![name.into()],
        };
        if self.signals.restore().is_err() {
            return 125;
        }
        let mut cause = Errno::ENOENT;
        for path in &candidates {
            let program = c_string(path.as_ref());
            let Err(mut errno) = nix::unistd::execve(&program, &arguments, &environment);
            if errno == Errno::ENOEXEC {
                let script = [&[c"sh".to_owned(), program][..], &arguments[1..]].concat();
                Err(errno) = nix::unistd::execve(c"/bin/sh", &script, &environment);
            }
            if !matches!(errno, Errno::ENOENT | Errno::ENOTDIR) && Path::new(path).exists() {
                cause = errno;
            }
        }
        let (status, remedy) = match cause {
            Errno::ENOENT => (
                127,
                "check its name; if it or its interpreter lies outside the jail's view, add --read",
            ),
            _ => (126, "check that it is an executable file, in a place that the jail may read"),
        };
        let _ = writeln!(
            std::io::stderr(),
            "jail: can't run {}: {}\n      {remedy}",
            printable(name),
            if status == 127 { "command not found" } else { cause.desc() }
        );
        status
    }
}

fn limit(start: &Start, cgroup: Option<OwnedFd>) -> Result<(), Error> {
    if start.has_cgroup {
        let procs = cgroup.ok_or("no descriptor is free").step("join the cgroup")?;
        rustix::io::write(procs, b"0").step("join the cgroup")?;
    }
    start.rlimits.apply().step("set the limits")
}

/// The child is a copy of this process, so the same address is good in both.
pub fn check_memory_is_readable(command: Pid) -> Result<(), Error> {
    static SAMPLE: u8 = 1;
    let remote = [RemoteIoVec { base: (&raw const SAMPLE).addr(), len: 1 }];
    let read = process_vm_readv(
        nix::unistd::Pid::from_raw(command.as_raw_pid()),
        &mut [IoSliceMut::new(&mut [0])],
        &remote,
    );
    read.map(drop).map_err(|errno| {
        Error(format!(
            "the write gate can't read the command's arguments: {errno}\n\
             it needs kernel.yama.ptrace_scope at 0 or 1, and process_vm_readv; --mode mounts is weaker, but works without"
        ))
    })
}
