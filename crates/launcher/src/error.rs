//! Why the jail can't be built, or can't go on.

use jail_spec::text::printable;
use jail_spec::{Explain, Failure, KernelSupport};
use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A step for which `jail` knows no better remedy than `jail doctor`.
    #[error("can't {step}: {source}")]
    Step { step: &'static str, source: io::Error },
    #[error("can't {step} {}: {source}", printable(path))]
    Path { step: &'static str, path: PathBuf, source: io::Error },
    #[error("can't put {} into the jail: {source}", printable(path))]
    Mount { path: PathBuf, source: io::Error },
    #[error(
        "{} was replaced and can't be masked again, so the run was ended: {source}",
        printable(path)
    )]
    Remount { path: PathBuf, source: io::Error },
    #[error("can't listen on {address} inside: {source}")]
    Listen { address: std::net::SocketAddr, source: io::Error },
    #[error("this kernel has Landlock ABI {0}, and jail needs {min}", min = KernelSupport::MIN_LANDLOCK_ABI)]
    LandlockTooOld(u8),
    #[error("Landlock is switched off in this kernel")]
    LandlockSwitchedOff,
    #[error("Landlock isn't available: {0}")]
    LandlockUnavailable(io::Error),
    #[error("this kernel enforces only part of the Landlock rules")]
    LandlockPartial,
    #[error("Landlock can't grant {}, because of its filesystem ({name})", printable(path))]
    UnservedFilesystem { path: PathBuf, name: String },
    #[error(
        "the write gate needs a seccomp listener, and something outside has taken the only one (EBUSY)"
    )]
    ListenerTaken,
    #[error("the write gate can't read the command's arguments: {0}")]
    MemoryUnreadable(io::Error),
    #[error("the write gate failed, so the run was ended: {0}")]
    Gate(jail_gate::GateError),
    #[error("the write gate panicked, so the run was ended")]
    GatePanicked,
    /// The kernel drops a descriptor without a word if its receiver has no room for it.
    #[error("a descriptor for {0} was lost, because none was free")]
    DescriptorLost(&'static str),
    #[error("{0} died, so the run was ended")]
    Died(Peer),
    #[error("{0} sent a message out of turn")]
    OutOfTurn(Peer),
    /// The system's settings forbid namespaces. Only this error lets `--mode auto` fall back.
    #[error("{}", .0.cause)]
    NamespacesNotPermitted(Failure),
    /// Another process failed, and has said why.
    #[error("{}", .0.cause)]
    Reported(Failure),
}

/// The process at the other end of a channel.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Peer {
    #[error("the supervisor")]
    Supervisor,
    #[error("the jail's init, which holds the write gate,")]
    Init,
    #[error("the egress process")]
    Egress,
    #[error("the subreaper")]
    Subreaper,
    #[error("the process that lays masks again")]
    Remount,
    #[error("the process that mounts a granted folder")]
    Graft,
    #[error("the standby process")]
    Standby,
    #[error("the command's process")]
    Command,
}

impl Explain for Error {
    fn remedy(&self) -> Option<String> {
        const MORE_DESCRIPTORS: &str = "raise `ulimit -n`";
        let remedy = match self {
            Error::Step { source, .. }
            | Error::Path { source, .. }
            | Error::Mount { source, .. }
                if source.raw_os_error() == Some(libc::EMFILE) =>
            {
                MORE_DESCRIPTORS
            }
            Error::DescriptorLost(_) => MORE_DESCRIPTORS,
            Error::Step { .. } | Error::LandlockPartial | Error::NamespacesNotPermitted(_) => {
                "`jail doctor` says what this machine can enforce, and how to mend the rest"
            }
            Error::Path { .. } | Error::Mount { .. } => {
                "check the path and its permissions, and start again"
            }
            Error::UnservedFilesystem { .. } => {
                "keep it on an ordinary Linux filesystem: in Docker Desktop a volume, and in WSL a \
                 folder outside /mnt"
            }
            Error::Listen { .. } => "choose another port",
            Error::LandlockTooOld(_) => "use Linux 5.19 or later",
            Error::LandlockSwitchedOff => "add `landlock` to the `lsm=` boot parameter",
            Error::LandlockUnavailable(_) => {
                "use Linux 5.19 or later, and a container runtime that allows it"
            }
            Error::ListenerTaken => {
                "WSL2's mirrored networking and some container runtimes do that; \
                 --mode mounts is weaker, but works without"
            }
            Error::MemoryUnreadable(_) => {
                "it needs kernel.yama.ptrace_scope at 0 or 1, and process_vm_readv; \
                 --mode mounts is weaker, but works without"
            }
            Error::Gate(error) if error.remedy().is_some() => return error.remedy(),
            Error::Remount { .. }
            | Error::Gate(_)
            | Error::GatePanicked
            | Error::Died(_)
            | Error::OutOfTurn(_) => "start again; --verbose shows each step",
            Error::Reported(failure) => return failure.remedy.clone(),
        };
        Some(remedy.into())
    }
}

/// Names the step that a system call belongs to.
pub(crate) trait Context<T> {
    fn step(self, step: &'static str) -> Result<T, Error>;
    fn step_at(self, step: &'static str, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn step(self, step: &'static str) -> Result<T, Error> {
        self.map_err(|source| Error::Step { step, source: source.into() })
    }

    fn step_at(self, step: &'static str, path: &Path) -> Result<T, Error> {
        self.map_err(|source| Error::Path { step, path: path.to_owned(), source: source.into() })
    }
}

impl Error {
    /// Tells a system that forbids namespaces from one where making them has merely gone wrong.
    pub(crate) fn into_namespace_error(self) -> Error {
        let Error::Step { source, .. } = &self else { return self };
        let is_forbidden = match source.raw_os_error() {
            Some(libc::EPERM | libc::EACCES) => true,
            // This errno also means that all of the user's namespaces are in use for now.
            Some(libc::ENOSPC) => is_any_namespace_limit_zero(),
            Some(libc::EINVAL | libc::ENOSYS) => !Path::new("/proc/self/ns/user").exists(),
            _ => false,
        };
        if is_forbidden { Error::NamespacesNotPermitted(self.into()) } else { self }
    }
}

fn is_any_namespace_limit_zero() -> bool {
    ["user", "mnt", "pid", "net", "ipc", "uts"].iter().any(|kind| {
        let limit = std::fs::read_to_string(format!("/proc/sys/user/max_{kind}_namespaces"));
        limit.is_ok_and(|limit| limit.trim() == "0")
    })
}
