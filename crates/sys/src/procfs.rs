//! What `/proc` says about processes.

use rustix::fs::{CWD, Mode, OFlags, openat};
use rustix::io::Errno;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::AsFd;

/// Parents are read one at a time, so a process id that is used again could make a loop of them.
const MAX_ANCESTORS: usize = 1 << 16;

/// A file in `/proc`. Reading fails with `ESRCH` once its process has gone.
pub fn read_text(dir: impl AsFd, name: &str) -> Result<String, Errno> {
    let mut text = Vec::with_capacity(2048);
    let file = File::from(openat(dir, name, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty())?);
    // `take` spares the calls with which `File` asks for a size that `/proc` doesn't know.
    file.take(u64::MAX).read_to_end(&mut text).map_err(|_| Errno::SRCH)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

/// The number on a `Name:` line of such a file.
pub fn field(text: &str, name: &str, radix: u32) -> Option<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    u64::from_str_radix(value.trim(), radix).ok()
}

#[derive(Clone, Copy, Debug)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    /// The device number of its controlling terminal, or 0.
    pub terminal: u64,
}

impl Process {
    /// `None` if there is no such process.
    pub fn find(pid: i32) -> Option<Process> {
        let stat = read_text(CWD, &format!("/proc/{pid}/stat")).ok()?;
        // The name comes in brackets and may hold anything. The state and these numbers follow it.
        let mut numbers = stat.rsplit_once(')')?.1.split_whitespace().skip(1).map(str::parse);
        let mut next = || -> Option<i32> { numbers.next()?.ok() };
        let (parent, group, _session, terminal) = (next()?, next()?, next()?, next()?);
        Some(Process { pid, parent, group, terminal: u64::from(terminal as u32) })
    }

    pub fn is_descendant(&self) -> bool {
        has_own_ancestor(self, Process::find)
    }
}

fn has_own_ancestor(process: &Process, find: impl Fn(i32) -> Option<Process>) -> bool {
    let own = std::process::id() as i32;
    let ancestors = std::iter::successors(Some(process.parent), |pid| Some(find(*pid)?.parent));
    ancestors.take(MAX_ANCESTORS).any(|ancestor| ancestor == own)
}

/// The id of every process that this one can see.
pub fn pids() -> io::Result<Vec<i32>> {
    let mut pids = Vec::new();
    for entry in std::fs::read_dir("/proc")? {
        if let Some(pid) = entry?.file_name().to_str().and_then(|name| name.parse().ok()) {
            pids.push(pid);
        }
    }
    Ok(pids)
}

/// Every process beneath this one.
pub fn descendants() -> io::Result<Vec<Process>> {
    let all: HashMap<i32, Process> =
        pids()?.into_iter().filter_map(|pid| Some((pid, Process::find(pid)?))).collect();
    let is_ours = |process: &&Process| has_own_ancestor(process, |pid| all.get(&pid).copied());
    Ok(all.values().filter(is_ours).copied().collect())
}

/// The TCP ports that are listened on, in the network namespace of a process.
pub fn listening_ports(pid: i32) -> std::collections::HashSet<u16> {
    /// The state `TCP_LISTEN`, as the table shows it.
    const LISTENING: &str = "0A";
    let port_of = |line: &str| match line.split_whitespace().take(4).collect::<Vec<_>>()[..] {
        [_, local, _, LISTENING] => u16::from_str_radix(local.rsplit(':').next()?, 16).ok(),
        _ => None,
    };
    // A table that can't be read, as without IPv6, has no listener.
    let read = |name| read_text(rustix::fs::CWD, &format!("/proc/{pid}/net/{name}"));
    let tables = ["tcp", "tcp6"].map(|name| read(name).unwrap_or_default());
    tables.iter().flat_map(|table| table.lines()).filter_map(port_of).collect()
}

/// The user who holds the TCP socket at this port of `127.0.0.1`.
pub fn tcp_owner(port: u16) -> Option<u32> {
    let tables = ["tcp", "tcp6"].map(|name| std::fs::read_to_string(format!("/proc/net/{name}")));
    let address = format!("0100007F:{port:04X}");
    let rows = tables.iter().flatten().flat_map(|table| table.lines());
    let mut rows = rows.map(|row| Vec::from_iter(row.split_whitespace()));
    // A socket in `TIME_WAIT`, which is state 6, belongs to nobody.
    let is_it = |row: &Vec<&str>| row.len() > 7 && row[1].ends_with(&address) && row[3] != "06";
    rows.find(is_it)?[7].parse().ok()
}
