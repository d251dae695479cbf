//! Binding. A socket file is a new file like any other, so the write rules decide on it.

use super::address::{Address, UNIX_PATH_MAX, unix_address};
use super::state::Sockets;
use super::udp;
use crate::descriptors::{HANDLE, id_of, is_linked};
use crate::files::Files;
use crate::paths::{Caller, Entry, Lookup};
use crate::reply::{DONE, Outcome, Reply};
use crate::rules::Change;
use rustix::fs::{CWD, FileType, Mode, OFlags, ResolveFlags, fstat, openat, openat2};
use rustix::io::Errno;
use rustix::process::{chdir, fchdir};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

pub fn bind(
    sockets: &mut Sockets,
    files: &mut Files,
    caller: &Caller,
    fd: i32,
    address: &[u8],
) -> Outcome {
    match Address::read(address) {
        Address::Path(path) => {
            let socket = sockets.kept.get(caller, fd)?;
            Arc::clone(&files.lock)
                .with_lock(|| bind_path(sockets, files, caller, &socket, path, address))
        }
        // The namespace holds these in, and Landlock lets the caller make no socket file.
        _ if sockets.mechanisms.network.is_private() => Ok(Reply::Kernel),
        Address::Abstract(name) => {
            let private = sockets.shared.private_name(name);
            bind_shared(sockets, caller, fd, &private)
        }
        // The kernel would choose a name among the host's, to which nothing inside could connect.
        Address::Other if address == unix_address(b"") => {
            let private = sockets.shared.unused_name();
            bind_shared(sockets, caller, fd, &private)
        }
        Address::Inet(_) | Address::Other => bind_shared(sockets, caller, fd, address),
    }
}

fn bind_shared(sockets: &mut Sockets, caller: &Caller, fd: i32, address: &[u8]) -> Outcome {
    let socket = sockets.kept.get(caller, fd)?;
    let bind = || {
        if udp::is_udp(&socket) {
            udp::require_free(&socket, address)?;
        }
        jail_sys::net::bind(socket.as_fd(), address)
    };
    // A copy of a socket that the caller has closed may be holding the address.
    if bind().is_err() {
        sockets.kept.sweep();
        bind()?;
    }
    DONE
}

fn bind_path(
    sockets: &mut Sockets,
    files: &mut Files,
    caller: &Caller,
    socket: &OwnedFd,
    path: &[u8],
    address: &[u8],
) -> Outcome {
    let entry = sockets.resolver.entry(caller, &Lookup::new(libc::AT_FDCWD, path.to_vec()))?;
    if entry.stat()?.is_some() {
        return Err(Errno::ADDRINUSE.into());
    }
    let place = entry.place.as_ref().ok_or(Errno::ACCESS)?;
    files.lock.require_exclusive()?;
    files.check(&entry, place, Change::Create(FileType::Socket))?;
    files.adopt_umask(caller);
    fchdir(caller.open_fd(libc::AT_FDCWD)?)?;
    let private = sockets.resolver.private_folders.translate(path);
    let bound = match private.filter(|private| private.len() < UNIX_PATH_MAX) {
        Some(private) => bind_at(socket, &entry, &private, &unix_address(&private)),
        None => bind_at(socket, &entry, path, address),
    };
    chdir("/").and(bound)?;
    sockets.bound.retain(is_linked);
    sockets.bound.push(openat(&entry.dir, &entry.name, HANDLE | OFlags::NOFOLLOW, Mode::empty())?);
    DONE
}

/// The socket remembers the name as given, so that is used if it means the same to the gate.
fn bind_at(socket: &OwnedFd, entry: &Entry, path: &[u8], address: &[u8]) -> Result<(), Errno> {
    let folder = &path[..path.iter().rposition(|byte| *byte == b'/').map_or(0, |slash| slash + 1)];
    // One of /proc's links could come to mean another folder before the kernel looks again.
    let again =
        openat2(CWD, [folder, b"."].concat(), HANDLE, Mode::empty(), ResolveFlags::NO_MAGICLINKS);
    if again.and_then(fstat).map(|stat| id_of(&stat)) == Ok(id_of(&fstat(&entry.dir)?)) {
        return jail_sys::net::bind(socket.as_fd(), address);
    }
    fchdir(&entry.dir)?;
    jail_sys::net::bind(socket.as_fd(), &unix_address(entry.as_written().as_encoded_bytes()))
}
