//! The command's process, from its fork in init until it is executed. [`WaitingCommand`] is init's side.

use crate::error::{Context, Error, Peer};
use crate::links::receive;
use crate::{landlock, seccomp};
use ::landlock::RulesetCreated;
use jail_spec::text::printable;
use jail_spec::{CommandSpec, EXIT_REFUSED, Explain, Failure, LimitSpec, SandboxSpec};
use jail_sys::channel::Channel;
use jail_sys::search_path;
use nix::errno::Errno;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::execve;
use rustix::process::{DumpableBehavior, Pid, set_dumpable_behavior};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString};
use std::io::IoSliceMut;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The process as init sees it. It exits if this is dropped before `start`.
pub struct WaitingCommand {
    pub pid: Pid,
    /// The other end closes when the command is executed, so the command never holds it.
    channel: Channel,
}

#[derive(Debug, thiserror::Error)]
enum ExecError {
    #[error("can't run {}: command not found", printable(.0))]
    NotFound(OsString),
    #[error("can't run {}: its interpreter was not found", printable(.0))]
    NoInterpreter(OsString),
    #[error("can't run {}: {}", printable(.0), .1.desc())]
    NotExecutable(OsString, Errno),
    #[error(transparent)]
    Setup(#[from] Error),
}

impl ExecError {
    /// The status that a shell would give.
    fn exit_status(&self) -> i32 {
        match self {
            ExecError::NotFound(_) | ExecError::NoInterpreter(_) => 127,
            ExecError::NotExecutable(..) => 126,
            ExecError::Setup(_) => EXIT_REFUSED.into(),
        }
    }
}

impl Explain for ExecError {
    fn remedy(&self) -> Option<String> {
        match self {
            // The launch shows a program that the user's own `PATH` has, so a grant is seldom the cure.
            ExecError::NotFound(name) if !name.as_bytes().contains(&b'/') => {
                Some("check its name, and that it is installed and on your PATH".into())
            }
            ExecError::NotFound(_) => {
                Some("check its path; if it lies outside the jail's view, add --read".into())
            }
            ExecError::NoInterpreter(_) => Some(
                "install the interpreter; if it lies outside the jail's view, add --read".into(),
            ),
            ExecError::NotExecutable(..) => Some(
                "check that it is an executable file, in a place that the jail may read".into(),
            ),
            ExecError::Setup(error) => error.remedy(),
        }
    }
}

impl WaitingCommand {
    /// The process starts to confine itself.
    #[tracing::instrument(name = "fork_command", level = "debug", skip_all)]
    pub fn fork(
        spec: &SandboxSpec,
        ruleset: RulesetCreated,
        cgroup: Option<OwnedFd>,
    ) -> Result<WaitingCommand, Error> {
        let (channel, to_init) = Channel::pair().step("make a socket pair")?;
        // All of init's descriptors close on exec, and init began with nothing else but 0, 1 and 2.
        let pid = jail_sys::process::fork(|| {
            // The child must close its copy of init's end, or it would never see init go.
            match jail_sys::process::blank_descriptors(&[channel.as_fd()]) {
                Ok(()) => child_main(spec, ruleset, cgroup, &to_init),
                Err(_) => EXIT_REFUSED.into(),
            }
        })
        .step("start the command")?;
        Ok(WaitingCommand { pid, channel })
    }

    /// Returns the process's seccomp listener, if there is a gate.
    pub fn wait_until_confined(&self, spec: &SandboxSpec) -> Result<Option<OwnedFd>, Error> {
        let (confined, listener): (Result<(), Failure>, _) = receive(&self.channel, Peer::Command)?;
        confined.map_err(Error::Reported)?;
        if spec.mechanisms.has_gate() {
            if listener.is_none() {
                return Err(Error::DescriptorLost("the seccomp listener"));
            }
            check_memory_is_readable(self.pid)?;
        }
        Ok(listener)
    }

    /// `variables` are the egress process's: placeholders, and the paths of certificates.
    pub fn start(&self, variables: &[(String, String)]) -> Result<(), Error> {
        self.channel.send(&variables).step("start the command")
    }

    /// Call it once the process has ended. It is `None` if the command was executed.
    pub fn why_not_executed(&self) -> Result<Option<Failure>, Error> {
        self.channel.receive().step("read another process's message")
    }
}

fn child_main(
    spec: &SandboxSpec,
    ruleset: RulesetCreated,
    cgroup: Option<OwnedFd>,
    to_init: &Channel,
) -> i32 {
    let listener = match confine(spec, ruleset, cgroup) {
        Ok(listener) => listener,
        Err(error) => {
            // If init can't hear why, it still sees this process go, and starts nothing.
            let _ = to_init.send(&Err::<(), Failure>(error.into()));
            return EXIT_REFUSED.into();
        }
    };
    let Err(error) = wait_and_execute(&spec.command, listener, to_init);
    let status = error.exit_status();
    // The status tells the same story if init can't hear this.
    let _ = to_init.send(&Failure::from(error));
    status
}

/// The command's own part of the lock-down. It returns the listener for the gate.
#[tracing::instrument(name = "confine_command", level = "debug", skip_all)]
fn confine(
    spec: &SandboxSpec,
    ruleset: RulesetCreated,
    cgroup: Option<OwnedFd>,
) -> Result<Option<OwnedFd>, Error> {
    let filter = seccomp::for_command(&spec.mechanisms, spec.gate.as_ref())?;
    if spec.terminal.is_some() {
        // The kernel doesn't let Ctrl-Z stop the group of a session's leader, which init is.
        rustix::process::setpgid(None, None).step("start a process group")?;
    }
    let folder = &spec.command.folder;
    rustix::process::chdir(folder).step_at("enter", folder)?;
    set_dumpable_behavior(DumpableBehavior::Dumpable).step("let the gate read the command")?;
    apply_limits(&spec.limits, cgroup)?;
    landlock::restrict(ruleset)?;
    // The filter comes last, so that it need not allow our own set-up.
    if !spec.mechanisms.has_gate() {
        jail_sys::seccomp::load(&filter).step("load the seccomp filter")?;
        return Ok(None);
    }
    match jail_sys::seccomp::load_with_listener(&filter) {
        Err(rustix::io::Errno::BUSY) => Err(Error::ListenerTaken),
        loaded => loaded.map(Some).step("load the seccomp filter"),
    }
}

fn apply_limits(limits: &LimitSpec, cgroup: Option<OwnedFd>) -> Result<(), Error> {
    if limits.has_cgroup {
        let procs = cgroup.ok_or(Error::DescriptorLost("the cgroup"))?;
        // In `cgroup.procs`, 0 stands for the writer.
        rustix::io::write(procs, b"0").step("join the cgroup")?;
    }
    for (resource, limit) in
        [(Resource::RLIMIT_DATA, limits.data_bytes), (Resource::RLIMIT_NPROC, limits.processes)]
    {
        let Some(limit) = limit else { continue };
        let (_, maximum) = getrlimit(resource).step("set the limits")?;
        setrlimit(resource, limit.min(maximum), limit.min(maximum)).step("set the limits")?;
    }
    Ok(())
}

fn wait_and_execute(
    command: &CommandSpec,
    listener: Option<OwnedFd>,
    to_init: &Channel,
) -> Result<Infallible, ExecError> {
    to_init
        .send_with(&Ok::<(), Failure>(()), listener.as_ref().map(AsFd::as_fd))
        .step("reach the jail's init")?;
    drop(listener);
    let (from_egress, _): (Vec<(String, String)>, _) = receive(to_init, Peer::Init)?;

    let mut variables: BTreeMap<&OsStr, &OsStr> = BTreeMap::new();
    variables.extend(from_egress.iter().map(|(name, value)| (OsStr::new(name), OsStr::new(value))));
    // The spec's variables come second, so that the policy can override the egress process's.
    variables.extend(command.environment.iter().map(|(name, value)| (&**name, &**value)));
    jail_sys::signal::restore(command.signals).step("restore the signal state")?;
    execute(&command.arguments, &variables)
}

/// Does what `execvpe` does, but searches the command's `PATH` and not this process's.
fn execute(
    arguments: &[OsString],
    variables: &BTreeMap<&OsStr, &OsStr>,
) -> Result<Infallible, ExecError> {
    let name = arguments.first().cloned().unwrap_or_default();
    let assignments = variables.iter().map(|(name, value)| [*name, *value].join("=".as_ref()));
    let environment: Vec<CString> = assignments.map(c_string).collect::<Result<_, _>>()?;
    let arguments: Vec<CString> = arguments.iter().map(c_string).collect::<Result<_, _>>()?;
    let path = variables.get(OsStr::new("PATH")).copied();
    let folders: Vec<PathBuf> =
        std::env::split_paths(path.unwrap_or(search_path::DEFAULT.as_ref())).collect();

    let mut error = ExecError::NotFound(name.clone());
    for candidate in search_path::candidates(&name, &folders) {
        let program = c_string(&candidate)?;
        let Err(mut errno) = execve(&program, &arguments, &environment);
        if errno == Errno::ENOEXEC {
            // A shell runs a file with no `#!` line as a script.
            let script = [&[c"sh".to_owned(), program][..], &arguments[1..]].concat();
            Err(errno) = execve(c"/bin/sh", &script, &environment);
        }
        if !candidate.exists() {
            continue;
        }
        if !matches!(errno, Errno::ENOENT | Errno::ENOTDIR) {
            error = ExecError::NotExecutable(name.clone(), errno);
        } else if matches!(error, ExecError::NotFound(_)) {
            error = ExecError::NoInterpreter(name.clone());
        }
    }
    Err(error)
}

fn c_string(text: impl AsRef<OsStr>) -> Result<CString, Error> {
    CString::new(text.as_ref().as_bytes()).step("pass the command its arguments and variables")
}

/// The child is a copy of this process, so the same address is good in both.
pub fn check_memory_is_readable(child: Pid) -> Result<(), Error> {
    static SAMPLE: u8 = 1;
    let remote = [RemoteIoVec { base: (&raw const SAMPLE).addr(), len: 1 }];
    let child = nix::unistd::Pid::from_raw(child.as_raw_pid());
    process_vm_readv(child, &mut [IoSliceMut::new(&mut [0])], &remote)
        .map(drop)
        .map_err(|errno| Error::MemoryUnreadable(errno.into()))
}
