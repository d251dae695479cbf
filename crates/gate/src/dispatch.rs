//! Puts the gate together, decodes each call, and passes it to the part that performs it.

use crate::calls::{Look, Request, decode};
use crate::error::{GateError, GrantError};
use crate::files::{self, Dependencies, Files, New, Undo, checkout};
use crate::ipc::Ipc;
use crate::lock::RunLock;
use crate::paths::{Callers, Resolver, read_string};
use crate::processes;
use crate::redirect::Redirector;
use crate::reply::{Outcome, Reply, Responder, Stop};
use crate::reporter::Reporter;
use crate::sockets::{self, SocketCall, Sockets};
use jail_spec::messages::GateGrant;
use jail_spec::{GateSpec, Mechanisms};
use jail_sys::channel::Channel;
use jail_sys::files::FileError;
use jail_sys::seccomp::{Call, Listener};
use rustix::fs::AtFlags;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Duration;

/// What init opens for the gate, before it gives up the right to open it.
pub struct Resources {
    /// The seccomp listener of the command's filter.
    pub listener: OwnedFd,
    /// [`GateSpec::lock_file`], open for reading and writing.
    pub lock: OwnedFd,
    /// [`GateSpec::run_dir`].
    pub run_dir: OwnedFd,
    /// For each root, the same folder on the host's own mount, from which a file can be linked
    /// into the undo store or into another root.
    pub host_roots: Vec<Option<OwnedFd>>,
    pub egress: Arc<Channel>,
    pub supervisor: Arc<Channel>,
}

pub struct Gate {
    callers: Callers,
    files: Files,
    sockets: Sockets,
    ipc: Ipc,
    resolver: Arc<Resolver>,
    redirector: Redirector,
    lock: Arc<RunLock>,
    reporter: Arc<Reporter>,
    responder: Responder,
}

impl Gate {
    pub fn new(
        spec: GateSpec,
        mechanisms: Mechanisms,
        resources: Resources,
    ) -> Result<Gate, GateError> {
        let _span = tracing::debug_span!("start_gate").entered();
        for root in &spec.rules.roots {
            tracing::debug!(path = jail_spec::text::printable(&root.path), area = ?root.area, "writable");
        }
        let private_folders = spec.view.private_folders.clone();
        let resolver = Arc::new(Resolver::new(&spec.rules.roots, private_folders)?);
        let reporter = Arc::new(Reporter::new(resources.supervisor));
        let lock = Arc::new(RunLock::new(resources.lock, spec.lock_ranges.clone()));
        let responder = Responder {
            listener: Arc::new(Listener::new(resources.listener)),
            own_fds: Arc::clone(&resolver.own_fds),
        };
        let sockets = Sockets::new(
            &spec,
            mechanisms,
            resources.egress,
            resolver.clone(),
            reporter.clone(),
            responder.clone(),
        )
        .map_err(GateError::WatchListeners)?;
        let dependencies = Dependencies::new(
            resources.run_dir.try_clone().map_err(FileError::at("open", &spec.run_dir))?,
        );
        let undo = Undo::new(
            resources.run_dir,
            files::HostRoots::new(resources.host_roots),
            spec.rules.dependency_folders.clone(),
            resolver.roots.clone(),
            reporter.clone(),
        );
        let redirector = Redirector { responder: responder.clone(), reporter: reporter.clone() };
        let links = (responder.clone(), reporter.clone());
        let files =
            Files::new(spec, mechanisms, resolver.clone(), undo, dependencies, lock.clone(), links);
        let (callers, ipc) = (Callers::new()?, Ipc::default());
        Ok(Gate { callers, resolver, files, sockets, ipc, redirector, lock, reporter, responder })
    }

    pub fn responder(&self) -> Responder {
        self.responder.clone()
    }

    pub fn grant(&mut self, grant: GateGrant) -> Result<(), GrantError> {
        match grant {
            GateGrant::Unprotect(rule) => self.files.rules.unprotect(rule),
            GateGrant::GitKey(key) => self.files.rules.allow_git_key(key),
            GateGrant::HostPort(port) => self.sockets.allow_host_port(port),
            GateGrant::Publish(port) => {
                self.sockets.publish(port).map_err(|_| GrantError::ServerOutOfReach(port))?;
            }
            GateGrant::Root(root) => self.files.add_root(&root).map_err(GrantError::Root)?,
        }
        Ok(())
    }

    /// Performs the call, if it is allowed, and returns the answer for its caller.
    pub fn decide(&mut self, call: &Call) -> Result<Outcome, GateError> {
        files::install_staged(&mut self.files);
        files::settle(&mut self.files, false);
        self.files.undo.defer_large_copies();
        let mut outcome = self.perform(call);
        let copied = self.files.undo.make_deferred_copies();
        if matches!(outcome, Err(Stop::NeedsCopy)) {
            outcome = copied.and_then(|()| self.perform(call));
        }
        checkout::after_call(&mut self.files);
        self.reporter.flush().map_err(GateError::Report)?;
        Ok(outcome)
    }

    /// Installs the drafts that are ready, and tells how soon to do so again.
    pub fn settle(&mut self) -> Result<Option<Duration>, GateError> {
        files::settle(&mut self.files, false);
        self.reporter.flush().map_err(GateError::Report)?;
        Ok(self.files.drafts.pause())
    }

    /// Installs what is still staged, and sends the last events.
    pub fn finish(&mut self) -> Result<(), GateError> {
        files::finish_staged(&mut self.files);
        files::settle(&mut self.files, true);
        checkout::finish(&mut self.files);
        self.files.dependencies.finish();
        self.files.undo.finish();
        self.ipc.remove_all();
        self.reporter.flush().map_err(GateError::Report)
    }

    /// Answers a call that only looks at a path, unless it is an open that `files` has to see.
    fn look(&self, call: &Call, look: Look) -> Option<Outcome> {
        if look.reads && (self.files.guards_reads() || self.files.rules.reports_reads) {
            return None;
        }
        // The kernel finds the same fault, and such a call can't read a masked file.
        let Ok(path) = read_string(call.thread, call.args[look.argument]) else {
            return Some(Ok(Reply::Kernel));
        };
        let folders = &self.resolver.private_folders;
        match folders.translate(&path) {
            Some(_) if look.reads => None,
            None if look.reads && self.files.needs_to_read(&path) => None,
            None => Some(Ok(Reply::Kernel)),
            Some(private) => {
                if call.number == libc::SYS_execve {
                    self.redirector.note_interpreter(folders, &private);
                }
                Some(self.redirector.redirect(call, look, path, private))
            }
        }
    }

    fn perform(&mut self, call: &Call) -> Outcome {
        if let Some(outcome) = Look::of(call).and_then(|look| self.look(call, look)) {
            return outcome;
        }
        let Gate { callers, files, sockets, ipc, lock, .. } = self;
        let caller = &*callers.get(call.thread)?;
        let request = decode(call, caller)?;
        if let Request::Make(path, New::Folder(_)) | Request::Remove(path, AtFlags::REMOVEDIR) =
            &request
        {
            checkout::before_folder_change(files, caller, path);
        }
        match &request {
            Request::OnStagedFd(call) => checkout::on_staged_descriptor(files, caller, *call),
            Request::Open(open) if !open.changes() => files::read(files, call, caller, open),
            Request::Open(open) => lock.with_lock(|| files::open(files, call, caller, open)),
            Request::Truncate(path, length) => {
                lock.with_lock(|| files::truncate(files, caller, path, *length))
            }
            Request::Make(path, new) => lock.with_lock(|| files::make(files, caller, path, new)),
            Request::Remove(path, flags) => {
                lock.with_lock(|| files::remove(files, caller, path, *flags))
            }
            Request::Rename(from, to, flags) => {
                lock.with_lock(|| files::rename(files, caller, from, to, *flags))
            }
            Request::Link(from, to) => lock.with_lock(|| files::link(files, caller, from, to)),
            Request::Set(subject, attribute) => {
                lock.with_lock(|| files::set(files, caller, subject, attribute))
            }
            Request::Umask(mask) => {
                caller.umask.set(*mask);
                Ok(Reply::Kernel)
            }
            Request::Socket(SocketCall::Bind(fd, address)) => {
                sockets::bind(sockets, files, caller, *fd, address)
            }
            Request::Socket(SocketCall::Connect(fd, address)) => {
                sockets::connect(sockets, call, caller, *fd, address)
            }
            Request::Socket(SocketCall::Listen(fd, backlog)) => {
                sockets.listen(caller, *fd, *backlog)
            }
            Request::Socket(SocketCall::Create { family, kind, protocol }) => {
                sockets.create(*family, *kind, *protocol)
            }
            Request::Socket(SocketCall::Pair { kind, out }) => {
                sockets.create_pair(call, caller, *kind, *out)
            }
            Request::Socket(SocketCall::SharePort) => sockets.share_port(),
            Request::Ipc(request) => ipc.perform(&files.rules.reporter, request),
            Request::Process(request) => processes::perform(&files.rules.reporter, caller, request),
        }
    }
}
