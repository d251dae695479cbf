//! The memory of a thread that made a call.

use nix::sys::uio::{RemoteIoVec, process_vm_readv, process_vm_writev};
use nix::unistd::Pid;
use rustix::io::Errno;
use std::io::{IoSlice, IoSliceMut};

pub const PATH_MAX: usize = 4096;
const PAGE: u64 = 4096;
/// Most paths are shorter than this, so the first read of one takes no more.
const SHORT_PATH: usize = 256;

pub fn read_memory(thread: i32, address: u64, buffer: &mut [u8]) -> Result<(), Errno> {
    let remote = [RemoteIoVec { base: address as usize, len: buffer.len() }];
    match process_vm_readv(Pid::from_raw(thread), &mut [IoSliceMut::new(buffer)], &remote) {
        Ok(length) if length == remote[0].len => Ok(()),
        Ok(_) => Err(Errno::FAULT),
        Err(errno) => Err(Errno::from_raw_os_error(errno as i32)),
    }
}

pub fn write_memory(thread: i32, address: u64, bytes: &[u8]) -> Result<(), Errno> {
    let remote = [RemoteIoVec { base: address as usize, len: bytes.len() }];
    let written = process_vm_writev(Pid::from_raw(thread), &[IoSlice::new(bytes)], &remote);
    if written == Ok(bytes.len()) { Ok(()) } else { Err(Errno::FAULT) }
}

/// A C string of less than `PATH_MAX` bytes. No read crosses into a page that the string doesn't.
pub fn read_string(thread: i32, address: u64) -> Result<Vec<u8>, Errno> {
    let mut text = Vec::new();
    while text.len() < PATH_MAX {
        let start = text.len();
        let next = address.checked_add(start as u64).ok_or(Errno::FAULT)?;
        let wanted = if start == 0 { SHORT_PATH } else { PATH_MAX - start };
        text.resize(start + wanted.min((PAGE - next % PAGE) as usize), 0);
        read_memory(thread, next, &mut text[start..])?;
        if let Some(length) = text[start..].iter().position(|byte| *byte == 0) {
            text.truncate(start + length);
            return Ok(text);
        }
    }
    Err(Errno::NAMETOOLONG)
}
