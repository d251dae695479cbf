//! Where each line of a log is copied to: syslog, and the files that the policy names.

use jail_spec::Decision;
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::time::Duration;

const SYSLOG_PATIENCE: Duration = Duration::from_millis(200);
/// The facility is `user`, and the severity `warning` or `info`.
const WARNING: u8 = 12;
const INFO: u8 = 14;

#[derive(Default)]
pub struct Sinks {
    syslog: Option<UnixDatagram>,
    files: Vec<File>,
}

impl Sinks {
    /// journald listens on the same socket.
    pub fn add_syslog(&mut self) -> io::Result<()> {
        let socket = UnixDatagram::unbound()?;
        socket.connect("/dev/log")?;
        socket.set_write_timeout(Some(SYSLOG_PATIENCE))?;
        self.syslog = Some(socket);
        Ok(())
    }

    /// Many users may share the file. Each line takes one write, so that their lines don't mix.
    pub fn add_file(&mut self, path: &Path) -> io::Result<()> {
        let flags =
            OFlags::WRONLY | OFlags::APPEND | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        // In a sticky folder the kernel may refuse `O_CREAT` on a file that another user owns.
        let file = match rustix::fs::open(path, flags, Mode::empty()) {
            Err(Errno::NOENT) => {
                rustix::fs::open(path, flags | OFlags::CREATE, Mode::RUSR | Mode::WUSR)
            }
            opened => opened,
        };
        self.files.push(file?.into());
        Ok(())
    }

    /// Tries every sink, and returns the first error.
    pub(crate) fn send(&mut self, json: &str, decision: Decision) -> io::Result<()> {
        let mut result = Ok(());
        if let Some(syslog) = &self.syslog {
            let priority = if decision == Decision::Deny { WARNING } else { INFO };
            let message = format!("<{priority}>jail[{}]: {json}", std::process::id());
            result = syslog.send(message.as_bytes()).map(drop);
        }
        for file in &mut self.files {
            result = result.and(file.write_all(format!("{json}\n").as_bytes()));
        }
        result
    }
}
