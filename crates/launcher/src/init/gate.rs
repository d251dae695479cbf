//! Starts the gate as threads of init's, and ends it.

use crate::error::{Context, Error};
use crate::links::Links;
use crate::sources::open_handle;
use jail_spec::messages::{GateGrant, InitReport};
use jail_spec::write_rules::Area;
use jail_spec::{EXIT_REFUSED, Failure, GateSpec, Mechanisms, MountSpec};
use rustix::fs::{Mode, OFlags, open};
use rustix::net::{Shutdown, shutdown};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// What the gate needs of the host's files. Inside, none of it can be named.
pub struct GateFiles<'a> {
    spec: &'a GateSpec,
    lock: OwnedFd,
    run_dir: OwnedFd,
    host_roots: Vec<Option<OwnedFd>>,
}

pub struct RunningGate {
    handle: jail_gate::Handle,
    run_dir: OwnedFd,
}

impl<'a> GateFiles<'a> {
    pub fn open(spec: &'a GateSpec, mounts: &[MountSpec]) -> Result<Self, Error> {
        // NFS only grants an exclusive lock on a file that is open for writing.
        let for_locking = OFlags::RDWR | OFlags::CREATE | OFlags::CLOEXEC;
        let lock = open(&spec.lock_file, for_locking, Mode::RUSR | Mode::WUSR)
            .step_at("open", &spec.lock_file)?;
        let handle = OFlags::PATH | OFlags::CLOEXEC;
        let run_dir = open(&spec.run_dir, handle | OFlags::DIRECTORY, Mode::empty())
            .step_at("open", &spec.run_dir)?;
        let mut host_roots = Vec::new();
        for root in &spec.rules.roots {
            let on_host = match root.area {
                Area::Work => Some(root.path.as_path()),
                Area::Home => {
                    mounts.iter().find(|it| it.path == root.path).and_then(MountSpec::host_path)
                }
                Area::Exposed | Area::Scratch => None,
            };
            host_roots.push(on_host.map(open_handle).transpose()?);
        }
        Ok(GateFiles { spec, lock, run_dir, host_roots })
    }

    pub fn run_dir(&self) -> BorrowedFd<'_> {
        self.run_dir.as_fd()
    }

    #[tracing::instrument(name = "start_gate", level = "debug", skip_all)]
    pub fn start(
        self,
        mechanisms: Mechanisms,
        listener: OwnedFd,
        links: &Links,
    ) -> Result<RunningGate, Error> {
        let resources = jail_gate::Resources {
            listener,
            lock: self.lock,
            run_dir: self.run_dir.try_clone().step("copy a descriptor")?,
            host_roots: self.host_roots,
            egress: Arc::clone(&links.egress),
            supervisor: Arc::clone(&links.supervisor),
        };
        let handle = jail_gate::Handle::new(self.spec.clone(), mechanisms, resources)
            .map_err(Error::Gate)?;
        let (gate, supervisor) = (handle.clone(), Arc::clone(&links.supervisor));
        let serve = move || {
            let error = match catch_unwind(AssertUnwindSafe(|| gate.serve())) {
                Ok(Ok(())) => return,
                Ok(Err(error)) => Error::Gate(error),
                Err(_) => Error::GatePanicked,
            };
            let has_panicked = matches!(error, Error::GatePanicked);
            // The run ends whether or not the supervisor hears why.
            let _ = supervisor.send(&InitReport::Failed(error.into()));
            // Init's loop takes a closed channel as the end, and then finishes the undo record.
            if has_panicked || shutdown(&*supervisor, Shutdown::Read).is_err() {
                jail_sys::process::exit(EXIT_REFUSED.into());
            }
        };
        for _ in 0..jail_gate::THREADS {
            let thread = std::thread::Builder::new().name("gate".into());
            thread.spawn(serve.clone()).step("start the write gate")?;
        }
        Ok(RunningGate { handle, run_dir: self.run_dir })
    }
}

impl RunningGate {
    pub fn grant(&self, grant: GateGrant) -> Result<(), Failure> {
        Ok(self.handle.grant(grant)?)
    }

    /// Call it once nothing inside can change a file any more.
    pub fn close(self) -> Result<(), Error> {
        // The last events can't be sent if the supervisor is dead, and undo then needs the mark most.
        let closed = self.handle.close().map_err(Error::Gate);
        jail_sys::files::mark_end_of_changes(&self.run_dir).step("record the end of the run")?;
        closed
    }
}
