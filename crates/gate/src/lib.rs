//! The gate: performs the file changes and connections that the policy allows.
//!
//! The command has no right to make them itself. Seccomp hands each such call to the gate, which
//! copies the arguments once, resolves them to descriptors, decides on those, and makes the call.
//! One thread does all of that, so nothing in the same run can come between a check and its use.
#![forbid(unsafe_code)]

mod blocking;
mod caller;
pub mod calls;
mod entries;
mod git;
mod metadata;
mod open;
mod processes;
mod recorder;
#[doc(hidden)]
pub mod rehearsal;
mod resolve;
mod rules;
mod shared_network;
mod sockets;
mod staged;
mod terminals;
mod undo;

pub use git::git_objection;
pub use processes::descendants;
pub use shared_network::can_take_descriptors;

use caller::{Caller, Callers};
use calls::Request;
use jail_spec::Event;
use jail_spec::write_rules::{Selector, WriteRules};
use jail_spec::{GateSpec, Mechanisms};
use jail_spec::{Mode, Rule};
use jail_sys::channel::Channel;
use jail_sys::seccomp::{Call, Listener};
use recorder::Recorder;
use rustix::fs::{CWD, FlockOperation, OFlags, ResolveFlags, Stat, flock, fstat, openat2};
use rustix::io::Errno;
use std::cell::RefCell;
use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// What init opens for the gate, before it gives up the right to open it.
pub struct Resources {
    /// The seccomp listener of the command's filter.
    pub listener: OwnedFd,
    /// [`GateSpec::lock_file`], open for reading and writing.
    pub lock: OwnedFd,
    /// [`GateSpec::run_dir`].
    pub run_dir: OwnedFd,
    /// For each root, the same folder on the host's own mount, from which a file can be linked
    /// into the undo store.
    pub host_roots: Vec<Option<OwnedFd>>,
    pub egress: Arc<Channel>,
    pub supervisor: Arc<Channel>,
}

struct Settings {
    pub guard: WriteRules,
    pub mode: Mode,
    pub landlock_abi: u8,
    /// The file on which the gates of different runs take turns.
    pub lock: OwnedFd,
    pub recorder: Recorder,
    /// For each root, the same folder on the host's own mount, from which a file can be linked
    /// into the undo store.
    pub host_roots: Vec<Option<OwnedFd>>,
    /// Stands in for `/dev/shm` where that is the host's.
    pub shared_memory: Option<PathBuf>,
    pub known_hosts: Vec<jail_spec::network::address::KnownHost>,
    pub host_ports: Vec<u16>,
    pub publish: Vec<u16>,
    pub unix_sockets: Vec<PathBuf>,
    pub egress: Arc<Channel>,
    pub report: Box<dyn Fn(Event) + Send>,
}

/// A running gate, as init's other threads see it.
#[derive(Clone)]
pub struct Handle(Arc<Mutex<Gate>>);

impl Handle {
    pub fn new(spec: GateSpec, mechanisms: Mechanisms, resources: Resources) -> io::Result<Handle> {
        let Resources { listener, lock, run_dir, host_roots, egress, supervisor } = resources;
        let settings = Settings {
            guard: spec.rules,
            mode: mechanisms.mode,
            landlock_abi: mechanisms.landlock_abi,
            lock,
            recorder: Recorder::new(run_dir),
            host_roots,
            shared_memory: spec.shared_memory,
            known_hosts: spec.known_hosts,
            host_ports: spec.host_ports,
            publish: spec.publish,
            unix_sockets: spec.unix_sockets,
            egress,
            report: Box::new(move |event| {
                _ = supervisor.send(&jail_spec::messages::InitReport::Event(event))
            }),
        };
        Ok(Handle(Arc::new(Mutex::new(Gate::new(settings, Listener::new(listener))?))))
    }

    fn gate(&self) -> MutexGuard<'_, Gate> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Answers calls until the listener fails, or until nothing is left that could make one.
    pub fn serve(&self) -> io::Result<()> {
        let listener = Arc::clone(&self.gate().listener);
        loop {
            match listener.receive() {
                Ok(call) => self.gate().answer(&call),
                Err(Errno::INTR) => {}
                // The caller was killed or interrupted first.
                Err(Errno::NOENT) if !blocking::has_hung_up(listener.as_fd()) => {}
                Err(Errno::NOENT) => return Ok(()),
                Err(errno) => return Err(errno.into()),
            }
        }
    }

    /// Lifts the built-in protections from some paths, for the rest of the run.
    pub fn unprotect(&self, rule: Rule<Selector>) {
        self.gate().settings.guard.unprotect.push(rule);
    }

    /// Waits for the change in hand, and makes no other. The process must exit soon after.
    pub fn close(self) {
        let mut gate = self.gate();
        gate.install_staged();
        gate.send_events();
        std::mem::forget(gate);
        std::mem::forget(self);
    }
}

/// A device and an inode.
type FileId = (u64, u64);

fn id_of(stat: &Stat) -> FileId {
    (stat.st_dev, stat.st_ino)
}

/// How a call ends, when it doesn't fail.
enum Reply {
    Value(i64),
    /// Run by the kernel with the caller's own rights. Never a way to grant.
    Kernel,
    File(open::Opened),
    /// A thread of its own will answer.
    Later,
}

/// Why a call went no further.
#[derive(Debug)]
enum Stop {
    Errno(Errno),
    /// It could alter what a path means to git, so it starts again with the other runs held off.
    NeedsExclusive,
}

impl From<Errno> for Stop {
    fn from(errno: Errno) -> Self {
        Stop::Errno(errno)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Stop::Errno(Errno::from_io_error(&error).unwrap_or(Errno::IO))
    }
}

type Outcome<T = Reply> = Result<T, Stop>;

struct Gate {
    settings: Settings,
    listener: Arc<Listener>,
    /// One for each of the guard's roots.
    roots: Vec<(OwnedFd, FileId)>,
    callers: Callers,
    /// This process's `/proc/self/fd`.
    own_fds: Arc<OwnedFd>,
    is_exclusive: bool,
    /// The time of the launch, in seconds and nanoseconds.
    started: (i64, i64),
    umask: u32,
    /// The files behind the descriptors 1 and 2, if they are open for writing.
    output_files: Vec<FileId>,
    repositories: git::Repositories,
    staged: Vec<staged::Staged>,
    sockets: sockets::Sockets,
    terminals: Vec<OwnedFd>,
    watched: HashSet<PathBuf>,
    /// Sending one can block, which mustn't happen while other runs wait for their turn.
    unsent: RefCell<Vec<Event>>,
}

impl Gate {
    fn new(settings: Settings, listener: Listener) -> io::Result<Gate> {
        let open = |path: &std::path::Path, resolve: ResolveFlags| {
            openat2(CWD, path, OFlags::PATH | OFlags::CLOEXEC, rustix::fs::Mode::empty(), resolve)
        };
        let mut roots = Vec::new();
        for root in &settings.guard.roots {
            let fd = open(&root.path, ResolveFlags::NO_SYMLINKS)?;
            let id = id_of(&fstat(&fd)?);
            roots.push((fd, id));
        }
        let is_output = |fd: &_| {
            rustix::fs::fcntl_getfl(fd).is_ok_and(|f| f.intersects(OFlags::WRONLY | OFlags::RDWR))
        };
        let stdio = [rustix::stdio::stdout(), rustix::stdio::stderr()];
        let output_files = stdio
            .into_iter()
            .filter(is_output)
            .filter_map(|fd| fstat(fd).ok())
            .map(|s| id_of(&s))
            .collect();
        let umask = rustix::process::umask(rustix::fs::Mode::empty());
        rustix::process::umask(umask);
        let now = rustix::time::clock_gettime(rustix::time::ClockId::Realtime);
        let mut gate = Gate {
            callers: Callers::new(open("/proc".as_ref(), ResolveFlags::empty())?),
            own_fds: Arc::new(open("/proc/self/fd".as_ref(), ResolveFlags::empty())?),
            sockets: sockets::Sockets::new()?,
            listener: Arc::new(listener),
            settings,
            roots,
            is_exclusive: false,
            started: (now.tv_sec, now.tv_nsec),
            umask: umask.bits(),
            output_files,
            repositories: git::Repositories::default(),
            staged: Vec::new(),
            terminals: Vec::new(),
            watched: HashSet::new(),
            unsent: RefCell::default(),
        };
        gate.note_launch_repositories();
        Ok(gate)
    }

    fn answer(&mut self, call: &Call) {
        self.install_staged();
        let result = self.callers.get(call.thread).map_err(Stop::from).and_then(|caller| {
            let request = calls::decode(call, &caller)?;
            self.perform(call, &caller, &request)
        });
        self.send_events();
        // A failure to answer means that the caller is gone.
        let _ = match result {
            Ok(Reply::Value(value)) => self.listener.answer(call, Ok(value)),
            Ok(Reply::Kernel) => self.listener.leave_to_kernel(call),
            Ok(Reply::File(opened)) => opened.hand_over(&self.listener, call, &self.own_fds),
            Ok(Reply::Later) => Ok(()),
            Err(Stop::Errno(errno)) => self.listener.answer(call, Err(errno)),
            Err(Stop::NeedsExclusive) => self.listener.answer(call, Err(Errno::ACCESS)),
        };
    }

    fn perform(&mut self, call: &Call, caller: &Caller, request: &Request) -> Outcome {
        match request {
            Request::Open(open) if !open.changes() => Ok(Reply::Kernel),
            Request::Open(open) => self.in_turn(|gate| gate.open(call, caller, open)),
            Request::Truncate(path, length) => {
                self.in_turn(|gate| gate.truncate(caller, path, *length))
            }
            Request::Make(path, what) => self.in_turn(|gate| gate.make(caller, path, what)),
            Request::Remove(path, flags) => self.in_turn(|gate| gate.remove(caller, path, *flags)),
            Request::Rename(from, to, flags) => {
                self.in_turn(|gate| gate.rename(caller, from, to, *flags))
            }
            Request::Link(from, to) => self.in_turn(|gate| gate.link(caller, from, to)),
            Request::Set(subject, attribute) => {
                self.in_turn(|gate| gate.set(caller, subject, attribute))
            }
            Request::Umask(mask) => {
                self.callers.set_umask(caller, *mask);
                Ok(Reply::Kernel)
            }
            Request::Socket(request) => self.socket_call(call, caller, request),
            Request::Process(request) => self.process_call(caller, request),
        }
    }

    /// Runs `change` while no other run's gate is moving folders or making repositories.
    fn in_turn<T>(&mut self, change: impl Fn(&mut Gate) -> Outcome<T>) -> Outcome<T> {
        flock(&self.settings.lock, FlockOperation::LockShared)?;
        let mut result = change(self);
        if matches!(result, Err(Stop::NeedsExclusive)) {
            result = flock(&self.settings.lock, FlockOperation::LockExclusive)
                .map_err(Stop::from)
                .and_then(|()| {
                    self.is_exclusive = true;
                    change(self)
                });
            self.is_exclusive = false;
        }
        flock(&self.settings.lock, FlockOperation::Unlock)?;
        result
    }

    fn report(&self, event: Event) {
        self.unsent.borrow_mut().push(event);
    }

    fn send_events(&mut self) {
        self.unsent.get_mut().drain(..).for_each(&self.settings.report);
    }

    fn require_exclusive(&self) -> Outcome<()> {
        if self.is_exclusive { Ok(()) } else { Err(Stop::NeedsExclusive) }
    }

    /// The kernel applies the umask, since only it knows where a default ACL overrides that.
    fn adopt_umask(&mut self, caller: &Caller) {
        if self.umask != caller.umask.get() {
            self.umask = caller.umask.get();
            rustix::process::umask(rustix::fs::Mode::from_raw_mode(self.umask));
        }
    }
}
