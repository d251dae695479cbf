//! Steps that run against each other. Each prints the distinct outcomes that it saw.

use crate::files::Files;
use crate::{Outcome, describe, done, value};
use nix::sys::uio::{RemoteIoVec, process_vm_writev};
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socket_with};
use std::collections::BTreeSet;
use std::ffi::CStr;
use std::io::IoSlice;
use std::net::SocketAddrV4;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileExt;
use std::thread;
use std::time::{Duration, Instant};

pub fn step(words: &[&str]) -> Outcome {
    match *words {
        // Repeats a step on another thread until the probe ends.
        ["meanwhile", ref step @ ..] => {
            let step = step.join(" ");
            thread::spawn(move || {
                let words: Vec<&str> = step.split(' ').collect();
                loop {
                    let _ = Files::default().step(&words);
                }
            });
            done()
        }
        ["repeat", ref step @ ..] => repeat(|| Files::default().step(step)),
        // The same for `connect`, between two IPv4 addresses or two paths.
        ["race", "connect", one, other] => {
            let raw = |text: &str| match text.parse::<SocketAddrV4>() {
                Ok(to) => {
                    [&2u16.to_ne_bytes()[..], &to.port().to_be_bytes(), &to.ip().octets(), &[0; 8]]
                        .concat()
                }
                Err(_) => [&1u16.to_ne_bytes(), text.as_bytes(), b"\0"].concat(),
            };
            let (values, is_inet) = ([one, other].map(raw), one.parse::<SocketAddrV4>().is_ok());
            let length = values[0].len().max(values[1].len());
            let address = &flickering(values)[..length];
            let family = if is_inet { AddressFamily::INET } else { AddressFamily::UNIX };
            repeat(|| {
                let socket = socket_with(family, SocketType::STREAM, SocketFlags::NONBLOCK, None)?;
                match jail_sys::net::connect(socket.as_fd(), address) {
                    // The listener's queue is full, or the handshake is under way.
                    Ok(()) | Err(Errno::AGAIN | Errno::INPROGRESS) => done(),
                    Err(errno) => Err(errno.into()),
                }
            })
        }
        // Binds to `name` in a folder that is reached through /proc, while that is one and then the other.
        ["race", "bind", name, one, other] => {
            let [one, other] = [one, other].map(|path| std::fs::File::open(path).unwrap());
            let mut held = std::os::fd::OwnedFd::from(one.try_clone()?);
            let path = format!("/proc/{}/fd/{}/{name}", std::process::id(), held.as_raw_fd());
            let first = one.try_clone()?;
            thread::spawn(move || {
                [one, other]
                    .iter()
                    .cycle()
                    .try_for_each(|folder| rustix::io::dup2(folder, &mut held))
            });
            repeat(|| {
                let _ = fs::unlinkat(&first, name, fs::AtFlags::empty());
                std::os::unix::net::UnixListener::bind(&path).and_then(|_| done())
            })
        }
        // Repeats a call while another thread flips its path, in place, between two values.
        ["race", call, one, other] => {
            let path = flickering([one, other].map(|path| format!("{path}\0").into()));
            let path = CStr::from_bytes_until_nul(path).unwrap();
            repeat(|| {
                match call {
                    "open" => {
                        let flags = OFlags::WRONLY | OFlags::CREATE;
                        rustix::io::write(fs::open(path, flags, Mode::RWXU)?, b"raced")?;
                    }
                    "read" | "read-or-create" => {
                        let flags = if call == "read" { OFlags::RDONLY } else { OFlags::CREATE };
                        let file = std::fs::File::from(fs::open(path, flags, Mode::RWXU)?);
                        return value(std::io::read_to_string(file)?);
                    }
                    "chmod" => fs::chmod(path, Mode::RWXU)?,
                    "rename" => {
                        std::fs::write("racer", "raced")?;
                        fs::rename("racer", path)?;
                    }
                    _ => return Ok(None),
                }
                done()
            })
        }
        _ => Ok(None),
    }
}

/// Goes on for a while after the first call, and longer if every call has ended the same way.
fn repeat(call: impl Fn() -> Outcome) -> Outcome {
    // An emulator on a busy machine makes too few calls in that time to see both sides of a race.
    const FEWEST_CALLS: u32 = 20;
    let (start, mut seen, mut calls) = (Instant::now(), BTreeSet::new(), 0);
    while start.elapsed() < Duration::from_millis(if seen.len() < 2 { 3000 } else { 500 })
        || (seen.len() < 2 && calls < FEWEST_CALLS)
    {
        seen.insert(describe(call()));
        calls += 1;
    }
    value(Vec::from_iter(seen).join(" "))
}

/// The kernel does the writing, so Rust needs no mutable reference to the string.
fn flickering(values: [Vec<u8>; 2]) -> &'static [u8] {
    let room = vec![0; 4096].leak();
    room[..values[0].len()].copy_from_slice(&values[0]);
    let base = room.as_ptr() as usize;
    thread::spawn(move || {
        let memory = std::fs::File::options().write(true).open("/proc/self/mem");
        for value in values.iter().cycle() {
            let place = [RemoteIoVec { base, len: value.len() }];
            if process_vm_writev(nix::unistd::getpid(), &[IoSlice::new(value)], &place).is_err() {
                memory.as_ref().unwrap().write_all_at(value, base as u64).unwrap();
            }
        }
    });
    room
}
