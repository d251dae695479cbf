//! How the gate gets a descriptor of its own for one of the command's sockets.

use crate::descriptors::kind_of;
use crate::paths::Caller;
use jail_spec::SocketAccess;
use rustix::fs::{FileType, fstat};
use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use std::collections::{HashMap, HashSet};
use std::os::fd::OwnedFd;
use std::path::Path;

const FIRST_SWEEP: usize = 64;
const MAX_KEPT: usize = 4096;
const FIRST_FD_AFTER_STDIO: i32 = 3;

pub struct KeptSockets {
    access: SocketAccess,
    /// With [`SocketAccess::KeptCopy`], each socket that isn't connected or listening yet.
    by_inode: HashMap<u64, OwnedFd>,
    next_sweep: usize,
}

impl KeptSockets {
    pub fn new(access: SocketAccess) -> Self {
        KeptSockets { access, by_inode: HashMap::new(), next_sweep: FIRST_SWEEP }
    }

    pub fn get(&self, caller: &Caller, fd: i32) -> Result<OwnedFd, Errno> {
        if self.access == SocketAccess::PidfdGetfd {
            let pid = Pid::from_raw(caller.process).ok_or(Errno::SRCH)?;
            return pidfd_getfd(
                pidfd_open(pid, PidfdFlags::empty())?,
                fd,
                PidfdGetfdFlags::empty(),
            );
        }
        if fd < 0 {
            return Err(Errno::BADF);
        }
        let stat = fstat(caller.open_fd(fd)?)?;
        if kind_of(&stat) != FileType::Socket {
            return Err(Errno::NOTSOCK);
        }
        fcntl_dupfd_cloexec(
            self.by_inode.get(&stat.st_ino).ok_or(Errno::ISCONN)?,
            FIRST_FD_AFTER_STDIO,
        )
    }

    pub fn keep(&mut self, socket: &OwnedFd) -> Result<(), Errno> {
        if self.access != SocketAccess::KeptCopy {
            return Ok(());
        }
        if self.by_inode.len() >= self.next_sweep {
            self.sweep();
            self.next_sweep = (self.by_inode.len() * 2).clamp(FIRST_SWEEP, MAX_KEPT);
        }
        if self.by_inode.len() >= MAX_KEPT {
            return Err(Errno::NOBUFS);
        }
        self.by_inode
            .insert(fstat(socket)?.st_ino, fcntl_dupfd_cloexec(socket, FIRST_FD_AFTER_STDIO)?);
        Ok(())
    }

    pub fn release(&mut self, inode: u64) {
        self.by_inode.remove(&inode);
    }

    /// Lets go of the sockets that nothing inside holds any more.
    pub fn sweep(&mut self) {
        // Without the list every copy stays, and `keep` refuses once there are too many.
        let Ok(processes) = jail_sys::procfs::descendants() else { return };
        let mut held = HashSet::new();
        for process in processes {
            // A process may end, or close a descriptor, while its list is read.
            let Ok(fds) = std::fs::read_dir(format!("/proc/{}/fd", process.pid)) else { continue };
            held.extend(fds.flatten().filter_map(|entry| socket_inode(&entry.path())));
        }
        self.by_inode.retain(|inode, _| held.contains(inode));
    }
}

/// A copy of the socket with this inode, from whichever process inside has it.
pub fn find_socket(inode: u64) -> Result<OwnedFd, Errno> {
    for process in jail_sys::procfs::descendants().map_err(|_| Errno::IO)? {
        // A process may end while its list is read.
        let Ok(fds) = std::fs::read_dir(format!("/proc/{}/fd", process.pid)) else { continue };
        for entry in fds.flatten().filter(|entry| socket_inode(&entry.path()) == Some(inode)) {
            let fd = entry.file_name().to_string_lossy().parse().map_err(|_| Errno::BADF)?;
            let process =
                pidfd_open(Pid::from_raw(process.pid).ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
            let socket = pidfd_getfd(process, fd, PidfdGetfdFlags::empty())?;
            if fstat(&socket)?.st_ino == inode {
                return Ok(socket);
            }
        }
    }
    Err(Errno::NOENT)
}

fn socket_inode(link: &Path) -> Option<u64> {
    link.read_link().ok()?.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok()
}
