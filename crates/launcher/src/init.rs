//! The first process inside: builds the jail, starts the command and the gate, and stays until the end.

use crate::cores::Cores;
use crate::mounts::Root;
use crate::{
    Error, Order, Report, Step, builder, command, doors, keeper, namespaces, privileges, seccomp,
    terminal,
};
use jail_resolve::Plan;
use jail_spec::text::printable;
use jail_sys::channel::Channel;
use jail_sys::signal::Inherited;
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::process::{Gid, Pid, Uid, WaitOptions, WaitStatus, getppid, test_kill_process, wait};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// What init takes with it from the launcher.
pub struct Links {
    pub launcher: Arc<Channel>,
    pub egress: Arc<Channel>,
    pub wake: OwnedFd,
    pub signals: Inherited,
    pub cores: Cores,
}

impl Links {
    pub fn descriptors(&self) -> [BorrowedFd<'_>; 3] {
        [self.launcher.as_fd(), self.egress.as_fd(), self.wake.as_fd()]
    }
}

/// `ids` are the user's, if this process is in a new user namespace.
pub fn main(links: &Links, ids: Option<(Uid, Gid)>, keeper: Option<&Channel>) -> i32 {
    let report = match run(links, ids, keeper) {
        Ok(Some(report)) => report,
        Ok(None) => return 125,
        Err(Error(message)) => Report::Failed(message),
    };
    terminal::release_standard_streams();
    let _ = links.launcher.send(&report);
    let _ = rustix::net::shutdown(&*links.egress, rustix::net::Shutdown::Both);
    0
}

/// `None` if the launcher has gone.
fn run(
    links: &Links,
    ids: Option<(Uid, Gid)>,
    keeper: Option<&Channel>,
) -> Result<Option<Report>, Error> {
    links.cores.move_aside(None);
    jail_sys::process::forget_arguments_and_environment(c"init").step("wipe init's environment")?;
    SigSet::all().thread_block().step("block signals")?;
    let root = ids.map(namespaces::enter).transpose()?;
    privileges::hide_memory()?;
    let receive = || links.launcher.receive_with::<Order>().step("hear from the launcher");
    links.launcher.send(&Report::Usable).step("reach the launcher")?;

    let Some((Order::Prepare(outline), _)) = receive()? else { return Ok(None) };
    let early = root.as_ref().map(|root| builder::place_early(&outline.views, root)).transpose()?;
    let filter = seccomp::for_command(outline.mode, outline.landlock_abi)?;
    let own_filter = seccomp::for_init()?;
    privileges::empty_bounding_set()?;

    let Some((Order::Build(plan), _)) = receive()? else { return Ok(None) };
    if let Some(keeper) = keeper {
        keeper.send(&plan.temporary_dir.as_os_str()).step("reach the keeper")?;
    }
    let (rules, host_roots) =
        builder::build(&plan, root.as_ref(), early.unwrap_or_default(), links)?;
    let open = |path: &std::path::Path, flags: OFlags| {
        rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::from(0o600))
            .step(format!("open {}", printable(path)))
    };
    let lock = open(&plan.lock_file, OFlags::RDONLY | OFlags::CREATE)?;
    let undo_dir = open(&plan.undo_dir, OFlags::PATH | OFlags::DIRECTORY)?;

    let (own_ruleset, command_ruleset) = (rules.for_init(&undo_dir)?, rules.for_command()?);
    drop(rules);
    root.as_ref().map(Root::pivot).transpose()?; // Before Landlock, which forbids it.

    root.map(Root::seal).transpose()?;
    privileges::drop_all()?;
    crate::landlock::restrict(own_ruleset)?;
    let launch = command::Launch { plan: &plan, signals: links.signals, filter: &filter };
    let waiting = launch.spawn(command_ruleset)?;
    let listener = waiting.confined(plan.mode.has_gate())?;

    let Some((Order::Start(start), cgroup)) = receive()? else { return Ok(None) };
    let command = waiting.start(&start, cgroup)?;

    privileges::raise_descriptor_limit();
    jail_sys::seccomp::load(&own_filter).step("load init's filter")?;
    let is_scoped = plan.landlock_abi >= 6;
    let end_of_run = undo_dir.try_clone().step("copy a descriptor")?;
    let gate = listener
        .map(|listener| start_gate(*plan, listener, lock, undo_dir, host_roots, links))
        .transpose();
    let status = gate
        .as_ref()
        .map_err(|error| Error(error.0.clone()))
        .and_then(|gate| supervise(links, keeper, command, gate.as_ref(), start.time_limit));

    // No fork can slip past this. A pid namespace keeps it inside, or else Landlock's scope does:
    // then not even init's own parent can be signalled.
    let is_parent_out_of_reach =
        || getppid().is_some_and(|parent| test_kill_process(parent) == Err(Errno::PERM));
    if ids.is_some() || is_scoped && is_parent_out_of_reach() {
        let _ = jail_sys::signal::kill(-1, libc::SIGKILL);
        while wait(WaitOptions::empty()).is_ok() {}
    }
    gate.into_iter().flatten().for_each(jail_gate::Handle::close);
    keeper::end_descendants();
    let _ = jail_state::undo::mark_end(end_of_run);
    Ok(status?.map(|status| {
        let signal = status.terminating_signal();
        Report::Exited {
            status: signal.map_or(status.exit_status().unwrap_or(125), |signal| 128 + signal) as u8,
            signal,
        }
    }))
}

fn start_gate(
    plan: Plan,
    listener: OwnedFd,
    lock: OwnedFd,
    undo_dir: OwnedFd,
    host_roots: Vec<Option<OwnedFd>>,
    links: &Links,
) -> Result<jail_gate::Handle, Error> {
    let Some(Order::WriteRules(guard)) = links.launcher.receive().step("hear from the launcher")?
    else {
        return Err(Error("the write gate got no rules, so the run was ended".into()));
    };
    let mechanisms = jail_spec::Mechanisms::new(
        plan.mode,
        jail_spec::KernelSupport {
            landlock_abi: plan.landlock_abi,
            has_pidfd_getfd: jail_gate::can_take_descriptors(),
        },
    );
    let spec = jail_spec::GateSpec {
        shared_memory: (!plan.mode.has_namespaces()).then(|| plan.temporary_dir.join("shm")),
        rules: *guard,
        run_dir: plan.undo_dir,
        lock_file: plan.lock_file,
        known_hosts: plan.known_hosts,
        host_ports: plan.host_ports,
        publish: plan.publish,
        unix_sockets: plan.unix_sockets,
    };
    let resources = jail_gate::Resources {
        listener,
        lock,
        run_dir: undo_dir,
        host_roots,
        egress: Arc::clone(&links.egress),
        supervisor: Arc::clone(&links.launcher),
    };
    let gate = jail_gate::Handle::new(spec, mechanisms, resources).step("start the write gate")?;
    let (handle, launcher) = (gate.clone(), Arc::clone(&links.launcher));
    let serve = move || {
        let cause = match std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| handle.serve()))
        {
            Ok(Ok(())) => return,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it panicked".into(),
        };
        let _ = launcher
            .send(&Report::Failed(format!("the write gate failed, so the run was ended: {cause}")));
        jail_sys::process::exit(125);
    };
    std::thread::Builder::new().name("gate".into()).spawn(serve).step("start the write gate")?;
    Ok(gate)
}

/// Reaps, passes signals on and takes orders, until the command ends or the launcher goes.
fn supervise(
    links: &Links,
    keeper: Option<&Channel>,
    command: Pid,
    gate: Option<&jail_gate::Handle>,
    time_limit: Option<Duration>,
) -> Result<Option<WaitStatus>, Error> {
    let mut deadline = time_limit.and_then(|limit| Instant::now().checked_add(limit));
    let children = SignalFd::with_flags(
        &Signal::SIGCHLD.into(),
        SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK,
    );
    let children = children.step("watch for children")?;
    let tell = |report: &Report| _ = links.launcher.send(report);
    let mut has_signalled = false;
    loop {
        while let Ok(Some((pid, status))) =
            wait(WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED)
        {
            match status.stopping_signal() {
                _ if pid != command => {}
                Some(signal) => {
                    // An old one would pass for the group's copy of the next.
                    jail_sys::signal::take_pending(libc::SIGCONT);
                    tell(&Report::Stopped(signal));
                }
                None if status.continued() => {
                    let _ = rustix::io::write(&links.wake, &[0]);
                    tell(&Report::Continued);
                }
                None => return Ok(Some(status)),
            }
        }
        if std::mem::take(&mut has_signalled) {
            tell(&Report::Signalled);
        }
        let sources = [children.as_fd(), links.launcher.as_fd(), links.egress.as_fd()];
        let sources = sources.into_iter().chain(keeper.map(AsFd::as_fd));
        let mut ready =
            Vec::from_iter(sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)));
        let left =
            deadline.and_then(|at| at.saturating_duration_since(Instant::now()).try_into().ok());
        rustix::io::retry_on_intr(|| poll(&mut ready, left.as_ref())).step("wait")?;
        if deadline.take_if(|at| Instant::now() >= *at).is_some() {
            let _ = rustix::process::kill_process(command, rustix::process::Signal::KILL);
        }
        let _ = children.read_signal();
        if !ready[1].revents().is_empty() {
            match links.launcher.receive::<Order>().ok().flatten() {
                Some(Order::Signal(signal)) => {
                    pass_on(signal, command);
                    has_signalled = true;
                }
                Some(Order::Unprotect(rule)) => {
                    gate.into_iter().for_each(|gate| gate.unprotect(rule.clone()));
                    tell(&Report::Unprotected);
                }
                _ => return Ok(None),
            }
        } else if !ready[2].revents().is_empty() && !doors::answer(&links.egress) {
            return Err(Error("the egress process died, so the run was ended".into()));
        } else if ready.get(3).is_some_and(|keeper| !keeper.revents().is_empty()) {
            return Err(Error("the keeper process died, so the run was ended".into()));
        }
    }
}

/// A signal for the whole process group has reached init too, and the command if it is still in it.
fn pass_on(signal: i32, command: Pid) {
    let group_of = |pid: i32| nix::unistd::getpgid(Some(nix::unistd::Pid::from_raw(pid)));
    let was_for_the_group = jail_sys::signal::take_pending(signal);
    if !was_for_the_group || group_of(command.as_raw_pid()) != group_of(0) {
        let _ = jail_sys::signal::kill(command.as_raw_pid(), signal);
        // This may undo a later signal for the group, which must then be passed on in its turn.
        opposites(signal).iter().for_each(|later| _ = jail_sys::signal::take_pending(*later));
    }
}

/// A stop and a continuation each wipe the other from a process's pending signals.
fn opposites(signal: i32) -> &'static [i32] {
    const STOPS: &[i32] = &[libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
    match signal {
        libc::SIGCONT => STOPS,
        _ if STOPS.contains(&signal) => &[libc::SIGCONT],
        _ => &[],
    }
}
