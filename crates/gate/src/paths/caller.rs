//! The thread that made a call: its memory, its descriptors and its umask.
//!
//! All threads inside have the same rights, so nothing here has to prove that a thread id still
//! means the same thread. The kernel drops an answer whose caller is gone.

use super::memory::{PATH_MAX, read_memory, read_string, write_memory};
use crate::descriptors::{HANDLE, open_handle};
use jail_sys::files::FileError;
use jail_sys::procfs::{field, read_text};
use rustix::fs::{Access, AtFlags, Mode, OFlags, ResolveFlags, accessat, openat, readlinkat_raw};
use rustix::io::Errno;
use std::collections::HashMap;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

const MAX_REMEMBERED: usize = 64;
const UMASK_BITS: u32 = 0o777;

pub struct Caller {
    pub thread: i32,
    pub process: i32,
    pub umask: Umask,
    /// Its folder in `/proc`, which goes stale when the thread ends.
    pub dir: OwnedFd,
    /// Its `cwd` link there.
    folder_link: OwnedFd,
}

/// Shared by the threads of a process.
#[derive(Clone)]
pub struct Umask(Arc<AtomicU32>);

impl Umask {
    pub fn get(&self) -> u32 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn set(&self, mask: u32) {
        self.0.store(mask & UMASK_BITS, Ordering::Relaxed);
    }
}

pub struct Callers {
    proc: OwnedFd,
    known: HashMap<i32, Arc<Caller>>,
}

impl Callers {
    pub fn new() -> Result<Self, FileError> {
        let proc = open_handle("/proc".as_ref(), ResolveFlags::empty())?;
        Ok(Callers { proc, known: HashMap::new() })
    }

    pub fn get(&mut self, thread: i32) -> Result<Arc<Caller>, Errno> {
        if let Some(caller) = self.known.get(&thread).filter(|caller| caller.is_alive()) {
            return Ok(Arc::clone(caller));
        }
        if self.known.len().is_multiple_of(MAX_REMEMBERED / 4) {
            self.known.retain(|_, caller| caller.is_alive());
        }
        if self.known.len() >= MAX_REMEMBERED {
            self.known.clear();
        }
        let dir = openat(&self.proc, thread.to_string(), HANDLE, Mode::empty())?;
        let status = read_text(&dir, "status")?;
        let process = field(&status, "Tgid", 10).ok_or(Errno::SRCH)? as i32;
        // A sibling's umask call may have been let through and not have run yet.
        let sibling =
            self.known.values().find(|other| other.process == process && other.is_alive());
        let umask = match sibling {
            Some(sibling) => sibling.umask.clone(),
            None => Umask(Arc::new((field(&status, "Umask", 8).ok_or(Errno::SRCH)? as u32).into())),
        };
        let folder_link = openat(&dir, "cwd", HANDLE | OFlags::NOFOLLOW, Mode::empty())?;
        let caller = Arc::new(Caller { thread, process, umask, dir, folder_link });
        self.known.insert(thread, Arc::clone(&caller));
        Ok(caller)
    }
}

impl Caller {
    /// The kernel lets nobody search the folder of a thread that has ended.
    fn is_alive(&self) -> bool {
        accessat(&self.dir, c".", Access::EXISTS, AtFlags::EACCESS).is_ok()
    }

    pub fn read_into(&self, address: u64, buffer: &mut [u8]) -> Result<(), Errno> {
        read_memory(self.thread, address, buffer)
    }

    pub fn read(&self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; length];
        self.read_into(address, &mut bytes).map(|()| bytes)
    }

    /// Reads consecutive 64-bit fields.
    pub fn read_words<const N: usize>(&self, address: u64) -> Result<[i64; N], Errno> {
        let mut words = [[0; 8]; N];
        self.read_into(address, words.as_flattened_mut()).map(|()| words.map(i64::from_ne_bytes))
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        write_memory(self.thread, address, bytes)
    }

    pub fn read_string(&self, address: u64) -> Result<Vec<u8>, Errno> {
        read_string(self.thread, address)
    }

    /// An `O_PATH` descriptor for one of the caller's descriptors, or for `AT_FDCWD`.
    pub fn open_fd(&self, fd: i32) -> Result<OwnedFd, Errno> {
        let opened = openat(&self.dir, link_name(fd), HANDLE, Mode::empty());
        opened.map_err(|errno| if errno == Errno::NOENT { Errno::BADF } else { errno })
    }

    pub fn fd_path(&self, fd: i32) -> Result<Vec<u8>, Errno> {
        match fd {
            libc::AT_FDCWD => read_link(&self.folder_link, c""),
            _ => read_link(&self.dir, link_name(fd)),
        }
    }

    /// The caller's `RLIMIT_FSIZE`, which the kernel doesn't apply to what the gate does for it.
    pub fn file_size_limit(&self) -> Result<Option<u64>, Errno> {
        let limits = read_text(&self.dir, "limits")?;
        let values = limits.lines().find_map(|line| line.strip_prefix("Max file size"));
        match values.and_then(|values| values.split_whitespace().next()).ok_or(Errno::SRCH)? {
            "unlimited" => Ok(None),
            number => number.parse().map(Some).map_err(|_| Errno::IO),
        }
    }

    /// The words of its `cmdline` or its `environ`. It can rewrite both, so they prove nothing.
    pub fn words(&self, file: &str) -> Vec<String> {
        let text = read_text(&self.dir, file).unwrap_or_default();
        text.split('\0').map(str::to_owned).collect()
    }

    pub fn is_named(&self, name: &str) -> bool {
        read_text(&self.dir, "comm").is_ok_and(|comm| comm.trim_end() == name)
    }
}

fn read_link(dir: &OwnedFd, name: impl rustix::path::Arg) -> Result<Vec<u8>, Errno> {
    Ok(readlinkat_raw(dir, name, &mut [MaybeUninit::uninit(); PATH_MAX])?.0.to_vec())
}

fn link_name(fd: i32) -> String {
    if fd == libc::AT_FDCWD { "cwd".into() } else { format!("fd/{fd}") }
}
