//! Everything that init needs in order to build the jail and start the command.

use crate::network::KnownHost;
use crate::view::ViewSpec;
use crate::write_rules::WriteRules;
use crate::{Mechanisms, raw_path};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SandboxSpec {
    pub mechanisms: Mechanisms,
    /// Sorted by path, so that a folder comes before what lies beneath it.
    pub mounts: Vec<MountSpec>,
    pub command: CommandSpec,
    pub limits: LimitSpec,
    /// Holds the run's certificates and a link to `jail`. It is a path inside.
    #[serde(with = "raw_path")]
    pub support_dir: PathBuf,
    /// With no mount namespace, the folder on the host that holds the run's temporary files.
    #[serde(with = "raw_path")]
    pub temporary_dir: Option<PathBuf>,
    /// With no gate to lead connections out, the addresses at which the egress process accepts.
    pub listeners: Vec<SocketAddr>,
    pub gate: Option<GateSpec>,
    /// Whom init and the command become, if root has started a jail on somebody else's project.
    pub owner: Option<Owner>,
    /// If the command gets a pseudo-terminal of its own, which of the three standard streams become
    /// that. A message with its descriptor follows the spec.
    pub terminal: Option<[bool; 3]>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Owner {
    pub user: u32,
    pub group: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GateSpec {
    pub rules: WriteRules,
    /// The run's own folder, where the gate keeps the earlier states of the files that it changes.
    #[serde(with = "raw_path")]
    pub run_dir: PathBuf,
    /// The file that the gates of different runs lock, so that they can't race each other.
    #[serde(with = "raw_path")]
    pub lock_file: PathBuf,
    pub lock_ranges: Vec<LockRange>,
    pub view: ViewSpec,
    pub known_hosts: Vec<KnownHost>,
    pub host_ports: Vec<u16>,
    pub publish: Vec<u16>,
    #[serde(with = "raw_path")]
    pub unix_sockets: Vec<PathBuf>,
    /// For `--learn`: opens for reading come to the gate too, which reports them.
    pub reports_reads: bool,
}

/// A writable tree that a live grant has mounted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AddedRoot {
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    /// The device and inode that its top must have.
    pub id: (u64, u64),
    /// The rules that a launch with this grant would have.
    pub rules: WriteRules,
    /// They replace the run's own.
    pub lock_ranges: Vec<LockRange>,
}

impl AddedRoot {
    /// How many of them one run can take.
    pub const MAX: usize = 32;
}

/// Some bytes of the lock file. Each folder on the machine has a range of its own there. A run locks
/// all of the range of each of its trees, and one byte in that of each folder above them. So two runs
/// meet only if a tree of one is, or holds, a tree of the other.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LockRange {
    pub start: i64,
    pub length: i64,
}

impl LockRange {
    /// A length of zero reaches past every offset.
    pub const WHOLE_FILE: LockRange = LockRange { start: 0, length: 0 };
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CommandSpec {
    pub arguments: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    #[serde(with = "raw_path")]
    pub folder: PathBuf,
    pub signals: SignalState,
}

/// The signal state that `jail` was started with, which the command must inherit.
///
/// Other ignored signals need no record, since nothing on the way changes them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct SignalState {
    /// Bit N-1 stands for signal N.
    pub blocked: u64,
    pub ignores_sigpipe: bool,
    pub ignores_sigchld: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct LimitSpec {
    /// Whether the spec comes with a descriptor for the `cgroup.procs` that the command must join.
    pub has_cgroup: bool,
    /// `RLIMIT_DATA`.
    pub data_bytes: Option<u64>,
    /// `RLIMIT_NPROC`.
    pub processes: Option<u64>,
    /// When init kills the command. The supervisor can't, since the command can stall its terminal.
    pub kill_after: Option<Duration>,
}

/// The mounts that lie over a host's file, and so fall off when the host replaces that file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OvermountSpec {
    pub overmounts: Vec<MountSpec>,
    /// Holds the files that stand in for the covered ones.
    #[serde(with = "raw_path")]
    pub support_dir: PathBuf,
}

/// One thing that can be seen inside. With no mount namespace, only its Landlock rule is made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MountSpec {
    /// An absolute path inside, with no link in it.
    #[serde(with = "raw_path")]
    pub path: PathBuf,
    pub source: Source,
    /// The first wall: how it is mounted.
    pub read_only: bool,
    /// The second wall: what Landlock allows at and beneath it.
    pub rights: Rights,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Source {
    /// The same path on the host.
    Host,
    /// A path of `jail`'s own on the host, in which mount points may be made.
    Private(#[serde(with = "raw_path")] PathBuf),
    /// A device on the host.
    Device(#[serde(with = "raw_path")] PathBuf),
    /// An empty folder in memory.
    Memory,
    File(Vec<u8>),
    Link(#[serde(with = "raw_path")] PathBuf),
    Proc,
    Terminals,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rights {
    /// No rule of its own.
    Inherited,
    /// Listing folders.
    List,
    Read,
    /// Reading and changing. Where there is a gate, only the gate may change.
    Write,
    Device,
    /// Connecting to a host's socket.
    Connect,
}

impl MountSpec {
    pub fn new(path: impl AsRef<Path>, source: Source, rights: Rights) -> Self {
        let read_only = rights != Rights::Write && source != Source::Terminals;
        MountSpec { path: path.as_ref().to_owned(), source, read_only, rights }
    }

    /// Lays `content` over a file, or an empty folder over a folder.
    pub fn overmount(path: impl AsRef<Path>, content: Option<Vec<u8>>) -> Self {
        MountSpec::new(path, content.map_or(Source::Memory, Source::File), Rights::Inherited)
    }

    /// The path on the host that this shows, if any.
    pub fn host_path(&self) -> Option<&Path> {
        match &self.source {
            Source::Host => Some(&self.path),
            Source::Private(path) | Source::Device(path) => Some(path),
            _ => None,
        }
    }
}
