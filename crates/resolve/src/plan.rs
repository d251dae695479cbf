//! What init is to build, as plain data.

use jail_spec::MountSpec;
use jail_spec::write_rules::Root;
use jail_spec::{Mode, raw_path};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::net::SocketAddrV4;
use std::path::PathBuf;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub mode: Mode,
    pub landlock_abi: u8,
    /// Parents come before what lies beneath them.
    pub views: Vec<MountSpec>,
    /// The trees that the gate may change.
    pub roots: Vec<Root>,
    pub command: Command,
    /// Where init puts the run's certificates, as a path inside.
    #[serde(with = "raw_path")]
    pub support_dir: PathBuf,
    /// The file on which the gates of all the user's runs take turns.
    #[serde(with = "raw_path")]
    pub lock_file: PathBuf,
    /// Where the gate keeps earlier states of the files that it changes.
    #[serde(with = "raw_path")]
    pub undo_dir: PathBuf,
    /// In `landlock` mode, the run's temporary folder on the host. Otherwise empty.
    #[serde(with = "raw_path")]
    pub temporary_dir: PathBuf,
    /// Where there is no gate, the addresses at which the egress process accepts.
    pub listeners: Vec<SocketAddrV4>,
    pub known_hosts: Vec<jail_spec::network::address::KnownHost>,
    pub host_ports: Vec<u16>,
    pub publish: Vec<u16>,
    #[serde(with = "raw_path")]
    pub unix_sockets: Vec<PathBuf>,
}

/// What is known of a plan before the project has been looked at.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    pub mode: Mode,
    pub landlock_abi: u8,
    /// The system's. The plan has each of them too, or else something that lies over it.
    pub views: Vec<MountSpec>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Command {
    pub arguments: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    #[serde(with = "raw_path")]
    pub folder: PathBuf,
}
