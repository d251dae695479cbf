//! Which mechanism enforces each wall. This is the only file that tests the mode or Landlock's ABI.

use serde::{Deserialize, Serialize};
use std::fmt;

/// What the user chooses with `--mode`, and what the administrator bounds with `ceiling.modes`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Namespaces,
    Landlock,
    Mounts,
}

impl Mode {
    pub const ALL: [Mode; 3] = [Mode::Namespaces, Mode::Landlock, Mode::Mounts];

    /// Whether a finished run in this mode has undo data. Only the gate can record that.
    pub fn records_changes(self) -> bool {
        self != Mode::Mounts
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Mode::Namespaces => "namespaces",
            Mode::Landlock => "landlock",
            Mode::Mounts => "mounts",
        })
    }
}

/// What probing the kernel found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelSupport {
    pub landlock_abi: u8,
    /// Docker's default seccomp profile refuses `pidfd_getfd`.
    pub has_pidfd_getfd: bool,
}

impl KernelSupport {
    /// Renames and links across folders came with this ABI, and nothing works without them.
    pub const MIN_LANDLOCK_ABI: u8 = 2;
    pub const ABI_WITH_TRUNCATE: u8 = 3;
    pub const ABI_WITH_DEVICE_IOCTLS: u8 = 5;
    pub const ABI_WITH_SCOPES: u8 = 6;
    pub const ABI_WITH_SOCKET_PATHS: u8 = 9;

    pub fn is_enough(&self) -> bool {
        self.landlock_abi >= Self::MIN_LANDLOCK_ABI
    }
}

/// Whether the jail has a namespace of its own, or shares the host's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Namespace {
    Private,
    Shared,
}

impl Namespace {
    pub fn is_private(self) -> bool {
        self == Namespace::Private
    }

    pub fn is_shared(self) -> bool {
        self == Namespace::Shared
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum EnforcedBy {
    Landlock,
    /// Seccomp sends the call to the gate, which decides and performs it.
    Gate,
    /// Seccomp refuses the call outright.
    Seccomp,
    /// Read-only mounts and overmounts, which only cover what exists at launch.
    Mounts,
}

/// How the gate gets at one of the command's sockets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum SocketAccess {
    /// It copies the descriptor out of the caller with `pidfd_getfd`.
    PidfdGetfd,
    /// It makes every socket itself, and keeps a copy until that is connected or listening.
    KeptCopy,
}

/// Worked out once for a run. The filter, the gate, the mounts and `doctor` all read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mechanisms {
    /// For messages and records. Decide on the other fields.
    pub mode: Mode,
    /// For asking the kernel to handle every right that it has. Decide on the other fields.
    pub landlock_abi: u8,
    /// In a shared mount namespace nothing can be overmounted, and `/tmp` and `/dev` are the host's.
    pub mounts: Namespace,
    pub network: Namespace,
    pub pids: Namespace,
    pub ipc: Namespace,
    /// What keeps protected names from changing: the gate, or mounts.
    pub writes: EnforcedBy,
    /// What stops the truncation of a file that may only be read.
    pub truncate: EnforcedBy,
    /// What stops ioctls on a device that was opened for neither reading nor writing.
    pub device_ioctls: EnforcedBy,
    /// What keeps signals from reaching processes outside.
    pub signals: EnforcedBy,
    /// What stops a connection to one of the host's unix sockets.
    pub unix_connect: EnforcedBy,
    pub socket_access: SocketAccess,
}

impl Mechanisms {
    pub fn new(mode: Mode, kernel: KernelSupport) -> Self {
        use EnforcedBy::{Gate, Landlock, Mounts, Seccomp};
        let (namespace, writes) = match mode {
            Mode::Namespaces => (Namespace::Private, Gate),
            Mode::Landlock => (Namespace::Shared, Gate),
            Mode::Mounts => (Namespace::Private, Mounts),
        };
        let landlock_from = |abi: u8, otherwise: EnforcedBy| {
            if kernel.landlock_abi >= abi { Landlock } else { otherwise }
        };
        let gate_or_seccomp = if writes == Gate { Gate } else { Seccomp };
        Mechanisms {
            mode,
            landlock_abi: kernel.landlock_abi,
            mounts: namespace,
            network: namespace,
            pids: namespace,
            ipc: namespace,
            writes,
            truncate: landlock_from(KernelSupport::ABI_WITH_TRUNCATE, writes),
            device_ioctls: landlock_from(
                KernelSupport::ABI_WITH_DEVICE_IOCTLS,
                if namespace.is_private() { Mounts } else { Gate },
            ),
            signals: landlock_from(KernelSupport::ABI_WITH_SCOPES, gate_or_seccomp),
            unix_connect: match namespace {
                Namespace::Private => landlock_from(KernelSupport::ABI_WITH_SOCKET_PATHS, writes),
                // On the host's network the kernel must never read an address for a second time,
                // since another thread could have made it an internet one.
                Namespace::Shared => Gate,
            },
            socket_access: if namespace.is_shared() && !kernel.has_pidfd_getfd {
                SocketAccess::KeptCopy
            } else {
                SocketAccess::PidfdGetfd
            },
        }
    }

    pub fn has_gate(&self) -> bool {
        self.writes == EnforcedBy::Gate
    }
}

#[cfg(test)]
mod tests {
    use super::EnforcedBy::{Gate, Landlock, Mounts, Seccomp};
    use super::*;

    #[test]
    fn what_landlock_lacks_is_supplied_by_something_else() {
        for (mode, landlock_abi, expected) in [
            (Mode::Namespaces, 2, [Gate, Gate, Gate]),
            (Mode::Namespaces, 6, [Landlock, Landlock, Gate]),
            (Mode::Namespaces, 9, [Landlock, Landlock, Landlock]),
            (Mode::Landlock, 5, [Landlock, Gate, Gate]),
            (Mode::Landlock, 10, [Landlock, Landlock, Gate]),
            (Mode::Mounts, 2, [Mounts, Seccomp, Mounts]),
        ] {
            let found =
                Mechanisms::new(mode, KernelSupport { landlock_abi, has_pidfd_getfd: true });
            assert_eq!([found.truncate, found.signals, found.unix_connect], expected, "{found:?}");
        }
    }
}
